import importlib
import json
import runpy
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from helpers import AWKWARD_NAMES, FIXTURES, QUICK, ROOT, picture, read_rows, write_folder
from PIL import Image
from shortcuts import run_command, train_only

import tailwise
from tailwise import TailwiseError
from tailwise.answers.records import FIELDS
from tailwise.collection.features.encoder import Encoder
from tailwise.prediction.checks import CHECK_FIELDS


@pytest.fixture(scope="module")
def hard(tmp_path_factory):
    """Classes that overlap, so that priors and confidence matter."""
    root = tmp_path_factory.mktemp("hard")
    write_folder(root / "data/train", {"a": 400, "b": 100, "c": 40}, noise=150)
    write_folder(root / "data/test", dict.fromkeys("abc", 200), seed=1, noise=150)
    train_only(root / "data", root / "run", **QUICK)
    return root / "run", root / "data"


def probabilities(record):
    return {record[f"predicted{n}"]: record[f"confidence{n}"] for n in ("", "_2", "_3")}


@pytest.mark.parametrize("prior", ["balanced", "estimate"])
def test_one_row_per_input_and_damage_stays_in_its_row(run, tmp_path, prior):
    folder = write_folder(tmp_path / "in/deep", {"ant": 2, "dog": 2}, seed=5, noise=5).parent
    (folder / "deep/ant/5-0b.png").write_bytes(b"broken")
    summary = tailwise.predict(
        run, [folder, tmp_path / "gone.jpg"], tmp_path / "out.csv", prior=prior
    )
    rows = [(row["predicted"], row["status"]) for row in read_rows(tmp_path / "out.csv")]
    ant, dog, error = ("ant", "ok"), ("dog", "ok"), ("", "error")
    assert rows == [ant, error, ant, dog, dog, error]
    assert (summary["ok"], summary["error"]) == (4, 2)
    assert tailwise.load(run).predict(["gone.jpg"], prior=prior)[0]["reason"] == "file not found"


def test_a_tables_columns_are_carried_through(run, data, tmp_path):
    lines = "File;status;Species;note\nant/1-0.png;old;ant;007\nant/1-0.png;;;=A1\n;;bee;\n"
    (tmp_path / "in.csv").write_text(lines)
    tailwise.predict(run, tmp_path / "in.csv", tmp_path / "out.jsonl", root=data / "test")
    rows = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    found = [(row["status"], row["input_status"], row["label"], row["note"]) for row in rows]
    assert found == [("ok", "old", "ant", "007"), ("ok", "", "", "=A1"), ("error", "", "bee", "")]
    with pytest.raises(TailwiseError, match="replace an input"):
        tailwise.predict(run, tmp_path / "in.csv", tmp_path / "in.csv")


def test_paths_and_images_give_what_the_run_recorded(run):
    rows, model = read_rows(run / "predictions.csv"), tailwise.load(run)
    for convert in (str, Image.open):
        records = model.predict(convert(row["path"]) for row in rows)
        assert [r["predicted"] for r in records] == [row["predicted"] for row in rows]
        recorded = [float(row["confidence"]) for row in rows]
        assert [r["confidence"] for r in records] == pytest.approx(recorded, abs=1e-5)


def test_a_prior_is_bayes_rule(hard, tmp_path):
    model, image = tailwise.load(hard[0]), hard[1] / "test/a/1-0.png"
    (tmp_path / "mix.csv").write_text("class,count\nc,40\na,400\nb,100\n")
    balanced = probabilities(model.predict(image, prior="balanced")[0])
    joint = {name: balanced[name] * count for name, count in {"a": 400, "b": 100, "c": 40}.items()}
    expected = {name: value / sum(joint.values()) for name, value in joint.items()}
    assert model.predict_proba(image)[0] == pytest.approx([*map(expected.get, "abc")], abs=1e-5)
    for prior in (None, "train", tmp_path / "mix.csv", {"a": 20, "b": 5, "c": 2}):
        assert probabilities(model.predict(image, prior=prior)[0]) == pytest.approx(
            expected, abs=1e-5
        )
    (record,) = model.predict(image, only=["b", "c"], prior="balanced")
    assert probabilities(record)["b"] == pytest.approx(
        balanced["b"] / (1 - balanced["a"]), abs=1e-3
    )
    assert record["predicted_3"] is None
    with pytest.raises(TailwiseError, match="leaves out 'c'"):
        model.predict(image, prior={"a": 1, "b": 1})


