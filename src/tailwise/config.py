"""Every option, once: its type, default and help. Flags, keywords and TOML files all end here.

An option's value comes from the first of: the caller, the recipe, the mode's defaults, the field.
"""

import difflib
import math
import os
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import Field, dataclass, field, fields, replace
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args, get_origin

from tailwise.errors import TailwiseError, first_line
from tailwise.files import PathLike

_RECIPES = Path(__file__).with_name("recipes")

Precision = Literal["auto", "float32", "bf16", "int8"]
Resize = Literal["whole", "center-crop"]
LossName = Literal[
    "logit-adjusted", "cross-entropy", "hinge", "class-weighted", "class-balanced", "focal", "ldam"
]
ContrastiveName = Literal["proco", "proco-outside", "supcon", "supcon-inside", "none"]
SamplerName = Literal[
    "natural", "class-aware", "square-root", "over-sampling", "under-sampling", "smote"
]
Augmentation = Literal[
    "resized-crop",
    "crop",
    "flip",
    "scale",
    "rotate",
    "jitter",
    "jitter-hue",
    "grey",
    "autoaugment",
    "randaugment",
    "cutout",
]

_T = TypeVar("_T")
_Learning = TypeVar("_Learning", bound="LearningOptions")


def option(default: _T, text: str, least: float = 0, most: float = math.inf, **shown: Any) -> _T:
    """`shown` may give the `group` of its flag, and the type that it is `typed` as."""
    return field(default=default, metadata={"help": text, "least": least, "most": most, **shown})


@dataclass(frozen=True, kw_only=True)
class DataOptions:
    """How to read DATA."""

    path_column: str = option("", "A table's column of image paths, if it is not found.")
    label_column: str = option("", "A table's column of labels, if it is not found.")
    group_column: str = option(
        "", "A table's column of sites, bursts or patients; none for no groups."
    )
    group_pattern: str = option(
        "", "A regular expression that finds each image's group in its path."
    )
    split_column: str = option(
        "", "A table's column of splits, if it is not found; none for no splits."
    )
    class_level: int | Literal["last"] = option(
        0, "How many folders down the class names are, or last; by default the first.", 0, 32
    )
    boxes: str = option(
        "", "A MegaDetector results file whose boxes to classify, or none for whole images."
    )
    root: str = option("", "The folder that a table's paths start from; by default its own.")
    encoding: str = option("", "A table's text encoding, if it is not UTF-8, UTF-16 or cp1252.")
    imbalance_factor: float = option(1.0, "Draw a CIFAR archive's long-tailed subset.", 1)

    @property
    def named_group_column(self) -> str:
        return "" if self.group_column == NONE else self.group_column


@dataclass(frozen=True, kw_only=True)
class LearningOptions:
    """How to fit a classifier. A head on features needs no more. The defaults are frozen mode's."""

    mode: Literal["frozen", "adapter", "full"] = option(
        "frozen", "What trains: a head on cached features, small adapters too, or everything."
    )
    head: Literal["cosine", "linear"] = option("cosine", "The kind of classifier.")
    loss: LossName = option("logit-adjusted", "The classifier's loss.")
    contrastive: ContrastiveName = option(
        "none", "The second branch's loss; proco where the backbone trains."
    )
    sampler: SamplerName = option("natural", "How batches are drawn.")
    alpha: float = option(1.0, "The weight of the second branch.")
    temperature: float = option(0.1, "The second branch's temperature.", 1e-3)
    projection: tuple[int, int] = option((256, 128), "Its hidden and output sizes.", 2)
    scale: float = option(20.0, "A cosine classifier's scale.", 1e-3)
    penalty: Literal["l2", "l1", "elastic-net"] = option("l2", "A linear head's regulariser.")
    penalty_strength: float = option(0.0, "The regulariser's weight; the bias is left out.")
    epochs: int = option(
        0, "Passes over the data; for a head or adapters, by default, to suit its size.", 1
    )
    batch_size: int = option(256, "Images per step, over all devices.", 2)
    optimizer: Literal["adamw", "sgd"] = option("adamw", "AdamW, or SGD with momentum 0.9.")
    lr: float = option(1e-3, "The peak learning rate.", 1e-12)
    weight_decay: float = option(0.01, "The optimiser's weight decay.")
    schedule: Literal["cosine", "step"] = option("cosine", "step: x0.1 at 80% and at 90%.")
    warmup: float = option(0.1, "The share of steps over which the rate rises.", 0, 0.9)
    seed: int = option(0, "The seed of everything random.", 0, 2**32 - 1)


