"""The class that means that nothing is there, or that nothing is wrong."""

from collections.abc import Sequence

from tailwise.config import NONE
from tailwise.console import some_of
from tailwise.data.manifest import clean_text
from tailwise.errors import TailwiseError

EMPTY_NAMES = ("empty", "blank", "background", "nothing", "noanimal", "falsetrigger")
_USUAL_NAMES = (*EMPTY_NAMES, "nodefect", "good", "ok", "normal", "healthy")


def background_among(
    classes: Sequence[str], named: str = "", usual: Sequence[str] = _USUAL_NAMES
) -> str | None:
    """The class that `--background` names, or else one that has a usual name."""
    if not named:
        plain = {"".join(filter(str.isalnum, name.casefold())): name for name in classes}
        return next((plain[name] for name in usual if name in plain), None)
    if named == NONE:
        return None
    if (name := clean_text(named)) not in classes:
        raise TailwiseError(
            f"--background names {some_of([name])}, which is not a class of the training images. "
            f"Give one of {some_of(classes, 10)}, or none."
        )
    return name
