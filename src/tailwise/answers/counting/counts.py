"""How many there are of each class, with an interval.

A class's probabilities, summed over the input, come to `recall` x its true number + `stray`. The
model's own probabilities give a first guess at both, and the held-out images correct it.

Under the estimated prior, a class with n images has a summed probability of about nr + f. Here r is
the mean probability that its own images give it, and f is what the others give it. Both start from
what exact probabilities would imply, and move towards their held-out measurements. The sum is taken
as normal, with the doubt about r and f in its variance, and a further 15% because the final model
did not score the held-out images. The prior for log(1 + n) is Student's t about a line in log n_j,
whose heavy tails let a rare class be common. `estimate` is the posterior's median, rescaled to add
up to the input. The interval does not allow for a site that is harder than those held out. Checked
images are known, so the correction and the interval shrink with the doubt that is left.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tailwise.answers.answering import thinned
from tailwise.answers.counting.mix import estimate_mix
from tailwise.answers.out_of_fold import Logits
from tailwise.answers.ranking import thresholds_of
from tailwise.arrays import Floats, Mask, log_of, softmax
from tailwise.metrics._scores import Labels, class_means
from tailwise.metrics._units import Cells
from tailwise.model.classifier import Classifier, HeldOut

_GUESS_IMAGES = 4  # the held-out images that the first guess at a recall is worth
_STRAY_DOUBT = 0.5  # the standard deviation of the first guess at `stray`, as a share of it
_LASTING_DOUBT = 0.15  # what no number of held-out images removes: other heads scored them
# Of log counts about their trend. Student's t lets one class break out of it.
_LEAST_SCATTER, _FREEDOM = 0.02, 2
_IMAGINED_SQUARES = 0.5  # any two classes lie on a line, and must not seem to have no scatter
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


class _Evidence(NamedTuple):
    """With n of a class, `excess` has mean n x `recall`, and a variance quadratic in n."""

    excess: Floats  # the summed probability, less `stray`
    recall: Floats
    fixed: Floats
    linear: Floats
    quadratic: Floats

    def variance(self, n: Floats) -> Floats:
        return self.fixed + n * self.linear + n**2 * self.quadratic


def count(
    model: Classifier,
    held: HeldOut,
    kept: Mask,
    batches: Callable[[], Iterable[Logits]],
    rows: int,
) -> Counts:
    """`batches` goes over the input's `rows`, twice. Classes that are not `kept` get 0."""
    classes = len(model.classes)
    if not rows:
        return Counts(np.zeros(classes), *np.zeros((2, classes), np.int64))
    sample = np.where(kept, thinned(batches(), rows), -np.inf)
    mix, held = estimate_mix(sample, model.mix).astype(np.float64), held[kept[held.labels]]
    effective_sizes, limit = _independent_rows(held, classes), thresholds_of(model).familiarity
    burst = (
        len(held.labels) / effective_sizes.sum() if effective_sizes.any() else 1
    )  # the input is taken to be alike
    stands_for = rows * mix / np.maximum(effective_sizes, 0.5)
    sums, strange = np.zeros((5, classes)), 0
    for logits, familiarity in batches():
        sums += _moments(softmax(logits + log_of(mix)), stands_for, 1.0 * (effective_sizes == 0))
        strange += int((familiarity < limit).sum())

    evidence = _weighed(sums, *_held_out_in_mix(held, mix, sums[0]), effective_sizes, burst)
    low, middle, high = np.zeros((3, classes))
    of_possible = _Evidence(*(column[kept] for column in evidence))
    low[kept], middle[kept], high[kept] = _quantiles(of_possible, np.log(model.mix)[kept], rows)
    middle *= rows / middle.sum()
    ends = np.floor(np.minimum(low, middle)), np.ceil(np.maximum(high, middle)).clip(max=rows)
    found = Counts(middle, ends[0].astype(np.int64), ends[1].astype(np.int64), strange / rows)

    usual = _usual_share(held, limit, middle)
    margin = _TOLERATED_EXCESS + 2 * np.sqrt(burst * usual * (1 - usual) / rows)
    unlike = bool(strange > 1 and found.unfamiliar > usual + margin)
    return replace(found, usually_unfamiliar=usual, too_unlike=unlike)


def _independent_rows(held: HeldOut, classes: int) -> Floats:
    """What each class is worth: a burst about one image, and a site as far as its images differ."""
    cells, values = Cells(held.labels, held.units, classes), held.log_probabilities
    return cells.class_trials(cells.likeness(values[:, 0] > values[:, 1:].max(1)))


def _moments(posterior: Floats, stands_for: Floats, unseen: Floats) -> Floats:
    squares = posterior**2
    cubes = (squares * posterior).sum(0)
    stray_noise = (posterior @ stands_for) @ squares - cubes * stands_for
    from_unseen = (posterior @ unseen) @ posterior - unseen * squares.sum(0)
    return np.stack([posterior.sum(0), squares.sum(0), cubes, stray_noise, from_unseen])


