"""A portfolio: the work on one component is shared between all the ways of closing its gap.

Nobody knows beforehand which will pay, so each gets a turn in rounds that double in length. A
share grows when its tactic gains something and shrinks when it does not. Elimination, whose cost
is known, takes over once the rounds have cost nearly as much.
"""

import math
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from maxsum.core.arrays import Floats
from maxsum.core.layout import is_binary, most_labels
from maxsum.inference.assignment import quadratic, tabu
from maxsum.inference.assignment.linear import must_all_differ
from maxsum.inference.csp.domains import building_work
from maxsum.inference.elimination.buckets import eliminate
from maxsum.inference.elimination.ordering import plan_elimination, planning_work
from maxsum.inference.elimination.pseudo_tree import tree_work
from maxsum.inference.milp.branch_and_cut import branch_and_cut, set_up_work
from maxsum.inference.presolve.reduction import Reduced
from maxsum.inference.relaxation.dual import DualDescent
from maxsum.inference.relaxation.rounding import try_breaks
from maxsum.inference.relaxation.spectral import spectral_bound, spectral_work
from maxsum.inference.runtime.run import Run, Steps, advance
from maxsum.inference.sat.cores import is_mostly_hard, search_cores
from maxsum.inference.search.and_or import and_or_search
from maxsum.inference.search.annealing import Annealer
from maxsum.inference.search.combilp import combilp
from maxsum.inference.search.cycle_relaxation import CycleRelaxation
from maxsum.inference.search.hbfs import HybridBestFirst
from maxsum.inference.search.independent_set import only_forbids, search_independent_sets
from maxsum.inference.search.lns import LargeNeighbourhoodSearch, fuse

_FIRST_ROUND = 1e6
_LONGEST_ROUND = 5e8
_LEAST_SATISFYING_ROUND, _LEAST_POLISHING_ROUND = 2e7, 3e7
_LEAST_CUTTING_ROUND = 3e7
_ROUNDS_PER_ELIMINATION = 8
# A relaxation is nearly tight if its gap is at most this share of what the labelling loses.
_NEARLY_TIGHT = 0.15
# Within this share, more descent can wait, and CombiLP gets most of the work.
_ALL_BUT_TIGHT = 1e-3
_LEAST_PROGRESS = 0.01
_LEAST_COMBILP_NODES = 150
_SWEEPS_PER_ANNEAL = 1000


@dataclass
class _Tactic:
    spend: Callable[[float], None]
    least_round: float  # it sits out shorter rounds, which could not pay for setting it up
    share: float = 1.0
    least_share: float = 0.3
    most_share: float = 1.0
    is_bounder: bool = False


