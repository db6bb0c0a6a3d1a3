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
from tailwise.collection.collection import Columns, Gallery, Picture
from tailwise.labelling.advisor import Advisor

CLASSES, LABELLED, WIDTH, STEP = 100, 2000, 384, 500


def held_megabytes():
    return int(re.search(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def filled(size):
    random, names = np.random.default_rng(0), [str(n) for n in range(CLASSES)]
    centres = random.standard_normal((CLASSES, 2 * WIDTH), np.float32)
    shares = 0.955 ** np.arange(CLASSES)

    def drawn(count):
        labels = random.choice(CLASSES, count, p=shares / shares.sum())
        noise = random.standard_normal((count, 2 * WIDTH), np.float32)
        return centres[labels] / 2 + noise, [*map(str, labels.tolist())]

    features, labels = drawn(LABELLED)
    columns = Columns(slice(WIDTH), slice(WIDTH, None))
    gallery = Gallery(names, features, labels, columns, LABELLED + size)
    gallery.add([Picture(f"/data/{n}.jpg", label=name) for n, name in enumerate(labels)], features)
    for start in range(0, size, STEP):
        numbers = range(start, start + STEP)
        gallery.add([Picture(f"/pool/{n}.jpg", f"{n:032}") for n in numbers], drawn(STEP)[0])
    return gallery


def measure(size):
    samples, done = [held_megabytes()], threading.Event()

    def watch():
        while not done.wait(0.05):
            samples.append(held_megabytes())

    threading.Thread(target=watch, daemon=True).start()
    gallery = filled(size)
    decisions = [gallery.decision(LABELLED + n, str(n % CLASSES)) for n in range(200)]
    started = time.process_time()
    Advisor(gallery, decisions).suggest(100)
    seconds = time.process_time() - started
    done.set()
    return [f"{size:,}", f"{seconds:.1f}", f"{max(samples):,.0f}"]


def main(*sizes: int):
    rows = [measure(size) for size in sizes or (100_000, 1_000_000)]
    save("large-pool", ["Pool", "Refresh, CPU seconds", "Peak memory held, MB"], rows)
