"""A retrained run, and `evaluate --against`, compare like with like."""

import shutil

import numpy as np
import pytest
from browser import opened
from helpers import QUICK, flags, read_rows, write_folder

import tailwise

RARE = ["cat", "dog", "eel"]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """Two of the three rare classes grow past 20 images between the runs."""
    root = tmp_path_factory.mktemp("retrained")
    write_folder(root / "data", {"ant": 30} | dict.fromkeys(RARE, 12), noise=110)
    tailwise.train(root / "data", root / "first", **QUICK)
    write_folder(root / "data", {"cat": 12, "dog": 12}, seed=1, noise=110)
    return root


def rights(run):
    return {r["path"]: (r["label"], r["label"] == r["predicted"]) for r in read_rows(run)}


def test_a_retrained_run_follows_the_classes_that_were_rare_and_has_its_maps(root, cli, tmp_path):
    run = shutil.copytree(root / "first", tmp_path / "run")
    said = cli("train", root / "data", "--out", run, "--overwrite", *flags(QUICK))[1]
    before, after = rights(root / "first/predictions.csv"), rights(run / "predictions.csv")
    changes = [
        np.mean([after[path][1] - right for path, (label, right) in before.items() if label == one])
        for one in RARE
    ]
    expected = f"The 3 classes that were rare before: {100 * np.mean(changes):+z.1f} points."
    assert expected in said
    with opened(run / "report.html") as page:
        tile = page.locator(".tile.few").inner_text()
        assert ("1 class with under 20 images" in tile, expected in tile) == (True, True)
        assert "on the 66 images that scored both" in page.locator("#since").inner_text()
        views = page.locator(".why")
        assert views.count() == page.locator(".why .map").count() == 2
        # The saved model learnt the images that cross-validation got wrong.
        shown = [view.locator("h3").get_attribute("title") for view in views.all()]
        assert [after[path][1] for path in shown] == [True, True]
    assert not all(right for _, right in after.values())


def test_a_run_from_anothers_recipe_is_compared_with_it(root, cli, tmp_path):
    recipe = root / "first/config.toml"
    said = cli("train", root / "data", "--out", tmp_path, "--recipe", recipe)[1]
    for text in (said, (tmp_path / "report.html").read_text("utf-8")):
        assert "The 3 classes that were rare before" in text


def test_a_first_run_and_one_of_other_images_compare_with_nothing(root, cli, tmp_path):
    run = shutil.copytree(root / "first", tmp_path / "run")
    assert 'id="since"' not in (run / "report.html").read_text("utf-8")
    other = write_folder(tmp_path / "other", {"ant": 6, "cat": 6}, seed=5)
    assert "earlier" not in cli("train", other, "--out", run, "--overwrite", *flags(QUICK))[1]


def test_a_change_on_fewer_images_is_not_set_beside_a_recall(root, tmp_path):
    tailwise.train(root / "data", tmp_path / "second", **QUICK)
    mixed = shutil.copytree(root / "data", tmp_path / "mixed")
    write_folder(mixed, dict.fromkeys(["ant", *RARE], 10), seed=2, noise=110)
    metrics = tailwise.evaluate(
        tmp_path / "second", mixed, against=root / "first", out=tmp_path / "scored"
    )
    assert metrics["against"]["images"] == metrics["images"] - 24
    with opened(tmp_path / "scored/report.html") as page:
        assert "Change" not in page.locator("#classes thead").inner_text()
        for table in ("#change", "#moved"):
            assert "%" not in page.locator(table).inner_text()
        assert "Images compared" in page.locator("#moved thead").inner_text()
