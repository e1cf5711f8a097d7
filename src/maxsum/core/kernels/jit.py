"""How functions become machine code.

Kernels never allocate: callers hand them every buffer. That lets Numba drop reference
counting, which makes slices free and compiling much quicker.
"""

import sys
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numba.core import event
from numba.extending import overload, register_jitable

from maxsum.core.kernels.cache import name_suffix, remove_superseded
from maxsum.core.kernels.compiler import Compiler

_Function = TypeVar("_Function", bound=Callable[..., Any])
_OPTIONS = {"_nrt": False, "error_model": "numpy", "pipeline_class": Compiler}


def kernel(function: _Function) -> _Function:
    """Compile on first call, release the GIL, and cache on disk where that is possible."""
    function.__qualname__ += name_suffix(function.__module__)
    options = {**_OPTIONS, "nogil": True, "no_cfunc_wrapper": True}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # no writable cache folder
        return numba.njit(**options)(function)


def inline(function: _Function) -> _Function:
    """A piece of a kernel, compiled into each kernel that calls it.

    LLVM does the inlining: Numba's own `inline="always"` has miscompiled these functions.
    """
    return register_jitable(forceinline=True, **_OPTIONS)(function)


def by_type(variants: dict[type, Callable[..., Any]]) -> Callable[..., Any]:
    """A piece of a kernel that is chosen by the kind of named tuple in its first argument."""

    def chosen(first: Any, *rest: Any) -> Any:
        return variants[type(first)](first, *rest)

    inlined = {kind: inline(variant) for kind, variant in variants.items()}

    @overload(chosen, jit_options={"forceinline": True, **_OPTIONS})  # type: ignore[untyped-decorator]
    def _(first: Any, *rest: Any) -> Any:
        variant = inlined[first.instance_class]

        def call(first: Any, *rest: Any) -> Any:
            return variant(first, *rest)

        return call

    return chosen


class _OnCompile(event.Listener):  # type: ignore[misc]
    """Clears out the cache that is about to grow, and explains the wait, once, on a terminal."""

    _has_spoken = False

    def on_start(self, happening: Any) -> None:
        dispatcher = happening.data["dispatcher"]
        if not str(module := dispatcher.py_func.__module__).startswith("maxsum."):
            return
        remove_superseded(module, dispatcher.stats.cache_path)
        if not self._has_spoken and sys.stderr and sys.stderr.isatty():
            self._has_spoken = True
            print("maxsum: compiling kernels on first use; later runs are quick", file=sys.stderr)

    def on_end(self, happening: Any) -> None:
        pass


class _Stopwatch(event.Listener):  # type: ignore[misc]
    """Times Numba's lock, which it holds while it compiles a kernel or loads one from its cache."""

    seconds = 0.0
    _depth = 0
    _began = 0.0
    _lock = threading.Lock()

    def on_start(self, happening: Any) -> None:
        with self._lock:
            self._began = self._began if self._depth else time.perf_counter()
            self._depth += 1

    def on_end(self, happening: Any) -> None:
        with self._lock:
            self.seconds += time.perf_counter() - self._began if self._depth == 1 else 0.0
            self._depth = max(self._depth - 1, 0)


_stopwatch = _Stopwatch()
event.register("numba:compile", _OnCompile())
event.register("numba:compiler_lock", _stopwatch)


def clock() -> float:
    """Seconds, on a clock that stands still while Numba compiles or loads kernels."""
    return time.perf_counter() - _stopwatch.seconds
