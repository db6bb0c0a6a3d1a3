"""Running a backbone over many images, shared between the processes."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from tailwise.console import counted, note, progress
from tailwise.data.cache import FeatureCache, Features
from tailwise.data.images import load_pixels, read_ahead
from tailwise.data.manifest import Entry
from tailwise.models.backbone import Backbone
from tailwise.models.hardware import inference_batch_size
from tailwise.training.engine import Engine

_BATCHES_PER_PIECE = 32


def features_of(backbone: Backbone, entries: Sequence[Entry], engine: Engine) -> Tensor:
    """One row per entry, in every process. Each image is computed once: no share is padded."""
    share = [entry.path for entry in entries[engine.rank :: engine.world]]
    with progress("Scoring images", len(share)) as advance:
        mine = list(_batches(backbone, share, engine, advance))
    features = torch.empty(len(entries), backbone.feature_count())
    for rank, batches in enumerate(engine.gather_objects(mine)):
        if batches:
            features[rank :: engine.world] = torch.cat(batches)
    return features


def cached_features_of(backbone: Backbone, entries: Sequence[Entry], engine: Engine) -> Tensor:
    """Like `features_of`, but only new files pass through. Only the first process gets any rows."""
    if not any(True for _ in backbone.parameters()):  # raw pixels would only copy the data
        return features_of(backbone, entries, engine)
    cache = FeatureCache(backbone.cache_key(engine.bf16))
    paths = {entry.digest: entry.path for entry in entries}
    known = cache.lookup(list(paths)) if engine.rank == 0 else {}
    missing = engine.on_first(lambda: [digest for digest in paths if digest not in known])
    note(f"Features: {counted(len(missing), 'image')} to compute, {len(known):,} from the cache.")

    share = missing[engine.rank :: engine.world]
    computed: dict[str, Features] = {}
    with progress("Computing features", len(share)) as advance:
        batches = _batches(backbone, [paths[digest] for digest in share], engine, advance)
        while piece := list(islice(batches, _BATCHES_PER_PIECE)):
            rows = torch.cat(piece).numpy()
            digests = share[len(computed) : len(computed) + len(rows)]
            cache.store(digests, rows)
            computed.update(zip(digests, rows, strict=True))
    for part in engine.gather_objects(computed):
        known |= part
    if engine.rank:
        return torch.empty(0)
    return torch.from_numpy(np.stack([known[entry.digest] for entry in entries]))


def _batches(
    backbone: Backbone, paths: list[str], engine: Engine, advance: Callable[[int], None]
) -> Iterator[Tensor]:
    spec = backbone.to(engine.device).eval().spec
    size = inference_batch_size(spec.image_size, engine.device)
    load = partial(load_pixels, size=spec.image_size, resize=spec.resize)
    images = read_ahead(load, paths, 2 * size)
    while pixels := list(islice(images, size)):
        yield backbone.embed(pixels, engine.bf16)
        advance(len(pixels))
