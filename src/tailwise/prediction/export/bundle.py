"""An exported folder: all that a colleague needs besides Python."""

import re
import zipfile
from dataclasses import replace
from importlib import metadata
from pathlib import Path

import numpy as np

import tailwise
from tailwise.collection.features.encoder import Encoder
from tailwise.console import listed
from tailwise.data.tables.spreadsheet import dump_csv
from tailwise.errors import TailwiseError
from tailwise.model.cascade import CascadeEncoder
from tailwise.model.closer_look import backbone_of
from tailwise.model.graph_encoder import GraphEncoder
from tailwise.model.model import Model
from tailwise.model.model_file import model_bytes
from tailwise.model.network import Network
from tailwise.prediction.rule import Rule
from tailwise.runs.outputs import Output

GRAPH = "model.onnx"
_MODEL, _PRIOR, _COSTS, _CODE = "predictor.safetensors", "prior.csv", "costs.csv", "tailwise.zip"
_FILES = (GRAPH, _MODEL, _PRIOR, _COSTS, _CODE, "predict.py", "README.md", "requirements.txt")
_SOURCES = Path(tailwise.__file__).parent
_ONLY_FOR_LEARNING = {"augment", "learning", "losses", "sampling", "sklearn.py", "training", "vmf"}
_NOT_TO_PREDICT = {
    *("huggingface-hub", "jinja2", "lightning-fabric", "matplotlib", "onnx", "onnxscript"),
    *("scikit-learn", "starlette", "timm", "torch", "torchvision", "transformers", "uvicorn"),
}

_SCRIPT = """\
\"\"\"Classify images with the model in this folder. Run `python predict.py --help`.\"\"\"

import sys
from pathlib import Path

HERE = Path(__file__).absolute().parent
sys.path.insert(0, str(HERE / {code!r}))

from tailwise.cli import main

if __name__ == "__main__":
    asked, usual = sys.argv[1:], {{"--prior": {prior}, "--only": {only!a}}}
    usual |= {{"--costs": {costs}, "--max-missed": {missed}}}
    for flag, values in usual.items():
        if not any(word.partition("=")[0] == flag for word in asked):
            asked += [f"{{flag}}={{value}}" for value in values]
    main(["predict", str(HERE / {model!r}), *asked])
"""

_README = """\
# An image classifier

This folder tells {count:,} classes apart. It needs Python 3.11 or later, and no GPU. After the
first command below, it needs no network either.

    python -m pip install -r requirements.txt
    python predict.py PHOTOS --out predictions.csv

PHOTOS is one or more image files or folders. The table has a row for each image: `predicted` is
its class, `confidence` the probability that this is right, and two runners-up follow. A file that
cannot be read has the `status` `error`, and a `reason`.

The model answers with one of its classes even for an image that shows none of them. An
`unfamiliarity` above 0 marks an image that is unlike every class. To let it say "not sure", add
one or both of these:

| Option | It gives no answer |
| --- | --- |
| `--min-confidence 0.9` | When the confidence is below 0.9 |
| `--abstain` | When the image is doubtful or unlike every class. It misses some unknown things |

Such a row has the `status` `abstained`. Its `nearest` and `nearest_confidence` help to decide which
to look at first.
`python predict.py --help` lists the other options, which are those of `tailwise predict`.

{prior}{discard}{uncalibrated}{boxes}

Keep the files together. `{package}` is copied from tailwise {version} (Apache License 2.0).
The model is built on {backbones}, whose own licence applies.

## Classes

{classes}
"""

_BOXES = (
    " The model was trained on boxes cut out of images. Add `--boxes results.json`, with"
    " MegaDetector's results, or `--boxes none` for images that are already cut out."
)
_BY_COST = f"Each answer is the one of least expected cost, by the costs in {_COSTS}."
_DISCARD = " Rows marked `discard` are background, and hold at most {:g}% of the other images."
_PRIORS = {
    "default": "Every class has the same chance to be chosen. The confidence assumes that classes "
    "are as common as they were in the training data, so a runner-up's may be the higher.",
    "balanced": "The answers assume that all classes are equally common.",
    "train": "The answers assume that classes are as common as they were in the training data.",
}


