import zipfile

import openpyxl
import pytest
from helpers import write_folder
from hypothesis import given
from hypothesis import strategies as st

from tailwise import TailwiseError, inspect
from tailwise.data.tables import text_tables as tables
from tailwise.data.tables.frequencies import read_frequencies
from tailwise.data.tables.spreadsheet import escape, unescape

CLEAN = "path,label\na/0-0.png,x\na/0-1.png,x\na/0-2.png,é\n"


@pytest.fixture
def read(tmp_path):
    write_folder(tmp_path, {"a": 8})

    def inspected(content, name="t.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return inspect(tmp_path / name, **options)

    return inspected


def listing(*labels):
    return "path,label\n" + "".join(f"a/0-{i}.png,{label}\n" for i, label in enumerate(labels))


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n,\n"),
        "QuickClassifier, spring; draft\n\n" + CLEAN,
        "Image\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("\n", ',"note, on\ntwo lines"\n'),
        CLEAN.replace("/", "\\"),
        CLEAN.replace(",", " , ").replace("x\n", " x \n", 1),
        CLEAN.replace("é", "e\u0301"),
        CLEAN.replace("path,label", "File Name,SPECIES"),
        "Class,Image\nx,a/0-0.png\nx,a/0-1.png\né,a/0-2.png",
    ],
)
def test_saved_differently_reads_the_same(read, content):
    assert read(content) == read(CLEAN)
    assert read(CLEAN)["classes"] == {"x": 2, "é": 1}


def test_labels_are_text(read):
    labels = ["NA", "None", "null", "007", "7", "1.10", "1.1", "-1"]
    assert read(listing(*labels))["classes"] == dict.fromkeys(labels, 1)


def test_a_no_break_space_makes_no_new_class(read):
    assert read(listing("red fox", "red\u00a0fox", "owl"))["classes"] == {"red fox": 2, "owl": 1}


def test_xlsx_cells_read_as_they_show(read, tmp_path):
    book = openpyxl.Workbook()
    for row in [["QuickClassifier"], [], ["Label", "File"]]:
        book.active.append(row)
    for i, (value, form) in enumerate([("NA", "@"), (7, "000"), (7.0, "General"), (1.1, "0.00")]):
        book.active.append([value, f"a/0-{i}.png"])
        book.active.cell(4 + i, 1).number_format = form
    book.save(tmp_path / "t.xlsx")
    assert set(inspect(tmp_path / "t.xlsx")["classes"]) == {"NA", "007", "7", "1.10"}


def test_named_columns_groups_splits_and_root(read, tmp_path):
    rows = (
        "pic,class,species,site,Split\n0-0.png,k,x,s1,train\n0-1.png,k,y,s2,\n0-2.png,k,y,s1,Test\n"
    )
    names = {"path_column": "pic", "label_column": "Species", "group_column": "site"}
    found = read(rows, root=tmp_path / "a", **names)
    assert (found["classes"], found["splits"]["test"]) == ({"x": 1, "y": 1}, 1)
    assert found["leaked_groups"] == ["s1"]


def test_bad_rows_are_listed(read):
    found = read(listing(*"xxxyy", "") + "a/gone.png,x\na/0-0.png,x\n")
    reasons = [file["reason"] for file in found["skipped"]]
    assert (found["images"], reasons) == (5, ["empty label", "file not found", "row given twice"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            "path,label,class\na/0-0.png,x,y",
            "more than one label.*'label', 'class'.*label_column",
        ),
        ("name,label\na/0-0.png,x", "no path column.*'name', 'label'.*path_column"),
        (CLEAN.encode("cp1252") + b"\x81", "not UTF-8.*encoding"),
        (CLEAN.replace("a/", "b/", 2), "2 of the 3.*file not found.*root"),
        (CLEAN.replace(",x", ',"x', 1), "Line 2.*quote"),
        (CLEAN.replace(",x", ",fox, red", 1), "Row 2.*more cells"),
        ("", "empty"),
    ],
)
def test_messages_name_the_cause(read, content, message):
    with pytest.raises(TailwiseError, match=message):
        read(content)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_named_encoding(read, encoding):
    assert read(CLEAN.encode(encoding), encoding=encoding) == read(CLEAN)


def test_a_long_cell_and_more_than_a_million_rows_are_within_the_limits(read, tmp_path):
    assert read(CLEAN.replace("\n", f",{'x' * 140_000}\n").replace("x" * 140_000, "n", 1)) == read(
        CLEAN
    )
    (tmp_path / "t.csv").write_text(CLEAN + "a/0-0.png,x\n" * 3_000_000)
    assert tables.Table(tmp_path / "t.csv", "utf-8", {}).columns == ["path", "label"]


def test_limits(read, tmp_path, monkeypatch):
    for content in (CLEAN + "a,b\n" * tables.MAX_ROWS, "x" * 2_000_000):
        with pytest.raises(TailwiseError, match="beyond the limit"):
            read(content)
    monkeypatch.setattr(tables, "MAX_BYTES", 10_000)
    with zipfile.ZipFile(tmp_path / "t.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", " " * 20_000)
    with pytest.raises(TailwiseError, match="beyond the limit"):
        inspect(tmp_path / "t.xlsx")


@given(st.text("'=+-@\ta1", max_size=4))
def test_escaping_is_safe_and_reversible(text):
    assert not escape(text).startswith(tuple("=+-@\t"))
    assert unescape(escape(text)) == text


def test_frequencies(tmp_path):
    (path := tmp_path / "mix.csv").write_text("Site 4\nSpecies;Seen\nfox;12.5%\n007; 3 \n")
    assert read_frequencies(path, "utf-8") == {"fox": 0.125, "007": 3}
    for cell in ("1,500", "-1", "nan", ""):
        path.write_text(f"class;frequency\nfox;{cell}\n")
        with pytest.raises(TailwiseError, match="'fox' the frequency"):
            read_frequencies(path, "utf-8")


@pytest.mark.parametrize(
    ("rows", "fox", "owl"),
    [
        ("fox;0,25\nowl;0,75", 0.25, 0.75),
        ("fox;12,5 %\nowl;87,5 %\nTotal;100 %", 0.125, 0.875),
        ("fox;1,500\nowl;0,125", 1.5, 0.125),
        ("fox;1.500\nowl;2,5\nSumme;1.502,5", 1500, 2.5),
        ("fox;1,500\nowl;2.5", 1500, 2.5),
        ("fox;1.500\nowl;2", 1.5, 2),
        ("fox;1\u00a0500\nowl;3\n;1503", 1500, 3),
        ("TOTAL:;33\nfox;30\nowl;3", 30, 3),
        ("fox;30\nowl;3\nTotal;", 30, 3),
    ],
)
def test_frequencies_with_decimal_commas_and_totals(tmp_path, rows, fox, owl):
    (path := tmp_path / "mix.csv").write_text(f"class;frequency\n{rows}\n", encoding="utf-8")
    assert read_frequencies(path, "utf-8") == {"fox": fox, "owl": owl}
