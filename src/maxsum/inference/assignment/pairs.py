"""The edges as a sparse symmetric matrix over the choices, which is what a local search reads.

Each table is counted from its most common entry, so a matching's few rewards are all that is kept.
"""

from typing import NamedTuple

import numpy as np

from maxsum.core.arrays import Floats, Ints
from maxsum.core.kernels.jit import inline, kernel
from maxsum.core.layout import Layout, pair_score
from maxsum.inference.assignment.resources import Choices, Resources

_MOST_ENTRIES = 1 << 24


class Pairs(NamedTuple):
    start: Ints  # choice i has the entries from start[i] to start[i + 1]
    other: Ints  # ascending for each choice
    score: Floats
    conflict: float  # the score of a forbidden pair, or NaN if none is listed


def reading_work(layout: Layout, choices: Choices) -> float:
    """Of one pass over the pairs of choices."""
    sizes = np.diff(choices.start)[layout.graph.ends]
    return 2.0 * float(sizes[::2] @ sizes[1::2]) + 20.0 * len(sizes)


def sparse_pairs(layout: Layout, choices: Choices, resources: Resources) -> Pairs | None:
    """`None` if there are too many. A forbidden pair that the resources do not rule out costs
    more than any one node can gain."""
    ends, size = layout.graph.ends, len(choices.node)
    usual, spans = np.zeros((2, len(layout.table)))
    _survey(layout, choices, usual, spans)
    at_nodes = -np.minimum.reduceat(layout.unary[choices.place], choices.start[:-1])
    most = float((at_nodes + np.bincount(ends, spans.repeat(2), len(at_nodes))).max())
    penalty = 1.5 * most or 1.0
    # In this order, each choice meets its partners in ascending order.
    edges = np.lexsort(np.sort(ends.reshape(-1, 2), axis=1).T[::-1])
    terms = layout, choices, resources, edges, usual, penalty
    filled = np.zeros(size + 1, np.int64)
    _list(*terms, filled[1:], np.empty(0, np.int32), np.empty(0))
    start = filled.cumsum()
    if start[-1] > _MOST_ENTRIES:
        return None
    pairs = Pairs(start, np.empty(start[-1], np.int32), np.empty(start[-1]), np.nan)
    _list(*terms, start[:-1].copy(), pairs.other, pairs.score)
    return pairs._replace(conflict=-penalty) if (pairs.score == -penalty).any() else pairs


@kernel
def _survey(layout: Layout, choices: Choices, usual: Floats, spans: Floats) -> None:
    """Boyer and Moore's vote finds the entry that has a majority, if one does."""
    ends, start, label = layout.graph.ends, choices.start, choices.label
    for e in range(len(usual)):
        leader, lead, least = 0.0, 0, 0.0
        for a in label[start[ends[2 * e]] : start[ends[2 * e] + 1]]:
            for b in label[start[ends[2 * e + 1]] : start[ends[2 * e + 1] + 1]]:
                score = pair_score(layout, 2 * e, a, b)
                if score > -np.inf:
                    leader = leader if lead else score
                    lead += 1 if score == leader else -1
                    least = min(least, score)
        usual[e], spans[e] = leader, -least


@kernel
def _list(
    layout: Layout,
    choices: Choices,
    resources: Resources,
    edges: Ints,
    usual: Floats,
    penalty: float,
    filled: Ints,
    others: Ints,
    scores: Floats,
) -> None:
    """With no room for the entries, it only counts them."""
    ends, start, label, used = layout.graph.ends, choices.start, choices.label, resources.used
    for e in edges:
        for i in range(start[ends[2 * e]], start[ends[2 * e] + 1]):
            for j in range(start[ends[2 * e + 1]], start[ends[2 * e + 1] + 1]):
                score = pair_score(layout, 2 * e, label[i], label[j])
                if score == usual[e] or (used[i] == used[j] and resources.high[used[i]] == 1):
                    continue
                if len(others):
                    others[filled[i]], others[filled[j]] = j, i
                    scores[filled[i]] = scores[filled[j]] = max(score - usual[e], -penalty)
                filled[i] += 1
                filled[j] += 1


@inline
def pair_entry(pairs: Pairs, i: int, j: int) -> float:
    first, size = pairs.start[i], pairs.start[i + 1] - pairs.start[i]
    if size == 0:
        return 0.0
    while size > 1:
        half = size >> 1
        first += half * int(pairs.other[first + half] <= j)
        size -= half
    return pairs.score[first] if pairs.other[first] == j else 0.0


@inline
def add_pairs(pairs: Pairs, i: int, share: float, field: Floats) -> int:
    """Returns the work done."""
    for at in range(pairs.start[i], pairs.start[i + 1]):
        field[pairs.other[at]] += share * pairs.score[at]
    return pairs.start[i + 1] - pairs.start[i]


def pull(pairs: Pairs, shares: Floats) -> Floats:
    """The matrix times a vector: what each choice gains beside these shares of the others."""
    field = np.zeros(len(shares))
    _pull(pairs, shares, field)
    return field


@kernel
def _pull(pairs: Pairs, shares: Floats, field: Floats) -> None:
    for i in range(len(shares)):
        if shares[i]:
            add_pairs(pairs, i, shares[i], field)
