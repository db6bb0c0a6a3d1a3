"""The few facts that the terminal and the pages give first, each worded in one place.

A run has one score. Any other way of scoring it is given as a distance from that, in points.
"""

from typing import Any, NamedTuple

from tailwise.console import counted, listed, some_of
from tailwise.metrics._imbalance import shot_groups
from tailwise.report.findings import understated
from tailwise.report.wording import (
    GROUP_NAMES,
    in_points,
    percent,
    points,
    points_span,
    span,
)

UNCALIBRATED = "The model is uncalibrated: nothing was held out to check its confidence."
MEANING = "the share of a typical class's images that the model names correctly"
_WEAKEST_NAMED = 3
_A_POINT = 0.01
_NOTICEABLE, _MANY_LEAKS = 0.005, 0.01  # a fall in the score; a share of the scored images


class SizeGroup(NamedTuple):
    """The common, the medium or the rare classes."""

    key: str
    name: str
    classes: int
    scored: int


def likely(metrics: dict[str, Any], key: str = "balanced_accuracy") -> str:
    return f"likely {span(metrics['intervals'][key], 0)}"


def size_groups(metrics: dict[str, Any]) -> list[SizeGroup]:
    classes = list(metrics["per_class"].values())
    groups = shot_groups([one["train"] for one in classes], metrics["shots"])
    found = []
    for key, name in GROUP_NAMES.items():
        own = [one for one, group in zip(classes, groups, strict=True) if group == key]
        found.append(SizeGroup(key, name, len(own), sum(bool(one["support"]) for one in own)))
    return found


def weakest(metrics: dict[str, Any]) -> tuple[list[tuple[str, str]], int]:
    """Return the classes of lowest recall, with that recall, and how many more tie with the last.

    Among equals, the class with the most scored images comes first, since it shows the most.
    """
    missed = {n: one for n, one in metrics["per_class"].items() if one["recall"] not in (None, 1)}
    ranked = sorted(missed, key=lambda name: (missed[name]["recall"], -missed[name]["support"]))
    named, others, low = ranked[:_WEAKEST_NAMED], ranked[_WEAKEST_NAMED:], understated(metrics)
    tied = sum(missed[name]["recall"] == missed[named[-1]]["recall"] for name in others)
    return [(n, percent(missed[n]["recall"], 0) + ("*" if n in low else "")) for n in named], tied


def weakest_sentence(metrics: dict[str, Any]) -> str:
    named, tied = weakest(metrics)
    if not named:
        return "No scored image was missed."
    phrases = [f"'{name}' {recall}" for name, recall in named]
    more = [f"{tied:,} more as low"] if tied else []
    return f"Weakest: {listed(phrases + more)}."


def by_size(metrics: dict[str, Any]) -> str | None:
    """Return the recall of each size group, unless one group holds every scored class."""
    groups = [
        f"{counted(one.scored, f'{one.name.lower()} class')} {percent(metrics[one.key])}"
        for one in size_groups(metrics)
        if one.scored
    ]
    return f"By size: {', '.join(groups)}." if len(groups) > 1 else None


def unscored(metrics: dict[str, Any]) -> str | None:
    asked = metrics.get("only") or metrics["per_class"]
    names = [name for name in asked if not metrics["per_class"][name]["support"]]
    return f"Not scored: {some_of(names, _WEAKEST_NAMED)}." if names else None


def since_earlier(change: dict[str, Any]) -> str:
    """Say what retraining changed. `change` is from `runs.since`."""
    overall = change["balanced_accuracy"]
    return (
        f"Against the earlier model, on the {counted(change['images'], 'image')} that scored both: "
        f"{points(overall['change'])} points (likely {points_span(overall['interval'], 0)}), "
        f"which is {overall['verdict']}."
    )


def group_since_earlier(change: dict[str, Any], group: str) -> str | None:
    """Follow the classes that were in a size group, since those that grew have left it."""
    if not (found := change[group]):
        return None
    classes, verb = counted(found["classes"], "class"), "was" if found["classes"] == 1 else "were"
    name = GROUP_NAMES[group].lower()
    return f"The {classes} that {verb} {name} before: {points(found['change'])} points."


def look_alikes(metrics: dict[str, Any]) -> str | None:
    if not (found := (metrics.get("bursts") or {}).get("look_alikes")):
        return None
    if (gain := found["balanced_accuracy_if_separate"] - metrics["balanced_accuracy"]) < _A_POINT:
        return None
    return (
        "Images that look alike were held out together. If they all show separate subjects, the "
        f"score is about {in_points(gain, 0)} too low."
    )


def leaks(metrics: dict[str, Any]) -> str | None:
    """Warn of near-copies, unless they are a stray few that leave the score where it was."""
    if not (found := metrics.get("bursts")) or not found["leaks"]:
        return None
    clean = (found.get("without_leaks") or {}).get("balanced_accuracy")
    fall = 0 if clean is None else metrics["balanced_accuracy"] - clean
    if fall < _NOTICEABLE and found["leaks"] <= _MANY_LEAKS * metrics["images"]:
        return None
    text = f"Your held-out images include {found['leaks']:,} with a near-copy among the training "
    if clean is None:
        return f"{text}images, which can flatter the model."
    if fall < _NOTICEABLE:
        return f"{text}images. The score is as good without them."
    return f"{text}images. Without them, the score is {in_points(fall)} lower."
