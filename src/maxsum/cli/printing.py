"""What the commands share: messages, and a check on output paths."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TextIO

from maxsum.core.errors import InputError
from maxsum.core.system.files import is_standard_output
from maxsum.formats.display import printable


def say(message: str) -> None:
    """Messages go to standard error, after any results that came before them."""
    sys.stdout.flush()
    print(printable(message), file=sys.stderr)


def describe(error: Exception) -> str:
    """Its message, without the number that the system gives to an error about a file."""
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return "there is not enough memory" if isinstance(error, MemoryError) else str(error)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def check_output(output: Path, inputs: Iterable[Path]) -> None:
    """Fail before the work is done, and never replace an input."""
    if str(output) == "-":
        return
    if output.is_dir():
        raise InputError(f"cannot write {output}: it is a folder")
    if not output.parent.is_dir():
        raise InputError(f"cannot write {output}: the folder {output.parent} does not exist")
    if output.is_file() and any(path.exists() and output.samefile(path) for path in inputs):
        raise InputError(f"cannot write {output}: it is also an input")


def beside(output: Path | None) -> TextIO:
    """Where a command prints: an output file that goes to standard output has it to itself."""
    return sys.stderr if output and is_standard_output(output) else sys.stdout
