"""What a finished run learnt from and how it answered, to compare its successor with."""

from contextlib import suppress
from pathlib import Path

from tailwise.answers.records import SUBJECT_FIELDS
from tailwise.console import counted
from tailwise.report.chance import chance_warning
from tailwise.report.findings import suspects
from tailwise.report.wording import class_changes, group_changes, percent
from tailwise.review_page.messages import Json
from tailwise.review_page.tally import Tally
from tailwise.runs import run_folder
from tailwise.runs.run import Run
from tailwise.runs.since import ScoredAnswers

NO_MODEL = "There is no model yet. Label some images, and then press Retrain."
_VERDICTS = {
    "better": "This model is better than {}",
    "worse": "This model is worse than {}",
    "within noise": "The change is within noise",
}


def model_id(run: Path) -> str:
    """Changes when the run is replaced. Empty while it has no model."""
    with suppress(OSError):
        status = ((run_folder.current(run) if run.is_dir() else run) / run_folder.MODEL).stat()
        return f"{status.st_size}-{status.st_mtime_ns}"
    return ""


class Results:
    """With no model in the folder yet, it has learnt nothing and has answered nothing."""

    def __init__(self, run: Path) -> None:
        self.id = model_id(run)
        self.opened = opened = Run(run) if self.id else None
        self.tally = Tally(opened.entries if opened else [])
        self.data = opened.data if opened else ""
        self.warnings = opened.details["diagnosis"]["warnings"] if opened else []
        self.chance = chance_warning(opened.metrics) if opened else None
        self._trained_at = int(self.id.rpartition("-")[2] or 0)
        self._scored = ScoredAnswers(opened)
        first = next(iter(opened.rows(run_folder.PREDICTIONS) if opened else ()), {})
        self.looks_closer = SUBJECT_FIELDS[0] in first
        doubted = suspects(opened.rows(run_folder.HELD_OUT) if opened else ())
        named = self._scored.named
        # Each image whose label the run doubts, with its answer. The clearest come first.
        self.doubts = [(named[r["path"]], r["predicted"]) for r in doubted if r["path"] in named]

    @property
    def could_be_thorough(self) -> bool:
        """Whether `train --thorough` suits the run's options, and is not among them already."""
        if not self.opened:
            return False
        options = self.opened.options
        return options.mode == "frozen" and options.backbone != "pixels" and not options.thorough

    def first(self) -> Json:
        """What there is to say of a run that replaced none."""
        score = self.opened.metrics["balanced_accuracy"] if self.opened else None
        verdict = f"The first model knows {counted(len(self._scored.counts), 'class')}. " + (
            "There are too few labels to score it yet."
            if score is None
            else f"Over all classes that could be scored, its recall is {percent(score)}."
        )
        said = {"verdict": verdict, "basis": "", "groups": [], "classes": []}
        return said | {"first": True, "chance": self.chance}

    def since(self, before: "Results") -> Json:
        """What changed, on the images that both runs scored without having trained on them."""
        went_back = self._trained_at < before._trained_at
        other = "the newer one" if went_back else "the one before"
        return self._change(before, other) | {"went_back": went_back, "chance": self.chance}

    def _change(self, before: "Results", other: str) -> Json:
        sizes, counts = self._scored.counts, self._scored.counts_of(before._scored)
        new = [self._new_class(name) for name in sorted(sizes.keys() - counts)]
        if not (change := self._scored.change_since(before._scored)):
            verdict = f"No image was scored by both this model and {other}."
            return {"verdict": verdict, "basis": "", "groups": [], "classes": new}

        overall = change["balanced_accuracy"]
        moved = dict(class_changes(change))
        return {
            "verdict": (
                f"{_VERDICTS[overall['verdict']].format(other)}: over all classes, recall went "
                f"from {percent(overall['before'])} to {percent(overall['after'])}."
            ),
            "basis": (
                f"Both were scored on the same {counted(change['images'], 'held-out image')}, with "
                "the labels as they are now. Classes count as common, medium or rare by their "
                "earlier size." + " New classes are not in the averages." * bool(new)
            ),
            "groups": [{"name": f"{name} classes"} | one for name, one in group_changes(change)],
            "classes": new
            + [
                {"name": name, "images": _growth(counts[name], sizes[name])} | one
                for name, one in (moved | change["per_class"]).items()
            ],
        }

    def _new_class(self, name: str) -> Json:
        answers, named = self._scored.answers, self._scored.named
        right = [answer == name for key, answer in answers.items() if named[key].label == name]
        return {
            "name": name,
            "images": _growth(0, self._scored.counts[name]),
            "after": sum(right) / len(right) if right else None,
            "verdict": "new class",
        }


def _growth(before: int, after: int) -> str:
    return f"{after:,}" if before == after else f"{before:,} → {after:,}"
