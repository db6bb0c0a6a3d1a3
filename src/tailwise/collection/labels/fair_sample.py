"""Which labelled images are a random sample of their pool, and so can score a model fairly.

Images are drawn in the order of their digests. That order is as good as random, and is the same
wherever it is worked out, so an image that was labelled before its turn came counts as drawn too.
"""

from collections.abc import Iterable, Sequence

from tailwise.collection.labels.decisions import Decision
from tailwise.data.manifest import Entry

DRAWN = "Drawn at random, so that the model's score and class mix are fair."


def turn_of(digest: str) -> int:
    """Return the image's place in the order of drawing."""
    return int(digest[:15] or "0", 16)


def mark_drawn(added: Iterable[Entry], decisions: Sequence[Decision]) -> None:
    """`decisions` are oldest first, and include those that have since been changed."""
    # By each image's first row, since correcting its label does not draw it again.
    digests = dict.fromkeys(one.digest for one in decisions if one.why == DRAWN and one.digest)
    # The last draw was from the whole pool, even if earlier ones were made while it was read.
    reached = turn_of(next(reversed(digests))) if digests else -1
    for entry in added:
        entry.drawn = entry.digest in digests or turn_of(entry.digest) <= reached
