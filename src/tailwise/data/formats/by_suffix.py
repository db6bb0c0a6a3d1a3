"""Which reader a file needs."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from tailwise.data.formats.base import Reader, Reading
from tailwise.data.formats.camtrap import Camtrap
from tailwise.data.formats.coco import Coco
from tailwise.data.formats.cvat import Cvat
from tailwise.data.formats.fiftyone import FiftyOne
from tailwise.data.formats.label_studio import LabelStudio
from tailwise.data.formats.listing import roles
from tailwise.data.formats.lists import Lists, is_list_file
from tailwise.data.formats.megadetector import MegaDetector, is_results
from tailwise.data.formats.split_names import split_in
from tailwise.data.formats.table import ImageTable
from tailwise.data.paths.absent import START_BYTES, stand_in
from tailwise.data.tables.json_stream import read_document
from tailwise.data.tables.text import encoding_of, encoding_remarks
from tailwise.data.tables.text_tables import TABLE_SUFFIXES, NoColumn, Table
from tailwise.data.tables.typed_tables import (
    LINES_SUFFIXES,
    PARQUET_SUFFIXES,
    ParquetTable,
    RowTable,
    lines_table,
)
from tailwise.errors import TailwiseError

SUFFIXES = (*TABLE_SUFFIXES, *LINES_SUFFIXES, *PARQUET_SUFFIXES, ".json", ".xml")


def read_file(path: Path, reading: Reading) -> Reader:
    suffix, options = path.suffix.lower(), reading.options
    if suffix not in SUFFIXES or not path.is_file():
        raise TailwiseError(
            f"Cannot read {path}. Give a folder, a table (CSV, TSV, xlsx, JSON Lines or Parquet), "
            "or a JSON, XML or YAML file of annotations. Unpack an archive first."
        )
    with suppress(OSError), path.open("rb") as file:
        if cause := stand_in(file.read(START_BYTES)):
            raise TailwiseError(f"{path} is {cause}.")
    reading = replace(reading, split=reading.split or split_in(path.stem)[0])
    if suffix == ".json":
        reader = _read_json(path, reading)
        reader.remarks += encoding_remarks(encoding_of(path, options.encoding))
        return reader
    if suffix == ".xml":
        return Cvat(path, reading)
    if is_list_file(path, options.encoding):
        return Lists(path, reading)
    table: Table
    if suffix in PARQUET_SUFFIXES:
        table, format = ParquetTable(path, roles(options)), "a Parquet table"
    elif suffix in LINES_SUFFIXES:
        table, format = lines_table(path, options.encoding, roles(options)), "a table"
    else:
        table, format = Table(path, options.encoding, roles(options)), "a table"
    return ImageTable(table, path.parent, reading, format)


def _read_json(path: Path, reading: Reading) -> Reader:
    document = read_document(path, reading.options.encoding)
    if is_results(document):
        return MegaDetector(path, document, reading)
    if isinstance(document.first("images"), dict):
        return Coco(path, document, reading)
    if isinstance(document.first("labels"), dict):
        return FiftyOne(path, document, reading)
    if any(isinstance(r, dict) and r.get("name") == "media" for r in document.get("resources")):
        return Camtrap(path, document, reading)
    if document.first("") and all(isinstance(row, dict) for row in document.get("")):
        if isinstance(document.first("").get("data"), dict):
            return LabelStudio(path, document, reading)
        table = RowTable(path, lambda: document.get(""), roles(reading.options))
        return ImageTable(table, path.parent, reading, "a table")
    raise NoColumn(
        f"{path} lists no images in a way that tailwise knows. Give COCO, Camtrap DP's "
        'datapackage.json, a Label Studio export, or a list such as [{"path": ..., "label": ...}]. '
        "For LabelMe, give the whole folder.",
        "path",
    )
