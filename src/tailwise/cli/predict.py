"""tailwise predict"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import tailwise
from tailwise.cli._app import InputFlags, PredictFlags, Run, about, app, given
from tailwise.console import counted
from tailwise.report.terminal import say, table
from tailwise.report.wording import GROUP_NAMES, percent, prior_sentence

if TYPE_CHECKING:  # or --help would wait for ONNX Runtime
    from tailwise.prediction.summary import Summary

_LISTED = 20


@app.command(sort_key=6)
def predict(
    run: Run,
    /,
    *input: Annotated[Path, about("Image files, folders or tables.")],
    out: Annotated[Path, about("A .csv, .jsonl, .xlsx or .parquet file; for Timelapse, .json.")],
    options: PredictFlags = None,
    flags: InputFlags = None,
) -> None:
    """Classify images, writing one row for each."""
    asked = given(options)
    if not (summary := tailwise.predict(run, input, out, **asked, **given(flags))):
        return  # another process speaks
    _show_rows(summary, out, asked.get("format"))
    if summary["labels"]:
        say(f"{counted(summary['checked'] or 0, 'answer')} came from {summary['labels']}.")
    if (discarded := summary["discarded"]) is not None:
        share = percent(discarded / summary["images"])
        say(f"{discarded:,} of {counted(summary['images'], 'image')} ({share}) may be discarded.")
    if "groups" in asked:
        groups = counted(summary["groups"] or 0, "group")
        say(f"Wrote the answers for {groups} to {asked['groups']}.")
    if "sort_into" in asked:
        say(f"Sorted {counted(summary['sorted'] or 0, 'image')} into {asked['sort_into']}.")
    if summary["counts"]:
        _show_counts(summary["counts"], asked.get("counts"))


def _show_rows(summary: "Summary", out: Path, format: str | None) -> None:
    written = counted(summary["images"], "image" if format else "row")
    say(
        f"Wrote {written} to {out}: {summary['ok']:,} ok, "
        f"{summary['abstained']:,} abstained, {summary['error']:,} unreadable. "
        + prior_sentence(summary["prior"])
    )
    if (unlike := summary["unfamiliar"]) is not None:
        usual = " About one in twenty is usual for images like those it was trained on."
        say(
            f"Unlike every class, with an unfamiliarity above 0: {counted(unlike, 'image')}."
            + ("" if summary["drift"]["found"] else usual)
        )
    if not summary["drift"]["found"]:  # or it was a warning
        say(summary["drift"]["sentence"])
    rates = summary["abstention"] or {}
    known = {name: rates[g] for g, name in GROUP_NAMES.items() if rates.get(g) is not None}
    if each := [f"{name.lower()} {percent(rate)}" for name, rate in known.items()]:
        say(f"Abstained, by the nearest class's group: {', '.join(each)}.")


def _show_counts(counts: dict[str, Any], file: Path | None) -> None:
    of, rows = counts["of"], counts["rows"][: _LISTED if file else None]
    table(
        ["Class", f"Estimated {of}", "95% interval", "Given this answer"],
        (
            [
                r["class"],
                f"{r['estimate']:,.1f}",
                f"{r['low']:,} to {r['high']:,}",
                f"{r['predicted']:,}",
            ]
            for r in rows
        ),
    )
    say(
        f"The estimate differs from the number of {of} given that answer because some answers are "
        "wrong or withheld. It allows for the confusions that the model showed on held-out "
        "images, and the interval includes the doubt about them."
    )
    if file:
        say(f"Wrote the counts of all {counted(len(counts['rows']), 'class')} to {file}.")
