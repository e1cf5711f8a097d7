"""The sum-product message across a distance penalty: a convolution of the sender's probabilities.

    out(b) = Σ_a sent(a) × factor(|a − b|),    factor(d) = exp((−weight × profile[d] − top) / τ)

`top` is the edge's best score, and the weight may have either sign. It takes O(k) for Potts and
truncated linear penalties, and O(k × reach) for truncated quadratic ones. Factors span up to 80
orders of magnitude, so no sum here is a difference of much larger ones. Smaller factors are raised
to that floor, and `multiply` says which sums the floor may have touched.
"""

from typing import NamedTuple

import numpy as np

from maxsum.core.arrays import Floats, Ints
from maxsum.core.distances import Penalty, reach_of
from maxsum.core.kernels.exponential import LEAST_EXPONENT, exp
from maxsum.core.kernels.jit import inline
from maxsum.core.kernels.lanes import (
    LANES,
    Lanes,
    if_greater,
    load,
    maximum,
    multiply_add,
    splat,
    store,
    total,
)
from maxsum.core.kernels.vectors import add_scaled, dot, fill
from maxsum.core.layout import Layout
from maxsum.inference.messages.table_sum import SAFE_MARGIN

# An edge's scores may span this many temperatures before their exponentials underflow.
_WIDEST_SPAN = -0.8 * LEAST_EXPONENT
# Up to this reach, adding up the nearer labels one by one beats the recursions.
_WIDEST_WINDOW = 8
# Keeps a decaying sum out of the slow subnormal numbers, and is far below every factor.
_TRICKLE = 1e-140
_LEAST_SUM_ABOVE_FLOOR = float(np.exp(SAFE_MARGIN - _WIDEST_SPAN))


class ExpDistance(NamedTuple):
    """A penalty, and room to convolve. From `sent` on, label a is at place `padding` + a."""

    penalty: Penalty
    unit: Floats  # (k²,) the table of a weight of 1
    expected: Floats  # like pool: the summed expectation of profile[|a − b|]
    padding: int
    rate: Floats  # (1,) the weight / τ for which the next three were made
    limit: Floats  # (1,) where the profile is truncated
    reach: Ints  # (1,) the first distance that meets the limit
    factors: Floats  # (reach + 1,)
    moments: Floats  # (k,) as `out`, with each term times its profile[|a − b|]
    sent: Floats
    below: Floats  # Σ_j sent(a − j), over j ≥ 0
    above: Floats  # Σ_j sent(a + j)
    left: Floats  # Σ_j ratio^j sent(a − j)
    right: Floats  # Σ_j ratio^j sent(a + j)
    left_moment: Floats  # Σ_j j ratio^j sent(a − j)
    right_moment: Floats  # Σ_j j ratio^j sent(a + j)


def new_exp_distance(penalty: Penalty, unit: Floats, pool_size: int) -> ExpDistance:
    k, padding = len(penalty.profile), reach_of(penalty)
    made_for = np.full(1, np.nan), np.zeros(1), np.zeros(1, np.int64)
    vectors = np.zeros((9, k + 2 * padding + LANES))
    return ExpDistance(penalty, unit, np.zeros(pool_size), padding, *made_for, *vectors)


def prepare(work: ExpDistance, layout: Layout, k: int, beta: float) -> None:
    """Factors are made when an edge's weight differs from the last one's."""


def multiply(
    work: ExpDistance, layout: Layout, arc: int, beta: float, sent: Floats, pulled: Floats
) -> tuple[float, float]:
    weight, widest = layout.pool[layout.table[arc >> 1]], work.penalty.profile[-1]
    span = weight * beta * widest
    if span < -_WIDEST_SPAN:  # the floor would be at the nearest labels, and spoil the recursions
        return 0.0, np.inf
    _convolve(work, weight * beta, sent, pulled)
    return max(-weight * widest, 0.0), _LEAST_SUM_ABOVE_FLOOR if span > _WIDEST_SPAN else 0.0


def collect(
    work: ExpDistance, layout: Layout, arc: int, sent: Floats, pulled: Floats, own: Floats
) -> None:
    moment, mass = dot(own, 0, work.moments, 0, len(own)), dot(own, 0, pulled, 0, len(own))
    work.expected[layout.table[arc >> 1]] += moment / mass


def scores(
    work: ExpDistance, layout: Layout, arc: int, k: int, spare: Floats
) -> tuple[Floats, float]:
    return work.unit, layout.pool[layout.table[arc >> 1]]


def collect_marginals(work: ExpDistance, layout: Layout, arc: int, k: int, mu: Floats) -> None:
    work.expected[layout.table[arc >> 1]] -= dot(mu, 0, work.unit, 0, k * k)


def drain(work: ExpDistance, size: int, scale: float, out: Floats) -> None:
    add_scaled(out, 0, -scale, work.expected, 0, size)
    fill(work.expected, 0, size, 0.0)


