"""The chain layer's loss and decoding, in a few launches at any length."""

import torch
from torch import Tensor

from maxsum.torch.autograd import Evaluated
from maxsum.torch.fused import scans
from maxsum.torch.fused.faults import ASSERTING, conclude, raise_faults
from maxsum.torch.fused.scores import DeviceScores, Truth, launching, power_of_two, read_scores
from maxsum.torch.fused.tables import Sent, differentiate_tables, edges_in_a_part

# The most labels whose table a program holds. Of a larger one it takes so many entries at a time.
_MOST_HELD, _BLOCK = 128, 16384


def evaluate(
    emissions: Tensor,
    table: Tensor,
    mask: Tensor | None,
    truth: Truth | None,
    smoothing: float,
    is_summed: bool,
    scale: float,
) -> Evaluated:
    """The losses, or without `truth` log Z, and both gradients, all times `scale`."""
    (size, n, k), temperature = emissions.shape, smoothing or 1.0
    with launching(emissions):
        scores = read_scores(emissions, table, mask, truth, temperature)
        if not smoothing:
            # Where each side has only its best labelling, the smoothed loss is the hinge.
            scores.hold_to(_best_labels(scores)[0])
        vectors, norms, bounds = _scan(scores, temperature, None)
        if scores.tops is not None:
            bounds += scores.tops.sum(1)
        (sides, _, _, width), span = scores.nodes.shape, edges_in_a_part(size, n, k)
        K, n_spans = power_of_two(width), -(-n // span)
        shapes = () if is_summed else (size,), (size, n, k), (size, n_spans, k + 2, k)
        losses, d_emissions, parts = map(scores.edges.new_empty, shapes)
        scans.differentiate_nodes[(size * n_spans,)](
            *(scores.nodes, scores.is_real, vectors, norms, d_emissions, parts),
            *(bounds, scores.flags, losses),
            *(size, n, span, temperature, scale, is_summed),
            *(sides, k, width, K, max(256 // K, 4)),
            num_warps=min(max(K // 32, 4), 16),
            **ASSERTING,
        )
        raise_faults(scores.flags, k)
        # The edge into a position has the forward vector before it, and its own backward one.
        sent = Sent(vectors, first=-1, second=sides * size * n, step=1)
        differentiate_tables(scores, sent, norms, temperature, parts, span, scale=scale)
    return losses, d_emissions, parts.sum((0, 1) if is_summed else 1)


def decode(emissions: Tensor, table: Tensor, mask: Tensor | None) -> Tensor:
    with launching(emissions):
        scores = read_scores(emissions, table, mask, None, 1.0)
        labels, best = _best_labels(scores)
        conclude(best, scores.flags, scores.k, best.dtype, True)
    return labels[0]


def _best_labels(scores: DeviceScores) -> tuple[Tensor, Tensor]:
    labels = scores.nodes.new_empty(scores.nodes.shape[:3], dtype=torch.int64)
    return labels, _scan(scores, 0.0, labels)[2]


def _scan(
    scores: DeviceScores, smoothing: float, labels: Tensor | None
) -> tuple[Tensor, Tensor, Tensor]:
    (sides, size, n, width), n_ways = scores.nodes.shape, 2 if labels is None else 1
    shapes = (n_ways, sides, size, n, width), (n_ways, sides, size, n), (sides, size)
    vectors, norms, bounds = map(scores.nodes.new_empty, shapes)
    K = power_of_two(width)
    block = K if K <= _MOST_HELD else max(_BLOCK // K, 1)
    scans.scan[(sides * size, n_ways)](
        scores.nodes,
        scores.is_real,
        scores.edges,
        scores.flags,
        vectors,
        norms,
        bounds,
        labels,
        size,
        n,
        smoothing,
        scores.k,
        width,
        K,
        block,
        num_warps=min(max(K * K // 256, 1) if block == K else K // 64, 16),
    )
    return vectors, norms, bounds
