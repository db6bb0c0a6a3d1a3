"""Training by the clock on every core, as ratios to an earlier checkout. It needs a quiet machine.

Run `warm` first, which stores the features and makes the large inputs, and is not timed. The other
parts can then run alone or together. Each figure is of one run, on the whole data set:

    retrain   train again on stored features, with the report
    page      press Retrain after 50 new labels, until the page has the new model
    busy      retrain the first set beside one busy process, and beside four
    cores     retrain the first set with as many threads as 64 cores would get
    first     train on photos whose features are not stored, at 448 px and at 12 megapixels
    clip      predict a clip at 1080p

The closer look is left out, so that both checkouts fit the same kind of model.
"""

import compileall
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from PIL import Image, ImageOps

from benchmarks.common.checkouts import ROOT, checkout_of
from benchmarks.common.data import data, spaced
from benchmarks.common.large_inputs import write_pan, write_photos
from benchmarks.common.page import Page
from benchmarks.common.processes import measure

HOME = Path(tempfile.gettempdir(), "tailwise-retrain-speed")
PARTS = ("retrain", "page", "busy", "cores", "first", "clip")
NEW_LABELS, SECONDS_TO_LABEL = 50, 16  # a person takes longer
SIZES = {"448 px": None, "12 megapixels": (4000, 3000)}


class Side:
    def __init__(self, name, checkout):
        self.home = HOME / name
        self.env = {k: v for k, v in os.environ.items() if k != "OMP_NUM_THREADS"}
        self.env["PYTHONPATH"] = str(without_closer_look(checkout, self.home / "src"))

    def __call__(self, *arguments, **env):
        return measure("tailwise", *arguments, env=self.env | env)

    def retrain(self, name, **env):
        return self("train", data(name), "--out", self.home / name, "--overwrite", **env)

    def score(self, name):
        return (
            100 * json.loads((self.home / name / "metrics.json").read_bytes())["balanced_accuracy"]
        )

    def unstored(self, out, *arguments):
        """Run with a cache that has the prepared networks, and nothing about any image."""
        for name in ("cache/store", "cache/previews", out):
            shutil.rmtree(self.home / name, ignore_errors=True)
        (self.home / out).unlink(missing_ok=True)
        return self(*arguments, "--out", self.home / out, TAILWISE_CACHE=str(self.home / "cache"))


def without_closer_look(checkout, copy):
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(checkout / "src", copy)
    if (members := copy / "tailwise/learning/learners/members.py").exists():
        source = members.read_text("utf-8")
        assert "def _has_more_to_see" in source
        members.write_text(source + "\n_has_more_to_see = lambda *_: False\n", "utf-8")
    compileall.compile_dir(copy, quiet=1)
    return copy


def show(what, before, after):
    print(f"{what} | {before:.1f} | {after:.1f} | {after / before:.2f} | {before / after:.2f}")


def show_costs(what, before, after):
    for unit, *pair in zip(("seconds", "CPU seconds", "peak MB"), before, after, strict=True):
        show(f"{what}, {unit}", *pair)


def seconds_from_the_page(side, name, scratch):
    """The pool is new to the store, and the page reads it while its user would be labelling."""
    scratch.mkdir()
    run, pool, labels = (
        shutil.copytree(side.home / name, scratch / "run"),
        scratch / "pool",
        scratch / "new.csv",
    )
    pool.mkdir()
    rows = ["path,label"]
    for number, file in enumerate(spaced(data(name).glob("train/*/*"), NEW_LABELS)):
        ImageOps.mirror(Image.open(file)).save(new := pool / f"{number}.jpg", comment=str(scratch))
        rows.append(f"{new},{file.parent.name}")
    command = [sys.executable, "-m", "tailwise", "review", run, pool, "--labels", labels]
    command += ["--port", "0", "--no-browser"]
    with subprocess.Popen(command, env=side.env, stdout=subprocess.PIPE, text=True) as server:
        try:
            ask = Page(server.stdout.readline()).ask
            time.sleep(SECONDS_TO_LABEL)
            while ask("state")["pool"]["reading"]:
                time.sleep(0.5)
            labels.write_text("\n".join(rows), "utf-8")
            started, state = time.perf_counter(), ask("retrain")
            while state["training"]["step"]:
                time.sleep(0.2)
                state = ask("state")
            seconds = time.perf_counter() - started
        finally:
            server.terminate()
    assert "failure" not in state["training"]["outcome"], state["training"]["outcome"]
    assert (run / "manifest.csv").read_text("utf-8-sig").count("added") >= NEW_LABELS - 5
    return seconds


