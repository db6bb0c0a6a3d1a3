import io
import json
import shutil
import socket
import threading
import tomllib
from concurrent.futures import ThreadPoolExecutor

import pytest
import tomli_w
from faults import contents
from helpers import FIXTURES, read_rows
from PIL import Image

from tailwise import TailwiseError, console
from tailwise.commands import review
from tailwise.labelling import pool_reader as _pool
from tailwise.review_page import training_process
from tailwise.review_page.run_results import Results


def with_data(site, data):
    config = tomllib.loads((file := site.run / "resolved.toml").read_text())
    config["written"]["data"] = str(data)
    file.write_text(tomli_w.dumps(config))


def test_only_the_link_opens_anything(site):
    with site.served():
        item, token, own = site.items("suggested")[0], site.token, f"127.0.0.1:{site.port}"
        change = json.dumps({"changes": [{"id": item["id"], "label": "ant", "was": None}]})
        requests = [
            ("/?token={}", None),
            ("/{}/static/main.js", None),
            (f"/{{}}/image/{item['id']}", None),
            ("/{}/api/labels", change),
        ]
        foreign = [
            {"Host": f"example.test:{site.port}"},
            {"Host": "localhost.example.test"},
            {"Host": "example.test", "Origin": "http://example.test"},
            {"Origin": "http://example.test"},
            {"Origin": f"http://127.0.0.1:{site.port + 1}"},
            {"Origin": "null"},
        ]
        for path, body in requests:
            for wrong in ("", token[:-1], "%C3%A9"):
                assert site.request(path.format(wrong).replace("//", "/"), body)[0] == 403
            for headers in foreign:
                assert site.request(path.format(token), body, **headers)[0] == 403
        assert not site.labels.exists()
        for path, body in requests:
            for host in (own, "localhost:9000"):  # the second is the near end of a tunnel
                headers = {"Host": host, "Origin": f"http://{host}"}
                assert site.request(path.format(token), body, **headers)[0] == 200
        assert site.saved() == {item["name"]: "ant"}


def test_images_are_served_by_id_alone(site):
    with site.served():
        item = site.items("suggested")[0]
        _, sent = site.request(f"/{site.token}/image/{item['id']}")
        assert Image.open(io.BytesIO(sent)).tobytes() == Image.open(item["path"]).tobytes()
        tested = next(r for r in read_rows(site.run / "manifest.csv") if r["split"] == "test")
        for path in ("image/0", f"image/0-{tested['digest']}", "image/a.png", "static/../book.py"):
            assert site.request(f"/{site.token}/{path}")[0] == 404
        # After a restart the number may be another image's.
        assert site.request(f"/{site.token}/image/0-{item['id'].split('-')[1]}")[1] == sent
        offered = {item["name"] for item in site.items("class", name="cat")}
        assert any(name.endswith("-cat.png") for name in offered)
        assert "cat-tested.png" not in offered


def test_a_bad_request_saves_nothing(site):
    with site.served():
        good = {"id": site.items("suggested")[0]["id"], "label": "ant", "was": None}
        bad = [good | {"label": label} for label in (" ", "\u200b", 3, "x" * 2000, "a\0")]
        for change in [*bad, {"id": good["id"]}, good | {"id": 1}, None]:
            assert site.post("labels", changes=[good, change])[0] == 400
        assert site.post("labels", changes=[good, good | {"id": "1-2"}])[0] == 404
        assert site.post("labels", changes=[good], file="other-labels.csv")[0] == 409
        assert site.post("queue", kind="other")[0] == 400
        assert site.request(f"/{site.token}/api/labels", "[")[0] == 400
        assert not site.labels.exists()


def test_saves_at_the_same_moment_are_all_kept(site):
    with site.served(), ThreadPoolExecutor(8) as tabs:
        items = site.items("suggested")[:16]
        list(tabs.map(lambda item: site.label(item, "bee"), items))
    assert site.saved() == {item["name"]: "bee" for item in items}


def test_the_pool_is_usable_while_it_is_read(site, monkeypatch):
    go_on, real = threading.Event(), _pool.PoolReader.read
    paused = lambda self, stop: real(self, stop=lambda: not go_on.wait(60))  # noqa: E731
    monkeypatch.setattr(_pool.PoolReader, "read", paused)
    monkeypatch.setattr(review, "_SECONDS_FOR_POOL", 0)
    with site.served(wait=False):
        pool = site.until(lambda state: state["pool"]["done"])["pool"]
        assert pool["reading"]
        assert pool["done"] < pool["total"]
        site.label(item := site.items("suggested")[0], "ant")
        go_on.set()
        pool = site.until(lambda state: not state["pool"]["reading"])["pool"]
    assert pool["text"] == "The pool has 129 new images. 1 file could not be read."
    assert site.saved() == {item["name"]: "ant"}


