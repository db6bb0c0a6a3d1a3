"""One training run, as each of its processes sees it."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from tailwise import console
from tailwise.errors import TailwiseError, explain_exhaustion
from tailwise.learning.engine import Engine
from tailwise.model.model_file import read_model
from tailwise.runs import run_folder, run_writing
from tailwise.runs.resuming import continuing
from tailwise.runs.run import Run
from tailwise.runs.setup import Setup
from tailwise.training.fitting import choose_features, fit_and_score, learner_for, with_members
from tailwise.training.frozen_trial import FrozenTrial
from tailwise.training.saving import save, write_report
from tailwise.training.splitting import embed_images, holds_out, split, threads_for
from tailwise.training.unlabelled import with_pool


def train_run(
    folder: Path, setup: Setup, resume: bool, report: bool, engine: Engine
) -> dict[str, Any]:
    """Returns the metrics in the first process."""
    if resume:
        setup = engine.on_first(lambda: continuing(folder, setup))
        if engine.on_first(lambda: _finish_if_done(folder, setup, report)):
            return {} if engine.rank else Run(folder).metrics

    embedding = embed_images(setup, engine)
    setup = split(setup, embedding, engine)
    _check_calibration_is_possible(setup)
    frozen = FrozenTrial(setup, embedding, engine)
    setup = replace(setup, options=engine.on_first(frozen.without_harmful_changes))
    work = engine.on_first(lambda: run_writing.start(folder, setup))
    if engine.rank and setup.options.mode == "frozen":
        return {}
    with explain_exhaustion("Then add --resume to continue."), threads_for(setup.options):
        try_harder = None
        if setup.options.thorough:  # its libraries take a second to import
            from tailwise.training.trying_harder import prepare_thorough

            try_harder = prepare_thorough(setup.options, embedding, engine)
        images, pool, thorough = choose_features(setup, embedding), None, None
        learner = learner_for(setup.options, images, work, engine)
        learner = with_members(learner, setup.options, embedding, images)
        if setup.options.unlabelled and embedding:
            fitted, pool = with_pool(learner, setup, embedding, images, work, engine)
            learner = fitted.learner
        if try_harder:
            learner = thorough = try_harder(learner, images)
        if thorough or not pool:
            fitted = fit_and_score(learner, images, setup.options)
        if engine.rank:
            return {}
        beside = {"unlabelled": pool, "frozen": frozen.beside(fitted)}
        beside["thorough"] = thorough.description() if thorough else None
        return save(folder, work, setup, fitted, embedding, beside, report)


def _finish_if_done(folder: Path, setup: Setup, report: bool) -> bool:
    if not (setup.work and run_folder.is_finished(setup.work.files)):
        return False
    console.note(f"{folder} is already finished.")
    if (labels := setup.work.newest_labels) and str(labels) != setup.options.labels:
        console.warn(f"It has not learnt the labels in {labels}. For that, use --overwrite.")
    run_writing.finish(folder, setup.work.files)
    if report and not (folder / run_folder.REPORT).exists():
        write_report(folder, read_model(folder / run_folder.MODEL))
    return True


def _check_calibration_is_possible(setup: Setup) -> None:
    if setup.options.loss == "hinge" and not (setup.work or holds_out(setup, "val")):
        raise TailwiseError(
            "Hinge scores are no probabilities until held-out images have calibrated them, and "
            "none can be held out here. Add a val split or --holdout 0.1, or use another --loss."
        )
