"""The encoder that finds the subject, cuts it from the picture, and looks again."""

import hashlib
from collections.abc import Sequence

import numpy as np

from tailwise.collection.features.encoder import Encoded, Encoder
from tailwise.collection.features.store import Features
from tailwise.collection.features.views import Batch, MultiViewEncoder, Sizes
from tailwise.model.pooling import PooledEncoder, Pooling
from tailwise.model.subject import Finder, Subject, evidence_of

EVIDENCE_WIDTH = 2  # the evidence, and a 1 that lets a cosine head read it


class CloserEncoder(MultiViewEncoder):
    """Gives the evidence of a subject, the subject's features, and then the whole picture's.

    Where the subject is large or unlikely, the first look stands in for the second.
    """

    finds_subject = True

    def __init__(self, source: Encoder, finder: Finder, poolings: Sequence[Pooling] = ()) -> None:
        block = finder.pooling.block
        super().__init__(source.with_tokens_of(sorted({block, *(p.block for p in poolings)})))
        self.finder, self.of_whole = finder, PooledEncoder(source, poolings, only_pooled=False)
        self._of_crops = source.with_tokens_of([block])
        own = EVIDENCE_WIDTH, source.widths[0] + finder.pooling.width
        self.widths = (*own, *self.of_whole.widths)
        digest = hashlib.sha256(repr((self.of_whole.key, block, finder.least_evidence)).encode())
        digest.update(b"".join(array.tobytes() for array in finder.pooling.arrays.values()))
        self.key = digest.hexdigest()[:24] if source.key else ""

    def combine(self, batch: Batch) -> dict[int, Encoded]:
        return {number: row for number, (row, _) in self.with_subjects(batch).items()}

    def with_subjects(self, batch: Batch) -> dict[int, tuple[Encoded, Subject]]:
        finder, block = self.finder, self.finder.pooling.block
        firsts = batch.view(self.source, dict.fromkeys(batch.numbers))
        sizes = {number: own for number in firsts if (own := batch.sizes(number))}
        subjects = {
            number: finder.locate(firsts[number].tokens[block], own[:2], self.source.resize)
            for number, own in sizes.items()
        }
        crops = {
            number: subject.crop
            for number, subject in subjects.items()
            if subject.crop and subject.evidence >= finder.least_evidence
        }
        seconds, rows = batch.view(self._of_crops, crops), {}
        for number, subject in subjects.items():
            if number in seconds or number not in crops:
                features = self._features(firsts[number], seconds.get(number), subject.evidence)
                rows[number] = Encoded(features, {}, box=_box(subject, sizes[number])), subject
        return rows

    def _features(self, first: Encoded, second: Encoded | None, evidence: float) -> Features:
        look, pooling = second or first, self.finder.pooling
        tokens = look.tokens[pooling.block]
        evidence += float(evidence_of(self.finder.scores(tokens))) if second else evidence
        parts = look.features[: self.source.widths[0]], pooling(tokens), self.of_whole.derive(first)
        return np.concatenate([[evidence, 1], *parts], dtype=np.float32)


def encoder_around(
    backbone: Encoder, poolings: Sequence[Pooling], only_pooled: bool, finder: Finder | None
) -> Encoder:
    """Return the encoder of what a model reads."""
    if finder:
        return CloserEncoder(backbone, finder, poolings)
    if poolings:
        return PooledEncoder(backbone, poolings, only_pooled)
    return backbone.with_tokens_of(())


def backbone_of(encoder: Encoder) -> Encoder:
    """Return the part of an encoder that gives the first look."""
    return encoder.source if isinstance(encoder, PooledEncoder | MultiViewEncoder) else encoder


def _box(subject: Subject, sizes: Sizes) -> Features:
    scales = np.divide(sizes[2:], sizes[:2])
    low, high = np.rint(np.reshape(subject.box, (2, 2)) * scales)
    return np.concatenate([low, np.maximum(high - low, 1), sizes[2:]], dtype=np.float32)
