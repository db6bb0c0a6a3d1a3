"""The command line: parses, calls a workflow, prints."""

import io
import sys
from dataclasses import field, fields, make_dataclass
from pathlib import Path
from typing import Annotated, Any, get_origin

from cyclopts import App, CycloptsError, Parameter

import tailwise
from tailwise.config import DataOptions, Options, Precision
from tailwise.console import printable
from tailwise.data import run_folder
from tailwise.errors import TailwiseError, first_line
from tailwise.files import to_json
from tailwise.report import terminal

app = App(
    name="tailwise",
    help="Image classification when a few classes have most of the images.",
    version=tailwise.__version__,
    default_parameter=Parameter(negative=(), json_list=False, json_dict=False),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)


def _flags(options: type[DataOptions], group: str, leave_out: tuple[str, ...] = ()) -> Any:
    """The options as flags that default to None, so that only those given override a recipe."""
    made = []
    for option in fields(options):
        several = get_origin(option.type) is tuple
        default = " ".join(map(str, option.default)) if several else option.default  # type: ignore[arg-type]
        about = Parameter(
            help=option.metadata["help"] + (f" Default: {default}." if default else ""),
            group="Reading DATA" if option.name in DataOptions.__annotations__ else group,
            negative=f"--no-{option.name}" if option.default is True else (),
            consume_multiple=option.default == (),
            show_default=False,
        )
        if option.name not in leave_out:
            made.append((option.name, Annotated[option.type, about], field(default=None)))
    flags = make_dataclass("Flags", made, kw_only=True)
    flags.__module__ = __name__  # cyclopts does not look inside the standard library's types
    return Annotated[flags, Parameter(name="*")]


def _given(flags: Any) -> dict[str, Any]:
    return (
        {name: value for name, value in vars(flags).items() if value is not None} if flags else {}
    )


def _about(text: str, **more: Any) -> Parameter:
    return Parameter(help=text, **more)


_TRAINING = "Training (modes and recipes change some defaults)"
DataFlags: Any = _flags(DataOptions, "")
InputFlags: Any = _flags(DataOptions, "", ("group_column", "imbalance_factor"))
TrainFlags: Any = _flags(Options, _TRAINING)
CompareFlags: Any = _flags(Options, _TRAINING, ("loss", "contrastive", "sampler"))

Data = Annotated[Path, _about("A folder of class folders, or a table of paths and labels.")]
Run = Annotated[Path, _about("A run folder, or its model file.")]
Folder = Annotated[Path, _about("The folder to write.")]
Json = Annotated[bool, _about("Print JSON, for scripts.")]
Recipe = Annotated[
    str, _about("cifar-lt, imagenet-lt, inaturalist or a TOML file.", show_default=False)
]
Resume = Annotated[bool, _about("Continue the work in --out, or start if there is none.")]
Overwrite = Annotated[bool, _about("Replace what --out holds.")]
Prior = Annotated[str, _about("The class mix to expect: balanced, train, estimate or a table.")]
Only = Annotated[
    tuple[str, ...],
    _about("Predict only these classes.", consume_multiple=True, show_default=False),
]
Abstain = Annotated[bool, _about("Give no answer when doubtful or far from every class.")]
Device = Annotated[str, _about("auto, cpu, cuda or mps.")]
Exactness = Annotated[Precision, _about("The backbone's; auto is bf16 on hardware that has it.")]


@app.command(sort_key=0)
def demo(*, out: Folder = Path("tailwise-demo"), overwrite: Overwrite = False) -> None:
    """Train on a small long-tailed sample, and set ProCo beside plain cross-entropy."""
    runs = tailwise.demo(out, overwrite=overwrite)
    terminal.say(f"Report: {out / run_folder.REPORT}")
    terminal.show_demo(runs)


@app.command(sort_key=1)
def inspect(
    data: Data,
    /,
    *,
    json: Json = False,
    out: Annotated[Path | None, _about("A folder for the manifest, charts and a page.")] = None,
    shots: Annotated[tuple[int, int], _about("The limits of the shot groups.")] = Options.shots,
    flags: DataFlags = None,
) -> None:
    """Diagnose a data set: imbalance, unreadable files, duplicates and leaks."""
    diagnosis = tailwise.inspect(data, out, shots=shots, **_given(flags))
    if json:
        print(to_json(diagnosis))
        return
    terminal.show_diagnosis(diagnosis)
    if out:
        terminal.say(f"Report: {out / run_folder.REPORT}")


