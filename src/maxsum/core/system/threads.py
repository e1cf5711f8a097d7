"""Threads, which kernels can use since they release the GIL."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from numbers import Integral
from typing import Any, TypeVar

from maxsum.core.errors import InputError

_Item = TypeVar("_Item")
_Value = TypeVar("_Value")
Mapper = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]


def count_threads(n_jobs: Any) -> int:
    """As in scikit-learn: `None` is one thread, -1 is one for each usable core, -2 is one fewer."""
    if n_jobs is None or (type(n_jobs) is int and n_jobs == 1):
        return 1
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise InputError(f"n_jobs must be a number of threads, or -1 for all cores, not {n_jobs!r}")
    if int(n_jobs) > 0:
        return int(n_jobs)
    from joblib import effective_n_jobs, parallel_config

    # Its default back end counts processes, and allows only one inside a worker.
    with parallel_config(backend="threading"):
        return effective_n_jobs(int(n_jobs))


def in_threads(
    function: Callable[[_Item], _Value], items: Sequence[_Item], n_jobs: int
) -> list[_Value]:
    if n_jobs == 1 or len(items) < 2:
        return [function(item) for item in items]
    pool = ThreadPoolExecutor(n_jobs)
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def team(n_jobs: int) -> Iterator[Mapper]:
    """A `map` for many short rounds of equal tasks. The caller takes a share, since waking a
    thread can take as long as a task."""
    with ThreadPoolExecutor(max(n_jobs - 1, 1)) as pool:

        def each(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
            own = -(-len(items) // n_jobs)
            futures = [pool.submit(function, item) for item in items[own:]]
            return [*map(function, items[:own]), *(future.result() for future in futures)]

        yield each
