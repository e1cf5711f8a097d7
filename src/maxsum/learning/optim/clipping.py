"""Winsorising: a wild value must not decide its feature's scale, and with it the penalty."""

import numpy as np

from maxsum.core.arrays import Floats
from maxsum.learning.batch.batch import SparseRows
from maxsum.learning.batch.examples import Examples
from maxsum.learning.batch.shard_group import ShardGroup
from maxsum.learning.batch.storage import Store
from maxsum.learning.optim.feature_stats import FeatureStats, feature_stats

_DEVIATIONS = 6.0
_MOST_ROUNDS = 100


def clip_outliers(shards: ShardGroup[Examples], store: Store) -> FeatureStats:
    """Clip the values that are not 0 to their mean ± (6 deviations + twice that mean).

    The second term spares a feature that takes few values, however rare one of them is. Clipping
    shrinks the deviation, so it is repeated.
    """
    stats = feature_stats(shards)
    for _ in range(_MOST_ROUNDS):
        counts, sums, squares = (stats.at_nodes + stats.at_edges).T
        means = sums / np.maximum(counts, 1)
        deviations = np.sqrt(np.abs(squares / np.maximum(counts, 1) - means**2))
        limits = (_DEVIATIONS * deviations + 2 * np.abs(means))[:, None] + np.outer(means, [1, -1])
        if (stats.extremes <= 1.2 * limits).all():
            break
        stats = feature_stats(shards.convert(_clipped, limits, store))
    return stats


def _clipped(examples: Examples, limits: Floats, store: Store) -> Examples:
    def clip(rows: SparseRows) -> SparseRows:
        value, step = store.zeros(len(rows.value)), max(store.piece_bytes // 32, 1)
        for some in (slice(first, first + step) for first in range(0, len(value), step)):
            highest, lowest = limits[rows.group[some]].T
            np.clip(rows.value[some], -lowest, highest, out=value[some])
        return rows._replace(value=value)

    batch = examples.batch
    batch = batch._replace(unary_rows=clip(batch.unary_rows), table_rows=clip(batch.table_rows))
    return examples._replace(batch=batch)
