from dataclasses import replace

import numpy as np
import pytest
from helpers import picture, write_folder
from PIL import Image, ImageEnhance, ImageFilter

import tailwise
from tailwise.answers.drift import fit_baseline, judge
from tailwise.data.appearance import MEASURES

CHANGES = {
    "brightness": lambda image: ImageEnhance.Brightness(image).enhance(0.7),
    "sharpness": lambda image: image.filter(ImageFilter.GaussianBlur(2)),
    "colour": lambda image: image.convert("L"),
    "size": lambda image: image.resize((32, 32)),
    "otherwise": lambda image: image.transpose(Image.Transpose.ROTATE_180),
}


@pytest.fixture(scope="module")
def model(run):
    return tailwise.load(run)


def frames(**counts):
    random = np.random.default_rng(5)
    return [picture(name, random) for name, count in counts.items() for _ in range(count)]


def drift_in(model, images):
    model.predict(images)
    return model.drift(last=len(images))


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_is_found_and_named(model, name):
    drift = drift_in(model, [*map(CHANGES[name], frames(ant=60, bee=20))])
    assert drift["found"]
    assert name in drift["differences"]


@pytest.mark.parametrize("counts", [{"ant": 190}, {"ant": 2, "cat": 60, "dog": 130}, {"bee": 12}])
def test_another_class_mix_is_no_drift(model, counts):
    assert drift_in(model, frames(**counts))["found"] is False


def test_a_few_long_bursts_are_worth_only_a_few_images():
    random, width = np.random.default_rng(0), len(MEASURES) + 8
    labels = np.arange(600) % 2
    baseline = fit_baseline(random.normal(size=(600, width)), labels, np.arange(600), 2)
    bursts, logits = np.arange(200) // 50, np.zeros((200, 2))
    inputs = [random.normal(size=(4, width))[bursts] for _ in range(40)]
    assert sum(judge(baseline, values, logits, bursts)["found"] for values in inputs) <= 1
    assert sum(judge(baseline, values, logits, np.arange(200))["found"] for values in inputs) > 30


def test_a_loaded_model_warns_once_and_forgets(run, capsys):
    model, clean = tailwise.load(run), frames(ant=170, bee=30)
    assert model.drift()["found"] is None
    for _ in range(2):
        model.predict([*map(CHANGES["brightness"], clean)])
    assert capsys.readouterr().err.count("they are darker") == 1
    model.predict(clean)
    assert model.drift()["found"] is False


def test_predict_and_evaluate_say_so(cli, data, run, tmp_path):
    for file in write_folder(tmp_path / "dark", {"ant": 30, "bee": 10}, seed=3).glob("*/*"):
        CHANGES["brightness"](Image.open(file)).save(file)
    _, said, warned = cli("predict", run, tmp_path / "dark", "--out", tmp_path / "a.csv")
    assert "darker" in warned
    assert "may not hold" in warned
    assert "is usual" not in said
    assert "darker" in cli("evaluate", run, tmp_path / "dark")[2]
    assert tailwise.evaluate(run, tmp_path / "dark")["drift"]["found"]
    assert tailwise.predict(run, data / "test").summary["drift"]["found"] is False


@pytest.mark.parametrize("mode", ["frozen", "full"])
def test_stored_features_and_a_tuned_backbone_are_judged_too(
    data, tiny_vit, tmp_path, mode, no_tracing
):
    options = {"backbone": tiny_vit, "image_size": 16, "mode": mode, "epochs": 1, "holdout": 0.4}
    tailwise.train(
        data, tmp_path / "run", report=False, pooling=False, find_bursts=False, **options
    )
    for _ in range(2):
        assert tailwise.predict(tmp_path / "run", data / "test").summary["drift"]["found"] is False


def test_another_precision_is_judged_by_appearance_alone(model):
    as_if_int8 = replace(model.model, network=replace(model.model.network, precision="int8"))
    other, clean = tailwise.Predictor(as_if_int8, "float32", "cpu"), frames(ant=60, bee=20)
    assert drift_in(other, [*map(CHANGES["otherwise"], clean)])["found"] is False
    assert drift_in(other, [*map(CHANGES["brightness"], clean)])["found"]
