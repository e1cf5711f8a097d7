"""Averaged stochastic descent with a step size for each group of weights.

After t steps, group j moves by −gradient / D_j, where

    D_j = sqrt(sum of its squared gradients so far) / rate_j + penalty_j × t.

The first term is AdaGrad's, which makes the step independent of the loss's scale. The second
gives the 1/t decay that suits a strongly convex objective. A group that a step does not touch
is left alone, and pays its penalty when it is next touched, so sparse features cost only what
they use. The model is an average of the iterates that favours the later ones.
"""

from typing import NamedTuple

import numpy as np

from maxsum.core.arrays import Floats
from maxsum.core.jit import inline, kernel
from maxsum.core.lanes import LANES, load, multiply_add, store
from maxsum.core.vectors import dot
from maxsum.learning.batch import Batch
from maxsum.learning.gradient import GROUPS, Gradient, restart, take_group

_RATE, _PENALTY, _SQUARES, _PAID_UNTIL = range(4)
# The iterates up to time t have a total weight of t to this power in the average.
_RECENCY = 3


class Descent(NamedTuple):
    """All the state of the optimiser. Time is counted in examples seen."""

    w: Floats
    lag: Floats  # the average is w − lag / (the total weight of the iterates)
    groups: Floats  # (groups, 4) a row each, so that a step reads one cache line
    time: Floats  # (1,)


def new_descent(batch: Batch, rates: Floats, penalties: Floats) -> Descent:
    groups = np.zeros((len(rates), 4))
    groups[:, _RATE], groups[:, _PENALTY] = rates, penalties
    n = batch.group_start[-1]
    return Descent(np.zeros(n), np.zeros(n), groups, np.zeros(1))


def average(descent: Descent) -> Floats:
    return descent.w - descent.lag / max(descent.time[0] ** _RECENCY, 1.0)


@inline
def _move(
    descent: Descent, batch: Batch, group: int, values: Floats, at: int, now: float, mass: float
) -> None:
    """Step along `values[at:]`, or along the penalty alone if `at` is negative."""
    state, first = descent.groups[group], batch.group_start[group]
    size = batch.group_start[group + 1] - first
    if at >= 0:
        state[_SQUARES] += dot(values, at, values, at, size) / size
    if state[_SQUARES] == 0:
        return
    length = -1 / (np.sqrt(state[_SQUARES]) / state[_RATE] + state[_PENALTY] * now)
    owed, state[_PAID_UNTIL] = state[_PENALTY] * (now - state[_PAID_UNTIL]), now
    for i in range(0, size, LANES):
        w = load(descent.w, first + i, size - i, 0.0)
        slope = owed * w
        if at >= 0:
            slope += load(values, at + i, size - i, 0.0)
        store(descent.w, first + i, size - i, multiply_add(length, slope, w))
        lag = load(descent.lag, first + i, size - i, 0.0)
        store(descent.lag, first + i, size - i, multiply_add(mass * length, slope, lag))


@kernel
def step(descent: Descent, batch: Batch, gradient: Gradient, n_examples: int) -> None:
    """Use up the gradient of this many examples' summed losses."""
    mass = descent.time[0] ** _RECENCY
    descent.time[0] += n_examples
    for group in gradient.touched[: gradient.counts[GROUPS]]:
        at = take_group(batch, group, gradient)
        _move(descent, batch, group, gradient.values, at, descent.time[0], mass)
    restart(gradient)


@kernel
def settle(descent: Descent, batch: Batch) -> float:
    """Make every group pay the penalty that it owes. Returns ½ Σ penalty × w²."""
    now, value = descent.time[0], 0.0
    for group in range(len(descent.groups)):
        _move(descent, batch, group, descent.w, -1, now, now**_RECENCY)
        first, last = batch.group_start[group], batch.group_start[group + 1]
        value += descent.groups[group, _PENALTY] * dot(
            descent.w, first, descent.w, first, last - first
        )
    return value / 2
