"""One launch that checks a network's scores, and lays them out for the other kernels."""

from contextlib import AbstractContextManager
from typing import NamedTuple

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from maxsum.torch import semiring
from maxsum.torch.fused import faults
from maxsum.torch.fused.faults import note
from maxsum.torch.fused.semiring import FORBIDDEN, or_zero
from maxsum.torch.tensors import working_type

# Up to so many times the temperature, singles keep a probability's first four digits.
WIDEST = 1024.0
_BLOCK, _LEAST_SCORE = tl.constexpr(1024), tl.constexpr(semiring.LEAST_SCORE)


class Truth(NamedTuple):
    labels: Tensor  # (batch, n), or a boolean (batch, n, k) of sets
    margin: float
    node_weight: Tensor | None = None
    class_weight: Tensor | None = None


class DeviceScores(NamedTuple):
    """With labels there are two sides: the free one has the margin, and the other is held to them.

    Attributes:
        nodes: (sides, batch, n, width), less each node's maximum.
        tops: Those maxima, if there is one side. Between two they cancel.
        edges: A weight for each given one. Or, for each table, (2, k, width): it, and then its
            transpose. A chain has a further row in each, of its start and its end scores.
        flags: See `faults`.
    """

    nodes: Tensor
    tops: Tensor | None
    is_real: Tensor
    edges: Tensor
    flags: Tensor
    k: int

    def hold_to(self, labels: Tensor) -> None:
        """Forbid all but these labels, (sides, batch, n)."""
        numbers = torch.arange(self.nodes.shape[3], device=labels.device)
        self.nodes.masked_fill_(labels[..., None] != numbers, -torch.inf)


def power_of_two(least: int) -> int:
    return 1 << max(least - 1, 0).bit_length()


def launching(scores: Tensor) -> AbstractContextManager[object]:
    """Triton launches on the current device. Its interpreter is NumPy, which warns of log 0."""
    return torch.cuda.device(scores.get_device()) if scores.is_cuda else np.errstate(all="ignore")


