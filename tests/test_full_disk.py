"""On a disk that really fills, a command names that disk and prints no traceback."""

import shutil

import pytest
from helpers import command, run_process, write_folder

# A small disk that only the command sees, and that goes when it ends.
_ON_A_SMALL_DISK = 'mount -t tmpfs -o size=4k tmpfs "$0" && exec "$@"'


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    return write_folder(tmp_path_factory.mktemp("many"), {"ant": 300, "bee": 300}, seed=5)


@pytest.mark.parametrize("full", ["out", "temporary"])
@pytest.mark.parametrize("name", ["evaluate", "inspect", "xlsx", "lxml", "spooled"])
def test_the_full_disk_is_named(run, many, tmp_path, name, full):
    out, temporary = folders = [tmp_path / "out", tmp_path / "temporary"]
    for folder in folders:
        folder.mkdir()
    small = ["unshare", "-rm", "sh", "-c", _ON_A_SMALL_DISK, tmp_path / full]
    if not shutil.which("unshare") or run_process([*small, "true"]).returncode:
        pytest.skip("this system lets no test mount a small disk")
    words = {
        "evaluate": ["evaluate", run, many, "--out", out],
        "inspect": ["inspect", many, "--out", out],
        "xlsx": ["predict", run, many, "--out", out / "p.xlsx"],
        "lxml": ["predict", run, many, "--out", out / "p.xlsx"],
        "spooled": ["predict", run, many, "--out", out / "p.csv", "--prior", "estimate"],
    }[name]
    settings = f"TMPDIR={temporary}", f"OPENPYXL_LXML={name == 'lxml'}"
    done = run_process([*small, "env", *settings, *command(*words)])
    message = " ".join(done.stderr.partition("Error: ")[2].split())
    assert (done.returncode, "Traceback" in done.stderr) == (2, False), done.stderr
    assert message.startswith("The disk is full")
    assert [str(folder) in message for folder in folders] == [full == "out", full == "temporary"]
    assert ("TMPDIR" in message) == (full == "temporary")
