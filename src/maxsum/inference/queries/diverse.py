"""Good labellings that lie far apart, found one after another (DivMBest; Batra et al., 2012)."""

from collections.abc import Callable, Iterator

import numpy as np

from maxsum.core.arrays import Ints, starts_of
from maxsum.core.factors.bulk import BulkFactors, split_bulk
from maxsum.core.factors.linear import Sum
from maxsum.core.packed import PackedProblem
from maxsum.core.problem import Problem, as_problem, packed
from maxsum.core.result import Result


def distant_labellings(
    problem: Problem, count: int, min_distance: int, solve: Callable[[Problem, float], Result]
) -> Iterator[tuple[Ints, float]]:
    """Each is the best that differs from every earlier one at `min_distance` nodes or more.

    `solve` gets the share of the remaining budget that it may use.
    """
    rest = problem
    for n_left in range(count, 0, -1):
        if (labels := solve(rest, max(2 / (n_left + 1), 0.1)).labels) is None:
            return
        yield labels, problem.score(labels)
        if min_distance > problem.n_variables:
            return
        rest = as_problem(_away_from(packed(rest), labels, min_distance))


def _away_from(problem: PackedProblem, labels: Ints, distance: int) -> PackedProblem:
    counts, (tables, others) = problem.n_labels, split_bulk(problem.factors)
    differs = np.ones(counts.sum(), np.int64)
    differs[starts_of(counts)[:-1] + labels] = 0
    own = (*others, Sum(np.arange(len(counts)), counts, differs, distance, np.inf))
    factors = BulkFactors(tables, own) if tables else own
    return PackedProblem(problem.graph, problem.layout, problem.origin, factors)