@inline
def _convolve(work: ExpDistance, rate: float, sent: Floats, out: Floats) -> None:
    """Fill `out` and `work.moments`. `rate` is weight / τ, and the greatest of `sent` is 1."""
    if rate != work.rate[0]:
        _make_factors(work, rate)
    k, reach, factors = len(sent), work.reach[0], work.factors
    if reach <= 1:
        _convolve_potts(work, sent, out)
        return
    for a in range(0, k, LANES):
        store(work.sent, work.padding + a, LANES, load(sent, a, k - a, 0.0))
    _accumulate(work, k)
    is_geometric = work.penalty.power == 1 and reach > _WIDEST_WINDOW
    if is_geometric:
        _decay(work, k)
    for b in range(0, k, LANES):
        at = work.padding + b
        near, moment = _by_recursion(work, at) if is_geometric else _by_window(work, at)
        far = _both_sides(work.below, work.above, at, reach) * factors[reach]
        store(out, b, k - b, multiply_add(factors[0], load(sent, b, k - b, 0.0), near + far))
        store(work.moments, b, LANES, multiply_add(work.limit[0], far, moment))


@inline
def _make_factors(work: ExpDistance, rate: float) -> None:
    profile, reach = work.penalty.profile, work.padding
    limit, top = profile[-1], max(-rate * profile[-1], 0.0)
    if rate * limit > _WIDEST_SPAN:
        limit, reach = _WIDEST_SPAN / rate, 1
        while reach < work.padding and profile[reach] < limit:
            reach += 1
    work.rate[0], work.limit[0], work.reach[0] = rate, limit, reach
    for d in range(0, reach + 1, LANES):
        exponents = multiply_add(-rate, load(profile, d, reach + 1 - d, 0.0), -top)
        store(work.factors, d, LANES, exp(maximum(exponents, -_WIDEST_SPAN)))


@inline
def _convolve_potts(work: ExpDistance, sent: Floats, out: Floats) -> None:
    """Potts. The large entries have a total of their own, so that a lone one cancels exactly."""
    k, large, small = len(sent), splat(0.0), splat(0.0)
    for a in range(0, k, LANES):
        some = load(sent, a, k - a, 0.0)
        large += if_greater(some, 0.5, some, 0.0)
        small += if_greater(some, 0.5, 0.0, some)
    all_large, all_small = total(large), total(small)
    near, far, limit = work.factors[0], work.factors[work.reach[0]], work.limit[0]
    for b in range(0, k, LANES):
        same = load(sent, b, k - b, 0.0)
        others = (all_large - same + all_small) * far
        store(out, b, k - b, multiply_add(near, same, others))
        store(work.moments, b, LANES, others * limit)


@inline
def _accumulate(work: ExpDistance, k: int) -> None:
    below = above = 0.0
    for a in range(k):
        up, down = work.padding + a, work.padding + k - 1 - a
        below, above = below + work.sent[up], above + work.sent[down]
        work.below[up], work.above[down] = below, above


@inline
def _both_sides(left: Floats, right: Floats, at: int, distance: int) -> Lanes:
    return load(left, at - distance, LANES, 0.0) + load(right, at + distance, LANES, 0.0)


@inline
def _by_window(work: ExpDistance, at: int) -> tuple[Lanes, Lanes]:
    """The terms at distances 1 to reach − 1, for the labels from place `at`, and their moments."""
    near = moment = splat(0.0)
    for d in range(1, work.reach[0]):
        terms = _both_sides(work.sent, work.sent, at, d) * work.factors[d]
        near, moment = near + terms, multiply_add(work.penalty.profile[d], terms, moment)
    return near, moment


@inline
def _ratio(work: ExpDistance, steps: int) -> float:
    """What is left of a factor after this many steps in the direction in which it falls."""
    return work.factors[steps] if work.rate[0] >= 0 else work.factors[0] / work.factors[steps]


@inline
def _decay(work: ExpDistance, k: int) -> None:
    ratio = _ratio(work, 1)
    left = right = left_moment = right_moment = 0.0
    for a in range(k if work.rate[0] >= 0 else k + work.padding):
        up, down = work.padding + a, work.padding + k - 1 - a
        left, right = ratio * left, ratio * right
        left_moment, right_moment = ratio * left_moment + left, ratio * right_moment + right
        left, right = left + (work.sent[up] + _TRICKLE), right + (work.sent[down] + _TRICKLE)
        work.left[up], work.left_moment[up] = left, left_moment
        work.right[down], work.right_moment[down] = right, right_moment


@inline
def _by_recursion(work: ExpDistance, at: int) -> tuple[Lanes, Lanes]:
    """As `_by_window`. Each side's terms are a geometric series, less its tail.

    The series starts at the largest factor, which is the farthest if the weight is negative. So
    the tail, and the error in taking it off, are below the smallest factor.
    """
    length = work.reach[0] - 1
    start, sign = (1, 1.0) if work.rate[0] >= 0 else (-length, -1.0)
    whole = _both_sides(work.left, work.right, at, start)
    tail = _both_sides(work.left, work.right, at, start + length)
    steps = _both_sides(work.left_moment, work.right_moment, at, start)
    tail_steps = _both_sides(work.left_moment, work.right_moment, at, start + length)
    fall, factor = _ratio(work, length), work.factors[abs(start)]
    near = (whole - tail * fall) * factor
    steps = (steps - multiply_add(length, tail, tail_steps) * fall) * factor
    return near, multiply_add(sign, steps, near * abs(start))
