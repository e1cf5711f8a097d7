"""Text files as people save them: compressed or not, in any common encoding."""

import bz2
import codecs
import gzip
import io
import lzma
import math
import os
import re
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, BinaryIO

from maxsum.core.errors import InputError
from maxsum.core.system.files import PathLike, replacing

MOST_BYTES = 2**31 - 2
_MOST_UNPACKED_BYTES = 1 << 30
# Text that unpacks to more than this is measured before any more of it is kept.
_TRUSTED_BYTES = 1 << 26
_BYTES_AT_ONCE = 1 << 18
_UNPACKERS: dict[bytes, Callable[[BinaryIO], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"\xfd7zXZ\x00": lzma.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P)": bz2.open,
}
PACKERS: dict[str, Callable[[BinaryIO], Any]] = {
    ".gz": lambda file: gzip.GzipFile("", "wb", compresslevel=6, fileobj=file, mtime=0),
    ".xz": lambda file: lzma.open(file, "wb", preset=3),  # noqa: SIM115
    ".bz2": lambda file: bz2.open(file, "wb"),  # noqa: SIM115
}
# Only the wide encodings have zero bytes. Left to choose among all, the library takes short files
# for UTF-16, and some valid UTF-8 for Windows-1252; so the narrow ones rank in this order.
_NARROW = ["utf_8", "cp1252", "latin_1"]
_WIDE, _MARKED = ["utf_16_le", "utf_16_be"], ["utf_16", "utf_32"]
_RANKS = {encoding: rank for rank, encoding in enumerate(_NARROW)}
_SPACED = re.compile(r"[ \t\r\n]|\A[!-~]+\Z")


def name_of(path: PathLike) -> str:
    return "standard input" if str(path) == "-" else str(path)


@contextmanager
def within_memory(path: PathLike) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise InputError(f"{name_of(path)} needs more memory than is available") from None


def read_text(path: PathLike) -> str:
    """The text of a file, or of standard input for "-"."""
    return _decode(_unpacked_bytes(path), name_of(path))


def read_lines(path: PathLike) -> list[str]:
    """The lines of a file, or of standard input for "-", without their ends."""
    text = read_text(path)
    # A byte-order mark can also stand where files were joined.
    return re.split(r"\r?\r?\n|\r", text.replace("\ufeff", ""))


def read_utf8(path: PathLike) -> bytes:
    """The text of a file, or of standard input for "-", as UTF-8 with plain spaces."""
    data = _unpacked_bytes(path)
    if data.isascii() and b"\0" not in data:
        return data
    return _decode(data, name_of(path)).replace("\ufeff", "").replace("\xa0", " ").encode()


def write_lines(lines: Iterable[str], path: PathLike) -> None:
    """Write the whole file or none of it, compressed if its suffix asks for that."""
    packer = PACKERS.get(Path(path).suffix.lower(), nullcontext)
    with replacing(path) as file, packer(file) as stream:
        for line in lines:
            stream.write(f"{line}\n".encode())


def _unpacked_bytes(path: PathLike) -> bytes:
    name, data = name_of(path), _stored_bytes(path)
    unpacker = next((open_ for magic, open_ in _UNPACKERS.items() if re.match(magic, data)), None)
    if unpacker is None:
        return data
    try:
        with unpacker(io.BytesIO(data)) as file:
            if (text := _read_at_most(file, _TRUSTED_BYTES)) is not None:
                return text
            while file.read(_BYTES_AT_ONCE):
                if file.tell() > _MOST_UNPACKED_BYTES:
                    raise InputError(f"{name} unpacks to more than the limit of 1 GiB")
            size = file.tell()
            file.seek(0)
            return file.read(size)
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        raise InputError(f"{name} is a damaged compressed file ({error})") from None


def _stored_bytes(path: PathLike) -> bytes:
    """A pipe or a device has no size to go by, and may never end."""
    if str(path) == "-":
        data = _read_at_most(sys.stdin.buffer, MOST_BYTES)
    else:
        with open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            data = None if size > MOST_BYTES else _read_at_most(file, MOST_BYTES, size)
    if data is None:
        raise InputError(f"{name_of(path)} is larger than the limit of 2 GiB")
    return data


def _read_at_most(file: BinaryIO, limit: int, expected: int = 0) -> bytes | None:
    pieces, size = [], 0
    while piece := file.read(max(expected - size, _BYTES_AT_ONCE)):
        if (size := size + len(piece)) > limit:
            return None
        pieces.append(piece)
    return b"".join(pieces)


def _decode(data: bytes, name: str) -> str:
    from charset_normalizer import from_bytes

    has_mark = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE))
    allowed = _MARKED if has_mark else _WIDE if b"\0" in data else _NARROW
    # Data files are not prose, so none is too untidy to be text, and none declares its encoding.
    readings = from_bytes(
        data, cp_isolation=allowed, threshold=math.inf, preemptive_behaviour=False
    )
    found = min(readings, key=lambda reading: _RANKS.get(reading.encoding, 0), default=None)
    text = "" if found is None else str(found)
    # Nearly any bytes are valid UTF-16, but those that are not meant so have no spaces or lines.
    if found is None or "\0" in text or (allowed is _WIDE and not _SPACED.search(text)):
        hint = ": if it is a spreadsheet, save it as CSV" if data.startswith(b"PK") else ""
        raise InputError(f"{name} is not a text file{hint}")
    if found.encoding in _NARROW[1:]:
        _refuse_damaged_utf8(data, name)
    return text


def _refuse_damaged_utf8(data: bytes, name: str) -> None:
    """Reading it all as Latin-1 would garble more letters than it mends."""
    text = data.decode(errors="surrogateescape")
    strays = [found.start() for found in re.finditer("[\udc80-\udcff]", text)]
    n_letters = len(text) - len(text.encode("ascii", "ignore")) - len(strays)
    if strays and (n_letters >= len(strays) or text.startswith("\ufeff")):
        line = 1 + text.count("\n", 0, strays[0])
        raise InputError(f"{name}, line {line}: the file is in utf-8, but this line is not")