def read_scores(
    unary: Tensor,
    pairwise: Tensor,
    mask: Tensor | None,
    truth: Truth | None,
    temperature: float,
    is_used: Tensor | None = None,
    largest_penalty: float | None = None,
) -> DeviceScores:
    """`pairwise` has weights if there is a `largest_penalty`, and else tables, or a chain's one.

    `mask` is boolean. `is_used` says which weights or tables belong to some real edge.
    """
    (size, n, k), dtype = unary.shape, working_type(unary, pairwise)
    # Four singles are one load.
    width, is_chain = k + -k % 4, largest_penalty is None and pairwise.shape[-2] > k
    rows = 0 if largest_penalty is not None else k + is_chain
    shape = (*pairwise.shape[:-2], 2, rows, width) if rows else pairwise.shape
    scores = DeviceScores(
        unary.new_empty((2 if truth else 1, size, n, width), dtype=torch.float64),
        None if truth else unary.new_empty((size, n), dtype=torch.float64),
        unary.new_empty((size, n), dtype=torch.int8),
        unary.new_empty(shape, dtype=dtype),
        unary.new_zeros(faults.N_FLAGS, dtype=torch.int32),
        k,
    )
    labels, margin, node_weight, class_weight = truth or (None, 0.0, None, None)
    has_sets, K = labels is not None and labels.ndim == 3, power_of_two(width)
    given = unary, mask, labels, node_weight, class_weight, pairwise, is_used
    N, n_entries = max(_BLOCK.value // K, 1), scores.edges.numel()
    _read[(-(-size * n // N) + -(-n_entries // _BLOCK.value),)](
        *[own if own is None else _beside(own, unary) for own in given],
        *scores[:5],
        size * n,
        n_entries,
        margin,
        WIDEST * temperature,
        largest_penalty or 1.0,
        has_sets,
        rows,
        k,
        width,
        K,
        N,
    )
    return scores


def _beside(values: Tensor, unary: Tensor) -> Tensor:
    return (values if values.device == unary.device else values.to(unary.device)).contiguous()


@triton.jit(do_not_specialize=["n_nodes", "n_entries"])
def _read(
    Unary: tl.tensor,
    Mask: tl.tensor,
    Labels: tl.tensor,
    NodeWeight: tl.tensor,
    ClassWeight: tl.tensor,
    Pairwise: tl.tensor,
    Used: tl.tensor,
    Nodes: tl.tensor,
    Tops: tl.tensor,
    Real: tl.tensor,
    Edges: tl.tensor,
    Flags: tl.tensor,
    n_nodes: tl.int64,
    n_entries: tl.int64,
    margin: tl.float64,
    widest: tl.float32,
    largest_penalty: tl.float32,
    HAS_SETS: tl.constexpr,
    ROWS: tl.constexpr,
    k: tl.constexpr,
    WIDTH: tl.constexpr,
    K: tl.constexpr,
    N: tl.constexpr,
) -> None:
    """The first programs take N nodes each, and the rest a block of the edges' scores."""
    program, n_programs = tl.program_id(0).to(tl.int64), (n_nodes + N - 1) // N
    if program >= n_programs:
        entry = (program - n_programs) * _BLOCK + tl.arange(0, _BLOCK)
        limit = widest / largest_penalty
        _read_edges(Pairwise, Used, Edges, Flags, entry, entry < n_entries, limit, ROWS, k, WIDTH)
    else:
        v, a = program * N + tl.arange(0, N)[:, None], tl.arange(0, K)[None, :]
        exists = v < n_nodes
        is_real = exists if Mask is None else tl.load(Mask + v, exists, 0) != 0
        given = tl.load(Unary + v * k + a, is_real & (a < k), 0.0).to(tl.float64)
        scores = tl.where(a < k, _checked(given, Flags, faults.NODES), FORBIDDEN)
        top = or_zero(tl.max(scores, 1, keep_dims=True))
        scores -= top
        note(Flags, faults.WIDE, (scores < -widest) & (scores > FORBIDDEN))
        if Tops is not None:
            tl.store(Tops + v, top, exists)
        tl.store(Real + v, is_real, exists)
        Own, is_stored = Nodes + v * WIDTH + a, exists & (a < WIDTH)
        if Labels is not None:
            is_allowed = _allowed(Labels, Flags, v, a, is_real, HAS_SETS, k)
            tl.store(Own + n_nodes * WIDTH, tl.where(is_allowed, scores, FORBIDDEN), is_stored)
            cost = tl.full([N, 1], margin, tl.float64)
            if NodeWeight is not None:
                weight = tl.load(NodeWeight + v, is_real, 0).to(tl.float64)
                note(Flags, faults.WEIGHTS, ~((weight >= 0) & (weight < -FORBIDDEN)))
                cost *= weight
            if ClassWeight is not None:
                weights = tl.where(is_allowed, tl.load(ClassWeight + a, a < k).to(tl.float64), 0.0)
                count = tl.sum(is_allowed.to(tl.int32), 1, keep_dims=True)
                cost *= tl.sum(weights, 1, keep_dims=True) / tl.maximum(count, 1)
            note(Flags, faults.WIDE, cost > widest)
            scores += tl.where(is_allowed, 0.0, cost)
        tl.store(Own, scores, is_stored)


@triton.jit
def _checked(scores: tl.tensor, Flags: tl.tensor, fault: tl.constexpr) -> tl.tensor:
    is_fit = scores < -FORBIDDEN
    note(Flags, fault, ~is_fit)
    return tl.where(is_fit, tl.where(scores > _LEAST_SCORE, scores, FORBIDDEN), 0.0)


@triton.jit
def _allowed(
    Labels: tl.tensor,
    Flags: tl.tensor,
    v: tl.tensor,
    a: tl.tensor,
    is_real: tl.tensor,
    HAS_SETS: tl.constexpr,
    k: tl.constexpr,
) -> tl.tensor:
    if HAS_SETS:
        is_allowed = tl.load(Labels + v * k + a, is_real & (a < k), 0) != 0
    else:
        label = tl.load(Labels + v, is_real, 0).to(tl.float64)
        is_allowed = ((label == a) | (label == -1) | (label == -100)) & (a < k)
    is_empty = tl.max(is_allowed.to(tl.int32), 1, keep_dims=True) == 0
    note(Flags, faults.SETS if HAS_SETS else faults.LABELS, is_empty & is_real)
    return is_allowed


@triton.jit
def _read_edges(
    Pairwise: tl.tensor,
    Used: tl.tensor,
    Edges: tl.tensor,
    Flags: tl.tensor,
    entry: tl.tensor,
    exists: tl.tensor,
    widest: tl.tensor,
    ROWS: tl.constexpr,
    k: tl.constexpr,
    WIDTH: tl.constexpr,
) -> None:
    owner, source, is_read = entry, entry, exists
    if ROWS:
        b, a, side = entry % WIDTH, entry // WIDTH % ROWS, entry // (WIDTH * ROWS) % 2
        owner, is_read = entry // (2 * WIDTH * ROWS), exists & (b < k)
        in_table = tl.where(side == 0, a * k + b, b * k + a)
        source = owner * (k * k) + tl.where(a < k, in_table, (k + side) * k + b)
    if Used is not None:
        is_read &= tl.load(Used + owner, exists, 0) != 0
    given = tl.load(Pairwise + source, is_read, 0.0).to(Edges.dtype.element_ty)
    if ROWS:
        scores = _checked(given, Flags, faults.PAIRS)
        note(Flags, faults.BANS, scores == FORBIDDEN)
    else:
        is_fit = tl.abs(given) < -FORBIDDEN
        note(Flags, faults.PAIRS, ~is_fit)
        scores = tl.where(is_fit, given, 0.0)
    note(Flags, faults.WIDE, (tl.abs(scores) > widest) & (scores > FORBIDDEN))
    tl.store(Edges + entry, scores, exists)
