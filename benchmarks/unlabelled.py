"""`train --unlabelled` with a tenth of each class of cifar100-lt labelled."""

import numpy as np
from common import percent, save
from labelling_runs import NAMES, WORK, balanced_score, table, trained

SEEDS = range(3)
POOLS = ("The other nine tenths", "Its mix reversed", "A fifth of its classes unknown")


def classifiers(seed):
    """For each pool: its size, and the results of training without it and with it."""
    random, home = np.random.default_rng(seed), WORK / f"tenth-{seed}"
    classes = [random.permutation(np.flatnonzero(name == NAMES)) for name in np.unique(NAMES)]
    classes.sort(key=len, reverse=True)
    labelled = [rows[: max(1, round(len(rows) / 10))] for rows in classes]
    rest = [rows[len(some) :] for rows, some in zip(classes, labelled, strict=True)]
    # Each class has as many as its opposite in the ranking, as far as its images go.
    reverse = [rows[: len(opposite)] for rows, opposite in zip(rest, rest[::-1], strict=True)]
    known = [rows for rank, rows in enumerate(labelled) if rank % 5 != seed]
    cases = [("all", labelled, rest), ("all", labelled, reverse), ("known", known, rest)]
    for number, (name, given, hidden) in enumerate(cases):
        data = table(home / f"{name}.csv", np.concatenate(given))
        rows = random.permutation(np.concatenate(hidden))
        pool = table(home / "pool.csv", rows, labelled=False)
        without, _ = trained(f"tenth-{seed}/{name}", data, seed=seed)
        yield (
            len(rows),
            without,
            *trained(f"tenth-{seed}/{number}", data, unlabelled=pool, seed=seed),
        )


def main():
    rows = []
    for name, *runs in zip(POOLS, *(list(classifiers(seed)) for seed in SEEDS), strict=True):
        before, after = (
            np.array([balanced_score(run[place], run[1].classes) for run in runs])
            for place in (1, 2)
        )
        kept = sum(metrics["unlabelled"]["kept"] for *_, metrics in runs)
        figures = [percent(before), percent(after), percent(after - before)]
        rows.append([name, f"{runs[0][0]:,}", *figures, f"{kept} of {len(runs)}"])
    save("unlabelled", ["Pool", "Images", "Without", "With", "Gain", "Kept"], rows)


if __name__ == "__main__":
    main()
