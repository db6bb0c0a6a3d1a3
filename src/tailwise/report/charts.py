"""Charts as SVG text, sized to stay legible on a phone."""

import html
import io
import re
import warnings
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, Concatenate, ParamSpec

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, PercentFormatter

from tailwise.console import counted, printable
from tailwise.metrics._imbalance import shot_groups
from tailwise.report.wording import GROUP_NAMES, percent

_COLOURS = {"many": "#1f6fb2", "medium": "#1b8a6b", "few": "#c8561b"}
_INK, _FAINT, _WASH = "#1d2730", "#98a3ae", "#f4f6f8"
# The page's theme recolours these. In a file of its own, a chart keeps them.
_THEMED = _COLOURS | {"ink": _INK, "faint": _FAINT, "wash": _WASH, "paper": "#ffffff"}
_STYLE: Any = {
    "text.parse_math": False,
    "svg.fonttype": "none",  # the browser draws the text, so every script is readable
    "svg.hashsalt": "tailwise",
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color"), _INK),
    "font.size": 10.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": _FAINT,
    "legend.frameon": False,
}
_MOST_NAMED_BARS, _MOST_NAMED_DOTS = 12, 4
_MOST_INTERVALS = 300  # more would only shade the chart
_P = ParamSpec("_P")


Labels = Sequence[str] | None  # what each mark says when pointed at; its link gives its number


def _chart(title: str) -> Callable[[Callable[Concatenate[Axes, _P], Labels]], Callable[_P, str]]:
    def decorate(draw: Callable[Concatenate[Axes, _P], Labels]) -> Callable[_P, str]:
        @wraps(draw)
        def render(*args: _P.args, **kwargs: _P.kwargs) -> str:
            with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Glyph .* missing")
                figure, text = Figure(figsize=(4.8, 3.3), layout="constrained"), io.StringIO()
                axes = figure.add_subplot()
                labels = draw(axes, *args, **kwargs)
                unsigned = dict.fromkeys(("Creator", "Date", "Format", "Type"))
                figure.savefig(text, format="svg", metadata=unsigned)
            svg = text.getvalue()[text.getvalue().index("<svg") :]
            return _for_pages(svg, title.format(y=axes.get_ylabel()), labels or [])

        return render

    return decorate


def _for_pages(svg: str, title: str, labels: Sequence[str]) -> str:
    """Name the chart and its marks, and let a theme colour it. Only tags change, never text."""
    names = {colour: name for name, colour in _THEMED.items()}

    def themed(colour: re.Match[str]) -> str:
        return f"var(--{names[colour[0]]},{colour[0]})" if colour[0] in names else colour[0]

    def rewritten(match: re.Match[str]) -> str:
        tag = match[1]
        if mark := re.match(r'<a .*href="(class|mark)-(\d+)"', tag):
            label = html.escape(printable(labels[int(mark[2])]))
            return f'<g data-{mark[1]}="{mark[2]}"><title>{label}</title>'
        if tag.startswith("<svg"):
            return f'<svg role="img" aria-label="{html.escape(title)}"{tag[4:]}'
        return "</g>" if tag == "</a>" else re.sub(r"(?<=: )#[0-9a-f]{6}", themed, tag)

    return re.sub(r"(?:\n\s*)?(<[^>]+>)", rewritten, svg)


@_chart("The training images in each class, from the largest to the smallest")
def rank_frequency(axes: Axes, classes: dict[str, int], shots: tuple[int, int]) -> None:
    counts = np.array(list(classes.values()))
    groups = shot_groups(counts, shots)
    if len(counts) <= _MOST_NAMED_BARS:
        names = [_short(name) for name in classes]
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


@_chart("The share of the images that the smallest classes hold")
def lorenz(axes: Axes, counts: Sequence[int]) -> None:
    share = np.concatenate([[0], np.sort(counts).cumsum()]) / sum(counts)
    axes.plot([0, 1], [0, 1], "--", color=_FAINT, label="If all were equal")
    axes.plot(np.linspace(0, 1, len(share)), share, color=_COLOURS["many"], label="This data")
    axes.set(xlabel="Share of classes, smallest first", ylabel="Share of images")
    _percent_ticks(axes.xaxis, axes.yaxis)
    axes.legend()


