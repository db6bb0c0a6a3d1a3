"""Only the person who has the printed link may see images or change labels."""

import re
import secrets

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# With any port, since the near end of an SSH tunnel may have another.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?", re.IGNORECASE)
_WRONG_TOKEN = "Open the whole link that tailwise review printed. It changes at every start."
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data:; media-src blob:; base-uri 'none'; "
        "frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Guard:
    """The page's own address has the token in its query, and all others start with it.

    A cookie would also be sent to every other server on this machine, whatever its port.
    """

    def __init__(self, app: ASGIApp, token: str, expired_page: str) -> None:
        self._app, self._token, self._expired_page = app, token.encode(), expired_page

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        refusal = self._refusal(Request(scope))
        app = PlainTextResponse(refusal, 403) if refusal else self._app
        if refusal == _WRONG_TOKEN and scope["path"] == "/":
            app = HTMLResponse(self._expired_page, 403)
        await app(scope, receive, send_with_headers)

    def _refusal(self, request: Request) -> str:
        host = request.headers.get("host", "")
        if not _LOOPBACK.fullmatch(host):
            return "This page answers only at 127.0.0.1 or localhost. From afar, use an SSH tunnel."
        if request.headers.get("origin", f"http://{host}") != f"http://{host}":
            return "Requests from other sites are refused."
        first_folder = request.scope["path"].removeprefix("/").partition("/")[0]
        given = first_folder or request.query_params.get("token", "")
        if not secrets.compare_digest(given.encode(errors="replace"), self._token):
            return _WRONG_TOKEN
        return ""
