"""Set packing: all that joins the nodes is conflicts, and each node has a label that is in none.

Forbidden pairs and counts of at most one both give a conflict graph. Its cover by maximal cliques
depends on that graph alone, and bounds at least as well as the pairs do.
"""

from collections.abc import Sequence

import numpy as np

from maxsum.core.arrays import Ints, split_at, starts_of
from maxsum.core.factors.base import Factor
from maxsum.core.factors.linear import Sum
from maxsum.core.graph import Graph
from maxsum.core.kernels.bits import count_bits, lowest_bit
from maxsum.core.kernels.jit import inline, kernel
from maxsum.core.layout import Layout
from maxsum.core.system.metering import paced, spend
from maxsum.inference.assignment.resources import nonzero_terms
from maxsum.inference.csp.conflicts import conflict_graph, set_bit

_MOST_LABELS = 4096
# A cover with more entries than this for each label is of little use to a relaxation.
_MOST_CLIQUES_PER_LABEL = 8


def is_at_most_one(factor: Factor) -> bool:
    if not (isinstance(factor, Sum) and factor.penalty == np.inf):
        return False
    return factor.at_most == 1 and factor.at_least <= 0 and not (factor.terms >> 1).any()


def as_packing(layout: Layout, factors: Sequence[Factor]) -> tuple[Layout, list[Factor]] | None:
    """Of a normalised layout: one with no edges, and a count for each clique. `None` if it is no
    packing, if its cover is large, or if no two cliques meet, as in an assignment."""
    size, n = len(layout.unary), len(layout.graph.order)
    if size > _MOST_LABELS or not all(map(is_at_most_one, factors)):
        return None
    if not (_has_way_out(layout) if len(layout.table) else factors) or not only_forbids(layout):
        return None
    spend(1e5 + size**2 / 4 + 1e4 * len(factors), at_once=True)
    node, is_live = np.arange(n).repeat(np.diff(layout.label_start)), layout.unary > -np.inf
    matrix = conflict_graph(layout)
    for own in paced(factors):
        assert isinstance(own, Sum)
        places = nonzero_terms(layout, own)[0]
        _join_all(matrix, places[is_live[places]])
    uncovered = matrix.copy()
    _part_siblings(uncovered, layout.label_start)
    if not np.bincount(node, is_live & ~uncovered.any(axis=1)).all():
        return None
    room = _MOST_CLIQUES_PER_LABEL * size
    start, labels = np.zeros(room + 1, np.int64), np.empty(room + size, np.int64)
    n_cliques = _cover(matrix, uncovered, matrix[0].copy(), start, labels)
    if n_cliques <= 0 or np.bincount(labels[: start[n_cliques]]).max() < 2:
        return None
    cliques = paced(split_at(labels, start[: n_cliques + 1]), 2e4)
    return without_edges(layout), [_count(layout, node, own) for own in cliques]


def _has_way_out(layout: Layout) -> bool:
    """Whether both nodes of the first edge have a label that it never forbids. This spares a
    colouring, or a puzzle, the conflict graph."""
    starts, first = layout.label_start, layout.table_start[layout.table[0]]
    rows, columns = (
        layout.unary[starts[v] : starts[v + 1]] > -np.inf for v in layout.graph.ends[:2]
    )
    table = layout.pool[first : first + len(rows) * len(columns)].reshape(len(rows), -1)
    is_allowed = table[rows][:, columns] > -np.inf
    return bool(is_allowed.all(axis=0).any() and is_allowed.all(axis=1).any())


def only_forbids(layout: Layout) -> bool:
    """Of the edges of a normalised layout."""
    return not ((layout.pool < 0) & (layout.pool > -np.inf)).any()


def pair_counts(layout: Layout) -> list[Sum]:
    """A count for each forbidden pair, where all nodes have two labels."""
    entries = layout.pool[layout.table_start[layout.table, None] + np.arange(4)]
    edges, pairs = np.nonzero(entries == -np.inf)
    terms = np.array([[1 - a, a, 1 - b, b] for a in range(2) for b in range(2)])
    ends, counts = layout.graph.ends.reshape(-1, 2).astype(np.int64), np.array([2, 2])
    listed = paced(zip(edges.tolist(), pairs.tolist(), strict=True), 3e3)
    return [Sum(ends[e], counts, terms[pair], -np.inf, 1.0) for e, pair in listed]


def without_edges(layout: Layout) -> Layout:
    graph, none = Graph(len(layout.graph.order))._adjacency, np.zeros(1, np.int64)
    tables = layout.table[:0].copy(), np.empty(0), none.copy(), np.empty(0)
    return Layout(graph, layout.label_start, none, layout.unary, *tables)


def _count(layout: Layout, node: Ints, places: Ints) -> Sum:
    nodes, slot = np.unique(node[places], return_inverse=True)
    firsts = layout.label_start[nodes]
    starts = starts_of(counts := layout.label_start[nodes + 1] - firsts)
    terms = np.zeros(starts[-1], np.int64)
    terms[starts[slot] + places - firsts[slot]] = 1
    return Sum(nodes, counts, terms, -np.inf, 1.0)


@inline
def _clear_bit(bits: Ints, i: int) -> None:
    bits[i >> 6] &= ~(1 << (i & 63))


@kernel
def _join_all(matrix: Ints, labels: Ints) -> None:
    for i in labels:
        for j in labels:
            if i != j:
                set_bit(matrix[i], j)


@kernel
def _part_siblings(matrix: Ints, starts: Ints) -> None:
    for v in range(len(starts) - 1):
        for i in range(starts[v], starts[v + 1]):
            for j in range(starts[v], starts[v + 1]):
                _clear_bit(matrix[i], j)


@inline
def _best_candidate(matrix: Ints, candidates: Ints, wanted: Ints) -> int:
    """The one that keeps the most others, of those that are wanted if there are any; or -1."""
    best, most = -1, -1
    for word in range(len(candidates)):
        left = candidates[word]
        while left:
            bit = lowest_bit(left)
            left, kept = left & (left - 1), ((wanted[word] >> bit) & 1) * len(matrix)
            for other in range(len(candidates)):
                kept += count_bits(candidates[other] & matrix[64 * word + bit, other])
            if kept > most:
                best, most = 64 * word + bit, kept
    return best


@kernel
def _cover(matrix: Ints, uncovered: Ints, candidates: Ints, start: Ints, labels: Ints) -> int:
    """Returns the number of cliques, or -1 if `start` has fewer places than they have labels."""
    found = 0
    for seed in range(len(matrix)):
        for at in range(len(candidates)):
            while uncovered[seed, at]:
                for word in range(len(candidates)):
                    candidates[word] = -1
                size, label = start[found], seed
                while label >= 0:
                    labels[size], size = label, size + 1
                    for word in range(len(candidates)):
                        candidates[word] &= matrix[label, word]
                    label = _best_candidate(matrix, candidates, uncovered[seed])
                if size >= len(start):
                    return -1
                for i in labels[start[found] : size]:
                    for j in labels[start[found] : size]:
                        _clear_bit(uncovered[i], j)
                found += 1
                start[found] = size
    return found
