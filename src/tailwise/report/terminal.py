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
from tailwise.report import chance, usage_notes, verdict, wording
from tailwise.report.findings import understated
from tailwise.report.rule_notes import rule_notes
from tailwise.report.shortcut_notes import shortcut_notes
from tailwise.report.taxon_tables import answers_by_rank, mistakes_by_rank
from tailwise.report.trials_table import asked_for
from tailwise.report.wording import GROUP_NAMES, percent

_CHART_ROWS, _BAR_WIDTH, _LISTED, _HEADING_WIDTH = 16, 36, 10, 10


def say(*lines: str | None) -> None:
    """Print the lines that are not None, at once, so that they keep their place among warnings."""
    for line in lines:
        if line is not None:
            print(printable(line), flush=True)


def show_run(folder: Path) -> None:
    """Print a run's score, its weakest classes, any warning, and one next step."""
    from tailwise.report.label_notes import ScoredSample, labels_applied
    from tailwise.report.next_steps import next_steps
    from tailwise.runs.run import Run
    from tailwise.runs.since import change_since_predecessor

    run = Run(folder)
    _show_score(metrics := run.metrics)
    if since := change_since_predecessor(run):
        say(verdict.since_earlier(since), verdict.group_since_earlier(since, "few"))
    say(*(trial.sentence() for trial in asked_for(metrics)), labels_applied(run))
    if metrics["images"] and (sample := ScoredSample.of(run)):
        (warn if sample.is_biased else say)(sample.sentences())
    _warn_of(metrics, (note.finding for note in shortcut_notes(run.shortcuts)))
    step = next_steps(run)[0]
    say("", f"Next: {step.title} {step.why}", *(f"  {line}" for line in step.commands), "")


def show_evaluation(metrics: dict[str, Any]) -> None:
    """Print more than for a run, since there may be no report to hold the rest."""
    _show_score(metrics)
    if metrics["abstain"]:
        refusals = metrics["abstention"]
        say(
            f"Abstained on {percent(refusals['share'], 0)} of images, which count as missed. Of "
            f"the answers given, {percent(refusals['accuracy'])} are right."
        )
    say(usage_notes.plain_accuracy(metrics), usage_notes.per_group(metrics))
    say(wording.prior_sentence(metrics["prior"]), *rule_notes(metrics))
    say(None if metrics["drift"]["found"] else metrics["drift"]["sentence"])  # or it was a warning
    if taxa := metrics.get("taxa"):
        say(answers_by_rank(taxa), mistakes_by_rank(taxa["mistakes"]))
    notes = shortcut_notes(metrics.get("shortcuts", ()), metrics["balanced_accuracy"])
    _warn_of(metrics, map(str, notes))
    if metrics.get("against"):
        _show_change(metrics)


def _show_score(metrics: dict[str, Any]) -> None:
    if not metrics["images"]:
        say(wording.measured_on(metrics))
        return
    if no_better := chance.chance_warning(metrics):
        say(no_better, "")
    score, named = percent(metrics["balanced_accuracy"]), dict(verdict.weakest(metrics)[0])
    say(f"Score: {score} ({verdict.likely(metrics)}), {verdict.MEANING}.")
    say(verdict.weakest_sentence(metrics))
    if low := [name for name in named if name in understated(metrics)]:
        say(f"* {wording.understated(low)}")
    say(verdict.by_size(metrics))
    say(" ".join(filter(None, [wording.measured_on(metrics), verdict.unscored(metrics)])))
    say(verdict.look_alikes(metrics))


def _warn_of(metrics: dict[str, Any], shortcuts: Iterable[str]) -> None:
    uncalibrated = None if metrics["calibrated"] else verdict.UNCALIBRATED
    for warning in filter(None, [verdict.leaks(metrics), *shortcuts, uncalibrated]):
        warn(warning)


def _show_change(metrics: dict[str, Any]) -> None:
    def show(title: str, rows: list[tuple[str, Any]], counted_as: str) -> None:
        header, body = wording.change_table(rows, metrics, counted_as)
        table([title, *header], ([name, *(text for _, text in own)] for name, own in body), (0, 3))

    against = metrics["against"]
    say("", wording.change_verdict(against), wording.change_basis(against))
    show("Size", wording.group_changes(against), "Classes")
    if moved := wording.class_changes(against):
        say(f"Recall changed in {counted(len(moved), 'class')}. The clearest changes:")
        show("Class", moved[:_LISTED], "Images compared")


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
    lines = (
        found["warnings"]
        + [*map(str, shortcut_notes(found.get("shortcuts", ())))]
        + found["advice"]
    )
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
    say(f"Over all classes, that score is {verdict.likely(runs['default'])}.")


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
