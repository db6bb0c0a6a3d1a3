"""A pile that nobody has sorted, from its first labels to a trained run."""

import re
import shutil
import threading
import time
from contextlib import contextmanager

import numpy as np
import pytest
from helpers import QUICK, picture, read_rows
from playwright.sync_api import expect
from review_browsing import answer, go_to, press, reviewing, screen, settle
from review_site import Site

import tailwise
from tailwise.collection.labels.fair_sample import DRAWN
from tailwise.commands.review import served
from tailwise.config import DataOptions
from tailwise.data.tables.spreadsheet import write_csv
from tailwise.labelling.pool_reader import PoolReader
from tailwise.labelling.project import Project

KINDS = {"ant": 150, "bee": 50, "cat": 25, "dog": 12, "elk": 4}


class Pile(Site):
    def __init__(self, home):
        self.pool, self.run = home / "photos", home / "photos-run"
        self.labels, self.recipe = home / "photos-run-labels.csv", home / "quick.toml"
        self.pool.mkdir()
        self.recipe.write_text("".join(f"{name} = {value!r}\n" for name, value in QUICK.items()))
        random = np.random.default_rng(0)
        kinds = random.permutation([kind for kind, count in KINDS.items() for _ in range(count)])
        for number, kind in enumerate(kinds):
            picture(kind, random, noise=22).save(self.pool / f"{number}-{kind}.png")

    @contextmanager
    def served(self):
        project = Project.open(self.pool, None, DataOptions(), recipe=self.recipe)
        with served(project, None, 0, "cpu") as (self.link, _):
            self.until(lambda state: not state["pool"]["reading"])
            yield self

    def classes(self):
        return {one["name"]: one["count"] for one in self.ask("state")["classes"]}


@pytest.fixture
def pile(tmp_path):
    return Pile(tmp_path)


def kind_of(path):
    return path.rpartition("-")[2].removesuffix(".png")


def rename(page, old, new):
    page.keyboard.press("c")
    page.keyboard.type(old)
    page.keyboard.press("Enter")
    page.keyboard.type(new)
    page.keyboard.press("Enter")
    expect(page.locator("#classes")).not_to_contain_text(old)
    settle(page)


def test_from_a_bare_folder_to_a_run_through_a_rename_and_a_merge(pile):
    with pile.served(), reviewing(pile) as page:
        expect(page.locator("#heading h2")).to_have_text("Clusters")
        for _ in range(150):
            if not (open_cards := page.locator(".card[data-standing=open]")).count():
                if not screen(page):
                    break
                press(page, "Enter")
                continue
            name = open_cards.first.get_attribute("data-name")
            go_to(page, name)
            is_cluster = screen(page)[name].startswith("Like ")
            if is_cluster and any(not group.startswith("Like ") for group in screen(page).values()):
                press(page, "g")
            answer(
                page,
                "l"
                if page.locator("[aria-selected=true].card").count() or not is_cluster
                else "Enter",
                kind_of(name),
            )
        saved = pile.saved()
        assert set(saved.values()) == set(KINDS)
        assert all(kind_of(name) == label for name, label in saved.items())

        press(page, "1")
        rename(page, "ant", "Ant")
        rename(page, "dog", "cat")
        assert not {"ant", "dog"} & set(screen(page).values())
        press(page, "r", "Enter")
        expect(page.locator("#retrain")).to_have_attribute("data-phase", "done", timeout=300_000)
        press(page, "r")
        expect(page.locator("#training")).to_contain_text("The first model knows 4 classes")
    now = {name: {"ant": "Ant", "dog": "cat"}.get(label, label) for name, label in saved.items()}
    assert pile.learnt() == now
    assert sum(bool(row["drawn"]) for row in read_rows(pile.run / "manifest.csv")) > 5

    with pile.served():  # the next day
        state = pile.ask("state")
        assert (bool(state["model"]), state["labelled"], state["untrained"]) == (True, len(now), 0)
        assert not {item["name"] for item in pile.items("suggested")} & now.keys()
        pile.ask("rename", **{"from": "dog", "to": None})
        assert pile.classes()["dog"] == [*saved.values()].count("dog")


