"""What a labels file did to a run, and which of its images the score rests on."""

from dataclasses import dataclass
from typing import Any

from tailwise.console import counted, listed, some_of
from tailwise.runs import run_folder
from tailwise.runs.run import Run


@dataclass(frozen=True)
class ScoredSample:
    """How the scored images came to be labelled."""

    given: int  # by DATA
    drawn: int
    chosen: int
    chosen_classes: list[str]  # scored on chosen images, for want of any others
    mix_is_known: bool  # some training image was not chosen

    @classmethod
    def of(cls, run: Run) -> "ScoredSample | None":
        """Return None if no labels file added an image."""
        if not (run.metrics.get("labels") or {}).get("added"):
            return None
        paths = {row["path"] for row in run.rows(run_folder.PREDICTIONS)}
        used = [entry for entry in run.entries if not entry.reason]
        scored = [entry for entry in used if entry.path in paths]
        chosen, drawn = [e.label for e in scored if e.is_chosen], sum(e.drawn for e in scored)
        known = not all(entry.is_chosen for entry in used if entry.split == "train")
        return cls(len(scored) - drawn - len(chosen), drawn, len(chosen), sorted({*chosen}), known)

    @property
    def is_biased(self) -> bool:
        return bool(self.chosen) and not (self.given or self.drawn)

    def sentences(self) -> str:
        if self.is_biased:
            mix = "" if self.mix_is_known else " All classes are taken to be equally common."
            return (
                "No scored image was drawn at random, so the score is of images that were chosen "
                f"for labelling, and may not hold for the others.{mix}"
            )
        if self.drawn and not self.given:
            text = (
                "The score and the class mix rest on the images that were drawn at random, and "
                "not on those chosen for labelling."
            )
        else:
            text = "Images that were chosen for labelling train the model, and do not score it."
        if not self.chosen:
            return text
        names = some_of(self.chosen_classes, 3)
        return f"{text} But {names} could be scored only on chosen images."


def labels_applied(run: Run) -> str | None:
    """Say what the labels file changed in DATA. A run from labels alone has no DATA to change."""
    if not (did := run.metrics.get("labels")):
        return None
    return " ".join([*([] if run.is_from_labels else _changes(did)), *_problems(did)]) or None


def _changes(did: dict[str, Any]) -> list[str]:
    deeds = [
        f"{key.replace('_', ' ')} {counted(did[key], 'image')}"
        for key in ("added", "relabelled", "left_out", "confirmed")
        if did[key]
    ]
    new = [f"New classes: {some_of(did['new_classes'])}."] if did["new_classes"] else []
    return [f"The labels file {listed(deeds) or 'changed nothing'}.", *new]


def _problems(did: dict[str, Any]) -> list[str]:
    sentences = {
        f"It changed {counted(did['test_changed'], 'test image')}, so this score cannot be "
        "compared with earlier ones.": did["test_changed"],
        f"{did['unusable']:,} of the labels file's rows could not be used.": did["unusable"],
    }
    return [sentence for sentence, applies in sentences.items() if applies]
