"""Checking whole visits in the page, on a phone and on a desktop."""

import re
import shutil
from datetime import timedelta

import numpy as np
import pytest
from cards import DAWN, train_on_cards, trigger, write_card
from clips import write_clip
from helpers import picture, read_rows
from playwright.sync_api import expect
from review_browsing import answer, go_to, press, reviewing, screen, settle

import tailwise

HOUR = 3600
PHONE = {"width": 390, "height": 760, "has_touch": True, "is_mobile": True}
# The names of the pictures that have loaded, are not covered, and are large enough to judge.
IN_SIGHT = """(cards) => cards.filter((card) => {
    const image = card.querySelector("img"), box = image.getBoundingClientRect();
    const points = [[box.left + 4, box.bottom - 4], [box.right - 4, box.bottom - 4]];
    const uncovered = points.every(([x, y]) => document.elementFromPoint(x, y) === image);
    return image.naturalWidth && box.width >= 90 && uncovered;
}).map((card) => card.dataset.name)"""


@pytest.fixture(scope="module")
def trap(tmp_path_factory):
    return train_on_cards(tmp_path_factory.mktemp("trap"))


@pytest.fixture
def survey(site, trap, tmp_path):
    """Returns a function that writes one camera's frames, and gives their file names."""
    shutil.rmtree(site.run)
    shutil.copytree(trap, site.run)
    site.pool = tmp_path / "cards"
    return lambda frames: [file.name for file in write_card(site.pool / "north", frames)]


def start_checking(page):
    page.get_by_role("button", name="Check answers").click()
    expect(page.locator("#visit")).to_be_visible()
    settle(page)


def table(site, name, tmp_path):
    (file := tmp_path / f"{name}.csv").write_bytes(site.request(f"/{site.token}/table/{name}")[1])
    return read_rows(file)


def visit_row(site, tmp_path):
    (row,) = table(site, "groups", tmp_path)
    return row["predicted"], row["also"], row["checked"]


def test_ten_visits_are_checked_on_a_phone_with_every_frame_seen(site, survey, tmp_path):
    random, sizes = np.random.default_rng(0), [5, 25, 7, 12, 6, 18, 10, 23, 13, 9]
    shown = [random.choice(["fox", "deer", "empty"], size).tolist() for size in sizes]
    frames = [frame for n, labels in enumerate(shown) for frame in trigger(n * HOUR, *labels)]
    names = survey(frames)
    visits = [part.tolist() for part in np.split(np.array(names), np.cumsum(sizes)[:-1])]
    with site.served(gap=30), reviewing(site, **PHONE) as page:
        start_checking(page)
        seen = []
        while page.locator("#visit").is_visible():
            seen += page.locator(".card").evaluate_all(IN_SIGHT)
            page.locator("footer .primary").click()
            settle(page)
            assert site.saved().keys() == set(seen)
            if len(seen) < 40:
                checked = [row["checked"] == "true" for row in table(site, "groups", tmp_path)]
                assert checked == [set(visit) <= set(seen) for visit in visits]
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        expect(page.locator("#heading h2")).to_have_text("All are checked")
        assert [row["checked"] for row in table(site, "groups", tmp_path)] == ["true"] * 10
    # Each visit came whole, and in order.
    assert seen == [
        name for visit in sorted(visits, key=lambda v: seen.index(v[0])) for name in visit
    ]
    assert site.saved() == {name: label for name, (label, _) in zip(names, frames, strict=True)}


def test_a_correction_reaches_the_whole_visit_but_saves_only_what_was_seen(site, survey, tmp_path):
    shown = ["fox"] * 14 + ["empty", "deer", "deer"]
    names = survey(trigger(0, *shown))
    truth = dict(zip(names, [name.replace("fox", "lynx") for name in shown], strict=True))
    with site.served(gap=30), reviewing(site, **PHONE) as page:
        start_checking(page)
        first = list(screen(page))
        expect(page.locator("#visit nav")).to_contain_text(f"1\N{EN DASH}{len(first)} of 17")
        answer(page, "l", "lynx")
        press(page, "b")
        assert site.saved() == dict.fromkeys(first, "lynx")
        assert visit_row(site, tmp_path) == ("lynx", '["deer"]', "false")
        assert screen(page).items() <= truth.items()

        press(page, "z")
        assert (screen(page), site.saved()) == (dict.fromkeys(first, "fox"), {names[0]: "lynx"})
        press(page, "PageDown")
        assert screen(page)[names[len(first)]] == "fox"
        press(page, "Control+y")
        while page.locator("#visit").is_visible():
            press(page, "Enter")
        assert site.saved() == truth
        assert visit_row(site, tmp_path) == ("lynx", '["deer"]', "true")


@pytest.mark.parametrize(("key", "second"), [("Enter", "deer"), ("b", "fox")])
def test_one_class_for_a_visit_spares_a_second_species_until_it_is_repeated(
    site, survey, key, second
):
    names = survey(trigger(0, "fox", "deer", "deer", "deer", "empty", "fox"))
    with site.served(gap=30), reviewing(site) as page:
        start_checking(page)
        go_to(page, names[1])
        answer(page, "l", "fox")
        press(page, "b", "z", "b")
        assert [site.saved().get(name) for name in names] == [
            *("fox", "fox", None, None, "empty", "fox")
        ]
        expect(page.locator("footer [data-command=whole]")).to_contain_text(
            "Change deer to fox too"
        )
        press(page, key)
        assert [site.saved()[name] for name in names[2:4]] == [second] * 2


