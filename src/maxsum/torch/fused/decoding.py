"""The best labels on any graph, by TRW-S on the device, and what that leaves open."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from maxsum.core.arrays import Flags, Floats
from maxsum.torch.backends import is_captured
from maxsum.torch.fused import faults
from maxsum.torch.fused.graphs import Sweeps
from maxsum.torch.fused.masks import real_edges
from maxsum.torch.fused.plan import Plan
from maxsum.torch.fused.scores import launching
from maxsum.torch.graphs.call import LossCall, penalty

# A gap of this share of the score is the rounding of doubles. Beside a huge penalty that every
# labelling pays, rounding could hide a better labelling, so nothing is proved there.
_ROUNDING, _MOST_ROUNDING = 2.0**-46, 1e-6
# Sweeps go on while the later half of them has closed a tenth of some gap.
_LEAST_SWEEPS, _PROGRESS, _CAPTURED_SWEEPS = 6, 0.9, 10


class Decoded(NamedTuple):
    labels: Tensor
    gaps: Floats  # by how much each example's optimum may be better; 0 if proved, inf if unknown
    is_open: Flags  # whether its gap is more than the share that was asked for


def decode(call: LossCall, plan: Plan, share: float, most_sweeps: int) -> Decoded:
    """Sweep until each gap is at most `share` of the labelling's cost, or has stopped closing.

    The cost is how far the score lies below the sum of every node's and every edge's maximum. Only
    the gaps go to the host. An example with a fault stays open, so that the solver names it.
    """
    with launching(call.unary):
        sweeps = Sweeps(call, plan)
        scores, history = sweeps.scores, []
        if is_captured(call.unary):
            labels, bound, _ = sweeps.maximise(_CAPTURED_SWEEPS if plan.has_cycles else 1)
            faults.conclude(bound, scores.flags, scores.k, bound.dtype, True)
            gaps = np.full(len(call.unary), np.inf if plan.has_cycles else 0.0)
            return Decoded(labels[0], gaps, np.zeros(len(gaps), bool))
        best, bound, top = (own[0] for own in sweeps.maximise(1))
        ceiling = (
            _edge_maxima(call, plan, sweeps) if share and plan.has_cycles else torch.zeros_like(top)
        )
        is_sound = ~scores.flags[: faults.WIDE.value].any()
        while True:
            slack = torch.where(is_sound & (top > -torch.inf), bound - top, torch.inf)
            gaps, score, cost = torch.stack([slack, top, ceiling - top]).cpu().numpy()
            is_found = gaps < np.inf
            rounding = np.where(is_found, _ROUNDING * abs(score), 0.0) * plan.has_cycles
            is_proved = (gaps <= rounding) & (rounding <= _MOST_ROUNDING)
            gaps = np.where(is_proved, 0.0, np.maximum(gaps, rounding))
            is_open = gaps > share * np.where(is_found, cost, 0.0).clip(min=0)
            history.append(gaps)
            is_closing = gaps < _PROGRESS * history[len(history) // 2 - 1]
            is_closing |= len(history) < _LEAST_SWEEPS
            goes_on = plan.has_cycles and len(history) < most_sweeps
            if not (goes_on and (is_open & is_closing).any()):
                return Decoded(best, gaps, is_open)
            labels, bound, found = (own[0] for own in sweeps.maximise(1))
            best, top = torch.where((found > top)[:, None], labels, best), top.maximum(found)


def _edge_maxima(call: LossCall, plan: Plan, sweeps: Sweeps) -> Tensor:
    edges, distances = sweeps.scores.edges, penalty(call)
    if distances is None:
        tops = edges[..., 0, :, : sweeps.scores.k].amax((2, 3))
    else:
        tops = (-edges * distances.profile[-1]).clamp(min=0)
    return torch.where(real_edges(plan, sweeps.mask, len(call.unary)), tops, 0.0).sum(
        1, dtype=torch.float64
    )
