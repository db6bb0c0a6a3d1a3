"""The charts of a comparison of methods."""

from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes

from tailwise.arrays import Floats, normalize
from tailwise.report.charts import _COLOURS, _FAINT, _WASH, _chart, _legend_above, _short
from tailwise.report.wording import GROUP_NAMES

RING_SHARE = 0.5  # of a class's fitted distribution
_TURN = np.linspace(0, 2 * np.pi, 181)[:, None]


@_chart("Each method's recall of common, medium and rare classes, with its 95% margin")
def recall_by_group(axes: Axes, rows: list[dict[str, Any]]) -> None:
    places = np.arange(len(rows))
    for shift, (group, name) in zip((-0.2, 0, 0.2), GROUP_NAMES.items(), strict=True):
        if rows[0][group] is not None:
            recall = 100 * np.array([row[group] for row in rows])
            margin = 100 * np.array([row.get(f"{group}_margin") or 0 for row in rows])
            ends = (recall - margin).clip(0), (recall + margin).clip(max=100)
            axes.hlines(places + shift, *ends, color=_COLOURS[group], linewidth=1.2)
            style: Any = {"color": _COLOURS[group], "label": name, "clip_on": False}
            axes.scatter(recall, places + shift, s=24, **style)
    for line in places[1:] - 0.5:
        axes.axhline(line, color=_FAINT, linewidth=0.4)
    axes.set_yticks(places, [row["method"] for row in rows])
    axes.set(xlabel="Raw recall, %", xlim=(0, 100), ylim=(len(rows) - 0.5, -0.5))
    _legend_above(axes)


@_chart("The features of held-out images on a sphere, with each class's fitted distribution")
def sphere(axes: Axes, classes: list[dict[str, Any]]) -> None:
    """Draws the whole sphere as one equal-area map, whose rim is the point furthest from a dot."""
    dots = np.vstack([one["dots"] for one in classes])
    poles = normalize(np.random.default_rng(0).normal(size=(500, 3)))
    frame = _frame(poles[(poles @ dots.T).min(1).argmax()])
    axes.fill(*(2 * np.hstack([np.cos(_TURN), np.sin(_TURN)]).T), fc=_WASH, ec=_FAINT, lw=0.8)
    for line in _graticule():
        axes.plot(*_lambert(line), color=_FAINT, linewidth=0.3)
    for one, colour in zip(classes, matplotlib.color_sequences["tab10"], strict=False):
        axes.plot(*_lambert(np.array(one["dots"]) @ frame.T), ".", ms=3.5, mew=0, color=colour)
        ring = _circle(np.array(one["mean"]), ring_cosine(one["kappa"]))
        label = f" {_short(one['name'])} ({one['train']:,})"  # a leading _ would hide it
        axes.plot(*_lambert(ring @ frame.T), color=colour, linewidth=1.5, label=label)
    axes.set(aspect="equal", xlim=(-2.03, 2.03), ylim=(-2.03, 2.03))
    axes.set_axis_off()
    style: Any = {"fontsize": 9, "handlelength": 1, "handletextpad": 0.2, "borderaxespad": 0}
    axes.figure.legend(loc="outside right center", **style)


def ring_cosine(kappa: float) -> float:
    """Gives the cosine to the mean within which a distribution in 3D holds `RING_SHARE`."""
    kappa = max(kappa, 1e-6)
    return float(1 + np.log1p(RING_SHARE * np.expm1(-2 * kappa)) / kappa)


def _frame(pole: Floats) -> Floats:
    """Gives three orthogonal unit rows, the last of which is `pole`."""
    frame = np.vstack([np.linalg.svd(pole[None]).Vh[1:], pole])
    frame[0] *= np.linalg.det(frame)  # never a mirror image
    return frame


def _circle(centre: Floats, cosine: float) -> Floats:
    across, along, _ = _frame(centre)
    around = np.cos(_TURN) * across + np.sin(_TURN) * along
    return np.asarray(cosine * centre + max(0, 1 - cosine**2) ** 0.5 * around)


def _graticule() -> list[Floats]:
    """Gives parallels and meridians around the map's upright axis, none through its rim."""
    angles = np.radians(np.arange(-75, 90, 30))
    parallels = [_circle(np.array([0.0, 1, 0]), np.sin(angle)) for angle in angles]
    return parallels + [_circle(np.array([np.cos(a), 0, np.sin(a)]), 0) for a in angles]


def _lambert(points: Floats) -> Floats:
    """Maps unit vectors to x and y by Lambert's azimuthal projection, in a disc of radius 2."""
    return np.asarray(points[:, :2].T * np.sqrt(2 / (1 + points[:, 2]).clip(1e-3)))
