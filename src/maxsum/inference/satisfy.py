"""The front door for constraint satisfaction."""

import math

import numpy as np

from maxsum.core.arrays import Ints, as_count
from maxsum.core.factors.base import Factor
from maxsum.core.factors.tables import ListedTable
from maxsum.core.lowering import lowered
from maxsum.core.normalisation import normalised
from maxsum.core.packed import PackedProblem
from maxsum.core.problem import Problem, as_problem, packed
from maxsum.core.result import Solutions
from maxsum.core.system.metering import paced, spend
from maxsum.inference.csp.backtracking import list_solutions
from maxsum.inference.csp.domains import FINITE, building_work
from maxsum.inference.factors.encoding import Encoding
from maxsum.inference.pricing.blocks import needs_trellis
from maxsum.inference.runtime.budget import Budget
from maxsum.inference.runtime.guesses import best_guess, prepare_to_guess
from maxsum.inference.solve import solve_within

_SHORT_TRELLISES, _FEW_SOLUTIONS = 50, 20


def solve_csp(
    problem: Problem,
    *,
    max_solutions: int | None = 1,
    time_limit: float | None = None,
    work_limit: float | None = None,
) -> Solutions:
    """Find labellings that use no forbidden entry, by backtracking with arc consistency.

    The problem is proved infeasible if the outcome has no labellings and is `complete`.

    Args:
        problem: Its scores of -inf and its hard factors are the constraints. Finite scores and
            penalties make no difference.
        max_solutions: Stop after this many. `None` lists them all.
        time_limit: In seconds, as in `solve`.
        work_limit: As in `solve`. With neither limit, the search gets a few seconds' worth.
    """
    budget, own = Budget(time_limit, work_limit).set_default(), packed(problem)
    if max_solutions is not None:
        as_count(max_solutions, "max_solutions", least=1)
    found = Solutions(np.empty((0, problem.n_variables), np.int64), False)
    prepare_to_guess(own, budget)
    with budget.metering(counts_work=False):
        own = lowered(own)
    with budget.metering():
        found = _search(own, max_solutions, budget)
    if found.complete or len(found.labellings) or (guess := best_guess(own)[0]) is None:
        return found
    return Solutions(guess[None], False)


def _search(problem: PackedProblem, most: int | None, budget: Budget) -> Solutions:
    layout = normalised(problem.layout)
    if hard := [part for factor in paced(problem.factors, 2e4) if (part := factor.hard_part())]:
        n_layers = sum(len(own.nodes) for own in hard if needs_trellis(own))
        # Backtracking lists many solutions quickly, but is poor at finding one among long automata.
        is_long = n_layers > _SHORT_TRELLISES and (most or math.inf) <= _FEW_SOLUTIONS
        if is_long or (encoding := Encoding(layout, hard)).left_out:
            return _one_by_one(problem, (*hard,), most, budget)
        layout = normalised(encoding.layout)
    spend(building_work(layout), at_once=True)
    return list_solutions(layout, FINITE, most, budget, problem.n_variables)


def _one_by_one(
    problem: PackedProblem, hard: tuple[Factor, ...], most: int | None, budget: Budget
) -> Solutions:
    """Each solution is found by `solve`, which needs no encoding."""
    wanted = math.inf if most is None else most
    n, layout = problem.n_variables, problem.layout
    unary, pool = (np.where(own > -np.inf, 0.0, -np.inf) for own in (layout.unary, layout.pool))
    layout = layout._replace(unary=unary, pool=pool)
    found: list[Ints] = []
    status = "unknown"
    while len(found) < wanted and not budget.stop_reason:
        tuples = np.unique(np.array(found, np.int64).reshape(-1, n), axis=0)
        new = ListedTable(
            np.arange(n), problem.n_labels[:n], 0.0, tuples, np.full(len(found), -np.inf)
        )
        factors = (*hard, new) if found else hard
        rest = as_problem(PackedProblem(problem.graph, layout, factors=factors))
        result = solve_within(rest, "search", budget)
        if result.labels is None:
            status = result.status
            break
        found.append(result.labels[:n])
    return Solutions(np.array(found, np.int64).reshape(-1, n), status == "infeasible")
