"""Subjects missed against background passed on to a person, as `--max-missed` trades them."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from tailwise.answers.discarding import Discarding, background_scores
from tailwise.answers.scoring.rule_scores import Share, share_of
from tailwise.model.classifier import Classifier, HeldOut
from tailwise.report import charts
from tailwise.report.wording import percent

_LIMITS = (0.01, 0.02, 0.05, 0.1, 0.2)
_POINTS = 40


class Point(NamedTuple):
    missed: Share
    passed_on: Share


def trade_off(model: Classifier | None) -> dict[str, Any] | None:
    """Return what trade_off.html shows; None unless both kinds of image were held out."""
    if not model or not (held := model.held_out) or (background := model.background_number) is None:
        return None
    subjects = held.labels != background
    if subjects.all() or not subjects.any():
        return None
    rules = [Discarding.fitted(held, background, limit) for limit in _LIMITS]
    promised = {rule: _at(held, background, rule.limit) for rule in rules if rule.is_promised}
    scores = background_scores(held, background)
    shares = np.linspace(0, 1, _POINTS)
    limits = {
        *np.quantile(scores[subjects], 1 - shares**2),
        *np.quantile(scores[~subjects], shares),
    }
    limits |= {-np.inf, *(rule.limit for rule in promised)}
    curve = [_at(held, background, float(limit)) for limit in sorted(limits)]
    return {
        "background": model.background,
        "units": rules[0].units,
        "rules": [(rule, promised.get(rule)) for rule in rules],
        "chart": _chart(curve, promised),
    }


def _at(held: HeldOut, background: int, limit: float) -> Point:
    best = np.take_along_axis(held.classes, held.log_probabilities.argmax(1)[:, None], 1)[:, 0]
    discarded = (background_scores(held, background) > limit) & (best == background)
    subjects = held.labels != background
    return Point(
        share_of(discarded[subjects], held.units[subjects]),
        share_of(~discarded[~subjects], held.units[~subjects]),
    )


@charts._chart("Background passed on to a person, against subjects missed")
def _chart(axes: Axes, curve: list[Point], promised: dict[Discarding, Point]) -> charts.Labels:
    # Each of these is points x the share, and the two ends of its interval.
    missed, passed = (np.array([_figures(point[side]) for point in curve]) for side in (0, 1))
    # The band runs from both shares at the low ends of their intervals to both at the high ends.
    grid = np.unique([0, *missed.ravel()])
    best, worst = (np.where(missed[:, e] <= grid[:, None], passed[:, e], 1).min(1) for e in (1, 2))
    colour = charts._COLOURS["many"]
    axes.fill_between(grid, best, worst, step="post", color=colour, alpha=0.15, linewidth=0)
    axes.plot(missed[:, 0], passed[:, 0], drawstyle="steps-pre", color=colour, clip_on=False)
    marks = np.array([[_figures(side)[0] for side in point] for point in promised.values()])
    links = [f"mark-{number}" for number in range(len(promised))]
    style: Any = {"color": charts._COLOURS["few"], "urls": links, "clip_on": False, "zorder": 3}
    axes.scatter(*marks.reshape(-1, 2).T, **style)
    axes.set(xlabel="Subjects missed", ylabel="Background passed on to a person")
    axes.set(xlim=(0, missed.max()), ylim=(0, 1))
    axes.locator_params(nbins=5)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")
    return [
        f"--max-missed {rule.max_missed}: {percent(x)} missed, {percent(y, 0)} passed on"
        for rule, (x, y) in zip(promised, marks, strict=True)
    ]


def _figures(share: Share) -> list[float]:
    return [share["images"] / share["of"], *(share["interval"] or ())]
