"""The options of `predict`, once: each is a flag and a keyword."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Literal, get_args

from tailwise.config import Precision, option
from tailwise.errors import TailwiseError
from tailwise.files import PathLike

PriorChoice = PathLike | Mapping[str, float]
Format = Literal["timelapse", "camtrap-dp"]

_RULE, _MORE, _CAMERAS = "Choosing the answer", "More outputs", "Camera traps"
_MOST_OFFSET = 14


@dataclass(frozen=True, kw_only=True)
class RuleOptions:
    """How a model's scores become decisions, wherever it runs."""

    prior: PriorChoice | None = option(
        None,
        "The class mix to expect: balanced, train, estimate or a table. Without it, every class "
        "has the same chance to be chosen, and confidence is true for the training mix.",
        typed=str,
        group=_RULE,
    )
    only: Sequence[str] | None = option(
        (), "Predict only these classes.", typed=tuple[str, ...], group=_RULE
    )
    costs: PathLike | Mapping[str, float] | None = option(
        None,
        "A table of what missing each class costs. The answer is the one of least expected cost.",
        typed=Path,
        group=_RULE,
    )
    max_missed: float | None = option(
        None,
        "Mark background to discard, losing at most this share of the other images, such as 0.05.",
        group=_RULE,
    )


@dataclass(frozen=True, kw_only=True)
class AnswerOptions(RuleOptions):
    """What each image's record says."""

    abstain: bool = option(False, "Give no answer when doubtful or far from every class.")
    min_confidence: float | None = option(
        None, "Give no answer below this confidence, such as 0.9."
    )
    coverage: float | None = option(
        None, "List candidates that hold the true class this often, such as 0.9.", group=_MORE
    )


@dataclass(frozen=True, kw_only=True)
class PredictOptions(AnswerOptions):
    labels: PathLike | None = option(
        None,
        "A labels file, whose answers replace the model's. By default the run's own; or none.",
        typed=str,
    )
    groups: PathLike | None = option(
        None, "A table with one answer for each burst or track.", group=_MORE, typed=Path
    )
    counts: PathLike | None = option(
        None, "A table of how many there are of each class.", group=_MORE, typed=Path
    )
    sort_into: PathLike | None = option(
        None, "Copy the images here, into a folder for each answer.", group=_MORE, typed=Path
    )
    link: bool = option(False, "Sort links, not copies.", group=_MORE)
    gap: float | None = option(
        None, "Join a camera's bursts within this many minutes into one visit.", group=_CAMERAS
    )
    format: Format | None = option(
        None, "Write --out for Timelapse, or as Camtrap DP's observations.", group=_CAMERAS
    )
    utc_offset: float | None = option(
        None, "For Camtrap DP, the hours by which the clocks were ahead of UTC.", group=_CAMERAS
    )
    device: str = option("auto", "auto, cpu, cuda or mps.")
    devices: int = option(1, "How many GPUs or processes share the work.")
    precision: str | None = option(
        None, "The backbone's. By default, the one that the model was scored in.", typed=Precision
    )
    overwrite: bool = option(False, "Replace files that someone may have changed.")

    @property
    def wants_groups(self) -> bool:
        return bool(self.groups) or self.gap is not None or self.format == "camtrap-dp"

    def __post_init__(self) -> None:
        gap, offset = self.gap, self.utc_offset
        rules = {
            "--link says how to sort the images. Add --sort-into and a folder.": (
                self.link and self.sort_into is None
            ),
            f"--gap must be a number of minutes, such as 30, not {gap!r}.": not (
                gap is None or (isinstance(gap, Real) and gap >= 0)
            ),
            f"--format must be timelapse or camtrap-dp, not {self.format!r}.": (
                self.format not in (None, *get_args(Format))
            ),
            "--utc-offset is for the times in Camtrap DP. Add --format camtrap-dp.": (
                offset is not None and self.format != "camtrap-dp"
            ),
            f"--utc-offset must be from -14 to 14 hours, not {offset!r}.": not (
                offset is None or (isinstance(offset, Real) and abs(offset) <= _MOST_OFFSET)
            ),
        }
        if reason := next((reason for reason, applies in rules.items() if applies), None):
            raise TailwiseError(reason)
