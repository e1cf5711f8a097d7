"""The front door of the k best labellings and of max-marginals."""

import warnings
from itertools import islice
from typing import Any

import numpy as np

from maxsum.core.arrays import Ints, as_count
from maxsum.core.errors import InputError, UnprovedWarning
from maxsum.core.penalties import find_shrinking, shrunk_problem
from maxsum.core.problem import Problem, as_problem, checked, packed
from maxsum.core.result import Result
from maxsum.core.system.metering import LimitReached
from maxsum.inference.factors.run import FactorRun
from maxsum.inference.probabilities import per_variable
from maxsum.inference.queries import k_best
from maxsum.inference.queries.diverse import distant_labellings
from maxsum.inference.queries.neighbours import neighbours
from maxsum.inference.runtime.budget import DEFAULT_WORK, Budget
from maxsum.inference.runtime.guesses import best_guess, prepare_to_guess, scoring_work
from maxsum.inference.runtime.run import Run
from maxsum.inference.solve import solve_within

# What a solve costs beside the work that it counts, as a multiple of scoring a labelling.
_SCORINGS_PER_SOLVE = 5


def best_labellings(
    problem: Problem,
    k: int,
    *,
    min_distance: int = 1,
    time_limit: float | None = None,
    work_limit: float | None = None,
) -> list[tuple[Ints, float]]:
    """The `k` best allowed labellings of `problem`, or all, as (labels, score), best first.

    One elimination gives them all, if that is affordable. Otherwise each takes up to a solve for
    each node. With no limit the answer is proved, or `InputError` says that a solve needs more than
    its default work. At a limit you get the best found, maybe fewer, and an `UnprovedWarning`.

    Args:
        min_distance: Each labelling is the best that differs from every earlier one at this many
            nodes or more. Above 1, each takes one solve, with a constraint for each earlier one.
        time_limit: In seconds, for the whole call, compiling aside.
        work_limit: For the whole call, in the units of `solve`. `math.inf` lets every solve end.
    """
    solver, count = _LimitedSolver(time_limit, work_limit), as_count(k, "k", least=1)
    found: list[tuple[Ints, float]] = []
    prepare_to_guess(packed(checked(problem)), solver.budget)
    if (distance := as_count(min_distance, "min_distance", least=1)) > 1:
        with solver.budget.metering():
            # Those that were found stay in the list if a limit ends the block.
            found.extend(distant_labellings(problem, count, distance, solver))
        solver.warn_if_unproved("these may not be the best labellings")
        return sorted(found, key=lambda item: -item[1])
    with solver.budget.metering():
        found = k_best.best_labellings(problem, count, solver, solver.work, budget=solver.budget)
        if found and (finer := _shrunk_if_coarse(problem, found[-1][0])):
            again = k_best.best_labellings(finer, count, solver, solver.work, budget=solver.budget)
            rescored = [(labels, problem.score(labels)) for labels, _ in again]
            found = (
                [own for own in rescored if own[1] > -np.inf] if len(again) >= len(found) else found
            )
    if solver.warn_if_unproved("these may not be the best labellings"):
        found = _filled(problem, found, count)
    return found


def max_marginals(
    problem: Problem, *, time_limit: float | None = None, work_limit: float | None = None
) -> Any:
    """For each label of each node of `problem`, the best score of a labelling that has it.

    They come as an (n, k) array, or a list of vectors where label counts differ. Without
    elimination, each label takes a solve. At a limit, each score is the best found, or NaN where
    nothing is known, and an `UnprovedWarning` says so. They are doubles, with about 16 digits.

    Args:
        time_limit: As in `best_labellings`.
        work_limit: As in `best_labellings`.
    """
    solver = _LimitedSolver(time_limit, work_limit)
    counts = checked(problem).n_labels
    scores = np.full(counts.sum(), np.nan)
    with solver.budget.metering():
        scores = k_best.max_marginals(problem, solver, solver.work, solver.budget)
    solver.warn_if_unproved("some scores may be too low, or are NaN")
    return per_variable(counts, scores)


def _shrunk_if_coarse(problem: Problem, worst: Ints) -> Problem | None:
    """With its large penalties shrunk, if one that this labelling pays hides ordinary scores."""
    given = packed(problem)
    run = (
        FactorRun(given, Budget(None, None))
        if given.factors
        else Run(given.layout, Budget(None, None))
    )
    run.offer_labels(worst)
    run.offer_searched_bound(-np.inf)
    shrinking = find_shrinking(given, -run.value) if run.is_coarse(given) else None
    finer = shrunk_problem(given, shrinking) if shrinking else None
    return as_problem(finer) if finer else None


def _filled(
    problem: Problem, found: list[tuple[Ints, float]], count: int
) -> list[tuple[Ints, float]]:
    if not found:
        labels, score = best_guess(packed(problem))
        if labels is None:
            return []
        found = [(labels, score)]
    known = {labels.tobytes(): (labels, score) for labels, score in found}
    for labels, score in islice(neighbours(problem, found[0][0]), count - 1):
        known.setdefault(labels.tobytes(), (labels, score))
    return sorted(known.values(), key=lambda item: -item[1])[:count]


class _LimitedSolver:
    """Under a limit, each solve may take a share of what is left."""

    def __init__(self, time_limit: float | None, work_limit: float | None) -> None:
        self.budget, self._is_first = Budget(time_limit, work_limit), True
        self._is_default, self._is_proved = time_limit is None and work_limit is None, True
        self.work = min(self.budget.work_left, 5e8 * self.budget.seconds_left)
        if self._is_default:
            self.work = DEFAULT_WORK

    def __call__(self, problem: Problem, share: float = 0.5) -> Result:
        budget = self.budget
        if not self._is_first and (reason := budget.stop_reason):
            raise LimitReached(reason)
        with budget.portion(share=share) as own:
            result, self._is_first = solve_within(problem, "auto", own, DEFAULT_WORK), False
        budget.spent += _SCORINGS_PER_SOLVE * scoring_work(packed(problem))
        if result.stop_reason != "proved":
            if self._is_default:
                raise InputError(
                    "this problem is too hard to rank within the default work: give time_limit or "
                    "work_limit for the best that can be found in it, or work_limit=math.inf"
                )
            budget.fall_short(result.stop_reason)
            self._is_proved = False
        return result

    def warn_if_unproved(self, doubt: str) -> bool:
        is_unproved = not self._is_proved or self.budget.is_halted
        if is_unproved:
            warnings.warn(f"stopped by {self.budget.ending}, so {doubt}", UnprovedWarning, 3)
        return is_unproved
