import json
import shutil

import numpy as np
import pytest
from helpers import AWKWARD_NAMES, QUICK, picture, read_rows, write_folder
from PIL import Image

import tailwise
from tailwise import TailwiseError


@pytest.fixture(scope="module")
def hard(tmp_path_factory):
    """Classes that overlap, so that priors and confidence matter."""
    root = tmp_path_factory.mktemp("hard")
    write_folder(root / "data/train", {"a": 400, "b": 100, "c": 40}, noise=150)
    write_folder(root / "data/test", dict.fromkeys("abc", 200), seed=1, noise=150)
    tailwise.train(root / "data", root / "run", **QUICK)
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
    balanced = probabilities(model.predict(image)[0])
    joint = {name: balanced[name] * count for name, count in {"a": 400, "b": 100, "c": 40}.items()}
    expected = {name: value / sum(joint.values()) for name, value in joint.items()}
    for prior in ("train", tmp_path / "mix.csv", {"a": 20, "b": 5, "c": 2}):
        assert probabilities(model.predict(image, prior=prior)[0]) == pytest.approx(
            expected, abs=1e-5
        )
    (record,) = model.predict(image, only=["b", "c"])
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
    assert summary["estimated_counts"] == pytest.approx(truth, abs=35)
    balanced, estimated = (
        tailwise.evaluate(hard[0], field, prior=p) for p in ("balanced", "estimate")
    )
    assert estimated["accuracy"] > balanced["accuracy"] + 0.03


@pytest.mark.parametrize("loss", ["logit-adjusted", "cross-entropy", "hinge"])
def test_confidence_can_be_taken_at_its_word(hard, tmp_path, loss):
    metrics = tailwise.train(hard[1], tmp_path, **QUICK | {"loss": loss, "epochs": 20})
    assert 0.6 < metrics["balanced_accuracy"] < 0.95
    assert metrics["ece"] < 0.08


def test_abstention_refuses_strangers_and_reports_each_group(run, data):
    model, random = tailwise.load(run), np.random.default_rng(0)
    strangers = model.predict([picture(f"yak{i}", random) for i in range(20)], abstain=True)
    assert sum(r["status"] == "abstained" and r["predicted"] is None for r in strangers) >= 18
    plain, careful = (tailwise.evaluate(run, data, abstain=choice) for choice in (False, True))
    assert max(careful["abstention"][group] for group in ("many", "medium", "few")) <= 0.3
    assert (
        careful["balanced_accuracy"]
        >= plain["balanced_accuracy"] - careful["abstention"]["all"] - 1e-9
    )


def test_a_model_with_nothing_held_out_says_what_it_cannot_do(data, tmp_path):
    metrics = tailwise.train(
        data, tmp_path, recipe="cifar-lt", epochs=1, image_size=8, loss="hinge"
    )
    model, image = tailwise.load(tmp_path), data / "test/ant/1-0.png"
    assert (metrics["calibrated"], metrics["ece"]) == (False, None)
    assert model.predict(image)[0]["confidence"] is None
    for options in ({"abstain": True}, {"prior": "train"}):
        with pytest.raises(TailwiseError, match="--holdout"):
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
    tailwise.train(data, tmp_path / "run", **QUICK)
    for suffix in ("csv", "jsonl"):
        tailwise.predict(tmp_path / "run", data, tmp_path / f"out.{suffix}")
    lines = (tmp_path / "out.jsonl").read_text(encoding="utf-8").splitlines()
    assert {json.loads(line)["predicted"] for line in lines} == set(AWKWARD_NAMES)
    assert {row["predicted"] for row in read_rows(tmp_path / "out.csv")} >= {"'=1+1", "'-1", "日本"}
    for table, column in (("run/manifest.csv", "label"), ("out.csv", "predicted")):
        assert set(tailwise.inspect(tmp_path / table, label_column=column)["classes"]) == set(
            AWKWARD_NAMES
        )
