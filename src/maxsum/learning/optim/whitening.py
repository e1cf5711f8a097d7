"""Whitening: dense features are turned to their principal axes, and each axis gets its own step.

Dense features are correlated, which steps taken one feature at a time cannot undo. A rotation
leaves ‖w‖, and so the objective, as it was.
"""

from collections.abc import Iterator

import numpy as np

from maxsum.core.arrays import Flags, Floats
from maxsum.core.kernels.jit import kernel
from maxsum.core.kernels.vectors import fill
from maxsum.learning.batch.batch import SparseRows, value_at
from maxsum.learning.batch.examples import Examples, with_unary_rows
from maxsum.learning.batch.shard_group import ShardGroup
from maxsum.learning.batch.storage import Store
from maxsum.learning.optim.feature_stats import COUNT, SUM, FeatureStats

MOST_WHITENED = 1024
_LEAST_VARIANCE = 0.1
_WIDE_GAP, _ROUNDING = 20.0, 1e-11
_MOST_ROWS, _FEWEST_ROWS = 4096, 16


def find_axes(
    shards: ShardGroup[Examples],
    profile: FeatureStats,
    d: int,
    standardise: bool,
    is_robust: bool,
    store: Store,
) -> tuple[Floats, Floats, float]:
    """The basis for the first d groups, the variance along each axis, and a floor to add to that.

    To standardise is to give each feature unit variance first, and zero mean too if a constant
    feature can absorb the means. If `is_robust`, that variance leaves out what features share.
    """
    means, (highest, lowest) = profile.at_nodes[:d, SUM] / profile.n_rows, profile.extremes[:d].T
    is_constant = (profile.at_nodes[:d, COUNT] == profile.n_rows) & (highest == -lowest)
    centres = np.where(is_constant, 0.0, means) * (standardise and is_constant.any())
    moments = np.sum(shards.each(_moments, centres, store), axis=0) / profile.n_rows
    sizes = np.sqrt(np.where(standardise & (np.diag(moments) > 0), np.diag(moments), 1.0))
    scaled = moments / np.outer(sizes, sizes)
    variances, axes = np.linalg.eigh(scaled)
    least = np.min(np.diag(scaled), where=np.diag(scaled) > 0, initial=np.inf)
    if is_robust and (own := _unshared(scaled, ~is_constant)) is not None:
        sizes *= np.sqrt(own)
        variances, axes = np.linalg.eigh(moments / np.outer(sizes, sizes))
    basis = np.diag(1 / sizes)
    for constant in np.flatnonzero(is_constant)[-1:]:
        basis[constant] -= centres / sizes / means[constant]
    # Directions with next to no variance are noise, and must not get huge steps.
    return basis @ axes, np.abs(variances), _LEAST_VARIANCE * least


def _unshared(correlations: Floats, varies: Flags) -> Floats | None:
    """The share of each feature's variance that is left without the axes that dwarf the rest.

    Those are the leading ones, at most half of all, that end in a wide gap in the spectrum.
    """
    variances, axes = np.linalg.eigh(correlations[np.ix_(varies, varies)])
    rank = np.count_nonzero(variances > _ROUNDING)
    leading = variances[::-1][: rank // 2 + 1]
    if not len(gaps := np.flatnonzero(leading[:-1] > _WIDE_GAP * leading[1:])):
        return None
    rest, shares = slice(-1 - gaps[-1]), np.ones(len(varies))
    shares[varies] = axes[:, rest] ** 2 @ variances[rest]
    return np.where(shares > _ROUNDING, shares, 1.0)


def whitened(examples: Examples, basis: Floats, store: Store) -> Examples:
    rows, d = examples.batch.unary_rows, len(basis)
    n = len(rows.start) - 1
    start, group = store.zeros(n + 1, np.int64), store.zeros(n * d, np.int32)
    value = store.zeros(n * d)
    group.reshape(n, d)[:] = np.arange(d, dtype=np.int32)
    for first, block in _dense_blocks(rows, d, store):
        last = first + len(block)
        start[first : last + 1] = np.arange(first, last + 1) * d
        np.matmul(block, basis, out=value.reshape(n, d)[first:last])
    return with_unary_rows(examples, SparseRows(start, group, value, rows.width))


def _moments(examples: Examples, centres: Floats, store: Store) -> Floats:
    moments = np.zeros((len(centres), len(centres)))
    for _, block in _dense_blocks(examples.batch.unary_rows, len(centres), store):
        block -= centres
        moments += block.T @ block
    return moments


def _dense_blocks(rows: SparseRows, d: int, store: Store) -> Iterator[tuple[int, Floats]]:
    """Each block's first row, and the block, in a buffer that the next one overwrites."""
    n, step = len(rows.start) - 1, int(np.clip(store.piece_bytes // d, _FEWEST_ROWS, _MOST_ROWS))
    buffer = np.empty((min(step, n), d))
    for first in range(0, n, step):
        _spread(rows, first, buffer[: n - first])
        yield first, buffer[: n - first]


@kernel
def _spread(rows: SparseRows, first: int, out: Floats) -> None:
    for r in range(len(out)):
        fill(out[r], 0, out.shape[1], 0.0)
        for i in range(rows.start[first + r], rows.start[first + r + 1]):
            out[r, rows.group[i]] += value_at(rows, i)
