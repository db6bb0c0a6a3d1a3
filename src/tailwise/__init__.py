"""Long-tailed image classification. Each command of the command line is a function here."""

from importlib import import_module
from typing import TYPE_CHECKING

from tailwise.errors import TailwiseError

if TYPE_CHECKING:
    from tailwise.answers.drift import Drift
    from tailwise.answers.records import Prediction
    from tailwise.commands.compare import compare
    from tailwise.commands.demo import demo
    from tailwise.commands.embed import embed
    from tailwise.commands.evaluate import evaluate
    from tailwise.commands.explain import explain
    from tailwise.commands.export import export
    from tailwise.commands.inspect import inspect
    from tailwise.commands.predict import predict
    from tailwise.commands.results import Scores, Trained
    from tailwise.commands.revert import revert
    from tailwise.commands.review import review
    from tailwise.commands.suggest import suggest
    from tailwise.commands.train import train
    from tailwise.data.images import load_image
    from tailwise.prediction.predictor import Predictor, load
    from tailwise.rows import Rows

__version__ = "0.2.0"
__all__ = [
    "Drift",
    "Prediction",
    "Predictor",
    "Rows",
    "Scores",
    "TailwiseError",
    "Trained",
    "compare",
    "demo",
    "embed",
    "evaluate",
    "explain",
    "export",
    "inspect",
    "load",
    "load_image",
    "predict",
    "revert",
    "review",
    "suggest",
    "train",
]

_HOMES = {
    **dict.fromkeys(("load", "Predictor"), "prediction.predictor"),
    **dict.fromkeys(("Scores", "Trained"), "commands.results"),
    "Drift": "answers.drift",
    "Prediction": "answers.records",
    "Rows": "rows",
    "load_image": "data.images",
}

if not TYPE_CHECKING:  # or a misspelt name would pass a type checker

    def __getattr__(name):
        # Imported on first use, so that `--help` and `inspect` never wait for torch.
        if name not in __all__:
            raise AttributeError(f"module 'tailwise' has no attribute {name!r}")
        return getattr(import_module(f"tailwise.{_HOMES.get(name, f'commands.{name}')}"), name)


def __dir__() -> list[str]:
    return __all__