def beside(count, action):
    with ExitStack() as running:
        for _ in range(count):
            busy = running.enter_context(subprocess.Popen([sys.executable, "-c", "while 1: pass"]))
            running.callback(busy.kill)
        return action()


def main(
    *parts: str,
    against: str = "7e71642",
    sets: str = "cameras,lesions,leaves",
    page_sets: str = "cameras",
    photos: int = 1000,
    clip_seconds: int = 30,
):
    """
    Args:
        parts: warm, or any of the others; by default, all the others.
        against: A commit, or the folder of a checkout.
        sets: The data sets to retrain on.
        page_sets: Those of them to retrain on from the page.
        photos: How many for a first training.
        clip_seconds: The clip's length.
    """
    if unknown := set(parts := parts or PARTS) - {"warm", *PARTS}:
        sys.exit(f"There is no part {min(unknown)}.")
    sys.stdout.reconfigure(line_buffering=True)
    names, clip = sets.split(","), HOME / f"{clip_seconds}.mp4"
    folders = {title: HOME / f"{photos} photos of {title}" for title in SIZES}
    with tempfile.TemporaryDirectory() as scratch:
        sides = Side("earlier", checkout_of(against, Path(scratch))), (now := Side("now", ROOT))
        if "warm" in parts:
            files = sorted(data("sites").glob("t*/*/*"))
            chosen = [files[number * len(files) // photos] for number in range(photos)]
            for title, size in SIZES.items():
                write_photos(chosen, folders[title], size)
            write_photos(files[:6] + files[-6:], HOME / "few")
            write_pan(files[0], clip, clip_seconds)
            for side in sides:
                side.unstored("few", "train", HOME / "few")
                for name in filter(None, names):
                    side.retrain(name)

        print("Measure | Earlier | Now | Now / earlier | Times as fast")
        quiet = {}
        for name in names if "retrain" in parts else ():
            before, quiet[name] = (side.retrain(name) for side in sides)
            show_costs(f"Retrain on {name}", before, quiet[name])
            show(f"Retrain on {name}, score", *(side.score(name) for side in sides))
        for name in page_sets.split(",") if "page" in parts else ():
            places = (Path(scratch, f"{side.home.name}-{name}") for side in sides)
            seconds = map(seconds_from_the_page, sides, [name] * 2, places)
            show(f"Retrain on {name} from the page, seconds", *seconds)
        for title, folder in folders.items() if "first" in parts else ():
            costs = (side.unstored("first", "train", folder) for side in sides)
            show_costs(f"First train on {photos:,} photos of {title}", *costs)
        if "clip" in parts:
            costs = (
                side.unstored("clip.csv", "predict", side.home / "few", clip) for side in sides
            )
            show_costs(f"Predict {clip_seconds} s of a clip", *costs)

        if {"busy", "cores"} & set(parts):
            print("Measure | Now, quiet | Now | Ratio | Its inverse")
            alone = quiet.get(name := names[0]) or now.retrain(name)
        for count in (1, 4) if "busy" in parts else ():
            show_costs(f"Beside {count} busy", alone, beside(count, lambda: now.retrain(name)))
        if "cores" in parts:
            show_costs("With 64 cores' threads", alone, now.retrain(name, OMP_NUM_THREADS="64"))
