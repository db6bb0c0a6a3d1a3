"""What a manifest says about its data, and what to do about it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from tailwise.console import counted, some_of
from tailwise.data.audit.account import groups_used, left_out_rows
from tailwise.data.manifest import Entry, Manifest
from tailwise.data.split import unscorable_classes
from tailwise.metrics import imbalance_measures
from tailwise.metrics._imbalance import SHOT_GROUPS, shot_groups


def diagnose(manifest: Manifest, shots: tuple[int, int], bursts: str = "") -> dict[str, Any]:
    """What `inspect --json` prints. Counts and measures are those of the training part.

    `bursts` is a warning that the images seem to come in bursts.
    """
    classes = dict(sorted(manifest.class_counts().items(), key=lambda item: -item[1]))
    groups = shot_groups(list(classes.values()), shots)
    decoded = (entry for entry in manifest.entries if entry.pixel_digest)
    copies = [
        same for same in _grouped(decoded, lambda e: e.pixel_digest).values() if len(same) > 1
    ]
    by_group = _grouped((entry for entry in manifest.used() if entry.group), lambda e: e.group)
    diagnosis = {
        "read_as": getattr(manifest, "read_as", ""),
        "groups": groups_used(manifest),
        "images": sum(classes.values()),
        "classes": classes,
        **imbalance_measures(list(classes.values())),
        "shots": list(shots),
        "shot_groups": {group: int((groups == group).sum()) for group in SHOT_GROUPS},
        "splits": {split: len(manifest.used(split)) for split in ("train", "val", "test")},
        "ignored": manifest.ignored,
        "left_out": left_out_rows(manifest),
        "skipped": [{"path": e.path, "reason": e.reason} for e in manifest.entries if e.reason],
        "duplicates": [[entry.path for entry in same] for same in copies],
        "conflicts": [[e.path for e in same] for same in copies if _differ(same, "label")],
        "leaks": [[e.path for e in same] for same in copies if _differ(same, "split")],
        "leaked_groups": sorted(name for name, same in by_group.items() if _differ(same, "split")),
        "unscorable": unscorable_classes(manifest.used("train")),
    }
    diagnosis["warnings"] = [
        *manifest.warnings,
        *_warnings(manifest, diagnosis),
        *filter(None, [bursts]),
    ]
    diagnosis["advice"] = list(_advice(diagnosis, bool(bursts)))
    return diagnosis


def _grouped(entries: Iterable[Entry], key: Callable[[Entry], str]) -> dict[str, list[Entry]]:
    groups = defaultdict(list)
    for entry in entries:
        groups[key(entry)].append(entry)
    return groups


def _differ(entries: list[Entry], attribute: str) -> bool:
    return len({getattr(entry, attribute) for entry in entries}) > 1


def _warnings(manifest: Manifest, found: dict[str, Any]) -> Iterator[str]:
    spellings = defaultdict(list)
    for label in sorted({entry.label for entry in manifest.entries if entry.label}):
        spellings[label.casefold()].append(label)
    for names in spellings.values():
        if len(names) > 1:
            yield f"{some_of(names)} differ only in case, and count as separate classes."

    absent = [e for e in manifest.entries if e.label and e.label not in found["classes"]]
    unreadable = {entry.label for entry in absent if entry.split == "train"}
    if unreadable:
        yield f"No image of {some_of(sorted(unreadable))} is usable, so it is never predicted."
    if held_out_only := sorted({entry.label for entry in absent} - unreadable):
        yield f"Only val or test has {some_of(held_out_only)}, so it is left out of the scores."
    if skipped := found["skipped"]:
        example = "{path}: {reason}".format(**skipped[0])
        yield f"Skipped {counted(len(skipped), 'file')}, starting with {example}."
    if conflicts := found["conflicts"]:
        yield (
            f"Different labels are given to the copies of {counted(len(conflicts), 'picture')}. "
            "Keep the right label and remove the other copies."
        )
    if leaks := found["leaks"]:
        yield (
            f"More than one split has copies of {counted(len(leaks), 'picture')}. "
            "The held-out copies are not scored."
        )
    if groups := found["leaked_groups"]:
        yield (
            f"Your splits share {counted(len(groups), 'group')} ({some_of(groups)}), which "
            "flatters the scores. Give each group to one split, or drop the split column."
        )


def _advice(found: dict[str, Any], bursts: bool) -> Iterator[str]:
    factor, few = found["imbalance_factor"], found["shot_groups"]["few"]
    if factor >= 3:
        yield (
            f"The largest class has {factor:,.0f} times the images of the smallest. Judge a model "
            "by balanced accuracy, and keep every image: `tailwise train` corrects for the skew."
        )
    else:
        yield "The classes are close to balanced, so the choice of method will matter little."
    if few:
        yield (
            f"Collect more images first for the {counted(few, 'class')} with fewer than "
            f"{found['shots'][0]}: that is where they help most, and where scores are least sure."
        )
    if unscorable := list(found["unscorable"]):
        yield (
            f"Training alone cannot score {some_of(unscorable)}: a score takes two different "
            "images, from different groups if there are groups."
        )
    if len(found["duplicates"]) > len(found["conflicts"]):
        yield "Copies with the same label are kept on one side of any split, and may stay."
    if not (bursts or found["splits"]["val"] or found["splits"]["test"]):
        yield "There is no need to make a split: `tailwise train` scores by cross-validation."
