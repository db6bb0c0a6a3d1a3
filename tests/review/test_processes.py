"""The programs that the page starts: a browser, and a training."""

import os
import stat
import subprocess
import sys
import threading
import webbrowser
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import pytest
from browser import chromium
from playwright.sync_api import expect
from shortcuts import posix_only

from tailwise.process import WATCHED
from tailwise.review_page import retraining
from tailwise.review_page.opening import opened_in_browser


@posix_only
def test_the_browser_is_given_a_private_file_in_place_of_the_link(site, monkeypatch):
    given, asked = [], threading.Event()
    monkeypatch.setattr(webbrowser, "get", object)
    monkeypatch.setattr(webbrowser, "open", lambda address: (given.append(address), asked.set()))
    with site.served(pool=False), opened_in_browser(site.link), chromium().new_page() as page:
        assert asked.wait(60)
        assert site.token not in given[0]
        file = Path(url2pathname(urlsplit(given[0]).path))
        assert stat.S_IMODE(file.parent.stat().st_mode) == 0o700
        page.goto(given[0])
        expect(page.locator("#heading h2")).to_have_text("Doubtful labels", timeout=60_000)
    assert not file.parent.exists()


def test_a_silent_training_ends_when_its_page_is_gone():
    script = "import time; from tailwise import process; process.claim(); time.sleep(600)"
    child = subprocess.Popen(
        [sys.executable, "-c", script], stderr=subprocess.PIPE, env=os.environ | {WATCHED: "1"}
    )
    try:
        child.stderr.readline()
        assert child.poll() is None
        child.stderr.close()  # as the system does for a process that is killed
        assert child.wait(60)
    finally:
        child.kill()


@pytest.mark.parametrize("killed", [False, True])
def test_a_retrain_takes_the_waiting_process_or_replaces_a_dead_one(site, monkeypatch, killed):
    started, waiting, popen = [], threading.Event(), subprocess.Popen

    def noted(command, **more):
        child = popen(command, **more)
        if "_standby" in command[-1]:
            started.append(child)
            monkeypatch.setattr(retraining, "_SECONDS_BEFORE_STANDBY", 600)
            waiting.set()
        return child

    monkeypatch.setattr(subprocess, "Popen", noted)
    monkeypatch.setattr(retraining, "_SECONDS_BEFORE_STANDBY", 0)
    with site.served():
        assert waiting.wait(60)
        if killed:
            started[0].kill()
            started[0].wait()
        site.label(site.items("suggested")[0], "ant")
        site.ask("retrain")
        outcome = site.until(lambda state: state["training"]["outcome"])["training"]["outcome"]
    assert "failure" not in outcome
    assert list(site.learnt().values()) == ["ant"]
    assert (site.run / "report.html").exists()
    assert [bool(child.poll()) for child in started] == [True] * killed + [False]


def test_a_waiting_process_ends_with_its_page(site):
    retrainer = retraining.Retraining(site.run, site.labels)
    retrainer.keep_warm()
    retrainer._stand_by()
    standby = retrainer._standby
    assert standby.status is None
    retrainer.close()
    assert standby.status is not None
