"""How long a queue takes to refresh, and the memory that it holds, as the pool grows.

The features are made up: 100 classes, 2,000 labelled images, and the default backbone's widths.
Linux only, since it tells memory that is held from pages of a file that the system may drop.
"""

import re
import threading
import time
from pathlib import Path

import numpy as np

from benchmarks.common.results import save
from tailwise.collection.collection import Collection, Sample
from tailwise.data.capture.index import CaptureIndex
from tailwise.data.manifest import Entry
from tailwise.labelling.advisor import Advisor

CLASSES, LABELLED, WIDTH, STEP = 100, 2000, 384, 500


def held_megabytes():
    return int(re.search(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def filled(size):
    random = np.random.default_rng(0)
    centres = random.standard_normal((CLASSES, 2 * WIDTH), np.float32)
    shares = 0.955 ** np.arange(CLASSES)

    def drawn(count):
        labels = random.choice(CLASSES, count, p=shares / shares.sum())
        noise = random.standard_normal((count, 2 * WIDTH), np.float32)
        return centres[labels] / 2 + noise, labels

    features, labels = drawn(LABELLED)
    collection = Collection(Sample(features, labels, WIDTH, WIDTH), count := LABELLED + size)
    entries = [Entry(f"/data/{n}.jpg", str(label)) for n, label in enumerate(labels)]
    collection.add(entries, features, np.arange(LABELLED))
    for start in range(LABELLED, count, STEP):
        places = np.arange(start, start + STEP)
        entries = [Entry(f"/pool/{n}.jpg", "", digest=f"{n:032}") for n in places]
        collection.add(entries, drawn(STEP)[0], places)
    untimed, files = np.full(count, np.nan), np.arange(count)
    collection.regroup(CaptureIndex(0 * files, untimed, untimed, files, ["1"], [], ""))
    return collection


def measure(size):
    samples, done = [held_megabytes()], threading.Event()

    def watch():
        while not done.wait(0.05):
            samples.append(held_megabytes())

    threading.Thread(target=watch, daemon=True).start()
    collection = filled(size)
    decisions = [collection.decision(LABELLED + n, str(n % CLASSES)) for n in range(200)]
    started = time.process_time()
    Advisor(collection, collection.under(decisions)).suggest(100)
    seconds = time.process_time() - started
    done.set()
    return [f"{size:,}", f"{seconds:.1f}", f"{max(samples):,.0f}"]


def main(*sizes: int):
    rows = [measure(size) for size in sizes or (100_000, 1_000_000)]
    save("large-pool", ["Pool", "Refresh, CPU seconds", "Peak memory held, MB"], rows)
