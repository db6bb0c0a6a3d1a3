"""What a hurried person does in a real browser loses no label, and the page says nothing false."""

import errno
import re
import shutil
import socket

import numpy as np
from helpers import picture
from playwright.sync_api import expect
from review_browsing import SERVER_AWAY, answer, go_to, press, reviewing, screen, settle

from tailwise.labelling.picking import Bursts
from tailwise.review_page import serving

CUT_OFF = """(nodes) => nodes.filter((node) => node.scrollHeight > node.clientHeight
    || node.scrollWidth > node.clientWidth).map((node) => node.textContent)"""


def captions(page):
    return page.locator(".card figcaption")


def test_skipping_keeps_a_label_and_one_taken_back_stays_so(site):
    with site.served():
        for item in site.items("suggested")[:4]:
            site.label(item, "bee")
        saved = site.saved()
        with reviewing(site) as page:
            press(page, "6", "s", "Control+a", "s")
            assert site.saved() == saved
            go_to(page, name := next(iter(screen(page))))
            press(page, "Backspace")
            expect(captions(page).first).to_have_text("Taken back")
            press(page, "Enter")
            del saved[name]
            assert site.saved() == saved


def test_a_tab_undoes_only_its_own_labels_and_shows_the_others(site):
    deaf = {"expected_errors": ["ERR_FAILED"]}
    with site.served(), reviewing(site) as first, reviewing(site, **deaf) as second:
        shown = screen(first)
        # It hears nothing of the first tab before its own Enter.
        second.route("**/api/state", lambda route: route.abort())
        press(first, "Enter", "6")
        press(second, "Enter", "z")
        assert site.saved() == shown
        expect(second.locator("#news")).to_contain_text("another tab decided")

        name = next(iter(screen(first)))
        go_to(second, name)
        press(second, "Backspace")
        expect(captions(first).first).to_have_text("Taken back")


def test_a_typed_name_or_a_double_click_labels_what_was_meant(site):
    with site.served(), reviewing(site) as page:
        answer(page, "4", "ant")
        names = list(screen(page))
        answer(page, "l", "antlion")
        answer(page, "l", "ca")
        page.get_by_role("button", name="Leave out").dblclick()
        settle(page)
        assert site.saved() == dict(zip(names, ["antlion", "cat", ""], strict=False))

        press(page, "3")
        assert "%" not in "".join(captions(page).all_inner_texts())
        go_to(page, next(name for name in screen(page) if "newt" in name))
        answer(page, "n", "newt")
        press(page, "m")
        assert set(screen(page).values()) == {"newt"}


def test_a_correction_is_taken_back_after_retraining_and_a_restart(site):
    with site.served(pool=False):
        wrong = site.items("doubtful")[0]
        site.label(wrong, "bee")
        site.label(dropped := site.items("members", name="cat")[0], "")
    site.retrain()
    with site.served(pool=False), reviewing(site, empty=True) as page:
        press(page, "r")
        expect(page.locator("#training tr", has_text="bee")).to_contain_text("14 → 15")
        expect(page.locator("#training")).to_contain_text("Recall is the share")
        page.get_by_role("button", name="Go back").click()
        expect(page.locator("#training tr", has_text="bee")).to_contain_text("15 → 14")
        assert site.learnt() == {}
        page.get_by_role("button", name="Return to the newer model").click()
        expect(page.locator("#training tr", has_text="bee")).to_contain_text("14 → 15")

        press(page, "Escape", "6")
        assert screen(page) == {"wrong.png": "bee", dropped["name"]: "Left out"}
        press(page, "Control+a", "Backspace")
        expect(captions(page)).to_have_text(["Back to cat", "Back to ant"])
        expect(page.locator("#retrain")).to_contain_text("2 changes")
        site.retrain()
        assert site.learnt() == {}
        press(page, "2")
        assert screen(page)["wrong.png"] == "ant"


def test_labels_outlast_their_pool(site, tmp_path, tmp_path_factory):
    site.pool = shutil.copytree(site.pool, tmp_path / "card")
    with site.served():
        items = site.items("class", name="cat")[:3]
        for item in items:
            site.label(item, "cat")
    (site.pool / items[0]["name"]).unlink()
    with site.served(pool=False), reviewing(site) as page:
        press(page, "6")
        assert screen(page) == {item["name"]: "cat" for item in items[1:]}
        expect(page.locator("#saving")).to_have_text("✓ 3 labels saved, 1 image missing")
        expect(page.locator("#retrain")).to_contain_text("2 changes")

    # Too far away for anything but the page's reading of the pool to find it.
    site.pool = site.pool.rename(tmp_path_factory.mktemp("disk") / "sorted")
    with site.served():
        assert len(site.items("mine")) == 2
    site.retrain()
    assert site.learnt() == {item["name"]: "cat" for item in items[1:]}


