"""The README's picture: the top of the demo's report. Needs Chromium.

python benchmarks/screenshot.py tailwise-demo
"""

import shutil
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

# The commands name the run and its data by absolute paths, of which the picture keeps the ends.
SHORTEN = r"""commands => commands.forEach(command => {
    command.textContent = command.textContent.replace(/ \/\S*?\/(?=(tailwise-)?demo\b)/g, " ");
})"""

with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 1000, "height": 900})
    page.goto(Path(sys.argv[1], "report.html").absolute().as_uri())
    page.locator(".steps code").evaluate_all(SHORTEN)
    chart = page.locator("#needy figure svg").bounding_box()
    page.set_viewport_size({"width": 1000, "height": round(chart["y"] + chart["height"])})
    page.screenshot(path=Path(__file__).parents[1] / "docs/report.png")
