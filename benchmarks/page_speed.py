"""How soon the page shows a large pile that it has never seen, and how long saving a label takes.

The photos are the `sites` frames, cut in different ways so that no two are copies.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image

from benchmarks.common.data import data
from benchmarks.common.page import Page
from benchmarks.common.results import save
from benchmarks.common.runs import RUNS
from tailwise.collection.labels.decisions import Decision
from tailwise.collection.labels.labels_file import LabelsFile
from tailwise.data.paths.identities import identities

SCREEN, SAVES = 40, 20


def photos(count):
    frames, folder = sorted(data("sites").glob("t*/*/*")), RUNS / f"photos-{count}"
    if not (folder / f"{count - 1}.jpg").exists():
        folder.mkdir(parents=True, exist_ok=True)
        for first, frame in enumerate(frames):
            image = Image.open(frame)
            for cut, number in enumerate(range(first, count, len(frames))):
                image.crop((cut, 0, *image.size)).save(folder / f"{number}.jpg")
    return folder


def first_screen(page):
    page.ask("state")
    while not (groups := page.ask("queue", kind="clusters")["groups"]):
        time.sleep(0.2)
    items = [item for group in groups for item in group["items"]]
    for item in items[:SCREEN]:
        page.fetch(f"image/{item['id']}")
    return items


def measure(pool, labels):
    """Seconds to the link, from there to the first screen, and for a save."""
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "labels.csv")
        known = identities([str(pool / f"{number}.jpg") for number in range(labels)])
        rows = [Decision(p, f"class {hash(p) % 30}", one.digest) for p, one in known.items()]
        if rows:
            LabelsFile(file).append(rows)
        words = ["review", pool, "--out", f"{scratch}/run", "--labels", file, "--no-browser"]
        fresh, started = os.environ | {"TAILWISE_CACHE": f"{scratch}/cache"}, time.monotonic()
        command = [sys.executable, "-m", "tailwise", *map(str, words), "--port", "0"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=fresh) as server:
            try:
                page, linked = Page(server.stdout.readline()), time.monotonic()
                items, shown, saves = first_screen(page), time.monotonic(), []
                for item in items[:SAVES]:
                    before = time.monotonic()
                    page.ask("labels", changes=[{"id": item["id"], "label": "x", "was": None}])
                    saves.append(time.monotonic() - before)
            finally:
                server.terminate()
    return [f"{linked - started:.0f}", f"{shown - linked:.1f}", f"{statistics.median(saves):.3f}"]


def main(*, size: int = 50_000, labels: int = 20_000):
    pool = photos(size)
    rows = [[f"{size:,}", f"{count:,}", *measure(pool, count)] for count in (0, labels)]
    header = ["Photos", "Labels", "To the link, s", "Then to the first screen, s", "A save, s"]
    save("page-speed", header, rows)