def test_a_table_of_suggestions_finds_every_class_and_trains_a_fair_run(pile, tmp_path):
    (labels := tmp_path / "labels").mkdir()

    def label(number, *arguments, **options):
        table = labels / f"round-{number}.csv"
        tailwise.suggest(*arguments, out=table, **options)
        rows = [row | {"label": kind_of(row["path"])} for row in read_rows(table)]
        write_csv(table, [*rows[0]], [*rows[:-1], rows[-1] | {"label": ""}])
        return rows[:-1]

    first = label(1, pile.pool, count=12, recipe=pile.recipe)
    assert {row["label"] for row in first} == set(KINDS)  # chance would miss the elk 4 times in 5
    tailwise.train(labels / "round-1.csv", tmp_path / "once", **QUICK)
    tailwise.train(labels, run := tmp_path / "run", **QUICK)
    second = label(2, run, pile.pool, count=130)
    metrics = tailwise.train(labels, run, overwrite=True, **QUICK)

    rows = read_rows(run / "manifest.csv")
    assert len(rows) == len(first) + len(second) == len({row["path"] for row in rows})
    # The fair sample is all of the pile up to some place in a random order.
    drawn = {row["digest"] for row in rows if row["drawn"]}
    assert metrics["labels"]["drawn"] == len(drawn) > sum(r["why"] == DRAWN for r in second) > 15
    everything = tailwise.suggest(pile.pool, out=tmp_path / "a.csv", count=999, recipe=pile.recipe)
    assert drawn == set(sorted(row["digest"] for row in everything)[: len(drawn)])
    model = tailwise.load(run).model
    fair, chosen = (counts[0] / sum(counts) for counts in (model.mix, model.counts))
    true = KINDS["ant"] / sum(KINDS.values())
    assert abs(fair - true) < abs(chosen - true)


def test_one_class_or_none_breaks_no_queue(pile):
    with pile.served():
        for labelled in (False, True):
            (item, *_) = pile.items("clusters")
            for kind in ("suggested", "doubtful", "new", "mine", "names"):
                assert all(not one["guesses"] for one in pile.items(kind))
            alike = pile.items("like", like=[item["id"]], label=None)[:3]
            assert {kind_of(one["name"]) for one in alike} == {kind_of(item["name"])}
            assert pile.ask("about", id=item["id"])["burst"]
            assert b"no model yet" in pile.post("queue", kind="check")[1]
            assert pile.ask("state")["labelled"] == labelled
            pile.label(item, kind_of(item["name"]))
        assert (
            pile.post("labels", changes=[{"id": item["id"], "label": "#N/A", "was": None}])[0]
            == 400
        )


def test_the_page_follows_folders_that_were_merged(site, tmp_path):
    site.data = shutil.copytree(site.data, tmp_path / "data")
    site.labels.write_text("path,label\n")
    site.retrain()
    with site.served():
        site.label(site.items("class", name="cat")[0], "cat")
        for file in [*site.data.glob("*/cat/*")]:
            file.rename(file.parents[1] / "bee" / f"was-cat-{file.name}")
        site.retrain()
        outcome = site.until(lambda state: "cat" not in str(state["classes"]))["training"][
            "outcome"
        ]
        assert [item["saved"] for item in site.items("mine")] == ["bee"]
        guesses = {g["name"] for item in site.items("suggested") for g in item["guesses"]}
        assert guesses >= {"ant", "bee"}
        assert "cat" not in guesses
        (moved, *_) = (one for one in site.items("members", name="bee") if "was-" in one["name"])
        assert site.request(f"/{site.token}/image/{moved['id']}")[0] == 200
    assert "within noise" in outcome["verdict"]
    assert all(one["verdict"] != "better" for one in outcome["classes"])


def test_the_doubtful_queue_holds_what_the_run_doubts(site):
    sure = site.take_an_ant_for_a_cat()
    with site.served():
        doubts = {item["path"]: item["rival"] for item in site.items("doubtful")}
    assert doubts[sure["path"]] == "cat"


def test_the_picker_forgets_a_slip_and_keeps_its_clicks_to_itself(site):
    with site.served(), reviewing(site) as page:
        answer(page, "n", "zebar")
        press(page, "z", "l")
        expect(page.locator("#options")).to_contain_text("bee")
        expect(page.locator("#options")).not_to_contain_text("zebar")
        page.keyboard.type("#N/A")
        press(page, "Enter")
        expect(page.locator("#picker")).to_contain_text("takes #N/A for an error")
        page.locator("#picker input").fill("")
        page.locator("#options > div").nth(2).dblclick()
        settle(page)
        assert len(site.saved()) == 1
        expect(page.locator(".card[aria-selected=true], dialog[open]")).to_have_count(0)


