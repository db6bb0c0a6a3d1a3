import os

import pytest
from browser import opened
from helpers import AWKWARD_NAMES, QUICK, read_rows, write_folder

import tailwise
from tailwise.report.findings import suspects

COUNTS = dict(zip(AWKWARD_NAMES, [110, 30, 12, 9, 5, 2, 1], strict=True))


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    root = tmp_path_factory.mktemp("pages")
    data = write_folder(root / "<b>data", COUNTS, noise=110)
    (data / "=1+1/<img src=x onerror=alert(1)>.png").write_bytes(b"")
    tailwise.train(data, root / "run", **QUICK)
    tailwise.inspect(data, root / "inspect")
    tailwise.compare(data, root / "compare", methods=["proco", "hinge"], seeds=1, **QUICK)
    return root


def names(page):
    return page.locator("#classes tbody tr:visible td:first-child").all_inner_texts()


@pytest.mark.parametrize("folder", ["run", "inspect"])
def test_the_table_sorts_and_filters_and_names_stay_text(pages, folder):
    with opened(pages / folder / "report.html") as page:
        assert names(page) == AWKWARD_NAMES
        assert set(AWKWARD_NAMES[1:]) <= set(page.locator("svg text").all_text_contents())
        assert page.locator("script").count() == 1
        page.get_by_role("button", name="Images").click()
        assert names(page) == AWKWARD_NAMES[::-1]
        page.get_by_role("searchbox").fill("PRICE $")
        assert names(page) == ["price $_$ tag"]


def test_a_class_with_no_score_says_why_and_sorts_last(pages):
    with opened(pages / "run/report.html") as page:
        for _ in range(2):
            page.get_by_role("button", name="Recall").click()
            last = page.locator("#classes tbody tr").last.inner_text()
            assert "not measurable\tit has one image" in last
        assert page.evaluate(
            "document.images.length && [...document.images].every(i => i.naturalWidth)"
        )


@pytest.mark.parametrize(
    "name", ["run/report.html", "inspect/report.html", "compare/comparison.html"]
)
def test_pages_fit_a_phone(pages, name):
    with opened(pages / name, width=360) as page:
        assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_swapped_labels_are_the_top_suspects(tmp_path):
    data = write_folder(tmp_path / "data", {"a": 60, "b": 20, "c": 10})
    for old, new in ("ab", "bc", "ca"):
        (data / old / "0-0.png").rename(data / new / "swapped.png")
    tailwise.train(data, tmp_path / "run", **QUICK)
    top = suspects(read_rows(tmp_path / "run/held_out.csv"))[:3]
    assert [os.path.basename(row["path"]) for row in top] == ["swapped.png"] * 3
