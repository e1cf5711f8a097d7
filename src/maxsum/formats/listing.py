"""From a problem back to factors over its variables, and the tables that writers print."""

import math

import numpy as np

from maxsum.core.arrays import Floats, ranges, starts_of
from maxsum.core.auxiliary import tuples_at
from maxsum.core.factors import Factors, Sparse
from maxsum.core.problem import Problem, packed
from maxsum.formats.costs import table_extremes


def factors_of(problem: Problem) -> Factors:
    """The nodes with a score, then the edges, then the factors behind the auxiliary nodes."""
    layout, n = packed(problem).layout, problem.n_variables
    counts, label_start = problem.n_labels[:n], layout.label_start[: n + 1]
    has_score = layout.unary[: label_start[-1]] != 0
    nodes = np.logical_or.reduceat(has_score, label_start[:-1]).nonzero()[0]
    unary = layout.unary[ranges(label_start[nodes], counts[nodes])]

    edges = (problem.graph.edges[:, 1] < n).nonzero()[0]
    ends = problem.graph.edges[edges]
    keys = np.column_stack([layout.table[edges], layout.weight[edges], counts[ends]])
    _, first_use, table = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    sizes, used = counts[ends[first_use]].prod(axis=1), edges[first_use]
    pairs = layout.pool[ranges(layout.table_start[layout.table[used]], sizes)]
    factors = Factors(
        counts,
        starts_of(np.repeat([1, 2], [len(nodes), len(edges)])),
        np.append(nodes, ends),
        np.append(np.arange(len(nodes)), len(nodes) + table),
        starts_of(np.append(counts[nodes], sizes)),
        np.append(unary, pairs * layout.weight[used].repeat(sizes)),
        {},
    )
    higher = packed(problem).origin.higher
    return factors if higher is None else _joined(factors, higher)


def _joined(first: Factors, second: Factors) -> Factors:
    n_tables = len(first.table_start) - 1
    return Factors(
        first.counts,
        np.append(first.scope_start[:-1], len(first.scope) + second.scope_start),
        np.append(first.scope, second.scope),
        np.append(first.table, n_tables + second.table),
        np.append(first.table_start[:-1], len(first.pool) + second.table_start),
        np.append(first.pool, second.pool),
        first.sparse | {n_tables + t: table for t, table in second.sparse.items()},
    )


def shape_of(factors: Factors, factor: int) -> list[int]:
    return factors.counts[factors.variables(factor)].tolist()


def dense_table(factors: Factors, factor: int) -> Floats:
    t = int(factors.table[factor])
    if t not in factors.sparse:
        return factors.pool[factors.table_start[t] : factors.table_start[t + 1]]
    shape, (default, tuples, scores) = shape_of(factors, factor), factors.sparse[t]
    entries = np.full(math.prod(shape), default)
    entries[tuples @ np.cumprod([1, *shape[:0:-1]])[::-1]] = scores
    return entries


def sparse_table(factors: Factors, factor: int) -> Sparse:
    """A dense table gets its commonest score as the default."""
    if (t := int(factors.table[factor])) in factors.sparse:
        return factors.sparse[t]
    entries = dense_table(factors, factor)
    scores, frequency = np.unique(entries, return_counts=True)
    default = float(scores[frequency.argmax()])
    places = (entries != default).nonzero()[0]
    return Sparse(default, tuples_at(places, shape_of(factors, factor)), entries[places])


def lowest_total(factors: Factors) -> float:
    """No labelling whose entries are all allowed scores less, even after rounding."""
    lowest = table_extremes(factors, np.minimum)[factors.table]
    return float(lowest.sum()) - int(1e-12 * np.abs(lowest).sum())
