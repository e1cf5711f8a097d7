"""The exact solver for any graph.

Descent gives a bound and a labelling, and the gap between them rules labels out. What is left is
made into a smaller problem, whose components are solved in the same way. A component that no
longer shrinks goes to the `Portfolio`.
"""

from collections import deque

import numpy as np

from maxsum.core.arrays import Floats
from maxsum.core.layout import is_binary, n_factors
from maxsum.inference.assignment.joining import join_local_search
from maxsum.inference.assignment.linear import must_all_differ, offer_assignment
from maxsum.inference.csp.backtracking import Backtracking
from maxsum.inference.csp.domains import FINITE, build_network, building_work
from maxsum.inference.elimination.buckets import eliminate
from maxsum.inference.elimination.ordering import components, plan_elimination, planning_work
from maxsum.inference.presolve.dee import needed_labels
from maxsum.inference.presolve.low_degree import eliminate_low_degree
from maxsum.inference.presolve.reduction import (
    Reduced,
    induced,
    reduce_problem,
    reduced_entries,
    reduction_work,
)
from maxsum.inference.presolve.symmetry import has_interchangeable_labels, without_symmetry
from maxsum.inference.relaxation.dual import DualDescent
from maxsum.inference.relaxation.rounding import offer_after_icm, try_breaks, try_near_maxima
from maxsum.inference.relaxation.spectral import spectral_bound, spectral_work
from maxsum.inference.runtime.children import Components
from maxsum.inference.runtime.run import Run, Steps, advance, finish
from maxsum.inference.runtime.turns import Turns
from maxsum.inference.sat.cores import CoreGuidedSearch
from maxsum.inference.search.portfolio import Portfolio
from maxsum.inference.search.tactics.soft_cliques import bound_by_cliques

_LEAST_PROGRESS = 0.1
_BACKTRACKING_TURN = 1e6
# The spectral bound comes first if it costs no more than this many sweeps.
_SPECTRAL_SWEEPS = 25
# A component is eliminated at once if that takes no more than this, plus this for each node.
_CHEAP, _CHEAP_PER_NODE = 2e6, 2e3
# Presolving costs about this many sweeps, and gains nothing unless it is finished.
_PRESOLVE_SWEEPS = 15
# A reduction gives every edge a table of its own.
_MOST_REDUCED_ENTRIES = 1 << 24
# A matching whose sweep takes no more work than this needs no local search of its own.
_SMALL_SWEEP = 2e4


def solve_search(run: Run) -> None:
    turns = Turns(run)
    if run.sweep_work > _SMALL_SWEEP and join_local_search(run, (), turns):
        turns.add(searching(run))
        turns.take()
    else:
        finish(searching(run))


def searching(run: Run) -> Steps:
    if must_all_differ(run.layout):
        offer_assignment(run, np.arange(len(run.layout.graph.order)))
    elif spectral_work(run.layout) <= _SPECTRAL_SWEEPS * run.sweep_work:
        finish(spectral_bound(run))
    descent = DualDescent(run)
    descending = descent.descend(_LEAST_PROGRESS)
    next(descending, None)
    if not run.is_over and building_work(run.layout) <= _CHEAP:
        try_breaks(run, allowance=_CHEAP)
    if run.labels is not None and not run.is_over:
        bound_by_cliques(run)
    finish(descending)
    if run.labels is None and not run.is_over:
        try_near_maxima(run)
    if run.labels is None and not run.is_over:
        yield from _find_any_labelling(run)
    yield from _conquer(run, descent)


def _find_any_labelling(run: Run) -> Steps:
    """Backtracking, which counts on cliques, takes turns with clause learning."""
    search = Backtracking(run.layout, build_network(run.layout, FINITE))
    learning: Steps | None = None
    while run.labels is None and not run.is_over:
        for labels in search.solutions(run.budget, _BACKTRACKING_TURN):
            offer_after_icm(run, labels)
            return
        if search.is_exhausted:
            run.offer_searched_bound(-np.inf)
        elif run.budget.has_time_for(3 * building_work(run.layout)):
            learning = learning or CoreGuidedSearch(run, has_costs=False).satisfy()
            advance(learning, run.budget, 3 * _BACKTRACKING_TURN)
        yield


