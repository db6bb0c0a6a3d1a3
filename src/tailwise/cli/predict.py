"""tailwise predict"""

from pathlib import Path
from typing import Annotated, Any

import tailwise
from tailwise.cli._app import (
    Abstain,
    Device,
    Exactness,
    InputFlags,
    Only,
    Overwrite,
    Prior,
    Run,
    about,
    app,
    given,
)
from tailwise.console import counted
from tailwise.report.terminal import say, table
from tailwise.report.wording import GROUP_NAMES, percent

_MORE = "More outputs"
_LISTED = 20


@app.command(sort_key=6)
def predict(
    run: Run,
    /,
    *input: Annotated[Path, about("Image files, folders or tables.")],
    out: Annotated[Path, about("A .csv, .jsonl, .xlsx or .parquet file.")],
    prior: Prior = "balanced",
    only: Only = (),
    abstain: Abstain = False,
    min_confidence: Annotated[
        float | None, about("Give no answer below this confidence, such as 0.9.")
    ] = None,
    coverage: Annotated[
        float | None,
        about("List candidates that hold the true class this often, such as 0.9.", group=_MORE),
    ] = None,
    groups: Annotated[
        Path | None, about("A table with one answer for each burst or track.", group=_MORE)
    ] = None,
    counts: Annotated[
        Path | None, about("A table of how many there are of each class.", group=_MORE)
    ] = None,
    sort_into: Annotated[
        Path | None, about("Copy the images here, into a folder for each answer.", group=_MORE)
    ] = None,
    link: Annotated[bool, about("Sort links, not copies.", group=_MORE)] = False,
    device: Device = "auto",
    devices: Annotated[int, about("How many GPUs or processes share the work.")] = 1,
    precision: Exactness = None,
    overwrite: Overwrite = False,
    flags: InputFlags = None,
) -> None:
    """Classify images, writing one row for each."""
    summary = tailwise.predict(
        run,
        input,
        out,
        prior=prior,
        only=only,
        abstain=abstain,
        min_confidence=min_confidence,
        coverage=coverage,
        groups=groups,
        counts=counts,
        sort_into=sort_into,
        link=link,
        device=device,
        devices=devices,
        precision=precision,
        overwrite=overwrite,
        **given(flags),
    )
    if not summary:  # another process speaks
        return
    _show_rows(summary, out)
    if groups:
        say(f"Wrote the answers for {counted(summary['groups'], 'group')} to {groups}.")
    if sort_into:
        say(f"Sorted {counted(summary['sorted'], 'image')} into {sort_into}.")
    if summary["counts"]:
        _show_counts(summary["counts"], counts)
    elif estimates := summary["estimated_counts"]:
        ranked = sorted(estimates.items(), key=lambda item: -item[1])
        table(["Class", "Estimated count"], ([name, f"{count:,.1f}"] for name, count in ranked))
        say("Each estimate is a sum of probabilities, so it differs from the number of rows.")


def _show_rows(summary: dict[str, Any], out: Path) -> None:
    say(
        f"Wrote {counted(summary['images'], 'row')} to {out}: {summary['ok']:,} ok, "
        f"{summary['abstained']:,} abstained, {summary['error']:,} unreadable. "
        f"Prior: {summary['prior']}."
    )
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
