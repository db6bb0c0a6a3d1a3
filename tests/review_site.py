"""A run with a pool, and the review page's real server in a thread of the test's own process."""

import http.client
import json
import shutil
import time
from contextlib import contextmanager
from functools import cache
from urllib.parse import parse_qs, urlsplit

import numpy as np
from helpers import QUICK, picture, read_rows, write_folder
from shortcuts import train_only

from tailwise.commands.review import served
from tailwise.config import DataOptions
from tailwise.data.tables.spreadsheet import write_csv
from tailwise.labelling.project import Project

MARKUP = "<img src=x onerror=alert(1)>"
CLASSES = {"ant": 40, "bee": 14, "cat": 6, MARKUP: 5}
POOL = {"ant": 24, "bee": 24, "cat": 24, MARKUP: 24, "newt": 30}
LOOK = {"noise": 35}


@cache
def _original(base):
    """A pool file's name says its class. One ant is really a bee, and one cat has three frames."""
    root, random = base / "review", np.random.default_rng(5)
    write_folder(root / "data/train", CLASSES, **LOOK)
    write_folder(root / "data/test", dict.fromkeys(CLASSES, 4), seed=1, **LOOK)
    picture("bee", random, **LOOK).save(root / "data/train/ant/wrong.png")
    (root / "pool").mkdir()
    for label, count in POOL.items():
        for number in range(count):
            picture(label, random, **LOOK).save(root / f"pool/{number}-{label}.png")
    frame = picture("cat", random, **LOOK)
    for number in range(3):
        frame.putpixel((0, 0), (number, 0, 0))
        frame.save(root / f"pool/cat-burst{number}.png")
    shutil.copy(root / "data/test/cat/1-0.png", root / "pool/cat-tested.png")
    (root / "pool/broken.png").write_text("no image")
    train_only(root / "data", root / "run", **QUICK)
    return root


class Site:
    """A test's own copy of the run. DATA and the pool are shared, so do not change them."""

    def __init__(self, tmp_path, tmp_path_factory):
        root = _original(tmp_path_factory.getbasetemp())
        self.data, self.pool = root / "data", root / "pool"
        self.run = shutil.copytree(root / "run", tmp_path / "run")
        self.labels, self.link = tmp_path / "run-labels.csv", ""

    @contextmanager
    def served(self, pool=True, labels=None, port=0, wait=True, gap=None):
        images = self.pool if pool else None
        project = Project.open(self.run, images, DataOptions())
        with served(project, labels, port, "cpu", gap) as (link, _):
            self.link = link
            if pool and wait:
                self.until(lambda state: not state["pool"]["reading"])
            yield self

    @property
    def port(self):
        return urlsplit(self.link).port

    @property
    def token(self):
        return parse_qs(urlsplit(self.link).query)["token"][0]

    def request(self, path, body=None, **headers):
        """Always to our own server, whatever the headers say."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)
        try:
            connection.request("GET" if body is None else "POST", path, body, headers)
            response = connection.getresponse()
            return response.status, response.read()
        finally:
            connection.close()

    def post(self, name, /, **asked):
        return self.request(f"/{self.token}/api/{name}", json.dumps(asked))

    def ask(self, name, /, **asked):
        status, answer = self.request(f"/{self.token}/api/{name}", json.dumps(asked))
        assert status == 200, answer
        return json.loads(answer)

    def items(self, kind, **more):
        groups = self.ask("queue", kind=kind, **more)["groups"]
        return [item for group in groups for item in group["items"]]

    def label(self, item, label, was=None):
        return self.ask("labels", changes=[{"id": item["id"], "label": label, "was": was}])

    def take_an_ant_for_a_cat(self):
        """Make the run doubt one label, and return that row of its held-out answers."""
        rows = read_rows(self.run / "held_out.csv")
        sure = next(row for row in rows if row["label"] == row["predicted"] == "ant")
        sure |= {"predicted": "cat", "confidence": "0.99", "label_confidence": "0.001"}
        write_csv(self.run / "held_out.csv", [*sure], rows)
        return sure

    def retrain(self):
        """As a user would in another terminal."""
        train_only(self.data, self.run, labels=self.labels, overwrite=True, **QUICK)

    def learnt(self):
        """The labels that the run took from the labels file, by file name."""
        rows = read_rows(self.run / "manifest.csv")
        return {row["path"].rpartition("/")[2]: row["label"] for row in rows if row["origin"]}

    def until(self, holds):
        deadline = time.monotonic() + 600
        while not holds(state := self.ask("state")):
            assert time.monotonic() < deadline, state
            time.sleep(0.05)
        return state

    def saved(self):
        """The file's standing labels by file name, read without the product's help."""
        rows = read_rows(self.labels) if self.labels.exists() else []
        last = {}
        for row in rows:
            if row["action"] != "rename":
                last[row["path"].rpartition("/")[2]] = row
                continue
            for earlier in last.values():
                if earlier["label"] == row["old_name"]:
                    earlier["label"] = row["label"]
        return {name: row["label"] for name, row in last.items() if row["action"] != "undo"}
