"""The command line: parses, calls a workflow, prints. Each command has a module here."""

import io
import pkgutil
import sys
from importlib import import_module

from cyclopts import CycloptsError

from tailwise import process
from tailwise.calling import naming_flags
from tailwise.cli._app import app
from tailwise.console import fail
from tailwise.errors import TailwiseError, explain_exhaustion, first_line

__all__ = ["app", "main"]

for _command in pkgutil.iter_modules(__path__):
    import_module(f"{__name__}.{_command.name}")


def main(arguments: list[str] | None = None) -> None:
    if arguments is None:
        process.claim()
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A file or a pipe gets UTF-8, whatever code page Windows would give it.
        encoding = None if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    try:
        with explain_exhaustion(), naming_flags():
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
    fail(message)
    raise SystemExit(status)
