"""Write src/tailwise/keywords.py, so that a type checker knows the options' dataclasses.

A function's `**options` can be typed only by a TypedDict that is spelt out in the source.
"""

import subprocess
import sys
from dataclasses import fields
from pathlib import Path
from types import NoneType, UnionType
from typing import Literal, Union, get_args, get_origin

from tailwise import config
from tailwise.prediction import options

MODULE = Path(__file__).parents[1] / "src/tailwise/keywords.py"
# Each TypedDict's dataclass, and the TypedDicts that it extends.
KINDS = {
    "DataKeywords": (config.DataOptions, []),
    "TrainKeywords": (config.Options, ["DataKeywords"]),
    "RuleKeywords": (options.RuleOptions, []),
    "EvaluateKeywords": (options.RuleOptions, ["RuleKeywords", "DataKeywords"]),
    "LoadKeywords": (options.AnswerOptions, ["RuleKeywords"]),
    "AnswerKeywords": (options.AnswerOptions, ["LoadKeywords", "DataKeywords"]),
    "PredictKeywords": (options.PredictOptions, ["AnswerKeywords"]),
}
PATHS = {*config._PATH_OPTIONS, "backbone"}
ALIASES = {kind: name for name, kind in vars(config).items() if get_origin(kind) is Literal}
HEAD = '''"""The options as keywords. docs/write_reference.py writes this from the dataclasses."""

import os
from collections.abc import Mapping, Sequence
from typing import Literal, TypedDict

from tailwise import config
'''


def spelt(kind):
    origin, parts = get_origin(kind), get_args(kind)
    if origin is Literal:
        return f"config.{ALIASES[kind]}" if kind in ALIASES else f"Literal{list(parts)}"
    if origin in (Union, UnionType):
        return " | ".join(spelt(part) for part in parts if part is not NoneType)
    if origin is tuple:
        return f"Sequence[{spelt(parts[0])}]"
    if origin:
        return f"{spelt(origin)}[{', '.join(map(spelt, parts))}]"
    return f"os.{kind.__name__}" if kind.__module__ == "os" else kind.__name__


def source():
    lines, names = [HEAD], {}
    for title, (kind, bases) in KINDS.items():
        inherited = {name for base in bases for name in names[base]}
        own = [option for option in fields(kind) if option.name not in inherited]
        names[title] = inherited | {option.name for option in own}
        lines.append(f"class {title}({', '.join(bases or ['TypedDict'])}, total=False):")
        for option in own:
            path = " | os.PathLike[str]" if option.name in PATHS and option.type is str else ""
            none = " | None" if option.default in (None, (), "") else ""
            lines.append(f"    {option.name}: {spelt(option.type)}{path}{none}")
        lines += [] if own else ["    pass"]
    formatter = [sys.executable, "-m", "ruff", "format", "--stdin-filename", str(MODULE)]
    return subprocess.check_output(formatter, input="\n".join(lines), text=True)
