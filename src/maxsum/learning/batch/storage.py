"""Working storage for the arrays that grow with the training set: in memory, or on disk.

On disk they are memory-mapped files that have no name, so nothing is left behind however the
process ends. The system keeps as much of them in memory as it can spare.
"""

import mmap
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

_PIECE_BYTES = 1 << 24
# Reading a piece takes many times the room that the result does.
_PIECES_IN_BUDGET = 32


@dataclass(frozen=True)
class Store:
    budget: int | None = None  # bytes of memory; with none, the arrays stay in memory
    folder: str | None = None  # by default, the system's temporary folder

    @property
    def piece_bytes(self) -> int:
        """How much to work on at a time."""
        return min(self.budget // _PIECES_IN_BUDGET, _PIECE_BYTES) if self.budget else _PIECE_BYTES

    def zeros(self, count: int, dtype: DTypeLike = float) -> NDArray[Any]:
        size = int(count) * np.dtype(dtype).itemsize
        if self.budget is None or not size:
            return np.zeros(count, dtype)
        with self._naming_the_folder(), self._new_file() as file:
            file.truncate(size)
            # Without this, a full disk would end the process when a page is first written.
            if hasattr(os, "posix_fallocate"):
                os.posix_fallocate(file.fileno(), 0, size)
            return _mapped(file, dtype)

    def _new_file(self) -> IO[bytes]:
        # A fit holds twenty of these, and from Python 3.14 each would get a buffer of 128 KiB.
        return tempfile.TemporaryFile(dir=self.folder, buffering=4096)

    @contextmanager
    def _naming_the_folder(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            cause = f"{error.strerror} (for working storage; scratch= chooses another folder)"
            raise OSError(error.errno, cause, self.folder or tempfile.gettempdir()) from None


IN_MEMORY = Store()


class Column:
    """An array that is built by appending."""

    def __init__(self, store: Store, dtype: DTypeLike) -> None:
        self._store, self._dtype, self._parts = store, dtype, list[NDArray[Any]]()
        self._file: IO[bytes] | None = None
        self._last = self._length = 0

    def __len__(self) -> int:
        return self._length

    def __del__(self) -> None:
        if self._file is not None:
            self._file.close()

    def append(self, values: Any) -> None:
        """In memory, `values` is kept and not copied."""
        values = np.ascontiguousarray(values, self._dtype).reshape(-1)
        self._length += len(values)
        if self._store.budget is None:
            self._parts.append(values)
        elif len(values):
            with self._store._naming_the_folder():
                self._file = self._file or self._store._new_file()
                self._file.write(values.data)
                self._file.flush()

    def append_starts(self, starts: NDArray[Any]) -> None:
        """Offsets that begin at 0, carried on from those so far."""
        self.append(starts[1:] + self._last if len(self) else starts)
        self._last += int(starts[-1])

    def append_optional(self, values: Any, at: int, count: int, usual: Any) -> None:
        """`count` values from place `at`, or none if all are `usual`. So it stays empty if all
        pieces are like that."""
        if not len(values) and not len(self):
            return
        end, step = at if len(values) else at + count, max(self._store.piece_bytes // 8, 1)
        while len(self) < end:
            self.append(np.full(min(end - len(self), step), usual, self._dtype))
        self.append(values)

    def finish(self) -> NDArray[Any]:
        parts, self._parts = self._parts, []
        if self._file is not None:
            with self._file as file:
                return _mapped(file, self._dtype)
        return parts[0] if len(parts) == 1 else np.concatenate([np.empty(0, self._dtype), *parts])


def _mapped(file: IO[bytes], dtype: DTypeLike) -> NDArray[Any]:
    return np.frombuffer(mmap.mmap(file.fileno(), 0), dtype)
