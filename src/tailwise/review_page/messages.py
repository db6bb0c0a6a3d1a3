"""Checking what the page sends."""

import unicodedata
from typing import Any, NamedTuple

from starlette.exceptions import HTTPException

from tailwise.data.manifest import clean_text
from tailwise.data.tables.spreadsheet import AN_ERROR, is_error

Json = dict[str, Any]

_LONGEST_NAME = 1000


class Change(NamedTuple):
    id: str
    label: str | None  # as in a labels file's decision
    was: str | None  # what the tab believes that it replaces
    why: str
    renamings: int | None = None  # how many of them the tab had heard of


def field(asked: Any, name: str, kind: Any, default: Any = None) -> Any:
    if isinstance(asked, dict) and isinstance(value := asked.get(name, default), kind):
        return value
    raise HTTPException(400, f"The request has no valid '{name}'.")


def texts(asked: Json, name: str) -> list[str]:
    return [field({name: text}, name, str) for text in field(asked, name, list, [])]


def changes_in(asked: Json) -> list[Change]:
    return [
        Change(
            field(one, "id", str),
            label_in(one, "label"),
            label_in(one, "was"),
            _why(one),
            field(one, "renamings", int | None),
        )
        for one in field(asked, "changes", list)
    ]


def guesses_in(asked: Json) -> list[Json]:
    return [
        {"name": field(one, "name", str), "confidence": field(one, "confidence", float | int)}
        for one in field(asked, "guesses", list, [])
    ]


def _why(change: Json) -> str:
    return " ".join(field(change, "why", str, "")[:_LONGEST_NAME].split())


def label_in(change: Json, name: str) -> str | None:
    if not (typed := field(change, name, str | None, ...)):
        return None if typed is None else ""
    label = clean_text(typed)
    # A blank name would be saved as "leave out".
    if not any(unicodedata.category(letter)[0] not in "CZ" for letter in label):
        raise HTTPException(400, "A class needs a name that can be seen.")
    if len(label) > _LONGEST_NAME or "\0" in label:
        raise HTTPException(400, f"A class name must be text of at most {_LONGEST_NAME} letters.")
    if is_error(label):
        raise HTTPException(400, f"'{label}' is {AN_ERROR}. Choose another name.")
    return label
