"""The one line that says how an input was read."""

from dataclasses import dataclass

from tailwise import console
from tailwise.data.formats.base import Reader
from tailwise.data.manifest import Manifest
from tailwise.data.origin import is_first_process


@dataclass
class ReadManifest(Manifest):
    read_as: str = ""  # the format, the splits and the groups


def announce(name: object, reader: Reader, facts: list[str]) -> None:
    columns = [f"{role} from {console.some_of(c)}" for role, c in reader.roles.items() if c]
    if is_first_process():
        parts = "; ".join([*columns, *reader.remarks, *facts])
        console.note(f"Read {name} as {reader.format}: {parts}.")


def boxes_fact(count: int) -> list[str]:
    return [f"{count:,} cut out by a box (--boxes none takes whole images)"] * bool(count)
