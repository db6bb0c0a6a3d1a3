"""Take the README's pictures of the demo's report and review page. Needs Chromium.

Wrong proposals are corrected from Fashion-MNIST's own labels, in a file that is then discarded.
"""

import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from benchmarks.fashion import pool
from tailwise.commands.review import served
from tailwise.config import DataOptions
from tailwise.data.demo_images import pool_folder
from tailwise.labelling.project import Project

DOCS = Path(__file__).parents[1] / "docs"
# The commands name the run and its data by absolute paths, of which the picture keeps the ends.
SHORTEN = r"""commands => commands.forEach(command => {
    command.textContent = command.textContent.replace(/ \/\S*?\/(?=(tailwise-)?demo\b)/g, " ");
})"""
SCREEN = "(cards) => cards.map((card) => [card.dataset.name, card.parentNode.ariaLabel])"
SETTLED = """() => document.querySelector("#board").ariaBusy === "false"
    && document.querySelector("#saving").dataset.status === "saved"
    && [...document.images].every((image) => image.complete)"""


def take_report(browser, run):
    page = browser.new_page(viewport={"width": 1000, "height": 900})
    page.goto((run / "report.html").absolute().as_uri())
    page.locator(".steps code").evaluate_all(SHORTEN)
    chart = page.locator("#needy figure svg").bounding_box()
    page.set_viewport_size({"width": 1000, "height": round(chart["y"] + chart["height"])})
    page.screenshot(path=DOCS / "report.png")


def take_review(browser, link):
    page, truth = browser.new_page(viewport={"width": 1280, "height": 720}), pool()
    page.goto(link)
    page.get_by_text("The pool has").wait_for(timeout=600_000)
    page.reload()  # so that the first screen is chosen from the whole pool
    page.wait_for_function(SETTLED)
    for place, (name, proposed) in enumerate(page.locator(".card").evaluate_all(SCREEN)):
        if (label := truth[name][1]) != proposed:
            page.locator(".card").nth(place).click()
            page.keyboard.type(f"l{label}\n")
    page.wait_for_function(SETTLED)
    page.screenshot(path=DOCS / "review.png")


def main(run: Path = Path("tailwise-demo")):
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        take_report(browser, run)
        copy = shutil.copytree(run, Path(scratch, run.name))  # a run notes where its labels are
        with served(Project.open(copy, pool_folder(), DataOptions()), None, 0, "auto") as (link, _):
            take_review(browser, link)
