"""`tailwise compare` with no options, once the features are cached."""

import tempfile
import time

from common import Features, data, save

import tailwise
from tailwise.report.wording import COMPARISON_COLUMNS, comparison_cells

for name in ("cifar100-lt", "fashion-lt"):
    Features(name)
    with tempfile.TemporaryDirectory() as scratch:
        started = time.perf_counter()
        rows = tailwise.compare(data(name), scratch)
    table = [[row["method"], *comparison_cells(row), row["verdict"]] for row in rows]
    table.append(["The whole command", *[""] * 6, f"{time.perf_counter() - started:.0f}", ""])
    save(f"methods-{name}", ["Method", *COMPARISON_COLUMNS.values(), "Against the best"], table)
