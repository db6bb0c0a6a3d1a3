"""Set up .venv, then run the demo, the tests or the linters. It needs nothing but Python.

python tasks.py demo|test|lint
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
BIN = VENV / ("Scripts" if os.name == "nt" else "bin")
PYTHON = BIN / ("python.exe" if os.name == "nt" else "python")

# Those of tests/browser.py. The first is the quickest.
_BROWSERS = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
_START_BROWSER = """
from playwright.sync_api import sync_playwright
with sync_playwright() as playwright:
    playwright.chromium.launch().close()
"""


def run(*command):
    if status := subprocess.run(command, cwd=ROOT).returncode:
        sys.exit(status)


def succeeds(*command):
    try:
        return subprocess.run(command, capture_output=True, timeout=600).returncode == 0
    except subprocess.TimeoutExpired:
        return False


def install(dev):
    stamps = [VENV / ".installed-dev", VENV / ".installed"][0 if dev else 1 :]
    changed = (ROOT / "pyproject.toml").stat().st_mtime
    if stamps[0].exists() and stamps[0].stat().st_mtime >= changed:
        return
    if not PYTHON.exists():
        run(sys.executable, "-m", "venv", VENV)
    run(PYTHON, "-m", "pip", "install", "-e", ".[dev]" if dev else ".")
    for stamp in stamps:
        stamp.touch()


def set_up_browser():
    """Returns whether the tests of pages will find one."""
    if any(map(shutil.which, _BROWSERS)) or succeeds(PYTHON, "-c", _START_BROWSER):
        return True
    print("Downloading Chromium for the tests of pages.", flush=True)
    if not succeeds(PYTHON, "-m", "playwright", "install", "--only-shell", "chromium"):
        reason = "Playwright could not download it"
    elif not succeeds(PYTHON, "-c", _START_BROWSER):
        reason = "Playwright's copy does not start, most often for lack of system libraries"
    else:
        return True
    if shutil.which("apt-get") and os.geteuid() == 0:  # as in a container
        print(f"{reason}. Trying apt-get install chromium.", flush=True)
        succeeds("apt-get", "update")
        if succeeds("apt-get", "install", "-y", "--no-install-recommends", "chromium"):
            return True
    print(
        f"The tests of pages will not run, since there is no Chromium: {reason}. "
        "Install it with your system's package manager, so that `chromium` is on the PATH.",
        flush=True,
    )
    return False


def demo():
    install(dev=False)
    run(PYTHON, "-m", "tailwise", "demo")


def test():
    install(dev=True)
    set_up_browser()
    run(BIN / "pytest", "-n", "2")


def lint():
    install(dev=True)
    for program, *arguments in map(
        str.split, ("ruff check", "ruff format --check", "mypy", "lint-imports")
    ):
        run(BIN / program, *arguments)


if __name__ == "__main__":
    tasks = {"demo": demo, "test": test, "lint": lint}
    if len(sys.argv) != 2 or sys.argv[1] not in tasks:
        sys.exit(__doc__)
    tasks[sys.argv[1]]()
