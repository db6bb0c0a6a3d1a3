"""Which features does a run choose, and what does it then score?

python benchmarks/feature_choice.py RUNS    # finished runs there are reused
"""

import sys
from pathlib import Path

from common import cross_validated, data, percent, save

import tailwise

RUNS, rows = Path(sys.argv[1]), []
for name in ("signs", "cifar100-lt", "fashion-lt", "caltech-photos"):
    source = data(name) / "labelled" if name == "signs" else data(name)
    seeds = range(1 if name == "caltech-photos" else 3)
    folders = [RUNS / f"{name}-{seed}" for seed in seeds]
    runs = [tailwise.train(source, folders[seed], resume=True, seed=seed) for seed in seeds]
    widths = sorted({tailwise.load(folder).embed([]).shape[1] for folder in folders})
    tested = runs[0]["evaluated_on"] == "test"
    rows.append(
        [
            name,
            " or ".join(f"{width:,}" for width in widths),
            percent([cross_validated(folder) for folder in folders]),
            *(
                percent([r[key] for r in runs]) if tested else ""
                for key in ("balanced_accuracy", "few")
            ),
        ]
    )
    print(rows[-1], flush=True)
header = ["Data", "Features chosen", "Cross-validated", "Test split", "Its rare classes"]
save("default-model", header, rows, ["RUNS"])
