"""The *restricted master*: an LP with the linking rows, and a column for each path found so far.

A block's nodes have no columns of their own. Instead each block mixes its paths, whose weights add
up to 1 in a further row.
"""

import math
from typing import NamedTuple

import numpy as np

from maxsum.core.arrays import Floats, Ints, pieces, split_at, starts_of
from maxsum.inference.lp.highs import Simplex
from maxsum.inference.lp.matrix import by_column
from maxsum.inference.pricing.bound import CALL_WORK, Lagrangian, Part

_OPTIONS = {
    "presolve": "off",
    "solver": "simplex",
    "simplex_strategy": 0,  # primal after new columns, and dual after new bounds
    "simplex_scale_strategy": 0,
    "dual_feasibility_tolerance": 1e-9,
}
# HiGHS fails on costs further above the usual ones.
_HIGHEST_COST = 1e9
_STEP_WORK, _MOST_PATHS_PER_ROW = 2e7, 6


class Solution(NamedTuple):
    value: float
    shares: Floats  # of each label
    heaviest: Ints  # the labels of each block's heaviest path
    n_dear: float  # as in `Part`
    prices: Floats
    worth: Floats  # (blocks,) a path is worth adding if it gains more than this


class Restricted:
    def __init__(self, lagrangian: Lagrangian) -> None:
        self._own, matrix, starts = lagrangian, lagrangian.matrix, lagrangian.starts
        self._n_rows, self._n_blocks = len(matrix.low), len(lagrangian.paths.start) - 1
        is_listed = matrix.most > 0
        is_listed[: starts[-1]] &= lagrangian.is_free.repeat(np.diff(starts))
        self._listed = np.flatnonzero(is_listed)  # the columns before those of the paths
        self._limits = np.array([0.0 * self._listed, matrix.most[self._listed]])
        costs = matrix.costs[matrix.costs > 0]
        self._scale = 1 / float(np.median(costs) if len(costs) else 1.0)
        model, ones = matrix.only(self._listed), np.ones(self._n_blocks)
        model = model._replace(low=np.append(model.low, ones), high=np.append(model.high, ones))
        self._simplex = Simplex(model._replace(costs=self._scaled(model.costs)), _OPTIONS)
        # For each path: its block, and when it last had weight. And their labels, end to end.
        self._block = self._used_at = self._labels = np.empty(0, np.int64)
        self._known, self._clock, self._n_fractions = set[bytes](), 0, 0

    def _scaled(self, costs: Floats) -> Floats:
        return np.minimum(costs * self._scale, _HIGHEST_COST)

    @property
    def _lengths(self) -> Ints:
        return np.diff(self._own.paths.start)[self._block]

    def restrict(self, part: Part) -> None:
        """Tell HiGHS which limits have changed."""
        own, allowed, n_listed = self._own, part.allowed, len(self._listed)
        self._forget(_MOST_PATHS_PER_ROW * (self._n_rows + self._n_blocks))
        least, most = np.zeros(len(own.matrix.most)), own.matrix.most.copy()
        most[: len(allowed)] *= allowed
        least[own.compact.other] = ~allowed[own.compact.base]
        is_open = np.logical_and.reduceat(allowed[self._labels], starts_of(self._lengths)[:-1])
        limits = np.zeros((2, n_listed + len(is_open)))
        limits[:, :n_listed] = least[self._listed], most[self._listed]
        limits[1, n_listed:][is_open] = np.inf
        changed, self._limits = np.flatnonzero((limits != self._limits).any(axis=0)), limits
        self._simplex.limit(changed, limits[0, changed], limits[1, changed])
        own.limit_dear(part)
        self._simplex.limit_row(self._n_rows - 1, own.matrix.low[-1], own.matrix.high[-1])
        own.charge(CALL_WORK + 3 * len(self._labels))

    def _forget(self, most: int) -> None:
        """If there are more paths, the half that has been idle longest goes."""
        if len(self._block) <= most:
            return
        is_kept, n_listed = self._used_at >= np.sort(self._used_at)[-(most // 2)], len(self._listed)
        self._simplex.delete_columns(n_listed + np.flatnonzero(~is_kept))
        self._limits = self._limits[:, np.append(np.ones(n_listed, bool), is_kept)]
        self._labels = self._labels[is_kept.repeat(self._lengths)]
        self._block, self._used_at = self._block[is_kept], self._used_at[is_kept]
        self._known = {own.tobytes() for own in split_at(self._labels, starts_of(self._lengths))}

    def add(self, blocks: Ints, scores: Floats, labels: Ints) -> bool:
        """The paths of these blocks, out of those that `Priced` has. Says whether any was new."""
        start, matrix = self._own.paths.start, self._own.matrix
        keys = {labels[start[b] : start[b + 1]].tobytes(): b for b in blocks.tolist()}
        if not (new := [b for key, b in keys.items() if key not in self._known]):
            return False
        self._known.update(keys)
        (path_start, places), numbers = pieces(start, blocks := np.array(new)), np.arange(len(new))
        entry_start, entries = pieces(matrix.start, labels := labels[places])
        costs = np.add.reduceat(matrix.costs[labels], path_start[:-1]) - scores[blocks]
        columns = by_column(
            np.append(matrix.rows[entries], self._n_rows + blocks),
            np.append(numbers.repeat(np.diff(entry_start[path_start])), numbers),
            np.append(matrix.values[entries], np.ones(len(new))),
            len(new),
        )
        self._simplex.add_columns(self._scaled(costs), *columns)
        self._block, self._labels = np.append(self._block, blocks), np.append(self._labels, labels)
        self._used_at = np.append(self._used_at, np.full(len(new), self._clock))
        self._limits = np.hstack([self._limits, np.tile([[0], [np.inf]], len(new))])
        self._own.charge(1.5 * CALL_WORK)
        return True

    def iterate(self) -> str:
        """For a few milliseconds, or for long enough to repay HiGHS's start. Returns its status."""
        size, n_labels = self._own.size, len(self._labels)
        # An iteration costs more as the basis fills in, and the count of fractions shows that.
        work = 5000 + size / 10 + n_labels + 1300 * math.sqrt(self._n_fractions)
        n_done = self._simplex.iterate(int(max(_STEP_WORK, 400 * size) / work) + 1)
        self._own.charge(3 * CALL_WORK + 80 * size + 20 * n_labels + work * n_done)
        self._values, self._duals = self._simplex.solution()
        self._n_fractions = int((np.abs(self._values - self._values.round()) > 1e-6).sum())
        return self._simplex.status

    def ray(self) -> Floats | None:
        """Prices that should show that an infeasible LP is so."""
        if (ray := self._simplex.ray()) is None:
            return None
        return self._own.signed(ray[: self._n_rows] / (np.abs(ray).max() or 1.0))

    def solution(self) -> Solution:
        own, values, duals = self._own, self._values, self._duals
        duals = np.zeros(self._n_rows + self._n_blocks) if duals is None else duals / self._scale
        listed, weights = np.split(values, [len(self._listed)])
        self._clock += 1
        self._used_at[weights > 0] = self._clock
        shares = own.compact.shares(self._listed, listed)
        shares += np.bincount(self._labels, weights.repeat(self._lengths), len(shares))
        order = np.lexsort((-weights, self._block))
        heaviest = order[self._block[order].searchsorted(np.arange(self._n_blocks))]
        return Solution(
            value=-self._simplex.objective / self._scale - own.compact.offset,
            shares=shares,
            heaviest=self._labels[pieces(starts_of(self._lengths), heaviest)[1]],
            n_dear=float(listed[self._listed.searchsorted(own.dear)].sum()),
            prices=own.signed(duals[: self._n_rows]),
            worth=1e-9 / self._scale - duals[self._n_rows :],
        )
