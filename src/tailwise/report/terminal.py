"""Results for a person at a terminal, on standard output."""

import math
import sys
import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from tailwise.console import counted, printable, warn
from tailwise.report import chance, notes, wording
from tailwise.report.findings import understated
from tailwise.report.shortcut_notes import shortcut_warnings
from tailwise.report.taxon_tables import answers_by_rank, mistakes_by_rank
from tailwise.report.wording import GROUP_NAMES, percent, span

_CHART_ROWS, _BAR_WIDTH, _LISTED, _HEADING_WIDTH = 16, 36, 10, 10


def say(*lines: str) -> None:
    for line in lines:
        print(printable(line))


def show_scores(metrics: dict[str, Any], *, just_trained: bool = True) -> None:
    if verdict := chance.chance_warning(metrics):
        say(verdict, "")
    say(wording.measured_on(metrics))
    if not metrics["images"]:
        return
    refusals = metrics["abstention"] if metrics["abstain"] else None
    names = {"balanced_accuracy": "All (balanced accuracy)"} | {
        group: f"{name} ({wording.group_rule(group, metrics['shots'])} images)"
        for group, name in GROUP_NAMES.items()
    }
    rows = [
        [name, percent(metrics[key]), span(metrics["intervals"][key])]
        + ([percent(refusals.get(key, refusals["all"]))] if refusals else [])
        for key, name in names.items()
        if metrics[key] is not None
    ]
    table(["Classes", "Recall", "95% interval", *(["Abstained"] if refusals else [])], rows)
    if second := notes.second_score(metrics):
        say(second)
    say(
        f"Accuracy in the training data's mix: {percent(metrics['natural_accuracy'])}; "
        f"on these images: {percent(metrics['accuracy'])}. "
        + wording.prior_sentence(metrics["prior"])
    )
    if refusals:
        answered = percent(refusals["accuracy"])
        say(f"An abstention counts as a miss above. Of the answers given, {answered} are right.")
    elif (
        abs((raw := metrics["as_trained"]["balanced_accuracy"]) - metrics["balanced_accuracy"])
        > 0.01
    ):
        say(f"Before the correction for class sizes, the raw score is {percent(raw)}.")
    if not metrics["calibrated"]:
        say("The model is uncalibrated: nothing was held out to check its confidence.")
    if just_trained and (found := notes.bursts_found(metrics)):
        say(found)
    if together := notes.per_group(metrics):
        say(together)
    if taxa := metrics.get("taxa"):
        say(answers_by_rank(taxa), mistakes_by_rank(taxa["mistakes"]))
    say(*notes.extra_data(metrics))
    for warning in shortcut_warnings(metrics):
        warn(warning)
    if low := understated(metrics):
        say(wording.understated(low))
    if leaks := notes.leak_warning(metrics):
        (warn if notes.leaks_matter(metrics) else say)(leaks)


def show_change(against: dict[str, Any]) -> None:
    def cells(name: str, figures: dict[str, Any]) -> list[str]:
        recalls = (percent(figures[side]) for side in ("before", "after"))
        change = wording.points(figures["change"]), wording.points_span(figures["interval"])
        return [name, *recalls, *change, figures["verdict"]]

    say("", wording.change_verdict(against), wording.change_basis(against))
    header = ["Other model", "This model", "Change", "95% interval", ""]
    rows = (cells(*item) for item in wording.group_changes(against))
    table(["Classes", *header], rows, left=(0, 5))
    if moved := wording.class_changes(against):
        say(f"Recall changed in {counted(len(moved), 'class')}. The clearest changes:")
        table(["Class", *header], (cells(*item) for item in moved[:_LISTED]), left=(0, 5))


def show_next_steps(folder: Path) -> None:
    """What to try after the run in `folder`."""
    from tailwise.report.next_steps import next_steps
    from tailwise.runs.run import Run

    say("", "What to try next:")
    for number, step in enumerate(next_steps(Run(folder)), 1):
        say(f"{number}. {step.title} {step.why}", *(f"     {line}" for line in step.commands))


