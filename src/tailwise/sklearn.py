"""The default head as a scikit-learn classifier, for anyone who already has embeddings."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from tailwise.arrays import Floats, Indices
from tailwise.calling import naming_keywords
from tailwise.collection.image_set import ImageSet
from tailwise.config import resolve, sized
from tailwise.learning.learners.trained_head import TrainedHead
from tailwise.model.scorer import Head

__all__ = ["LongTailClassifier"]


class LongTailClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """What `tailwise train` fits in frozen mode, on any features, on the CPU.

    Each parameter is the command's option of that name, and None is its default. Scores are left
    as the method trains them, without the command's calibration: with the default loss they assume
    that all classes are equally common, so score with `balanced_accuracy`.

    Attributes:
        classes_: the labels, sorted.
        coef_, intercept_: with `head="linear"`, W (classes x features) and b. They minimise the
            mean loss plus `penalty_strength` times the penalty of W.
    """

    def __init__(
        self,
        loss: str = "logit-adjusted",
        sampler: str = "natural",
        *,
        contrastive: str | None = None,
        head: str = "cosine",
        alpha: float | None = None,
        temperature: float | None = None,
        penalty: str = "l2",
        penalty_strength: float | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        lr: float | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.loss = loss
        self.sampler = sampler
        self.contrastive = contrastive
        self.head = head
        self.alpha = alpha
        self.temperature = temperature
        self.penalty = penalty
        self.penalty_strength = penalty_strength
        self.epochs = epochs
        self.batch_size = batch_size
        self.lr = lr
        self.random_state = random_state

    @naming_keywords()
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the head. A row of `sample_weight` 2 counts as two such rows, and one of 0 as none.

        A loss or a sampler that corrects for the sizes of classes corrects for their weights too.
        The second branch's loss is not weighted.
        """
        given = self.get_params()
        if not isinstance(seed := given.pop("random_state"), int):
            seed = check_random_state(seed).randint(2**31 - 1)
        features, targets = validate_data(self, X, y, dtype=np.float32)
        check_classification_targets(targets)
        weights = _check_sample_weight(sample_weight, features, ensure_non_negative=True)
        if not (kept := weights > 0).any():
            raise ValueError("sample_weight is zero for every row")
        self.classes_, labels = np.unique(targets[kept], return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("y has only one class, and a classifier needs two or more")
        features, labels, weights = _merge_repeats(features[kept], labels, weights[kept])
        options = sized(resolve(given | {"seed": seed}), len(features))
        if options.sampler != "natural":  # it sets each class's share itself
            weights /= (np.bincount(labels, weights) / np.bincount(labels))[labels]
        images = ImageSet.of_arrays(features, labels, len(self.classes_))
        shares = (weights / weights.mean()).astype(np.float32)
        head = TrainedHead(options).fit(images, weights=shares).scorer.head
        # In float64, so that a row's scores do not depend on the rows beside it.
        self._head = Head(head.spec, {n: w.astype(np.float64) for n, w in head.weights.items()})
        if options.head == "linear":
            self.coef_, self.intercept_ = self._head.linear_map()
        return self

    def decision_function(self, X: ArrayLike) -> NDArray[np.float64]:
        """A score per class; for two classes, the second's less the first's."""
        scores = self._scores(X)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        best = self._scores(X).argmax(1)
        return np.asarray(self.classes_[best])

    @available_if(lambda self: self.loss != "hinge")  # type: ignore[untyped-decorator]
    def predict_proba(self, X: ArrayLike) -> NDArray[np.float64]:
        """The softmax of the scores. Hinge scores need `CalibratedClassifierCV` instead."""
        return np.asarray(softmax(self._scores(X), axis=1))

    def _scores(self, X: ArrayLike) -> NDArray[np.float64]:
        check_is_fitted(self)
        features = validate_data(self, X, dtype=np.float64, reset=False)
        return np.asarray(self._head(features))


def _merge_repeats(
    features: Floats, labels: Indices, weights: Floats
) -> tuple[NDArray[np.float32], Indices, Floats]:
    """Return each distinct row once, with its total weight, in an order that its values decide."""
    rows = np.ascontiguousarray(np.column_stack([features, labels.astype(features.dtype)]))
    as_bytes = rows.view(f"V{rows[0].nbytes}").ravel()
    _, firsts, places = np.unique(as_bytes, return_index=True, return_inverse=True)
    return (
        np.ascontiguousarray(features[firsts], np.float32),
        labels[firsts],
        np.bincount(places, weights).astype(np.float64),
    )
