"""Keeping learned tables supermodular, which is a set of linear inequalities in the weights."""

from typing import Any

import numpy as np
import scipy

from maxsum.core.arrays import Floats, Ints, starts_of
from maxsum.core.errors import InputError
from maxsum.core.kernels.jit import kernel
from maxsum.learning.batch.batch import Batch, SparseRows, matrix_of
from maxsum.learning.batch.examples import Examples
from maxsum.learning.batch.gradient import ANTISYMMETRIC, SYMMETRIC
from maxsum.learning.batch.shard_group import ShardGroup
from maxsum.learning.batch.stack import RowStack
from maxsum.learning.batch.storage import IN_MEMORY

_MOST_PASSES = 100_000
NO_CONSTRAINTS = SparseRows(starts_of([]), np.empty(0, np.int32), np.empty(0), 1)


def supermodular_constraints(shards: ShardGroup[Examples]) -> SparseRows:
    """A row c for each second difference of each table. They are supermodular if every c·w ≥ 0."""
    stack, seen = RowStack(IN_MEMORY), set()
    for rows in shards.each(_constraints):
        if (key := b"".join(array.tobytes() for array in rows[:3])) not in seen:
            seen.add(key)
            stack.add(rows)
    return stack.finish(NO_CONSTRAINTS)


def _used_groups(batch: Batch) -> Ints:
    is_used = np.zeros(len(batch.tie), bool)
    is_used[batch.table_rows.group] = True
    return np.flatnonzero(is_used)


def _constraints(examples: Examples) -> SparseRows:
    batch = examples.batch
    k, rows, n_weights = batch.k, batch.table_rows, batch.group_start[-1]
    if k == 1 or not len(rows.group):
        return NO_CONSTRAINTS
    if len(batch.pairs.unit):
        return _on_distances(batch)
    step = scipy.sparse.csr_array(np.diff(np.eye(k), axis=0))
    bends = scipy.sparse.kron(step, step, "csr")
    if rows.width == 1:
        entries = matrix_of(rows, n_weights)
        matrix = (
            scipy.sparse.kron(scipy.sparse.eye_array(entries.shape[0] // k**2), bends) @ entries
        )
    else:
        matrix = scipy.sparse.vstack([_on_group(batch, g, bends) for g in _used_groups(batch)])
    matrix = scipy.sparse.csr_array(matrix)
    matrix.eliminate_zeros()
    return SparseRows(
        np.unique(matrix.indptr).astype(np.int64), matrix.indices.astype(np.int32), matrix.data, 1
    )


def _on_distances(batch: Batch) -> SparseRows:
    """A convex penalty is supermodular if its weight is not negative."""
    if (np.diff(batch.pairs.unit[: batch.k], 2) > 0).any():
        raise InputError(
            f"a penalty that levels off within {batch.k} labels cannot be supermodular: use "
            "TruncatedLinear or TruncatedQuadratic with no limit"
        )
    weights = batch.group_start[_used_groups(batch)].astype(np.int32)
    return SparseRows(np.arange(len(weights) + 1), weights, np.ones(len(weights)), 1)


def _on_group(batch: Batch, group: int, bends: Any) -> Any:
    if batch.tie[group] == ANTISYMMETRIC:
        raise InputError("An antisymmetric table cannot be supermodular")
    if batch.tie[group] == SYMMETRIC:
        transposed = np.arange(batch.k**2).reshape(batch.k, batch.k).T.ravel()
        bends = bends + bends[:, transposed]
    columns = bends.indices + batch.group_start[group]
    return scipy.sparse.csr_array(
        (bends.data, columns, bends.indptr), (bends.shape[0], batch.group_start[-1])
    )


@kernel
def make_supermodular(constraints: SparseRows, w: Floats, lag_scale: float, lag: Floats) -> None:
    """Reflect w in each constraint that it breaks, until it breaks none.

    A reflection keeps ‖w‖ and moves w no further from any supermodular solution, so the
    perceptron's bound on its updates still holds. `lag` gets `lag_scale` times each change.
    """
    for _ in range(_MOST_PASSES):
        is_restored = True
        for r in range(len(constraints.start) - 1):
            entries = range(constraints.start[r], constraints.start[r + 1])
            value = norm = 0.0
            for i in entries:
                value += constraints.value[i] * w[constraints.group[i]]
                norm += constraints.value[i] ** 2
            if value >= 0:
                continue
            for i in entries:
                j, change = constraints.group[i], -2 * value / norm * constraints.value[i]
                is_restored &= w[j] + change == w[j]
                w[j] += change
                lag[j] += lag_scale * change
        if is_restored:
            return
