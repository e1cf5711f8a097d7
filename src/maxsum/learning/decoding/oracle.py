"""Inference on one sample, for prediction and for the perceptron."""

from maxsum.core.arrays import Ints
from maxsum.core.higher_order.base import Factor
from maxsum.core.problem import Problem, packed, with_factors
from maxsum.core.result import Result
from maxsum.inference.runtime.budget import Budget
from maxsum.inference.solve import solve_within

# Less than a lone call of `solve` gets, because samples come by the thousand.
_WORK_PER_SAMPLE, _WORK_UNDER_CONSTRAINTS = 3e7, 5e8


def costs_nothing(factors: tuple[Factor, ...], labels: Ints) -> bool:
    """Whether the labelling scores 0 at each factor, and no other scores more there."""
    return all(own.extent[1] == 0 == own.score(labels[own.nodes]) for own in factors)


def solve_sample(problem: Problem, work_limit: float | None) -> Result:
    """Most predictions keep their constraints unasked, and are then found without them."""
    factors, plain = packed(problem).factors, with_factors(problem, ())
    result = solve_within(plain, "auto", Budget(None, work_limit), _WORK_PER_SAMPLE)
    if not factors or (result.labels is not None and costs_nothing(factors, result.labels)):
        return result
    return solve_within(problem, "auto", Budget(None, work_limit), _WORK_UNDER_CONSTRAINTS)
