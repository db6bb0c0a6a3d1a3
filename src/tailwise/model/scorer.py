"""From features to class scores and familiarity. `learning` fits what is computed here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from tailwise.arrays import Floats, Mask, lengths, logsumexp, normalize, slices, softmax
from tailwise.config import LearningOptions

_MLP_WIDTH = 256
_BAND = 384
_MOST_FEATURES_TO_WHITEN = 4096
# A vector near the centre has no direction to speak of, so being short must earn little.
MOST_GAIN = 1.25


@dataclass(frozen=True)
class HeadSpec:
    """Part of the model file."""

    kind: str  # cosine or linear
    features: int
    classes: int
    scale: float
    whitened: bool
    mlp_width: int  # 0 for no MLP

    @classmethod
    def of(cls, options: LearningOptions, features: int, classes: int) -> "HeadSpec":
        # A backbone that trains is itself what the two branches share.
        shares = options.mode == "frozen" and options.head == "cosine"
        whitened = shares and features <= _MOST_FEATURES_TO_WHITEN
        return cls(options.head, features, classes, options.scale, whitened, _MLP_WIDTH * shares)


@dataclass(frozen=True)
class Head:
    """A fixed change of coordinates, an optional residual MLP, a cosine or linear classifier."""

    spec: HeadSpec
    weights: dict[str, Floats]  # under the names of the model file

    def __call__(self, features: Floats) -> Floats:
        return self.classify(self.embed(features))

    def embed(self, features: Floats) -> Floats:
        """Columns beyond the head's own are not read."""
        weights = self.weights
        centred, transform = (
            features[:, : self.spec.features] - weights["center"],
            weights["transform"],
        )
        hidden = self._whitened(centred) if self.spec.whitened else centred * transform
        if not self.spec.mlp_width:
            return hidden
        inner = hidden @ weights["mlp.0.weight"].T + weights["mlp.0.bias"]
        return np.asarray(hidden + (inner * ndtr(inner)) @ weights["mlp.2.weight"].T)

    def _whitened(self, centred: Floats) -> Floats:
        transform = self.weights["transform"]
        hidden = np.empty(centred.shape, np.result_type(centred, transform))
        for columns, depth in self._bands:
            np.matmul(centred[:, :depth], transform[:depth, columns], out=hidden[:, columns])
        return hidden

    @cached_property
    def _bands(self) -> list[tuple[slice, int]]:
        """Bands of columns and their rows in use, since a wide transform is often triangular."""
        transform = self.weights["transform"]
        return [
            (band, len(transform) if transform[band.stop :, band].any() else band.stop)
            for band in slices(len(transform), _BAND)
        ]

    def classify(self, hidden: Floats) -> Floats:
        weight, bias = self.last_layer
        return (normalize(hidden) if self.spec.kind == "cosine" else hidden) @ weight.T + bias

    @cached_property
    def last_layer(self) -> tuple[Floats, Floats]:
        weight, absent = self.weights["classifier.weight"], self.weights["absent"]
        if self.spec.kind == "cosine":
            return self.spec.scale * normalize(weight), absent
        return weight, absent + self.weights["classifier.bias"]

    def linear_map(self) -> tuple[Floats, Floats]:
        """A linear head's W and b, in the units of the features as they were given."""
        weight = self.weights["classifier.weight"] * self.weights["transform"]
        return weight, self.weights["classifier.bias"] - weight @ self.weights["center"]