def test_a_false_burst_neither_shares_a_label_nor_hides_images(site, tmp_path, monkeypatch):
    (pool := tmp_path / "on black").mkdir()
    for number, label in enumerate(["ant", "ant", "bee", "bee", "cat"]):
        picture(label, np.random.default_rng(100 + number), noise=25).save(
            pool / f"{number}-{label}.png"
        )
    site.pool, find = pool, Bursts.__init__

    def link_the_pool(self, collection, labels):
        find(self, collection, labels)
        known = int((collection.given(len(labels))[1] >= 0).sum())
        self.numbers[known:] = known
        self._given[known:], self._sizes = True, np.bincount(self.numbers)
        self.unspent[known:] = (labels[known:] == -1).all()

    monkeypatch.setattr(Bursts, "__init__", link_the_pool)
    with site.served(), reviewing(site) as page:
        ((_, label),) = screen(page).items()
        press(page, "f")
        expect(page.locator("#viewer .frames img")).to_have_count(5)
        press(page, "b", "Escape", "Enter")
        truth = {file.name: file.stem[2:] for file in pool.iterdir()}
        assert site.saved() == {name: label for name in truth if truth[name] == label}
        assert screen(page) | site.saved() == truth
        press(page, "Shift+Enter")
        expect(page.locator("#empty")).to_contain_text(f"Still unlabelled: {5 - len(site.saved())}")


def test_an_old_tab_saves_after_a_restart_when_the_usual_port_was_busy(site, monkeypatch):
    busy = socket.create_server(("127.0.0.1", 0))
    monkeypatch.setattr(serving, "USUAL_PORT", busy.getsockname()[1])
    (server := site.served(port=None)).__enter__()
    with reviewing(site, expected_errors=SERVER_AWAY) as page:
        (name, label), *_ = screen(page).items()
        old_link = site.link
        server.__exit__(None, None, None)
        busy.close()
        page.keyboard.press("a")
        expect(page.locator("#saving")).to_have_text("1 label not saved")
        with site.served(port=None):
            (other := page.context.new_page()).goto(old_link)
            expect(other.locator("h1")).to_have_text("This link has expired")
            other.goto(site.link)
            expect(page.locator("#saving")).to_have_text("✓ 1 label saved")
            assert site.saved() == {name: label}
            page.reload()
            expect(page.locator("#saving")).to_have_text("✓ 1 label saved")


def test_a_full_disk_loses_nothing(site, monkeypatch):
    def write_half(source, file, columns, rows):
        file.write_text(",".join(columns))
        raise OSError(errno.ENOSPC, "No space left on device")

    with site.served(), reviewing(site, expected_errors=["503"]) as page:
        shown = screen(page)
        press(page, "a")
        before = site.labels.read_bytes()
        with monkeypatch.context() as patch:
            patch.setattr("tailwise.collection.labels.labels_file.copy_csv", write_half)
            page.keyboard.press("Enter")
            expect(page.locator("#fault")).to_contain_text("Not saved. No space left on device")
            expect(captions(page).last).to_have_text("Not saved")
            assert site.labels.read_bytes() == before
        expect(page.locator("#fault")).to_be_hidden()
        assert site.saved() == shown
    assert not list(site.labels.parent.glob("*.partial"))


def test_a_phone_shows_whole_captions_and_needs_no_keys(site):
    long_name = "great_crested_flamingo_head"
    with site.served():
        for item in site.items("class", name="bee")[:3]:
            site.label(item, long_name)
        with reviewing(site, width=390, height=760, has_touch=True, is_mobile=True) as page:
            for queue in ("Suggested", "Doubtful labels", "Possible new classes", "Your labels"):
                page.get_by_role("button", name=queue).tap()
                settle(page)
                assert captions(page).evaluate_all(CUT_OFF) == []
                assert not re.search("[Pp]ress|Enter", page.locator("body").inner_text())
            expect(captions(page).first).to_contain_text(long_name)
            assert page.locator("kbd:visible").count() == 0
            assert (
                min(b.bounding_box()["height"] for b in page.locator("button:visible").all()) >= 32
            )
            page.get_by_role("button", name="Take back").tap()
            settle(page)
            assert len(site.saved()) == 2
