"""Deciding whether some of a problem's hard factors can hold together, by the cheapest means."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from maxsum.core.arrays import Flags, Ints, starts_of
from maxsum.core.factors.base import Factor
from maxsum.core.factors.bulk import BulkFactors, split_bulk
from maxsum.core.factors.listing import ascending_pieces, hardened
from maxsum.core.factors.tables import DenseTable
from maxsum.core.graph import Graph
from maxsum.core.layout import Layout, chosen_entries
from maxsum.core.packed import PackedProblem
from maxsum.core.problem import as_problem, packed
from maxsum.core.system.caching import cached_property
from maxsum.core.system.metering import paced
from maxsum.inference.explaining.changes import scratch_size
from maxsum.inference.explaining.farkas import FeasibilityLP
from maxsum.inference.explaining.walk import Breakout
from maxsum.inference.lp.factors import least_entries
from maxsum.inference.runtime.budget import Budget
from maxsum.inference.runtime.guesses import scoring_work
from maxsum.inference.solve import solve_within

# A factor is *light* if it adds at most this many entries to the LP for each label of a node.
_LIGHT = 64
# Beyond these sizes the LP, or the walk, is not set up.
_MOST_ENTRIES, _MOST_SCRATCH, _MOST_EDGES = 1 << 18, 1 << 24, 1 << 15
# The work of the first walk, for each label of each factor. The second one is longer.
_WALK_WORK, _LONGER = 300.0, 10
_LP_WORK = 3e8
# A factor joins the LP early if the walk gave it this share of the highest weight.
_SUSPECT = 0.1
_SET_UP_WORK = 2e4  # of a solve, for each node of each factor


class Verdict(NamedTuple):
    """Both are `None` if a limit came first."""

    is_broken: Flags | None = None  # for each factor, by a labelling that keeps the subset
    core: Ints | None = None  # some of the subset that cannot hold together


def hard_pairwise(problem: PackedProblem) -> PackedProblem:
    """Only the forbidden entries of its nodes and edges, with no edge that has none."""
    layout, counts = problem.layout, problem.n_labels
    pool = hardened(layout.pool)
    is_hard = np.minimum.reduceat(pool, layout.table_start[:-1])[layout.table] < 0
    graph = Graph(len(counts), problem.graph.edges[is_hard])
    used, table = np.unique(layout.table[is_hard], return_inverse=True)
    hard = Layout(
        graph._adjacency,
        layout.label_start,
        starts_of(counts[graph._adjacency.ends]),
        hardened(layout.unary),
        table.astype(np.int32),
        np.ones(len(table)),
        *ascending_pieces(layout.table_start, pool, used),
    )
    return PackedProblem(graph, hard)


def edge_factors(problem: PackedProblem) -> list[Factor]:
    layout, counts = problem.layout, problem.n_labels
    edges = paced(zip(problem.graph.edges, layout.table.tolist(), strict=True), 5e3)
    return [
        DenseTable(ends, counts[ends], layout.pool[slice(*layout.table_start[t : t + 2])])
        for ends, t in edges
    ]


class Subsets:
    """A subset is an ascending array of factors' numbers. The nodes and edges always count."""

    def __init__(self, problem: PackedProblem, budget: Budget) -> None:
        self._problem, self._base, self._budget = problem, hard_pairwise(problem), budget
        parts = enumerate(own.hard_part() for own in paced(problem.factors, 1e4))
        self._hard = {i: part for i, part in parts if part is not None}
        self.all = np.array([*self._hard], np.int64)
        self._labels, self._entries, self.blame = np.zeros((3, len(problem.factors)))
        self._labels[self.all] = [own.counts.sum() for own in self._hard.values()]
        self._entries[self.all] = [*map(least_entries, self._hard.values())]
        self._is_light = self._entries <= _LIGHT * problem.n_labels.max(initial=0)
        layout = self._base.layout
        self._base_entries = len(layout.unary) + np.diff(layout.table_start)[layout.table].sum()
        self._relaxations: list[tuple[Flags, FeasibilityLP]] = []
        self._walk_work = _WALK_WORK * layout.slot_start[-1] + 1e5

    def decide(self, subset: Ints, share: float, may_walk_first: bool = True) -> Verdict:
        """A solve, which is the last resort, gets this share of what is left of the budget."""
        attempts = self._attempts(subset, may_walk_first)
        return next(filter(None, attempts), None) or self._by_solving(subset, share)

    def _attempts(self, subset: Ints, may_walk_first: bool) -> Iterator[Verdict | None]:
        """A walk can only find a labelling, and an LP only a core, so they take turns."""
        work = self._walk_work + _WALK_WORK * self._labels[subset].sum()
        if self._walk is not None:
            is_kept = np.ones(len(self._walk.weights), bool)
            is_kept[: len(self.all)] = False
            is_kept[self.all.searchsorted(subset)] = True
            self._walk.start(is_kept)
        if may_walk_first:
            yield self._by_walking(subset, work)
        is_in = self._is_light[subset] | (self._relaxation_of(subset) is not None)
        yield self._by_relaxing(subset[is_in])
        yield self._by_walking(subset, _LONGER * work)
        blame = self.blame[subset]
        for least in _SUSPECT * blame.max(initial=0), 0.0:
            if (is_new := ~is_in & (blame >= least)).any():
                is_in |= is_new
                yield self._by_relaxing(subset[is_in])

    @cached_property
    def _walk(self) -> Breakout | None:
        if self._base.graph.n_edges > _MOST_EDGES:
            return None
        factors = [*self._hard.values(), *edge_factors(self._base)]
        # A file with no variables may have a factor with no nodes.
        fits = (
            factors and self._base.n_variables and max(map(scratch_size, factors)) <= _MOST_SCRATCH
        )
        return Breakout(self._base.layout, factors) if fits else None

    def _by_walking(self, subset: Ints, work: float) -> Verdict | None:
        if self._walk is None:
            return None
        if (labels := self._walk.search(work, self._budget)) is not None:
            return self._checked(subset, labels)
        self.blame[self.all] = self._walk.weights[: len(self.all)]
        return None

    def _checked(self, subset: Ints, labels: Ints) -> Verdict | None:
        """The labelling is scored afresh, so that no claim rests on how it was found."""
        self._budget.spent += scoring_work(self._problem)
        is_broken = self._problem.factor_entries(labels) == -np.inf
        if is_broken[subset].any() or chosen_entries(self._base.layout, labels).any():
            return None
        return Verdict(is_broken=is_broken)

    def _relaxation_of(self, subset: Ints) -> tuple[Flags, FeasibilityLP] | None:
        """An LP that has been built already and has these factors, and all of its factors."""
        return next((own for own in self._relaxations if own[0][subset].all()), None)

    def _by_relaxing(self, subset: Ints) -> Verdict | None:
        size = (self._entries + self._labels)[subset].sum() + self._base_entries
        if not self._base_entries < size <= _MOST_ENTRIES or self._budget.stop_reason:
            return None
        is_kept = np.bincount(subset, minlength=len(self.blame)) > 0
        if (known := self._relaxation_of(subset)) is None:
            factors = [self._hard[i] for i in subset.tolist()]
            known = is_kept, FeasibilityLP(self._base.layout, factors, self._budget)
            self._relaxations = [*self._relaxations[-1:], known]
        is_member, relaxation = known
        core = relaxation.core(is_kept[is_member], _LP_WORK)
        return None if core is None else Verdict(core=np.flatnonzero(is_member)[core])

    def _by_solving(self, subset: Ints, share: float) -> Verdict:
        budget, base = self._budget, self._base
        if budget.stop_reason:
            return Verdict()
        problem = as_problem(PackedProblem(base.graph, base.layout, factors=self._only(subset)))
        with budget.portion(share=share) as own:
            result = solve_within(problem, "auto", own)
        budget.spent += 1e6 + _SET_UP_WORK * packed(problem).stacks.n_nodes
        if result.status == "infeasible":
            return Verdict(core=subset)
        if result.labels is not None and (verdict := self._checked(subset, result.labels)):
            return verdict
        budget.fall_short(result.stop_reason)
        return Verdict()

    def _only(self, subset: Ints) -> Sequence[Factor]:
        """A file's tables stay in bulk, which `solve` sets up far more quickly."""
        tables, others = split_bulk(self._problem.factors)
        in_bulk = subset[subset < len(self._problem.factors) - len(others)]
        rest = tuple(self._hard[i] for i in subset[len(in_bulk) :].tolist())
        if tables is None or not len(in_bulk):
            return rest
        return BulkFactors(tables.only(in_bulk).hard_part(), rest)
