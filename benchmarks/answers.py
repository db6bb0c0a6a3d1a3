"""What the options of `predict` and an exported folder do on real data.

    python benchmarks/answers.py [tracks] [sets] [counts] [folder] [memory] [--runs DIR]

Models are kept in DIR, and are not trained again. `folder` installs packages in a new environment.
"""

import argparse
import contextlib
import subprocess
import tempfile
import venv
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
from common import data, measure, percent, save
from PIL import Image
from priors import draws, mixes

import tailwise
from tailwise.data.spreadsheet import read_csv, write_csv
from tailwise.files import read_json

TRAINING = {
    "signs": "labelled/train",
    "cifar100-lt": "train",
    "caltech-photos": "",
}


def trained(name, runs, seed=0):
    run = runs / f"{name}-{seed}"
    tailwise.train(data(name) / TRAINING[name], run, resume=True, seed=seed)
    return run


def calibration_error(right, confidence):
    bins = np.ceil(15 * confidence).astype(int)
    return np.abs(np.bincount(bins, right - confidence)).sum() / len(right)


def answer_scores(found, truth):
    """How many are right, their confidence, its error, and the error if it were exact."""
    right = np.array([row["predicted"] == truth[row["path"]] for row in found])
    confidence = np.array([float(row["confidence"]) for row in found])
    luck = np.random.default_rng(0).random((200, len(found))) < confidence
    errors = [calibration_error(outcomes, confidence) for outcomes in (right, *luck)]
    return right.mean(), confidence.mean(), errors[0], np.mean(errors[1:])


def tracks(runs, scratch):
    pile, figures = data("signs") / "pile.csv", defaultdict(list)
    truth = {row["path"]: row["truth"] for row in read_csv(pile)}
    for seed in range(3):
        files = {name: scratch / f"{name}-{seed}.csv" for name in ("out", "groups")}
        tailwise.predict(trained("signs", runs, seed), pile, **files, group_column="track")
        frames, groups = (list(read_csv(file)) for file in files.values())
        by_track = defaultdict(list)
        for row in frames:
            by_track[row["track"]].append(row)
        singly = [answer_scores(some, truth) for some in zip(*by_track.values(), strict=True)]
        votes = [(Counter(row["predicted"] for row in s), s[0]["truth"]) for s in by_track.values()]
        won = np.mean([tally.most_common(1)[0][0] == label for tally, label in votes])
        figures["Frame", len(frames)].append(answer_scores(frames, truth))
        figures["Track, from one frame", len(groups)].append(np.mean(singly, 0))
        figures["Track, by a plain vote", len(groups)].append([won])
        figures["**Track**", len(groups)].append(answer_scores(groups, truth))
    rows = [
        [*key, *map(percent, np.transpose(seeds)), "", "", ""][:6] for key, seeds in figures.items()
    ]
    header = ["One answer per", "Answers", "Right", "Mean confidence", "Calibration error"]
    save("tracks", [*header, "What chance alone would give"], rows, ["tracks"])


def sets(runs, scratch):
    run = trained("cifar100-lt", runs)
    scores = {
        "Cross-validated": read_json(run / "metrics.json"),
        "Test split": tailwise.evaluate(run, data("cifar100-lt") / "test"),
    }
    rows = [
        [name, *(percent(found[key]) for key in ("all", "many", "medium", "few")), f"{size:.2f}"]
        for name, metrics in scores.items()
        for found, size in [(metrics["candidates"], metrics["candidates"]["mean_size"])]
    ]
    save("sets", ["Images", "All classes", "Common", "Medium", "Rare", "Mean size"], rows, ["sets"])


