"""tailwise explain, the same view in the report, and the report's methods paragraph."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from browser import opened
from helpers import QUICK, run_process, write_folder
from PIL import Image
from scipy.signal import convolve2d
from shortcuts import train_only

import tailwise
from tailwise.model.graph_encoder import GraphEncoder
from tailwise.report.methods import methods_of
from tailwise.runs.run import Run

COLOURS = {"<b>red": (220, 30, 30), "green": (30, 220, 30), "blue": (30, 30, 220)}


@pytest.fixture(scope="module")
def marked(tmp_path_factory):
    """Wide pictures of noise, in which only a square low on the right tells the class."""
    root, random = tmp_path_factory.mktemp("marked"), np.random.default_rng(0)
    lines = ["path,label,split"]
    for number in range(96):
        label = list(COLOURS)[number % 3]
        pixels = random.integers(90, 170, (24, 48, 3), np.uint8)
        pixels[12:16, 32:40] = COLOURS[label] + random.integers(-25, 25, 3)
        Image.fromarray(pixels).save(root / f"{number}.png")
        lines.append(f"{number}.png,{label},{'test' if number < 6 else 'train'}")
    (root / "data.csv").write_text("\n".join(lines))
    run = tmp_path_factory.mktemp("explained") / "run"
    tailwise.train(root / "data.csv", run, backbone="pixels", image_size=24, epochs=20)
    return root, run


def test_the_map_peaks_on_what_tells_the_class(marked, tmp_path):
    root, run = marked
    images = [root / f"{number}.png" for number in range(3)]
    found = tailwise.explain(run, images, tmp_path / "why.html")
    for one, plain in zip(found, tailwise.load(run).predict(images), strict=True):
        assert np.unravel_index(np.argmax(one["evidence"]), (6, 6)) == (3, 4)
        assert one["predicted"] == plain["predicted"]
        assert one["confidence"] == pytest.approx(plain["confidence"], abs=1e-5)
        assert [c["name"] for c in one["candidates"]] == [plain["predicted"], plain["predicted_2"]]


def test_the_nearest_images_are_of_each_class_and_never_the_image_itself(marked, tmp_path):
    root, run = marked
    pixels = np.array(Image.open(root / "30.png"))
    pixels[0, 0] += 1
    Image.fromarray(pixels).save(tmp_path / "alike.png")
    alike, itself = tailwise.explain(
        run, [tmp_path / "alike.png", root / "30.png"], tmp_path / "w.html"
    )
    assert alike["candidates"][0]["nearest"][0] == str(root / "30.png")
    assert str(root / "30.png") not in itself["candidates"][0]["nearest"]
    training = {e.path: e.label for e in Run(run).entries if e.split == "train"}
    for candidate in alike["candidates"]:
        assert {training[path] for path in candidate["nearest"]} == {candidate["name"]}
    assert "The model was trained on this image" in (tmp_path / "w.html").read_text("utf-8")


def test_a_lone_model_and_an_unreadable_image_still_give_a_page(marked, tmp_path, cli):
    root, run = marked
    model = shutil.copy(run / "model.safetensors", tmp_path / "lone.safetensors")
    (tmp_path / "bad.png").write_text("no picture")
    out = tmp_path / "why.html"
    status, said, warned = cli("explain", model, root / "0.png", tmp_path / "bad.png", "--out", out)
    assert (status, "Explained 1 image" in said) == (0, True)
    assert "bad.png" in warned
    assert "No training image can be shown" in out.read_text("utf-8")
    assert cli("explain", run, tmp_path / "bad.png", "--out", out)[0] == 2
    assert cli("explain", run, root / "0.png", "--out", tmp_path / "why.csv")[0] == 2


def test_namesakes_get_their_own_headings_and_a_strange_image_no_bold_answer(marked, tmp_path):
    root, run = marked
    files = [tmp_path / folder / "1.png" for folder in ("north", "south")]
    for file in files:
        file.parent.mkdir()
    shutil.copy(root / "0.png", files[0])
    Image.new("RGB", (48, 24), "yellow").save(files[1])
    tailwise.explain(run, [*files, root / "2.png"], tmp_path / "why.html")
    with opened(tmp_path / "why.html") as page:
        titles = [Path(title).parts for title in page.locator("h3").all_inner_texts()]
        assert titles == [("north", "1.png"), ("south", "1.png"), ("2.png",)]
        strange = page.locator(".why").nth(1)
        assert "unlike every class" in strange.locator(".warning").inner_text()
        assert ("Answer:" in strange.inner_text(), strange.locator("b").count()) == (False, 0)


def test_explaining_needs_no_torch(marked, tmp_path):
    root, run = marked
    script = (
        "import sys, tailwise; tailwise.explain(*sys.argv[1:]); assert 'torch' not in sys.modules"
    )
    done = run_process([sys.executable, "-c", script, run, root / "0.png", tmp_path / "why.html"])
    assert done.returncode == 0, done.stderr


def test_the_methods_paragraph_states_what_the_run_did(marked, tmp_path):
    run = Run(marked[1])
    text, references = methods_of(run)
    low, high = run.metrics["intervals"]["balanced_accuracy"]
    assert f"tailwise {tailwise.__version__} on 90 labelled images in 3 classes" in text
    assert "separate test set of 6 images" in text
    assert f"{run.metrics['balanced_accuracy']:.1%} (95% interval {low:.0%} to {high:.0%})" in text
    assert [work.partition(" ")[0] for work in references] == ["Menon"]

    for site in range(6):
        write_folder(tmp_path / "data", {"ant": 3, "bee": 2}, seed=site)
    options = {"group_pattern": r"(\d)-\d\.png", "loss": "focal", "find_bursts": False}
    tailwise.train(tmp_path / "data", tmp_path / "run", **QUICK, **options, contrastive="proco")
    text, references = methods_of(Run(tmp_path / "run"))
    assert "5-fold cross-validation of 30 images" in text
    assert "made 6 independent examples. No split divided any of them." in text
    assert [work.partition(" ")[0] for work in references] == ["Du", "Lin"]


def test_the_report_of_a_retrain_keeps_its_maps_and_runs_no_backbone(
    data, tiny_vit, tmp_path, monkeypatch
):
    monkeypatch.setenv("TAILWISE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(
        "tailwise.report.pages.write_page", lambda *_, **values: pages.append(values)
    )
    pages, options = [], {"backbone": tiny_vit, "image_size": 16, "epochs": 1, "pooling": False}
    tailwise.train(data, tmp_path / "first", **options)
    monkeypatch.setattr(GraphEncoder, "run", lambda _, load, new: iter(new and pytest.fail("ran")))
    tailwise.train(data, tmp_path / "second", **options)
    for page in pages:
        assert [bool(one["map"]) for one in page["explained"]] == [True, True]


def test_a_tuned_backbone_is_explained_by_its_own_answers(tiny_vit, tmp_path):
    write_folder(tmp_path / "data", {"ant": 10, "bee": 6})
    options = {"backbone": tiny_vit, "image_size": 16, "epochs": 1, "mode": "full"}
    train_only(tmp_path / "data", tmp_path / "run", **options)
    pixels = np.random.default_rng(0).integers(0, 99, (16, 16, 3), np.uint8)
    Image.fromarray(pixels).save(tmp_path / "new.png")
    (found,) = tailwise.explain(tmp_path / "run", tmp_path / "new.png", tmp_path / "why.html")

    views = [pixels.copy() for _ in range(26)]
    for view, (top, left) in zip(views[1:], np.ndindex(5, 5), strict=True):
        rows, columns = ((np.arange(16) * 6 // 16 - at) // 2 == 0 for at in (top, left))
        view[np.ix_(rows, columns)] = np.median(pixels, (0, 1))
    logs = np.log(tailwise.load(tmp_path / "run").predict_proba(map(Image.fromarray, views)))
    odds = (logs[:, 0] - logs[:, 1]) * (1 if found["predicted"] == "ant" else -1)
    shares = convolve2d((odds[0] - odds[1:]).reshape(5, 5), np.full((2, 2), 0.25)).clip(0)
    assert np.array(found["evidence"]) == pytest.approx(shares, abs=1e-4)
    assert all(candidate["nearest"] for candidate in found["candidates"])
