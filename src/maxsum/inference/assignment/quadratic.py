"""Quadratic assignment: branch and bound on the level-1 RLT bound (Hahn and Grant, 1998).

Here costs are minimised over permutations. `pairs[i, a, j, b]` is paid if i takes a and j takes b,
as is its mirror `pairs[j, b, i, a]`. Given that i takes a, the others still form an assignment, so
the optimum of that block moves to `singles[i, a]`. The singles are an assignment problem too, whose
optimum moves to the bound. What is left of them goes back into their blocks for the next round.
"""

from typing import NamedTuple

import numpy as np

from maxsum.core.arrays import EPSILON, Floats, Ints
from maxsum.core.kernels.jit import inline, kernel
from maxsum.core.kernels.lanes import LANES, greatest, load, maximum, splat, store
from maxsum.core.kernels.vectors import fill
from maxsum.core.layout import Layout, most_labels, n_labels, pair_score
from maxsum.inference.assignment.linear import Matching, augment, new_matching
from maxsum.inference.runtime.run import Run, Steps

# The pairs take 8 k⁴ bytes at the root of the search, and about k / 5 times as much in all.
MOST_LABELS = 36
_LEAST_PROGRESS, _LEAST_ROOT_PROGRESS = 0.3, 0.004
_NODE_WORK = 1e5
# How much of their mirrors the entries of a block take before it is solved.
_SHARE = 0.4


class Costs(NamedTuple):
    singles: Floats  # (m, m)
    pairs: Floats  # (m, m, m, m), and 0 where i = j or a = b


def as_costs(layout: Layout, most: float) -> Costs:
    """No cost is above `most`. Labels to spare go to further nodes, at no cost."""
    k = most_labels(layout)
    costs = Costs(np.zeros((k, k)), np.zeros((k, k, k, k)))
    _fill_costs(layout, most, costs.singles, costs.pairs.reshape(k * k, -1))
    return costs


@kernel
def _fill_costs(layout: Layout, most: float, singles: Floats, pairs: Floats) -> None:
    k, ends = len(singles), layout.graph.ends
    for v in range(len(layout.graph.order)):
        for a in range(k):
            singles[v, a] = most
        for a in range(n_labels(layout, v)):
            singles[v, a] = min(-layout.unary[layout.label_start[v] + a], most)
    for arc in range(len(ends)):
        for a in range(n_labels(layout, ends[arc])):
            for b in range(n_labels(layout, ends[arc ^ 1])):
                cost = min(-pair_score(layout, arc, a, b), most) if a != b else 0.0
                pairs[ends[arc] * k + a, ends[arc ^ 1] * k + b] = cost / 2


@inline
def _reduce(costs: Floats, m: int, matching: Matching) -> float:
    """Take the optimum out of a square assignment problem, and return it."""
    u, v = matching.row_potential, matching.column_potential
    fill(v, 0, m, np.inf)
    for i in range(m):
        matching.row_of[i] = matching.column_of[i] = -1
        least = splat(-np.inf)
        for a in range(0, m, LANES):
            least = maximum(0.0 - load(costs, i * m + a, m - a, np.inf), least)
        u[i] = -greatest(least)
        for a in range(0, m, LANES):
            above = u[i] - load(costs, i * m + a, m - a, 0.0)
            store(v, a, m - a, 0.0 - maximum(above, 0.0 - load(v, a, m - a, 0.0)))
    # Most rows find a free column that costs them nothing.
    for i in range(m):
        for a in range(m):
            if matching.row_of[a] < 0 and costs[i * m + a] - u[i] <= v[a]:
                matching.row_of[a], matching.column_of[i] = i, a
                break
    for i in range(m):
        if matching.column_of[i] < 0:
            augment(costs, m, matching, i)
    optimum = 0.0
    for i in range(m):
        optimum += u[i] + v[i]
        for a in range(0, m, LANES):
            reduced = load(costs, i * m + a, m - a, 0.0) - u[i] - load(v, a, m - a, 0.0)
            store(costs, i * m + a, m - a, maximum(reduced, 0.0))
    return optimum


