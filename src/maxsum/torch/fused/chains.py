"""The chain layer's loss and decoding, in a few launches at any length."""

import torch
from torch import Tensor

from maxsum.torch.fused import scans
from maxsum.torch.fused.faults import conclude
from maxsum.torch.fused.scores import Scores, Truth, launching, power_of_two, read_scores

# The most entries of a table that one program holds, and enough programs to fill a large GPU.
_MOST_ENTRIES, _PROGRAMS = 128 * 128, 2048


def evaluate(
    emissions: Tensor,
    table: Tensor,
    mask: Tensor | None,
    truth: Truth | None,
    smoothing: float,
    is_summed: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    """The losses, or without `truth` log Z, and both gradients."""
    with launching(emissions):
        scores = read_scores(emissions, table, mask, truth, smoothing or 1.0)
        if not smoothing:
            # Where each side has only its best labelling, the smoothed loss is the hinge.
            scores.hold_to(_best_labels(scores)[0])
        vectors, norms, bounds = _scan(scores, smoothing or 1.0, None)
        d_emissions, d_tables = _differentiate(scores, vectors, norms, smoothing or 1.0)
        if truth is None:
            bounds += scores.tops.sum(1)
        losses = conclude(bounds, scores.flags, scores.k, d_tables.dtype, is_summed, True)
    return losses, d_emissions, d_tables.sum((0, 1) if is_summed else 1)


def decode(emissions: Tensor, table: Tensor, mask: Tensor | None) -> Tensor:
    with launching(emissions):
        scores = read_scores(emissions, table, mask, None, 1.0)
        labels, best = _best_labels(scores)
        conclude(best, scores.flags, scores.k, best.dtype, True, False)
    return labels[0]


def _best_labels(scores: Scores) -> tuple[Tensor, Tensor]:
    labels = scores.nodes.new_empty(scores.nodes.shape[:3], dtype=torch.int64)
    return labels, _scan(scores, 0.0, labels)[2]


def _scan(scores: Scores, smoothing: float, labels: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
    (sides, size, n, width), n_ways = scores.nodes.shape, 2 if labels is None else 1
    shapes = (n_ways, sides, size, n, width), (n_ways, sides, size, n), (sides, size)
    vectors, norms, bounds = map(scores.nodes.new_empty, shapes)
    K = power_of_two(width)
    block = max(min(K, _MOST_ENTRIES // K), 1)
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
        num_warps=_scan_warps(K * block),
    )
    return vectors, norms, bounds


def _scan_warps(entries: int) -> int:
    return min(max(entries // 256, 1), 16)


def _differentiate(
    scores: Scores, vectors: Tensor, norms: Tensor, smoothing: float
) -> tuple[Tensor, Tensor]:
    """The table's gradient is in parts, (batch, parts, k + 2, k), to be added in a fixed order."""
    (sides, size, n, width), k = scores.nodes.shape, scores.k
    K = power_of_two(width)
    block = min(K, 64)
    n_blocks = -(-k // block)
    # With many labels the parts are long, or they would take more memory than the scans.
    span = max(n * size * n_blocks**2 // _PROGRAMS, k * n_blocks // 8, 2)
    n_spans = -(-n // span)
    d_emissions, d_tables = map(scores.edges.new_empty, [(size, n, k), (size, n_spans, k + 2, k)])
    scans.differentiate[(size * n_spans, n_blocks, n_blocks)](
        scores.nodes,
        scores.is_real,
        scores.edges,
        scores.flags,
        vectors,
        norms,
        d_emissions,
        d_tables,
        size,
        n,
        span,
        smoothing,
        sides,
        k,
        width,
        K,
        block,
        num_warps=1 if K <= 32 else 4,
    )
    return d_emissions, d_tables