def test_a_server_that_hangs_gets_the_red_bar(site, monkeypatch):
    from tailwise.review_page.retraining import Retraining

    state, released = Retraining.state, threading.Event()
    with site.served(), reviewing(site) as page:
        monkeypatch.setattr(Retraining, "state", lambda self: released.wait(120) and state(self))
        expect(page.locator("#fault")).to_contain_text("is not answering")
        released.set()
        expect(page.locator("#fault")).to_be_hidden()


def test_names_and_words_find_images_but_label_none(hub, tmp_path):
    from PIL import Image, ImageDraw

    hub("google/siglip2-base-patch16-224")
    pile, random = Pile(tmp_path), np.random.default_rng(0)
    shutil.rmtree(pile.pool)
    pile.pool.mkdir()
    for number, colour in enumerate(["red", "blue", "green"] * 4):
        image, (x, y) = Image.new("RGB", (96, 96), "white"), random.integers(0, 40, 2).tolist()
        ImageDraw.Draw(image).ellipse([x, y, x + 50, y + 50], colour)
        image.save(pile.pool / f"{number}-{colour}.png")
    names = ["red circle", "blue circle"]
    rows = tailwise.suggest(
        pile.pool, out=tmp_path / "t.csv", count=4, classes=names, recipe=pile.recipe
    )
    assert [f"{kind_of(row['path'])} circle" for row in rows[:2]] == names
    assert [(row["suggested"], row["label"]) for row in rows[:2]] == [(name, "") for name in names]

    with pile.served(), reviewing(pile) as page:
        assert not pile.ask("state")["search"]["started"]
        page.keyboard.press("/")
        expect(page.locator("#search")).to_contain_text("1.5 GB")
        page.keyboard.type("a green circle")
        page.keyboard.press("Enter")
        expect(page.locator("#heading h2")).to_have_text("Search")
        expect(page.locator(".card").first).to_have_attribute(
            "title", re.compile("green.png"), timeout=300_000
        )
    assert not pile.saved()


def test_copies_in_a_pile_are_one_image(pile, tmp_path):
    for file in [*pile.pool.iterdir()]:
        shutil.copy(file, file.with_name(f"copy of {file.name}"))
    rows = tailwise.suggest(pile.pool, out=tmp_path / "a.csv", count=999, recipe=pile.recipe)
    assert len(rows) == len({row["digest"] for row in rows}) == sum(KINDS.values())


@pytest.mark.parametrize(("images", "copies"), [(1, 3), (2, 1), (30, 1)])
def test_every_image_can_be_reached_while_there_is_only_one_class(pile, images, copies):
    files = sorted(pile.pool.iterdir())
    for file in files[images:]:
        file.unlink()
    for number in range(1, copies):
        shutil.copy(files[0], pile.pool / f"copy-{number}.png")
    with pile.served():
        while items := pile.items("clusters"):
            pile.label(items[0], "empty")
        assert pile.classes() == {"empty": images}


def test_the_link_waits_for_the_first_images(pile, monkeypatch):
    read = PoolReader.read
    monkeypatch.setattr("tailwise.commands.review._SECONDS_FOR_POOL", 0)
    monkeypatch.setattr(PoolReader, "read", lambda self, stop: time.sleep(1) or read(self))
    project = Project.open(pile.pool, None, DataOptions(), recipe=pile.recipe)
    with served(project, None, 0, "cpu") as (pile.link, _):
        assert pile.items("clusters")


def test_a_run_whose_pile_has_moved_says_how_to_find_it(pile):
    with pile.served():
        for item in pile.items("clusters")[:12]:
            pile.label(item, kind_of(item["name"]))
    tailwise.train(pile.labels, pile.run, report=False, **QUICK)
    moved = pile.pool.rename(pile.pool.with_name("moved"))
    with pytest.raises(tailwise.TailwiseError, match="THEIR_FOLDER"):
        tailwise.review(pile.run, browser=False, wait=False, port=0)
    with served(Project.open(pile.run, moved, DataOptions()), None, 0, "cpu") as (pile.link, _):
        pile.until(lambda state: not state["pool"]["reading"])
        assert len(pile.items("mine")) == 12
