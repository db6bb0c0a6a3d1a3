"""Whether a model learnt from boxes or from whole images."""

from collections import Counter
from collections.abc import Iterable

from tailwise.data.manifest import Entry
from tailwise.data.paths.locations import parse
from tailwise.model.classifier import Boxes


def boxes_in(entries: Iterable[Entry]) -> Boxes:
    """By class, since the empty frames of a camera may outnumber all of its boxes."""
    lead = Counter[str]()
    for entry in entries:
        if entry.split == "train" and not entry.reason:
            lead[entry.label] += 1 if parse(entry.path).box else -1
    boxed = sum(margin > 0 for margin in lead.values())
    if not boxed or 2 * boxed < len(lead):
        return "none"
    return "all" if boxed == len(lead) else "most"
