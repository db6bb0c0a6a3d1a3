"""How long a queue takes to refresh, and the memory that it holds, as the pool grows.

The features are made up: 100 classes, 2,000 labelled images, and the default backbone's widths.
Linux only, since it tells memory that is held from pages of a file that the system may drop.
"""

import re
import sys
import threading
import time
from pathlib import Path

import torch
from common import save

from tailwise.labelling.advisor import Advisor
from tailwise.labelling.gallery import Columns, Gallery, Picture

CLASSES, LABELLED, WIDTH, STEP = 100, 2000, 384, 500


def held_megabytes():
    return int(re.search(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def filled(size):
    centres, names = torch.randn(CLASSES, 2 * WIDTH), [str(n) for n in range(CLASSES)]

    def drawn(count):
        labels = torch.multinomial(0.955 ** torch.arange(CLASSES), count, replacement=True)
        return centres[labels] / 2 + torch.randn(count, 2 * WIDTH), [*map(str, labels.tolist())]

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
    print(row := [f"{size:,}", f"{seconds:.1f}", f"{max(samples):,.0f}"], flush=True)
    return row


def main(*sizes):
    torch.manual_seed(0)
    torch.set_num_threads(1)
    rows = [measure(int(size)) for size in sizes or (100_000, 1_000_000)]
    save("labelling-scale", ["Pool", "Refresh, CPU seconds", "Peak memory held, MB"], rows, sizes)


if __name__ == "__main__":
    main(*sys.argv[1:])
