"""Chains in plain PyTorch. Nothing here reads a value on the host.

`table` has the k rows of the transitions, then the start scores, and then the end scores. Each
position is a k × k *step*: the identity where it is masked, and made of the start scores at the
first real one. A chain is the product of its steps, in the semiring of `reduce`.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from maxsum.torch.semiring import FORBIDDEN, finite, hard_max, is_allowed, soft_max

Reduce = Callable[[Tensor, int], Tensor]
# Multiplying steps in pairs takes log n rounds in place of n, but k times the arithmetic.
_MOST_PAIRED_TERMS = 1 << 28


def steps_of(emissions: Tensor, table: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """Also returns the scores of ending. `table` has a batch axis, which may be 1."""
    k, table = emissions.shape[2], finite(table)
    is_first = (mask.long().cumsum(1) == 1)[..., None, None]
    scores = finite(torch.where(mask[..., None], emissions, 0.0))[:, :, None]
    steps = torch.where(is_first, table[:, None, k : k + 1], table[:, None, :k]) + scores
    labels = torch.arange(k, device=steps.device)
    identity = (labels[:, None] != labels).to(steps.dtype) * FORBIDDEN
    ends = table[:, k + 1] * (mask.long().sum(1, keepdim=True) > 0)
    return torch.where(mask[..., None, None], steps, identity), ends


def origin(ends: Tensor) -> Tensor:
    """Before the first position, a chain is in one state."""
    return (
        torch.zeros_like(ends) + (torch.arange(ends.shape[1], device=ends.device) > 0) * FORBIDDEN
    )


def is_paired(steps: Tensor) -> bool:
    """Of the steps, or of their emissions."""
    size, n, k = steps.shape[:3]
    return not steps.is_cpu and size * n * k**3 <= _MOST_PAIRED_TERMS


def _paired(steps: Tensor, reduce: Reduce) -> Tensor:
    return reduce(steps[:, :-1:2, :, :, None] + steps[:, 1::2, None], 3)


def prefixes(first: Tensor, steps: Tensor, reduce: Reduce) -> Tensor:
    """(batch, n + 1, k): `first`, and then its product with ever more steps."""
    n = steps.shape[1]
    if n < 3 or not is_paired(steps):
        found = [first]
        for step in steps.unbind(1):
            found.append(reduce(found[-1][:, :, None] + step, 1))
        return torch.stack(found, 1)
    even = prefixes(first, _paired(steps, reduce), reduce)
    odd = reduce(even[:, : (n + 1) // 2, :, None] + steps[:, ::2], 2)
    both = torch.stack([even[:, : odd.shape[1]], odd], 2).flatten(1, 2)
    return torch.cat([both, even[:, odd.shape[1] :]], 1)


def suffixes(steps: Tensor, ends: Tensor) -> Tensor:
    return prefixes(ends, steps.flip(1).mT, soft_max).flip(1)


def total(steps: Tensor, ends: Tensor, reduce: Reduce) -> Tensor:
    while (n := steps.shape[1]) > 2 and is_paired(steps):
        steps = torch.cat([_paired(steps, reduce), steps[:, n - n % 2 :]], 1)
    return reduce(prefixes(origin(ends), steps, reduce)[:, -1] + ends, 1)


def marginals(emissions: Tensor, table: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """Also returns log Z."""
    steps, ends = steps_of(emissions, table, mask)
    beliefs = prefixes(origin(ends), steps, soft_max) + suffixes(steps, ends)
    return beliefs[:, 1:].softmax(2) * mask[..., None], beliefs[:, 0, 0]


def losses(
    emissions: Tensor,
    table: Tensor,
    mask: Tensor,
    allowed: Tensor,
    costs: Tensor,
    smoothing: float,
) -> tuple[Tensor, Tensor]:
    """The soft maximum with `costs` on the labels that are not allowed, and that without them."""
    both = torch.cat(
        [emissions + costs[..., None] * ~allowed, torch.where(allowed, emissions, FORBIDDEN)]
    )
    tables, scale = table.expand(len(mask), -1, -1).repeat(2, 1, 1), smoothing or 1.0
    steps, ends = steps_of(finite(both) / scale, finite(tables) / scale, mask.repeat(2, 1))
    free, held = (scale * total(steps, ends, soft_max if smoothing else hard_max)).chunk(2)
    return free, held


def weighted_losses(
    emissions: Tensor, table: Tensor, mask: Tensor, allowed: Tensor, weights: Tensor
) -> tuple[Tensor, Tensor]:
    """−Σ_t weight_t × log p(y_t | the labels before), and the log-score of all the labels."""
    steps, ends = steps_of(emissions, table, mask)
    held = steps_of(torch.where(allowed, emissions, FORBIDDEN), table, mask)[0]
    logs = soft_max(prefixes(origin(ends), held, soft_max) + suffixes(steps, ends), 2)
    return (weights * (logs[:, :-1] - logs[:, 1:]) * mask).sum(1), logs[:, -1]


def _followed(pointers: Tensor, last: Tensor) -> Tensor:
    """`pointers[:, t, b]` is the state before state b at position t. By pointer doubling."""
    n, width = pointers.shape[1:]
    stay = torch.arange(width, device=last.device).expand(len(last), n, width)
    jumps, reach = torch.cat([pointers[:, 1:], stay[:, :1]], 1), 1
    while reach < n:
        jumps = jumps.gather(2, torch.cat([jumps[:, reach:], stay[:, :reach]], 1))
        reach *= 2
    return jumps.gather(2, last[:, None].expand(-1, n, -1))


def viterbi(steps: Tensor, ends: Tensor) -> tuple[Tensor, Tensor]:
    """The best labels and their score."""
    best = prefixes(origin(ends), steps, hard_max)
    score, last = (best[:, -1] + ends).max(1, keepdim=True)
    return _followed((best[:, :-1, :, None] + steps).argmax(2), last)[..., 0], score[:, 0]


def ranked(steps: Tensor, ends: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """By the list Viterbi algorithm, whose states are a label and a rank."""
    best = torch.nn.functional.pad(origin(ends)[..., None], (0, count - 1), value=FORBIDDEN)
    pointers = []
    for step in steps.unbind(1):
        best, before = (best[:, None] + step.mT[..., None]).flatten(2).topk(count, 2)
        pointers.append(before.flatten(1))
    scores, last = (best + ends[..., None]).flatten(1).topk(count, 1)
    labels = _followed(torch.stack(pointers, 1), last).mT // count
    is_found = is_allowed(scores)
    return torch.where(is_found[..., None], labels, -1), torch.where(is_found, scores, -torch.inf)


def sampled(
    steps: Tensor, ends: Tensor, count: int, generator: torch.Generator | None
) -> tuple[Tensor, Tensor]:
    """Backwards, each label given the next. Also returns log Z."""
    before, k = prefixes(origin(ends), steps, soft_max), ends.shape[1]

    def drawn(scores: Tensor) -> Tensor:
        noise = torch.empty((len(ends), count, k), dtype=ends.dtype, device=ends.device)
        logs = (
            scores.log_softmax(2) - noise.exponential_(generator=generator).clamp(min=1e-30).log()
        )
        return logs.argmax(2)

    labels = [drawn((before[:, -1] + ends)[:, None])]
    for t in range(steps.shape[1] - 1, 0, -1):
        into = steps[:, t].mT.gather(1, labels[-1][..., None].expand(-1, -1, k))
        labels.append(drawn(before[:, t, None] + into))
    return torch.stack(labels[::-1], 2), soft_max(before[:, -1] + ends, 1)
