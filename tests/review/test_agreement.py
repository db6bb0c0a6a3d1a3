"""Whatever is done in whatever order, the page, the labels file and the next training agree."""

import random
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import pytest
from helpers import QUICK, read_rows
from review_site import MARKUP

from tailwise.training.preparing import read

STEPS = 45
LABELS = ["ant", "bee", "cat", "yak", MARKUP, "", None, None]


class Tab:
    """Believes what it last heard, which the other tab may have changed since."""

    def __init__(self):
        self.believed, self.history = {}, []


class Project:
    """The real server beside a plain model of what has been decided, by path."""

    def __init__(self, site, seed):
        self.site, self.random, self.server = site, random.Random(seed), ExitStack()
        self.given = {str(file): file.parent.name for file in site.data.glob("train/*/*.png")}
        self.tested = {str(file): file.parent.name for file in site.data.glob("test/*/*.png")}
        self.renamed = 0
        self.decided, self.tabs, self.has_pool = {}, [Tab(), Tab()], True
        self.server.enter_context(site.served())
        kinds = [site.items("members", name=name)[:2] for name in ("ant", "cat")]
        items = [*kinds[0], *kinds[1], *site.items("suggested")[:4]]
        self.ids = {item["path"]: item["id"] for item in items}
        assert len({item["name"] for item in items}) == len(items)

    def label(self):
        tab, label = self.random.choice(self.tabs), self.random.choice(LABELS)
        paths = self.random.sample(self.reachable(), 2)
        tab.history.append(
            self.send(tab, [(path, label, tab.believed.get(path)) for path in paths])
        )

    def undo(self):
        if (tab := self.random.choice(self.tabs)).history:
            step = [change for change in tab.history.pop() if change[0] in self.reachable()]
            self.send(tab, [(path, was, label) for path, label, was in step])

    def rename(self):
        """To a new name, to the same in other letters, or to that of another class."""
        classes = sorted(set(self.expected().values()))
        old = self.random.choice(classes)
        others = classes if len(classes) > 3 else []
        new = self.random.choice([old.swapcase(), "gnu", *others])
        if len({*classes} - {old} | {new}) < 3:
            return
        self.site.ask("rename", **{"from": old, "to": new})
        for labels in (self.given, self.decided, self.tested):
            labels |= {path: new for path, label in labels.items() if label == old}
        self.renamed += old != new

    def retrain(self):
        if self.site.labels.exists():
            self.site.retrain()
            assert self.trained() == self.expected()

    def go_back(self):
        if outcome := self.site.ask("state")["training"]["outcome"]:
            earlier = (self.site.run / "previous-run/manifest.csv").read_bytes()
            for _ in "twice":
                self.site.ask("revert", **{"from": outcome["id"]})
            assert (self.site.run / "manifest.csv").read_bytes() == earlier

    def restart(self):
        outcome = self.site.ask("state")["training"]["outcome"]
        self.server.close()
        self.has_pool = self.random.random() < 0.5
        self.server.enter_context(self.site.served(pool=self.has_pool))
        assert self.site.ask("state")["training"]["outcome"] == outcome

    def reachable(self):
        return [p for p in self.ids if self.has_pool or p in self.given or p in self.decided]

    def send(self, tab, changes):
        """Returns those that took effect."""
        sent = [{"id": self.ids[path], "label": label, "was": was} for path, label, was in changes]
        due = [self.decided.get(path) == was != label for path, label, was in changes]
        assert self.site.ask("labels", changes=sent)["applied"] == due
        applied = [change for change, is_due in zip(changes, due, strict=True) if is_due]
        self.decided |= {path: label for path, label, _ in applied}
        self.decided = {path: label for path, label in self.decided.items() if label is not None}
        tab.believed = dict(self.decided)
        return applied

    def expected(self):
        return {path: label for path, label in (self.given | self.decided).items() if label}

    def trained(self, split="train"):
        rows = read_rows(self.site.run / "manifest.csv")
        return {r["path"]: r["label"] for r in rows if (r["status"], r["split"]) == ("ok", split)}

    def check(self):
        site, expected, trained = self.site, self.expected(), self.trained()
        assert site.saved() == {Path(path).name: label for path, label in self.decided.items()}
        if site.labels.exists():
            setup = read(site.data, site.run, QUICK | {"labels": str(site.labels)}, False, None)
            assert {entry.path: entry.label for entry in setup.manifest.used("train")} == expected
            tests = (entry for entry in setup.manifest.entries if entry.split == "test")
            assert {entry.path: entry.label for entry in tests} == self.tested

        ids = {self.ids[path]: self.decided.get(path) for path in self.reachable()}
        state = site.ask("state", watched=list(ids))
        assert state["saved"] == ids
        assert (state["labelled"], state["lost"], state["unlisted"]) == (len(self.decided), 0, 0)
        assert {one["name"]: one["count"] for one in state["classes"]} == Counter(expected.values())
        now, learnt = expected | self.tested, trained | self.trained("test")
        assert state["untrained"] == sum(now.get(p) != learnt.get(p) for p in now | learnt)
        assert {item["path"]: item["saved"] for item in site.items("mine")} == self.decided
        for name in ("ant", "cat", "gnu"):
            shown = {item["path"] for item in site.items("members", name=name)}
            if not (unchecked := {p for p in expected if expected[p] == name} - {*self.decided}):
                unchecked = {p for p in expected if expected[p] == name}
            assert shown == unchecked


@pytest.mark.parametrize("seed", [0, 1])
def test_the_page_the_file_and_the_next_training_agree(site, seed):
    project = Project(site, seed)
    actions = [project.label, project.undo, project.retrain, project.go_back, project.restart]
    actions.append(project.rename)
    with project.server:
        for action in project.random.choices(actions, [8, 4, 2, 1, 3, 3], k=STEPS):
            action()
            project.check()
    assert project.renamed
