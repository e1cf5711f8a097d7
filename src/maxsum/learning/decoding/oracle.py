"""Inference on one sample, for prediction and for the perceptron."""

from maxsum.core.problem import Problem
from maxsum.core.result import Result
from maxsum.inference.runtime.budget import Budget
from maxsum.inference.solve import solve_within

# Less than a lone call of `solve` gets, because samples come by the thousand.
_WORK_PER_SAMPLE = 3e7


def solve_sample(problem: Problem, work_limit: float | None) -> Result:
    return solve_within(problem, "auto", Budget(None, work_limit), _WORK_PER_SAMPLE)
