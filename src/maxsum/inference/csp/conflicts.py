"""The conflict graph, which joins the labels that no allowed labelling takes together."""

import numpy as np

from maxsum.core.arrays import Flags, Ints
from maxsum.core.kernels.bits import count_bits, lowest_bit
from maxsum.core.kernels.jit import inline, kernel
from maxsum.core.layout import Layout, n_labels, n_slots, pair_score

# The graph is a matrix of bits: 32 MiB at this size.
MOST_LABELS = 1 << 14


@inline
def has_bit(bits: Ints, i: int) -> bool:
    return (bits[i >> 6] >> (i & 63)) & 1 == 1


@inline
def set_bit(bits: Ints, i: int) -> None:
    bits[i >> 6] |= 1 << (i & 63)


def conflict_graph(layout: Layout) -> Ints:
    """A row of bits for each label. A forbidden label has no conflicts."""
    matrix = np.zeros((len(layout.unary), -(-len(layout.unary) // 64)), np.int64)
    _mark_conflicts(layout, matrix)
    return matrix


def cover_by_cliques(layout: Layout, must_cover: Flags, room: int) -> tuple[Ints, Ints] | None:
    """Maximal cliques, as starts and labels, that hold each conflict of the edges in `must_cover`.

    Other edges' conflicts give a clique only if it spans three nodes. `None` if they would have
    more than `room` labels in all.
    """
    matrix = conflict_graph(layout)
    start, labels = np.zeros(room + 1, np.int64), np.empty(room + len(matrix), np.int64)
    found = _cover(layout, must_cover, matrix, matrix.copy(), matrix[0].copy(), start, labels)
    return None if found < 0 else (start[: found + 1], labels[: start[found]])


@inline
def _join(layout: Layout, matrix: Ints, i: int, j: int) -> None:
    if i != j and min(layout.unary[i], layout.unary[j]) > -np.inf:
        set_bit(matrix[i], j)


@kernel
def _mark_conflicts(layout: Layout, matrix: Ints) -> None:
    starts, ends = layout.label_start, layout.graph.ends
    for v in range(len(starts) - 1):
        for i in range(starts[v], starts[v + 1]):
            for j in range(starts[v], starts[v + 1]):
                _join(layout, matrix, i, j)
    for arc in range(len(ends)):
        for a in range(n_slots(layout, arc)):
            for b in range(n_slots(layout, arc ^ 1)):
                if pair_score(layout, arc, a, b) == -np.inf:
                    _join(layout, matrix, starts[ends[arc]] + a, starts[ends[arc ^ 1]] + b)


@inline
def _take(matrix: Ints, candidates: Ints, labels: Ints, size: int, label: int) -> int:
    labels[size] = label
    for word in range(len(candidates)):
        candidates[word] &= matrix[label, word]
    return size + 1


@inline
def _best_candidate(matrix: Ints, candidates: Ints) -> int:
    """The one that keeps the most others, or -1."""
    best, most = -1, -1
    for word in range(len(candidates)):
        left = candidates[word]
        while left:
            label, kept = 64 * word + lowest_bit(left), 0
            left &= left - 1
            for other in range(len(candidates)):
                kept += count_bits(candidates[other] & matrix[label, other])
            if kept > most:
                best, most = label, kept
    return best


@kernel
def _cover(
    layout: Layout,
    must_cover: Flags,
    matrix: Ints,
    uncovered: Ints,
    candidates: Ints,
    start: Ints,
    labels: Ints,
) -> int:
    """Each clique starts as a label, its conflicts across one edge, and the labels of its own node
    that share them. So the cliques imply what the edge's relaxation does."""
    ends, starts, found = layout.graph.ends, layout.label_start, 0
    for arc in range(len(ends)):
        u, v = ends[arc], ends[arc ^ 1]
        for seed in range(starts[u], starts[u + 1]):
            is_needed = False
            for b in range(n_labels(layout, v)):
                is_needed |= has_bit(uncovered[seed], starts[v] + b)
            if not is_needed:
                continue
            for word in range(len(candidates)):
                candidates[word] = -1
            size = _take(matrix, candidates, labels, start[found], seed)
            for node in (v, u):
                for label in range(starts[node], starts[node + 1]):
                    if has_bit(candidates, label):
                        size = _take(matrix, candidates, labels, size, label)
            on_edge, best = size, _best_candidate(matrix, candidates)
            while best >= 0:
                size = _take(matrix, candidates, labels, size, best)
                best = _best_candidate(matrix, candidates)
            if size >= len(start):
                return -1
            for i in labels[start[found] : size]:
                for j in labels[start[found] : size]:
                    uncovered[i, j >> 6] &= ~(1 << (j & 63))
            if must_cover[arc >> 1] or size > on_edge:
                found += 1
                start[found] = size
    return found
