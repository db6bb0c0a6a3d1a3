import pytest
from helpers import QUICK, flags, read_rows

import tailwise
from tailwise.workflows.compare import DEFAULT_METHODS


def test_the_default_methods(cli, data, tmp_path):
    status, out, _ = cli("compare", data, "--out", tmp_path, "--seeds", 2, *flags(QUICK))
    rows = read_rows(tmp_path / "comparison.csv")
    assert status == 0
    assert {row["method"] for row in rows} == set(DEFAULT_METHODS)
    assert all(row["method"] in out and row["seeds"] == "2" and row["ece"] for row in rows)
    assert "within noise" in (tmp_path / "comparison.html").read_text()


def test_a_trial_is_what_train_gives_and_is_done_once(cli, data, run, tmp_path):
    (row,) = tailwise.compare(data, tmp_path, methods=["proco"], seeds=1, **QUICK)
    assert row["ece"] == tailwise.evaluate(run, data)["ece"]
    again = ["compare", data, "--out", tmp_path, "--methods", "proco", "focal", "--seeds", 1]
    assert cli(*again, *flags(QUICK))[2].count("Trial") == 1
    with pytest.raises(tailwise.TailwiseError, match="--lr was"):
        tailwise.compare(data, tmp_path, lr=0.5, **QUICK)


def test_each_method_has_its_own_rate_unless_one_is_given(data, tmp_path):
    def trials(**given):
        methods = ["proco", "hinge"]
        tailwise.compare(data, tmp_path, methods=methods, seeds=1, **QUICK, **given)
        return {home.name for home in (tmp_path / "trials").iterdir()}

    own = {"proco-lr-0.001-seed-0", "hinge-lr-0.0003-seed-0"}
    assert trials() == own
    assert trials(lr=3e-4) == own | {"proco-lr-0.0003-seed-0"}


@pytest.mark.parametrize("mode", ["adapter", "full"])
def test_in_the_modes_that_train_the_backbone(data, tiny_vit, tmp_path, mode, capsys):
    options = {"mode": mode, "backbone": tiny_vit, "image_size": 8, "epochs": 1}
    rows = tailwise.compare(data, tmp_path, seeds=1, **options)
    assert {row["method"] for row in rows} == set(DEFAULT_METHODS) - {"smote"}
    assert "Leaving out smote" in capsys.readouterr().err