def counts(runs, scratch):
    run, rows = trained("cifar100-lt", runs), []
    sizes = {name: c["train"] for name, c in read_json(run / "metrics.json")["per_class"].items()}
    files = [file for name in sizes for file in sorted(data("cifar100-lt").glob(f"test/{name}/*"))]
    labels = np.array([[*sizes].index(file.parent.name) for file in files])
    rare = np.array([*sizes.values()]) < 20
    for name, mix in mixes(np.array([*sizes.values()])).items():
        figures = []
        for chosen in draws(labels, mix, seed=0, times=1 if name == "Balanced" else 3):
            write_csv(scratch / "in.csv", ["path"], ({"path": files[i].absolute()} for i in chosen))
            asked = scratch / "in.csv", scratch / "out.csv"
            table = tailwise.predict(run, *asked, counts=scratch / "c.csv")["counts"]["rows"]
            table.sort(key=lambda row: [*sizes].index(row["class"]))
            estimate, low, high, given = np.array([[*row.values()][1:] for row in table]).T
            truth = np.bincount(labels[chosen], minlength=len(sizes))
            held, width = (low <= truth) & (truth <= high), high - low
            errors = np.abs(estimate - truth).mean(), np.abs(given - truth).mean()
            means = held.mean(), held[rare].mean(), width.mean(), width[rare].mean(), truth.mean()
            figures.append([*means, *errors])
        figures = np.mean(figures, 0)
        rows.append([name, *map(percent, figures[:2]), *(f"{n:.1f}" for n in figures[2:])])
    header = ["Mix", "Intervals that hold", "Of rare classes", "Mean width", "Of rare classes"]
    header += ["Mean true count", "Error of `estimate`", "Error of `predicted`"]
    save("counts", header, rows, ["counts"])


def folder(runs, scratch):
    run, exported = trained("caltech-photos", runs), scratch / "exported"
    files = sorted(data("caltech-photos").glob("*/*.jpg"))[::27]
    tailwise.export(run, exported)
    venv.create(scratch / "env", with_pip=True, symlinks=True)
    python = [scratch / "env/bin/python", "-E"]
    install = ["-m", "pip", "install", "-q", "--no-compile", "-r", exported / "requirements.txt"]
    subprocess.run([*python, *install], check=True)
    runner = [exported / "predict.py", *files, "--abstain", "--out", scratch / "theirs.csv"]
    subprocess.run([*python, *runner], check=True)
    tailwise.predict(run, files, scratch / "ours.csv", abstain=True)
    pairs = list(zip(*(read_csv(scratch / f"{n}.csv") for n in ("ours", "theirs")), strict=True))
    texts = [column for column in pairs[0][0] if "confid" not in column and "unfam" not in column]
    same = sum(all(ours[c] == theirs[c] for c in texts) for ours, theirs in pairs)
    gap = max(
        abs(float(a["nearest_confidence"]) - float(b["nearest_confidence"])) for a, b in pairs
    )
    abstained = sum(ours["status"] == "abstained" for ours, _ in pairs)
    header = ["Photos", "Abstained", "Rows with the same answers", "Largest gap in confidence"]
    save("exported-folder", header, [[len(files), abstained, same, f"{gap:.0e}"]], ["folder"])


def memory(runs, scratch):
    random, files, sizes = np.random.default_rng(0), [], (10_000, 100_000)
    for number in range(sizes[1]):
        (home := scratch / f"images/{number % 100}").mkdir(parents=True, exist_ok=True)
        files.append(home / f"{number}.bmp")
        Image.fromarray(random.integers(0, 256, (4, 4, 3), np.uint8)).save(files[-1])
    for size in (500, *sizes):
        rows = ({"path": file, "label": file.parent.name} for file in files[:size])
        write_csv(scratch / f"{size}.csv", ["path", "label"], rows)
    tailwise.train(scratch / "500.csv", scratch / "run", backbone="pixels", image_size=4, epochs=1)
    rows = []
    for words in (
        "--out a.csv --prior estimate",
        "--out a.xlsx --abstain --sort-into sorted --link",
        "--out a.parquet --coverage 0.2 --counts counts.csv",
        "--out a.csv --group-column label --groups groups.csv",
    ):
        peaks = []
        for size in sizes:
            (here := scratch / f"out-{len(rows)}-{size}").mkdir()
            with contextlib.chdir(here):
                asked = [scratch / "run", scratch / f"{size}.csv", *words.split()]
                peaks.append(measure("tailwise", "predict", *asked)[2])
        growth = f"{peaks[0]:.0f} to {peaks[1]:.0f} ({peaks[1] / peaks[0] - 1:+.0%})"
        rows.append([f"`{words}`", "{:,} to {:,}".format(*sizes), growth])
    save("output-memory", ["Options", "Images", "Peak MB"], rows, ["memory"])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (tracks, sets, counts, folder, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=[*parts])
    parser.add_argument("--runs", type=Path)
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as top:
        for name in asked.parts:
            (scratch := Path(top, name)).mkdir()
            parts[name](asked.runs or Path(top, "runs"), scratch)
