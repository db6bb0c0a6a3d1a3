"""What to try next, from a run's own figures, each with its command."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, fields
from itertools import count
from typing import Any

from tailwise.config import DataOptions, Options, flag
from tailwise.console import counted
from tailwise.data.audit.shortcut_search import Shortcut, remedy
from tailwise.report import findings
from tailwise.report.chance import is_at_chance
from tailwise.report.classes import scored_classes
from tailwise.report.findings import Confusions
from tailwise.report.shortcut_notes import shortcut_notes
from tailwise.report.wording import percent
from tailwise.runs import run_folder
from tailwise.runs.run import Run
from tailwise.shell import command_line

_GOOD = 0.9  # a recall above which a dearer model has little left to gain
_SURE = 0.8  # the confidence in another class at which an image's label is worth checking
_NAMED = 10
_LONGEST_USEFUL_LIST = 3
# What describes the data and the question, and so carries over to any other way of training.
_OF_THE_DATA = (
    *(option.name for option in fields(DataOptions)),
    *("labels", "find_bursts", "shots", "resize", "flip", "color", "seed"),
)


@dataclass(frozen=True)
class Step:
    title: str
    why: str
    commands: list[str]


def next_steps(run: Run, confusions: Confusions | None = None) -> list[Step]:
    """Most promising first. The commands name the run as it was given."""
    on = _Advice(run, confusions or Confusions(run.rows(run_folder.PREDICTIONS)))
    if is_at_chance(run.metrics):  # nothing that builds on this model would help
        pixels = run.resolved["backbone"] == "pixels"
        return [on.check_data(), *(on.stronger_model() if pixels else ())]
    # More images cure rare classes, but not classes that have plenty and are still missed.
    cures = [on.more_images(), on.stronger_model()]
    if on.confused or run.resolved["backbone"] == "pixels":
        cures.reverse()
    steps = [on.remove_shortcuts(), on.label_more(), *cures]
    return [step for some in (*steps, on.check_labels(), on.pool(), on.use()) for step in some]


class _Advice:
    def __init__(self, run: Run, confusions: Confusions) -> None:
        self.run, self.confusions, folder = run, confusions, run.files
        # A run that replaces another is written aside, and then moved into its place.
        self.home = folder.parent if folder.name == run_folder.NEXT else folder
        self.name = os.path.join(".", self.home) if str(folder).startswith("-") else str(self.home)
        self.metrics, self.config, self.data = run.metrics, run.resolved, data_argument(run.data)
        self.classes = scored_classes(self.metrics, run.details["diagnosis"]["unscorable"])
        self.score = self.metrics["balanced_accuracy"]
        self.weak = self.score is not None and self.score < _GOOD
        self.confused = self._confused_large_classes()

    def check_data(self) -> Step:
        why = (
            "Look at some images of each class. If they are not what their labels say, correct the "
            "folders or the table. If you cannot tell the classes apart either, crop to the "
            "subject or merge the classes. If there are only a few, add more."
        )
        command = command_line(["tailwise", "review", self.name])
        return Step("Check that the labels fit the pictures.", why, [command])

    def remove_shortcuts(self) -> Iterator[Step]:
        if not (notes := shortcut_notes(self.run.shortcuts)):
            return
        remedies = remedy([Shortcut.of(one) for one in self.run.shortcuts])
        marked = (e for e in self.run.entries if e.label in notes[0].classes and not e.reason)
        image = next((entry.path for entry in marked if entry.split == "train"), "IMAGE")
        page = self._beside("why", ".html")
        why = f"{remedies} Then train again. To see what the model goes by now:"
        command = command_line(["tailwise", "explain", self.name, image, "--out", page])
        yield Step(f"Remove the shortcut{'s' if notes[1:] else ''}.", why, [command])

    def label_more(self) -> Iterator[Step]:
        if self.run.is_from_labels:
            why = (
                "The page shows the most useful ones in POOL, your folder of images. It also draws "
                "some at random, which make the score fair."
            )
            command = command_line(["tailwise", "review", self.name, "POOL"])
            yield Step("Label more images.", why, [command])

    def stronger_model(self) -> Iterator[Step]:
        backbone = self.config["backbone"]
        if self.config["mode"] != "frozen" or self.score is None:
            return
        if backbone == "pixels":
            if self.weak:
                why = "This model sees only raw pixels."
                yield Step("Use a pretrained backbone.", why, [self._train("pretrained")])
            return
        # No mode is advised, since none has been measured to beat the default.
        if (self.confused or self.weak) and not self.config.get("thorough"):
            reason = self.confused or "The default model is small and quick."
            why = f"{reason} Larger networks, and the class names, often tell more classes apart."
            yield Step("Train more thoroughly.", why, [self._again("thorough", "--thorough")])

    def more_images(self) -> Iterator[Step]:
        crossed = self.metrics["evaluated_on"] != "test"
        for one in self.classes if crossed else ():
            if one["support"]:
                one["examples"] += one.get("groups", one["support"]) - one["support"]
                one["examples"] = max(1, one["examples"])
        small = [
            one
            for one in self.classes
            if (one["recall"] or 0) < _GOOD
            and (one["group"] != "many" or (crossed and one["recall"] is None))
        ]
        names = [one["name"] for one in findings.neediest(small, _NAMED)]
        if not names or self.run.is_from_labels:
            return
        find = [name for name in names if name.isprintable()]
        # A name that starts with a dash would be read as a flag.
        dashed = any(name.startswith("-") for name in find)
        wanted = [f"--find={name}" for name in find] if dashed else ["--find"] * bool(find) + find
        table = self._beside("to-label", ".csv")
        commands = [
            command_line(["tailwise", "suggest", self.name, "POOL", "--out", table, *wanted])
        ]
        if self.config.get("labels"):
            then = f"Label them, add the rows to {self.config['labels']}, and train again."
        else:
            then = "Fill in the table's label column, and train again."
        labels = self.config.get("labels") or table
        commands.append(self._again("more", "--labels", labels))
        why = (
            f"{counted(len(small), 'class')} with few examples scored under {percent(_GOOD, 0)} or "
            "could not be scored. Search POOL, a folder of your unlabelled images, for "
            f"{'more' if len(find) == len(small) else f'the {len(find)} neediest'}. {then}"
        )
        yield Step("Find more images of the weakest classes.", why, commands)

    def check_labels(self) -> Iterator[Step]:
        doubted = findings.suspects(self.run.rows(run_folder.HELD_OUT))
        if any(row.get("burst_label") or float(row["confidence"] or 0) >= _SURE for row in doubted):
            why = (
                f"The model doubts the labels of {counted(len(doubted), 'training image')}. Look "
                "at them in your browser, the clearest first, and correct any that are wrong."
            )
            command = command_line(["tailwise", "review", self.name])
            yield Step("Check the doubtful labels.", why, [command])

    def pool(self) -> Iterator[Step]:
        few, config = self.metrics["few"], self.config
        if config["mode"] != "frozen" or config.get("unlabelled") or few is None or few >= _GOOD:
            return
        why = (
            "They can help the rare classes with no labelling, and are kept only if your held-out "
            "labels show a clear gain."
        )
        command = self._again("pool", "--unlabelled", "POOL")
        yield Step("Learn from unlabelled images too.", why, [command])

    def use(self) -> Iterator[Step]:
        words = ["tailwise", "predict", self.name, "NEW_IMAGES", "--out", "answers.csv"]
        why = "Each image gets an answer and a confidence."
        if self.score is None:
            why = "Check its answers yourself, since it could not be scored."
        elif self.weak and self.metrics["calibrated"]:
            why = "It still makes mistakes, so "
            size = (self.metrics.get("candidates") or {}).get("mean_size")
            if size and size <= min(_LONGEST_USEFUL_LIST, len(self.classes) / 2):
                words += ["--coverage", "0.9"]
                why += (
                    f"ask for a list of candidates, {size:.1f} on average, that holds the right "
                    "class about nine times in ten."
                )
            else:
                why += "check its answers, starting with the least confident."
        yield Step("Use the model.", why, [command_line(words)])

    def _confused_large_classes(self) -> str | None:
        """Where classes with plenty of images are missed, the features are at fault."""
        group = next((g for g in ("many", "medium") if self.metrics[g] is not None), None)
        if not group or self.metrics[group] >= _GOOD:
            return None
        kind = "common" if group == "many" else "medium-sized"
        text = f"Even the {kind} classes are confused"
        mistakes = (
            (times, one["name"], rival)
            for one in self.classes
            if one["group"] == group
            for rival, times in self.confusions.taken_for[one["name"]].items()
        )
        times, name, rival = max(mistakes, default=(0, "", ""))
        return text + (f": “{name}” was taken for “{rival}” {times:,} times." if times > 2 else ".")

    def _again(self, suffix: str, *more: str) -> str:
        recipe = os.path.join(self.name, run_folder.CONFIG)
        words = ["tailwise", "train", self.data, "--out", self._beside(suffix), "--recipe", recipe]
        return command_line([*words, *more])

    def _train(self, suffix: str, **changes: Any) -> str:
        """Not --recipe: what was given for this mode or backbone may not suit another."""
        words = ["tailwise", "train", self.data, "--out", self._beside(suffix)]
        options = {name: self.config[name] for name in _OF_THE_DATA if name in self.config}
        for name, value in (options | changes).items():
            default = getattr(Options, name, "")
            if value == (list(default) if isinstance(default, tuple) else default):
                continue
            if isinstance(value, bool):
                words.append(flag(name if value else f"no_{name}"))
            elif isinstance(value, list):
                words += [flag(name), *map(str, value)]
            elif str(value).startswith("-"):
                words.append(f"{flag(name)}={value}")
            else:
                words += [flag(name), str(value)]
        return command_line(words)

    def _beside(self, suffix: str, extension: str = "") -> str:
        """A name next to the run's that is still free."""
        base = os.path.abspath(self.home) if self.home.name in ("", "..") else self.name
        names = (f"{base}-{suffix}{f'-{n}' * (n > 1)}{extension}" for n in count(1))
        return next(name for name in names if not os.path.lexists(name))


def data_argument(data: str) -> str:
    """A data frame has no path to put in a command."""
    return data if os.path.isabs(data) else "DATA"
