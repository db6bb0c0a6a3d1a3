"""Laying a labels file over DATA's manifest. No image is moved or changed."""

import difflib
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from tailwise.collection.labels.decisions import Decision
from tailwise.collection.labels.fair_sample import mark_drawn
from tailwise.collection.labels.labels_file import LabelsFile
from tailwise.collection.labels.matcher import Matcher, keys_of
from tailwise.collection.labels.renames import apply_renames, renamed_in_data, renamings_in
from tailwise.config import Options
from tailwise.console import counted, some_of
from tailwise.data.audit.scan import scan
from tailwise.data.groups.given_groups import Grouping, tie_crops
from tailwise.data.manifest import Entry, Manifest, clean_text
from tailwise.data.paths.locations import file_of
from tailwise.errors import TailwiseError

LEFT_OUT = "left out by the labels file"
_REPLACED = "it is not the image that was labelled (if it was only edited, add a new row for it)"
_IN_TEST = "it is a copy of a test image"


class EarlierRun(Protocol):
    """A run on the same DATA. It shows what DATA has renamed or relabelled since."""

    @property
    def entries(self) -> list[Entry]: ...
    @property
    def options(self) -> Options: ...
    def labels_file(self, path: str, encoding: str, root: str) -> LabelsFile: ...


def apply_labels(
    manifest: Manifest, options: Options, earlier: EarlierRun | None = None
) -> list[Decision]:
    """Change a scanned manifest as `options.labels` says. Returns its rows, as understood."""
    asked = options.labels, options.encoding, options.root
    file = earlier.labels_file(*asked) if earlier else LabelsFile(*asked[:2], root=options.root)
    if not file.path.exists():
        raise TailwiseError(
            f"--labels {options.labels} does not exist. Give a table with the columns path and "
            "label, such as a filled-in table from `tailwise suggest`, or give --labels none."
        )
    rows, entries = file.rows(), earlier.entries if earlier else []
    renamed = renamed_in_data(manifest, file.standing(rows), entries)
    rows, names = _following(rows, renamed, manifest)
    in_data = {id(entry): entry.label for entry in manifest.entries}
    given = {entry.label for entry in manifest.used()}
    for entry in manifest.entries:
        entry.label = names.get(entry.label, entry.label)
    decisions, classes = file.standing(rows), list(manifest.class_counts())
    before = [(entry, entry.label) for entry in manifest.used()]
    history = _History(entries if earlier and earlier.options.labels else [], renamed)
    overlay = _Overlay(manifest, decisions, history, in_data)
    problems = [(d.path, problem) for d in decisions if (problem := overlay.apply(d))]
    if problems:
        reason = Counter(problem for _, problem in problems).most_common(1)[0][0]
        example = next(path for path, problem in problems if problem == reason)
        message = (
            f"{len(problems):,} of the {counted(len(decisions), 'label')} in {file.path} cannot be "
            f"used; most often: {reason} ({example})."
        )
        if 2 * sum(problem != _IN_TEST for _, problem in problems) > len(decisions):
            raise TailwiseError(
                f"{message} Its paths must be absolute, or start from its folder or --root. If the "
                "images have been moved, `tailwise review RUN THEIR_FOLDER` finds them again."
            )
        manifest.warnings.append(message)
    if overruled := overlay.overruled:
        manifest.warnings.append(
            f"DATA has changed the label of {counted(len(overruled), 'image')} since {file.path} "
            "gave one. DATA's label is the later, so it stands."
        )
    if not (decisions or names):
        manifest.warnings.append(f"{file.path} has no labels yet. Fill in its label column.")

    added, root = list(overlay.added.values()), str(file.path.parent)
    grouping = Grouping(options, root)
    for entry in added:
        entry.group = entry.group or grouping.of(entry.path)
    manifest.entries += added
    mark_drawn(added, rows)
    if added:
        tie_crops(manifest.used("train"), root)
    changed = [entry for entry, label in before if entry.reason or entry.label != label]
    for entry, _ in before:
        entry.data_label = in_data[id(entry)] if entry.label != in_data[id(entry)] else ""
    for entry in changed:
        entry.origin = "" if entry.reason else "relabelled"
    new = [name for name in manifest.class_counts() if name not in classes]
    manifest.warnings += _misspelt(new, classes)
    manifest.amendments = {
        "file": str(file.path),
        "added": len(added),
        "drawn": sum(entry.drawn for entry in added),
        "relabelled": sum(not entry.reason for entry in changed),
        "left_out": sum(bool(entry.reason) for entry in changed),
        "confirmed": len(overlay.decided - set(map(id, changed))),
        "unusable": len(problems),
        "test_changed": sum(entry.split == "test" for entry in changed + added),
        "new_classes": new,
        "renamed": renamed | {old: new for old, new in names.items() if old in given},
        "renamings": renamings_in(rows),
    }
    return [replace(row, label=overruled.get(_row_of(row), row.label)) for row in rows]


def _following(
    rows: list[Decision], renamed: Mapping[str, str], manifest: Manifest
) -> tuple[list[Decision], dict[str, str]]:
    """Let rows follow the classes that DATA has `renamed`. Also return the file's own renamings."""
    current, names = apply_renames(rows)
    unchanged = manifest.class_counts().keys() - renamed.keys() - set(renamed.values())
    # A class that the file merged with another goes on, so its rows stay where they are.
    going_on = {names.get(name, name) for name in unchanged}
    moves = {names.get(old, old): names.get(new, new) for old, new in renamed.items()}
    moves = {old: new for old, new in moves.items() if old not in going_on and old != new}
    return [
        replace(row, label=moves[now.label]) if now.label in moves and not row.renames else row
        for row, now in zip(rows, current, strict=True)
    ], names