def outputs_in(folder: Path, overwrite: bool) -> dict[str, Output]:
    return {name: Output(folder / name, overwrite) for name in _FILES}


def runner_model(model: Model, encoder: Encoder) -> Model:
    """With the encoder's graph, and without the weights that only PyTorch reads."""
    others = encoder.views if isinstance(encoder, CascadeEncoder) else ()
    views = tuple(view._replace(network=_graph_only(view.network, own)) for view, own in others)
    network = _graph_only(model.network, backbone_of(encoder))
    return replace(model.read_in(encoder.precision), network=replace(network, views=views))


def _graph_only(network: Network, encoder: Encoder) -> Network:
    if not isinstance(encoder, GraphEncoder):
        raise TailwiseError(
            f"{network.spec.name} is too large for a folder, or does not convert. "
            "Give --out an .onnx file."
        )
    spec = network.spec
    if Path(spec.name).is_absolute():  # a colleague has no use for this machine's paths
        spec = replace(spec, name=Path(spec.name).name)
    return replace(
        network, spec=spec, graph=encoder.graph, precision=encoder.precision, weights=dict
    )


def write_runner(outputs: dict[str, Output], model: Model, rule: Rule) -> None:
    """All but the ONNX file. The runner is `tailwise predict` itself."""
    prior, discarding = rule
    names = [name for name, kept in zip(model.classes, prior.possible, strict=True) if kept]
    with outputs[_MODEL].writing() as scratch:
        scratch.write_bytes(model_bytes(model))
    with outputs[_CODE].writing() as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for file in sorted(_SOURCES.rglob("*.py")):
            if file.relative_to(_SOURCES).parts[0] not in _ONLY_FOR_LEARNING:
                archive.writestr(file.relative_to(_SOURCES.parent).as_posix(), file.read_bytes())
    chosen, only = repr(prior.name), names * (len(names) < len(model.classes))
    if prior.name not in _PRIORS:
        chosen, shares = f"HERE / {_PRIOR!r}", np.exp(prior.log_expected).tolist()
        rows = ({"class": c, "frequency": f} for c, f in zip(model.classes, shares, strict=True))
        with outputs[_PRIOR].writing() as scratch:
            dump_csv(scratch, ["class", "frequency"], rows)
    costs, missed = "[]", [float(discarding.max_missed)] if discarding else []
    choice = _PRIORS.get(prior.name, f"The answers assume the class mix in {_PRIOR}.")
    if prior.costs is not None:
        costs = f"[HERE / {_COSTS!r}]"
        choice = f"{_PRIORS['train'] if prior.name == 'default' else choice} {_BY_COST}"
        priced = zip(model.classes, prior.costs.tolist(), strict=True)
        with outputs[_COSTS].writing() as scratch:
            dump_csv(scratch, ["class", "cost"], ({"class": c, "cost": x} for c, x in priced))
    script = _SCRIPT.format(
        code=_CODE, model=_MODEL, prior=f"[{chosen}]", only=only, costs=costs, missed=missed
    )
    outputs["predict.py"].write_text(script)
    outputs["requirements.txt"].write_text(_requirements())
    calibrated = model.calibration.state == "fitted"
    networks = [model.network, *(view.network for view in model.network.views)]
    readme = _README.format(
        count=len(names),
        prior=choice,
        discard=_DISCARD.format(100 * discarding.max_missed) if discarding else "",
        uncalibrated="" if calibrated else " The confidence was never checked on held-out images.",
        boxes="" if model.boxes == "none" else _BOXES,
        package=_CODE,
        version=tailwise.__version__,
        backbones=listed([*dict.fromkeys(f"`{network.spec.name}`" for network in networks)]),
        classes="\n".join(f"    {' '.join(name.splitlines())}" for name in names),  # not markup
    )
    outputs["README.md"].write_text(readme)


def _requirements() -> str:
    always = (line for line in metadata.requires("tailwise") or [] if "extra ==" not in line)
    needed = [line for line in always if re.split(r"[^\w-]", line)[0] not in _NOT_TO_PREDICT]
    optional = "# Add pillow-heif for HEIC photos, pydicom for DICOM files, and av for clips."
    return "\n".join([*needed, optional, ""])
