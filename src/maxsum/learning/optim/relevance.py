"""How much each principal axis says about the labels, so that the penalty does not hide it.

The default penalty expects the signal along the axes of most variance, and classes that overlap.
Smooth spectra and tight clusters break those expectations.
"""

import numpy as np

from maxsum.core.arrays import Floats, Ints
from maxsum.core.kernels.jit import kernel
from maxsum.learning.batch.examples import Examples
from maxsum.learning.batch.shard_group import ShardGroup

# The penalty, on the summed loss, of a unit-variance axis that would explain the labels wholly.
_PENALTY_PER_SHARE = 10.0
# Up to this ratio of an axis's variance to that within the classes, they overlap enough.
_USUAL_SEPARATION, _MOST_SEPARATION = 5.0, 1e3
_ROUNDING = 1e-11


def loosening(shards: ShardGroup[Examples], d: int, penalty: float) -> tuple[Floats, float]:
    """A factor on each axis's `penalty`, and how much further than usual all weights must travel.

    The examples must be whitened, with a row for each node.
    """
    sums = np.sum(shards.each(_class_sums, d), axis=0)
    counts, firsts, seconds = sums[sums[:, 0, 0] > 0].transpose(2, 0, 1)
    n, freedom = counts[:, 0].sum(), len(counts) - 1
    if n <= 2 * freedom + 2:
        return np.ones(d), 1.0
    variances = (seconds.sum(axis=0) - firsts.sum(axis=0) ** 2 / n) / n
    within = (seconds - firsts**2 / counts).sum(axis=0) / (n - len(counts))
    varies = variances > _ROUNDING * np.maximum(seconds.sum(axis=0) / n, 1)
    shares = np.where(varies, 1 - within / np.maximum(variances, _ROUNDING), 0.0)
    # What chance could explain, by four standard errors, does not count.
    shares = np.maximum(shares - 4 * np.sqrt(2 * freedom) / n, _ROUNDING**2)
    factors = np.where(varies, _PENALTY_PER_SHARE * variances / (shares * penalty), 1.0)
    separation = min(1 / max(1 - shares.max(), _ROUNDING), _MOST_SEPARATION)
    return np.minimum(factors, 1.0), max(separation / _USUAL_SEPARATION, 1.0)


def _class_sums(examples: Examples, d: int) -> Floats:
    """(k, d, 3) the count, the sum and the sum of squares of each axis within each class."""
    sums = np.zeros((examples.batch.k, d, 3))
    _add_rows(examples.batch.unary_rows.value, examples.labels, sums)
    return sums


@kernel
def _add_rows(values: Floats, labels: Ints, sums: Floats) -> None:
    d = sums.shape[1]
    for v, label in enumerate(labels):
        for j in range(d if label >= 0 else 0):
            sums[label, j, 0] += 1
            sums[label, j, 1] += values[v * d + j]
            sums[label, j, 2] += values[v * d + j] ** 2