def test_the_estimate_finds_a_reversed_mix(hard, tmp_path):
    truth = {"a": 20, "b": 80, "c": 400}
    field = write_folder(tmp_path / "field", truth, seed=2, noise=150)
    summary = tailwise.predict(hard[0], field, tmp_path / "out.csv", prior="estimate")
    estimates = {row["class"]: row["estimate"] for row in summary["counts"]["rows"]}
    assert estimates == pytest.approx(truth, abs=35)
    assert all(r["low"] <= truth[r["class"]] <= r["high"] for r in summary["counts"]["rows"])
    balanced, estimated = (
        tailwise.evaluate(hard[0], field, prior=p) for p in ("balanced", "estimate")
    )
    assert estimated["accuracy"] > balanced["accuracy"] + 0.03


@pytest.mark.parametrize("loss", ["logit-adjusted", "cross-entropy", "hinge"])
def test_confidence_can_be_taken_at_its_word(hard, tmp_path, loss):
    metrics = train_only(hard[1], tmp_path, **QUICK | {"loss": loss, "epochs": 20})
    assert 0.6 < metrics["balanced_accuracy"] < 0.95
    assert metrics["ece"] < 0.08


def test_the_images_may_come_from_a_glob(run, data, tmp_path):
    found = tailwise.predict(run, data.glob("test/ant/*"), tmp_path / "ants.csv")
    embedded = tailwise.embed(data.glob("test/ant/*"), tmp_path / "ants.npz", run=run)
    assert found["ok"] == embedded["images"] == 10


def test_abstention_refuses_strangers_and_keeps_what_ranks_them(run, data):
    model, random = tailwise.load(run), np.random.default_rng(0)
    strangers = model.predict([picture(f"yak{i}", random) for i in range(20)], abstain=True)
    assert sum(r["status"] == "abstained" and r["predicted"] is None for r in strangers) >= 18
    known = model.predict(data / "test", abstain=True)
    assert sum(record["status"] == "abstained" for record in known) <= 10
    for record in (*strangers, *known):
        assert (record["unfamiliarity"] > 0) == ("unlike every" in (record["reason"] or ""))


def test_evaluate_counts_as_missed_what_predict_withholds(hard):
    run, data = hard
    records = tailwise.load(run).predict(data / "test", abstain=True)
    truth = [Path(record["path"]).parent.name for record in records]
    right = np.mean([r["predicted"] == label for r, label in zip(records, truth, strict=True)])
    refused = np.mean([record["status"] == "abstained" for record in records])
    plain, careful = (tailwise.evaluate(run, data, abstain=choice) for choice in (False, True))
    assert careful["balanced_accuracy"] == pytest.approx(right)
    assert careful["abstention"]["all"] == pytest.approx(refused)
    assert careful["balanced_accuracy"] < plain["balanced_accuracy"] - 0.03


def test_the_report_says_what_min_confidence_and_coverage_then_do(hard):
    run, data = hard
    metrics, model = json.loads((run / "metrics.json").read_text()), tailwise.load(run)
    plain = model.predict(data / "test")
    records = model.predict(data / "test", min_confidence=0.8, coverage=0.9)
    truth = np.array([Path(record["path"]).parent.name for record in records])
    assert [(r["nearest"], r["nearest_confidence"]) for r in records] == [
        (r["predicted"], r["confidence"]) for r in plain
    ]
    answered = np.array([record["status"] == "ok" for record in records])
    assert answered.tolist() == [record["confidence"] >= 0.8 for record in plain]
    right = np.array([record["nearest"] for record in records]) == truth
    (row,) = (row for row in metrics["answered"] if row["min_confidence"] == 0.8)
    mix = np.array([{"a": 400, "b": 100, "c": 40}[label] for label in truth])
    assert [row["answered"], row["accuracy"]] == pytest.approx(
        [np.average(answered, weights=mix), np.average(right, weights=mix * answered)]
    )
    sets = [record["candidates"] for record in records]
    assert [some[0] for some in sets] == [record["nearest"] for record in records]
    covered = np.mean([label in some for label, some in zip(truth, sets, strict=True)])
    assert metrics["candidates"]["all"] == pytest.approx(covered) == pytest.approx(0.9, abs=0.05)
    assert metrics["candidates"]["mean_size"] == pytest.approx(np.mean([*map(len, sets)]))


@pytest.fixture(scope="module")
def tracks(hard, tmp_path_factory):
    """The training and test images as tracks of four, whose frames are independent."""
    rows = [
        f"{file},{file.parent.name},{split}-{number // 4},{split}\n"
        for split in ("train", "test")
        for number, file in enumerate(sorted(hard[1].glob(f"{split}/*/*")))
    ]
    root = tmp_path_factory.mktemp("tracks")
    (root / "all.csv").write_text("path,label,track,split\n" + "".join(rows))
    (root / "pool.csv").write_text("path,label,track,split\n" + "".join(rows[540:][::-1]))
    metrics = train_only(root / "all.csv", root / "run", group_column="track", **QUICK)
    return root, metrics