def _held_out_in_mix(held: HeldOut, mix: Floats, numbers: Floats) -> tuple[Floats, Floats]:
    """Each class's recall and stray probability, if the held-out classes came in `numbers`."""
    classes, known = len(mix), np.exp(held.log_probabilities.astype(np.float64))
    # The classes that were not recorded share what is left.
    left = (1 - known.sum(1)) / max(1, classes - known.shape[1])
    each_other = left.clip(0, known[:, 1:].min(1))
    above = (known - each_other[:, None]) * mix[held.classes]
    scale = 1 / (above.sum(1) + each_other)
    recall = np.nan_to_num(class_means(held.labels, known[:, 0] * scale, classes)) * mix
    weights = scale * (numbers / np.bincount(held.labels, minlength=classes).clip(1))[held.labels]
    given = np.bincount(held.classes.ravel(), (above * weights[:, None]).ravel(), classes)
    return recall, given + mix * (each_other @ weights) - recall * numbers


def _weighed(
    sums: Floats, recall: Floats, stray: Floats, effective_sizes: Floats, burst: float
) -> _Evidence:
    """The first guesses, each moved towards its held-out value as far as that is the surer."""
    total, squares, cubes, stray_noise, from_unseen = sums.clip(1e-100)
    guess, doubt = (squares + 0.5) / (total + 1), total - squares
    spread = (cubes - squares**2 / total).clip(0) / total + 1e-4  # within the class's own images
    recall_prior = guess * (1 - guess) / (_GUESS_IMAGES + 1)
    stray_prior = (_STRAY_DOUBT * doubt) ** 2
    recall_trust = recall_prior * effective_sizes / (recall_prior * effective_sizes + spread)
    stray_trust = stray_prior / (stray_prior + stray_noise + 1e-9)
    stray_guess = total * (1 - guess)
    chance = (squares - cubes).clip(0)  # the variance of `stray` from one input to the next
    return _Evidence(
        excess=total - stray_guess - stray_trust * (stray + from_unseen - stray_guess),
        recall=(guess + recall_trust * (recall - guess)).clip(1e-3),
        fixed=stray_trust * stray_noise + (_LASTING_DOUBT * doubt) ** 2 + burst * chance + 0.1,
        linear=burst * spread,
        quadratic=(1 - recall_trust) * recall_prior + (_LASTING_DOUBT * guess * (1 - guess)) ** 2,
    )


def _quantiles(evidence: _Evidence, sizes: Floats, rows: int) -> Floats:
    """The 2.5, 50 and 97.5 percentiles of each count.

    The prior is fitted to all classes: log counts scatter about a line in the log training sizes.
    """
    centre = (evidence.excess / evidence.recall).clip(0, rows)
    error = np.sqrt(evidence.variance(centre)) / evidence.recall
    ends = np.log1p(np.clip([centre - 5 * error, centre + 15 * error], 0, rows))
    logs = np.linspace(ends[0], ends[1], _GRID)  # grid x classes
    variance = evidence.variance(counts := np.expm1(logs))
    misfit = (counts * evidence.recall - evidence.excess) ** 2 / variance + np.log(variance)
    likelihood = np.exp((misfit.min(0) - misfit) / 2)
    design = np.stack([np.ones_like(sizes), sizes], 1)
    line = design @ np.linalg.lstsq(design, np.log1p(centre))[0]
    scatter = 1 + (np.log1p(centre) - line).var()
    for _ in range(_STEPS):
        gaps = (logs - line) ** 2
        closeness = (_FREEDOM + 1) / (_FREEDOM + gaps / scatter)
        posterior = likelihood * closeness ** ((_FREEDOM + 1) / 2)
        posterior /= posterior.sum(0)
        weights = posterior * closeness
        root = np.sqrt(weights.sum(0))
        line = design @ np.linalg.lstsq(design * root[:, None], (weights * logs).sum(0) / root)[0]
        scatter = max(_LEAST_SCATTER, ((weights * gaps).sum() + _IMAGINED_SQUARES) / len(sizes))
    below = posterior.cumsum(0) - posterior / 2
    each = [np.interp((0.025, 0.5, 0.975), *pair) for pair in zip(below.T, counts.T, strict=True)]
    return np.array(each).T.clip(1e-9)


def _usual_share(held: HeldOut, limit: float, numbers: Floats) -> float:
    if np.isnan(held.familiarity).all():
        return _USUALLY_UNFAMILIAR
    rates = class_means(held.labels, held.familiarity < limit, len(numbers))
    return float(np.average(np.nan_to_num(rates, nan=float(np.nanmean(rates))), weights=numbers))