def test_one_empty_frame_does_not_empty_the_visit(site, survey):
    names = survey(trigger(0, "fox", "fox", "fox"))
    with site.served(gap=30), reviewing(site) as page:
        start_checking(page)
        answer(page, "l", "empty")
        press(page, "b", "Enter")
        assert site.saved() == dict(zip(names, ["empty", "fox", "fox"], strict=True))


def test_the_full_size_view_walks_the_visit_and_offers_each_frames_own_class(site, survey):
    shown = ["fox", "empty", "empty", "deer", "empty", "fox", "fox", "empty"]
    names = survey([(label, 100 * step) for step, label in enumerate(shown)])
    with site.served(gap=30), reviewing(site, **PHONE) as page:
        start_checking(page)
        press(page, "f")
        expect(page.locator("#viewer .frames img")).to_have_count(8)
        press(page, "ArrowDown")
        expect(page.locator("#viewer h2")).to_have_text("empty?")
        expect(page.locator("#viewer .facts")).to_contain_text("north · 31 May 2024, 06:01:40")
        press(page, "ArrowUp", *["Enter"] * 8)
        assert site.saved() == dict(zip(names, shown, strict=True))


def test_a_burst_at_full_size_does_not_lend_its_class_to_an_empty_frame(site, survey):
    fox, empty = survey(trigger(0, "fox", "empty"))
    with site.served(), reviewing(site) as page:
        answer(page, "4", "fox")
        go_to(page, fox)
        press(page, "f")
        expect(page.locator("#viewer .frames img")).to_have_count(2)
        press(page, "ArrowDown", "Enter")
        assert site.saved() == {empty: "empty"}


def test_a_frame_that_is_left_out_puts_no_animal_in_the_table(site, survey, tmp_path):
    survey(trigger(0, "deer", "empty", "empty"))
    with site.served(gap=30), reviewing(site) as page:
        start_checking(page)
        press(page, "x", "Enter")
        expect(page.locator("#heading h2")).to_have_text("All are checked")
        assert visit_row(site, tmp_path) == ("empty", "", "true")
        assert [row["predicted"] for row in table(site, "images", tmp_path)] == ["", *["empty"] * 2]


def test_an_answer_has_one_confidence_which_is_the_tables(site, survey, tmp_path, monkeypatch):
    stand_in = [("empty", 0.5), ("deer", 0.38), ("fox", 0.12)]
    monkeypatch.setattr(
        "tailwise.labelling.advisor.Advisor.alternatives", lambda _, rows, n: [stand_in] * len(rows)
    )
    survey(trigger(0, "fox", "fox"))
    (row, _) = tailwise.load(site.run).predict(site.pool)
    ranked = [(row[f"predicted{n}"], row[f"confidence{n}"]) for n in ("", "_2", "_3")]
    said = [">99%" if p > 0.99 else "<1%" if p < 0.01 else f"{p:.0%}" for _, p in ranked]

    def percentages(selector):
        return re.findall(r"[<>]?\d+%", page.locator(selector).inner_text())

    with site.served(gap=30), reviewing(site) as page:
        start_checking(page)
        expect(page.locator(".cursor figcaption")).to_have_text(f"{said[0]}, or {ranked[1][0]}")
        press(page, "f")
        assert percentages("#viewer .facts") == said
        page.keyboard.press("l")
        assert percentages("#options") == said[1:]


def test_the_page_names_the_visit_and_keeps_its_photos_and_clip_in_order(site, survey):
    early, late = survey([("deer", 0), ("fox", 600)])
    pictures = [picture("fox", np.random.default_rng(n), 32, 15) for n in range(15)]
    began = f"{DAWN + timedelta(seconds=300):%FT%TZ}"
    write_clip(site.pool / "north/A.MOV", pictures, began=began)
    with site.served(gap=30), reviewing(site) as page:
        start_checking(page)
        expect(page.locator("#visit h3")).to_have_text("north · 31 May 2024, 06:00 to 06:10")
        expect(page.locator("#visit p")).to_contain_text("Model: fox")
        assert [name.partition("#")[0] for name in screen(page)] == [early, *["A.MOV"] * 4, late]
        expect(page.locator("footer [data-command=play]")).to_be_disabled()
        press(page, "ArrowRight", "p")
        page.wait_for_function("() => document.querySelector('video')?.currentTime > 0.3")
        assert page.evaluate("document.querySelector('video').duration") == pytest.approx(3, 0.1)
        press(page, "Escape")
        expect(page.locator("video")).to_have_count(0)


def test_a_visit_too_long_for_the_page_says_where_it_is(site, survey, monkeypatch):
    monkeypatch.setattr("tailwise.review_page.checking._MOST_FRAMES", 3)
    names = survey(trigger(0, *["fox"] * 5))
    with site.served(gap=30), reviewing(site) as page:
        start_checking(page)
        press(page, "Enter")
        assert list(screen(page)) == names[3:]
        expect(page.locator("#visit nav")).to_contain_text("4\N{EN DASH}5 of 5")