@dataclass(frozen=True, kw_only=True)
class Options(LearningOptions, DataOptions):
    """All that `train` takes."""

    backbone: str = option(
        "facebook/dinov2-small",
        "A Hub id, a timm name, a local folder, resnet8, resnet32 or pixels.",
    )
    pretrained: bool = option(True, "Start from the backbone's published weights.")
    image_size: int = option(224, "The side of the square that the model sees.", 4, 2048)
    resize: Resize = option("whole", "What of an image goes in it.")
    pooling: bool = option(True, "Learn where in an image to look, and keep that if it helps.")
    thorough: bool = option(
        False, "Also try larger networks and the class names, and keep what helps. Slower."
    )
    augment: tuple[Augmentation, ...] = option((), "The classifier's view, step by step.")
    contrastive_augment: tuple[Augmentation, ...] = option(
        (), "Two more views for the second branch; with none, it shares the classifier's."
    )
    flip: bool = option(True, "Use mirror images. Unless given, only if they alter no class.")
    color: bool = option(True, "Change colour. Unless given, only if that alters no class.")
    rare_augment: bool = option(False, "Augment rarer classes more strongly.")
    find_bursts: bool = option(
        True, "Find bursts and near-copies, and keep each on one side of every split."
    )
    background: str = option(
        "", "The class that shows nothing, unless its name is like empty or good; none for none."
    )
    labels: str = option(
        "", "A labels file, whose corrections and additions apply to DATA; none for no labels."
    )
    taxonomy: str = option(
        "", "A table of each class's genus, family and so on; names for Quercus_alba; or none."
    )
    unlabelled: str = option("", "Unlabelled images to learn from too, in frozen mode.")
    holdout: float = option(
        0.1, "The share held out when the backbone trains and DATA has no val split.", 0, 0.5
    )
    shots: tuple[int, int] = option(
        (20, 100), "Few-shot is below the first; many above the second."
    )
    device: str = option("auto", "auto, cpu, cuda or mps.")
    devices: int = option(1, "Processes on this machine, one per device.", 1)
    precision: Precision = option(
        "auto", "The backbone's arithmetic; auto is the fastest that keeps the accuracy."
    )
    tensorboard: bool = option(False, "Also write the history for TensorBoard.")


NONE = "none"  # as the value of an option, so that a run does not take it over from another
FROM_NAMES = "names"  # as --taxonomy
_NONE_IS_THE_DEFAULT = (
    "path_column",
    "label_column",
    "group_pattern",
    "root",
    "labels",
    "unlabelled",
)
_PATH_OPTIONS = ("root", "boxes", "labels", "unlabelled", "taxonomy")
# These may differ between a run and its continuation.
RUNTIME_OPTIONS = frozenset({"device", "devices", "tensorboard"})
# These are 0 until the size of the data is known, unless the user gave them.
SIZED_OPTIONS = ("epochs", "batch_size")
# The `lr` of a comparison whose methods differ in it.
EACH_METHODS_RATE = 0.0

_MODE_DEFAULTS: dict[str, dict[str, Any]] = {
    "frozen": {},
    "adapter": {"batch_size": 0, "lr": 4e-4, "scale": 25.0, "augment": ("flip",)},
    "full": {
        "epochs": 10,
        "batch_size": 64,
        "lr": 5e-5,
        "scale": 25.0,
        "augment": ("scale", "flip"),
    },
}
_FROM_SCRATCH = {"epochs": 100, "lr": 1e-3, "augment": ("crop", "flip", "randaugment")}
# A head on features starts out balanced, and the other losses pull it towards the common classes.
_WITHOUT_ADJUSTMENT = {"lr": 3e-4}
_LINEAR_ON_FEATURES = {
    "lr": 0.01,
    "weight_decay": 0.0,
    "penalty_strength": 1e-3,
}
# On a frozen backbone the second branch gains nothing, so it runs only if something asks for it.
_OF_THE_SECOND_BRANCH = {"alpha", "temperature", "projection"}
_HEAD_STEPS = {"cosine": 50, "linear": 1000}
_LEAST_EPOCHS = 5
_ADAPTER_STEPS, _MOST_ADAPTER_EPOCHS = 500, 30
_ADAPTER_BATCHES = (64, 32, 16)
CIFAR_RESNETS = {"resnet8": "ResNet-8", "resnet32": "ResNet-32"}
_BUILT_IN: dict[str, dict[str, Any]] = {
    "pixels": {"image_size": 32, "head": "linear"},
    **{name: {"image_size": 32} for name in CIFAR_RESNETS},
}


