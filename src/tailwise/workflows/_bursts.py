from tailwise.data.manifest import Manifest
from tailwise.workflows._embedding import Embedded


def mark_bursts(manifest: Manifest, embedded: Embedded) -> None:
    pass
