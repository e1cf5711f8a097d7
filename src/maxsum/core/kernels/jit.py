"""How functions become machine code.

Kernels never allocate: callers hand them every buffer. So nothing counts references, slices are
free, and the machine code runs without Numba.
"""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import update_wrapper
from typing import Any, TypeVar, cast

from maxsum.core.kernels import cache
from maxsum.core.kernels.signatures import Kind, kind_of

_Function = TypeVar("_Function", bound=Callable[..., Any])


class Routine:
    """A function that kernels may call. Called from Python, it is the plain function."""

    def __init__(self, function: Callable[..., Any]) -> None:
        update_wrapper(self, function)
        self.function = function

    def __call__(self, *args: Any) -> Any:
        return self.function(*args)

    def __reduce__(self) -> str:
        return self.function.__qualname__


class Primitive(Routine):
    """A piece whose body is in `compiler/primitives.py`, as LLVM instructions."""

    def __call__(self, *args: Any) -> Any:
        raise TypeError(f"{self.function.__name__} can only be called in a kernel")


class Variants:
    """A piece for each kind of named tuple in the first argument."""

    def __init__(self, pieces: dict[type, Routine]) -> None:
        self.pieces = pieces

    def __call__(self, first: Any, *rest: Any) -> Any:
        return self.pieces[type(first)](first, *rest)


class Kernel(Routine):
    """A function with machine code for each kind of arguments that it has met."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        # Now, since the source may be edited before the first call.
        self._version = cache.version_of(function.__module__)
        self._entries: dict[tuple[Kind, ...], Callable[..., Any]] = {}
        self._known: tuple[Callable[..., Any], ...] = ()

    def __call__(self, *args: Any) -> Any:
        for entry in self._known:
            if (result := entry(*args)) is not NotImplemented:
                return result
        if (result := self._entry(tuple(map(kind_of, args)))(*args)) is NotImplemented:
            raise TypeError(f"the machine code of {self.function.__name__} refused its arguments")
        return result

    def _entry(self, kinds: tuple[Kind, ...]) -> Callable[..., Any]:
        with _pause.taken():
            if kinds not in self._entries:
                from maxsum.core.kernels import machine

                key = cache.Key(self.function, self._version, repr((kinds, machine.TARGET)))
                if (code := cache.read(key)) is None:
                    _explain_the_wait()
                    from maxsum.core.kernels.compiler.entry import compile_kernel

                    cache.write(key, code := compile_kernel(self, kinds))
                self._entries[kinds] = machine.load(code, kinds)
                self._known = tuple(self._entries.values())
            return self._entries[kinds]


def kernel(function: _Function) -> _Function:
    """Compile on first call, release the GIL, and cache on disk where that is possible."""
    return cast(_Function, Kernel(function))


def inline(function: _Function) -> _Function:
    """A piece of a kernel, compiled into each kernel that calls it."""
    return cast(_Function, Routine(function))


def primitive(declaration: _Function) -> _Function:
    return cast(_Function, Primitive(declaration))


def by_type(variants: dict[type, Callable[..., Any]]) -> Callable[..., Any]:
    """A piece of a kernel that is chosen by the kind of named tuple in its first argument."""
    return Variants({kind: Routine(variant) for kind, variant in variants.items()})


class _Pause:
    """Lets one thread at a time compile or load a kernel, and times that."""

    def __init__(self) -> None:
        self._lock = lock = threading.RLock()
        if hasattr(os, "register_at_fork"):  # a child must not inherit it from another thread
            # Its lock must be taken after ours, since Numba needs it to finish compiling.
            import logging  # noqa: F401

            os.register_at_fork(
                before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
            )
        self._state: tuple[float, float | None] = 0.0, None  # the seconds so far; since when

    @contextmanager
    def taken(self) -> Iterator[None]:
        with self._lock:
            seconds, began = self._state[0], time.perf_counter()
            try:
                self._state = seconds, began
                yield
            finally:
                self._state = seconds + time.perf_counter() - began, None

    def clock(self) -> float:
        """Seconds, on a clock that stands still while kernels are compiled or loaded."""
        seconds, began = self._state
        return (time.perf_counter() if began is None else began) - seconds


_pause = _Pause()
clock = _pause.clock
_has_explained = False


def _explain_the_wait() -> None:
    global _has_explained
    if not _has_explained and sys.stderr and sys.stderr.isatty():
        _has_explained = True
        print("maxsum: compiling kernels on first use; later runs are quick", file=sys.stderr)
