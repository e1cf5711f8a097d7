"""Averaged AdaGrad: stochastic descent with a step size for each group of weights.

After t steps, group j moves by −gradient / D_j, where

    D_j = sqrt(sum of its squared gradients so far) / rate_j + penalty_j × t.

The first term is AdaGrad's, which makes the step independent of the loss's scale. The second
gives the 1/t decay that suits a strongly convex objective. A group that a step does not touch
is left alone, and pays its penalty when it is next touched, so sparse features cost only what
they use. The model is an average of the iterates that favours the later ones.

An L1 penalty is paid in the same way, after the step, as a move towards 0 that stops there.
"""

from typing import NamedTuple

import numpy as np

from maxsum.core.arrays import Floats, Ints
from maxsum.core.kernels.jit import inline, kernel
from maxsum.core.kernels.lanes import LANES, load, maximum, multiply_add, store
from maxsum.core.kernels.vectors import add_scaled, dot
from maxsum.learning.batch.batch import Batch
from maxsum.learning.batch.gradient import GROUPS, Gradient, restart, take_group

_RATE, _PENALTY, SQUARES, PAID_UNTIL = range(4)
# The iterates up to time t have a total weight of t to this power in the average.
RECENCY = 3
_EPOCHS_OF_PULL = 2


class AdaGrad(NamedTuple):
    """All the state of the optimiser. Time is counted in examples seen."""

    w: Floats
    lag: Floats  # the average is w − lag / (the total weight of the iterates)
    groups: Floats  # (groups, 4) a row each, so that a step reads one cache line
    time: Floats  # (1,)


class Lasso(NamedTuple):
    """The objective has `penalty` × the sum of the sizes of the weights of the first groups."""

    penalty: float = 0.0
    n_groups: int = 0


def new_adagrad(w: Floats, n_groups: int) -> AdaGrad:
    return AdaGrad(w, np.zeros(len(w)), np.zeros((n_groups, 4)), np.zeros(1))


def moved(adagrad: AdaGrad, weights: Ints, groups: Ints, target: AdaGrad) -> AdaGrad:
    """Copy the state into that of a model with more weights, at these places."""
    target.w[weights], target.lag[weights] = adagrad.w, adagrad.lag
    target.groups[groups], target.time[0] = adagrad.groups, adagrad.time[0]
    return target


def set_schedule(adagrad: AdaGrad, rates: Floats, penalties: Floats, kept_share: float) -> None:
    """New groups get these settings. Old ones keep their rate, and this share of their penalty."""
    groups = adagrad.groups
    is_new = groups[:, SQUARES] == 0
    groups[:, _RATE] = np.where(is_new, rates, groups[:, _RATE])
    groups[:, _PENALTY] = np.where(is_new, penalties, kept_share * groups[:, _PENALTY])


def set_rates(adagrad: AdaGrad, rates: Floats) -> None:
    adagrad.groups[:, _RATE] = rates


@inline
def iterate_mass(adagrad: AdaGrad) -> float:
    return adagrad.time[0] ** RECENCY


def average(adagrad: AdaGrad) -> Floats:
    mean = adagrad.lag / -max(iterate_mass(adagrad), 1.0)
    mean += adagrad.w
    return mean


def sparse_average(adagrad: AdaGrad, lasso: Lasso, starts: Ints, n_examples: int) -> Floats:
    """The average, with 0 for the weights that only the noise of the steps keeps from it.

    Those are within that noise of 0, and within what the L1 penalty takes off in a few epochs.
    """
    mean, groups, now = average(adagrad), adagrad.groups[: lasso.n_groups], adagrad.time[0]
    if lasso.penalty and now:
        divisors = np.sqrt(groups[:, SQUARES]) / groups[:, _RATE] + groups[:, _PENALTY] * now
        noise = np.sqrt(groups[:, SQUARES] * n_examples / now)
        pull = np.minimum(noise, _EPOCHS_OF_PULL * lasso.penalty * n_examples)
        least = np.divide(pull, divisors, out=np.zeros(len(pull)), where=divisors > 0)
        head = mean[: starts[lasso.n_groups]]
        head[np.abs(head) < np.repeat(least, np.diff(starts[: lasso.n_groups + 1]))] = 0.0
    return mean


@inline
def _move(
    adagrad: AdaGrad,
    lasso: Lasso,
    batch: Batch,
    group: int,
    values: Floats,
    at: int,
    now: float,
    mass: float,
) -> None:
    """Step along `values[at:]`, or along the penalty alone if `at` is negative."""
    state, first = adagrad.groups[group], batch.group_start[group]
    size = batch.group_start[group + 1] - first
    if at >= 0 and size:
        state[SQUARES] += dot(values, at, values, at, size) / size
    if state[SQUARES] == 0:
        return
    length = -1 / (np.sqrt(state[SQUARES]) / state[_RATE] + state[_PENALTY] * now)
    elapsed, state[PAID_UNTIL] = now - state[PAID_UNTIL], now
    owed, reach = state[_PENALTY] * elapsed, lasso.penalty * elapsed * (group < lasso.n_groups)
    for i in range(0, size, LANES):
        w = load(adagrad.w, first + i, size - i, 0.0)
        slope = owed * w
        if at >= 0:
            slope += load(values, at + i, size - i, 0.0)
        new = multiply_add(length, slope, w)
        if reach:
            new = maximum(new + length * reach, 0.0) - maximum(length * reach - new, 0.0)
            slope = (new - w) * (1 / length)
        store(adagrad.w, first + i, size - i, new)
        lag = load(adagrad.lag, first + i, size - i, 0.0)
        store(adagrad.lag, first + i, size - i, multiply_add(mass * length, slope, lag))


@inline
def step(
    adagrad: AdaGrad, lasso: Lasso, batch: Batch, gradient: Gradient, n_examples: int, plane: Floats
) -> None:
    """Use up the gradient of this many examples' summed losses.

    If `plane` is not empty, the gradient is added to it, and −⟨gradient, w⟩ to its last entry.
    """
    mass = iterate_mass(adagrad)
    adagrad.time[0] += n_examples
    for group in gradient.touched[: gradient.counts[GROUPS]]:
        at = take_group(batch, group, gradient)
        if len(plane):
            first = batch.group_start[group]
            size = batch.group_start[group + 1] - first
            add_scaled(plane, first, 1.0, gradient.values, at, size)
            plane[-1] -= dot(gradient.values, at, adagrad.w, first, size)
        _move(adagrad, lasso, batch, group, gradient.values, at, adagrad.time[0], mass)
    restart(gradient)


@kernel
def pay_penalties(adagrad: AdaGrad, lasso: Lasso, batch: Batch) -> float:
    """Make every group pay the penalties that it owes. Returns their part of the objective."""
    now, value = adagrad.time[0], 0.0
    for group in range(len(adagrad.groups)):
        _move(adagrad, lasso, batch, group, adagrad.w, -1, now, iterate_mass(adagrad))
        first, last = batch.group_start[group], batch.group_start[group + 1]
        value += adagrad.groups[group, _PENALTY] * dot(
            adagrad.w, first, adagrad.w, first, last - first
        )
    for i in range(batch.group_start[lasso.n_groups] if lasso.penalty else 0):
        value += 2 * lasso.penalty * abs(adagrad.w[i])
    return value / 2
