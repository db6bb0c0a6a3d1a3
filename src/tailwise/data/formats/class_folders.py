"""Labels and splits from the names of folders."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from tailwise.console import some_of
from tailwise.data.formats.base import UNLABELLED, Listed, Reader, Reading, is_class
from tailwise.data.formats.masks import MASK, masks_among
from tailwise.data.formats.split_names import split_in
from tailwise.data.manifest import SPLIT_NAMES, clean_text
from tailwise.data.paths.walking import Parts, Walk
from tailwise.data.taxonomy.lineages import folder_lineages


class ClassFolders(Reader):
    """`<class>/...`, `<split>/<class>/...` or `<class>/<split>/...`."""

    def __init__(self, walk: Walk, files: list[Parts], reading: Reading) -> None:
        super().__init__("class folders", str(walk.root))
        self.ignored, self.lists_files = walk.ignored, False
        self.walk, self.reading, self.masks = walk, reading, masks_among(walk.root, files)
        self.unknown_labels = ""  # advice, where the images have label files of an unknown kind
        self.files = [parts for parts in files if parts not in self.masks]
        self._places: set[Parts] = set()  # of the classes' folders
        level = reading.options.class_level
        self._last = level == "last"
        self._level = 1 if level == "last" else level or 1
        self.splits = self._split_folders() if reading.wants_splits else {}
        self._repeated = self._repeated_folders()
        self._splits_inside = reading.wants_splits and self._has_splits_inside()
        if self._level > 1:
            self.format += f" {self._level} levels down"
        if self._last:
            self.format += " at the last level"
        if self.splits:
            self.remarks.append(f"splits from the folders {some_of(list(self.splits))}")
        if self._splits_inside:
            self.remarks.append("splits from the folders inside each class")
        if not reading.options.class_level:
            self._warn_of_deeper_classes()

    def __iter__(self) -> Iterator[Listed]:
        yield from map(self._record, self.files)
        self.lineages = folder_lineages(self._places)
        yield from self.unusable()

    def label_of(self, parts: Parts) -> str:
        return self._record(parts).label

    def unusable(self) -> Iterator[Listed]:
        """The masks, and the folders that cannot be opened."""
        masks = (os.path.join(self.root, *parts) for parts in sorted(self.masks))
        yield from (Listed(mask, mask, reason=MASK) for mask in masks)
        yield from (Listed(f, f, reason="folder cannot be listed") for f in self.walk.unlistable)

    def remedy(self) -> str:
        if self.unknown_labels:
            return self.unknown_labels
        if self._level > 1:
            return "Give a smaller --class-level"
        if self.splits:
            return (
                "Expected DATA/<split>/<class>/<image>, or a table of labels in the folder. "
                "If these folders are classes, add --split-column none"
            )
        beside = sorted(Path(self.root).parent.glob("*.[ct]sv"))[:1]
        table = "".join(f", or give {file} as DATA with --root {self.root}" for file in beside)
        return f"Expected DATA/<class>/<image>{table}"

    def _record(self, parts: Parts) -> Listed:
        path = os.path.join(self.root, *parts)
        record = Listed(path, path, split=self.splits.get(parts[0], ""))
        folders, level = self._below_split(parts), self._level
        if self._last:
            level = max(1, len(folders) - self._splits_inside)
        if self.splits and not record.split:
            record.reason = "outside the train, val and test folders"
        elif not all(map(is_class, folders[:level])):
            record.reason = UNLABELLED
        elif len(folders) < level or not (label := clean_text(folders[level - 1])):
            record.reason = "not inside a class folder"
        else:
            record.label = label
            self._places.add(folders[:level])
            if self._splits_inside and folders[level:]:
                record.split = SPLIT_NAMES.get(folders[level].lower(), "")
        return record

    def _below_split(self, parts: Parts) -> Parts:
        return parts[(parts[0] in self.splits) + (parts[0] in self._repeated) : -1]

    def _split_folders(self) -> dict[str, str]:
        nesting, inside = Counter[str](), defaultdict[str, set[str]](set)
        for parts in self.files:
            if len(parts) > 1:
                nesting[parts[0]] += 1 if len(parts) > 2 else -1
                inside[parts[0]].update(parts[1:-1])
        named = {top: split for top in nesting if (split := split_in(top)[0])}
        exact = {top: split for top, split in named.items() if top.lower() in SPLIT_NAMES}
        # A class may be called "train" too. A split keeps its images a level further down.
        nested = {top: split for top, split in named.items() if nesting[top] > 0}
        # So may "bullet_train" and "test_tube". Splits differ only in the word that names them.
        families = defaultdict[Parts, dict[str, str]](dict)
        for top, split in named.items():
            if top in exact or split not in exact.values():
                families[split_in(top)[1]][top] = split
        family = max(families.values(), key=lambda f: len({*f.values()}), default={})
        if len(named) == len(nesting) and nested and set.intersection(*map(inside.get, nested)):  # type: ignore[arg-type]
            family = {top: split for one in families.values() for top, split in one.items()}
        kinds, deep = {*family.values()}, family.keys() & nested.keys()
        paired = len(kinds) > 1 and "train" in kinds
        if (
            len(exact.keys() & nested.keys()) > 1
            or (len(family) == len(nesting) and (deep or paired))
            or (paired and len(deep) > 1)
            or (paired and deep and all(nesting[top] < 0 for top in nesting if top not in family)
                and 2 * len(family) > len(nesting))
        ):  # fmt: skip
            return family | exact
        if doubtful := [top for top in nested if top in exact or len({*nested.values()}) > 1]:
            self.warnings.append(
                f"'{doubtful[0]}' is read as a class, since its neighbours are not named like "
                f"splits. If it is a split, give {Path(self.root, doubtful[0])} as DATA."
            )
        return {}

    def _repeated_folders(self) -> set[str]:
        """Unpacking `seg_train.zip` into a folder of its own gives `seg_train/seg_train/`."""
        once = {parts[0] for parts in self.files if len(parts) < 4 or parts[1] != parts[0]}
        return self.splits.keys() - once

    def _has_splits_inside(self) -> bool:
        below = (
            self._below_split(parts)[-1 if self._last else self._level :] for parts in self.files
        )
        names = {folders[0].lower() for folders in below if folders}
        splits = {SPLIT_NAMES.get(name) for name in names}
        return not self.splits and None not in splits and "train" in splits and len(splits) > 1

    def _warn_of_deeper_classes(self) -> None:
        inside = Counter(f for parts in self.files if not self.splits or parts[0] in self.splits
                         if (f := self._below_split(parts)) and is_class(f[0]))  # fmt: skip
        depths = Counter[int]()
        for folders, count in inside.items():
            depths[len(folders)] += count
        direct = {folders[0] for folders in inside if not folders[1:]}
        deep = [folders for folders in inside if folders[1:]]
        if not deep or self._splits_inside:
            return
        # Stations have the same species inside them, while a taxonomy has each name once.
        depth = max(depths.keys() - {1}, key=lambda depth: (depths[depth], depth))
        names = Counter(folders[-1] for folders in deep if len(folders) == depth)
        level = depth if len(depths) == 1 or max(names.values()) > 1 else "last"
        example = min(f for f in deep if level == "last" or len(f) == depth)
        if depths[1] < inside.total() - depths[1] or any(f[0] not in direct for f in deep):
            self.warnings.append(
                f"{'Some' if direct else 'All'} images are in a folder inside their class, "
                f"such as '{'/'.join(example)}'. If the class is '{example[-1]}', add "
                f"--class-level {level}; if it is '{example[0]}', --class-level 1."
            )