def _solve_part(part: Run, phi: Floats) -> Steps:
    """Solve a run that has a labelling, starting from this φ."""
    descent = DualDescent(part, phi)
    finish(descent.descend(_LEAST_PROGRESS))
    yield from _conquer(part, descent)


def _conquer(run: Run, descent: DualDescent) -> Steps:
    portfolio, smaller = None, None
    # Presolving numbers the labels afresh, which would hide an assignment.
    reduced_at = -np.inf if must_all_differ(run.layout) else np.inf
    try:
        while not run.is_over and not smaller:
            smaller = portfolio.contraction() if portfolio else None
            if not smaller and run.relaxed_gap < 0.8 * reduced_at:
                reduced_at = run.relaxed_gap
                smaller = _presolve(run, is_first=portfolio is None)
            if not smaller and not run.is_over:
                portfolio = portfolio or Portfolio(run, descent, _solve_part)
                portfolio.take_turn()
                yield
    finally:
        if portfolio:
            portfolio.close()
    del portfolio
    if smaller:
        yield from _divide(run, smaller)


def _presolve(run: Run, is_first: bool) -> Reduced | None:
    """A smaller problem with the same optimum, if it is worth starting afresh for."""
    if run.budget.work_left < _PRESOLVE_SWEEPS * run.sweep_work:
        run.budget.halt("work_limit")
    if not run.budget.has_time_for(4 * run.sweep_work):
        return None
    layout, alive = run.layout, needed_labels(run)
    entries = reduced_entries(layout, alive)
    is_too_large = entries > max(_MOST_REDUCED_ENTRIES, len(layout.pool))
    if is_too_large or not run.budget.has_time_for(2 * entries + 150 * n_factors(layout)):
        return None
    is_split = is_first and len(components(layout)[1]) > 2
    if alive.mean() > 0.95 and not is_first:
        return None
    smaller = reduce_problem(layout, alive, run.best, run.modest_phi)
    run.budget.spent += reduction_work(layout, smaller.layout)
    while run.budget.has_time_for(3 * len(smaller.layout.pool)) and (
        fewer := eliminate_low_degree(smaller)
    ):
        run.budget.spent += 2 * reduction_work(smaller.layout, fewer.layout)
        smaller = fewer
    is_smaller = len(smaller.phi) <= (0.9 if is_first else 0.7) * len(run.phi)
    is_simpler = is_split or (is_binary(smaller.layout) and not is_binary(layout))
    if is_smaller or is_simpler:
        return smaller
    return without_symmetry(run) if is_first and has_interchangeable_labels(run) else None


def _divide(run: Run, smaller: Reduced) -> Steps:
    """Solve a smaller problem, whose components take turns."""
    small, labels, phi, lift = smaller
    plan = plan_elimination(small)
    run.budget.spent += planning_work(small)
    is_cheap = plan.work <= _CHEAP + _CHEAP_PER_NODE * np.diff(plan.part_start)
    finished = eliminate(small, plan, np.flatnonzero(is_cheap), labels, run.budget)
    run.offer_labels(lift(labels))
    if finished < is_cheap.sum():
        return
    parts = Components(run, labels, lift, pause=20 * (1e5 + 50 * n_factors(run.layout)))
    turns: deque[Steps] = deque()
    for c in np.flatnonzero(~is_cheap).tolist():
        if run.budget.stop_reason:
            return
        inside = plan.members(c)
        scores, slots = induced(small, inside)
        part = run.part(scores, run.most_tolerance * inside.mean())
        parts.add(part, np.flatnonzero(inside))
        turns.append(_solve_part(part, phi[slots]))
    with parts:
        while turns and not run.is_over:
            steps = turns.popleft()
            for _ in steps:
                turns.append(steps)
                break
            parts.report_if_due()
            if turns:
                yield
