"""A web server on the loopback address, in a thread of its own."""

import os
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import uvicorn
from starlette.types import ASGIApp

from tailwise.errors import TailwiseError

ADDRESS = "127.0.0.1"
# The same one each time, so that an SSH tunnel and an open tab outlast a restart.
USUAL_PORT = 8642
_SECONDS_TO_FINISH = 5


def listen(port: int | None) -> socket.socket:
    """With no `port`, the usual one if it is free, and otherwise any."""
    if port is None:
        with suppress(OSError):
            return socket.create_server((ADDRESS, USUAL_PORT))
    elif type(port) is not int or not 0 <= port < 2**16:
        raise TailwiseError(f"--port must be a whole number from 0 to 65535, not {port!r}.")
    try:
        return socket.create_server((ADDRESS, port or 0))
    except OSError as error:
        raise TailwiseError(
            f"Cannot listen on port {port}: {os.strerror(error.errno or 0).lower()}. "
            "Choose another --port, or leave it out."
        ) from error


@contextmanager
def serving(app: ASGIApp, listener: socket.socket) -> Iterator[None]:
    """The calling thread keeps its signals, and a notebook's keeps its event loop."""
    # Without this, each small answer waits 40 ms for the browser to acknowledge its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        lifespan="off",
        ws="none",
        proxy_headers=False,
        timeout_graceful_shutdown=_SECONDS_TO_FINISH,
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join()
