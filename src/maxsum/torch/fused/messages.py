"""Messages across a tile of arcs, in the log domain.

Arrays are (lanes, arcs, labels). With no temperature, a message takes maxima. A distance penalty
also gives the mean of its unit score for each label that receives, from which its gradient follows.
"""

import triton
import triton.language as tl

from maxsum.torch.fused.semiring import FORBIDDEN, or_zero, power
from maxsum.torch.graphs import call

# What an edge has: a table, or the power of a distance, which for Potts is 0.
TABLE, POTTS = tl.constexpr(call.TABLES), tl.constexpr(call.POTTS)


@triton.jit
def pair_scores(
    edge: tl.tuple, a: tl.tensor, b: tl.tensor, KIND: tl.constexpr, WIDTH: tl.constexpr
) -> tl.tensor:
    """Of the sender's label a with the labels b. `edge` is as in `message`."""
    if KIND == TABLE:
        Table, has_edge = edge
        scores = tl.load(Table + a * WIDTH + b, has_edge & (b < WIDTH), 0.0)
    else:
        weight, limit = edge
        scores = weight.to(tl.float64) * _unit_scores(a, b, limit, KIND)
    return scores


@triton.jit
def _unit_scores(a: tl.tensor, b: tl.tensor, limit: tl.tensor, KIND: tl.constexpr) -> tl.tensor:
    distance = tl.abs(a - b).to(limit.dtype)
    return -tl.minimum(distance * distance if KIND == 2 else distance, limit)


@triton.jit
def message(
    Sent: tl.tensor,
    has_edge: tl.tensor,
    edge: tl.tuple,
    b: tl.tensor,
    temperature: tl.tensor,
    is_wide: tl.tensor,
    KIND: tl.constexpr,
    k: tl.constexpr,
    WIDTH: tl.constexpr,
) -> tl.tensor:
    """τ log Σ_a exp((g(a, b) + Sent[a]) / τ), and the mean unit score.

    `edge` is a table with a row for each label that sends, and `has_edge`. For a distance it is
    the weight and the limit.
    """
    if KIND == POTTS:
        sent = tl.load(Sent + b, has_edge & (b < WIDTH), FORBIDDEN)
        found, means = _potts(sent, b, edge[0], temperature)
    elif temperature is None or temperature.dtype == tl.float64 or is_wide:
        found, means = _by_rows(Sent, has_edge, edge, b, temperature, tl.float64, KIND, k, WIDTH)
    else:
        found, means = _by_rows(Sent, has_edge, edge, b, temperature, tl.float32, KIND, k, WIDTH)
    return found, means


@triton.jit
def _potts(sent: tl.tensor, b: tl.tensor, weight: tl.tensor, temperature: tl.tensor) -> tl.tensor:
    """In O(k), for a weight of either sign. The best label is kept apart from the others, since a
    sum that it dominates would lose them."""
    top, best = tl.max(sent, 2, return_indices=True, keep_dims=True)
    others = tl.where(b == best, FORBIDDEN, sent)
    second = tl.max(others, 2, keep_dims=True)
    moved = tl.where(b == best, second, top) - weight
    if temperature is None:
        found, means = tl.maximum(sent, moved), 0.0
    else:
        REAL: tl.constexpr = temperature.dtype
        powers = power((others - or_zero(second)).to(REAL), temperature)
        rest = tl.sum(powers, 2, keep_dims=True)
        ratio = power((second - or_zero(top)).to(REAL), temperature)
        count = tl.where(b == best, rest, 1 + ratio * (rest - powers))
        found = tl.maximum(sent, moved)
        lead = (sent - or_zero(moved)).to(REAL)
        lesser, stays = power(-tl.abs(lead), temperature), sent > moved
        moves = tl.where(stays, count * lesser, count)
        total = moves + tl.where(stays, 1.0, lesser)
        found, means = found + temperature * tl.log(total), -moves / total
    return found, means


@triton.jit
def _by_rows(
    Sent: tl.tensor,
    has_edge: tl.tensor,
    edge: tl.tuple,
    b: tl.tensor,
    temperature: tl.tensor,
    TYPE: tl.constexpr,
    KIND: tl.constexpr,
    k: tl.constexpr,
    WIDTH: tl.constexpr,
) -> tl.tensor:
    """In O(k²), one sending label at a time, so that threads have nothing to exchange."""
    UNROLLED: tl.constexpr = k if k <= 32 and TYPE == tl.float32 else 4
    top = tl.full((has_edge + b).shape, FORBIDDEN, TYPE)
    for a in tl.range(k, loop_unroll_factor=UNROLLED):
        top = tl.maximum(top, _terms(Sent, has_edge, edge, a, b, TYPE, KIND, WIDTH)[0])
    found, means = top.to(tl.float64), 0.0
    if temperature is not None:
        REAL: tl.constexpr = temperature.dtype
        top, total, means = or_zero(top), tl.zeros(top.shape, REAL), tl.zeros(top.shape, REAL)
        for a in tl.range(k, loop_unroll_factor=UNROLLED):
            terms, units = _terms(Sent, has_edge, edge, a, b, TYPE, KIND, WIDTH)
            powers = power((terms - top).to(REAL), temperature)
            total += powers
            if KIND != TABLE:
                means += powers * units.to(REAL)
        total = tl.maximum(total, 1.0)
        found, means = found + temperature * tl.log(total), means / total
    return found, means


@triton.jit
def _terms(
    Sent: tl.tensor,
    has_edge: tl.tensor,
    edge: tl.tuple,
    a: tl.tensor,
    b: tl.tensor,
    TYPE: tl.constexpr,
    KIND: tl.constexpr,
    WIDTH: tl.constexpr,
) -> tl.tensor:
    sent = tl.load(Sent + a, has_edge, 0.0).to(TYPE)
    if KIND == TABLE:
        units = pair_scores(edge, a, b, KIND, WIDTH)
        terms = sent + units
    else:
        units = _unit_scores(a, b, edge[1].to(TYPE), KIND)
        terms = tl.fma(edge[0].to(TYPE), units, sent)
    return terms, units
