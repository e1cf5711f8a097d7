"""The linear assignment problem, by shortest augmenting paths (Jonker and Volgenant, 1987)."""

from typing import NamedTuple

import numpy as np

from maxsum.core.arrays import EPSILON, Floats, Ints, ranges
from maxsum.core.factors.listing import MOST_ENTRIES
from maxsum.core.kernels.jit import inline, kernel
from maxsum.core.layout import Layout, heaviest_labels, n_slots, pair_score
from maxsum.core.system.metering import spend
from maxsum.inference.runtime.run import Run


class Matching(NamedTuple):
    """Rows matched to columns, with potentials that leave no cost below 0 and matched ones at 0."""

    row_potential: Floats
    column_potential: Floats
    row_of: Ints  # for each column, or -1
    column_of: Ints
    distance: Floats  # scratch, like the next two
    before: Ints
    order: Ints


def new_matching(size: int) -> Matching:
    (rows, columns, distance), numbers = np.zeros((3, size)), np.full((4, size), -1)
    return Matching(rows, columns, numbers[0], numbers[1], distance, numbers[2], numbers[3])


@inline
def augment(costs: Floats, width: int, matching: Matching, first: int) -> int:
    """Match one more row. Returns the work done, or -1 if it cannot be matched."""
    distance, order, u, v = (
        matching.distance,
        matching.order,
        matching.row_potential,
        matching.column_potential,
    )
    for j in range(width):
        distance[j], order[j] = np.inf, j
    row, reached, left, column = first, 0.0, width, -1
    while row >= 0:
        nearest, least = -1, np.inf
        for place in range(left):
            j = order[place]
            through = reached + costs[row * width + j] - u[row] - v[j]
            if through < distance[j]:
                distance[j], matching.before[j] = through, row
            if distance[j] < least or (distance[j] == least and matching.row_of[j] < 0):
                nearest, least = place, distance[j]
        if least == np.inf:
            return -1
        left, reached, column = left - 1, least, order[nearest]
        order[nearest], order[left] = order[left], column
        row = matching.row_of[column]
    u[first] += reached
    for j in order[left + 1 : width]:
        u[matching.row_of[j]] += reached - distance[j]
        v[j] -= reached - distance[j]
    while row != first:
        row = matching.before[column]
        matching.row_of[column] = row
        column, matching.column_of[row] = matching.column_of[row], column
    return 3 * width * (width - left + 1)


@kernel
def _augment(costs: Floats, width: int, matching: Matching, row: int) -> int:
    return augment(costs, width, matching, row)


def offer_assignment(
    run: Run, nodes: Ints, penalty: float = np.inf, except_label: int | None = None
) -> None:
    """Offer the best labelling by node scores alone in which these nodes differ, and its bound.

    With a finite penalty, each node has a column of its own for repeating its best label. That
    column also serves for taking `except_label`.
    """
    layout, n = run.layout, len(nodes)
    counts, labels = (
        np.diff(layout.label_start)[nodes],
        heaviest_labels(layout.label_start, layout.unary),
    )
    k = int(counts.max())
    if n * (width := k + n * (penalty < np.inf or except_label is not None)) > max(
        MOST_ENTRIES, len(layout.unary)
    ):
        return
    spend(3.0 * n * width, at_once=True)
    costs = np.full((n, width), np.inf)
    own = -layout.unary[ranges(layout.label_start[nodes], counts)]
    costs[:, :k][np.arange(k) < counts[:, None]] = own
    np.fill_diagonal(costs[:, k:], penalty)
    if except_label is not None:
        labels[nodes[costs[:, except_label] < penalty]] = except_label
        np.fill_diagonal(costs[:, k:], np.minimum(costs[:, except_label], penalty))
        costs[:, except_label] = np.inf
    matching = new_matching(max(costs.shape))
    for row in range(n):
        if run.budget.stop_reason:
            return
        if (work := _augment(costs.reshape(-1), costs.shape[1], matching, row)) < 0:
            run.offer_searched_bound(-np.inf)
            return
        run.budget.spent += work // 2 + 2000
    columns = matching.column_of[:n]
    labels[nodes[columns < k]] = columns[columns < k]
    run.offer_labels(labels)
    run.offer_searched_bound(-costs[np.arange(n), columns].sum() * (1 - 8 * n * EPSILON))


def must_all_differ(layout: Layout) -> bool:
    """Whether every two nodes are joined by an edge that forbids equal labels."""
    n = len(layout.graph.order)
    return n > 2 and 2 * len(layout.table) == n * (n - 1) and _forbids_diagonals(layout)


@kernel
def _forbids_diagonals(layout: Layout) -> bool:
    for e in range(len(layout.table)):
        for a in range(min(n_slots(layout, 2 * e), n_slots(layout, 2 * e + 1))):
            if pair_score(layout, 2 * e, a, a) > -np.inf:
                return False
    return True
