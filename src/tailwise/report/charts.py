"""Charts as SVG text, sized to stay legible on a phone."""

import io
import warnings
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, Concatenate, ParamSpec

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, PercentFormatter

from tailwise.console import printable
from tailwise.metrics._imbalance import shot_groups
from tailwise.report.wording import GROUP_NAMES

_COLOURS = {"many": "#1f6fb2", "medium": "#1b8a6b", "few": "#c8561b"}
_INK, _FAINT = "#33404d", "#98a3ae"
_STYLE: Any = {
    "text.parse_math": False,
    "svg.fonttype": "none",  # the browser draws the text, so every script is readable
    "svg.hashsalt": "tailwise",
    "font.size": 10.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": _FAINT,
    "legend.frameon": False,
}
_MOST_NAMED_BARS = 12
_P = ParamSpec("_P")


def _chart(draw: Callable[Concatenate[Axes, _P], None]) -> Callable[_P, str]:
    @wraps(draw)
    def render(*args: _P.args, **kwargs: _P.kwargs) -> str:
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            figure, text = Figure(figsize=(4.8, 3.3), layout="constrained"), io.StringIO()
            draw(figure.add_subplot(), *args, **kwargs)
            unsigned = dict.fromkeys(("Creator", "Date", "Format", "Type"))
            figure.savefig(text, format="svg", metadata=unsigned)
        return text.getvalue()[text.getvalue().index("<svg") :]

    return render


@_chart
def rank_frequency(axes: Axes, classes: dict[str, int], shots: tuple[int, int]) -> None:
    counts = np.array(list(classes.values()))
    groups = shot_groups(counts, shots)
    if len(counts) <= _MOST_NAMED_BARS:
        names = [printable(name if len(name) <= 18 else name[:17] + "…") for name in classes]
        bars = axes.barh(range(len(counts)), counts, color=[_COLOURS[g] for g in groups])
        axes.bar_label(bars, fmt="{:,.0f}", padding=3)
        axes.set_yticks(range(len(counts)), names)
        axes.set(xlabel="Training images", xmargin=0.15)
        axes.invert_yaxis()
        return
    edges = np.arange(len(counts) + 1) + 0.5
    for group, name in GROUP_NAMES.items():
        if len(ranks := np.flatnonzero(groups == group)):
            own = edges[ranks[0] : ranks[-1] + 2]
            axes.stairs(
                counts[ranks], own, baseline=0.7, fill=True, color=_COLOURS[group], label=name
            )
    axes.set(xlabel="Classes, from largest to smallest", ylabel="Training images", yscale="log")
    _plain_log_ticks(axes.yaxis, counts.max())
    axes.legend()


@_chart
def lorenz(axes: Axes, counts: Sequence[int]) -> None:
    share = np.concatenate([[0], np.sort(counts).cumsum()]) / sum(counts)
    axes.plot([0, 1], [0, 1], "--", color=_FAINT, label="If all were equal")
    axes.plot(np.linspace(0, 1, len(share)), share, color=_COLOURS["many"], label="This data")
    axes.set(xlabel="Share of classes, smallest first", ylabel="Share of images")
    _percent_ticks(axes.xaxis, axes.yaxis)
    axes.legend()


@_chart
def recall_against_count(axes: Axes, classes: list[dict[str, Any]]) -> None:
    room = _sparseness(classes)
    for own, x, style in _by_group(axes, classes):
        low, high = np.array([c["interval"] for c in own]).T
        axes.vlines(x, low, high, color=style["color"], alpha=0.45 * room**1.5, linewidth=1)
        axes.scatter(x, [c["recall"] for c in own], s=6 + 24 * room, linewidths=0, **style)
    axes.set(ylabel="Recall", ylim=(-0.03, 1.03))
    _percent_ticks(axes.yaxis)
    _legend_above(axes)


@_chart
def concentration(axes: Axes, classes: list[dict[str, Any]]) -> None:
    size = 6 + 24 * _sparseness(classes)
    for own, x, style in _by_group(axes, classes):
        axes.scatter(x, [c["concentration"] for c in own], s=size, linewidths=0, alpha=0.8, **style)
    axes.set(
        ylabel="Concentration (kappa)",
        ylim=(0, 1.08 * max(c["concentration"] for c in classes) + 1),
    )
    _legend_above(axes)


@_chart
def reliability(axes: Axes, bins: list[dict[str, float]]) -> None:
    x, y, share = np.array([[b["confidence"], b["accuracy"], b["share"]] for b in bins]).T
    axes.plot([0, 1], [0, 1], "--", color=_FAINT)
    axes.scatter(x, y, s=12 + 400 * share, color=_COLOURS["many"], alpha=0.8, clip_on=False)
    axes.set(xlabel="Confidence it stated", ylabel="How often it was right")
    _percent_ticks(axes.xaxis, axes.yaxis)


@_chart
def curves(axes: Axes, history: list[dict[str, Any]], series: dict[str, str], unit: str) -> None:
    marker = "o" if len(history) <= 20 else None
    for (key, label), colour in zip(series.items(), _COLOURS.values(), strict=False):
        scored = {line["epoch"]: line[key] for line in history if key in line}
        axes.plot(list(scored), list(scored.values()), marker=marker, ms=4, c=colour, label=label)
    axes.set(xlabel="Epoch", ylabel=unit, ylim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    if unit == "Recall":
        _percent_ticks(axes.yaxis)
    _legend_above(axes)


def _sparseness(classes: list[dict[str, Any]]) -> float:
    """1 for a few classes, and less as their marks begin to crowd."""
    return float(min(1.0, (30 / len(classes)) ** 0.5))


def _by_group(axes: Axes, classes: list[dict[str, Any]]) -> list[tuple[Any, Any, dict[str, Any]]]:
    """Set up an axis of training counts, and give each shot group's classes, places and style."""
    counts = [c["train"] for c in classes]
    axes.set(xlabel="Training images", xscale="log", xlim=(min(counts) / 1.6, max(counts) * 1.6))
    _plain_log_ticks(axes.xaxis, max(counts) / min(counts))
    random, found = np.random.default_rng(0), []
    for group, name in GROUP_NAMES.items():
        if own := [c for c in classes if c["group"] == group]:
            # Nudged sideways, so that classes of one size do not hide each other.
            x = np.array([c["train"] for c in own]) * random.uniform(0.96, 1.04, len(own))
            found.append((own, x, {"color": _COLOURS[group], "label": name}))
    return found


def _plain_log_ticks(axis: Any, ratio: float) -> None:
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if ratio <= 600 else (1,)))
    axis.set_major_formatter(lambda value, _: f"{value:,.0f}" if value >= 1 else "")
    axis.set_minor_formatter(NullFormatter())


def _percent_ticks(*axes: Any) -> None:
    for axis in axes:
        axis.set_major_formatter(PercentFormatter(1, decimals=0))


def _legend_above(axes: Axes) -> None:
    # Framed, or its dots would pass for classes at the top of the chart.
    legend = axes.legend(loc="lower left", bbox_to_anchor=(0, 1.02), ncols=3, frameon=True)
    legend.get_frame().set(facecolor="#f4f6f8", edgecolor=_FAINT, linewidth=0.5)
