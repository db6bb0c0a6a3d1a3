"""Networks that took long to prepare, kept on disk. Any of them may be absent."""

import contextlib
import hashlib

from tailwise.files import cache_folder, replacing

_CHECKSUM_BYTES = 32


class NetworkCache:
    """The few most recently used, by the facts that decide their content."""

    def __init__(self, name: str, most: int) -> None:
        self._name, self._most = name, most

    def get(self, facts: object) -> bytes | None:
        """A damaged graph may still run, and give wrong features, so each ends in a checksum."""
        file = cache_folder() / self._name / _file_name(facts)
        with contextlib.suppress(OSError), file.open("rb") as stream:
            content = stream.read(max(0, file.stat().st_size - _CHECKSUM_BYTES))
            if hashlib.sha256(content).digest() == stream.read():
                with contextlib.suppress(OSError):
                    file.touch()
                return content
        return None

    def put(self, facts: object, content: bytes) -> None:
        file = cache_folder() / self._name / _file_name(facts)
        with contextlib.suppress(OSError):
            with replacing(file) as scratch, scratch.open("wb") as stream:
                stream.writelines([content, hashlib.sha256(content).digest()])
            by_age = sorted(file.parent.glob("[!.]*"), key=lambda other: -other.stat().st_mtime)
            for stale in by_age[self._most :]:
                stale.unlink()


def _file_name(facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:24]


GRAPHS = NetworkCache("graphs", 8)
SHORTENED_GRAPHS = NetworkCache("shortened-graphs", 6)
BACKBONES = NetworkCache("backbones", 3)
