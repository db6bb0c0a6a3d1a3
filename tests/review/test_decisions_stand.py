"""No key that accepts guesses overwrites what a person has decided, and undo can be redone."""

import pytest
from playwright.sync_api import expect
from review_browsing import answer, go_to, press, reviewing, screen


def decide_two(page):
    """Relabel the first image and leave out the second."""
    under = screen(page)
    first, second = list(under)[:2]
    answer(page, "l", other := "bee" if under[first] != "bee" else "ant")
    press(page, "x")
    return under, {first: other, second: ""}


@pytest.mark.parametrize("keys", ["Control+a Enter", "g Enter", "Control+a a", "g o", "f Enter"])
def test_accepting_leaves_decisions_alone(site, keys):
    with site.served(), reviewing(site) as page:
        under, decided = decide_two(page)
        go_to(page, next(iter(decided)))
        press(page, *keys.split())
        assert decided.items() <= site.saved().items()
        if keys.startswith("Control"):
            assert site.saved() == under | decided
            press(page, "Control+a", "Enter")
            assert site.saved() == under | decided


def test_redo_takes_the_undone_steps_again_until_something_else_is_decided(site):
    with site.served(), reviewing(site) as page:
        under, decided = decide_two(page)
        press(page, "Enter", "Control+z", "Control+z")
        assert site.saved() == dict([next(iter(decided.items()))])
        press(page, "Control+Shift+Z")
        assert site.saved() == decided
        press(page, "Control+y")
        assert site.saved() == under | decided
        press(page, "z", "x")
        before = site.saved()
        press(page, "Control+Shift+Z")
        expect(page.get_by_text("There is nothing to redo.")).to_be_visible()
        assert site.saved() == before
