"""From the page's queue of answers to a downloaded table that holds the corrections."""

from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
from helpers import picture, read_rows
from PIL import ExifTags, Image
from playwright.sync_api import expect
from review_browsing import answer, go_to, press, reviewing, screen
from review_site import LOOK

import tailwise
from tailwise.prediction.checking_queue import CheckingQueue

# The model knows no newt, so it answers those wrongly.
TRIGGERS = ["ant", "bee", "newt", "cat", "ant", "bee"]
FRAMES = 3


@pytest.fixture
def card(site, tmp_path):
    """Bursts a second apart, whose triggers come in pairs five minutes apart."""
    site.pool, random = tmp_path / "card", np.random.default_rng(9)
    site.pool.mkdir()
    for trigger, label in enumerate(TRIGGERS):
        scene = picture(label, random, **LOOK)
        for frame in range(FRAMES):
            later = timedelta(hours=trigger // 2, minutes=5 * (trigger % 2), seconds=frame)
            exif, time = Image.Exif(), datetime(2024, 5, 31, 6) + later
            dated = exif.get_ifd(ExifTags.IFD.Exif)
            dated[ExifTags.Base.DateTimeOriginal] = f"{time:%Y:%m:%d %H:%M:%S}"
            scene.save(site.pool / f"{trigger}-{frame}.jpg", exif=exif, quality=95)
    return site


def downloaded(page, row):
    with page.expect_download() as download:
        page.get_by_role("button", name=f"A row for each {row}").click()
    return read_rows(download.value.path())


def test_corrections_reach_the_downloaded_table(card, tmp_path):
    tailwise.predict(card.run, card.pool, tmp_path / "own.csv")
    own = {Path(row["path"]).name: row["predicted"] for row in read_rows(tmp_path / "own.csv")}
    with card.served(), reviewing(card) as page:
        press(page, "7")
        expect(page.locator("#heading p")).to_contain_text("0 of 18 images. These frames are one")
        expect(page.locator("#heading h2")).to_contain_text("error")
        assert (newts := screen(page)) == {name: own[name] for name in own if name[0] == "2"}
        answer(page, "l", "newt")
        expect(page.get_by_role("button", name="All are newt")).to_be_visible()
        press(page, "b")
        assert len(accepted := screen(page)) == FRAMES
        press(page, "Enter")
        skipped = screen(page)
        press(page, "Shift+Enter", "z")
        assert screen(page) == skipped
        expect(page.locator("#heading p")).to_contain_text("6 of 18 images")
        assert card.saved() == (checked := accepted | dict.fromkeys(newts, "newt"))

        press(page, "e")
        rows = {Path(row["path"]).name: row for row in downloaded(page, "image")}
        assert {name: row["predicted"] for name, row in rows.items()} == own | checked
        assert {name for name in rows if rows[name]["checked"].lower() == "true"} == {*checked}
        assert [row["predicted"] for row in downloaded(page, "burst")] == TRIGGERS


def test_one_key_leaves_the_background_beside_a_subject(card, monkeypatch):
    answered = CheckingQueue.of
    monkeypatch.setattr(CheckingQueue, "of", lambda *a: replace(answered(*a), background="ant"))
    for file in card.pool.glob("[2-5]-*"):
        file.unlink()
    with card.served(gap=10), reviewing(card) as page:
        press(page, "7")
        expect(page.locator(".card")).to_have_count(6)
        go_to(page, "1-0.jpg")
        answer(page, "l", "cat")
        page.get_by_role("button", name="All are cat or ant").click()
        expect(page.locator("#heading h2")).to_have_text("All are checked")
    assert card.saved() == {f"{t}-{f}.jpg": ("ant", "cat")[t] for t in (0, 1) for f in range(3)}


def first_screen(site):
    while not (found := site.ask("queue", kind="check"))["check"]:
        pass
    return found["check"], [item for group in found["groups"] for item in group["items"]]


def test_a_visit_at_a_time_until_no_error_is_left(card):
    with card.served(gap=10):
        for done in range(0, 18, 6):
            check, items = first_screen(card)
            assert (check["unit"], check["checked"], len(items)) == ("visit", done, 6)
            assert check["errors"] > 0
            for item in items:
                card.label(item, TRIGGERS[int(item["name"][0])])
        assert first_screen(card) == (check | {"checked": 18, "errors": 0, "visit": None}, [])
