"""Core-guided search (OLL: Morgado, Dodaro and Marques-Silva, 2014).

Assume that no cost is paid. A *core* is a set of those assumptions that cannot all hold, so its
least cost is added to the bound. New literals then stand for "two of them fail", "three", and so
on, and are assumed false in their turn. The heaviest costs are taken first.
"""

import math
from collections.abc import Generator

import numpy as np

from maxsum.core.layout import Layout, heaviest_labels
from maxsum.core.normalisation import without_hopeless
from maxsum.inference.csp.domains import building_work
from maxsum.inference.relaxation.rounding import offer_after_icm
from maxsum.inference.runtime.run import Run, Steps
from maxsum.inference.sat.cdcl import (
    CORE,
    PAUSED,
    REFUTED,
    SATISFIED,
    WORK,
    add_clauses,
    new_solver,
    search,
)
from maxsum.inference.sat.clauses import END, as_formula

_SPARE_VARIABLES, _SPARE_WORDS = 1 << 16, 1 << 23
_MOST_COUNTED = 32
_SHRINKING_WORK = 3e5
_CALL_WORK = 10_000
# Hard constraints dominate if there are this many forbidden pairs for each entry with a cost.
_DOMINANCE = 2


def is_mostly_hard(layout: Layout) -> bool:
    uses, starts = (
        np.bincount(layout.table, minlength=len(layout.table_start) - 1),
        layout.table_start[:-1],
    )
    hard, lower = (
        np.add.reduceat(own, starts, dtype=int) @ uses
        for own in (layout.pool == -np.inf, layout.pool < 0)
    )
    return bool(hard > _DOMINANCE * (lower - hard + (layout.unary < 0).sum()))


def search_cores(run: Run) -> Steps:
    yield from CoreGuidedSearch(run).optimise()


class CoreGuidedSearch:
    def __init__(self, run: Run, has_costs: bool = True) -> None:
        self._run = run
        layout = run.layout if run.labels is None else without_hopeless(run.layout, -run.value)
        self._formula = formula = as_formula(layout, has_costs)
        self._n = int(formula.sizes[0])
        room = 2 * len(formula.words) + 2 * self._n + _SPARE_WORDS
        self._solver = new_solver(self._n + has_costs * (self._n + _SPARE_VARIABLES), room)
        add_clauses(self._solver, formula.words)
        run.budget.spent += 3 * building_work(layout) + 20 * len(formula.words) + 1e6
        best = (
            heaviest_labels(layout.label_start, layout.unary) if run.labels is None else run.labels
        )
        tried = formula.literal[layout.label_start[:-1] + best]
        self._solver.phase[tried >> 1] = tried
        # What it costs for each assumption to fail.
        self._costs = dict(zip((formula.costly ^ 1).tolist(), formula.costs.tolist(), strict=True))
        self._paid = 0.0

    def satisfy(self) -> Steps:
        """Find a labelling, or prove that there is none."""
        if (yield from self._solve([])) == REFUTED:
            self._run.offer_searched_bound(-np.inf)

    def optimise(self) -> Steps:
        run, costs = self._run, self._costs
        least, pending = max(costs.values(), default=0.0) / 2, []
        while not run.is_over:
            outcome = yield from self._solve([own for own, cost in costs.items() if cost >= least])
            if outcome == REFUTED:
                core = yield from self._shrunk(self._core())
                cost = min(map(costs.__getitem__, core), default=math.inf)
                self._paid += cost
                run.offer_searched_bound(-self._paid * (1 - 1e-12))
                for assumption in core:
                    costs[assumption] -= cost
                    if not costs[assumption]:
                        del costs[assumption]
                pending.append((core, cost))
            elif outcome != SATISFIED:
                return
            elif pending:
                # Cores are relaxed only now, so that those found in between are disjoint.
                if not all(self._relax(*own) for own in pending):
                    return
                pending.clear()
            elif lighter := [cost for cost in costs.values() if cost < least]:
                least = max(lighter) / 2
            else:
                return
            yield

    def _solve(self, assumed: list[int], allowance: float = math.inf) -> Generator[None, None, int]:
        run, solver, assumptions = self._run, self._solver, np.array(assumed, np.int32)
        run.budget.spent += 100 * len(assumed)
        outcome, is_new = PAUSED, True
        while allowance > 0 and not run.is_proved and (work := run.budget.next_slice()):
            outcome, is_new = search(solver, assumptions, is_new, int(min(work, allowance))), False
            allowance -= solver.state[WORK]
            run.budget.spent += solver.state[WORK] + _CALL_WORK
            if outcome != PAUSED:
                break
            yield
        if outcome == SATISFIED:
            offer_after_icm(
                run, heaviest_labels(run.layout.label_start, solver.truth[self._formula.literal])
            )
        return outcome

    def _core(self) -> list[int]:
        return list(self._solver.learned[: self._solver.state[CORE]].tolist())

    def _shrunk(self, core: list[int]) -> Generator[None, None, list[int]]:
        """Leave out each assumption that a short search can do without, the lightest first."""
        for spare in sorted(core, key=self._costs.__getitem__):
            if spare in core and len(core) > 1:
                rest = [own for own in core if own != spare]
                if (yield from self._solve(rest, _SHRINKING_WORK)) == REFUTED:
                    core = self._core()
                yield
        return core

    def _relax(self, core: list[int], cost: float) -> bool:
        """Returns whether the solver has room for it."""
        words = [*(assumption ^ 1 for assumption in core), END]
        for failures in self._counted(words[:-1], words)[1:]:
            self._costs[failures ^ 1] = cost
        self._run.budget.spent += 150 * len(words)
        has_room = self._n <= len(self._solver.trail)
        return has_room and add_clauses(self._solver, np.array(words, np.int32))

    def _counted(self, literals: list[int], words: list[int]) -> list[int]:
        """A totalizer: the i-th literal returned is true if more than i of these are."""
        if len(literals) < 2:
            return literals
        half, count = len(literals) // 2, min(len(literals), _MOST_COUNTED)
        left, right = self._counted(literals[:half], words), self._counted(literals[half:], words)
        sums, self._n = list(range(2 * self._n, 2 * (self._n + count), 2)), self._n + count
        for i in range(len(left) + 1):
            for j in range(i == 0, min(len(right), count - i) + 1):
                inputs = left[i - 1 : i] + right[j - 1 : j]
                words += [*(literal ^ 1 for literal in inputs), sums[i + j - 1], END]
        return sums