@kernel
def _ascend(m: int, singles: Floats, pairs: Floats, block: Floats, matching: Matching) -> float:
    """One round. Returns what the bound gains."""
    for here in range(m * m):
        for there in range(m * m):
            pairs[here, there] += singles[here] / (m - 1)
    for here in range(m * m):
        (i, a), place = divmod(here, m), 0
        for j in range(m):
            for b in range(m if j != i else 0):
                if b != a:
                    moved = _SHARE * pairs[j * m + b, here]
                    block[place], place = pairs[here, j * m + b] + moved, place + 1
                    pairs[j * m + b, here] -= moved
        singles[here], place = _reduce(block, m - 1, matching), 0
        for j in range(m):
            for b in range(m if j != i else 0):
                if b != a:
                    pairs[here, j * m + b], place = block[place], place + 1
    return _reduce(singles, m, matching)


def search(run: Run) -> Steps:
    """For a run with a labelling, in which all nodes must differ."""
    yield from _Branches(run).steps()


class _Branches:
    def __init__(self, run: Run) -> None:
        self._run, k = run, most_labels(run.layout)
        self._matching, self._block = new_matching(k), np.empty(k * k)
        self._labels = np.zeros(k, np.int64)
        self._most = -2 * run.value
        self._rounding = 64 * k * EPSILON * self._most

    def steps(self) -> Steps:
        run, everyone = self._run, np.arange(len(self._labels))
        yield from self._branch(as_costs(run.layout, self._most), everyone, everyone, 0.0)
        if not run.budget.stop_reason:
            run.offer_searched_bound(-np.inf)

    def _spare(self, paid: float) -> float:
        return -self._run.target - paid + self._rounding

    def _branch(self, costs: Costs, nodes: Ints, labels: Ints, paid: float) -> Steps:
        run, m, (singles, pairs) = self._run, len(nodes), costs
        is_root = m == len(self._labels)
        least = _LEAST_ROOT_PROGRESS if is_root else _LEAST_PROGRESS
        while run.budget.has_time_for(work := 20 * m**4) and self._spare(paid) > 0:
            flat = singles.reshape(-1), pairs.reshape(m * m, -1)
            gain = _ascend(m, *flat, self._block, self._matching) if m > 1 else singles[0, 0]
            paid += gain
            run.budget.spent += work + 5000
            if is_root:
                run.offer_searched_bound(self._rounding - paid)
            if m == 1 or gain <= least * self._spare(paid):
                break
            yield
        if run.is_over or self._spare(paid) <= 0:
            return
        self._labels[nodes] = labels[self._matching.column_of[:m] if m > 1 else 0]
        run.offer_labels(
            np.minimum(self._labels[: len(run.best)], np.diff(run.layout.label_start) - 1)
        )
        if m == 1:
            return
        # The row or the column whose children are closest to being ruled out.
        capped = np.sqrt(np.minimum(singles, self._spare(paid)).clip(0))
        line = int(np.append(capped.sum(axis=1), capped.sum(axis=0)).argmax())
        places = np.arange(m * m).reshape(m, m)
        places = places[line] if line < m else places[:, line - m]
        for place in places[np.argsort(singles.flat[places], kind="stable")].tolist():
            i, a = divmod(place, m)
            if singles[i, a] >= self._spare(paid) or run.is_over:
                return
            rows, columns = np.arange(m) != i, np.arange(m) != a
            kept = np.flatnonzero(rows[:, None] & columns)
            linear = (singles + pairs[i, a] + pairs[:, :, i, a]).take(kept).reshape(m - 1, -1)
            rest = pairs.reshape(m * m, -1).take(kept, 0).take(kept, 1).reshape([m - 1] * 4)
            self._labels[nodes[i]] = labels[a]
            run.budget.spent += _NODE_WORK + 4 * m**4
            yield from self._branch(
                Costs(linear, rest), nodes[rows], labels[columns], paid + singles[i, a]
            )
            yield