def test_groups_get_better_answers_and_are_what_is_counted(tracks, cli, tmp_path):
    root, metrics = tracks
    outputs = [f"--{name}={tmp_path / name}.csv" for name in ("out", "groups", "counts")]
    status, out, _ = cli(
        "predict", root / "run", root / "pool.csv", *outputs, "--group-column=track"
    )
    assert (status, "150 groups" in out, "Estimated groups" in out) == (0, True, True)
    groups, counts = read_rows(tmp_path / "groups.csv"), read_rows(tmp_path / "counts.csv")
    about = "group", "camera", "images", "start", "end"
    assert list(groups[0]) == [*about, *FIELDS, "also", *CHECK_FIELDS]
    assert [(g["group"], g["images"]) for g in groups] == [
        (f"test-{149 - n}", "4") for n in range(150)
    ]
    right = np.mean([Path(group["path"]).parent.name == group["predicted"] for group in groups])
    assert metrics["per_group"]["balanced_accuracy"] == pytest.approx(right)
    assert metrics["per_group"]["image_by_image"] == metrics["balanced_accuracy"] < right - 0.1
    assert np.mean([float(g["confidence"]) for g in groups]) == pytest.approx(right, abs=0.05)
    assert list(counts[0]) == ["class", "estimate", "low", "high", "predicted"]
    for row in counts:
        assert int(row["low"]) <= 50 <= int(row["high"]) < 75
        assert int(row["predicted"]) == sum(g["predicted"] == row["class"] for g in groups)


def test_lone_and_unreadable_images_keep_their_place_among_groups(run, data, tmp_path):
    lines = (
        "path,group\ngone.png,x\nant/1-0.png,y\ndog/1-0.png,\ngone.png,y\nbee/1-0.png,\nlost,z\n"
    )
    (tmp_path / "in.csv").write_text(lines)
    asked = {"groups": tmp_path / "g.csv", "root": data / "test", "prior": "estimate"}
    tailwise.predict(run, tmp_path / "in.csv", tmp_path / "p.csv", **asked)
    assert [(r["group"], r["images"], r["predicted"]) for r in read_rows(tmp_path / "g.csv")] == [
        ("x", "0", ""),
        ("y", "1", "ant"),
        ("burst-3", "1", "dog"),
        ("burst-4", "1", "bee"),
        ("z", "0", ""),
    ]


def test_counts_say_when_the_input_is_too_unlike_the_training_data(run, data, cli, tmp_path):
    write_folder(tmp_path / "new", {"yak": 15, "ant": 15}, seed=3)
    for folder, warned in ((data / "test", False), (tmp_path / "new", True)):
        asked = ["--out", tmp_path / "p.csv", "--counts", tmp_path / "c.xlsx"]
        status, out, errors = cli("predict", run, folder, *asked)
        assert (status, "Do not rely on these counts" in errors) == (0, warned)
        assert "differs from the number of images" in out


def test_a_format_1_model_takes_its_held_out_answers_from_its_run(tmp_path):
    old, asked = FIXTURES / "format-1", {"coverage": 0.5, "counts": tmp_path / "c.csv"}
    summary = tailwise.predict(old / "run", old / "photos", tmp_path / "p.csv", **asked)
    truth = Counter(file.parent.name for file in old.glob("photos/*/*"))
    assert all(r["low"] <= truth[r["class"]] <= r["high"] for r in summary["counts"]["rows"])
    for row in read_rows(tmp_path / "p.csv"):
        assert json.loads(row["candidates"])[0] == row["predicted"]
    alone = shutil.copy(old / "run/model.safetensors", tmp_path)
    with pytest.raises(TailwiseError, match=r"held_out\.csv"):
        tailwise.predict(alone, old / "photos", tmp_path / "p.csv", **asked)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_frames_and_folders_give_what_paths_do(run, data, tmp_path, library):
    files, model = sorted(map(str, data.glob("test/*/*"))), tailwise.load(run)
    frame = importlib.import_module(library).DataFrame({"path": files})
    expected = model.predict(files)
    assert model.predict(frame) == model.predict(data / "test") == expected
    assert tailwise.predict(run, frame, tmp_path / "p.csv")["ok"] == len(files)
    every = model.predict_proba(frame)
    assert every.sum(1) == pytest.approx(1, abs=1e-5)
    for row, record in zip(every, expected, strict=True):
        for name, probability in probabilities(record).items():
            assert row[model.classes.index(name)] == pytest.approx(probability, abs=1e-5)
    mixed = model.predict_proba(["gone.png", files[0]])
    assert np.isnan(mixed).all(1).tolist() == [True, False]


