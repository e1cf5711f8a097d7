"""Shards on the workers of a Dask cluster.

Each is held by a Dask actor, which stays on its worker and goes when the driver does. If a worker
dies, its shard is made again on another from the data and the steps that it had been through.
"""

import pickle
from collections import Counter
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any

from maxsum.learning.batch.shard_group import Call, Shard, ShardGroup, own_arguments
from maxsum.learning.shards.dask_placement import KilledWorker, Partitions, Placed, joined
from maxsum.learning.shards.dask_workers import reserve, workers_of

_POLL_SECONDS = 0.5
_MOST_LOSSES_IN_A_ROW = 3


class _Lost(Exception):
    """The worker that held a shard has gone."""


class _ShardActor:
    """The actor. Messages are pickled here, so that arrays arrive writable and can be counted."""

    def __init__(self, *partitions: Any) -> None:
        self._member: Any = [None if parts is None else joined(parts) for parts in partitions]

    def run(self, message: bytes, keep: bool) -> bytes:
        try:
            function, arguments = pickle.loads(message)
            value = function(self._member, *arguments)
        except Exception as error:
            return _dumps((False, error))
        if keep:
            self._member, value = value, None
        return _dumps((True, value))


def _dumps(value: Any) -> bytes:
    import cloudpickle

    return cloudpickle.dumps(value, protocol=pickle.HIGHEST_PROTOCOL)


def _with_sent(held: list[Any], sent: list[Any]) -> list[Any]:
    return [theirs if ours is None else ours for ours, theirs in zip(held, sent, strict=True)]


class DaskShardGroup(ShardGroup[Shard]):
    """A shard starts as the list [X, Y]."""

    may_rebuild = True

    def __init__(self, client: Any, placed: Placed) -> None:
        actors: list[Any] = [None] * len(placed.homes)
        super().__init__(actors)
        self._client, self._data, self._homes = client, placed.data, list(placed.homes)
        self._steps: list[Call] = []
        self._futures: list[Any] = [None] * len(self)
        self._reservations: list[Any] = [None] * len(self)
        self.traffic = 0  # the bytes of all messages so far

    def close(self) -> None:
        futures = self._futures + self._reservations
        self._client.cancel([future for future in futures if future is not None])
        super().close()

    def _ask(self, shards: range, call: Call, keep: bool) -> list[Any]:
        """Run a function on these shards at once, making any that are missing first."""
        (function, arguments), values = call, dict[int, Any]()
        for _ in range(1 + _MOST_LOSSES_IN_A_ROW):
            self._make([p for p in shards if self._members[p] is None and p not in values])
            calls = {p: (function, own_arguments(arguments, p)) for p in shards if p not in values}
            values |= self._run(calls, keep)
            if len(values) == len(shards):
                if keep:
                    self._steps.append(call)
                return [values[p] for p in shards]
        raise RuntimeError(
            f"a shard's worker was lost {1 + _MOST_LOSSES_IN_A_ROW} times in a row, perhaps for "
            "lack of memory: give memory= a budget for each worker, or add workers"
        )

    def _make(self, shards: list[int]) -> None:
        if not shards:
            return
        workers, sent = workers_of(self._client), {}
        for p in shards:
            home, loads = self._homes[p], Counter(self._homes)
            self._settle(p, home if home in workers else min(workers, key=loads.__getitem__))
            data = self._data(p)
            held = [list(part) if isinstance(part, Partitions) else None for part in data]
            sent[p] = (
                _with_sent,
                [[None if isinstance(part, Partitions) else part for part in data]],
            )
            self._futures[p] = self._client.submit(
                _ShardActor, *held, actor=True, workers=[self._homes[p]], allow_other_workers=True
            )
        for p in shards:
            with suppress(_Lost):
                self._members[p] = self._actor(self._futures[p])
                if (home := self._members[p]._address) != self._homes[p]:
                    self._settle(p, home)
        self._run(sent, keep=True)
        for function, arguments in self._steps:
            self._run({p: (function, own_arguments(arguments, p)) for p in shards}, keep=True)

    def _settle(self, shard: int, worker: str) -> None:
        earlier = self._reservations[shard]
        self._homes[shard], self._reservations[shard] = worker, reserve(self._client, worker)
        if earlier is not None:
            earlier.cancel()

    def _actor(self, future: Any) -> Any:
        try:
            with self._client.as_current():
                return future.result()
        except CancelledError:
            raise RuntimeError(
                "a worker was lost with samples that had been scattered to it, and Dask cannot "
                "make those again: pass a list, a Dask collection or delayed samples instead"
            ) from None
        except (RuntimeError, KilledWorker):
            raise _Lost from None

    def _run(self, calls: dict[int, tuple[Any, list[Any]]], keep: bool) -> dict[int, Any]:
        """The answers of the shards that are still there. The others are marked as missing."""
        pending, answers = {}, {}
        for p, call in calls.items():
            message = _dumps(call)
            self.traffic += len(message)
            # Dask raises if it already knows that the actor has gone: ValueError in old versions.
            try:
                if self._members[p] is not None:
                    pending[p] = self._members[p].run(message, keep)
            except (RuntimeError, ValueError):
                self._members[p] = None
        for p, reply in pending.items():
            try:
                message = self._wait(p, reply)
            except (_Lost, OSError):
                self._members[p] = None
                continue
            self.traffic += len(message)
            answers[p] = pickle.loads(message)
        for has_worked, value in answers.values():
            if not has_worked:
                raise value
        return {p: value for p, (_, value) in answers.items()}

    def _wait(self, shard: int, reply: Any) -> bytes:
        while True:
            try:
                return reply.result(timeout=_POLL_SECONDS)
            except TimeoutError:
                if reply.done() or self._homes[shard] not in self._client.nthreads():
                    raise _Lost from None