@app.command(sort_key=2)
def train(
    data: Data,
    /,
    *,
    out: Folder,
    recipe: Recipe = "",
    resume: Resume = False,
    overwrite: Overwrite = False,
    flags: TrainFlags = None,
) -> None:
    """Train a classifier, score it and write a report."""
    chosen = _given(flags)
    if metrics := tailwise.train(
        data, out, recipe=recipe, resume=resume, overwrite=overwrite, **chosen
    ):
        terminal.show_scores(metrics)
        terminal.say(f"Model: {out / run_folder.MODEL}", f"Report: {out / run_folder.REPORT}")


@app.command(sort_key=3)
def evaluate(
    run: Run,
    data: Data,
    /,
    *,
    json: Json = False,
    prior: Prior = "balanced",
    only: Only = (),
    abstain: Abstain = False,
    device: Device = "auto",
    precision: Exactness = "auto",
    flags: DataFlags = None,
) -> None:
    """Score a model on labelled images: DATA's test split, if it has one."""
    chosen = _given(flags) | {"device": device, "precision": precision}
    metrics = tailwise.evaluate(run, data, prior=prior, only=only, abstain=abstain, **chosen)
    if json:
        print(to_json(metrics))
    else:
        terminal.show_scores(metrics)


@app.command(sort_key=4)
def predict(
    run: Run,
    /,
    *input: Annotated[Path, _about("Image files, folders, or one table.")],
    out: Annotated[Path, _about("A .csv or .jsonl file.")],
    prior: Prior = "balanced",
    only: Only = (),
    abstain: Abstain = False,
    device: Device = "auto",
    precision: Exactness = "float32",
    flags: InputFlags = None,
) -> None:
    """Classify images, writing one row for each."""
    chosen = _given(flags) | {"device": device, "precision": precision}
    summary = tailwise.predict(run, input, out, prior=prior, only=only, abstain=abstain, **chosen)
    terminal.show_predictions(summary, out)


@app.command(sort_key=5)
def compare(
    data: Data,
    /,
    *,
    out: Folder,
    methods: Annotated[
        tuple[str, ...],
        _about(
            "Names that --loss, --contrastive or --sampler take in train.", consume_multiple=True
        ),
    ] = (),
    seeds: Annotated[int, _about("Runs per method.")] = 3,
    recipe: Recipe = "",
    resume: Annotated[bool, _about("Has no effect: compare always continues.")] = False,
    overwrite: Overwrite = False,
    flags: CompareFlags = None,
) -> None:
    """Train several methods on equal terms, and say which differences are real."""
    chosen: dict[str, Any] = {"recipe": recipe, "resume": resume, "overwrite": overwrite}
    chosen |= _given(flags)
    terminal.show_comparison(tailwise.compare(data, out, methods=methods, seeds=seeds, **chosen))
    terminal.say(f"Table: {out / run_folder.COMPARISON_CSV}, {out / run_folder.COMPARISON_PAGE}")


@app.command(sort_key=6)
def export(
    run: Run,
    /,
    *,
    out: Annotated[Path, _about("An .onnx file.")],
    prior: Annotated[
        str, _about("The class mix to expect: balanced, train or a table.")
    ] = "balanced",
    only: Only = (),
) -> None:
    """Write the model as one ONNX file."""
    done = tailwise.export(run, out, prior=prior, only=only)
    terminal.say(
        f"Wrote {out}. Prior: {done['prior']}. "
        f"It matches PyTorch within {done['max_difference']:.1e} in probability."
    )


def main(arguments: list[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(arguments, exit_on_error=False, print_error=False)
    except CycloptsError as error:
        _fail(f"Error: {' '.join(str(error).split())} See --help.", 2)
    except TailwiseError as error:
        _fail(f"Error: {error}", 2)
    except BrokenPipeError:
        raise SystemExit(1) from None
    except OSError as error:
        what = f"{error.filename}: {error.strerror}" if error.filename else first_line(error)
        _fail(f"Error: {what}. Check the path, its permissions and the free space.", 2)
    except KeyboardInterrupt as stop:
        _fail(f"{stop} Add --resume to continue." if str(stop) else "Interrupted.", 130)


def _fail(message: str, status: int) -> None:
    print(printable(message), file=sys.stderr)
    raise SystemExit(status)
