"""The trials of a comparison, as each of its processes sees them."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from tailwise import console
from tailwise.cores import side_by_side
from tailwise.data.tables.spreadsheet import write_csv
from tailwise.errors import TailwiseError, explain_exhaustion
from tailwise.files import read_json, write_json
from tailwise.learning.engine import Engine
from tailwise.learning.learners.blending import BestBlend
from tailwise.learning.learners.tuning import TunedBackbone
from tailwise.metrics._comparison import image_margins, outcomes, summarise
from tailwise.metrics._scores import score
from tailwise.report.chance import is_at_chance
from tailwise.report.comparison_page import write_comparison
from tailwise.runs import run_folder, run_writing
from tailwise.runs.resuming import continuing
from tailwise.runs.run import Run
from tailwise.runs.setup import Setup
from tailwise.training.fitting import (
    Fitted,
    choose_features,
    fit_and_score,
    learner_for,
    members_for,
    with_members,
)
from tailwise.training.frozen_trial import FrozenTrial
from tailwise.training.preparing import describe_data
from tailwise.training.splitting import embed_images, holds_out, split, threads_for
from tailwise.training.trial_pictures import learnt_classes

_RESULT = run_folder.TRIAL_RESULT


def run_trials(
    folder: Path,
    setup: Setup,
    trials: list[tuple[str, dict[str, Any]]],
    overwrite: bool,
    engine: Engine,
) -> list[dict[str, Any]]:
    """Each trial is a method's name, and the options in which it differs from the shared ones."""
    if not overwrite:
        setup = engine.on_first(lambda: continuing(folder, setup, trials=True))
    embedding = embed_images(setup, engine)
    setup = split(setup, embedding, engine)
    if not holds_out(setup, "val", "test"):
        raise TailwiseError(f"{setup.data} leaves nothing to score. Add images, or a test split.")
    frozen = FrozenTrial(setup, embedding, engine)
    setup = replace(setup, options=engine.on_first(frozen.without_harmful_changes))
    work = engine.on_first(lambda: run_writing.start(folder, setup))
    homes = [work / run_folder.TRIALS / f"{name}-seed-{own['seed']}" for name, own in trials]
    done = engine.on_first(lambda: [(home / _RESULT).exists() for home in homes])
    if engine.rank and setup.options.mode == "frozen":
        return []

    def run_trial(number: int) -> None:
        name, own = trials[number]
        console.note(f"Trial {number + 1} of {len(trials)}: {name}, seed {own['seed']}")
        options = replace(setup.options, **own)
        learner = learner_for(options, images, homes[number], engine)
        if isinstance(learner, TunedBackbone):  # no page shows a trial's scores by epoch
            learner = with_members(replace(learner, watched=None), options, embedding, images)
        elif members:
            learner = BestBlend(learner, members.under(options))
        fitted = fit_and_score(learner, images, setup.options)
        if not engine.rank:
            result = _result(name, fitted)
            if options.seed == setup.options.seed:
                result["learnt"] = learnt_classes(fitted, options)
            write_json(homes[number] / _RESULT, result)
            run_writing.tidy(homes[number])

    left = [number for number, is_done in enumerate(done) if not is_done]
    is_frozen, remedy = (
        setup.options.mode == "frozen",
        "Then repeat the command, without --overwrite, to continue.",
    )
    with explain_exhaustion(remedy), threads_for(setup.options):
        images = choose_features(setup, embedding)
        members = members_for(setup.options, embedding, images) if is_frozen and left else None
        list((side_by_side if is_frozen else map)(run_trial, left))
    if engine.rank:
        return []
    results = [read_json(home / _RESULT) for home in homes]
    rows = summarise(results)
    write_csv(work / run_folder.COMPARISON_CSV, list(rows[0]), rows)
    write_comparison(Run(work), rows, results, describe_data(setup))
    run_writing.finish(folder, work)
    return rows


def _result(method: str, fitted: Fitted) -> dict[str, Any]:
    scored = fitted.evaluated
    metrics = scored.metrics(fitted.evaluated_on)
    model = fitted.classifier
    about = scored.ranking.confidence[:, 0], model.classes, model.counts, model.shots, scored.units
    return {
        "method": method,
        "evaluated_on": fitted.evaluated_on,
        **metrics["as_trained"],
        "calibrated_accuracy": metrics["balanced_accuracy"],
        "at_chance": is_at_chance(metrics),
        "ece": metrics["ece"],
        "seconds": fitted.seconds,
        "image_margins": image_margins(score(scored.labels, scored.as_trained, *about), metrics),
        **outcomes(scored.labels, scored.ranking.best[:, 0], scored.units),
    }
