"""Maxima and soft maxima that stay finite, so that no gradient is NaN."""

from torch import Tensor

# Stands in for -inf. Singles can add up a hundred million of it.
FORBIDDEN = -1e30
# Anything lower counts as forbidden.
LEAST_SCORE = FORBIDDEN / 1e4


def finite(scores: Tensor) -> Tensor:
    return scores.clamp(min=FORBIDDEN)


def is_allowed(scores: Tensor) -> Tensor:
    return scores > LEAST_SCORE


def soft_max(scores: Tensor, dim: int) -> Tensor:
    """Unlike that of `logsumexp`, its gradient adds up to 1 however large the scores are."""
    top = scores.detach().amax(dim, keepdim=True)
    return top.squeeze(dim) + (scores - top).exp().sum(dim).log()


def hard_max(scores: Tensor, dim: int) -> Tensor:
    return scores.amax(dim)
