"""The trials of a comparison, as each of its processes sees them."""

from pathlib import Path
from typing import Any

from tailwise import console
from tailwise.config import Options
from tailwise.data import run_folder, run_writing
from tailwise.data.manifest import Manifest
from tailwise.data.spreadsheet import write_csv
from tailwise.errors import explain_exhaustion
from tailwise.files import read_json, write_json
from tailwise.metrics._comparison import summarise
from tailwise.report.pages import write_comparison
from tailwise.training.engine import Engine
from tailwise.training.journal import Journal
from tailwise.workflows._fitting import Fitted, Fitter

_RESULT = run_folder.TRIAL_RESULT


def run_trials(
    folder: Path,
    shared: Options,
    manifest: Manifest,
    trials: list[tuple[str, Options]],
    overwrite: bool,
    engine: Engine,
) -> list[dict[str, Any]]:
    found = engine.on_first(
        lambda: (
            None if overwrite else run_writing.to_continue(folder, shared, manifest, trials=True)
        )
    )
    fitter = Fitter(manifest, shared, engine)
    work = found or engine.on_first(lambda: run_writing.start(folder, shared, manifest))
    fitter.extract()
    homes = [work / run_folder.TRIALS / f"{name}-seed-{o.seed}" for name, o in trials]
    done = engine.on_first(lambda: [(home / _RESULT).exists() for home in homes])

    for number, (name, options) in enumerate(trials):
        if done[number]:
            continue
        console.note(f"Trial {number + 1} of {len(trials)}: {name}, seed {options.seed}")
        with explain_exhaustion("Then repeat the command, without --overwrite, to continue."):
            if fitted := fitter.fit(options, Journal(homes[number], options.tensorboard)):
                write_json(homes[number] / _RESULT, _result(name, fitted))
                run_writing.tidy(homes[number])
    if engine.rank:
        return []
    results = [read_json(home / _RESULT) for home in homes]
    rows = summarise(results)
    write_csv(work / run_folder.COMPARISON_CSV, list(rows[0]), rows)
    write_comparison(work, rows)
    run_writing.finish(folder, work)
    return rows


def _result(method: str, fitted: Fitted) -> dict[str, Any]:
    scored = fitted.evaluated
    metrics = scored.metrics(fitted.evaluated_on)
    right = scored.as_trained == scored.labels
    return {
        "method": method,
        "evaluated_on": fitted.evaluated_on,
        **metrics["as_trained"],
        "calibrated_accuracy": metrics["balanced_accuracy"],
        "ece": metrics["ece"],
        "seconds": fitted.seconds,
        # One digit per image, class by class, for the paired test.
        "right": [
            "".join(map(str, right[scored.labels == label].astype(int)))
            for label in sorted(set(scored.labels.tolist()))
        ],
    }
