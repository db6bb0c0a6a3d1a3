"""One training run, as each of its processes sees it."""

from pathlib import Path
from typing import Any

from tailwise import __version__, console
from tailwise.config import Options
from tailwise.data import run_folder, run_writing
from tailwise.data.manifest import Manifest
from tailwise.data.spreadsheet import write_csv
from tailwise.decisions.decision import FIELDS
from tailwise.errors import explain_exhaustion
from tailwise.files import read_json, write_json
from tailwise.models.model_file import FORMAT_VERSION, save_model
from tailwise.report.pages import write_run_report
from tailwise.report.thumbnails import data_uri
from tailwise.training.engine import Engine
from tailwise.training.journal import Journal
from tailwise.workflows._fitting import Fitted, Fitter


def run(
    folder: Path,
    options: Options,
    manifest: Manifest,
    details: dict[str, Any],
    resume: bool,
    engine: Engine,
) -> dict[str, Any]:
    found = engine.on_first(
        lambda: run_writing.to_continue(folder, options, manifest) if resume else None
    )
    if found and engine.on_first(lambda: run_folder.is_finished(found)):
        console.note(f"{folder} is already finished.")
        engine.on_first(lambda: run_writing.finish(folder, found))
        return {} if engine.rank else dict(read_json(folder / run_folder.METRICS))

    fitter = Fitter(manifest, options, engine)
    work = found or engine.on_first(lambda: run_writing.start(folder, options, manifest))
    with explain_exhaustion("Then add --resume to continue."):
        fitter.extract()
        if not (fitted := fitter.fit(options, Journal(work, options.tensorboard))):
            return {}
        metrics = _write_results(work, fitted, details)
        run_writing.finish(folder, work)
        return metrics


def _write_results(folder: Path, fitted: Fitted, details: dict[str, Any]) -> dict[str, Any]:
    model, metrics = fitted.model, fitted.evaluated.metrics(fitted.evaluated_on)
    write_json(folder / run_folder.METRICS, metrics)
    write_csv(folder / run_folder.PREDICTIONS, [*FIELDS, "label"], fitted.evaluated.records())
    columns = [*FIELDS, "label", "label_confidence"]
    write_csv(folder / run_folder.HELD_OUT, columns, fitted.held_out.records())
    concentration = model.scorer.density.concentration.tolist()
    about_model = {
        "concentration": dict(zip(model.classes, concentration, strict=True)),
        "templates": {name: data_uri(image) for name, image in model.templates().items()},
        "training_seconds": round(fitted.seconds, 2),
    }
    versions = {"format_version": FORMAT_VERSION, "tailwise": __version__}
    write_json(folder / run_folder.DETAILS, versions | details | about_model)
    write_run_report(folder)
    save_model(model, folder / run_folder.MODEL)
    return metrics
