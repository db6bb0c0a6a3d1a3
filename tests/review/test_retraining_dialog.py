"""What the page says of a new model, and its way back to the one before."""

import pytest
from helpers import QUICK, write_folder
from playwright.sync_api import expect
from review_browsing import press, reviewing
from shortcuts import train_only
from specks import tiny_dinov2, write_specks

from tailwise.runs.run import Run


def test_going_back_works_after_a_training_was_stopped(site, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    with site.served():
        site.label(site.items("suggested")[0], "ant")
        site.retrain()
        monkeypatch.setattr("tailwise.training.steps.save", stop)
        with pytest.raises(KeyboardInterrupt):
            site.retrain()
        assert site.learnt()
        site.ask("revert", **{"from": site.ask("state")["training"]["outcome"]["id"]})
    assert not site.learnt()
    assert Run(site.run).newest_labels == site.labels


def cannot_link(*_):
    raise OSError("this disk has no hard links")


@pytest.mark.parametrize("has_links", [True, False])
def test_going_back_says_that_it_did_and_offers_the_way_forward(site, monkeypatch, has_links):
    if not has_links:
        monkeypatch.setattr("tailwise.runs.run_writing.os.link", cannot_link)
    with site.served(), reviewing(site) as page:
        for item in site.items("suggested")[:2]:
            site.label(item, "ant")
            site.retrain()
            expect(page.locator("#retrain")).to_contain_text("See what changed")
            press(page, "r")
            expect(page.locator("#training h2")).to_have_text("What changed")
            if len(site.learnt()) == 1:
                press(page, "Escape")
        expect(page.locator("#training")).not_to_contain_text("no better than chance")
        page.get_by_role("button", name="Go back to the model before").click()
        expect(page.locator("#training h2")).to_have_text("You went back to the earlier model")
        expect(page.get_by_role("button", name="Go back")).to_have_count(0)
        assert len(site.learnt()) == 1
        page.get_by_role("button", name="Return to the newer model").click()
        expect(page.locator("#training h2")).to_have_text("What changed")
        assert len(site.learnt()) == 2


def test_what_changed_says_when_a_model_is_no_better_than_chance(site, tmp_path):
    site.data = write_folder(tmp_path / "noise", {"ant": 20, "bee": 20}, noise=10_000)
    with site.served(), reviewing(site) as page:
        train_only(site.data, site.run, overwrite=True, **QUICK)
        expect(page.locator("#retrain")).to_contain_text("See what changed")
        press(page, "r")
        expect(page.locator("#training .chance")).to_contain_text("no better than chance")


def test_retraining_can_try_harder_where_that_applies(site, tmp_path):
    with site.served():
        assert not site.ask("state")["training"]["offers_thorough"]  # it has no backbone
    # With so few images, nothing is downloaded.
    write_specks(tmp_path / "few", [4] * 4, seed=0)
    write_specks(tmp_path / "pool", [1] * 4, seed=1)
    site.run, site.pool = tmp_path / "few-run", tmp_path / "pool"
    train_only(tmp_path / "few", site.run, **tiny_dinov2(tmp_path / "vit"))
    with site.served(), reviewing(site, width=390) as page:
        press(page, "Enter", "r")
        expect(page.locator("#training pre")).not_to_contain_text("--thorough")
        page.get_by_label("Try harder").check()
        expect(page.locator("#training pre")).to_contain_text("--thorough")
        page.locator("#training .primary").click()
        expect(page.locator("#retrain")).to_contain_text("See what changed", timeout=600_000)
        assert not site.ask("state")["training"]["offers_thorough"]
    assert Run(site.run).options.thorough
