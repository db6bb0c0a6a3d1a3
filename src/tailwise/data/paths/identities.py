"""What identifies the content of each image, read once for as long as its file stays the same."""

from tailwise.data.cache.memo import Memo
from tailwise.data.images import UnreadableImage, read_ahead
from tailwise.data.paths import locations
from tailwise.data.paths.locations import Identity

_READ_AHEAD = 512


def identities(paths: list[str]) -> dict[str, Identity]:
    """Of those that can be read. A file that has not changed is not read again."""
    memo, stamps = Memo("identity"), {path: locations.stamp(path) for path in paths}
    known = {path: Identity(*facts) for path, facts in memo.recall(stamps).items()}
    new = [(path, stamp) for path, stamp in stamps.items() if stamp and path not in known]
    found = zip(new, read_ahead(identity_of, [path for path, _ in new], _READ_AHEAD), strict=True)
    learnt = [(path, stamp, identity) for (path, stamp), identity in found if identity]
    memo.remember(learnt)
    return known | {path: identity for path, _, identity in learnt}


def identity_of(location: str) -> Identity | None:
    try:
        return locations.identify(location)
    except (OSError, UnreadableImage):
        return None