def test_a_second_prior_runs_no_backbone_and_processes_share_the_first(
    tiny_vit, tmp_path, monkeypatch
):
    train_only(
        write_folder(tmp_path / "data", {"a": 6, "b": 4}),
        tmp_path / "run",
        backbone=tiny_vit,
        image_size=16,
        epochs=1,
    )
    pool = write_folder(tmp_path / "pool", {"a": 4, "b": 3}, seed=7)
    shared = ["--out", tmp_path / "two.csv", "--device", "cpu", "--devices", 2]
    status, out, errors = run_command("predict", tmp_path / "run", pool, *shared)
    assert (status, out.count("Wrote 7 rows")) == (0, 1), errors
    monkeypatch.setattr(
        Encoder, "encode", lambda _, load, items: pytest.fail("ran") if items else []
    )
    tailwise.predict(tmp_path / "run", pool, tmp_path / "one.csv", device="cpu")
    assert read_rows(tmp_path / "one.csv") == read_rows(tmp_path / "two.csv")
    again = tailwise.predict(
        tmp_path / "run", pool, tmp_path / "one.csv", prior="train", device="cpu"
    )
    assert again["ok"] == 7


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--coverage 90", "between 0 and 1"),
        ("--coverage 0", "between 0 and 1"),
        ("--min-confidence nan", "from 0 to 1"),
        ("--counts c.txt", ".parquet"),
        ("--counts ./p.csv", "a file of its own"),
        ("--link", "--sort-into"),
        ("--sort-into DATA/sorted", "outside those"),
        ("--devices 0", "1 or more"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(
    cli, run, data, tmp_path, monkeypatch, arguments, message
):
    monkeypatch.chdir(tmp_path)
    words = arguments.replace("DATA", str(data / "test")).split()
    status, _, errors = cli("predict", run, data / "test", "--out", "p.csv", *words)
    assert (status, message in errors, [*tmp_path.iterdir()]) == (2, True, [])


def test_a_model_with_nothing_held_out_says_what_it_cannot_do(data, tiny_vit, tmp_path):
    metrics = train_only(
        data, tmp_path, mode="full", holdout=0, backbone=tiny_vit, epochs=1, image_size=8
    )
    model, image = tailwise.load(tmp_path), data / "test/ant/1-0.png"
    assert not metrics["calibrated"]
    for options in ({"abstain": True}, {"coverage": 0.9}):
        with pytest.raises(TailwiseError, match="holdout="):
            model.predict(image, **options)


def test_evaluating_on_training_images_is_called_out(cli, run, data, tmp_path):
    shutil.copytree(data / "train/cat", tmp_path / "cat")
    write_folder(tmp_path, {"yak": 1})
    status, out, err = cli("evaluate", run, tmp_path)
    assert (status, "Measured on 8 images" in out) == (0, True)
    assert "trained on 8 of these" in err
    assert "'yak'" in err
    assert "trained on 8 of these" in cli("evaluate", run / "model.safetensors", tmp_path)[2]


def test_users_text_stays_text(cli, tmp_path):
    data = write_folder(tmp_path / "data", dict.fromkeys(AWKWARD_NAMES, 3), noise=5)
    out = cli("inspect", data)[1]
    assert all(name in out for name in AWKWARD_NAMES)
    train_only(data, tmp_path / "run", **QUICK)
    for suffix in ("csv", "jsonl"):
        out = tmp_path / f"out.{suffix}"
        tailwise.predict(tmp_path / "run", data, out, sort_into=tmp_path / "sorted")
    assert [len([*folder.iterdir()]) for folder in tmp_path.glob("sorted/[!.]*")] == [3] * 7
    lines = (tmp_path / "out.jsonl").read_text(encoding="utf-8").splitlines()
    assert {json.loads(line)["predicted"] for line in lines} == set(AWKWARD_NAMES)
    assert {row["predicted"] for row in read_rows(tmp_path / "out.csv")} >= {"'=1+1", "'-1", "日本"}
    for table, column in (("run/manifest.csv", "label"), ("out.csv", "predicted")):
        assert set(tailwise.inspect(tmp_path / table, label_column=column)["classes"]) == set(
            AWKWARD_NAMES
        )


def test_the_cleanlab_example_finds_a_misfiled_image(tmp_path, monkeypatch, capsys):
    pytest.importorskip("cleanlab")
    data = write_folder(tmp_path / "data", {"ant": 20, "bee": 15, "cat": 1}, noise=10)
    (data / "ant/0-3.png").rename(data / "bee/misfiled.png")
    train_only(data, tmp_path / "run", **QUICK)
    monkeypatch.setattr("sys.argv", ["with_cleanlab.py", str(tmp_path / "run")])
    runpy.run_path(str(ROOT / "examples/with_cleanlab.py"))
    assert capsys.readouterr().out == f"{data / 'bee/misfiled.png'}: labelled bee, looks like ant\n"
