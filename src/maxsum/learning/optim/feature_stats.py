"""Sums over a training set that say how large and how common each group's feature is."""

from typing import NamedTuple

import numpy as np

from maxsum.core.arrays import Floats, Ints
from maxsum.core.kernels.jit import kernel
from maxsum.learning.batch.batch import Batch, SparseRows, count_tables, value_at
from maxsum.learning.batch.examples import Examples
from maxsum.learning.batch.shard_group import ShardGroup

COUNT, SUM, SQUARES = range(3)
_CURVATURE = 0.3


class WeightLayout(NamedTuple):
    """Where the weights are. It is the same in every shard."""

    k: int
    group_start: Ints
    width: int  # of the rows that give node scores
    position: Ints  # theirs too


def weight_layout_of(examples: Examples) -> WeightLayout:
    batch = examples.batch
    return WeightLayout(
        batch.k, batch.group_start, batch.unary_rows.width, batch.unary_rows.position
    )


class FeatureStats(NamedTuple):
    at_nodes: Floats  # (groups, 3) with the columns above
    at_edges: Floats
    extremes: Floats  # (groups, 2) the highest value and minus the lowest
    n_rows: int
    n_table_rows: int
    n_tables: int
    n_edges: int


def feature_stats(shards: ShardGroup[Examples]) -> FeatureStats:
    """Over all shards."""
    total, *others = shards.each(_shard_stats)
    for other in others:
        sums = (a + b for a, b in zip(total, other, strict=True))  # type: ignore[operator]
        total = FeatureStats(*sums)._replace(extremes=np.maximum(total.extremes, other.extremes))
    return total


def _shard_stats(examples: Examples) -> FeatureStats:
    batch = examples.batch
    nodes, edges, n_groups = batch.unary_rows, batch.table_rows, len(batch.tie)
    sums, extremes = np.zeros((2, n_groups, 3)), np.full((n_groups, 2), -np.inf)
    _add_up(nodes, sums[0], extremes)
    _add_up(edges, sums[1], extremes)
    n_rows, n_table_rows = len(nodes.start) - 1, len(edges.start) - 1
    n_tables, n_edges = count_tables(batch, n_table_rows), int(batch.edge_start[-1])
    return FeatureStats(sums[0], sums[1], extremes, n_rows, n_table_rows, n_tables, n_edges)


@kernel
def _add_up(rows: SparseRows, sums: Floats, extremes: Floats) -> None:
    for i, group in enumerate(rows.group):
        value = value_at(rows, i)
        sums[group, COUNT] += 1
        sums[group, SUM] += value
        sums[group, SQUARES] += value**2
        extremes[group, 0] = max(extremes[group, 0], value)
        extremes[group, 1] = max(extremes[group, 1], -value)


def curvatures(shards: ShardGroup[Examples]) -> Floats:
    """For each weight, roughly how sharply the summed loss bends."""
    groups = np.sum(shards.each(_squares), axis=0)
    sizes = np.diff(shards.one(0, weight_layout_of).group_start)
    return np.repeat(np.where(groups > 0, _CURVATURE * groups, 1.0), sizes)


def _squares(examples: Examples) -> Floats:
    batch, at_edges = examples.batch, np.zeros(len(examples.batch.tie))
    _add_squares_at_edges(batch, max(batch.pairs.given // batch.table_rows.width, 1), at_edges)
    # A table's entry is in a few of an edge's terms, and a distance's weight in most.
    share = np.mean(batch.pairs.unit**2) if len(batch.pairs.unit) else 1 / batch.k
    return _shard_stats(examples).at_nodes[:, SQUARES] + share * at_edges


@kernel
def _add_squares_at_edges(batch: Batch, rows_per_table: int, out: Floats) -> None:
    rows = batch.table_rows
    for i in range(len(batch.graph)):
        for table in batch.table[batch.edge_start[i] : batch.edge_start[i + 1]]:
            first = batch.table_span[i, 0] + table * rows_per_table
            for j in range(rows.start[first], rows.start[first + rows_per_table]):
                out[rows.group[j]] += value_at(rows, j) ** 2
