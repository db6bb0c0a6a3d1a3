"""What `--thorough` gains on the test splits, and what leaving early saves and loses."""

import json
from dataclasses import replace

import numpy as np

import tailwise
from benchmarks.closer_look import TIMED, cpu_seconds
from benchmarks.common.data import labelled, spaced
from benchmarks.common.results import percent, save
from benchmarks.common.runs import balanced_accuracy, remembered, reported, trained
from tailwise.prediction.predictor import Predictor

MOST_SCORED = 2000


def against_every_view(name, run):
    """The model's speed over that of one that always takes all its views, and the score lost."""
    usual, paths = tailwise.load(run), spaced(labelled(name).glob("test/*/*"), MOST_SCORED)
    if not (second := usual.model.scorer.second):
        return None
    never_sure = replace(second, weights=second.weights | {"sure": np.array(2, np.float32)})
    scorer = replace(usual.model.scorer, second=never_sure)
    always = Predictor(replace(usual.model, scorer=scorer), None, "cpu")
    labels = [path.parent.name for path in paths]
    full, early = (
        balanced_accuracy(labels, [record["predicted"] for record in model.predict(paths)])
        for model in (always, usual)
    )
    natural = spaced(paths, TIMED)
    speed = cpu_seconds(always.encoder, natural) / cpu_seconds(usual.encoder, natural)
    return speed, full - early


def figures(name, seeds):
    plain, thorough = (
        [
            trained(f"{name}-{title}-{seed}", labelled(name), seed=seed, report=False, **options)
            for seed in range(seeds)
        ]
        for title, options in (("closer", {}), ("thorough", {"thorough": True}))
    )
    tried = json.loads((thorough[0] / "metrics.json").read_text())["thorough"]["tried"]
    early = remembered(f"{name}-leaving-early", lambda: against_every_view(name, thorough[0]))
    return [
        seeds,
        percent([reported(run) for run in thorough]),
        percent([reported(a) - reported(b) for a, b in zip(thorough, plain, strict=True)]),
        ", ".join(one["part"] for one in tried if one["kept"]) or "nothing",
        *([f"{early[0]:.2f}", percent(early[1])] if early else ["", ""]),
    ]


def main(*sets: str, seeds: int = 1):
    """
    Args:
        sets: Each may have its own number of seeds, as in sites:3.
    """
    rows = []
    for name, _, own in (one.partition(":") for one in sets or ("sites", "cameras")):
        rows.append([name, *figures(name, int(own or seeds))])
    header = ["Data", "Seeds", "Thorough", "Gain over the default", "Kept with seed 0"]
    save("thorough", [*header, "Leaving early: times as fast", "Points lost"], rows)
