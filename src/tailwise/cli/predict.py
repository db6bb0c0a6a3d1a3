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


@app.command(sort_key=6)
def predict(
    run: Run,
    /,
    *input: Annotated[Path, about("Image files, folders, or one table.")],
    out: Annotated[Path, about("A .csv or .jsonl file.")],
    prior: Prior = "balanced",
    only: Only = (),
    abstain: Abstain = False,
    device: Device = "auto",
    precision: Exactness = None,
    overwrite: Overwrite = False,
    flags: InputFlags = None,
) -> None:
    """Classify images, writing one row for each."""
    chosen = given(flags) | {"device": device, "precision": precision}
    chosen["overwrite"] = overwrite
    summary = tailwise.predict(run, input, out, prior=prior, only=only, abstain=abstain, **chosen)
    _show(summary, out)


def _show(summary: dict[str, Any], out: object) -> None:
    say(
        f"Wrote {counted(summary['images'], 'row')} to {out}: {summary['ok']:,} ok, "
        f"{summary['abstained']:,} abstained, {summary['error']:,} unreadable. "
        f"Prior: {summary['prior']}."
    )
    if rates := summary["abstention"]:
        each = (f"{name.lower()} {percent(rates[group])}" for group, name in GROUP_NAMES.items())
        say(f"Abstained, by the nearest class's group: {', '.join(each)}.")
    if counts := summary["estimated_counts"]:
        ranked = sorted(counts.items(), key=lambda item: -item[1])
        table(["Class", "Estimated count"], ([name, f"{count:,.1f}"] for name, count in ranked))
