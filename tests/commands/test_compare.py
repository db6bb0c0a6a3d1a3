import json

import pytest
from browser import opened
from helpers import QUICK, flags, read_rows, write_folder

import tailwise
from tailwise.commands.compare import DEFAULT_METHODS


def test_the_default_methods(cli, data, tmp_path):
    status, out, _ = cli("compare", data, "--out", tmp_path, "--seeds", 2, *flags(QUICK))
    rows = read_rows(tmp_path / "comparison.csv")
    assert status == 0
    assert {row["method"] for row in rows} == set(DEFAULT_METHODS)
    assert all(row["method"] in out and row["seeds"] == "2" and row["ece"] for row in rows)
    assert "tied for the highest score" in (tmp_path / "comparison.html").read_text()


def test_a_trial_is_what_train_gives_and_is_done_once(cli, data, run, tmp_path):
    (row,) = tailwise.compare(data, tmp_path, methods=["logit-adjusted"], seeds=1, **QUICK)
    assert row["ece"] == tailwise.evaluate(run, data)["ece"]
    again = ["compare", data, "--out", tmp_path, "--seeds", 1, "--methods", "logit-adjusted"]
    assert cli(*again, "focal", *flags(QUICK))[2].count("Trial") == 1
    with pytest.raises(tailwise.TailwiseError, match="lr was"):
        tailwise.compare(data, tmp_path, lr=0.5, **QUICK)


@pytest.mark.parametrize(
    ("given", "rates"), [({}, [1e-3, 3e-4]), ({"lr": 3e-4}, [3e-4, 3e-4])], ids=["own", "given"]
)
def test_the_config_repeats_each_methods_rate(data, tmp_path, given, rates):
    methods, first, second = ["proco", "hinge"], tmp_path / "first", tmp_path / "second"
    # Without a warm-up, an epoch of one step records the peak rate.
    options = QUICK | {"epochs": 1, "warmup": 0} | given
    tailwise.compare(data, first, methods=methods, seeds=1, **options)
    tailwise.compare(data, second, methods=methods, seeds=1, recipe=first / "config.toml")
    for folder in (first, second):
        histories = (folder / "trials" / f"{name}-seed-0" / "history.jsonl" for name in methods)
        assert [json.loads(path.read_text())["lr"] for path in histories] == rates
    other = {"lr": None if given else 3e-4}
    with pytest.raises(tailwise.TailwiseError, match=r"lr was .*unset"):
        tailwise.compare(data, first, methods=methods, seeds=1, **options | other)


@pytest.mark.parametrize("mode", ["adapter", "full"])
def test_in_the_modes_that_train_the_backbone(data, tiny_vit, tmp_path, mode, capsys):
    options = {"mode": mode, "backbone": tiny_vit, "image_size": 8, "epochs": 1}
    rows = tailwise.compare(data, tmp_path, seeds=1, **options)
    assert {row["method"] for row in rows} == set(DEFAULT_METHODS) - {"smote"}
    assert "Leaving out smote" in capsys.readouterr().err


@pytest.mark.charts
def test_a_network_that_trains_is_pictured_with_its_names_as_text(tmp_path):
    names = {"<b>common": 24, "$medium$": 10, "rare": 4}
    data, out = write_folder(tmp_path / "data", names), tmp_path / "out"
    options = {"recipe": "small-lt", "epochs": 2, "image_size": 8, "holdout": 0.3}
    tailwise.compare(data, out, methods=["supcon", "proco"], seeds=2, **options)
    with opened(out / "comparison.html", width=360) as page:
        maps = page.get_by_role("img", name="on a sphere").all_text_contents()
        assert len(maps) == 2
        assert all(name in drawn for name in names for drawn in maps)
        assert page.locator(".templates img").count() == 2 * len(names)
        assert page.locator(".templates th").nth(1).inner_text().startswith("<b>common")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
