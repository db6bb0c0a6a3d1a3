"""The explanation in a real browser: in the review page, in its own page and in the report."""

import pytest
from browser import opened
from playwright.sync_api import expect
from review_browsing import press, reviewing
from review_site import MARKUP

import tailwise

FITS = "document.documentElement.scrollWidth <= innerWidth"
DRAWN = "(all) => all.every((i) => i.naturalWidth && i.getBoundingClientRect().right <= innerWidth)"


def test_the_review_page_explains_the_image_under_the_cursor(site):
    with site.served(), reviewing(site) as page:
        path = site.pool / page.locator(".cursor").get_attribute("data-name")
        (answer,) = tailwise.load(site.run).predict(path)
        for width, keys in ((1200, ["w"]), (360, ["f", "w"])):
            page.set_viewport_size({"width": width, "height": 700})
            press(page, *keys)
            expect(page.locator("#why .map")).to_be_visible()
            expect(page.locator("#why h3").first).to_contain_text(f": {answer['predicted']}")
            expect(page.locator("#why .nearest img")).to_have_count(8)
            assert page.locator("#why img").evaluate_all(DRAWN)
            press(page, "a", "Escape")
            expect(page.locator("#why")).to_be_hidden()
        expect(page.locator("#viewer")).to_be_visible()
        assert site.saved() == {}


def test_the_review_page_explains_with_the_newest_model(site):
    with site.served():
        newts = [item for item in site.items("new") if item["name"].endswith("-newt.png")]
        assert site.ask("explain", id=newts[0]["id"])["candidates"][0]["name"] != "newt"
        for item in newts:
            site.label(item, "newt")
        site.retrain()
        assert site.ask("explain", id=newts[0]["id"])["candidates"][0]["name"] == "newt"
        assert site.post("explain", id="unknown")[0] == 404


@pytest.mark.parametrize("width", [1200, 360])
def test_the_pages_show_it_and_keep_names_as_text(site, run, tmp_path, width):
    tailwise.explain(site.run, site.data / "test" / MARKUP / "1-0.png", tmp_path / "why.html")
    for file in (run / "report.html", tmp_path / "why.html"):
        with opened(file, width) as page:
            expect(page.locator(".why .map").first).to_be_visible()
            assert page.locator(".why img").evaluate_all(DRAWN)
            assert page.evaluate(FITS)
            assert file.name == "report.html" or MARKUP in page.locator(".why").inner_text()
