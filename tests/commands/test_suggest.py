"""The loop through the real commands: suggest, fill in, train again."""

import json
import os
import shutil

import numpy as np
import pytest
from faults import contents
from helpers import QUICK, read_rows, write_folder
from PIL import Image
from shortcuts import train_only

import tailwise
from tailwise import TailwiseError
from tailwise.data.tables.spreadsheet import write_csv

HEADER = ["path", "suggested", "confidence", "why", "label", "digest"]


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    """The folders' names are the truth, which the product is not told."""
    counts = {"ant": 90, "bee": 30, "cat": 8, "dog": 6, "elk": 8}
    return write_folder(tmp_path_factory.mktemp("pool"), counts, seed=5)


def truth(row):
    return os.path.basename(os.path.dirname(row["path"]))


def fill_in(table, answer=truth):
    rows = read_rows(table)
    write_csv(table, list(rows[0]), [row | {"label": answer(row)} for row in rows])


def test_the_loop(run, data, pool, tmp_path, cli):
    before, table = (contents(data), contents(pool)), tmp_path / "labels" / "round-1.csv"
    status, output, _ = cli("suggest", run, pool, "--out", table, "--count", 20)
    rows = read_rows(table)
    assert (status, list(rows[0]), len(rows)) == (0, HEADER, 20)
    assert f"--labels {table}" in output
    assert all((table.parent / row["path"]).exists() and not row["label"] for row in rows)
    assert sum(truth(row) in ("cat", "dog", "elk") for row in rows) >= 12  # chance gives 3
    fill_in(table, lambda row: "" if row == rows[-1] else truth(row))

    metrics = train_only(data, tmp_path / "next", labels=table.parent, **QUICK)
    assert (metrics["labels"]["added"], metrics["labels"]["new_classes"]) == (19, ["elk"])
    manifest = read_rows(tmp_path / "next" / "manifest.csv")
    added = {row["path"] for row in manifest if row["origin"] == "added"}
    assert added == {os.path.normpath(table.parent / row["path"]) for row in rows[:-1]}
    scored = [
        {r["path"] for r in read_rows(f / "predictions.csv")} for f in (run, tmp_path / "next")
    ]
    assert scored[0] == scored[1]

    again = tailwise.suggest(tmp_path / "next", pool, table.with_name("round-2.csv"), count=500)
    assert len(again) > 20
    assert not added & {row["path"] for row in again}
    assert (contents(data), contents(pool)) == before


def test_an_image_of_the_run_is_never_offered_under_any_name(run, data, pool, tmp_path):
    for split in ("train", "test"):
        first, second = sorted((data / split / "dog").iterdir())[:2]
        shutil.copy(first, tmp_path / f"{split}.png")
        Image.open(second).save(tmp_path / f"{split}.bmp")
    with pytest.raises(TailwiseError, match="nothing to suggest"):
        tailwise.suggest(run, [tmp_path, data], tmp_path / "out" / "s.csv")
    for name in ("new.png", "new again.png"):
        shutil.copy(pool / "dog" / "5-0.png", tmp_path / name)
    (tmp_path / "broken.png").write_text("no image")
    (only,) = tailwise.suggest(run, tmp_path, tmp_path / "out" / "s.csv")
    assert "new" in os.path.basename(only["path"])


def test_find_and_like(run, pool, tmp_path):
    rows = tailwise.suggest(
        run, pool, tmp_path / "s.csv", count=6, find=["dog"], like=pool / "elk/5-0.png"
    )
    assert [truth(row) for row in rows] == ["dog", "elk"] * 3
    assert str(pool / "elk/5-0.png") not in [row["path"] for row in rows]


def test_groups_go_from_the_pool_into_the_next_run(run, data, pool, tmp_path):
    rows = [{"path": str(path), "site": f"s{n % 3}"} for n, path in enumerate(pool.glob("bee/*"))]
    write_csv(tmp_path / "pool.csv", ["path", "site"], rows)
    found = tailwise.suggest(run, tmp_path / "pool.csv", tmp_path / "s.csv", group_column="site")
    assert sorted(row["group"] for row in found) == ["s0", "s1", "s2"]
    fill_in(tmp_path / "s.csv")
    train_only(data, tmp_path / "next", labels=tmp_path / "s.csv", **QUICK)
    assert {row["group"] for row in read_rows(tmp_path / "next/manifest.csv")} == {
        "",
        "s0",
        "s1",
        "s2",
    }


