"""The encoder of a thorough model, which takes its costly views only where they can matter."""

import hashlib
from collections.abc import Sequence

import numpy as np

from tailwise.collection.features.encoder import DerivedEncoder, Encoded, Encoder
from tailwise.collection.features.views import Batch, Crop, MultiViewEncoder
from tailwise.model.closer_look import CloserEncoder, backbone_of
from tailwise.model.network import View
from tailwise.model.scorer import Scorer

# The scorer decides again, in batches of another size, so a close call takes the views too.
CLOSE_CALL = 1e-4


class CascadeEncoder(MultiViewEncoder):
    """Gives the columns of the first stage's head, then each view's, then those of the scene.

    A view's columns are zero where `scorer` is sure without them. With no scorer, every view is
    taken, and the first stage has no columns.
    """

    def __init__(
        self, first: Encoder, views: Sequence[tuple[View, Encoder]], scorer: Scorer | None = None
    ) -> None:
        super().__init__(backbone_of(first))
        self.first, self.views, self._scorer = first, views, scorer
        self.finds_subject = first.finds_subject
        first_width = scorer.head.spec.features if scorer else 0
        self.widths = (first_width, *(view.width for view, _ in views), first.widths[-1])
        keys = [first.key, *(encoder.key for _, encoder in views)]
        digest = hashlib.sha256(
            repr((keys, self.widths, [v.on_subject for v, _ in views])).encode()
        )
        if scorer and scorer.second:  # which images are unsure depends on all of its weights
            probe = np.linspace(-1, 1, first_width, dtype=np.float32)[None]
            digest.update(scorer.second.alone(scorer.head(probe)).tobytes())
            digest.update(scorer.second.weights["sure"].tobytes())
        self.key = digest.hexdigest()[:24] if all(keys) else ""

    def combine(self, batch: Batch) -> dict[int, Encoded]:
        firsts, crops = self._first_stage(batch)
        unsure = set(firsts)
        if firsts and self._scorer and self._scorer.second:
            scores = self._scorer.head(np.stack([row.features for row in firsts.values()]))
            unsure = {*np.array(list(firsts))[self._scorer.second.is_unsure(scores, CLOSE_CALL)]}
        columns = {number: [row.features[: self.widths[0]]] for number, row in firsts.items()}
        for view, encoder in self.views:
            wanted = {n: crops.get(n) if view.on_subject else None for n in columns if n in unsure}
            seen, zeros = batch.view(encoder, wanted), np.zeros(view.width, np.float32)
            columns = {
                number: [*parts, seen[number].features[: view.width] if number in seen else zeros]
                for number, parts in columns.items()
                if number in seen or number not in unsure
            }
        scenes = slice(-self.widths[-1], None)
        return {
            n: Encoded(np.concatenate([*parts, firsts[n].features[scenes]]), {}, box=firsts[n].box)
            for n, parts in columns.items()
        }

    def _first_stage(self, batch: Batch) -> tuple[dict[int, Encoded], dict[int, Crop | None]]:
        if isinstance(first := self.first, CloserEncoder):
            found = first.with_subjects(batch)
            crops = {number: subject.crop for number, (_, subject) in found.items()}
            return {number: row for number, (row, _) in found.items()}, crops
        rows = batch.view(self.source, dict.fromkeys(batch.numbers))
        if isinstance(first, DerivedEncoder):
            rows = {number: Encoded(first.derive(row), {}) for number, row in rows.items()}
        return rows, {}
