"""What calling a command from Python adds: listed keywords, and errors that name them."""

import difflib
import functools
import inspect
import re
import textwrap
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import Field, fields
from typing import Any, ParamSpec, TypeVar

import numpy as np

from tailwise.config import Options
from tailwise.errors import TailwiseError

_P = ParamSpec("_P")
_R = TypeVar("_R")

_by_flags = ContextVar("by_flags", default=False)
# Each keyword that a message may name, and whether it is a switch.
_keywords = {"overwrite": True, "resume": True} | {o.name: o.type is bool for o in fields(Options)}
_CHOICES = (
    *("none", "auto", "frozen", "adapter", "full", "cosine", "linear", "over-sampling", "pixels"),
    *("float32", "bf16", "int8", "cpu", "estimate", "timelapse", "camtrap-dp", "last"),
)
# Quoted text is the user's own, or a command to type, and stays as it is.
_FLAG = re.compile(
    r"""(?<!\w)'[^']*'(?!\w)|`[^`]*`|(?<![\w/\\.-])--(?P<no>no-)?(?P<name>[a-z]+(?:-[a-z]+)*)"""
    rf"""(?![\w/\\-])(?: (?:(?P<numbers>\d+(?:\.\d+)?(?: \d+)?)|(?P<word>{"|".join(_CHOICES)}))"""
    r"""(?![\w/-]|\.\w))?"""
)


@contextmanager
def naming_flags() -> Iterator[None]:
    """Keep errors in the words of the command line."""
    token = _by_flags.set(True)
    try:
        yield
    finally:
        _by_flags.reset(token)


@contextmanager
def naming_keywords() -> Iterator[None]:
    """Make an error name `max_missed` where the command line's would name `--max-missed`."""
    try:
        yield
    except TailwiseError as error:
        if len(error.args) == 1 and not _by_flags.get():
            error.args = (_FLAG.sub(_as_keyword, str(error)),)
        raise


def takes(*kinds: type[Any]) -> Callable[[Callable[_P, _R]], Callable[_P, _R]]:
    """List these dataclasses' fields as a function's keywords in `help()`, and check them."""

    def decorate(function: Callable[_P, _R]) -> Callable[_P, _R]:
        signature = inspect.signature(function)
        own = {n: p for n, p in signature.parameters.items() if p.kind is not p.VAR_KEYWORD}
        options = {o.name: o for kind in kinds for o in fields(kind) if o.name not in own}
        known = own | {name: _parameter(option) for name, option in options.items()}
        switches = {name for name, p in known.items() if p.annotation in (bool, bool | None)}
        _keywords.update({name: name in switches for name in known})

        @functools.wraps(function)
        def checked(*arguments: Any, **keywords: Any) -> Any:
            given = _checked(keywords, known, switches)
            with naming_keywords():
                return function(*arguments, **given)

        vars(checked)["__signature__"] = signature.replace(parameters=list(known.values()))
        checked.__doc__ = inspect.cleandoc(function.__doc__ or "") + _listing(options.values())
        return checked

    return decorate


def _parameter(option: Field[Any]) -> inspect.Parameter:
    kind = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(option.name, kind, default=option.default, annotation=option.type)


def _listing(options: Collection[Field[Any]]) -> str:
    lines = (f"{o.name}: {_FLAG.sub(_as_keyword, o.metadata['help'])}" for o in options)
    filled = (
        textwrap.fill(x, 96, initial_indent=" " * 4, subsequent_indent=" " * 8) for x in lines
    )
    return "\n".join(["\n\nKeyword Args:", *filled]) if options else ""


def _checked(
    keywords: Mapping[str, Any], known: Collection[str], switches: Collection[str]
) -> dict[str, Any]:
    given = {}
    for spelling, value in keywords.items():
        if (name := spelling.replace("-", "_")) not in known:
            close = difflib.get_close_matches(name, known, 1)
            remedy = (
                f"Did you mean '{close[0]}'?" if close else "help() lists those that there are."
            )
            raise TailwiseError(f"There is no option '{spelling}'. {remedy}")
        if name in switches and not isinstance(value, bool | np.bool_ | None):
            raise TailwiseError(f"{name} must be True or False, not {value!r}.")
        given[name] = bool(value) if isinstance(value, np.bool_) else value
    return given


def _as_keyword(found: re.Match[str]) -> str:
    name = (found["name"] or "").replace("-", "_")
    if name not in _keywords:
        return found[0]
    rest = found.string[found.end("name") : found.end()]
    if _keywords[name]:
        return f"{name}={not found['no']}{rest}"
    if numbers := found["numbers"]:
        return f"{name}=({numbers.replace(' ', ', ')})" if " " in numbers else f"{name}={numbers}"
    return f'{name}="{found["word"]}"' if found["word"] else name
