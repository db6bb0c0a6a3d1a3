"""One reader per format, each giving the same records."""

import os
from pathlib import Path

from tailwise.config import NONE
from tailwise.data.formats import by_suffix as files
from tailwise.data.formats.base import Reader, Reading
from tailwise.data.formats.cifar import Cifar, is_cifar
from tailwise.data.formats.folder import read_folder, read_yolo_config
from tailwise.data.formats.listing import roles
from tailwise.data.formats.megadetector import Detected
from tailwise.data.formats.table import ImageTable
from tailwise.data.formats.yolo import YAML_SUFFIXES
from tailwise.data.origin import Data, is_frame
from tailwise.data.tables.typed_tables import frame_table
from tailwise.errors import TailwiseError


def open_data(data: Data, reading: Reading) -> Reader:
    """The reader for a folder, a file or a frame."""
    path = Path(os.path.abspath(data)) if isinstance(data, str | os.PathLike) else None
    if path and not path.exists():
        raise TailwiseError(f"{data} does not exist. Give a folder of class folders, or a table.")
    if path and is_cifar(path):
        return Cifar(path, reading)
    if reading.options.imbalance_factor > 1:
        raise TailwiseError(
            "--imbalance-factor applies to CIFAR archives. For other data, draw a subset with "
            "tailwise.metrics.long_tailed_subset."
        )
    if path and path.is_dir():
        return read_folder(path, reading)
    if reading.options.class_level not in (0, 1):
        raise TailwiseError("--class-level applies to folders. For a table, use --label-column.")
    if path and path.suffix.lower() in YAML_SUFFIXES:
        return read_yolo_config(path, reading)
    if path:
        return files.read_file(path, reading)
    if not is_frame(data):
        raise TailwiseError(
            f"Cannot read a {type(data).__name__}. Give a path, or a pandas or polars frame."
        )
    table = frame_table(data, roles(reading.options))  # type: ignore[arg-type]
    return ImageTable(table, Path.cwd(), reading, "a table")


def with_detections(reader: Reader, reading: Reading) -> Reader:
    return reader if reading.options.boxes.lower() in ("", NONE) else Detected(reader, reading)
