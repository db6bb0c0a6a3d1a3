"""The HTML pages. Each is one file that needs no network."""

import json
import shlex
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from tailwise.console import counted
from tailwise.data import run_folder
from tailwise.data.spreadsheet import read_csv
from tailwise.files import read_json, write_text
from tailwise.metrics._imbalance import shot_groups
from tailwise.metrics._scores import reliability
from tailwise.report import charts, findings, wording
from tailwise.report.thumbnails import thumbnail

_PAIRS, _SUSPECTS, _NEEDY = 6, 24, 8


def write_run_report(folder: Path) -> None:
    details, metrics = (
        read_json(folder / run_folder.DETAILS),
        read_json(folder / run_folder.METRICS),
    )
    diagnosis = details["diagnosis"]
    rows = list(read_csv(folder / run_folder.PREDICTIONS))
    lines = (folder / run_folder.HISTORY).read_text(encoding="utf-8").splitlines()
    classes = _classes(metrics, details)
    scored = [scores for scores in classes if scores["recall"] is not None]
    suspects = findings.suspects(list(read_csv(folder / run_folder.HELD_OUT)) or rows)
    figures = _data_charts(diagnosis) | _history_charts([json.loads(line) for line in lines])
    figures["concentration"] = charts.concentration(classes)
    if scored:
        figures["recall"] = charts.recall_against_count(scored)
    if metrics["ece"] is not None:
        figures["reliability"] = charts.reliability(_reliability(rows))
    _write(
        folder / run_folder.REPORT,
        "run.html",
        data=details["data"],
        diagnosis=diagnosis,
        metrics=metrics,
        classes=classes,
        charts=figures,
        needy=findings.needs_images(classes, rows, _NEEDY),
        pairs=findings.confused_pairs(rows, _PAIRS),
        suspects=suspects[:_SUSPECTS],
        templates=details["templates"],
        config=(folder / run_folder.CONFIG).read_text(encoding="utf-8"),
        command=shlex.join(["tailwise", "train", details["data"], "--recipe", run_folder.CONFIG]),
    )


def write_data_report(folder: Path, data: str, diagnosis: dict[str, Any]) -> None:
    figures = _data_charts(diagnosis)
    write_text(folder / run_folder.RANK_CHART, figures["rank"])
    write_text(folder / run_folder.LORENZ_CHART, figures["lorenz"])
    groups = shot_groups(list(diagnosis["classes"].values()), diagnosis["shots"])
    classes = [
        {"name": name, "train": count, "group": group}
        for (name, count), group in zip(diagnosis["classes"].items(), groups, strict=True)
    ]
    values = {"data": data, "diagnosis": diagnosis, "charts": figures, "classes": classes}
    _write(folder / run_folder.REPORT, "data.html", **values)


def write_comparison(folder: Path, rows: list[dict[str, Any]]) -> None:
    config = (folder / run_folder.CONFIG).read_text(encoding="utf-8")
    _write(folder / run_folder.COMPARISON_PAGE, "comparison.html", rows=rows, config=config)


def _classes(metrics: dict[str, Any], details: dict[str, Any]) -> list[dict[str, Any]]:
    given_split = metrics["evaluated_on"] == "test"
    reasons = {} if given_split else details["diagnosis"]["unscorable"]
    classes = [
        scores
        | {
            "name": name,
            "group": str(shot_groups(scores["train"], metrics["shots"])),
            "concentration": details["concentration"][name],
            "unscored": reasons.get(name, "none of its images was held out"),
        }
        for name, scores in metrics["per_class"].items()
    ]
    return sorted(classes, key=lambda scores: -scores["train"])


def _reliability(rows: list[findings.Row]) -> list[dict[str, float]]:
    labels = np.unique([row["label"] for row in rows], return_inverse=True)[1]
    correct = np.array([row["predicted"] == row["label"] for row in rows])
    return reliability(labels, correct, np.array([float(row["confidence"]) for row in rows]))


def _data_charts(diagnosis: dict[str, Any]) -> dict[str, str]:
    return {
        "rank": charts.rank_frequency(diagnosis["classes"], diagnosis["shots"]),
        "lorenz": charts.lorenz(list(diagnosis["classes"].values())),
    }


def _history_charts(history: list[dict[str, Any]]) -> dict[str, str]:
    wanted = {
        "Loss": {"classifier_loss": "Classifier", "contrastive_loss": "Contrastive"},
        "Recall": {
            f"{split}_{key}": f"{name}, {split}"
            for split in ("val", "test")
            for key, name in (("balanced_accuracy", "All classes"), ("few", "Rare"))
        },
    }
    figures = {}
    for unit, series in wanted.items():
        if present := {k: name for k, name in series.items() if history[0].get(k) is not None}:
            figures[f"{unit.lower()}_curve"] = charts.curves(history, present, unit)
    return figures


def _write(path: Path, template: str, **values: Any) -> None:
    environment = Environment(
        loader=PackageLoader("tailwise.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(wording=wording, counted=counted)
    environment.filters.update(
        percent=wording.percent,
        span=wording.span,
        thumbnail=thumbnail,
        number="{:,}".format,
        file_name=lambda path: Path(path).name,
    )
    write_text(path, environment.get_template(template).render(values))
