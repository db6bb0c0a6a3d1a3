"""YOLO's text files, with the data.yaml of Ultralytics or the class list of Darknet."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from tailwise.console import some_of
from tailwise.data.formats.base import Reading
from tailwise.data.formats.marks import Mark, around, box_of
from tailwise.data.formats.sidecar import Labels, SidecarFormat
from tailwise.data.manifest import SPLIT_NAMES, clean_text
from tailwise.data.paths.file_index import composed, parts_of
from tailwise.data.paths.walking import Parts, Walk
from tailwise.data.tables.text import open_text
from tailwise.errors import TailwiseError, first_line

YAML_SUFFIXES = (".yaml", ".yml")
_USUAL_NAMES = ("data", "dataset")
_CLASS_LIST = re.compile(r".*\.(names|labels)|(predefined_)?classes\.txt|labels\.txt", re.I)
_MAX_YAML_BYTES = 5_000_000
_LEVELS_ABOVE = 2  # DATA may be `train` or `train/images` of a whole set
_LARGEST_FRACTION = 1.5  # tools let a shape reach a little beyond the image
_NO_NAMES = (
    "No data.yaml or classes.txt names the YOLO classes of {labels}, so they are called by their "
    "numbers. To name them, put that file in the folder."
)
_PREDICTED = (
    "YOLO gave {labels} with a confidence, so a model made them, and they are not trained on. To "
    "train on them, save them without it."
)

Config = dict[str, Any]


class Yolo(SidecarFormat):
    name, suffixes = "YOLO", (".txt",)

    def __init__(self, walk: Walk, reading: Reading) -> None:
        super().__init__(walk, reading)
        self._named: dict[Path, tuple[dict[int, str] | None, Config]] = {}
        self._given = Path(reading.yolo_config) if reading.yolo_config else None
        folders = {p[:-1] for p in walk.passed_over if p[-1].lower().endswith(YAML_SUFFIXES)}
        found = (self._config_in(walk.root.joinpath(*folder)) for folder in sorted(folders))
        self._configs = (
            {self._given: read_config(self._given, reading)}
            if self._given
            else dict(filter(None, found))
        )
        self.is_declared = bool(self._configs)
        self.files_read |= self._configs.keys()

    def labels_in(self, file: Path) -> Labels:
        rows = [[*map(float, line.split())] for line in self.text_of(file).splitlines()]
        if file.parent not in self._named:
            self._named[file.parent] = self._names_for(file.parent)
        names, config = self._named[file.parent]
        marks = []
        for number, *values in filter(None, rows):
            box, predicted = _box(values, "kpt_shape" in config)
            if not number.is_integer():
                raise ValueError("has a line that starts with no class number")
            label = str(int(number)) if names is None else names.get(int(number))
            if label is None:
                return Labels([], fault=f"its YOLO class {number:.0f} has no name")
            marks.append(Mark(label, box_of(box, True), predicted))
            self.tallies.update({_NO_NAMES: names is None, _PREDICTED: predicted})
        return Labels(marks)

    def splits(self, images: list[Parts]) -> dict[Parts, str]:
        """An image that is in two splits, as in sets with `val: train`, is in the first."""
        listed: dict[str, str] = {}
        for file, config in (self._configs or self._darknet_lists()).items():
            starts = [*_starts(file, config, self.reading), self.walk.root]
            for split, entry in _entries(config):
                place = _located(entry, starts, self.walk.root)
                places = [place]
                if place and place.suffix.lower() == ".txt":
                    lines, own = filter(None, self.lines_of(place)), [place.parent, *starts]
                    places = [_located(line, own, self.walk.root) for line in lines]
                for place in filter(None, places):
                    listed.setdefault(composed(str(place)), split)
        found, root = {}, str(self.walk.root)
        for parts in images if listed else ():
            above = (os.path.join(root, *parts[:n]) for n in range(len(parts), -1, -1))
            if split := next(filter(None, map(listed.get, map(composed, above))), ""):
                found[parts] = split
        return found

    def _darknet_lists(self) -> dict[Path, Config]:
        """With no data.yaml, lists such as `train.txt` and `valid.txt` give the splits."""
        files = (self.walk.root.joinpath(*parts) for parts in self.walk.others)
        lists = (file for file in files if file.suffix == ".txt" and file not in self.files_read)
        return {file: {file.stem: file.name} for file in lists if file.stem.lower() in SPLIT_NAMES}

    def _names_for(self, folder: Path) -> tuple[dict[int, str] | None, Config]:
        """From the nearest file, since each batch may number its classes in its own way."""
        depth = len(folder.relative_to(self.walk.root).parts)
        folders = [folder, *folder.parents][: depth + 1 + _LEVELS_ABOVE]
        own = [c for f in folders for file, c in self._configs.items() if file.parent == f]
        own = [self._configs[self._given]] if self._given else own
        if own and "names" in own[0]:
            return own[0]["names"], own[0]
        for place in folders:
            if (found := self._config_in(place)) and "names" in found[1]:
                return found[1]["names"], found[1]
            for name in filter(_CLASS_LIST.fullmatch, _listing(place)):
                names = filter(None, map(clean_text, self.lines_of(place / name)))
                return dict(enumerate(names)), {}
        config = next(iter(own or self._configs.values()), {})
        return config.get("names") if len(self._configs) == 1 else None, config

    def _config_in(self, folder: Path) -> tuple[Path, Config] | None:
        files = [folder / n for n in _listing(folder) if n.lower().endswith(YAML_SUFFIXES)]
        for file in (file for file in files if file.stem.lower() in _USUAL_NAMES):
            if config := read_config(file, self.reading):
                return file, config
        configs = {f: c for f in files if (c := read_config(f, self.reading, strict=False))}
        if len({str(config.get("names")) for config in configs.values()}) > 1:
            raise TailwiseError(
                f"{some_of([file.name for file in configs])} in {folder} name different YOLO "
                "classes. Give the one that you mean as DATA."
            )
        return next(iter(configs.items()), None)


def read_config(file: Path, reading: Reading, strict: bool = True) -> Config:
    """The settings of a data.yaml, with `names` by number. Empty for any other YAML file."""
    try:
        if not file.is_file() or file.stat().st_size > _MAX_YAML_BYTES:
            raise ValueError(f"it is not a file of at most {_MAX_YAML_BYTES // 10**6} MB")
        with open_text(file, reading.options.encoding) as text:
            # This loader builds nothing but text, so the classes `no` and `007` keep their names.
            config = yaml.load(text.read().replace("\t", " "), yaml.BaseLoader)
        if not isinstance(config, dict):
            return {}
        if isinstance(names := config.pop("names", None), list | dict):
            numbered = names.items() if isinstance(names, dict) else enumerate(names)
            config["names"] = {int(number): clean_text(name) for number, name in numbered}
    except (yaml.YAMLError, ValueError, AttributeError, RecursionError, OSError) as error:
        if not strict:
            return {}
        raise TailwiseError(
            f"Cannot read {file} as YOLO's data.yaml ({first_line(error)}). Correct it."
        ) from error
    return config if "names" in config or {"nc", "train"} <= config.keys() else {}


def folder_of(file: Path, reading: Reading) -> Path:
    """The folder that holds the images and labels of a data.yaml."""
    if not (config := read_config(file, reading)):
        raise TailwiseError(f"{file} has no 'names', so it is not YOLO's data.yaml.")
    starts = _starts(file, config, reading)
    folders = []
    for place in filter(None, (_located(entry, starts) for _, entry in _entries(config))):
        names = [name.lower() for name in place.parts]
        if "images" in names[-2:]:  # `labels` is beside it
            folders.append(place.parent if names[-1] == "images" else place.parent.parent)
        else:
            folders.append(place if place.is_dir() else place.parent)
    return Path(os.path.commonpath(folders or starts[:1]))


def _box(values: list[float], has_keypoints: bool) -> tuple[tuple[float, ...], bool]:
    """From a centre and a size, or from an outline. Also whether a confidence follows."""
    if len(values) < 4 or not all(-1 < n < _LARGEST_FRACTION for n in values[:4]):
        raise ValueError("has a line that is no box or outline in fractions")
    # A keypoint's visibility is 0, 1 or 2.
    if len(values) < 6 or has_keypoints or max(values) > _LARGEST_FRACTION:
        x, y, width, height = values[:4]
        return (x - width / 2, y - height / 2, width, height), len(values) == 5
    return around(zip(values[::2], values[1::2], strict=False)), bool(len(values) % 2)


def _entries(config: Config) -> Iterator[tuple[str, str]]:
    """Each split, with each of its folders or lists of images."""
    for split in ("train", "val", "test"):
        for value in (v for key, v in config.items() if SPLIT_NAMES.get(key.lower()) == split):
            listed = value if isinstance(value, list) else [value]
            yield from ((split, entry) for entry in listed if entry and isinstance(entry, str))


def _starts(file: Path, config: Config, reading: Reading) -> list[Path]:
    """The folders that its paths may start from, the likeliest first."""
    path = config["path"] if isinstance(config.get("path"), str) else ""
    home = _located(path, [file.parent]) if path else None
    if path and not home and os.path.isdir(file.parent.parent / path):  # it is in `configs/`
        home = Path(os.path.normpath(file.parent.parent / path))
    given = Path(reading.root(file.parent))
    return [*dict.fromkeys(filter(None, (given if reading.options.root else None, home, given)))]


def _located(entry: str, starts: list[Path], inside: Path | None = None) -> Path | None:
    """Sets move between computers, so as little as possible is cut from the start of a path."""
    parts = parts_of(entry)
    for cut in range(max(len(parts), 1)):
        for start in starts:
            path = Path(os.path.normpath(start / "/".join(parts[cut:])))
            if (inside is None or path.is_relative_to(inside)) and os.path.exists(path):
                return path
    return None


def _listing(folder: Path) -> list[str]:
    return sorted(os.listdir(folder)) if os.access(folder, os.R_OK) else []
