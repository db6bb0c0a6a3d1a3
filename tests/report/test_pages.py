"""The pages of real commands, on data with awkward names."""

import os

import pytest
from browser import opened
from helpers import AWKWARD_NAMES, QUICK, read_rows, write_folder

import tailwise
from tailwise.report.findings import suspects
from tailwise.report.markup import prose

pytestmark = pytest.mark.charts
COUNTS = dict(zip(AWKWARD_NAMES, [110, 30, 12, 9, 5, 2, 1], strict=True))
PAGES = ["run/report.html", "inspect/report.html", "compare/comparison.html", "scored/report.html"]


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    root = tmp_path_factory.mktemp("pages")
    data = write_folder(root / "<b>data", COUNTS, noise=110)
    (data / "=1+1/<img src=x onerror=alert(1)>.png").write_bytes(b"")
    tailwise.train(data, root / "run", **QUICK)
    tailwise.inspect(data, root / "inspect")
    tailwise.compare(data, root / "compare", methods=["proco", "hinge"], seeds=1, **QUICK)
    tailwise.evaluate(root / "run", data, against=root / "run", out=root / "scored", abstain=True)
    return root


def names(page):
    return page.locator("#classes tbody tr:visible td:first-child").all_inner_texts()


@pytest.mark.parametrize("folder", ["run", "inspect", "scored"])
def test_the_table_sorts_and_filters_and_names_stay_text(pages, folder):
    with opened(pages / folder / "report.html") as page:
        assert names(page) == AWKWARD_NAMES
        assert page.locator("script").count() == 2
        page.get_by_role("button", name="Images", exact=True).click()
        assert names(page) == AWKWARD_NAMES[::-1]
        page.get_by_role("searchbox").fill("PRICE $")
        assert names(page) == ["price $_$ tag"]
        page.get_by_role("searchbox").fill("<script")
        page.locator("#classes tbody tr:visible").click()
        view = page.get_by_role("dialog", name=AWKWARD_NAMES[0])
        assert "It has 110 training images" in view.inner_text()
        assert view.locator("img").count() >= 3
        if folder != "scored":
            assert set(AWKWARD_NAMES[1:]) <= set(page.locator("svg text").all_text_contents())


def test_a_class_with_no_score_says_why_and_sorts_last(pages):
    with opened(pages / "run/report.html") as page:
        for _ in range(2):
            page.get_by_role("button", name="Recall").click()
            last = page.locator("#classes tbody tr").last.inner_text()
            assert "not measurable\tit has one image" in last
        assert page.evaluate(
            "document.images.length && [...document.images].every(i => i.naturalWidth)"
        )


@pytest.mark.parametrize("name", PAGES)
def test_a_page_on_a_phone_in_the_dark(pages, name):
    with opened(pages / name, width=360, color_scheme="dark") as page:
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        assert page.locator("th:visible").count() == page.locator("th").count()
        last = page.locator("tbody tr:first-child td").last
        last.scroll_into_view_if_needed()
        assert last.bounding_box()["x"] + last.bounding_box()["width"] <= 360

        def brightness(selector, colour):
            script = f"e => getComputedStyle(e).{colour}.match(/\\d+/g).map(Number)"
            return [sum(page.locator(selector).first.evaluate(script)) / 3]

        charts = page.locator("figure > svg")
        inks = brightness("h1", "color") + (
            brightness("svg text", "fill") if charts.count() else []
        )
        assert brightness("body", "backgroundColor")[0] < 50 < 200 < min(inks)
        assert all(chart.get_attribute("aria-label") for chart in charts.all())
        assert "`" not in page.locator("main").inner_text()


@pytest.mark.parametrize("name", PAGES)
def test_every_page_names_the_data_and_the_skipped_file(pages, name):
    with opened(pages / name) as page:
        assert "<b>data" in page.title()
        assert any("onerror=alert(1)>.png" in w for w in page.locator(".warning").all_inner_texts())


def test_the_comparison_leads_with_what_would_be_deployed(pages):
    rows = read_rows(pages / "compare/comparison.csv")
    best = max(rows, key=lambda row: float(row["calibrated_accuracy"]))
    with opened(pages / "compare/comparison.html") as page:
        lead = page.locator(".lead").inner_text()
        assert lead.startswith(best["method"])
        assert f"{float(best['calibrated_accuracy']):.1%}" in lead
        headings = page.locator("th").all_inner_texts()
        assert headings[1] == "All classes, calibrated"
        assert {"All classes, raw", "Common, raw", "Medium, raw", "Rare, raw"} <= set(headings)
        shared = [line.split(" =")[0] for line in page.locator("pre").text_content().splitlines()]
        assert "backbone" in shared
        assert not {"loss", "contrastive", "sampler"} & set(shared)


def test_backticks_make_code_but_not_in_a_name():
    assert prose("Run `a <b>` on 'x `y`'.") == "Run <code>a &lt;b&gt;</code> on &#39;x `y`&#39;."


def test_swapped_labels_are_the_top_suspects(tmp_path):
    data = write_folder(tmp_path / "data", {"a": 60, "b": 20, "c": 10})
    for old, new in ("ab", "bc", "ca"):
        (data / old / "0-0.png").rename(data / new / "swapped.png")
    tailwise.train(data, tmp_path / "run", **QUICK)
    top = suspects(read_rows(tmp_path / "run/held_out.csv"))[:3]
    assert [os.path.basename(row["path"]) for row in top] == ["swapped.png"] * 3