def test_a_training_that_fails_or_is_stopped_leaves_the_run(site):
    with site.served():
        assert site.post("retrain") == (503, b"Label some images first.")
        site.label(site.items("suggested")[0], "ant")
        before = contents(site.run)
        assert site.ask("retrain")["training"]["step"]
        site.ask("stop")
        assert not site.until(lambda state: not state["training"]["step"])["training"]["outcome"]
    assert {name: contents(site.run)[name] for name in before} == before

    (empty := site.run.with_name("empty")).mkdir()
    with_data(site, empty)
    before = contents(site.run)
    with site.served():
        site.ask("retrain")
        outcome = site.until(lambda state: state["training"]["outcome"])["training"]["outcome"]
    assert outcome["failure"].startswith(f"Error: {empty}")
    assert contents(site.run) == before


def test_the_progress_that_training_prints_is_understood(monkeypatch, capsys):
    monkeypatch.setattr(console, "_AS_EVENTS", True)
    monkeypatch.setattr(console, "_SECONDS_BETWEEN_LOG_LINES", -1)
    with console.progress("Cross-validating, fold 1 of 5", 12_000) as advance:
        advance(3000)
    event = training_process.parse_event(capsys.readouterr().err)
    assert (event["title"], event["done"], event["total"]) == (
        "Cross-validating, fold 1 of 5",
        3000,
        12_000,
    )


@pytest.mark.parametrize(
    ("data", "cause", "command"),
    [
        ("a pandas data frame", "only your own program has", "tailwise.train(frame, "),
        ("/moved/away", "no longer there", "tailwise train DATA --recipe "),
    ],
)
def test_a_run_that_the_page_cannot_retrain_is_still_compared(site, data, cause, command):
    with_data(site, data)
    with site.served():
        state = site.label(site.items("class", name="cat")[0], "cat")["state"]
        assert cause in state["training"]["obstacle"]
        assert state["training"]["command"].startswith(command)
        assert site.post("retrain")[0] == 503
        assert state["untrained"] == 1
        site.retrain()
        state = site.ask("state")
    assert (state["untrained"], state["training"]["obstacle"]) == (0, "")
    assert {c["name"]: c["images"] for c in state["training"]["outcome"]["classes"]}[
        "cat"
    ] == "6 → 7"


def test_the_change_is_measured_on_the_images_that_both_runs_scored(site):
    def answered(rows):
        lines = (f"{row['path']},{row['predicted']},{row['label']}\n" for row in rows)
        (site.run / "predictions.csv").write_text("path,predicted,label\n" + "".join(lines))
        return Results(site.run)

    rows = read_rows(site.run / "predictions.csv")
    ants, cats = ([row for row in rows if row["label"] == name] for name in ("ant", "cat"))
    right, wrong = (lambda row: row | {"predicted": row["label"]}), {"predicted": "bee"}
    before = answered([*map(right, ants + cats[:1]), cats[1] | wrong, cats[2] | wrong])
    after = answered([*map(right, ants + cats[:2]), cats[3] | wrong])
    change = after.since(before)
    assert [(c["name"], c["before"], c["after"]) for c in change["classes"]] == [
        ("cat", 0.5, 1),
        ("ant", 1, 1),
    ]
    assert "from 75.0% to 100.0%" in change["verdict"]
    assert "same 6 held-out images" in change["basis"]


def test_the_labels_that_a_run_was_trained_with_are_never_dropped(site, tmp_path, capsys):
    site.labels = tmp_path / "mine.csv"
    with site.served(labels=site.labels):
        first, second = site.items("class", name="cat")[:2]
        site.label(first, "cat")
    site.retrain()
    with site.served():
        assert site.label(second, "cat")["state"]["untrained"] == 1
    assert len(expected := site.saved()) == 2

    site.labels = tmp_path / "copy.csv"
    with site.served(labels=site.labels):
        assert site.saved() == expected
    (tmp_path / "other.csv").write_text("path,label\n")
    with site.served(labels=tmp_path / "other.csv"):
        assert "lacks 2 labels" in capsys.readouterr().err
    (tmp_path / "mine.csv").unlink()
    with pytest.raises(TailwiseError, match=r"mine\.csv, which is no longer there"), site.served():
        pass


def test_mistakes_are_refused_before_the_page_opens(site, cli, tmp_path):
    moved = shutil.copytree(FIXTURES / "format-1/run", tmp_path / "moved")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        mistakes = {
            "not a finished run": [site.pool, site.pool],
            "does not exist": [site.run, tmp_path / "nowhere"],
            "in the run folder": [site.run, "--labels", site.run / "labels.csv"],
            "in the training data": [site.run, "--labels", site.data / "labels.csv"],
            "a .csv file": [site.run, "--labels", tmp_path / "labels.xlsx"],
            "Choose another --port": [site.run, "--port", taken.getsockname()[1]],
            "from 0 to 65535": [site.run, "--port", 70000],
            "have moved": [moved],
        }
        for cause, arguments in mistakes.items():
            status, output, errors = cli("review", *arguments, "--no-browser")
            assert (status, output) == (2, "")
            assert cause in errors
