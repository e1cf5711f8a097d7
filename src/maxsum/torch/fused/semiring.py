"""Maxima and soft maxima inside a kernel. A forbidden score is -inf, and never becomes NaN."""

import triton
import triton.language as tl

FORBIDDEN = tl.constexpr(-float("inf"))


@triton.jit
def or_zero(top: tl.tensor) -> tl.tensor:
    """A maximum that is safe to subtract."""
    return tl.where(top > FORBIDDEN, top, 0.0)


@triton.jit
def power(scores: tl.tensor, temperature: tl.tensor) -> tl.tensor:
    """exp(scores / τ), as a power of two, which is one instruction."""
    return tl.exp2(scores * (1.4426950408889634 / temperature))


@triton.jit
def soft_max(
    scores: tl.tensor, axis: tl.constexpr, temperature: tl.tensor, REAL: tl.constexpr
) -> tl.tensor:
    """τ log Σ exp(scores / τ), which keeps the axis. With no temperature, it is the maximum."""
    top = tl.max(scores, axis, keep_dims=True)
    if temperature is not None:
        powers = power((scores - or_zero(top)).to(REAL), temperature)
        top += temperature * tl.log(tl.sum(powers, axis, keep_dims=True))
    return top


@triton.jit
def shares(
    scores: tl.tensor, axis: tl.constexpr, temperature: tl.tensor, REAL: tl.constexpr
) -> tl.tensor:
    """Each score's probability, and their soft maximum. If all are forbidden, all get 0."""
    top = tl.max(scores, axis, keep_dims=True)
    powers = power((scores - or_zero(top)).to(REAL), temperature)
    total = tl.maximum(tl.sum(powers, axis, keep_dims=True), 1.0)
    return powers / total, top + temperature * tl.log(total)
