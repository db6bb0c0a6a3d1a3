"""Groups that nobody named. The labels here mean nothing, so only a leak scores above chance."""

import numpy as np
import pytest
from helpers import QUICK, picture, read_rows
from shortcuts import train_only

import tailwise
from tailwise.config import DataOptions
from tailwise.data.reading import read_training_data
from tailwise.data.tables.spreadsheet import write_csv
from tailwise.runs.run import Run


def photograph(root, layout, subjects=12, alike=True):
    """Two images of each subject. Returns their rows."""
    random, rows = np.random.default_rng(0), []
    for subject in range(subjects):
        for side in ("left", "right"):
            row = {"label": "abc"[subject % 3], "who": str(1000 + subject), "side": side}
            path = root / layout.format(**row, number=len(rows))
            path.parent.mkdir(parents=True, exist_ok=True)
            picture(row["who"] + side * (not alike), random, noise=25).save(path)
            rows.append(row | {"path": str(path)})
    return rows


def table(root, rows, path="path", **columns):
    cells = [
        {path: row["path"], "label": row["label"]} | {c: of(row) for c, of in columns.items()}
        for row in rows
    ]
    write_csv(root / "table.csv", list(cells[0]), cells)
    return root / "table.csv"


def groups(data, **options):
    manifest = read_training_data(data, DataOptions(**options))
    return {entry.path: entry.group for entry in manifest.used()}


def who(row):
    return row["who"]


@pytest.fixture
def rows(tmp_path):
    return photograph(tmp_path, "{label}/{number}.png")


@pytest.mark.parametrize("column", ["patient", "lesion_id", "Donor", "Specimen No", "site"])
def test_a_column_of_subjects_is_used_and_named(tmp_path, rows, column, capsys):
    data = table(tmp_path, rows, **{column: who})
    assert groups(data) == groups(tmp_path) == {row["path"]: row["who"] for row in rows}
    assert f"12 groups from the column '{column}'" in capsys.readouterr().err
    assert set(groups(data, group_column="none").values()) == {""}


def test_an_object_id_is_a_subject_only_in_ecotaxa(tmp_path, rows):
    assert len(set(groups(table(tmp_path, rows, "img_file_name", object_id=who)).values())) == 12
    assert set(groups(table(tmp_path, rows, object_id=who, seq_num=who)).values()) == {""}


def test_the_widest_groups_that_can_be_held_out_are_taken(tmp_path, rows):
    def patient(row):
        return "NA" if row["who"] < "1002" else f"p{int(row['who']) // 2}"

    data = table(tmp_path, rows, lesion=who, site=lambda row: row["label"], patient=patient)
    assert groups(data) == {row["path"]: patient(row).replace("NA", "") for row in rows}
    assert "a single 'site'" in read_training_data(data, DataOptions()).warnings[0]


@pytest.mark.parametrize(
    ("layout", "found"),
    [
        ("{label}/{who}/{side}.png", True),
        ("train/{label}/{who}/scans/{side}.png", True),
        ("{label}/images/{number}.png", False),
    ],
)
def test_a_subjects_folder_within_each_class(tmp_path, layout, found):
    rows = photograph(tmp_path, layout)
    assert groups(tmp_path) == {row["path"]: row["who"] * found for row in rows}


@pytest.mark.parametrize("name", ["{who} Smith {side}", "{side}_{who}", "2024_{who}_{number}"])
def test_an_id_in_the_names_of_images_that_are_alike(tmp_path, name, capsys):
    rows = photograph(tmp_path / "data", f"{{label}}/{name}.png", subjects=24)
    train_only(tmp_path / "data", tmp_path / "run", **QUICK)
    found = {row["path"]: row["group"] for row in read_rows(tmp_path / "run/manifest.csv")}
    assert len({(found[row["path"]], row["who"]) for row in rows}) == 24
    assert len(set(found.values())) == 24
    assert "an id in the files' names" in capsys.readouterr().err
    train_only(tmp_path / "data", tmp_path / "run", resume=True, **QUICK)


def test_evaluate_reads_ids_in_names_as_the_run_did(tmp_path):
    photograph(tmp_path / "data", "{label}/{who} {side}.png", subjects=24)
    train_only(tmp_path / "data", run := tmp_path / "run", **QUICK)
    photograph(new := tmp_path / "new", "{label}/{who} {side}.png", subjects=6, alike=False)
    found, given, none = (
        tailwise.evaluate(run, new, **options)["intervals"]
        for options in ({}, {"group_pattern": r"\d{4}"}, {"group_column": "none"})
    )
    assert found == given != none


@pytest.mark.parametrize(("alike", "options"), [(False, {}), (True, {"group_column": "none"})])
def test_an_id_is_left_alone_if_the_images_differ_or_groups_are_off(tmp_path, alike, options):
    photograph(tmp_path / "data", "{label}/{who}_{side}.png", subjects=24, alike=alike)
    train_only(tmp_path / "data", tmp_path / "run", **QUICK, **options)
    assert {entry.group for entry in Run(tmp_path / "run").entries} == {""}


@pytest.mark.parametrize("by", ["column", "given column", "folder", "name"])
def test_predict_reuses_the_runs_rule(tmp_path, by):
    layout = {"folder": "{who}/{side}", "name": "{who} {side}"}.get(by, "{number}")
    column = {"column": "patient", "given column": "owner"}.get(by)
    data, new = tmp_path / "data", tmp_path / "new"
    rows = photograph(data, f"{{label}}/{layout}.png", subjects=24)
    others = photograph(new, f"{layout}.png", subjects=3)
    if column:
        data, new = table(data, rows, **{column: who}), table(new, others, **{column: who})
    given = {"group_column": "owner"} if by == "given column" else {}
    train_only(data, tmp_path / "run", **QUICK, **given)
    tailwise.predict(tmp_path / "run", new, tmp_path / "out.csv", groups=tmp_path / "groups.csv")
    assert [row["group"] for row in read_rows(tmp_path / "groups.csv")] == ["1000", "1001", "1002"]


def test_class_folders_and_sites_are_not_answered_as_one_subject(tmp_path, capsys):
    photograph(tmp_path / "subjects", "{label}/{who}/{side}.png")
    rows = photograph(tmp_path / "plain", "{label}/{number}.png")
    sites = table(tmp_path, rows, site=lambda row: int(row["who"]) % 2)
    for name, data, new in [("a", tmp_path / "subjects", tmp_path / "plain"), ("b", sites, sites)]:
        train_only(data, tmp_path / name, **QUICK)
        assert Run(tmp_path / name).group_rule
        tailwise.predict(tmp_path / name, new, tmp_path / f"{name}.csv")
        assert "as in training" not in capsys.readouterr().err
