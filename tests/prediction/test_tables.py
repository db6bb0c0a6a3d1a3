import json

import openpyxl
import pandas as pd
import polars as pl
import pytest
from helpers import AWKWARD_NAMES

from tailwise import TailwiseError
from tailwise.prediction.writers.row_writers import check_rows, table_output, write_table

NAMES = [*AWKWARD_NAMES, "Löwe", "007", "#N/A"]
ROWS = [{"name": name, "share": 0.25, "set": [name, "é"]} for name in NAMES] + [{"name": "none"}]


def write(path, rows=ROWS):
    write_table(
        table_output(path, False, [], "--out"),
        ["name", "share", "set"],
        rows,
        {"share": float, "set": list},
    )
    return path


def test_excel_keeps_text_as_text_and_numbers_as_numbers(tmp_path):
    header, *rows, last = openpyxl.load_workbook(write(tmp_path / "a.xlsx")).active.rows
    assert [cell.value for cell in (*header, *last)] == ["name", "share", "set", "none", None, None]
    assert [(name.value, name.data_type, share.value) for name, share, _ in rows] == [
        (name, "s", 0.25) for name in NAMES
    ]
    assert [json.loads(row[2].value) for row in rows] == [[name, "é"] for name in NAMES]


def test_parquet_has_real_types_even_where_the_first_rows_are_empty(tmp_path):
    found = pl.read_parquet(write(tmp_path / "a.parquet", ROWS[-1:] * 9000 + ROWS))
    assert found.dtypes == [pl.String, pl.Float64, pl.List(pl.String)]
    assert found.to_dicts()[9000:-1] == ROWS[:-1]


@pytest.mark.parametrize("read", [pd.read_excel, pd.read_parquet])
def test_a_file_name_that_is_no_text_is_spelt_out(tmp_path, read):
    suffix = "xlsx" if read is pd.read_excel else "parquet"
    (name,) = read(write(tmp_path / f"a.{suffix}", [{"name": "a\udcff\x07"}]))["name"]
    assert name.startswith("a\\udcff")


@pytest.mark.parametrize("suffix", ["xlsx", "parquet"])
def test_only_an_untouched_result_is_replaced(tmp_path, suffix):
    path = write(tmp_path / f"a.{suffix}")
    write(path)
    if suffix == "xlsx":
        book = openpyxl.load_workbook(path)
        book.properties.lastModifiedBy = "someone"
        book.save(path)
    else:
        pl.read_parquet(path).write_parquet(path)
    with pytest.raises(TailwiseError, match="--overwrite"):
        write(path)


def test_what_excel_cannot_hold_is_refused(tmp_path):
    check_rows(tmp_path / "a.xlsx", 2**20 - 1)
    with pytest.raises(TailwiseError, match="parquet"):
        check_rows(tmp_path / "a.xlsx", 2**20)
    with pytest.raises(TailwiseError, match="characters"):
        write(tmp_path / "a.xlsx", [{"name": "x" * 40_000}])
    assert not [*tmp_path.iterdir()]


def test_a_csv_is_marked_as_utf_8_only_where_it_needs_to_be(tmp_path):
    rows = [{"name": f"{number:0100}"} for number in range(12_000)]
    plain = write(tmp_path / "a.csv", rows).read_bytes()
    marked = write(tmp_path / "b.csv", [*rows, {"name": "Löwe"}]).read_bytes()
    assert plain.startswith(b"name,")
    assert marked == b"\xef\xbb\xbf" + plain + "Löwe,,\r\n".encode()


def test_a_table_that_is_saved_while_the_command_runs_is_kept(tmp_path):
    def rows():
        path.write_text("my corrections")
        yield from ROWS

    path = write(tmp_path / "a.csv")
    with pytest.raises(TailwiseError, match="--overwrite"):
        write(path, rows())
    assert path.read_text() == "my corrections"
