"""The application, and the arguments that its commands share."""

from dataclasses import field, fields, make_dataclass
from pathlib import Path
from typing import Annotated, Any, get_origin

from cyclopts import App, Parameter

import tailwise
from tailwise.config import DataOptions, Options, Precision, flag
from tailwise.prediction.options import PredictOptions, RuleOptions

app = App(
    name="tailwise",
    help="Image classification when a few classes have most of the images.",
    version=tailwise.__version__,
    default_parameter=Parameter(negative=(), json_list=False, json_dict=False),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)


def as_flags(options: type[Any], group: str = "", leave_out: tuple[str, ...] = ()) -> Any:
    """The options as flags that default to None, so that only those given override a recipe."""
    made = []
    for option in fields(options):
        kind, reads = option.metadata.get("typed", option.type), hasattr(DataOptions, option.name)
        several = get_origin(kind) is tuple
        default = " ".join(map(str, option.default)) if several else option.default  # type: ignore[arg-type]
        described = Parameter(
            help=option.metadata["help"] + (f" Default: {default}." if default else ""),
            group="Reading DATA" if reads else option.metadata.get("group", group or "Parameters"),
            negative=f"--no-{flag(option.name)[2:]}" if option.default is True else (),
            consume_multiple=option.default == (),
            show_default=False,
        )
        if option.name not in leave_out:
            made.append((option.name, Annotated[kind | None, described], field(default=None)))
    flags = make_dataclass("Flags", made, kw_only=True)
    flags.__module__ = __name__  # cyclopts does not look inside the standard library's types
    return Annotated[flags | None, Parameter(name="*")]


def given(flags: Any) -> dict[str, Any]:
    return (
        {name: value for name, value in vars(flags).items() if value is not None} if flags else {}
    )


def about(text: str, **more: Any) -> Parameter:
    return Parameter(help=text, **more)


_TRAINING = "Training (modes and recipes change some defaults)"
DataFlags: Any = as_flags(DataOptions)
InputFlags: Any = as_flags(DataOptions, "", ("split_column", "class_level", "imbalance_factor"))
PredictFlags: Any = as_flags(PredictOptions)
RuleFlags: Any = as_flags(RuleOptions)
TrainFlags: Any = as_flags(Options, _TRAINING)
CompareFlags: Any = as_flags(
    Options, _TRAINING, ("loss", "contrastive", "sampler", "unlabelled", "taxonomy")
)

Data = Annotated[Path, about("A folder of class folders, or a table of paths and labels.")]
Run = Annotated[Path, about("A run folder, or its model file.")]
Folder = Annotated[Path, about("The folder to write.")]
Json = Annotated[bool, about("Print JSON, for scripts.")]
Recipe = Annotated[
    str, about("small-lt, cifar-lt, imagenet-lt, inaturalist or a TOML file.", show_default=False)
]
Resume = Annotated[bool, about("Continue the work in --out, or start if there is none.")]
Overwrite = Annotated[bool, about("Replace what --out holds.")]
Abstain = Annotated[bool, about("Give no answer when doubtful or far from every class.")]
Device = Annotated[str, about("auto, cpu, cuda or mps.")]
Exactness = Annotated[
    Precision | None, about("The backbone's. By default, the one that the model was scored in.")
]


ClassNames = Annotated[
    tuple[str, ...],
    about(
        "Look for classes by their names. This downloads 1.5 GB the first time.",
        consume_multiple=True,
        show_default=False,
    ),
]
FirstRecipe = Annotated[
    str | None, about("A TOML file of options for the first run, if there is none.")
]
