"""Maxima and soft maxima inside a kernel. A forbidden score is -inf, and never becomes NaN."""

import triton
import triton.language as tl

FORBIDDEN = tl.constexpr(-float("inf"))


@triton.jit
def or_zero(top: tl.tensor) -> tl.tensor:
    """A maximum that is safe to subtract."""
    return tl.where(top > FORBIDDEN, top, 0.0)


@triton.jit
def soft_max(
    scores: tl.tensor, axis: tl.constexpr, temperature: tl.tensor, REAL: tl.constexpr
) -> tl.tensor:
    """τ log Σ exp(scores / τ), which keeps the axis. With no temperature, it is the maximum."""
    top = tl.max(scores, axis, keep_dims=True)
    if temperature is not None:
        powers = tl.exp((scores - or_zero(top)).to(REAL) * (1 / temperature))
        top += temperature * tl.log(tl.sum(powers, axis, keep_dims=True))
    return top


@triton.jit
def shares(
    scores: tl.tensor, axis: tl.constexpr, temperature: tl.tensor, REAL: tl.constexpr
) -> tl.tensor:
    """Each score's probability, and their soft maximum. If all are forbidden, all get 0."""
    top = tl.max(scores, axis, keep_dims=True)
    powers = tl.exp((scores - or_zero(top)).to(REAL) * (1 / temperature))
    total = tl.maximum(tl.sum(powers, axis, keep_dims=True), 1.0)
    return powers / total, top + temperature * tl.log(total)


@triton.jit
def pair_marginals(
    table: tl.tensor,
    first: tl.tensor,
    second: tl.tensor,
    temperature: tl.tensor,
    is_wide: tl.tensor,
) -> tl.tensor:
    """Of an edge whose ends add `first` and `second` to its table, if its soft maximum is 0."""
    REAL: tl.constexpr = table.dtype
    if is_wide:
        logs = (first[:, None] + table + second[None, :]).to(REAL)
    else:
        logs = first.to(REAL)[:, None] + table + second.to(REAL)[None, :]
    return tl.exp(logs * (1 / temperature))
