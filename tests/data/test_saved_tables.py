"""Tables as spreadsheets save them."""

import numpy as np
import openpyxl
import pytest
from exports import SHOTS, of, save, table
from helpers import picture

from tailwise import TailwiseError, inspect
from tailwise.collection.labels.labels_file import LabelsFile
from tailwise.config import DataOptions
from tailwise.data.inputs import Inputs
from tailwise.data.reading import read_training_data
from tailwise.data.tables.frequencies import read_frequencies

ALL = {"fox": 7, "roe deer": 5}


def workbook(path, merged=(), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    for cells in merged:
        sheet.merge_cells(cells)
    book.save(path)
    return path


def rows_of(root, shots=SHOTS):
    return [("file", "species"), *((name, s.label) for s, name in save(root, shots=shots))]


@pytest.mark.parametrize("padding", [0, 70_000])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_excels_encodings(tmp_path, capsys, encoding, padding):
    save(tmp_path / "all", shots=SHOTS[:2])
    text = f"path\tnote\tlabel\nall/im00.png\t{'x' * padding}\tfox\nall/im01.png\t€ ½\tchevêche\n"
    (data := tmp_path / "labels.txt").write_text(text, encoding)
    for given in (data, tmp_path):
        assert inspect(given)["classes"] == {"fox": 1, "chevêche": 1}
        assert (f"text in {encoding}" in capsys.readouterr().err) == ("utf-8" not in encoding)
    assert [decision.label for decision in LabelsFile(data).read()] == ["fox", "chevêche"]
    data.write_text("class,count\nchevêche,3\n", encoding)
    assert read_frequencies(data, "") == {"chevêche": 3}


def test_another_encoding_must_be_named(tmp_path):
    save(tmp_path, shots=SHOTS[:2])
    (data := tmp_path / "t.csv").write_text("path,label\nim00.png,лиса\nim01.png,сова", "cp1251")
    assert set(inspect(data, encoding="cp1251")["classes"]) == {"лиса", "сова"}
    with pytest.raises(TailwiseError, match="not UTF-8"):
        inspect(data, encoding="utf-8")


@pytest.mark.parametrize("line", ["{0},{1}", "{1};{0}", "{0}\t{1}\t", "{0} {1}", '"""{0}""",{1}'])
def test_no_header(tmp_path, line):
    text = "\n".join(line.format(*row) for row in rows_of(tmp_path)[1:])
    (data := tmp_path / "t.txt").write_text(text)
    assert inspect(data)["classes"] == ALL


def test_no_header_with_one_column_or_three(tmp_path):
    rows = rows_of(tmp_path)[1:]
    (data := tmp_path / "t.txt").write_text("\n".join(name for name, _ in rows))
    assert len(Inputs([data], DataOptions())) == 12
    data.write_text("\n".join(f"{name},north,{label}" for name, label in rows))
    with pytest.raises(TailwiseError, match=r"'column_3'.*label_column"):
        inspect(data)
    assert inspect(data, label_column="column_3")["classes"] == ALL


@pytest.mark.parametrize("error", ["#N/A", "#REF!", "#DIV/0!", "#NAME?", "#NV", "#¡VALOR!"])
def test_a_failed_formula_is_no_class(tmp_path, capsys, error):
    names = [name for name, _ in rows_of(tmp_path, SHOTS[:4])[1:]]
    data = table(
        tmp_path / "t.csv", "path label", zip(names, ["NA", "#1", "N/A", error], strict=True)
    )
    found = inspect(data)
    assert set(found["classes"]) == {"NA", "#1", "N/A"}
    assert "spreadsheet's error" in found["skipped"][0]["reason"]
    assert len(LabelsFile(data).read()) == 3
    assert "Passed over 1 label" in capsys.readouterr().err


def test_a_merged_cell_belongs_to_each_of_its_rows(tmp_path):
    names = [name for name, _ in rows_of(tmp_path, SHOTS[:4])[1:]]
    rows = [["Survey"], ["group", "file", "label"], ["A", names[0], "fox"], [None, names[1]]]
    rows += [[None, names[2], "owl"], [None, names[3]]]
    data = workbook(tmp_path / "t.xlsx", ["A1:C1", "A3:A5", "C3:C4", "C5:C6"], only=rows)
    entries = read_training_data(data, DataOptions()).entries
    assert [(e.group, e.label) for e in entries] == [
        *(("A", "fox"), ("A", "fox"), ("A", "owl"), ("", "owl"))
    ]


def test_every_sheet_is_read_or_named(tmp_path):
    train, test = rows_of(tmp_path, of("train")), rows_of(tmp_path, of("test"))
    sheets = {"Notes": [["by", "us"]], "Train": train, "Test": [row[::-1] for row in test]}
    found = inspect(workbook(tmp_path / "t.xlsx", **sheets, Old=train, Blank=[]))
    assert found["splits"] == {"train": 10, "val": 0, "test": 2}
    (warning,) = found["warnings"]
    assert warning.startswith("Nothing is read from 'Notes', 'Old' in")
    assert inspect(workbook(tmp_path / "t.xlsx", May=train, June=test))["classes"] == ALL


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ('"","path","label","note"', '"{n}","{n}.png",{label},"a, NA,\n""b"""'),
        ('"path";"label";"n"', '"{n}.png";{label};NA'),
        ('"path"\t"label"', '"{n}"\t"{n}.png"\t{label}'),
        ('"label","id"', "{label},{n}"),
    ],
    ids=["write.csv", "write.csv2", "write.table", "numbers"],
)
def test_a_bare_na_among_quoted_text_is_missing(tmp_path, header, row):
    labels, random = ['"a"', '"a"', '"NA"', '"b"', "NA", "NULL"], np.random.default_rng(0)
    for n in range(len(labels)):
        picture("a", random).save(tmp_path / f"{n}.png")
    rows = (row.format(n=n, label=label) for n, label in enumerate(labels))
    (tmp_path / "t.csv").write_text("\r\n".join([header, *rows]))
    found = inspect(tmp_path / "t.csv")
    assert found["classes"] == {"a": 2, "NA": 1, "b": 1}
    assert [file["reason"] for file in found["skipped"]] == ["empty label"] * 2
    assert not any("'NA' is read" in warning for warning in found["warnings"])
    table(tmp_path / "t.csv", "path label", [("0.png", "a"), ("1.png", "NA")])
    assert "'NA' is read as a class" in inspect(tmp_path / "t.csv")["warnings"][0]