def show_diagnosis(found: dict[str, Any]) -> None:
    held = [f"{count:,} in {split}" for split, count in found["splits"].items() if count]
    groups = (
        f"{found['shot_groups'][group]:,} {name.lower()} "
        f"({wording.group_rule(group, found['shots'])})"
        for group, name in GROUP_NAMES.items()
    )
    say(
        f"Images: {', '.join(held)}. Skipped: {len(found['skipped']):,}. "
        f"Other files ignored: {found['ignored']:,}.",
        f"Classes: {len(found['classes']):,}; by training images, {', '.join(groups)}.",
        f"Imbalance factor {found['imbalance_factor']:,.1f}, "
        f"standard deviation {found['std']:,.1f}, "
        f"mean/median {found['mean_median_ratio']:.2f}, Gini {found['gini']:.2f}.",
    )
    ranked = list(found["classes"].items())
    shown = min(len(ranked), _CHART_ROWS)
    block = "█" if (sys.stdout.encoding or "").lower().startswith("utf") else "#"
    rows = []
    for rank in (round(i * (len(ranked) - 1) / (shown - 1)) for i in range(shown)):
        name, count = ranked[rank]
        bar = block * math.ceil(_BAR_WIDTH * count / ranked[0][1])
        rows.append([str(rank + 1), name, f"{count:,}", bar])
    table(["Rank", "Class", "Images", ""], rows, left=(1, 3))
    _listing("Skipped", ["{path}: {reason}".format(**file) for file in found["skipped"]])
    sets = {"duplicates": "Exact duplicates", "conflicts": "Label conflicts", "leaks": "Leaks"}
    for key, title in sets.items():
        _listing(title, [" = ".join(paths[:_LISTED]) for paths in found[key]])
    lines = found["warnings"] + shortcut_warnings(found) + found["advice"]
    say("What to do:", *(f"- {line}" for line in lines))


def show_comparison(rows: list[dict[str, Any]]) -> None:
    if all(row.get("at_chance") for row in rows):
        say(chance.NO_METHOD_BEATS_IT, "")
    say(
        f"Scored {wording.SOURCES[rows[0]['evaluated_on']]}, "
        f"over {counted(rows[0]['seeds'], 'seed')}."
    )
    say(wording.comparison_verdict(rows))
    header, body = wording.comparison_table(rows)
    cells = (
        [row["method"], *(text for _, text in own)] for row, own in zip(rows, body, strict=True)
    )
    table(["Method", *(textwrap.fill(title, _HEADING_WIDTH) for title in header)], cells)
    say(*wording.COMPARISON_KEY)


def show_demo(runs: dict[str, dict[str, Any]]) -> None:
    say(wording.measured_on(runs["default"]))
    methods = {"The default": runs["default"], "Plain cross-entropy": runs["cross-entropy"]}
    scores = {name: metrics["as_trained"] for name, metrics in methods.items()}
    scores |= {f"{name}, calibrated": metrics for name, metrics in methods.items()}
    rows = (
        [name, *(percent(figures[key]) for key in ("balanced_accuracy", *GROUP_NAMES))]
        for name, figures in scores.items()
    )
    table(["Recall", "All classes", *GROUP_NAMES.values()], rows)
    say("Calibration corrects any method for the class mix. The report shows the default, with it.")
    interval = wording.span(runs["default"]["intervals"]["balanced_accuracy"])
    say(f"Over all classes, that score's 95% interval is {interval}.")
    say(*notes.extra_data(runs["default"]))


def _listing(title: str, lines: list[str]) -> None:
    if lines:
        more = [f"  and {len(lines) - _LISTED:,} more; --json lists all"] * (len(lines) > _LISTED)
        say(f"{title} ({len(lines):,}):", *(f"  {line}" for line in lines[:_LISTED]), *more, "")


def table(header: list[str], rows: Iterable[list[str]], left: Sequence[int] = (0,)) -> None:
    grid = Table(box=box.SIMPLE_HEAD, padding=(0, 1, 0, 0))
    for number, title in enumerate(header):
        grid.add_column(title, justify="left" if number in left else "right", overflow="fold")
    for row in rows:
        grid.add_row(*map(printable, row))
    # A narrow terminal wraps whole lines, which reads better than figures cut in two.
    Console(markup=False, emoji=False, highlight=False, width=160).print(grid)