def unamended(entry: Entry) -> Entry:
    """An image of DATA as it was before a labels file relabelled it or left it out."""
    reason = "" if entry.reason == LEFT_OUT else entry.reason
    return replace(entry, label=entry.data_label or entry.label, reason=reason)


class _History:
    """Tells whether DATA gave a picture its label after a row did."""

    def __init__(self, earlier: Sequence[Entry], renamed: Mapping[str, str]) -> None:
        self._renamed = renamed
        # Before format 3, a run did not keep what DATA had said of a relabelled image.
        self._before = {
            entry.digest: entry
            for entry in earlier
            if not entry.reason and (entry.data_label or entry.origin != "relabelled")
        }

    def data_is_later(self, entry: Entry, label: str, decision: Decision, by_name: bool) -> bool:
        """`label` is the one that DATA gives the `entry`."""
        if was := self._before.get(entry.digest):
            in_data = "" if was.origin == "added" else was.data_label or was.label
            is_unchanged = label == self._renamed.get(in_data, in_data)
            if is_unchanged or decision.label == self._renamed.get(was.label, was.label):
                return not is_unchanged
        # With no run to tell, a picture in a class folder that the row lacks was filed since.
        folders = _folders(decision.earlier_path or decision.path)
        folders |= {self._renamed.get(folder, folder) for folder in folders}
        return not by_name and bool(decision.digest) and label in _folders(entry.path) - folders


class _Overlay:
    """Changes the images that each decision is about, or adds its image."""

    def __init__(
        self,
        manifest: Manifest,
        decisions: Sequence[Decision],
        history: _History,
        in_data: Mapping[int, str],
    ) -> None:
        """`in_data` has the label that DATA itself gives each entry, by the entry's id."""
        self._history, self._in_data, self._used = history, in_data, manifest.used()
        self.overruled: dict[tuple[str, str], str] = {}  # DATA's later label, by row
        self.added: dict[str, Entry] = {}  # by pixels, so that copies are added once
        self.decided: set[int] = set()
        self._own_labels = {id(entry): entry.label for entry in self._used}
        self._paths = {entry.path for entry in self._used}
        # A row of DATA that had no label keeps its group and its split when it gets one.
        listed = {entry.path: entry for entry in manifest.entries if entry.reason}
        self._outside: dict[str, Entry] = {}
        for path, group in ((d.path, d.group) for d in decisions if d.path not in self._paths):
            row = listed.get(path) or Entry(path, "")
            self._outside[path] = Entry(path, "", row.group or group, row.split or "train")
        scan(list(self._outside.values()))
        revived = {d.path for d in decisions if d.label} & listed.keys() & self._outside.keys()
        revived -= {path for path, entry in self._outside.items() if entry.reason}
        manifest.entries = [entry for entry in manifest.entries if entry.path not in revived]
        self._matcher = Matcher(keys_of(self._used))
        # Asking once for all is far quicker than one by one, and the matcher remembers.
        self._matcher.subjects([*decisions, *map(_about, self._outside.values())])

    def apply(self, decision: Decision) -> str:
        """Returns why it could not be applied, if so."""
        ((numbers, by_path),) = self._matcher.subjects([decision])
        found = self._outside.get(decision.path)
        if found and (found.reason or decision.digest not in ("", found.digest)):
            problem, found = found.reason or _REPLACED, None
        else:
            problem = _REPLACED
        if by_path:
            return self._set([self._used[n] for n in numbers], decision, not decision.earlier_path)
        copies = [self._used[number] for number in numbers]
        if found and (linked := self._links_to(found)):
            return self._set(linked, decision, by_name=True)
        if copies:
            return self._set(copies, decision, by_name=False)
        if not found:
            return problem if decision.label or decision.path in self._paths else ""
        self.added.pop(key := found.pixel_digest or found.digest, None)
        if decision.label:
            self.added[key] = replace(found, label=decision.label, origin="added")
        return ""

    def _links_to(self, file: Entry) -> list[Entry]:
        """Find DATA's images that are this very file under another name."""
        copies = (self._used[n] for n in self._matcher.subjects([_about(file)])[0].numbers)
        return [e for e in copies if os.path.samefile(file_of(e.path), file_of(file.path))]

    def _set(self, entries: list[Entry], decision: Decision, by_name: bool) -> str:
        """A test image changes only if a row names it."""
        allowed = [entry for entry in entries if by_name or entry.split != "test"]
        label = decision.label or ""
        for entry in allowed if label else ():
            own, in_data = self._own_labels[id(entry)], self._in_data[id(entry)]
            if own != label and self._history.data_is_later(entry, in_data, decision, by_name):
                label = self.overruled[_row_of(decision)] = own
                break
        for entry in allowed:
            entry.label, entry.reason = label or entry.label, "" if label else LEFT_OUT
            self.decided.add(id(entry))
        return "" if allowed else _IN_TEST


def _about(file: Entry) -> Decision:
    return Decision(file.path, "", file.digest)


def _row_of(decision: Decision) -> tuple[str, str]:
    return decision.written, decision.digest or decision.path


def _folders(location: str) -> set[str]:
    return set(map(clean_text, Path(file_of(location)).parent.parts))


def _misspelt(new: Sequence[str], classes: Sequence[str]) -> list[str]:
    def plain(name: str) -> str:
        return "".join(filter(str.isalnum, name.casefold())).lstrip("0")

    known = {plain(name): name for name in classes}
    return [
        f"The labels file makes the new class {some_of([name])}. If you meant "
        f"{some_of([known[close[0]]])}, correct the spelling."
        for name in new
        if (close := difflib.get_close_matches(plain(name), known, 1, cutoff=0.85))
    ]
