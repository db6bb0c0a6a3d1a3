"""Label cells that list several classes, as opposed to names of several words."""

import re
from collections import Counter

from tailwise.console import some_of
from tailwise.data.formats.base import SEVERAL_CLASSES
from tailwise.data.manifest import Entry

_BETWEEN_CLASSES = re.compile(r"\s*[;|,]\s*")
_PERHAPS_BETWEEN = (re.compile(r"\s*[/+&]\s*|\s+(?:and|or)\s+"), re.compile(r"\s+"))
_CODE, _BETWEEN_CODES = re.compile(r"[A-Za-z_]*\d+"), re.compile(r"\s*[;|]\s*|,?\s+")
_PLURALS = ("labels", "tags", "classes", "categories")


def skip_listed_classes(entries: list[Entry], column: str) -> list[str]:
    """`cat;dog` is two classes if each also stands alone. Returns a warning of doubtful names.

    A tiger shark is no tiger and shark, so a space separates classes only on further evidence:
    the column's name is a plural, or the same words come in another order.
    """
    labels = {entry.label for entry in entries} - {""}

    def listing(between: re.Pattern[str]) -> dict[str, frozenset[str]]:
        parts = {label: frozenset(between.split(label)) for label in labels}
        return {label: own for label, own in parts.items() if len(own) > 1 and own <= labels}

    doubtful = {label: own for one in _PERHAPS_BETWEEN for label, own in listing(one).items()}
    lists = set(listing(_BETWEEN_CLASSES))
    # Codes are no words, so `0 5` is no name, whether or not each of them stands alone.
    if any(map(_CODE.fullmatch, labels)):
        codes = {label: frozenset(_BETWEEN_CODES.split(label)) for label in labels}
        doubtful |= (several := {c: own for c, own in codes.items() if _are_codes(c, own, labels)})
        lists |= several.keys()
    if column.lower() in _PLURALS or max(Counter(doubtful.values()).values(), default=0) > 1:
        lists |= doubtful.keys()
    for entry in entries if lists else ():
        if entry.label in lists:
            entry.label, entry.reason = "", entry.reason or SEVERAL_CLASSES
    if not (names := some_of(sorted(doubtful))):
        return []
    if doubtful.keys() <= lists:
        return [
            f"The rows with several labels in one cell ({names}) are left out. If such a cell is "
            "the name of one class, join its words with _."
        ]
    return [
        f"Some classes are named by joining other classes' names ({names}). If those rows have "
        "several labels, give each one label or remove it."
    ]


def _are_codes(cell: str, parts: frozenset[str], labels: set[str]) -> bool:
    if cell in parts or not all(map(_CODE.fullmatch, parts)):
        return False
    return parts <= labels or all(map(str.isdecimal, parts))
