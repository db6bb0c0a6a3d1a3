"""Write the commands and options in reference.md from the command line's own definitions.

It also writes the options' types for Python: see write_keywords.py.
"""

import inspect
import re
from collections import defaultdict
from dataclasses import fields
from pathlib import Path
from typing import get_args, get_origin

from tailwise.cli import app
from tailwise.config import Options, flag, resolve

PAGE = Path(__file__).with_name("reference.md")
MODES = {
    "Frozen": {},
    "Adapter": {"mode": "adapter"},
    "Full": {"mode": "full"},
    "Full, `--no-pretrained`": {"mode": "full", "pretrained": False},
}
# The help leaves out a default of 0, which for some options means that it is worked out.
ZERO_BY_DEFAULT = {
    flag(option.name)
    for option in fields(Options)
    if type(option.default) in (int, float) and option.default == 0 == option.metadata["least"]
}
PLAIN_GROUPS = ("Arguments", "Parameters")


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(c.replace("|", "\\|") for c in row) + " |" for row in lines)


def words(value):
    return " ".join(map(str, value)) if isinstance(value, tuple) else str(value)


def name_of(argument):
    if argument.is_positional_only() or argument.is_var_positional():
        return argument.field_info.name.upper() + "..." * argument.is_var_positional()
    return argument.name


def row(argument):
    name, text = name_of(argument), argument.parameter.help or ""
    text, _, stated = text.partition(" Default: ")
    default = stated.removesuffix(".") or argument.field_info.default
    if default is None and name in ZERO_BY_DEFAULT:
        default = "0"
    if argument.required and name.startswith("--"):
        default = "Required"
    elif str(default) == "True" and argument.negatives:
        name, default = f"{name}`, `{argument.negatives[0]}", "On"
    elif default is argument.field_info.empty or not (default or type(default) is int):
        default = ""
    else:
        default = f"`{words(default)}`"
    if choices := list(dict.fromkeys(choices_of(argument.hint))):
        text += f" Choices: {', '.join(f'`{choice}`' for choice in choices)}."
    return [f"`{name}`", default, re.sub(r"(?<![\w`])--[a-z][\w-]*", r"`\g<0>`", text)]


def choices_of(hint):
    for part in get_args(hint):
        yield from choices_of(part) if get_origin(part) else [part] * isinstance(part, str)


def anchor(title):
    return "#" + re.sub(r"[^\w -]", "", title).lower().replace(" ", "-")


def commands():
    """Each command's arguments by group, in the order of `tailwise --help`."""
    names = sorted((name for name in app if name[0] != "-"), key=lambda name: app[name].sort_key)
    for name in names:
        groups = defaultdict(list)
        for argument in app[name].assemble_argument_collection(parse_docstring=True):
            if argument.show and not argument.children:
                title = argument.parameter.group[0].name
                groups["" if title in PLAIN_GROUPS else title].append(argument)
        yield name, groups


def options():
    everything, shared, users = dict(commands()), defaultdict(dict), defaultdict(set)
    for name, groups in everything.items():
        for title, arguments in groups.items():
            users[title].add(name)
            for cells in map(row, arguments):
                shared[title].setdefault(cells[0], cells)
    # A group that several commands share is written once, after them.
    shared = {title: rows for title, rows in shared.items() if title and len(users[title]) > 1}
    header, parts = ["Option", "Default", "Meaning"], []
    for name, groups in everything.items():
        own = [a for title, arguments in groups.items() if title not in shared for a in arguments]
        needed = [a for a in own if a.required or not name_of(a).startswith("--")]
        usage = [
            f"{n} {n[2:].upper()}"
            if n.startswith("--")
            else n
            if a.required or "." in n
            else f"[{n}]"
            for a in needed
            for n in [name_of(a)]
        ]
        parts += [f"## {name}", inspect.getdoc(app[name].default_command).partition("\n\n")[0]]
        parts += [f"```text\n{' '.join(['tailwise', name, *usage])} [options]\n```"]
        parts += [table(header, map(row, own))]
        for title in filter(shared.__contains__, groups):
            taken = [cells[0] for cells in map(row, groups[title])]
            lacking = [option for option in shared[title] if option not in taken]
            link = f"[{title.partition(' (')[0]}]({anchor(title)})"
            if len(lacking) > len(taken):
                parts += [f"From {link}, it also takes {', '.join(taken)}."]
            else:
                but = f", except {', '.join(lacking)}" if lacking else ""
                parts += [f"It also takes the options under {link}{but}."]
    for title, rows in shared.items():
        parts += [f"## {title}", table(header, rows.values())]
    return "\n\n".join(parts)


def modes():
    chosen = [vars(resolve(given)) for given in MODES.values()]
    differing = [name for name in chosen[0] if len({c[name] for c in chosen}) > 1]
    rows = (
        [f"`{flag(name)}`", *(f"`{words(c[name])}`" if c[name] else "" for c in chosen)]
        for name in differing
        if name not in ("mode", "pretrained")
    )
    return table(["Option", *MODES], rows)


def filled(page):
    parts = {"options": options, "modes": modes}
    return re.sub(
        r"(<!-- generated: (\w+) -->).*?<!-- end -->",
        lambda match: f"{match[1]}\n{parts[match[2]]()}\n<!-- end -->",
        page,
        flags=re.DOTALL,
    )


if __name__ == "__main__":
    from write_keywords import MODULE, source

    MODULE.write_text(source(), encoding="utf-8", newline="\n")
    PAGE.write_text(filled(PAGE.read_text(encoding="utf-8")), encoding="utf-8", newline="\n")
