"""Running the commands of this checkout, or of an earlier one, at a measured cost."""

import io
import os
import subprocess
import tarfile
from pathlib import Path

from benchmarks.common.processes import measure

ROOT = Path(__file__).parents[2]


def checkout_of(earlier, scratch):
    """`earlier` is a commit, or the folder of a checkout."""
    if Path(earlier, "src/tailwise").is_dir():
        return Path(earlier).absolute()
    if not (scratch / "src").is_dir():
        archive = subprocess.check_output(["git", "archive", earlier, "src"], cwd=ROOT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(scratch, filter="data")
    return scratch


class Tailwise:
    """On one thread, so that CPU times depend little on other load."""

    def __init__(self, checkout, cache):
        own = {"PYTHONPATH": str(checkout / "src"), "TAILWISE_CACHE": str(cache)}
        self.env = os.environ | own | {"OMP_NUM_THREADS": "1"}

    def __call__(self, *arguments):
        return measure("tailwise", *arguments, env=self.env)
