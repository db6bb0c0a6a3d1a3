"""Long-tailed image classification. Each command of the command line is a function here."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tailwise.errors import TailwiseError

if TYPE_CHECKING:
    from tailwise.data.images import load_image
    from tailwise.inference.predictor import load
    from tailwise.workflows.compare import compare
    from tailwise.workflows.demo import demo
    from tailwise.workflows.embed import embed
    from tailwise.workflows.evaluate import evaluate
    from tailwise.workflows.export import export
    from tailwise.workflows.inspect import inspect
    from tailwise.workflows.predict import predict
    from tailwise.workflows.review import review
    from tailwise.workflows.suggest import suggest
    from tailwise.workflows.train import train

__version__ = "0.1.0"
__all__ = [
    "TailwiseError",
    "compare",
    "demo",
    "embed",
    "evaluate",
    "export",
    "inspect",
    "load",
    "load_image",
    "predict",
    "review",
    "suggest",
    "train",
]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `--help` and `inspect` never wait for torch.
    if name not in __all__:
        raise AttributeError(f"module 'tailwise' has no attribute {name!r}")
    homes = {"load": "inference.predictor", "load_image": "data.images"}
    return getattr(import_module(f"tailwise.{homes.get(name, f'workflows.{name}')}"), name)


def __dir__() -> list[str]:
    return __all__