@dataclass(frozen=True)
class Blend(Head):
    """Cosine heads on consecutive blocks of columns, whose scores add up.

    `weights` has each head's `gains` in the scores and its `shares` of the embedding, which sum to
    1, and each class's `bias`.
    """

    heads: tuple[Head, ...]

    @classmethod
    def of(cls, heads: Sequence[Head], weights: Mapping[str, Floats]) -> "Blend":
        spec = replace(heads[0].spec, features=sum(head.spec.features for head in heads))
        arrays = {name: np.asarray(array, np.float32) for name, array in weights.items()}
        return cls(spec, arrays, tuple(heads))

    def embed(self, features: Floats) -> Floats:
        """The heads' directions side by side, at the geometric mean of their lengths."""
        parts, length, start = [], np.ones((len(features), 1), np.float32), 0
        for head, share in zip(self.heads, self.weights["shares"], strict=True):
            hidden, start = head.embed(features[:, start:]), start + head.spec.features
            own = lengths(hidden)
            parts.append(hidden * (share**0.5 / own))
            length *= own**share
        return np.asarray(np.hstack(parts) * length)

    @cached_property
    def last_layer(self) -> tuple[Floats, Floats]:
        factors = self.weights["gains"] / self.weights["shares"] ** 0.5
        weight = [x * head.last_layer[0] for x, head in zip(factors, self.heads, strict=True)]
        absent = np.max([head.last_layer[1] for head in self.heads], 0)
        return np.hstack(weight), self.weights["bias"] + absent


@dataclass(frozen=True)
class Density:
    """A von Mises-Fisher mixture with equal weights, so that a rare class is not unfamiliar."""

    weight: Floats  # each class's direction, times its kappa in the mixture
    bias: Floats  # log of the uniform density's normaliser over class j's
    radius: Floats  # the typical length of a whitened training vector; 0 if not whitened
    power: Floats  # how steeply a longer one is discounted
    concentration: Floats  # each class's own kappa

    @classmethod
    def uniform(cls, spec: HeadSpec) -> "Density":
        shapes = (spec.classes, spec.features), spec.classes, (), (), spec.classes
        return cls(*(np.zeros(shape, np.float32) for shape in shapes))

    def __call__(self, hidden: Floats) -> Floats:
        return logsumexp(self.by_class(hidden))

    def by_class(self, hidden: Floats) -> Floats:
        # Whitening stretches what training never varied, so a long vector is a strange one.
        gain = (self.radius / lengths(hidden)) ** self.power if self.radius else np.float32(1)
        return np.asarray(
            normalize(hidden) * np.minimum(gain, MOST_GAIN) @ self.weight.T + self.bias
        )


@dataclass(frozen=True)
class SecondStage:
    """Heads on costly views, which count only for images that the first head is unsure of.

    `weights` has the `gains` of the first head and of these, and each class's `bias`; the same for
    the first head alone, as `first_gain` and `first_bias`; and the probability that is `sure`.
    """

    heads: tuple[Head, ...]
    starts: tuple[int, ...]  # the first column that each reads
    weights: dict[str, Floats]

    def __call__(self, scores: Floats, features: Floats) -> Floats:
        (first, *gains), final = self.weights["gains"], self.alone(scores)
        unsure = self.is_unsure(scores)
        final[unsure] = first * scores[unsure] + self.weights["bias"]
        for gain, head, start in zip(gains, self.heads, self.starts, strict=True):
            final[unsure] += gain * head(features[unsure, start:])
        return final

    def alone(self, scores: Floats) -> Floats:
        return np.asarray(self.weights["first_gain"] * scores + self.weights["first_bias"])

    def is_unsure(self, scores: Floats, margin: float = 0) -> Mask:
        return np.asarray(softmax(self.alone(scores)).max(1) < self.weights["sure"] + margin)


@dataclass(frozen=True)
class Scorer:
    head: Head
    density: Density
    second: SecondStage | None = None

    @property
    def width(self) -> int:
        """How many of the first columns it reads."""
        later = zip(self.second.starts, self.second.heads, strict=True) if self.second else ()
        return max(start + head.spec.features for start, head in [(0, self.head), *later])

    def __call__(self, features: Floats) -> tuple[Floats, Floats]:
        """The class scores, and the familiarity."""
        hidden = self.head.embed(features)
        scores = self.head.classify(hidden)
        return self.second(scores, features) if self.second else scores, self.density(hidden)
