"""How many there are of each class, with an interval: see docs/methods/answers.md."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from tailwise.decisions.answering import thinned
from tailwise.decisions.decision import thresholds_of
from tailwise.decisions.held_out import independent_rows
from tailwise.decisions.mix import estimate_mix
from tailwise.decisions.parts import Batch
from tailwise.metrics._scores import Floats, Labels, class_means
from tailwise.models.classifier import Classifier, HeldOut

# Standard deviations, as shares of the probability that a class exchanges with the others: of the
# bias that held-out images can reveal, and of what they cannot, since other heads scored them.
_BIAS, _HIDDEN_BIAS = 0.5, 0.25
_LEAST_SCATTER, _FREEDOM = 0.05, 4  # of log counts about their trend; Student's t keeps outbreaks
_GRID, _STEPS = 300, 15
_USUALLY_UNFAMILIAR, _TOLERATED_EXCESS = 0.05, 0.1


@dataclass(frozen=True)
class Counts:
    estimate: Floats
    low: Labels
    high: Labels
    unfamiliar: float = 0  # the share of the input that is unlike every class
    usually_unfamiliar: float = 0  # that of held-out images in the same mix
    too_unlike: bool = False


def count(
    model: Classifier,
    held: HeldOut,
    possible: Tensor,
    batches: Callable[[], Iterable[Batch]],
    rows: int,
) -> Counts:
    """`batches` goes over the input's `rows`, twice. Classes that are not `possible` get 0."""
    classes, kept = len(model.classes), possible.numpy()
    if not rows:
        return Counts(np.zeros(classes), *np.zeros((2, classes), np.int64))
    mix = estimate_mix(thinned(batches(), rows).masked_fill_(~possible, -torch.inf), model.mix)
    held = held[kept[held.labels]]
    worth, limit = independent_rows(held, classes), thresholds_of(model).familiarity
    stands_for = rows * mix.double().numpy() / np.maximum(worth, 0.5)
    sums, strange = np.zeros((4, classes)), 0
    for logits, familiarity in batches():
        sums += _moments((logits + mix.log()).double().softmax(1).numpy(), stands_for, worth == 0)
        strange += int((familiarity < limit).sum())
    total, squares, weighted_squares, from_unseen = sums

    # Held-out images in the input's mix: what each class would be given, less what it has.
    bias = _given(held, mix.double().numpy(), total) + from_unseen - total
    mean_square = squares**2 / np.maximum(total, 1e-300)
    bias_noise = (weighted_squares - stands_for * mean_square).clip(0)
    doubt = total - squares
    trust = (_BIAS * doubt) ** 2 / ((_BIAS * doubt) ** 2 + bias_noise + 1e-9)
    burst = len(held.labels) / worth.sum() if worth.any() else 1
    noise = trust * bias_noise + (_HIDDEN_BIAS * doubt) ** 2 + burst * (squares - mean_square)
    recall = (squares + 0.5) / (total + 1)
    seen, variance = total - trust * bias / recall, noise.clip(0) / recall**2 + 0.25

    low, middle, high = np.zeros((3, classes))
    sizes = np.log(model.mix)[kept]
    low[kept], middle[kept], high[kept] = _quantiles(seen[kept], variance[kept], sizes, rows)
    middle *= rows / middle.sum()
    ends = np.floor(np.minimum(low, middle)), np.ceil(np.maximum(high, middle)).clip(max=rows)
    usual = _usual_share(held, limit, middle)
    margin = _TOLERATED_EXCESS + 2 * np.sqrt(burst * usual * (1 - usual) / rows)
    unlike = bool(strange > 1 and strange / rows > usual + margin)
    return Counts(middle, ends[0].astype(int), ends[1].astype(int), strange / rows, usual, unlike)


def _moments(posterior: Floats, stands_for: Floats, unseen: Floats) -> Floats:
    squares = posterior**2
    return np.stack(
        [
            posterior.sum(0),
            squares.sum(0),
            (posterior @ stands_for) @ squares,
            (posterior @ unseen) @ posterior,
        ]
    )


def _given(held: HeldOut, mix: Floats, numbers: Floats) -> Floats:
    """The summed probability of each class, if the held-out classes came in these `numbers`."""
    classes, known = len(mix), np.exp(held.log_probabilities.astype(np.float64))
    others = max(1, classes - known.shape[1])
    # The classes that were not recorded share what is left.
    each_other = ((1 - known.sum(1)) / others).clip(0, known[:, 1:].min(1))
    above = (known - each_other[:, None]) * mix[held.classes]
    weights = (numbers / np.bincount(held.labels, minlength=classes).clip(1))[held.labels]
    weights = weights / (above.sum(1) + each_other)
    recorded = np.bincount(held.classes.ravel(), (above * weights[:, None]).ravel(), classes)
    return np.asarray(recorded + mix * (each_other @ weights))


def _quantiles(seen: Floats, variance: Floats, sizes: Floats, rows: int) -> Floats:
    """The 2.5, 50 and 97.5 percentiles of counts that were `seen` with this `variance`.

    Their prior is fitted to all classes: log counts scatter about a line in the log training sizes.
    """
    centre, reach = seen.clip(0, rows), 5 * np.sqrt(variance)
    logs = np.linspace(
        *np.log1p([(centre - reach).clip(0), (centre + reach).clip(0, rows)]), _GRID
    ).T
    misfit = (np.expm1(logs) - seen[:, None]) ** 2 / variance[:, None]
    likelihood = np.exp((misfit.min(1, keepdims=True) - misfit) / 2)
    design = np.stack([np.ones_like(sizes), sizes], 1)
    line = design @ np.linalg.lstsq(design, np.log1p(centre))[0]
    scatter = 1 + (np.log1p(centre) - line).var()
    for _ in range(_STEPS):
        gaps = (logs - line[:, None]) ** 2
        closeness = (_FREEDOM + 1) / (_FREEDOM + gaps / scatter)
        posterior = likelihood * closeness ** ((_FREEDOM + 1) / 2)
        posterior /= posterior.sum(1, keepdims=True)
        weights = posterior * closeness
        root = np.sqrt(weights.sum(1))
        line = design @ np.linalg.lstsq(design * root[:, None], (weights * logs).sum(1) / root)[0]
        # Any two classes lie on a line, so the scatter starts from two imagined ones that do not.
        scatter = max(_LEAST_SCATTER, ((weights * gaps).sum() + 2) / len(seen))
    places = [(posterior.cumsum(1) >= share).argmax(1) for share in (0.025, 0.5, 0.975)]
    return np.asarray(np.expm1(logs[np.arange(len(seen)), places]).clip(1e-9))


def _usual_share(held: HeldOut, limit: float, numbers: Floats) -> float:
    rates = class_means(held.labels, held.familiarity < limit, len(numbers))
    if np.isnan(held.familiarity).all():
        return _USUALLY_UNFAMILIAR
    return float(np.average(np.nan_to_num(rates, nan=np.nanmean(rates)), weights=numbers))
