"""Labellings for problems whose labels compete for resources, or are limited by sums.

The best assignment by node scores comes first, and is the optimum if there is nothing else. The
integer projected fixed point method (IPFP) then brings the edges in. Coolings of growing length
follow, and each is fused with the best so far.
"""

from collections.abc import Generator

import numpy as np

from maxsum.core.arrays import EPSILON, Floats, Ints
from maxsum.core.factors.base import Factor
from maxsum.core.kernels.jit import kernel
from maxsum.core.kernels.random import new_seed
from maxsum.core.kernels.union_find import find_root
from maxsum.inference.assignment.cooling import cool
from maxsum.inference.assignment.ejection import LONGEST_CHAIN, ChainWalk
from maxsum.inference.assignment.pairs import Pairs, pull, reading_work, sparse_pairs
from maxsum.inference.assignment.resources import (
    Choices,
    Resources,
    new_holders,
)
from maxsum.inference.assignment.rows import SideRows, rows_of
from maxsum.inference.assignment.transport import transport
from maxsum.inference.runtime.run import Run, Steps

_IPFP_STEPS, _SAMPLE = 20, 2000
# The search ends after this many coolings in a row have found nothing better.
_PATIENCE = 50
# The work of a cooling for each choice, at first and at most.
_FIRST_COOLING, _LONGEST_COOLING, _GROWTH = 1e3, 1e5, 1.3
# A cooling starts between these multiples of the usual change of a move, and ends this far below.
_HEAT, _COOLING = (0.1, 0.7), 12.0


