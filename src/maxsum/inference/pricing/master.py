"""The linear relaxation of a problem with blocks, by column generation (Dantzig and Wolfe, 1960).

The *master* is an LP with the rows of the linking terms. A block's nodes have no columns there.
Instead it mixes whole paths of its trellis, and the rows' prices p show which path to add next.
With no blocks, it is the plain relaxation.

HiGHS only suggests prices. For any p, no labelling scores more than

    Σ_blocks best path + Σ_other nodes best label + Σ_other columns best value − p · limits

under the gains c + Aᵀp, and that bound is worked out here, with a margin for rounding. With c = 0,
a bound below 0 proves that there is no labelling (Farkas's lemma).
"""

from collections.abc import Callable, Generator, Sequence
from typing import NamedTuple

import numpy as np

from maxsum.core.arrays import EPSILON, Flags, Floats, Ints, pieces, starts_of
from maxsum.core.factors.base import Factor
from maxsum.core.graph import Graph
from maxsum.core.kernels.jit import inline, kernel
from maxsum.core.layout import Layout, heaviest_labels
from maxsum.core.system.metering import spend
from maxsum.inference.csp.domains import building_work
from maxsum.inference.lp.factors import add_factors, least_entries
from maxsum.inference.lp.highs import Simplex
from maxsum.inference.lp.matrix import Compact, Matrix
from maxsum.inference.lp.polytope import compact_polytope
from maxsum.inference.lp.program import Program
from maxsum.inference.pricing.blocks import Block, decompose
from maxsum.inference.pricing.paths import Paths
from maxsum.inference.runtime.run import Run

_OPTIONS = {
    "presolve": "off",
    "solver": "simplex",
    "simplex_strategy": 0,  # primal after new columns, and dual after new bounds
    "dual_feasibility_tolerance": 1e-9,
    "simplex_scale_strategy": 0,
}
# Prices move only part of the way from the best ones so far, which stops them swinging (Wentges).
_SMOOTHING = 0.5
# HiGHS fails on costs further above the usual ones.
_HIGHEST_COST = 1e9
_STEP_WORK, _CALL_WORK = 2e7, 3e5
_MOST_PATHS_PER_ROW = 6
_MOST_EDGE_ENTRIES, _MOST_FACTOR_ENTRIES = 1 << 20, 1 << 22


class Relaxed(NamedTuple):
    bound: float  # on the values of the labellings that are allowed
    prices: Floats  # which give it
    shares: Floats | None = None  # of each label, unless the bound ends the search or HiGHS failed
    value: float = -np.inf  # of those shares


def edge_entries(layout: Layout) -> int:
    return int(np.diff(layout.table_start)[layout.table].sum())


def new_master(run: Run, factors: Sequence[Factor]) -> "Master | None":
    """`None` if the LP would be too large. Beside blocks it may leave the edges out instead, which
    only loosens its bound."""
    layout = run.layout
    blocks, linking, is_linking = decompose(layout, factors)
    if edge_entries(layout := _with_edges(layout, is_linking)) > _MOST_EDGE_ENTRIES:
        if not blocks:
            return None
        layout = _with_edges(layout, np.zeros(len(layout.table), bool))
    if sum(map(least_entries, linking)) > _MOST_FACTOR_ENTRIES:
        return None
    spend(3e5 + 50 * building_work(layout), at_once=True)
    program = compact_polytope(layout)
    add_factors(linking, program, may_share_rows=True)
    spend(200.0 * program.n_entries, at_once=True)
    return Master(run, program, blocks)


def _with_edges(layout: Layout, is_kept: Flags) -> Layout:
    if is_kept.all():
        return layout
    graph = Graph(len(layout.graph.order), layout.graph.ends.reshape(-1, 2)[is_kept])._adjacency
    slot_start = starts_of(np.diff(layout.label_start)[graph.ends])
    table, weight = layout.table[is_kept], layout.weight[is_kept]
    return layout._replace(graph=graph, slot_start=slot_start, table=table, weight=weight)


