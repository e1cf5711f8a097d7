"""Writing a file so that a failure leaves the previous one whole."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from maxsum.core.errors import InputError

PathLike = str | os.PathLike[str]
_OPEN_FILES = "/proc/self/fd"


def as_path(path: object, what: str) -> str:
    """`open` would take a number for a file that is already open."""
    if not isinstance(path, str | os.PathLike) or not os.fspath(path):
        raise InputError(f"{what} must be a path, not {path!r:.60}")
    return os.fsdecode(path)


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """Write to a new file beside `path`, and move it into place once it is on the disk."""
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".maxsum-{secrets.token_hex(6)}.tmp")
    try:
        with _nameless_file(target.parent) or draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
            if isinstance(file.name, int):
                _link(file.fileno(), draft)
        with suppress(FileNotFoundError):
            draft.chmod(target.stat().st_mode & 0o777)
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from None
    finally:
        with suppress(OSError):
            draft.unlink()


def _nameless_file(folder: Path) -> BinaryIO | None:
    """Where the system has them, a draft gets its name only once it is whole, so that a killed
    process leaves nothing behind."""
    with suppress(AttributeError, OSError):
        if os.path.isdir(_OPEN_FILES):
            return open(os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666), "wb")
    return None


def _link(descriptor: int, name: Path) -> None:
    folder = os.open(_OPEN_FILES, os.O_RDONLY)
    try:
        os.link(str(descriptor), name, src_dir_fd=folder)
    finally:
        os.close(folder)
