"""From chunks of features to records, in bounded memory."""

import pickle
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import torch

from tailwise.decisions.decision import MOST_SCORES, Record, blank_record, decide, thresholds_of
from tailwise.decisions.priors import Prior
from tailwise.features.extraction import Chunk
from tailwise.models.classifier import Classifier


class Stream:
    """One pass of a classifier over its input, with running totals per class."""

    def __init__(self, model: Classifier, prior: Prior, abstain: bool) -> None:
        self._model, self._prior, self._abstain = model, prior, abstain
        if abstain:
            thresholds_of(model)
        self.expected, self.nearest, self.refused = np.zeros((3, len(model.classes)))

    def run(self, chunks: Iterable[Chunk[Record]]) -> Iterator[Record]:
        """Each chunk's items are the fields to carry into its images' records."""
        for chunk in self._after_estimating(chunks) if self._prior.pending else chunks:
            scored = self._model.scorer(chunk.features)
            found, log_posterior = decide(self._model, self._prior, *scored)
            self.expected += log_posterior.exp().sum(0).numpy()
            np.add.at(self.nearest, found.best[:, 0], 1)
            if self._abstain:
                np.add.at(
                    self.refused, found.best[:, 0], np.logical_or(*found.refusals(self._model))
                )
            answers = found.records(self._model, self._abstain)
            for fields, failure in zip(chunk.items, chunk.failures, strict=True):
                yield (blank_record("error", failure) if failure else next(answers)) | fields

    def _after_estimating(self, chunks: Iterable[Chunk[Record]]) -> Iterator[Chunk[Record]]:
        """The mix depends on all of the input, so the chunks wait in a temporary file."""
        model = self._model
        with tempfile.TemporaryFile() as spool:
            sizes = []
            for chunk in chunks:
                read = chunk.features[:, : model.scorer.head.spec.features].clone()
                pickle.dump(replace(chunk, features=read), spool)
                sizes.append(len(read))

            def replay() -> Iterator[Chunk[Record]]:
                spool.seek(0)
                return (pickle.load(spool) for _ in sizes)

            if sum(sizes):
                # A quarter of the usual sample: EM makes copies, and memory should stay flat.
                every = 1 + 4 * sum(sizes) * len(model.classes) // MOST_SCORES
                starts = -np.cumsum([0, *sizes[:-1]]) % every
                each = zip(starts, replay(), strict=True)
                scores = torch.cat([model.scorer(c.features[i::every])[0] for i, c in each])
                self._prior = self._prior.estimated_from(model, scores)
            yield from replay()
