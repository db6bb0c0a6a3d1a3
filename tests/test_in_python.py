"""What a notebook or a program sees of the commands."""

import importlib

from helpers import read_rows


def test_the_command_line_works_beside_pydantic(cli, data, run, tmp_path):
    importlib.import_module("pydantic")
    out = tmp_path / "rows.csv"
    assert cli("inspect", data, "--json")[0] == 0
    assert cli("predict", run, data / "test", "--out", out, "--labels", "none")[0] == 0
    assert cli("predict", run, data / "test", "--out", out, "--only", "ant", "bee")[0] == 0
    assert {row["predicted"] for row in read_rows(out)} == {"ant", "bee"}
    assert "no method" in cli("compare", data, "--out", tmp_path / "c", "--methods", "magic")[2]
    assert "--lr must be" in cli("train", data, "--out", tmp_path / "t", "--lr", "0")[2]