def resolve(given: Mapping[str, Any]) -> Options:
    """Complete and check the options, so that nothing impossible starts training."""
    chosen = _without_none(checked_options(given))
    mode = chosen.get("mode", "frozen")
    defaults = _MODE_DEFAULTS[mode] | _BUILT_IN.get(chosen.get("backbone", ""), {})
    linear = mode == "frozen" and (defaults | chosen).get("head") == "linear"
    if mode != "frozen" or (chosen.keys() & _OF_THE_SECOND_BRANCH and not linear):
        defaults |= {"contrastive": "proco"}
    if linear:
        defaults |= _LINEAR_ON_FEATURES
    elif mode == "frozen" and chosen.get("loss", Options.loss) != "logit-adjusted":
        defaults |= _WITHOUT_ADJUSTMENT
    if not chosen.get("pretrained", True):
        defaults |= _FROM_SCRATCH
    options = Options(**defaults | chosen)
    if reason := _conflict(options):
        raise TailwiseError(reason)
    return options


def sized(options: _Learning, images: int, devices: int = 1) -> _Learning:
    """Fill in the epochs and the batch: learning takes a number of steps, however few the images.

    Adapters get their steps from smaller batches first, since those cost no more time.
    """
    adapts = options.mode == "adapter"
    steps = _ADAPTER_STEPS if adapts else _HEAD_STEPS[options.head]
    seen = images * (options.epochs or _LEAST_EPOCHS)
    suitable = next((n for n in _ADAPTER_BATCHES if seen // n >= steps), _ADAPTER_BATCHES[-1])
    batch_size = options.batch_size or max(suitable, 2 * devices)
    enough = max(_LEAST_EPOCHS, math.ceil(steps / max(1, images // batch_size)))
    enough = min(enough, _MOST_ADAPTER_EPOCHS) if adapts else enough
    return replace(options, epochs=options.epochs or enough, batch_size=batch_size)


def data_options(given: Mapping[str, Any]) -> DataOptions:
    return DataOptions(**_without_none(_checked(DataOptions, given)))


def checked_options(given: Mapping[str, Any]) -> dict[str, Any]:
    """Those that have a value, under their own names and types."""
    return _checked(Options, given)


def stored_options(resolved: Mapping[str, Any]) -> Options:
    """Of a run, which were checked when it began."""
    values: dict[str, Any] = {
        n: tuple(v) if isinstance(v, list) else v for n, v in resolved.items()
    }
    return Options(**values)


def with_paths(options: Mapping[str, Any], change: Callable[[str], str]) -> dict[str, Any]:
    """`change` is applied to each option that names a file or a folder."""
    paths = {n: options[n] for n in _PATH_OPTIONS if options.get(n, NONE) not in ("", NONE)}
    if paths.get("taxonomy") == FROM_NAMES:
        del paths["taxonomy"]
    if os.path.isabs(backbone := options.get("backbone", "")) or os.path.isdir(backbone):
        paths |= {} if backbone in _BUILT_IN else {"backbone": backbone}
    return dict(options) | {name: change(path) for name, path in paths.items()}


def _without_none(options: dict[str, Any]) -> dict[str, Any]:
    return {n: v for n, v in options.items() if not (v == NONE and n in _NONE_IS_THE_DEFAULT)}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _conflict(options: Options) -> str | None:
    frozen, linear = options.mode == "frozen", options.head == "linear"
    views = (options.augment, options.contrastive_augment)
    rules = {
        "--backbone pixels has no network to train. Use --mode frozen.": (
            options.backbone == "pixels" and not frozen
        ),
        "--backbone pixels keeps every pixel as a feature. Use an --image-size of 128 or less.": (
            options.backbone == "pixels" and options.image_size > 128
        ),
        "--no-pretrained would leave a frozen backbone random. Add --mode full.": (
            not options.pretrained and options.mode != "full"
        ),
        f"{options.backbone} has no published weights. Add --mode full --no-pretrained.": (
            options.backbone in CIFAR_RESNETS and options.pretrained
        ),
        "A linear head on frozen features shares nothing trainable with a second branch. "
        "Use --contrastive none or --head cosine.": (
            frozen and linear and options.contrastive != "none"
        ),
        "LDAM's margins are in cosines, so it needs --head cosine.": (
            options.loss == "ldam" and linear
        ),
        "--penalty-strength needs --head linear: a cosine head ignores its weights' size.": (
            options.penalty_strength > 0 and not linear
        ),
        "SMOTE interpolates fixed features or pixels, so it needs --mode frozen. "
        "With images, use --sampler over-sampling.": options.sampler == "smote" and not frozen,
        "Frozen mode sees each image once, so it cannot augment. Use --mode adapter.": (
            frozen and (any(views) or options.rare_augment)
        ),
        "resized-crop cuts from the original image, so it must be a view's first step.": (
            any("resized-crop" in view[1:] for view in views)
        ),
        "--batch-size is the total over all devices, so it must be at least twice --devices.": (
            not frozen and 0 < options.batch_size < 2 * options.devices
        ),
        "--precision int8 cannot train a backbone. Use --mode frozen, or --precision auto.": (
            options.precision == "int8" and not frozen
        ),
        "--thorough adds to a frozen, pretrained backbone. Leave out --mode and --backbone.": (
            options.thorough and (not frozen or options.backbone == "pixels")
        ),
        "--unlabelled works on frozen features. Use --mode frozen.": (
            bool(options.unlabelled) and not frozen
        ),
        "--shots takes the smaller number first, as in --shots 20 100.": (
            options.shots[0] > options.shots[1]
        ),
    }
    return next((reason for reason, applies in rules.items() if applies), None)


def read_recipe(recipe: PathLike) -> dict[str, Any]:
    built_in = {path.stem: path for path in sorted(_RECIPES.glob("*.toml"))}
    path = built_in.get(str(recipe), Path(recipe))
    if not path.is_file():
        raise TailwiseError(f"No recipe '{recipe}'. Use {', '.join(built_in)} or a TOML file.")
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise TailwiseError(f"{path} is not valid UTF-8 TOML: {first_line(error)}.") from error


def _checked(kind: type[DataOptions], given: Mapping[str, Any]) -> dict[str, Any]:
    known = {one.name: one for one in fields(kind)}
    checked = {}
    for spelling, value in given.items():
        name = spelling.replace("-", "_")
        if name not in known:
            close = difflib.get_close_matches(name, known, 1)
            remedy = f"Did you mean '{close[0]}'?" if close else "See --help for the list."
            raise TailwiseError(f"There is no option '{spelling}'. {remedy}")
        if value is not None:
            checked[name] = _convert(value, known[name].type, known[name])
    return checked


def _convert(value: Any, kind: Any, declared: Field[Any]) -> Any:
    choices, least, most = get_args(kind), declared.metadata["least"], declared.metadata["most"]
    if get_origin(kind) is tuple:
        any_length = choices[-1] is ...
        if isinstance(value, list | tuple) and (any_length or len(value) == len(choices)):
            return tuple(_convert(item, choices[0], declared) for item in value)
        wanted = "a list" if any_length else f"a list of {len(choices)}"
    elif get_origin(kind) is Literal:
        if value in choices:
            return str(value)
        wanted = "one of " + ", ".join(choices)
    elif int in choices:  # a number, or a word
        words = get_args(choices[1])
        if value in words or not isinstance(value, str):
            return value if value in words else _convert(value, int, declared)
        wanted = f"a whole number, or {', '.join(words)}"
    elif kind in (int, float):
        numeric = type(value) is not bool and isinstance(value, Integral if kind is int else Real)
        if numeric and least <= value <= most and math.isfinite(value):
            return kind(value)
        span = f"from {least} to {most}" if most < math.inf else f"of {least} or more"
        wanted = f"a {'whole ' if kind is int else ''}number {span}"
    elif isinstance(value, kind) or (kind is str and isinstance(value, os.PathLike)):
        return kind(value)
    else:
        wanted = "true or false" if kind is bool else "text"
    raise TailwiseError(f"{flag(declared.name)} must be {wanted}, not {value!r}.")


def taken_by(kind: type[_T], keywords: dict[str, Any]) -> _T:
    """The options of a dataclass, which are removed from `keywords`."""
    names = [one.name for one in fields(kind) if one.name in keywords]  # type: ignore[arg-type]
    return kind(**{name: keywords.pop(name) for name in names})
