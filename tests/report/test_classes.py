"""Asking a report about one class, on a made-up run whose every answer is known."""

from collections import Counter

import numpy as np
import pytest
from browser import opened
from helpers import picture
from made_up_run import answer, write_run
from PIL import Image
from playwright.sync_api import expect

from tailwise.data.manifest import Entry
from tailwise.files import read_json
from tailwise.report import terminal, verdict
from tailwise.report.findings import outcome
from tailwise.report.pages import write_run_report
from tailwise.report.thumbnails import thumbnails
from tailwise.runs.run import Run

pytestmark = pytest.mark.charts
COD, EEL = "fish_larvae_atlantic_cod_early_stage", "fish_larvae_eel"
FILLERS = [f"diatom_{number}" for number in range(30)]
# What each image was taken for. None is an image that could not be scored.
ANSWERS = {
    "copepod": ["copepod"] * 20 + [COD] * 3 + ["jelly"],
    COD: [COD] * 4 + [EEL] * 3 + ["copepod"],
    EEL: [COD, "copepod", "méduse", "krill"],
    "krill": ["krill"] * 5 + ["copepod"] * 5,
    "méduse": ["méduse"] * 6,
    "jelly": [None] * 15,
} | {name: [name] * 4 for name in FILLERS}
BURSTS = {"krill": 5, "jelly": 15}  # frames in each
DECIDING = {
    "answered": [
        {"min_confidence": 0.0, "answered": 1.0, "accuracy": 0.9, "few": 1.0},
        {"min_confidence": 0.99, "answered": 0.0, "accuracy": None, "few": None},
    ],
    "candidates": {"coverage": 0.9, "all": 0.91, "mean_size": 1.44, "few": 0.87}
    | {"many": None, "medium": 0.95},
    "unknown": {"refused": 0.17, "known_refused": 0.15, "auroc": 0.55}
    | {"unfamiliar": 0.06, "known_unfamiliar": 0.05},
    "per_group": {"by": "burst", "groups": 30, "mixed": 1, "balanced_accuracy": 0.59}
    | {"interval": [0.4, 0.7], "image_by_image": 0.53},
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root, random, entries, answers = (
        tmp_path_factory.mktemp("sea"),
        np.random.default_rng(0),
        [],
        [],
    )
    for label, taken_for in ANSWERS.items():
        for number, predicted in enumerate(taken_for):
            picture(label, random).save(path := root / f"{label}-{number}.png")
            burst = f"{label}-{number // BURSTS[label]}" if label in BURSTS else ""
            entries.append(Entry(str(path), label, burst=burst))
            answers.append(predicted and answer(label, predicted, 0.96 if label == COD else 0.6))
    answers[20]["burst_label"] = "krill"
    krill = [entry.path for entry in entries if entry.label == "krill"]
    conflict = [{"path": path, "label": "krill"} for path in krill[:5]]
    conflict.append({"path": entries[0].path, "label": "copepod"})
    clean = {"images": 170, "balanced_accuracy": 0.612, "many": None, "medium": 0.8, "few": 0.534}
    counts = {"bursts": 3, "images": 25, "conflicts": 1, "leaks": 1, "without_leaks": clean}
    found = {"examples": [krill[:5], krill[5:]], "conflicts": [conflict], "leaks": [krill[:2]]}
    write_run(
        root / "run", entries, answers, None, {"bursts": counts} | DECIDING, {"bursts": found}
    )
    write_run_report(Run(root / "run"))
    return root / "run"


@pytest.fixture(scope="module")
def tab(folder):
    with opened(folder / "report.html", permissions=["clipboard-read", "clipboard-write"]) as page:
        yield page


@pytest.fixture
def page(tab):
    tab.set_viewport_size({"width": 1200, "height": 800})
    tab.reload()
    return tab


def pictures(part):
    return [image.get_attribute("alt").rpartition("-")[0] for image in part.locator("img").all()]


def row(page, name):
    cells = page.locator("#classes tbody tr", has_text=name).locator("td").all_inner_texts()
    return dict(zip(page.locator("#classes th").all_inner_texts(), cells, strict=True))


def test_searching(page):
    for typed, found in {
        "fish larvae": [COD, EEL],
        "COD fish": [COD],
        "fish_larvae_*": [COD, EEL],
        "meduse": ["méduse"],
        "walrus": [],
    }.items():
        page.get_by_role("searchbox").fill(typed)
        assert page.locator("#classes tbody tr:visible a").all_inner_texts() == found
    assert page.get_by_role("status").inner_text() == "No class matches “walrus”."


def test_a_class_shows_its_confusions_both_ways_with_pictures(page):
    page.locator("#classes tr", has_text=COD).locator("td").nth(2).click()
    taken_for, given_to = page.get_by_role("dialog", name="cod").locator("section").all()
    assert [text.split("\n")[0] for text in taken_for.locator("li").all_inner_texts()] == [
        f"{EEL} in 3 of 8 images",
        "copepod in 1 of 8 images",
    ]
    assert pictures(taken_for) == [COD, COD, COD, EEL, COD, "copepod"]
    assert given_to.get_by_role("link").all_inner_texts() == ["copepod", EEL]
    given_to.get_by_role("link", name="copepod").click()
    assert "20 of its 24 scored images were" in page.get_by_role("dialog").inner_text()
    page.keyboard.press("Escape")

    page.locator("#classes").get_by_role("link", name="diatom_7").press("Enter")
    assert "never taken for another class" in page.get_by_role("dialog").inner_text()
    assert pictures(page.get_by_role("dialog")) == ["diatom_7"] * 3


def test_a_suspect_enlarges_beside_both_classes_and_its_path_copies(page, folder):
    suspect, path = page.locator("#suspects figure").nth(1), str(folder.parent / f"{COD}-4.png")
    small = suspect.locator("img").bounding_box()["width"]
    suspect.get_by_role("button", name="Copy path").click()
    assert page.evaluate("navigator.clipboard.readText()") == path
    page.evaluate("navigator.clipboard.writeText('')")
    suspect.locator("img").click()
    view = page.get_by_role("dialog")
    assert view.locator(".enlarged").bounding_box()["width"] > 2 * small
    assert pictures(view) == [COD] * 4 + [EEL] * 3
    assert f"Labelled {COD} (confidence 2%)" in view.inner_text()
    assert f"The model says {EEL} (confidence 96%)" in view.inner_text()
    view.get_by_role("button", name="Copy path").click()
    assert page.evaluate("navigator.clipboard.readText()") == path


def test_a_confused_pair_shows_both_classes_and_a_burst_once(page):
    assert pictures(page.locator(".pair").first) == ["krill", "krill", "copepod"]


def test_a_class_in_one_burst_needs_images_and_has_no_precision(page):
    first = page.locator("#needy li").first.inner_text()
    assert first.startswith("jelly has 15 training images, which count as 1 independent example.")
    assert (row(page, "jelly")["Recall"], row(page, "jelly")["Precision"]) == ("not measurable", "")
    assert row(page, "krill")["Recall"] == "50%*"
    assert "Scoring 'krill' held back" in page.locator("#understated").inner_text()


@pytest.mark.parametrize(
    ("rivals", "ending"),
    [("abcd", "recognised."), ("aabb", "recognised."), ("aabc", "“a”, twice."), ("a", "“a” once.")],
)
def test_a_rival_is_named_only_if_it_stands_out(rivals, ending):
    assert outcome({"recall": 0.5, "support": 2 * len(rivals)}, Counter(rivals)).endswith(ending)


def test_bursts_conflicts_and_leaks(page, folder, capsys):
    (warning,) = page.locator(".warning").all_inner_texts()
    metrics = read_json(folder / "metrics.json")
    fall = f"the score is {100 * metrics['balanced_accuracy'] - 61.2:.1f} points lower"
    assert fall in warning
    assert pictures(page.locator("#burst-examples")) == ["krill"] * 10
    assert pictures(page.locator("#burst-conflicts"))[:2] == ["copepod", "krill"]
    assert len(pictures(page.locator("#burst-leaks"))) == 2
    assert "Most of its burst is krill" in page.locator("#suspects figure").first.inner_text()

    terminal.show_run(folder)
    assert fall in capsys.readouterr().err
    metrics["bursts"]["without_leaks"]["balanced_accuracy"] = metrics["balanced_accuracy"] - 0.001
    assert verdict.leaks(metrics) is None


def test_how_far_the_answers_can_be_trusted(page):
    assert page.locator("#answered tbody tr").all_inner_texts() == [
        "0\t100%\t90.0%\t100%",
        "0.99\t0%\tn/a\tn/a",
    ]
    covered = "91% of images (medium classes 95%, rare classes 87%)"
    assert covered in page.locator("#candidates").inner_text()
    assert "do not rely on it" in page.locator("#unknown").inner_text()
    assert "raises the score by 6.0 points" in page.get_by_text("for each burst").inner_text()


def test_back_closes_one_view_at_a_time_and_stays_on_the_page(folder):
    with opened(folder / "report.html", width=360) as page:
        views, address = page.locator("dialog[open]"), page.url
        page.locator("#weakest a").first.click()
        views.locator("button.picture").first.click()
        for left in (1, 0):
            page.evaluate("history.back()")
            expect(views).to_have_count(left)
            assert page.url == address
        page.locator("#weakest a").first.click()
        views.get_by_role("button", name="Close").click()
        page.wait_for_timeout(300)
        page.go_back()
        assert page.url == "about:blank"


def test_dots_have_names_and_open_their_class(page):
    chart = page.get_by_role("img", name="recall against")
    assert chart.locator("[data-class]").count() == len(ANSWERS) - 1
    chart.locator("[data-class]", has_text="krill: 50% recall, 10 images").click()
    assert page.get_by_role("dialog", name="krill").is_visible()


def test_names_break_only_between_words(page):
    page.set_viewport_size({"width": 360, "height": 800})
    lines = """cell => {
        const walker = document.createTreeWalker(cell, NodeFilter.SHOW_TEXT), tops = [];
        for (const range = new Range(); walker.nextNode();) {
            range.selectNodeContents(walker.currentNode);
            tops.push([...range.getClientRects()].map(box => box.top));
        }
        return tops;
    }"""
    words = page.locator("#classes td", has_text=COD).evaluate(lines)
    assert [len(tops) for tops in words] == [1] * len(COD.split("_"))
    assert words[0] != words[-1]


def test_every_row_of_a_long_table_can_be_found_reached_and_printed(tmp_path):
    entries = [Entry(f"/gone/{row}.png", f"c{row // 2:03}") for row in range(500)]
    write_run_report(Run(write_run(tmp_path, entries, [answer(e.label, "c000") for e in entries])))
    with opened(tmp_path / "report.html") as page:
        frame, last = page.locator(".scroll"), page.locator("#classes tr", has_text="c249")
        assert not last.is_visible()
        page.get_by_role("searchbox").fill("c249")
        assert last.is_visible()
        page.get_by_role("searchbox").fill("")
        page.emulate_media(media="print")
        assert page.locator("#classes tbody tr:visible").count() == 250
        assert frame.evaluate("frame => frame.scrollHeight - frame.clientHeight") == 0
        page.emulate_media(media="screen")
        frame.evaluate("frame => frame.scrollTo(0, frame.scrollHeight)")
        last.click()
        assert page.get_by_role("dialog", name="c249").is_visible()


def test_pictures_keep_to_their_budget_and_may_be_gone(tmp_path):
    paths = [str(tmp_path / f"{number}.png") for number in range(10)]
    noise = np.random.default_rng(0).integers(0, 256, (200, 200, 3), np.uint8)
    for path in paths[1:]:
        Image.fromarray(noise).save(path)
    made = thumbnails(paths, 160, 25_000)
    assert list(made) == paths[1:]
    assert 12_000 < sum(map(len, made.values())) <= 25_000