class ResourceSearch:
    def __init__(
        self, run: Run, choices: Choices, resources: Resources, others: list[Factor]
    ) -> None:
        self._run, self._choices, self._resources, self._others = run, choices, resources, others
        self._scores, self._rng = run.layout.unary[choices.place], np.random.default_rng(0)

    def steps(self) -> Steps:
        run, choices, resources = self._run, self._choices, self._resources
        chosen = transport(choices, resources, self._scores, run.budget)
        if chosen is None:
            if not run.budget.stop_reason:
                run.offer_searched_bound(-np.inf)
            return
        run.offer_labels(choices.label[chosen])
        run.offer_searched_bound(self._scores[chosen].sum() * (1 - 8 * len(chosen) * EPSILON))
        yield
        if not run.budget.has_time_for(work := 3 * reading_work(run.layout, choices)):
            return
        run.budget.spent += work
        if (pairs := sparse_pairs(run.layout, choices, resources)) is None:
            return
        if len(pairs.other) and not self._others:
            chosen = yield from self._ipfp(pairs, chosen)
        rows = rows_of(run.layout, choices, self._others)
        run.budget.spent += 1e4 * len(rows.low) + 50 * len(rows.row)
        yield from self._anneal(pairs, rows, chosen)

    def _shares(self, chosen: Ints) -> Floats:
        shares = np.zeros(len(self._scores))
        shares[chosen] = 1
        return shares

    def _ipfp(self, pairs: Pairs, best: Ints) -> Generator[None, None, Ints]:
        """Frank-Wolfe steps from equal shares. Returns the best of the assignments on the way."""
        run, choices, most = self._run, self._choices, -np.inf
        shares = 1 / np.diff(choices.start)[choices.node]
        field = pull(pairs, shares)
        run.budget.spent += len(pairs.other)
        for step in range(_IPFP_STEPS):
            chosen = transport(choices, self._resources, self._scores + field, run.budget)
            if chosen is None:
                break
            own = pull(pairs, corner := self._shares(chosen))
            if (value := (self._scores + own / 2)[chosen].sum()) > most:
                best, most = chosen, value
                run.offer_labels(choices.label[chosen])
            slope = (self._scores + field) @ (corner - shares)
            curve = (own - field) @ (corner - shares)
            # Equal shares may overload a resource, so the first step may have to go downhill.
            if slope <= 0 and step:
                break
            length = min(float(-slope / curve), 1.0) if curve < 0 < slope else 1.0
            shares, field = shares + length * (corner - shares), field + length * (own - field)
            run.budget.spent += 5e4 + 15 * len(field)
            yield
        return best

    def _walk(self, pairs: Pairs, rows: SideRows, chosen: Ints, n_sampled: int = 0) -> ChainWalk:
        shares = self._shares(chosen)
        choice = np.arange(len(shares)).repeat(np.diff(rows.start))
        taken = rows.term * shares[choice]
        totals = np.bincount(rows.row, taken, len(rows.low)).astype(np.float64)
        n_broken = (rows.is_hard & ((totals < rows.low) | (totals > rows.high))).sum()
        self._run.budget.spent += 1e5 + 10 * (len(shares) + len(taken))
        return ChainWalk(
            new_holders(self._resources, chosen),
            self._scores + pull(pairs, shares),
            self._scores[: 0 if pairs.score.max(initial=0) > 0 else None],
            totals,
            np.bincount(rows.row, choice * shares[choice], len(totals)).astype(np.int64),
            chosen.copy(),
            np.array([0.0, -np.inf, n_broken]),
            np.zeros(LONGEST_CHAIN, np.int64),
            np.zeros(n_sampled),
            new_seed(self._rng),
        )

    def _anneal(self, pairs: Pairs, rows: SideRows, chosen: Ints) -> Steps:
        run, choices, budget = self._run, self._choices, self._run.budget
        terms = choices, self._resources, pairs, rows
        # A walk that only climbs shows how large the changes are, forbidden pairs aside.
        walk = self._walk(pairs, rows, chosen, _SAMPLE)
        budget.spent += cool(*terms, walk, 1e-9 * run.big_m, 0.0, 100 * _SAMPLE)
        changes = abs(walk.changes[walk.changes != 0])
        changes = changes[~(changes > -pairs.conflict / 2)]
        changes = changes if len(changes) else np.append(rows.price, 1.0)
        scale, length = float(np.quantile(changes, 0.4)), _FIRST_COOLING
        rows.price[rows.is_hard] = scale / abs(rows.term).max(initial=1.0)
        n_vain = 0
        while not run.is_over and n_vain < _PATIENCE:
            if run.labels is not None:
                chosen = self._best()
            walk, done = self._walk(pairs, rows, chosen), 0
            hottest = scale * np.exp(self._rng.uniform(*np.log(_HEAT)))
            allowance = int(length * len(self._scores))
            rate = -np.log(_COOLING) / allowance
            while work := min(budget.next_slice(), max(allowance - done, 0)):
                spent = cool(*terms, walk, hottest * np.exp(rate * done), rate, work)
                budget.spent, done = budget.spent + spent + 1e4, done + spent
                yield
            if not budget.stop_reason:  # far colder, so that it ends at a local optimum
                budget.spent += cool(*terms, walk, hottest / 300, 0.0, min(allowance // 20, 10**7))
            value = run.value
            for found in walk.best, walk.holders.chosen:
                self._fuse(pairs, found)
            n_vain = 0 if run.value > value else n_vain + 1
            chosen, length = walk.holders.chosen, min(_GROWTH * length, _LONGEST_COOLING)
            yield

    def _best(self) -> Ints:
        return self._choices.place.searchsorted(self._run.layout.label_start[:-1] + self._run.best)

    def _fuse(self, pairs: Pairs, found: Ints) -> None:
        """The nodes at which it differs from the best fall into groups that share no pair and no
        resource. Each group takes the better of the two (partition crossover)."""
        run, choices = self._run, self._choices
        if run.labels is not None:
            best, root = self._best(), np.arange(len(found) + len(self._resources.low))
            _group(choices, self._resources, pairs, best, found, root)
            middle = self._scores + pull(pairs, self._shares(best) + self._shares(found)) / 2
            gains = np.bincount(root[: len(found)], middle[found] - middle[best])
            run.budget.spent += 5e4 + 10 * len(middle)
            fused = np.where(gains[root[: len(found)]] > 0, found, best)
            run.offer_labels(choices.label[found])
            found = fused
        run.offer_labels(choices.label[found])


@kernel
def _group(
    choices: Choices, resources: Resources, pairs: Pairs, one: Ints, other: Ints, root: Ints
) -> None:
    """`root` has the nodes and then the resources."""
    n = len(one)
    for v in range(n):
        for side in range(2 if one[v] != other[v] else 0):
            i = one[v] if side else other[v]
            if resources.used[i]:
                root[find_root(root, v)] = find_root(root, n + resources.used[i])
            for j in pairs.other[pairs.start[i] : pairs.start[i + 1]]:
                u = choices.node[j]
                if one[u] != other[u] and (j == one[u] or j == other[u]):
                    root[find_root(root, v)] = find_root(root, u)
    for v in range(n):
        root[v] = find_root(root, v)
