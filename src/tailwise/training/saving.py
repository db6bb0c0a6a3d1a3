"""A fitted model and its scores, as the files of a run."""

import operator
from dataclasses import replace
from pathlib import Path
from typing import Any

from tailwise import __version__
from tailwise.answers.scoring.burst_scores import describe_bursts, rival_labels
from tailwise.answers.scoring.shortcut_scores import scored_shortcuts
from tailwise.cores import side_by_side
from tailwise.data.tables.spreadsheet import write_csv
from tailwise.files import replacing, write_json
from tailwise.learning.torch_encoder import network_for, usual_readout, whole_network
from tailwise.model.boxes import boxes_in
from tailwise.model.model import Model
from tailwise.model.model_file import FORMAT_VERSION, model_bytes
from tailwise.report.thumbnails import data_uri
from tailwise.runs import run_folder, run_writing
from tailwise.runs.held_out_probabilities import write_logits
from tailwise.runs.run import Run
from tailwise.runs.setup import Setup
from tailwise.training.drift_baseline import baseline_of
from tailwise.training.fitting import Fitted
from tailwise.training.preparing import describe_data
from tailwise.training.second_score import look_alikes
from tailwise.training.splitting import Embedding, searches_bursts


def save(
    folder: Path,
    work: Path,
    setup: Setup,
    fitted: Fitted,
    embedding: Embedding | None,
    beside: dict[str, Any],
    report: bool,
) -> dict[str, Any]:
    """Write the results in `work`, and make them the run in `folder`. Returns the metrics.

    `beside` has what else the run has tried, for the metrics.
    """
    if setup.taxonomy:
        fitted.classifier.taxonomy = setup.taxonomy.of_classes(fitted.classifier.classes)
    model, manifest = _model(fitted, embedding), setup.manifest
    model.boxes = boxes_in(manifest.entries)
    model.baseline = baseline_of(model, fitted, embedding, setup.options.device)
    metrics, details = fitted.evaluated.metrics(fitted.evaluated_on), describe_data(setup)
    metrics |= {
        name: did
        for name, did in (
            {"labels": manifest.amendments, "pooling": fitted.fit.tried} | beside
        ).items()
        if did
    }
    searched = searches_bursts(setup.options)
    metrics["bursts"], details["bursts"] = (
        describe_bursts(manifest, fitted.evaluated) if searched else (None, None)
    )
    if searched and embedding:
        metrics["bursts"]["look_alikes"] = look_alikes(
            embedding.images, metrics, setup.options.seed
        )
    if shortcuts := scored_shortcuts(manifest.used("train"), fitted.evaluated):
        metrics["shortcuts"] = shortcuts
    write_json(work / run_folder.METRICS, metrics)
    write_csv(
        work / run_folder.PREDICTIONS,
        fitted.evaluated.columns,
        fitted.evaluated.records(),
    )
    rivals = rival_labels(manifest, model.background)
    write_csv(
        work / run_folder.HELD_OUT,
        [*fitted.held_out.columns, "burst_label"],
        (row | {"burst_label": rivals.get(row["path"])} for row in fitted.held_out.records()),
    )
    write_logits(work, fitted.held_out)
    concentration = model.scorer.density.concentration.tolist()
    about_model = {
        "concentration": dict(zip(model.classes, concentration, strict=True)),
        "templates": {name: data_uri(image) for name, image in model.templates().items()},
        "training_seconds": round(fitted.seconds, 2),
    }
    versions = {"format_version": FORMAT_VERSION, "tailwise": __version__}
    write_json(work / run_folder.DETAILS, versions | details | about_model)
    # The model marks the run as finished, so it takes its place only after the report.
    with replacing(work / run_folder.MODEL) as scratch:
        steps = [lambda: write_report(work, model)] if report else []
        side_by_side(operator.call, [*steps, lambda: scratch.write_bytes(model_bytes(model))])
    run_writing.finish(folder, work)
    return metrics


def write_report(folder: Path, model: Model) -> None:
    """Write the run's report. Only this pays for importing the libraries that draw it."""
    from tailwise.report.pages import write_run_report

    write_run_report(Run(folder), model)


def _model(fitted: Fitted, embedding: Embedding | None) -> Model:
    fit = fitted.fit
    if tuned := fit.backbone:
        whole = whole_network(usual_readout(tuned.eval()), fit.encoder)
    else:
        assert embedding
        whole = embedding.network()
    network = network_for(whole, fit.poolings, fit.only_pooled, fit.finder)
    return Model(network=replace(network, views=fit.views), **vars(fitted.classifier))
