"""Headless Chromium, started once per test process.

with opened(folder / "report.html") as page: ...
with opened(f"http://127.0.0.1:{port}/", width=360, color_scheme="dark") as page: ...
"""

import atexit
import os
import shutil
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import sync_playwright

_NAMES = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")


@cache
def _launched():
    playwright = sync_playwright().start()
    on_path = next(filter(None, map(shutil.which, _NAMES)), None)
    if not on_path and not os.path.exists(playwright.chromium.executable_path):
        playwright.stop()
        return None
    atexit.register(playwright.stop)
    return playwright.chromium.launch(executable_path=on_path)


def chromium():
    """The one on the PATH, or else Playwright's own. Only CI must have one."""
    if not _launched():
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up("Chromium is not on the PATH. Install it, or run: playwright install chromium")
    return _launched()


@contextmanager
def opened(address, width=1200, height=800, expected_errors=(), **context):
    """A file or a local server's page, in a fresh profile. `context` goes to `new_context`.

    The page must raise no error and no dialog, and ask for nothing beyond its own file or server.
    It may log only messages that contain one of `expected_errors`.
    """
    if isinstance(address, Path):
        own = address = address.absolute().as_uri()
    else:
        own = "{0.scheme}://{0.netloc}/".format(urlsplit(address))
    faults = []

    def logged(message):
        if not any(text in message.text for text in expected_errors):
            faults.append(f"logged {message.text}")

    def asked(request):
        if not request.url.startswith((own, "blob:", "data:")):
            faults.append(f"asked for {request.url}")

    def interrupted(dialog):
        faults.append(f"opened a dialog: {dialog.message}")
        dialog.dismiss()

    with chromium().new_context(viewport={"width": width, "height": height}, **context) as profile:
        profile.on("request", asked)
        page = profile.new_page()
        page.on("console", logged)
        page.on("dialog", interrupted)
        page.on("pageerror", lambda error: faults.append(f"raised {error}"))
        page.goto(address)
        yield page
        assert not faults, faults
