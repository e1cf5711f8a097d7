"""Writing a file so that a failure leaves the previous one whole."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import BinaryIO, cast

from maxsum.core.errors import InputError

PathLike = str | os.PathLike[str]
_OPEN_FILES = "/proc/self/fd"
_MOST_LINKS = 40
_MOST_BYTES_IN_MEMORY = 1 << 26


def as_path(path: object, what: str) -> str:
    """`open` would take a number for a file that is already open."""
    if not isinstance(path, str | os.PathLike) or not os.fspath(path):
        raise InputError(f"{what} must be a path, not {path!r:.60}")
    return os.fsdecode(path)


def is_stream(path: PathLike) -> bool:
    """Whether it is anything but the name of a regular file, or of none yet."""
    return (os.path.exists(path) and not os.path.isfile(path)) or _descriptor(path) is not None


def is_standard_output(path: PathLike) -> bool:
    return _descriptor(path) == 1


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """A draft, which reaches `path` only once it is whole.

    Only a regular file is replaced. A pipe, a device, an open file such as /dev/stdout, and "-" for
    standard output are written to.
    """
    try:
        with _sent(path) if is_stream(path) else _moved(path) as file:
            yield file
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from None


def _descriptor(path: PathLike) -> int | None:
    """The open file that a path names. Its last link may lead to a file that the shell opened."""
    if (name := os.fspath(path)) == "-":
        return 1
    for _ in range(_MOST_LINKS):
        folder, number = os.path.split(name)
        if number.isdecimal() and os.path.realpath(folder) == os.path.realpath("/dev/fd"):
            return int(number)
        if not os.path.islink(name):
            break
        name = os.path.join(folder, os.readlink(name))
    return None


@contextmanager
def _sent(path: PathLike) -> Iterator[BinaryIO]:
    """An archive's writer seeks, which a stream cannot do."""
    with tempfile.SpooledTemporaryFile(_MOST_BYTES_IN_MEMORY) as draft:
        yield cast(BinaryIO, draft)
        draft.seek(0)
        with _opened(path) as stream:
            shutil.copyfileobj(draft, stream)
            stream.flush()


def _opened(path: PathLike) -> AbstractContextManager[BinaryIO]:
    if (descriptor := _descriptor(path)) is None:
        return open(path, "wb")
    sys.stdout.flush()
    if os.fspath(path) == "-":
        return nullcontext(sys.stdout.buffer)
    # Opening it again by name would empty a file that the shell is appending to.
    return open(descriptor, "wb", closefd=False)


@contextmanager
def _moved(path: PathLike) -> Iterator[BinaryIO]:
    """Write to a new file beside `path`, and move it into place once it is on the disk."""
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".maxsum-{os.urandom(6).hex()}.tmp")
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
