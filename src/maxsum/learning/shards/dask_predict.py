"""Prediction on the workers of a Dask cluster. Only the model and the labels travel."""

import warnings
from collections import ChainMap
from collections.abc import Callable
from contextlib import closing
from typing import Any, NamedTuple

from maxsum.core.arrays import Floats, Ints
from maxsum.core.errors import renumber
from maxsum.learning.batch.shard_group import per_shard
from maxsum.learning.decoding.query import Query, warn_of_unproved
from maxsum.learning.shards.dask_actors import DaskShardGroup
from maxsum.learning.shards.dask_placement import place
from maxsum.learning.shards.source import numbering

_NODES_AT_ONCE = 100_000
Ask = Callable[[list[Any]], Query | None]


class _Predictions(NamedTuple):
    labels: dict[int, Ints]  # by sample
    unproved: list[int]
    warned: dict[type[Warning], Warning]  # the first of each kind


def predict_on(client: Any, X: Any, ask: Ask, w: Floats, classes: Any) -> list[Any]:
    placed = place(client, X, None, None)
    with closing(DaskShardGroup[list[Any]](client, placed)) as cluster:
        answers = cluster.each(_predict, per_shard(placed.numbers), ask, w)
    labels = {i: own for answer in answers for i, own in answer.labels.items()}
    for warning in ChainMap(*(answer.warned for answer in answers)).values():
        warnings.warn(warning, stacklevel=3)
    unproved = [i for answer in answers for i in answer.unproved]
    warn_of_unproved(unproved, len(labels), "predict_results")
    return [classes[labels[i]] for i in range(len(labels))]


def _predict(data: list[Any], numbers: Ints, ask: Ask, w: Floats) -> _Predictions:
    """A few samples at a time, since they may load on demand."""
    (X,), answer, first, step = data, _Predictions({}, [], {}), 0, 1
    while first < len(X):
        some = numbers[first : first + step]
        with numbering(some), warnings.catch_warnings(record=True, action="always") as caught:
            query = ask([X[first + i] for i in range(len(some))])
            assert query is not None
            labels = query.labels(w)
        answer.labels.update(zip(some.tolist(), query.split(labels), strict=True))
        answer.unproved.extend(some[list(query.unproved)].tolist())
        for warning in caught:
            assert isinstance(warning.message, Warning)
            renumber(warning.message, some)
            answer.warned.setdefault(warning.category, warning.message)
        first += step
        step = max(min(4 * step, step * _NODES_AT_ONCE // (len(labels) + 1)), 1)
    return answer