@_chart("Each class's recall against its number of training images")
def recall_against_count(axes: Axes, classes: list[dict[str, Any]]) -> Labels:
    room, dots = _sparseness(classes), []
    for own, x, style in _by_group(axes, classes, "recall"):
        low, high = np.array([c["interval"] for c in own]).T
        if len(classes) <= _MOST_INTERVALS:
            axes.vlines(x, low, high, color=style["color"], alpha=0.45 * room**1.5, linewidth=1)
        axes.scatter(x, [c["recall"] for c in own], s=8 + 26 * room, linewidths=0, **style)
        dots += [(c["recall"], place, c["name"]) for c, place in zip(own, x, strict=True)]
    axes.set(ylabel="Recall", ylim=(-0.03, 1.08))
    _name_lowest(axes, dots)
    _percent_ticks(axes.yaxis)
    _legend_above(axes)
    return [
        f"{c['name']}: {percent(c['recall'], 0)} recall, {counted(c['train'], 'image')}"
        for c in classes
    ]


@_chart("How alike each class's images are, against their number")
def concentration(axes: Axes, classes: list[dict[str, Any]]) -> Labels:
    size = 8 + 26 * _sparseness(classes)
    for own, x, style in _by_group(axes, classes, "concentration"):
        axes.scatter(x, [c["concentration"] for c in own], s=size, linewidths=0, alpha=0.8, **style)
    axes.set(ylabel="Concentration", ylim=(0, 1.08 * max(c["concentration"] for c in classes) + 1))
    _legend_above(axes)
    return [f"{c['name']}: {c['concentration']:,.0f}" for c in classes]


@_chart("How often the model was right, against the confidence that it stated")
def reliability(axes: Axes, bins: list[dict[str, float]]) -> Labels:
    x, y, share = np.array([[b["confidence"], b["accuracy"], b["share"]] for b in bins]).T
    axes.plot([0, 1], [0, 1], "--", color=_FAINT)
    style: Any = {"color": _COLOURS["many"], "urls": [f"mark-{n}" for n in range(len(bins))]}
    axes.scatter(x, y, s=12 + 400 * share, alpha=0.8, clip_on=False, **style)
    axes.set(xlabel="Confidence it stated", ylabel="How often it was right")
    _percent_ticks(axes.xaxis, axes.yaxis)
    return [f"{percent(a, 0)} sure, {percent(b, 0)} right" for a, b in zip(x, y, strict=True)]


@_chart("{y} after each epoch of training")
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


def _by_group(
    axes: Axes, classes: list[dict[str, Any]], figure: str
) -> list[tuple[Any, Any, dict[str, Any]]]:
    """Set up an axis of training counts, and give each shot group's classes, places and style."""
    counts = [c["train"] for c in classes]
    axes.set(xlabel="Training images", xscale="log", xlim=(min(counts) / 1.6, max(counts) * 1.6))
    _plain_log_ticks(axes.xaxis, max(counts) / min(counts))
    random, found = np.random.default_rng(0), []
    for group, name in GROUP_NAMES.items():
        own = {n: c for n, c in enumerate(classes) if c["group"] == group and c[figure] is not None}
        if own:
            # Nudged sideways, so that classes of one size do not hide each other.
            x = np.array([c["train"] for c in own.values()]) * random.uniform(0.96, 1.04, len(own))
            style: dict[str, Any] = {"color": _COLOURS[group], "label": name, "clip_on": False}
            style["urls"] = [f"class-{number}" for number in own]
            found.append((list(own.values()), x, style))
    return found


def _name_lowest(axes: Axes, dots: list[tuple[float, float, str]]) -> None:
    """Write the names of the lowest dots that have room beside them."""
    span = np.log(axes.get_xlim())
    heights = np.array([dot[0] for dot in dots])
    places = (np.log([dot[1] for dot in dots]) - span[0]) / (span[1] - span[0])
    named: list[float] = []
    for dot in np.argsort(heights, kind="stable")[: 10 * _MOST_NAMED_DOTS]:
        y, x, name = dots[dot]
        side = 1 if places[dot] < 0.6 else -1
        ahead = side * (places - places[dot])
        crowded = (
            (ahead > 0) & (ahead < 0.03 + 0.018 * len(_short(name))) & (abs(heights - y) < 0.06)
        ).any()
        if y == 1 or len(named) == _MOST_NAMED_DOTS:
            break
        if crowded or any(abs(y - at) < 0.07 for at in named):
            continue
        named.append(y)
        style: Any = {"ha": "left" if side > 0 else "right", "va": "center", "fontsize": 8.5}
        axes.annotate(_short(name), (x, y), (5 * side, 0), textcoords="offset points", **style)


def _short(name: str) -> str:
    return printable(name if len(name) <= 18 else name[:17] + "…")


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
    for dot in legend.findobj(PathCollection):
        dot.set_urls([None])
    legend.get_frame().set(facecolor=_WASH, edgecolor=_FAINT, linewidth=0.5)
