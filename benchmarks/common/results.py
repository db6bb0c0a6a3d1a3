"""Saving a table with the command and the hardware that gave it."""

import json
import platform
import re
import sys
from pathlib import Path

import numpy as np

RESULTS = Path(__file__).parents[1] / "results"


def percent(values):
    """A mean in percent, with the standard deviation if there are several values."""
    values = 100 * np.atleast_1d(values)
    return f"{values.mean():.1f}" + (f" ± {values.std(ddof=1):.1f}" if len(values) > 1 else "")


def save(name, header, rows, arguments=None, on_gpu=False):
    """Print a table, and keep it for `python -m benchmarks docs`."""
    arguments = ["PATH" if Path(word).is_absolute() else word for word in arguments or sys.argv[1:]]
    table = {
        "command": " ".join(["python -m benchmarks", *arguments]),
        "hardware": (on_gpu and _gpu()) or _processor(),
        "header": header,
        "rows": [[str(cell) for cell in row] for row in rows],
    }
    text = json.dumps(table, indent=1, ensure_ascii=False)
    (RESULTS / f"{name}.json").write_text(text + "\n", encoding="utf-8")
    for row in [header, *table["rows"]]:
        print(" | ".join(row), flush=True)


def update(name, header, rows):
    """Save a table whose rows are measured one by one. A row replaces the one of the same name."""
    file = RESULTS / f"{name}.json"
    kept = json.loads(file.read_text(encoding="utf-8"))["rows"] if file.exists() else []
    save(name, header, {row[0]: row for row in [*kept, *rows]}.values(), sys.argv[1:2])


def _gpu():
    import torch

    return torch.cuda.get_device_name() if torch.cuda.is_available() else None


def _processor():
    if not (described := Path("/proc/cpuinfo")).exists():
        return platform.processor()
    named = re.search(r"model name\s*: (.*)", described.read_text())
    return re.sub(r"\((R|TM)\)| Processor| CPU| @", "", named[1]) if named else platform.machine()
