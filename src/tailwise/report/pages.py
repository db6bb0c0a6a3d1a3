"""The HTML pages. Each is one file that needs no network."""

from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any

import tomli_w

from tailwise.data.manifest import Entry, Manifest
from tailwise.data.tables.spreadsheet import read_csv
from tailwise.data.taxonomy.tree import Taxonomy
from tailwise.files import read_json, write_text
from tailwise.metrics._imbalance import shot_groups
from tailwise.model.model import Model
from tailwise.report import charts
from tailwise.report.classes import (
    Class,
    scored_classes,
    scored_sections,
    small_pictures,
    unscored_sections,
)
from tailwise.report.explanations import example_views
from tailwise.report.findings import Row
from tailwise.report.label_notes import ScoredSample, labels_applied
from tailwise.report.markup import write_page
from tailwise.report.methods import methods_of
from tailwise.report.next_steps import data_argument, next_steps
from tailwise.report.rule_notes import rule_notes
from tailwise.report.trade_off import trade_off
from tailwise.report.trials_table import chosen_on_scored_images, trials
from tailwise.runs import run_folder
from tailwise.runs.run import Run
from tailwise.runs.since import change_since_predecessor
from tailwise.shell import command_line

_BURSTS_SHOWN, _FRAMES_SHOWN, _TEMPLATES_SHOWN = 6, 5, 200


def write_run_report(run: Run, model: Model | None = None) -> None:
    """Write the run's page. With the `model`, it also explains two answers and gives the taxa."""
    folder, details = run.files, run.details
    metrics, diagnosis = run.metrics, details["diagnosis"]
    classes = scored_classes(metrics, diagnosis["unscorable"])
    for one in classes:
        one["concentration"] = details["concentration"][one["name"]]
    predictions, held_out = partial(run.rows, run_folder.PREDICTIONS), run.rows(run_folder.HELD_OUT)
    tested = predictions() if metrics["evaluated_on"] == "test" else ()
    manifest, taxonomy = run.rows(run_folder.MANIFEST), model.taxonomy if model else None
    sections = scored_sections(classes, predictions, held_out, manifest, taxonomy, tested)
    figures = _data_charts(diagnosis) | _history_charts(run.history)
    figures |= _score_charts(metrics, sections) | {"concentration": charts.concentration(classes)}
    data = data_argument(run.data)
    write_page(
        folder / run_folder.REPORT,
        "run.html",
        data=run.data,
        diagnosis=diagnosis,
        metrics=metrics,
        charts=figures,
        steps=next_steps(Run(folder.absolute()), sections["confusions"]),
        bursts=_bursts(details.get("bursts") or {}),
        templates=dict(islice(details["templates"].items(), _TEMPLATES_SHOWN)),
        explained=example_views(run, model) if model else [],
        trade_off=trade_off(model),
        methods=methods_of(run),
        since=change_since_predecessor(run),
        sample=ScoredSample.of(run),
        labels_applied=labels_applied(run),
        trials=trials(metrics),
        chosen_on_scored_images=chosen_on_scored_images(metrics),
        config=tomli_w.dumps(run.resolved),
        command=command_line(["tailwise", "train", data, "--recipe", run_folder.CONFIG]),
        **sections,
    )


def write_evaluation(
    folder: Path,
    about: dict[str, Any],
    entries: Iterable[Entry],
    run: Run,
    taxonomy: Taxonomy | None,
) -> None:
    """`about` has the `run`, the `data`, any `warnings`, and `leaks` as pairs of paths."""
    metrics = read_json(folder / run_folder.METRICS)
    predictions = partial(read_csv, folder / run_folder.PREDICTIONS)
    classes = scored_classes(metrics | {"evaluated_on": "test"}, {})
    if against := metrics.get("against"):
        for one in classes:
            one["change"] = against["per_class"].get(one["name"])
    rows = chain(map(Entry.row, entries), run.rows(run_folder.MANIFEST))
    sections = scored_sections(classes, predictions, predictions(), rows, taxonomy)
    figures = _score_charts(metrics, sections)
    page = folder / run_folder.REPORT
    about = about | {"metrics": metrics, "bursts": _bursts(about), "since": None, "sample": None}
    write_page(
        page, "evaluation.html", charts=figures, rule=[*rule_notes(metrics)], **about, **sections
    )


def write_data_report(
    folder: Path, data: str, diagnosis: dict[str, Any], manifest: Manifest | None = None
) -> None:
    figures = _data_charts(diagnosis)
    write_text(folder / run_folder.RANK_CHART, figures["rank"])
    write_text(folder / run_folder.LORENZ_CHART, figures["lorenz"])
    groups = shot_groups(list(diagnosis["classes"].values()), diagnosis["shots"])
    classes: list[Class] = [
        {"name": name, "train": size, "group": group, "unscored": diagnosis["unscorable"].get(name)}
        for (name, size), group in zip(diagnosis["classes"].items(), groups, strict=True)
    ]
    sections = unscored_sections(classes, map(Entry.row, manifest.entries if manifest else ()))
    page = folder / run_folder.REPORT
    write_page(page, "data.html", data=data, diagnosis=diagnosis, charts=figures, **sections)


def _bursts(found: dict[str, Any]) -> dict[str, Any]:
    """The first few of each kind as strips of frames, with their pictures, and all as lists."""

    def frames(conflict: list[Row]) -> list[Row]:
        # The labels take turns, the rarest first, so that a long burst cut short shows them all.
        by_label = defaultdict(list)
        for frame in conflict:
            by_label[frame["label"]].append(frame)
        turns = zip_longest(*sorted(by_label.values(), key=len))
        return [frame for turn in turns for frame in turn if frame]

    strips = {
        "examples": [[{"path": p, "label": ""} for p in ps] for ps in found.get("examples", [])],
        "conflicts": [frames(conflict) for conflict in found.get("conflicts", [])],
        "leaks": [
            [{"path": held, "label": "Held out"}, {"path": trained, "label": "Trained on"}]
            for held, trained in found.get("leaks", [])
        ],
    }
    shown = {
        kind: [s[:_FRAMES_SHOWN] for s in all_[:_BURSTS_SHOWN]] for kind, all_ in strips.items()
    }
    paths = (frame["path"] for some in shown.values() for strip in some for frame in strip)
    return {"shown": shown, "all": strips, "sources": small_pictures(paths)}


def _score_charts(metrics: dict[str, Any], sections: dict[str, Any]) -> dict[str, str]:
    figures = {}
    if metrics["images"]:
        figures["recall"] = charts.recall_against_count(sections["classes"])
    if metrics["ece"] is not None:
        figures["reliability"] = charts.reliability(metrics["reliability"])
    return figures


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
        present = {k: n for k, n in series.items() if history and history[0].get(k) is not None}
        if present:
            figures[f"{unit.lower()}_curve"] = charts.curves(history, present, unit)
    return figures
