"""Which Dask worker gets which samples, and how they get there."""

from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from maxsum.core.arrays import Ints, starts_of
from maxsum.core.errors import InputError
from maxsum.learning.inputs.samples import require_same_length
from maxsum.learning.shards.dask_workers import workers_of
from maxsum.learning.shards.source import as_sequence, take

try:
    import dask
    from distributed import Client, Future
    from distributed import KilledWorker as KilledWorker
except ImportError as error:
    raise ImportError('a cluster needs Dask: pip install "maxsum[dask]"') from error


class Placed(NamedTuple):
    split: list[int]  # the shard of each partition
    numbers: list[Ints]  # of each shard's samples
    homes: list[str]  # the worker that suits each shard
    # For a shard: X and Y, each as a sequence to send or as futures of the lists that make it up.
    data: Callable[[int], list["Sequence[Any] | Partitions"]]


class Partitions(list[Any]):
    """Futures of lists of samples."""


def place(client: Client, X: Any, Y: Any, split: list[int] | None) -> Placed:
    """A sequence is dealt out a sample at a time, and a collection a partition at a time."""
    workers_of(client)  # computing a collection would wait for one without end
    (X, x_sizes), (Y, y_sizes) = _open(client, X, "X"), _open(client, Y, "Y")
    workers = workers_of(client)  # an adaptive cluster may have grown meanwhile
    n = int(np.sum(x_sizes))
    require_same_length(n, n if Y is None else int(np.sum(y_sizes)))
    if isinstance(Y, Partitions) and not (isinstance(X, Partitions) and x_sizes == y_sizes):
        raise InputError(
            "Y is a Dask collection, so X must be one with partitions of the same sizes"
        )
    if not isinstance(X, Partitions):
        count = min(max(split) + 1 if split else len(workers), max(n, 1))
        places = [range(p, n, count) for p in range(count)]
        return Placed(
            list(range(count)),
            [np.array(some, int) for some in places],
            [workers[p % len(workers)] for p in range(count)],
            lambda p: [take(items, places[p]) for items in (X, Y) if items is not None],
        )
    filled, starts = np.flatnonzero(x_sizes), starts_of(x_sizes)
    holders = client.who_has(list(X))
    homes = [min(holders.get(X[i].key) or workers) for i in filled]
    if split is None or len(split) != len(filled):
        split = _balanced(homes, workers)
    parts = [filled[np.equal(split, p)] for p in range(max(split) + 1)]
    numbers = [np.concatenate([np.arange(starts[i], starts[i + 1]) for i in own]) for own in parts]

    def data(p: int) -> list[Any]:
        return [
            Partitions(items[i] for i in parts[p])
            if isinstance(items, Partitions)
            else take(items, numbers[p])
            for items in (X, Y)
            if items is not None
        ]

    return Placed(split, numbers, _homes(split, homes, workers), data)


def _balanced(homes: list[str], workers: list[str]) -> list[int]:
    """Leave each partition where it is, unless that worker already has its share."""
    share, loads = -(-len(homes) // len(workers)), dict.fromkeys([*workers, *homes], 0)
    owners = []
    for home in homes:
        owners.append(home if loads[home] < share else None)
        loads[home] = min(loads[home] + 1, share)
    for i in [i for i, owner in enumerate(owners) if owner is None]:
        owners[i] = lightest = min(loads, key=loads.__getitem__)
        loads[lightest] += 1
    numbers: dict[Any, int] = {}
    return [numbers.setdefault(owner, len(numbers)) for owner in owners]


def _homes(split: list[int], homes: list[str], workers: list[str]) -> list[str]:
    """For each shard, the free worker that holds most of it."""
    free, chosen = list[str](), []
    for p in range(max(split) + 1):
        own = [home for home, shard in zip(homes, split, strict=True) if shard == p]
        free = free or workers.copy()
        chosen.append(max(free, key=own.count))
        free.remove(chosen[-1])
    return chosen


def _open(client: Client, items: Any, what: str) -> tuple[Any, list[int]]:
    """A sequence or `Partitions`, and its size or theirs."""
    if items is None:
        return None, []
    if hasattr(items, "to_delayed"):
        if hasattr(items, "columns"):
            raise InputError(f"{what} is a Dask data frame, but must have an item for each sample")
        if hasattr(items, "rechunk"):
            items = items.rechunk(dict.fromkeys(range(1, items.ndim), -1))
        futures = client.compute(
            [dask.delayed(list)(part) for part in np.ravel(_objects(items.to_delayed()))]
        )
    else:
        items = as_sequence(items, what)
        is_remote = isinstance(items, list) and any(map(_is_remote, items))
        if not is_remote:
            return items, [len(items)]
        futures = client.compute([dask.delayed(list)([item]) for item in items])
    sizes = client.gather(client.map(len, futures))
    return (Partitions(futures), sizes) if any(sizes) else ([], [0])


def _objects(parts: Any) -> Any:
    return parts if isinstance(parts, np.ndarray) else np.fromiter(parts, object, len(parts))


def _is_remote(item: Any) -> bool:
    return isinstance(item, Future) or dask.is_dask_collection(item)


def joined(partitions: list[list[Any]]) -> list[Any]:
    return list(chain.from_iterable(partitions))
