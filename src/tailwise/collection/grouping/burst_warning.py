"""Whether images seem to come in bursts, judged with no model from thumbnails of a sample."""

import numpy as np
from PIL import Image

from tailwise.arrays import slices
from tailwise.collection.features.store import Features
from tailwise.collection.grouping.links import Links
from tailwise.collection.grouping.neighbours import scene_space
from tailwise.collection.grouping.units import shooting_order
from tailwise.collection.image_set import ImageSet
from tailwise.data.images import UnreadableImage, read_ahead
from tailwise.data.manifest import Entry
from tailwise.data.previews import preview

_RUNS, _FILES_IN_A_RUN = 12, 30
_FEWEST_IMAGES, _LIKELY_SHARE = 24, 0.35
_SIDE = 8


def burst_warning(entries: list[Entry]) -> str:
    """Empty unless the search that `train` makes links many files, even from so few pixels."""
    alone = ImageSet.of([entry for entry in entries if not entry.group])
    order = shooting_order(alone.entries)
    runs = slices(len(order), _FILES_IN_A_RUN)
    if len(order) < _FEWEST_IMAGES:
        return ""
    sample = alone[np.concatenate([order[run] for run in runs[:: -(-len(runs) // _RUNS)]])]
    pixels = np.stack([*read_ahead(_thumbnail, (entry.path for entry in sample.entries), 16)])
    sample, pixels = sample[pixels[:, 0] >= 0], pixels[pixels[:, 0] >= 0]
    links, copies = Links(scene_space(pixels)(pixels), sample.labels), sample.units
    among = links.across(copies)
    taken = np.array([entry.taken for entry in sample.entries], np.float64)
    # So few pixels make strangers look alike, so only the order and the times count.
    numbers = links.bursts(links.in_sequence(among) | links.moments_apart(among, taken))
    if (linked := (np.bincount(numbers)[numbers] > 1).sum()) < _LIKELY_SHARE * len(numbers):
        return ""
    return (
        f"The images seem to come in bursts: {linked} of {len(numbers)} that were tried look like "
        "the next file, or were taken within seconds of it. A split that parts a burst gives too "
        "high a score. `tailwise train` looks for bursts itself and keeps each together; if you "
        "know them, give --group-column or --group-pattern."
    )


def _thumbnail(location: str) -> Features:
    """Negative if the image cannot be read."""
    try:
        small = preview(location).resize((_SIDE, _SIDE), Image.Resampling.BOX)
    except UnreadableImage:
        return np.full(3 * _SIDE**2, -1, np.float32)
    return np.asarray(small, np.float32).ravel()
