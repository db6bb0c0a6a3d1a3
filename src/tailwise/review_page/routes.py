"""The page's addresses. Every call to the JSON interface is a POST with an object in its body."""

import io
import json
import mimetypes
from collections.abc import Callable
from pathlib import Path
from string import Template
from typing import Any

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from tailwise.data.images import UnreadableImage, load_image
from tailwise.data.paths.locations import clip_of
from tailwise.data.tables.spreadsheet import ERROR
from tailwise.errors import TailwiseError, first_line
from tailwise.report.thumbnails import close_up
from tailwise.review_page import queues
from tailwise.review_page.checking import TABLES, Checking
from tailwise.review_page.explaining import Explaining
from tailwise.review_page.guards import Guard
from tailwise.review_page.label_book import LabelBook
from tailwise.review_page.messages import Json, changes_in, field, guesses_in, label_in, texts
from tailwise.review_page.playback import playable
from tailwise.review_page.retraining import Retraining
from tailwise.review_page.searching import Searching

_STATIC = Path(__file__).with_name("static")
_MOST_REQUEST_BYTES = 2**23
_SIDES = {"320": 320, "4096": 4096}
_MOST_LOSSLESS_PIXELS = 160 * 160


def application(
    book: LabelBook,
    retrainer: Retraining,
    checking: Checking,
    searching: Searching,
    about: Json,
    token: str,
) -> ASGIApp:
    """`about` has the parts of the state that never change."""
    # Windows takes types from its registry, and a browser will not run a module sent as plain text.
    mimetypes.add_type("text/javascript", ".js")
    file, explaining = str(book.file.path), Explaining(retrainer.folder)

    def state(asked: Json) -> Json:
        training = retrainer.state()
        book.follow(retrainer.run)
        labels = book.state(asked.get("revision"), texts(asked, "watched"))
        parts = {"file": file, "training": training, "search": searching.state()}
        model = {"model": book.run.id, "closer": book.run.looks_closer}
        return about | labels | parts | model | {"errors": ERROR.pattern}

    def rename(asked: Json) -> Json:
        if (new := label_in(asked, "to")) == "" or not (old := label_in(asked, "from")):
            raise HTTPException(400, "A class needs a name.")
        book.rename(old, new)
        return state(asked)

    def search(asked: Json) -> Json:
        searching.start()
        return state(asked)

    def save(asked: Json) -> Json:
        return book.save(changes_in(asked)) | {"state": state(asked)}

    def retrain(asked: Json) -> Json:
        book.record_moves()
        retrainer.start(field(asked, "thorough", bool, False))
        return state(asked)

    def stop(asked: Json) -> Json:
        retrainer.stop()
        return state(asked)

    def revert(asked: Json) -> Json:
        retrainer.go_back(field(asked, "from", str))
        return state(asked)

    def location_of(id: str) -> str:
        return book.collection[book.number_of(id)].path

    def about_image(asked: Json) -> Json:
        """The taxon is worked out from the `guesses` that the page shows, so that they agree."""
        id = field(asked, "id", str)
        found = queues.about(book, id, texts(asked, "classes"))
        return found | {
            "taxon": explaining.taxon(guesses_in(asked)),
            "subject": explaining.subject(location_of(id)) if book.run.looks_closer else None,
            "clip": bool(clip_of(location_of(id))),
        }

    def queue(asked: Json) -> Json:
        passed = {n for id in texts(asked, "passed") if (n := book.find(id)) is not None}
        if asked.get("kind") == "check":
            return checking.screen(passed)
        return queues.queue(book, searching, asked, passed)

    calls: dict[str, Callable[[Json], Json]] = {
        "state": state,
        "labels": save,
        "rename": rename,
        "search": search,
        "retrain": retrain,
        "stop": stop,
        "revert": revert,
        "queue": queue,
        "known": lambda asked: {
            "known": [queues.known(book, name) for name in texts(asked, "classes")]
        },
        "about": about_image,
        "explain": lambda asked: explaining.view(location_of(field(asked, "id", str))),
    }

    async def call(request: Request) -> Response:
        if not (answer := calls.get(request.path_params["name"])):
            raise HTTPException(404)
        asked = await _body(request)
        if asked.get("file", file) != file:
            raise HTTPException(409, f"This tab is for other labels. The server now has {file}.")
        # In ASCII, since a file's name need not be valid Unicode.
        text = json.dumps(await run_in_threadpool(answer, asked))
        return Response(text, media_type="application/json")

    def image(request: Request) -> Response:
        if not (side := _SIDES.get(request.query_params.get("side", "320"))):
            raise HTTPException(400, f"The side must be {' or '.join(_SIDES)}.")
        location = location_of(request.path_params["id"])
        # Its value is the model's id, so that a browser keeps no picture of an earlier model's.
        is_closer = request.query_params.get("closer") and book.run.looks_closer
        return _picture(location, side, explaining.subject(location) if is_closer else None)

    def clip(request: Request) -> Response:
        return Response(playable(location_of(request.path_params["id"])), media_type="video/webm")

    def table(request: Request) -> Response:
        if (name := request.path_params["name"]) not in TABLES:
            raise HTTPException(404)
        return Response(checking.table(name), media_type="text/csv")

    def page(_: Request) -> Response:
        text = (_STATIC / "index.html").read_text(encoding="utf-8")
        return HTMLResponse(Template(text).substitute(token=token))

    guarded = [
        Route("/api/{name}", call, methods=["POST"]),
        Route("/image/{id}", image),
        Route("/clip/{id}", clip),
        Route("/table/{name}", table),
        Mount("/static", StaticFiles(directory=_STATIC)),
    ]
    app = Starlette(
        routes=[Route("/", page), Mount(f"/{token}", routes=guarded)],
        exception_handlers={TailwiseError: _unavailable, OSError: _unavailable},
    )
    return Guard(app, token, (_STATIC / "expired.html").read_text(encoding="utf-8"))


async def _body(request: Request) -> Json:
    body = bytearray()
    async for part in request.stream():
        if len(body := body + part) > _MOST_REQUEST_BYTES:
            raise HTTPException(413, "The request is too large.")
    try:
        asked: Any = json.loads(body)
    except (ValueError, RecursionError):
        asked = None
    if not isinstance(asked, dict):
        raise HTTPException(400, "The request must be a JSON object.")
    return asked


def _picture(location: str, side: int, subject: list[int] | None) -> Response:
    """Decoded as for the model, so the page shows any format, and never sends a file as it is."""
    try:
        picture = close_up(location, subject, side) if subject else load_image(location, side)
    except UnreadableImage as error:
        raise HTTPException(404, error.reason) from error
    picture.thumbnail((side, side))
    kind = "png" if picture.width * picture.height <= _MOST_LOSSLESS_PIXELS else "jpeg"
    picture.save(encoded := io.BytesIO(), kind, quality=90, comment=b"")
    # An id includes the image's digest, so what it shows never changes.
    headers = {"Cache-Control": "private, max-age=86400, immutable"}
    return Response(encoded.getvalue(), headers=headers, media_type=f"image/{kind}")


def _unavailable(_: Request, error: Exception) -> Response:
    """The page shows the message, and tries again until the user has put it right."""
    message = str(error)
    if isinstance(error, OSError):
        message = (
            f"{error.strerror or first_line(error)}. Check the free space and the permissions of "
            "the labels file's folder, and close any program that has the file open."
        )
    return PlainTextResponse(message.encode(errors="backslashreplace"), 503)
