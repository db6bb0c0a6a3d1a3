"""Reading a tuned backbone as a frozen one is read: in int8, and with the same members."""

from dataclasses import dataclass, replace

import numpy as np

from tailwise.collection.features.extraction import embed
from tailwise.collection.image_set import ImageSet
from tailwise.errors import TailwiseError
from tailwise.learning.learners.blending import BestBlend
from tailwise.learning.learners.learner import Fit, Fold
from tailwise.learning.learners.members import Members, tries_members
from tailwise.learning.learners.patch_tokens import pooling_sample
from tailwise.learning.learners.tuning import TunedBackbone
from tailwise.learning.torch_encoder import TorchEncoder, best_encoder, suits_int8, usual_readout


@dataclass(frozen=True)
class ReadAsFrozen:
    """Every process tunes, and only the first scores. `images` are all that the run has."""

    tuned: TunedBackbone
    images: ImageSet

    def fit(self, images: ImageSet, fold: Fold | None = None) -> Fit:
        fit, options, engine = self.tuned.fit(images, fold), self.tuned.options, self.tuned.engine
        assert fit.backbone
        readout, held_out = usual_readout(fit.backbone.eval()), self.images.split("val", "test")
        pools = bool(readout.taps) and tries_members(options, self.images)
        int8 = options.precision == "auto" and suits_int8(readout, engine.device)
        if not (pools or int8):
            return fit
        if engine.rank:
            return replace(fit, embed=lambda some: some[:0])
        encoder = (
            best_encoder(readout, "auto", engine.device)
            if int8
            else TorchEncoder(readout, False, engine.device, stored=True)
        )
        entries = [*(pooling_sample(images).entries if pools else ()), *held_out.entries]
        embedded = embed(encoder if pools else encoder.with_tokens_of(()), entries, images.classes)
        if len(embedded) < len(entries):
            raise TailwiseError("Images changed or went while they were being read. Try again.")
        embedded = embedded.narrowed(embedded.widths[0])
        rows = {entry.path: row for row, entry in enumerate(entries)}

        def with_features(some: ImageSet) -> ImageSet:
            own = embedded.rows[np.array([rows[entry.path] for entry in some.entries], np.int64)]
            return replace(some, matrix=embedded.matrix, rows=own, widths=embedded.widths)

        read = Fit(fit.scorer, fit.learnt_log_prior)
        if pools:
            blend = BestBlend(_Given(read), Members(encoder, embedded, options))
            read = blend.fit(embedded.split("train"))
        return replace(
            read,
            backbone=fit.backbone,
            encoder=encoder,
            embed=lambda some: read.embed(with_features(some)),
        )


@dataclass(frozen=True)
class _Given:
    found: Fit

    def fit(self, images: ImageSet, fold: Fold | None = None) -> Fit:
        return self.found
