"""Using the review page by keyboard, in Chromium."""

from contextlib import contextmanager

from browser import opened
from playwright.sync_api import expect

expect.set_options(timeout=60_000)  # a loaded machine is slow, and success does not wait

SETTLED = """() => document.querySelector("#board").ariaBusy === "false"
    && document.querySelector("#saving").dataset.status === "saved"
    && [...document.images].every((image) => image.complete)"""
SCREEN = """(cards) => cards.map((card) => [card.dataset.name, card.parentNode.ariaLabel])"""
SERVER_AWAY = ["ERR_CONNECTION", "ERR_SOCKET", "ERR_EMPTY_RESPONSE", "403"]


def settle(page):
    page.wait_for_function(SETTLED)


@contextmanager
def reviewing(site, empty=False, **more):
    with opened(site.link, **more) as page:
        expect(page.locator("#empty" if empty else ".card").first).to_be_visible()
        settle(page)
        yield page


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
        settle(page)


def answer(page, key, typed):
    """Open the type-ahead, and take its first offer."""
    page.keyboard.press(key)
    page.keyboard.type(typed)
    press(page, "Enter")


def screen(page):
    """The class that each image is under, by file name."""
    return dict(page.locator(".card").evaluate_all(SCREEN))


def go_to(page, name):
    names = list(screen(page))
    steps = names.index(name) - names.index(page.locator(".cursor").get_attribute("data-name"))
    press(page, *["ArrowRight" if steps > 0 else "ArrowLeft"] * abs(steps))