class Master:
    def __init__(self, run: Run, program: Program, blocks: list[Block]) -> None:
        self._run, self._starts = run, (starts := run.layout.label_start)
        self.paths, n_labels = Paths(blocks, starts), starts[-1]
        self._is_free = np.ones(len(starts) - 1, bool)
        self._is_free[self.paths.nodes] = False
        matrix = program.matrix(1.0)
        # A path gives each of its nodes one label anyway.
        matrix.low[self.paths.nodes], matrix.high[self.paths.nodes] = -np.inf, np.inf
        self._compact = Compact(matrix, starts, is_exempt=~self._is_free)
        self._matrix = matrix = self._compact.matrix
        self._columns, self._n_rows = matrix.columns, len(matrix.low)
        is_listed = matrix.most > 0
        is_listed[:n_labels] &= self._is_free.repeat(np.diff(starts))
        self._listed, self._n_blocks = np.flatnonzero(is_listed), len(blocks)
        self._limits = np.array([0.0 * self._listed, matrix.most[self._listed]])
        costs = matrix.costs[matrix.costs > 0]
        self._scale = 1 / float(np.median(costs) if len(costs) else 1.0)
        self._simplex: Simplex | None = None
        # The paths that are columns: their blocks, their labels end to end, and when last used.
        self._block = self._places = self._used_at = np.empty(0, np.int64)
        self._known, self._clock = set[bytes](), 0
        self.weights = np.empty(0)  # of those columns
        longest = np.diff(self.paths.start).max(initial=0) + np.diff(matrix.start).max(initial=0)
        self._rounding = EPSILON * (longest + 32)
        self.size = len(matrix.rows) + len(matrix.costs)
        run.budget.spent += 1e6 + 150 * self.size

    @property
    def no_prices(self) -> Floats:
        return np.zeros(self._n_rows)

    def relax(
        self,
        allowed: Flags,
        prices: Floats,
        slack: float,
        report: Callable[[Relaxed], None] = lambda found: None,
    ) -> Generator[None, None, Relaxed]:
        """Solve it for these labels, starting from these prices. It reports after each round.

        It may stop once the LP's value is within this share of the way from its bound to the
        best labelling, since more rounds could then hardly change what the caller does.
        """
        run = self._run
        bound, scores, chosen = self._price(allowed, prices)
        best, is_first = Relaxed(bound, prices), True
        if bound > -np.inf and not prices.any():
            self._offer_favourites(allowed, chosen)
        while not self.is_closed(best.bound) and not run.budget.stop_reason:
            if is_first:
                self._restrict(allowed)
            if not self._add(scores, chosen) and not is_first:
                return best
            is_first = False
            while (status := self._iterate()) == "kIterationLimit" and not run.is_over:
                yield
            assert self._simplex is not None
            if status == "kInfeasible" and (ray := self._simplex.ray()) is not None:
                ray = self._signed(ray[: self._n_rows] / (np.abs(ray).max() or 1.0))
                bound, scores, chosen = self._price(allowed, ray, weight=0.0)
                best = best._replace(bound=-np.inf) if bound == -np.inf else best
            elif status in ("kOptimal", "kModelEmpty"):
                best, scores, chosen = self._round(allowed, best)
                room = best.bound - run.target if run.labels is not None else 0.0
                if self._rounded(best.bound) - best.value <= slack * room - 1e-11 * best.value:
                    break
            else:
                break
            report(best)
            yield
        return best._replace(shares=None) if self.is_closed(best.bound) else best

    def is_closed(self, bound: float) -> bool:
        return bound <= self._run.target

    def _rounded(self, bound: float) -> float:
        return float(np.floor(bound + 1e-6)) if self._run.counts_whole_points else bound

    def _round(self, allowed: Flags, best: Relaxed) -> tuple[Relaxed, Floats, Ints]:
        """Read the LP's solution, and find paths that would improve it."""
        assert self._simplex is not None
        values, duals = self._simplex.solution()
        duals = np.zeros(self._n_rows + self._n_blocks) if duals is None else duals / self._scale
        prices, self.weights = self._signed(duals[: self._n_rows]), values[len(self._listed) :]
        self._clock += 1
        self._used_at[self.weights > 0] = self._clock
        shares = self._compact.shares(self._listed, values[: len(self._listed)])
        shares += np.bincount(self._places, self.weights.repeat(self._lengths), len(shares))
        value = -self._simplex.objective / self._scale - self._compact.offset
        best, gains = best._replace(shares=shares, value=value), self._gains(prices)
        for smoothing in (_SMOOTHING, 0.0) if self._n_blocks else (0.0,):
            tried = smoothing * best.prices + (1 - smoothing) * prices
            bound, scores, chosen = self._price(allowed, tried)
            best = best._replace(bound=bound, prices=tried) if bound < best.bound else best
            totals = scores + np.add.reduceat(gains[chosen], self.paths.start[:-1])
            is_useful = totals + duals[self._n_rows :] > 1e-9 / self._scale
            if is_useful.any() or self.is_closed(best.bound):
                break
        return best, np.where(is_useful, scores, np.nan), chosen

    def _signed(self, prices: Floats) -> Floats:
        """A limit that a row lacks has no price."""
        limits = np.where(prices > 0, self._matrix.low, self._matrix.high)
        return np.where(np.isfinite(limits), prices, 0.0)

    def _gains(self, prices: Floats, weight: float = 1.0) -> Floats:
        matrix = self._matrix
        paid = np.bincount(self._columns, matrix.values * prices[matrix.rows], len(matrix.costs))
        return paid - weight * matrix.costs

    def _price(
        self, allowed: Flags, prices: Floats, weight: float = 1.0
    ) -> tuple[float, Floats, Ints]:
        """The bound, and each block's best path with its own score. Scores count `weight` times."""
        matrix, n, gains = self._matrix, len(allowed), self._gains(prices, weight)
        at_labels = np.where(allowed, gains[:n], -np.inf)
        totals, scores, chosen = self.paths.best(at_labels, weight)
        self._charge(_CALL_WORK / 3 + 8 * self.size)
        limits = np.where(prices > 0, matrix.low, np.where(prices < 0, matrix.high, 0.0))
        at_nodes = np.maximum.reduceat(at_labels, self._starts[:-1])[self._is_free]
        at_others = np.maximum(gains[n:], 0) * matrix.most[n:]
        terms = np.concatenate(
            [totals, at_nodes, at_others, -prices * limits, [-weight * self._compact.offset]]
        )
        if (total := float(terms.sum())) == -np.inf:
            return total, scores, chosen
        # A column whose gain is clearly negative stays at 0 whatever the rounding.
        paid = np.abs(matrix.values * prices[matrix.rows]) @ matrix.most[self._columns]
        total += self._rounding * float(np.abs(terms).sum() + 2 * paid)
        is_hopeless = total < -weight * self._run.depth * (1 + 1e-9)
        return -np.inf if is_hopeless else total, scores, chosen

    def _charge(self, work: float) -> None:
        self._run.budget.spent += work + self.paths.work
        self.paths.work = 0.0

    def regrets(self, allowed: Flags, prices: Floats) -> Floats:
        """By how much the bound at these prices falls if each label is taken."""
        gains = np.where(allowed, self._gains(prices)[: len(allowed)], -np.inf)
        regrets = (
            np.maximum.reduceat(gains, self._starts[:-1]).repeat(np.diff(self._starts)) - gains
        )
        self.paths.fill_regrets(gains, regrets)
        self._charge(_CALL_WORK / 5 + 8 * self.size)
        return regrets * (1 - 1e-9)

    def _offer_favourites(self, allowed: Flags, chosen: Ints) -> None:
        merits = np.where(allowed, self._run.layout.unary, -np.inf)
        merits[chosen] = 1.0
        self._run.offer_labels(heaviest_labels(self._starts, merits))

    def rounding(self, shares: Floats) -> Ints:
        """Each block's heaviest path, and each other node's heaviest label, by the last LP."""
        merits = shares.copy()
        merits[self.labels_of(self.heaviest_paths())] = 2.0
        return heaviest_labels(self._starts, merits)

    def unrelated(self, labels: Ints) -> Ints:
        """The first of these labels in each group that rows join by way of their nodes.

        An LP often has fractions in many small places, and one choice in each can be made at once.
        """
        nodes = self._starts.searchsorted(labels, "right") - 1
        leader, kept = np.arange(self._n_rows + len(labels)), np.zeros(len(labels), bool)
        _first_of_groups(self._matrix, self._starts, nodes, leader, kept)
        return labels[kept]

    def neighbourhood(self, size: int, rng: np.random.Generator) -> Flags:
        """About so many nodes, which rows of the LP join to one drawn at random."""
        matrix, n = self._matrix, len(self._is_free)
        is_in, is_reached = np.zeros(n, bool), np.zeros(len(matrix.costs), bool)
        while (missing := size - is_in.sum()) > 0:
            is_open = np.bincount(matrix.rows, is_reached[self._columns], self._n_rows) > 0
            is_open &= rng.random(self._n_rows) < 0.5
            is_reached[self._columns[is_open[matrix.rows]]] = True
            is_new = (
                np.logical_or.reduceat(is_reached[: self._starts[-1]], self._starts[:-1]) & ~is_in
            )
            new = rng.permutation(np.flatnonzero(is_new if is_new.any() else ~is_in))
            is_in[new[: missing if is_new.any() else 1 + size // 16]] = True
            is_reached[: self._starts[-1]] = is_in.repeat(np.diff(self._starts))
            self._charge(_CALL_WORK / 5 + 10 * self.size)
        return is_in

    def heaviest_paths(self) -> Ints:
        """For each block."""
        order = np.lexsort((-self.weights, self._block[: len(self.weights)]))
        return order[self._block[order].searchsorted(np.arange(self._n_blocks))]

    def labels_of(self, paths: Ints) -> Ints:
        return self._places[pieces(starts_of(self._lengths), paths)[1]]

    @property
    def _lengths(self) -> Ints:
        return np.diff(self.paths.start)[self._block]

    def _started(self) -> Simplex:
        if self._simplex is None:
            own, ones = self._matrix.only(self._listed), np.ones(self._n_blocks)
            own = own._replace(low=np.append(own.low, ones), high=np.append(own.high, ones))
            self._simplex = Simplex(own._replace(costs=self._scaled(own.costs)), _OPTIONS)
        return self._simplex

    def _scaled(self, costs: Floats) -> Floats:
        return np.minimum(costs * self._scale, _HIGHEST_COST)

    def _restrict(self, allowed: Flags) -> None:
        """Tell HiGHS which columns have changed, and rid it of the paths that it has long left."""
        simplex, compact, n_listed = self._started(), self._compact, len(self._listed)
        self._forget(_MOST_PATHS_PER_ROW * (self._n_rows + self._n_blocks))
        least, most = np.zeros(len(self._matrix.most)), self._matrix.most.copy()
        most[: len(allowed)] *= allowed
        least[compact.other] = ~allowed[compact.base]
        is_open = np.logical_and.reduceat(allowed[self._places], starts_of(self._lengths)[:-1])
        limits = np.zeros((2, n_listed + len(is_open)))
        limits[:, :n_listed] = least[self._listed], most[self._listed]
        limits[1, n_listed:][is_open] = np.inf
        changed = np.flatnonzero((limits != self._limits).any(axis=0))
        simplex.limit(changed, limits[0, changed], limits[1, changed])
        self._limits = limits
        self._charge(_CALL_WORK / 3 + 3 * len(self._places))

    def _forget(self, most: int) -> None:
        if len(self._block) <= most:
            return
        is_kept = self._used_at >= np.sort(self._used_at)[-(most // 2)]
        n_listed = len(self._listed)
        self._started().delete_columns(n_listed + np.flatnonzero(~is_kept))
        self._limits = self._limits[:, np.append(np.ones(n_listed, bool), is_kept)]
        self._places = self._places[is_kept.repeat(self._lengths)]
        self._block, self._used_at = self._block[is_kept], self._used_at[is_kept]
        self._known = {own.tobytes() for own in np.split(self._places, self._lengths.cumsum())}

    def _add(self, scores: Floats, chosen: Ints) -> bool:
        """Each block's path becomes a column, unless it is one or its score is NaN."""
        start, matrix, new = self.paths.start, self._matrix, []
        for b in np.flatnonzero(scores == scores).tolist():
            if (key := chosen[start[b] : start[b + 1]].tobytes()) not in self._known:
                self._known.add(key)
                new.append(b)
        if not new:
            return False
        blocks, n_rows = np.array(new), self._n_rows + self._n_blocks
        path_start, places = pieces(start, blocks)
        labels, numbers = chosen[places], np.arange(len(new))
        costs = np.add.reduceat(matrix.costs[labels], path_start[:-1]) - scores[blocks]
        entry_start, entries = pieces(matrix.start, labels)
        empty = Matrix(costs, costs, costs > 0, np.empty(n_rows), np.empty(0), start, start, costs)
        added = empty.with_entries(
            np.append(matrix.rows[entries], self._n_rows + blocks),
            np.append(numbers.repeat(np.diff(entry_start[path_start])), numbers),
            np.append(matrix.values[entries], np.ones(len(new))),
        )
        self._started().add_columns(self._scaled(costs), added.start, added.rows, added.values)
        self._block, self._places = np.append(self._block, blocks), np.append(self._places, labels)
        self._used_at = np.append(self._used_at, np.full(len(new), self._clock))
        self._limits = np.hstack([self._limits, np.tile([[0], [np.inf]], len(new))])
        self._charge(_CALL_WORK / 2)
        return True

    def _iterate(self) -> str:
        """For a few milliseconds, or for long enough to repay HiGHS's start."""
        size = self.size + len(self._places)
        work = 3000 + (1.0 * len(self._places) + 0.1 * self.size)
        n_done = self._started().iterate(int(max(_STEP_WORK, 200 * size) / work) + 1)
        self._charge(_CALL_WORK + 20 * size + work * n_done)
        return self._started().status


@inline
def _root(leader: Ints, i: int) -> int:
    while leader[i] != i:
        leader[i] = i = leader[leader[i]]
    return i


@kernel
def _first_of_groups(matrix: Matrix, starts: Ints, nodes: Ints, leader: Ints, kept: Flags) -> None:
    """Union-find over the nodes and then the rows. The lowest number leads its group."""
    for i, v in enumerate(nodes):
        for row in matrix.rows[matrix.start[starts[v]] : matrix.start[starts[v + 1]]]:
            a, b = _root(leader, i), _root(leader, len(nodes) + row)
            leader[max(a, b)] = min(a, b)
    for i in range(len(nodes)):
        kept[i] = leader[i] == i
