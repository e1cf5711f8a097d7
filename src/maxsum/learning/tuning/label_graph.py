"""The edges of a multi-label model, from how the columns of y occur together."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.special import xlogy

from maxsum.core.arrays import Floats, Ints
from maxsum.core.graph import Graph

# Beyond this many, edges only add time to what the best tree among them achieves.
_MOST_EDGES = 128


def dependent_edges(graph: Graph, labels: Ints, weights: Floats) -> Ints:
    """The edges whose two columns the Bayesian information criterion finds dependent.

    If they are many, it is their Chow-Liu forest. `labels` is (rows, columns), and numbers each
    column's classes from 0. The rows' `weights` have a mean of 1.
    """
    (n, n_columns), k = labels.shape, labels.max() + 1
    totals = np.array([np.bincount(column, weights, k) for column in labels.T], float).T
    # Counts with class 0 are what is left of the totals, so that sparse labels stay sparse.
    marks = [sparse.csr_array(labels == a, dtype=float) for a in range(1, k)]
    with_zero = np.tile(totals[:, None], (1, n_columns, 1))
    gains = xlogy(n, n) - np.add.outer(_n_log_n(totals), _n_log_n(totals))
    for own, total in zip(marks, totals[1:], strict=True):
        counts = [(own.T.multiply(weights) @ other).toarray() for other in marks]
        counts.insert(0, total[:, None] - sum(counts))
        with_zero -= counts
        gains += _n_log_n(np.array(counts))
    freedom = np.count_nonzero(totals, axis=0) - 1
    gains += _n_log_n(with_zero) - np.outer(freedom, freedom) * np.log(n) / 2 - 1
    ends, on_edges = tuple(graph.edges.T), np.zeros_like(gains)
    on_edges[ends] = gains[ends].clip(0)
    if np.count_nonzero(on_edges) > _MOST_EDGES:
        on_edges = minimum_spanning_tree(-on_edges).toarray()
    return np.flatnonzero((on_edges + on_edges.T)[ends])


def _n_log_n(counts: Floats) -> Floats:
    """Summed over the first axis. Rounding may have left a count just below 0."""
    return xlogy(counts.clip(0), counts.clip(0)).sum(axis=0)
