"""The gradient in the tables: the free side's edge marginals, less the held side's.

An edge's marginals are exp((first[a] + table[a, b] + second[b] − top) / τ), where `first` and
`second` are what its two ends send. Where edges share a table, their sum comes in parts, which the
caller adds in a fixed order. Atomic additions would not repeat exactly.
"""

from typing import NamedTuple

import triton
import triton.language as tl
from torch import Tensor

from maxsum.torch.fused.faults import WIDE
from maxsum.torch.fused.scores import DeviceScores, power_of_two
from maxsum.torch.fused.semiring import FORBIDDEN, or_zero, power

# Enough programs to fill a large GPU, and the side of the block that each adds up.
_PROGRAMS, _BLOCK = 4096, 32


class Sent(NamedTuple):
    """The ends of edge e send vectors `first` + e × `step` and `second` + e × `step`."""

    vectors: Tensor
    first: int
    second: int
    step: int


def edges_in_a_part(size: int, m: int, k: int) -> int:
    """With many labels the parts are long, or they would take more memory than the scores."""
    n_blocks = -(-k // _BLOCK)
    return max(size * m * n_blocks**2 // _PROGRAMS, k * n_blocks // 16, 4)


def differentiate_tables(
    scores: DeviceScores,
    sent: Sent,
    tops: Tensor,
    temperature: Tensor | float,
    parts: Tensor,
    n_edges: int,
    strides: tuple[int, int] = (0, 0),
    scale: float = 1.0,
) -> None:
    """Fill in the first k rows of `parts`, (batch or 1, parts, rows, k), each over `n_edges` edges.

    Args:
        tops: Begins with (sides, batch, m): each edge's soft maximum, or +inf if it is not real.
        temperature: One, or one for each example.
        strides: From one example's tables to the next's, and from one edge's to the next's.
        scale: A factor on the gradient.
    """
    (sides, size, _, width), k = scores.nodes.shape, scores.k
    block, is_one = min(power_of_two(width), _BLOCK), isinstance(temperature, float)
    n_blocks = -(-k // block)
    _differentiate[(parts.shape[0] * parts.shape[1], n_blocks, n_blocks)](
        scores.edges,
        scores.flags,
        *((None, temperature) if is_one else (temperature, 0.0)),
        scale,
        tops,
        parts,
        *sent,
        *(size, tops.shape[-1], *strides, size // parts.shape[0], n_edges),
        *(sides, parts.shape[2], k, width, block),
        num_warps=max(block * block // 512, 1),
    )


@triton.jit(
    do_not_specialize=[
        "first",
        "second",
        "size",
        "m",
        "by_example",
        "by_edge",
        "n_examples",
        "n_edges",
    ]
)
def _differentiate(
    Tables: tl.tensor,
    Flags: tl.tensor,
    Temperatures: tl.tensor,
    smoothing: tl.float64,
    scale: tl.float64,
    Tops: tl.tensor,
    Parts: tl.tensor,
    Vectors: tl.tensor,
    first: tl.int64,
    second: tl.int64,
    STEP: tl.constexpr,
    size: tl.int64,
    m: tl.int64,
    by_example: tl.int64,
    by_edge: tl.int64,
    n_examples: tl.tensor,
    n_edges: tl.tensor,
    SIDES: tl.constexpr,
    ROWS: tl.constexpr,
    k: tl.constexpr,
    WIDTH: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """A program adds up one block of one part."""
    REAL: tl.constexpr = Tables.dtype.element_ty
    program, n_parts = tl.program_id(0).to(tl.int64), (m + n_edges - 1) // n_edges
    first_example, first_edge = program // n_parts * n_examples, program % n_parts * n_edges
    a = (tl.program_id(1) * BLOCK + tl.arange(0, BLOCK))[:, None]
    b = tl.max_contiguous(tl.program_id(2) * BLOCK + tl.arange(0, BLOCK), 2)[None, :]
    Table = Tables + (first_example * by_example + first_edge * by_edge) * (2 * k * WIDTH)
    table = tl.load(Table + a * WIDTH + b, (a < k) & (b < WIDTH), 0.0)
    temperature, is_wide = tl.full([], smoothing, tl.float64).to(REAL), tl.load(Flags + WIDE) != 0
    step, pairs = 0, tl.zeros_like(table)
    while step < n_examples * tl.minimum(n_edges, m - first_edge):
        example, edge = first_example + step % n_examples, first_edge + step // n_examples
        if Temperatures is not None:
            temperature = tl.load(Temperatures + example)
        for side in tl.static_range(SIDES):
            at = (side * size + example) * m + edge
            # A chain's first position has no vector before it, and no edge to need one.
            left, right = tl.maximum(first + at * STEP, 0), second + at * STEP
            rows = tl.load(Vectors + left * WIDTH + a, a < k, FORBIDDEN)
            rows -= or_zero(tl.load(Tops + at))
            columns = tl.load(Vectors + right * WIDTH + b, b < WIDTH, FORBIDDEN)
            if is_wide:
                logs = (rows + table + columns).to(REAL)
            else:
                logs = rows.to(REAL) + table + columns.to(REAL)
            pairs += (1 - 2 * side) * power(logs, temperature)
        step += 1
    pairs *= tl.full([], scale, tl.float64).to(REAL)
    tl.store(Parts + (program * ROWS + a) * k + b, pairs, (a < k) & (b < k))
