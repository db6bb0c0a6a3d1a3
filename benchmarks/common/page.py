"""A client of the review page's server."""

import json
from urllib.parse import parse_qs, urlsplit
from urllib.request import ProxyHandler, build_opener


class Page:
    def __init__(self, link):
        parts = urlsplit(link.strip())
        self._address = f"http://{parts.netloc}/{parse_qs(parts.query)['token'][0]}"
        self._opener = build_opener(ProxyHandler({}))  # the server is on this machine

    def fetch(self, route, body=None):
        with self._opener.open(f"{self._address}/{route}", body, 600) as answer:
            return answer.read()

    def ask(self, name, **asked):
        return json.loads(self.fetch(f"api/{name}", json.dumps(asked).encode()))
