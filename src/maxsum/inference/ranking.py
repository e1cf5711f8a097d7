"""The front door of the k best labellings and of max-marginals."""

import warnings
from typing import Any

from maxsum.core.arrays import Ints, as_count
from maxsum.core.errors import UnprovedWarning
from maxsum.core.problem import Problem, checked
from maxsum.core.result import Result
from maxsum.inference.probabilities import per_variable
from maxsum.inference.queries import k_best
from maxsum.inference.runtime.budget import DEFAULT_WORK, Budget, check_limit
from maxsum.inference.solve import solve_within


def best_labellings(
    problem: Problem, k: int, *, work_limit: float | None = None
) -> list[tuple[Ints, float]]:
    """The `k` best allowed labellings of `problem`, or all, as (labels, score), best first.

    Args:
        work_limit: As in `solve`. One elimination gives them all, if that fits the limit.
            Otherwise each takes up to a solve for each node, each with this limit, and
            `UnprovedWarning` says if any of those was not proved.
    """
    solver, count = _CountingSolver(work_limit), as_count(k, "k", least=1)
    found = k_best.best_labellings(checked(problem), count, solver, solver.work)
    solver.warn_if_unproved()
    return found


def max_marginals(problem: Problem, *, work_limit: float | None = None) -> Any:
    """For each label of each node of `problem`, the best score of a labelling that has it.

    They come as an (n, k) array, or a list of vectors where label counts differ.

    Args:
        work_limit: As in `best_labellings`. Without elimination, each label takes a solve.
    """
    solver = _CountingSolver(work_limit)
    scores = k_best.max_marginals(checked(problem), solver, solver.work)
    solver.warn_if_unproved()
    return per_variable(problem.n_labels[: problem.n_variables], scores)


class _CountingSolver:
    def __init__(self, work_limit: float | None) -> None:
        self._limit, self._n_solves, self._n_unproved = work_limit, 0, 0
        self.work = DEFAULT_WORK if work_limit is None else check_limit(work_limit, "work_limit")

    def __call__(self, problem: Problem) -> Result:
        result = solve_within(problem, "auto", Budget(None, self._limit))
        self._n_solves += 1
        self._n_unproved += result.stop_reason != "proved"
        return result

    def warn_if_unproved(self) -> None:
        if self._n_unproved:
            count = f"{self._n_unproved} of {self._n_solves} solves"
            message = f"{count} were not proved optimal, so better labellings may exist"
            warnings.warn(f"{message}. A higher work_limit may find them.", UnprovedWarning, 3)
