"""Which form of table the pairs of training labels support, by their marginal likelihood.

The count of each pair of labels is taken as Poisson. Its mean is that of independent labels, times
a factor with a gamma prior. A form says which pairs share a factor, and the prior's variance says
how far from 0 the table's entries are likely to be.
"""

from typing import NamedTuple

import numpy as np
import scipy

from maxsum.core.arrays import Floats, Ints
from maxsum.core.kernels.jit import kernel
from maxsum.learning.batch.batch import Batch, adjacency_of, value_at
from maxsum.learning.batch.examples import Examples
from maxsum.learning.batch.shard_group import ShardGroup
from maxsum.learning.optim.feature_stats import SUM, feature_stats
from maxsum.learning.tuning.choice import FORMS

_VARIANCES = 2.0 ** np.arange(-10, 7)


class Evidence(NamedTuple):
    gain: float  # in log-likelihood, over independent labels
    variance: float


def count_pairs(shards: ShardGroup[Examples], n_tables: int) -> Floats:
    """(tables, k, k) over the edges at which a table's feature is at least its mean."""
    stats = feature_stats(shards)
    means = stats.at_edges[:, SUM] / max(stats.n_table_rows, 1)
    return np.sum(shards.each(_shard_counts, means[len(means) - n_tables :] * (1 - 1e-9)), axis=0)


def _shard_counts(examples: Examples, least: Floats) -> Floats:
    batch = examples.batch
    counts = np.zeros((len(least), batch.k, batch.k))
    _add_pairs(batch, examples.labels, examples.importance, least, counts)
    return counts


@kernel
def _add_pairs(
    batch: Batch, labels: Ints, importance: Floats, least: Floats, counts: Floats
) -> None:
    rows, first_group = batch.table_rows, len(batch.tie) - len(least)
    for i in range(len(batch.graph)):
        ends, own = adjacency_of(batch, i).ends, labels[batch.node_start[i] :]
        for e in range(len(ends) // 2):
            a, b = own[ends[2 * e]], own[ends[2 * e + 1]]
            row = batch.table_span[i, 0] + batch.table[batch.edge_start[i] + e]
            for j in range(rows.start[row], rows.start[row + 1] if min(a, b) >= 0 else 0):
                table = rows.group[j] - first_group
                if value_at(rows, j) >= least[table]:
                    counts[table, a, b] += importance[i]


def weigh_forms(counts: Floats) -> dict[str, Evidence]:
    totals = counts.sum(axis=(1, 2))
    shares = counts.sum(axis=(0, 1)) + counts.sum(axis=(0, 2)) + 1e-9
    shares /= shares.sum()
    means = totals[:, None, None] * np.outer(shares, shares)
    return {form: _best(_tied(counts, form), _tied(means, form)) for form in FORMS}


def _tied(tables: Floats, form: str) -> Floats:
    """The sums over the pairs that share a factor."""
    is_alike = np.eye(tables.shape[1], dtype=bool)
    if form == "potts":
        return np.append(tables[:, is_alike].sum(axis=1), tables[:, ~is_alike].sum(axis=1))
    if form == "symmetric":
        tables = np.triu(tables + tables.transpose(0, 2, 1) * ~is_alike)
    return tables.reshape(-1)


def _best(counts: Floats, means: Floats) -> Evidence:
    seen, seen_means = counts[counts > 0], means[counts > 0]
    gains = [
        np.sum(
            scipy.special.gammaln(seen + r)
            - scipy.special.gammaln(r)
            - seen * np.log(seen_means + r)
        )
        + np.sum(means - r * np.log1p(means / r))
        for r in 1 / _VARIANCES
    ]
    # The widest prior that fits nearly as well, so that knowing little does not mean a table of 0.
    return Evidence(float(max(gains)), float(_VARIANCES[np.array(gains) >= max(gains) - 1].max()))
