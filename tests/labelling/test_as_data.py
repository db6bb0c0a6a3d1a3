"""A table that the page or `suggest` wrote, given as DATA."""

import pytest
from helpers import QUICK, read_rows, write_folder
from shortcuts import train_only

import tailwise
from tailwise.collection.labels.decisions import Decision
from tailwise.collection.labels.fair_sample import DRAWN, mark_drawn
from tailwise.collection.labels.labels_file import LabelsFile
from tailwise.data.manifest import Entry
from tailwise.data.paths.locations import identify
from tailwise.data.tables.spreadsheet import write_csv


@pytest.fixture
def rows(tmp_path):
    """The rows of a table of suggestions, with no label yet."""
    files = sorted(write_folder(tmp_path / "pool", {"ant": 10, "bee": 10}).glob("*/*"))
    blank = {"suggested": "", "label": ""}
    return [{"path": str(file), **blank, "digest": identify(str(file)).digest} for file in files]


def truth(row):
    return row["path"].split("/")[-2]


def test_inspect_and_evaluate_read_it_as_train_does(rows, tmp_path):
    for row in rows[:4] + rows[-4:]:
        row["label"] = truth(row)
    write_csv(table := tmp_path / "round-1.csv", [*rows[0]], rows)
    train_only(table, tmp_path / "run", **QUICK)
    assert tailwise.inspect(table)["classes"] == {"ant": 4, "bee": 4}

    first, last = (Decision(row["path"], None, row["digest"]) for row in (rows[0], rows[-1]))
    LabelsFile(table).append([first, Decision(last.path, "", last.digest)])
    assert tailwise.evaluate(tmp_path / "run", table)["images"] == 6
    LabelsFile(table).append([Decision("", "Ant", renames="ant")])
    assert tailwise.inspect(table)["classes"] == {"Ant": 3, "bee": 3}


@pytest.mark.parametrize("column", ["split", "site", "species"])
def test_a_column_that_was_added_is_obeyed(rows, tmp_path, column):
    for number, row in enumerate(rows):
        cells = {"split": ["train", "test"][number % 2], "site": f"s{number % 4}"}
        row |= {"label": truth(row), column: cells.get(column, truth(row).upper())}
    write_csv(table := tmp_path / "round-1.csv", [*rows[0]], rows)
    named = {"split": {}, "site": {"group_column": "site"}, "species": {"label_column": "species"}}
    train_only(table, tmp_path / "run", **QUICK, **named[column])
    field = {"split": "split", "site": "group", "species": "label"}[column]
    learnt = {row["path"]: row[field] for row in read_rows(tmp_path / "run/manifest.csv")}
    assert learnt == {row["path"]: row[column] for row in rows}


def test_correcting_an_early_draw_keeps_the_fair_sample():
    early, chosen, late, other = (digit * 32 for digit in "1239")
    rows = [Decision(digest, "ant", digest, why=DRAWN) for digest in (early, late, early)]
    entries = [Entry(digest, "ant", digest=digest) for digest in (early, chosen, late, other)]
    mark_drawn(entries, rows)
    assert [entry.drawn for entry in entries] == [True, True, True, False]


def test_the_first_table_does_not_cling_to_later_runs(rows, tmp_path, capsys):
    (labels := tmp_path / "labels").mkdir()
    for start in (0, 1):
        filled = [row | {"label": truth(row)} for row in rows[start::2]]
        write_csv(labels / f"round-{start}.csv", [*rows[0]], filled)
    train_only(labels / "round-0.csv", run := tmp_path / "run", **QUICK)
    second = train_only(labels, tmp_path / "second", recipe=run / "config.toml")
    replaced = train_only(labels, run, overwrite=True, **QUICK)
    assert second["labels"]["added"] == replaced["labels"]["added"] == len(rows)
    assert "not used" not in capsys.readouterr().err