class Portfolio:
    """`solve` is the whole engine, for the regions that CombiLP finds."""

    def __init__(
        self, run: Run, descent: DualDescent, solve: Callable[[Run, Floats], Steps]
    ) -> None:
        self._run, self._descent, self._solve = run, descent, solve
        self._rng = np.random.default_rng(0)
        layout, sweep = run.layout, run.sweep_work
        self._plan = plan_elimination(layout)
        run.budget.spent += planning_work(layout)
        self._length = max(_FIRST_ROUND, 10 * sweep)
        self._lns = LargeNeighbourhoodSearch(run, self._rng)
        self._hbfs: HybridBestFirst | None = None
        self._relaxation = self._relaxing()
        self._combilp: Steps = iter(())
        self._combilp_at = math.inf  # a relaxed gap below this starts CombiLP afresh
        self._has_new_cycles = False
        self._has_descended = run.relaxed_gap <= -_ALL_BUT_TIGHT * run.value
        combilp_share = 8.0 if self._has_descended else 1.0
        self._annealed, self._polished_value = run.best, -math.inf
        cycles_round = 100 * sweep if is_binary(layout) else math.inf
        dive_round = len(layout.graph.order) * sweep / 8
        self._tactics = [
            _Tactic(
                self._search_core,
                0,
                combilp_share,
                least_share=combilp_share,
                most_share=2 * combilp_share,
            ),
            _Tactic(self._anneal, 0),
            _Tactic(self._relax, 0, least_share=1.0, most_share=2.0),
            _Tactic(self._tighten, cycles_round, share=2.0, most_share=4.0),
            _Tactic(self._satisfy, _LEAST_SATISFYING_ROUND, least_share=0.05),
            _Tactic(self._polish, _LEAST_POLISHING_ROUND, share=0.5, most_share=2.0),
            _Tactic(self._branch, dive_round, least_share=1.0),
        ]
        self._waiting: list[_Tactic] = []
        self._opened = ExitStack()
        self._add_specialists()

    def close(self) -> None:
        """End HiGHS's thread, which waits for its next turn."""
        self._opened.close()
        self._combilp = iter(())

    def _add_specialists(self) -> None:
        run, layout, rng = self._run, self._run.layout, self._rng
        if must_all_differ(layout) and most_labels(layout) <= tabu.MOST_LABELS:
            self._add("tabu", tabu.tabu_search(run, rng), 0, 1.0)
            if most_labels(layout) <= quadratic.MOST_LABELS:
                self._add(
                    "quadratic", quadratic.QuadraticSearch(run).steps(), 0, 4.0, least_share=4.0
                )
            return
        if only_forbids(layout):
            self._add(
                "independent sets",
                search_independent_sets(run),
                len(layout.unary) ** 2,
                1.0,
                least_share=1.0,
            )
        if is_mostly_hard(layout):
            self._add("cores", search_cores(run), 4 * building_work(layout), 1.0)
        self._add("and/or", and_or_search(run, rng), 2 * tree_work(layout), 1.0)
        self._add("spectral", spectral_bound(run), spectral_work(layout) / 4, 1.0)
        if run.may_use_highs:
            cutting = self._opened.enter_context(closing(branch_and_cut(run)))
            self._add("cutting", cutting, max(set_up_work(layout) / 4, _LEAST_CUTTING_ROUND), 2.0)

    def _add(
        self, name: str, steps: Steps, least_round: float, share: float, least_share: float = 0.2
    ) -> None:
        def spend(allowance: float) -> None:
            if advance(steps, self._run.budget, allowance):
                tactic.least_round = math.inf

        spend.__name__ = name
        self._tactics.append(tactic := _Tactic(spend, least_round, share, least_share, 6.0, True))

    def take_turn(self) -> None:
        run = self._run
        # Any tactic may have to set itself up first.
        if not run.budget.has_time_for(3 * run.sweep_work + 2 * len(run.layout.pool)):
            return
        if not self._waiting:
            if self._plan.work.sum() <= _ROUNDS_PER_ELIMINATION * self._length:
                self._eliminate()
                return
            self._waiting = [
                tactic for tactic in self._tactics if tactic.least_round <= self._length
            ]
        tactic, gap, value = self._waiting.pop(0), run.gap, run.value
        tactic.spend(tactic.share * self._length)
        has_paid = run.value > value or run.gap < (0.97 if tactic.is_bounder else 0.8) * gap
        share = tactic.share * (2 if has_paid else 0.6)
        tactic.share = min(max(share, tactic.least_share), tactic.most_share)
        if not self._waiting:
            self._length = max(min(2 * self._length, _LONGEST_ROUND), self._length)
            self._replan()

    def contraction(self) -> Reduced | None:
        """A much smaller problem, if cycle inequalities have shown one."""
        is_new, self._has_new_cycles = self._has_new_cycles, False
        return self._cycles.contraction() if is_new else None

    @cached_property
    def _annealer(self) -> Annealer:
        return Annealer(self._run, self._rng)

    @cached_property
    def _cycles(self) -> CycleRelaxation:
        return CycleRelaxation(self._run, self._rng)

    @property
    def _is_nearly_tight(self) -> bool:
        return self._run.relaxed_gap <= -_NEARLY_TIGHT * self._run.value

    def _anneal(self, allowance: float) -> None:
        count = 1 + int(allowance // (_SWEEPS_PER_ANNEAL * self._run.sweep_work))
        for _ in range(count):
            if self._run.is_over:
                return
            self._annealed = self._annealer.anneal(allowance / count)
            fuse(self._run, self._run.best, self._annealed)

    def _polish(self, allowance: float) -> None:
        """Work on the best labelling while that helps, and then on a fresh one."""
        run, value = self._run, self._run.value
        is_stuck = self._polished_value == value and run.allows(self._annealed)
        polished = self._lns.improve(self._annealed if is_stuck else run.best, allowance)
        fuse(run, run.best, polished)
        self._polished_value = value

    def _satisfy(self, allowance: float) -> None:
        if self._run.budget.has_time_for(building_work(self._run.layout)):
            try_breaks(self._run, allowance)

    def _relaxing(self) -> Steps:
        if self._is_nearly_tight:
            yield from self._descent.descend(_LEAST_PROGRESS)
        self._has_descended = True
        if not is_binary(self._run.layout):
            yield from self._descent.descend_smoothed()

    def _branch(self, allowance: float) -> None:
        run = self._run
        if self._hbfs is None or self._hbfs.is_stale:
            if not run.budget.has_time_for(2 * building_work(run.layout)):
                return
            self._hbfs = HybridBestFirst(run, run.modest_phi)
        self._hbfs.advance(allowance)

    def _tighten(self, allowance: float) -> None:
        self._cycles.advance(allowance)
        self._has_new_cycles = True

    def _relax(self, allowance: float) -> None:
        advance(
            self._relaxation,
            self._run.budget,
            allowance if self._is_nearly_tight else allowance / 8,
        )

    def _search_core(self, allowance: float) -> None:
        run = self._run
        is_ready = self._has_descended and self._is_nearly_tight
        if not is_ready or len(run.best) < _LEAST_COMBILP_NODES:
            return
        if run.relaxed_gap < self._combilp_at:
            self._combilp_at = 0.7 * run.relaxed_gap
            self._combilp = combilp(run, *self._descent.gathered(), self._solve)
        if advance(self._combilp, run.budget, allowance):
            # The region grew too large, and any better φ is worth another try.
            self._combilp_at = 0.999 * run.relaxed_gap

    def _replan(self) -> None:
        """Other ties may give a cheaper order."""
        layout = self._run.layout
        if self._length > 20 * planning_work(layout) and not self._run.is_over:
            other = plan_elimination(layout, seed=int(self._rng.integers(1, 1 << 30)))
            self._run.budget.spent += planning_work(layout)
            self._plan = min(self._plan, other, key=lambda plan: plan.work.sum())

    def _eliminate(self) -> None:
        run, labels, parts = self._run, self._run.best.copy(), np.arange(len(self._plan.work))
        if eliminate(run.layout, self._plan, parts, labels, run.budget) == len(parts):
            run.offer_labels(labels)
            run.offer_searched_bound(-np.inf)
