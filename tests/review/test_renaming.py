"""An old name must not come back: from another tab, from the model's answers or from --classes."""

from review_browsing import press, reviewing, screen
from review_site import Site

from tailwise.commands.review import served
from tailwise.config import DataOptions
from tailwise.labelling.advisor import Pick
from tailwise.labelling.project import Project
from tailwise.review_page.searching import Searching


def rename(site: Site, old, new):
    return site.ask("rename", **{"from": old, "to": new})


def test_a_tab_that_missed_a_renaming_saves_the_new_name(site):
    with site.served(), reviewing(site) as page:
        page.route("**/api/state", lambda route: route.abort())  # so that it hears nothing
        cats = [name for name, group in screen(page).items() if group == "cat"]
        rename(site, "cat", "Cat")
        press(page, "Enter")
        assert {site.saved()[name] for name in cats} == {"Cat"}


def test_the_models_answers_are_renamed_only_by_what_it_has_not_learnt(site):
    def answer():
        site.ask("state")
        while not (items := site.items("check")):
            pass
        return {guess["name"] for item in items for guess in item["guesses"]} & {
            "cat",
            "Cat",
            "yak",
        }

    with site.served():
        rename(site, "cat", "Cat")
        assert answer() == {"Cat"}
        rename(site, "bee", "cat")
        site.retrain()
        assert answer() == {"Cat", "cat"}
        rename(site, "cat", "yak")
        assert answer() == {"Cat", "yak"}


def test_the_runs_doubts_follow_a_renaming(site):
    sure = site.take_an_ant_for_a_cat()
    with site.served():
        rename(site, "ant", "Ant")
        rename(site, "cat", "Cat")
        assert {item["path"]: item["rival"] for item in site.items("doubtful")}[
            sure["path"]
        ] == "Cat"


def test_the_queue_by_name_follows_a_renaming(site, monkeypatch):
    monkeypatch.setattr(Searching, "picks", lambda *_: [Pick(0, "cat", 0.0, "")])
    monkeypatch.setattr(Searching, "start", lambda _: None)
    project = Project.open(site.run, site.pool, DataOptions())
    with served(project, None, 0, "cpu", names=["cat"]) as (site.link, _):
        rename(site, "cat", "Cat")
        assert [group["label"] for group in site.ask("queue", kind="names")["groups"]] == ["Cat"]
