"""Dealing a training set out into shards."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from maxsum.core.arrays import Floats, Ints
from maxsum.core.errors import InputError
from maxsum.learning.batch.shard_group import Each, ShardGroup
from maxsum.learning.batch.storage import Store
from maxsum.learning.inputs.samples import read_weights, require_same_length
from maxsum.learning.options import SOFT_LEARNERS
from maxsum.learning.shards.source import Source, as_sequence, take

_READ_BY_SOURCE = ("graph", "class_weight", "transformer")


class Split(NamedTuple):
    shards: ShardGroup  # of `Source`
    split: list[int]  # the shard of each part of the data
    n_samples: int
    size: float  # the total of the sample weights


def split_into_shards(
    X: Any,
    Y: Any,
    sample_weight: Any,
    options: Mapping[str, Any],
    store: Store,
    client: Any,
    is_continued: bool,
    split: list[int] | None,
) -> Split:
    """`split` is given if the shards must be those of a checkpoint."""
    _refuse_unsplittable(
        options, "client" if client else "memory" if store.budget else None, is_continued
    )
    if client is not None:
        from maxsum.learning.shards.dask_actors import DaskShardGroup
        from maxsum.learning.shards.dask_placement import place

        placed = place(client, X, Y, split)
        n, split = sum(map(len, placed.numbers)), placed.split
    else:
        X, Y = as_sequence(X, "X"), as_sequence(Y, "Y")
        require_same_length(len(X), len(Y))
        n, split = len(X), list(range(min(max(split or [0]) + 1, max(len(X), 1))))
    importance = _importance(sample_weight, n, options["learner"])
    size = float(importance.sum())
    importance /= size / n if n else 1.0
    make = partial(_source, {name: options[name] for name in _READ_BY_SOURCE}, store.budget)
    if client is not None:
        cluster = DaskShardGroup(client, placed)
        cluster.become(make, Each(placed.numbers), Each(importance[i] for i in placed.numbers))
        return Split(cluster, split, n, size)
    places = [range(p, n, len(split)) for p in split]
    sources = [make((take(X, i), take(Y, i)), np.array(i, int), importance[i]) for i in places]
    return Split(ShardGroup(sources), split, n, size)


def _source(
    options: Mapping[str, Any],
    budget: int | None,
    data: tuple[Sequence[Any], Sequence[Any]],
    numbers: Ints,
    importance: Floats,
) -> Source:
    X, Y = data
    needs_all = options["graph"] == "unknown" or options["transformer"] is not None
    is_whole = budget is None and (isinstance(X, list) or needs_all)
    is_balanced = isinstance(options["class_weight"], str)
    return Source(X, Y, numbers, options["graph"], is_whole, importance, is_balanced)


def _importance(sample_weight: Any, n: int, learner: str) -> Floats:
    if sample_weight is None:
        return np.ones(n)
    weights = read_weights(sample_weight, n, "sample_weight")
    if not weights.all() and (learner not in SOFT_LEARNERS or not weights.any()):
        raise InputError(f"sample_weight[{np.argmin(weights)}] is 0: leave the sample out instead")
    return weights


def _refuse_unsplittable(options: Mapping[str, Any], given: str | None, is_continued: bool) -> None:
    """Refuse what needs all the samples in one place."""
    if given and not is_continued and options["transformer"] is not None:
        raise InputError(
            f"a transformer is fitted to all samples at once, so it cannot be used with {given}=: "
            "fit it to some of them, and apply it as they load"
        )
    if given and not is_continued and options["graph"] == "unknown":
        raise InputError(
            f"a graph is learned in memory, so not with {given}=: learn it from some "
            "of the samples, and go on with warm_start=True"
        )
    if given == "client" and options["learner"] == "ste" and options["ste_solver"] != "lbfgs":
        raise InputError(
            'the textbook perceptron is sequential: a cluster needs ste_solver="lbfgs"'
        )
