"""Filling a page's template, with users' text kept as text."""

import re
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from tailwise.console import counted
from tailwise.files import write_text
from tailwise.report import chance, taxon_tables, usage_notes, verdict, wording
from tailwise.report.shortcut_notes import shortcut_notes


def write_page(path: Path, template: str, **values: Any) -> None:
    write_text(path, _environment().get_template(template).render(values))


def breakable(name: str) -> Markup:
    """A name or path that wraps after its underscores and slashes, not in the middle of a word."""
    return Markup("<wbr>").join(re.split(r"(?<=[_/\\])(?=[^_/\\])", name))


def prose(sentence: str) -> Markup:
    """`This` becomes code, except inside a 'quoted name'."""
    pieces = re.split(r"((?<![^\s(])(?:'[^']*'|`[^`]+`))", sentence)
    code = Markup("<code>{}</code>")
    return Markup().join(
        code.format(piece[1:-1]) if place % 2 and piece[0] == "`" else escape(piece)
        for place, piece in enumerate(pieces)
    )


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("tailwise.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.globals.update(chance=chance, wording=wording, verdict=verdict, counted=counted)
    environment.globals.update(
        taxa_notes=taxon_tables, usage=usage_notes, shortcut_notes=shortcut_notes
    )
    environment.filters.update(
        percent=wording.percent,
        span=wording.span,
        number="{:,}".format,
        file_name=lambda path: Path(path).name,
        breakable=breakable,
        prose=prose,
    )
    return environment