def test_a_table_that_was_begun_is_not_replaced(run, pool, tmp_path, cli):
    command = ["suggest", run, pool / "dog", "--out", table := tmp_path / "s.csv"]
    assert cli(*command)[0] == cli(*command)[0] == 0
    fill_in(table)
    for content in (table.read_bytes(), table.read_bytes().replace(b",", b";"), b"my notes"):
        table.write_bytes(content)
        status, _, error = cli(*command)
        assert (status, table.read_bytes()) == (2, content)
        assert "--overwrite" in error
    assert cli(*command, "--overwrite")[0] == 0


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (["--count", 0], "--count must be"),
        (["--find", "elk"], "no class 'elk'"),
        (["--like", "nothing.png"], "nothing.png"),
    ],
)
def test_mistakes(more, message, run, pool, tmp_path, cli):
    status, _, error = cli("suggest", run, pool, "--out", tmp_path / "s.csv", *more)
    assert (status, list(tmp_path.iterdir())) == (2, [])
    assert message in error


def test_a_model_whose_backbone_trained(pool, tiny_vit, tmp_path):
    data = write_folder(tmp_path / "data", {"ant": 6, "dog": 4})
    train_only(data, tmp_path / "run", mode="full", backbone=tiny_vit, image_size=16, epochs=1)
    assert tailwise.suggest(tmp_path / "run", pool, tmp_path / "s.csv", count=3)
    shutil.rmtree(data)
    with pytest.raises(TailwiseError, match="have moved"):
        tailwise.suggest(tmp_path / "run", pool, tmp_path / "s.csv")


def test_unlabelled_images_teach_but_are_never_scored(tmp_path):
    names = ["dog", *"abcdefghijklmnopqrs"]
    data = write_folder(tmp_path / "data", dict.fromkeys(names, 4), noise=55)
    pool = write_folder(tmp_path / "pool", dict.fromkeys(names, 20), 5, noise=55)
    for number, path in enumerate(sorted(data.glob("dog/*"))):
        Image.open(path).save(pool / f"{number}.jpg", quality=95, subsampling=0)
    plain = train_only(data, tmp_path / "plain", **QUICK)
    metrics = train_only(data, tmp_path / "run", unlabelled=pool, **QUICK)
    did = metrics["unlabelled"]
    assert (did["kept"], did["images"], did["checked_on"]) == (True, 404, "cross-validation")
    assert did["set_aside"] >= 4
    assert 0 < did["used"] <= 400
    assert (
        plain["balanced_accuracy"] == did["without"] < did["with"] == metrics["balanced_accuracy"]
    )
    assert metrics["images"] == plain["images"]
    assert json.loads((tmp_path / "run/metrics.json").read_text()) == metrics
    assert contents(tmp_path / "run").keys() == contents(tmp_path / "plain").keys()


def test_a_gain_that_could_be_luck_does_not_keep_the_pool(tmp_path):
    data = write_folder(tmp_path / "data", {"ant": 12, "bee": 6, "cat": 4, "dog": 4}, noise=25)
    pool = write_folder(tmp_path / "pool", dict.fromkeys(["ant", "bee", "cat"], 20), 5, noise=25)
    did = train_only(data, tmp_path / "run", unlabelled=pool, **QUICK)["unlabelled"]
    assert did["with"] >= did["without"]
    assert not did["kept"]


def test_a_pool_that_harms_is_not_kept(data, run, pool, tmp_path, monkeypatch):
    def all_wrong(features, labels, classes):
        rows = np.flatnonzero(labels < 0)
        return rows, np.full_like(rows, classes - 1), np.full(len(rows), 100, np.float32)

    monkeypatch.setattr("tailwise.training.self_teaching.pseudo_labels", all_wrong)
    did = train_only(data, tmp_path, unlabelled=pool, **QUICK)["unlabelled"]
    assert (did["kept"], did["used"]) == (False, 0)
    assert did["with"] < did["without"]
    assert read_rows(tmp_path / "predictions.csv") == read_rows(run / "predictions.csv")
