"""Serve a model over HTTP on this machine. Every request has a thread, and all share the model.

python examples/serve.py RUN 8000
curl --data-binary @tile.png http://127.0.0.1:8000/predict
curl http://127.0.0.1:8000/drift
"""

import io
import json
import sys
from collections.abc import Mapping
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from PIL import Image

import tailwise

FORMATS, MOST_BYTES = ("JPEG", "PNG"), 50_000_000


def server_for(model: tailwise.Predictor, port: int) -> ThreadingHTTPServer:
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            length = self.headers.get("Content-Length", "")
            if not (length.isdecimal() and int(length) <= MOST_BYTES):
                self.reply(413, {"reason": f"send one image of up to {MOST_BYTES:,} bytes"})
                return
            try:
                image = Image.open(io.BytesIO(self.rfile.read(int(length))), formats=FORMATS)
            except (OSError, Image.DecompressionBombError):
                self.reply(400, {"reason": f"not a readable {' or '.join(FORMATS)} image"})
                return
            (answer,) = model.predict(image)
            self.reply(400 if answer["status"] == "error" else 200, answer)

        def do_GET(self) -> None:
            self.reply(200, model.drift())

        def reply(self, status: int, body: Mapping[str, object]) -> None:
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    class Server(ThreadingHTTPServer):
        request_queue_size = 128  # by default, a sixth caller at once may be turned away

    return Server(("127.0.0.1", port), Handler)


if __name__ == "__main__":
    # `load` also takes the rule, as in costs="costs.csv", max_missed=0.02.
    with server_for(tailwise.load(sys.argv[1]), int(sys.argv[2])) as server:
        print(f"http://127.0.0.1:{server.server_port}", flush=True)
        server.serve_forever()
