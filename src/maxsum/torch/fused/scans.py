"""The kernels for chains: a program walks one chain one way, with its table in registers.

A scan leaves a vector at each position: the message that reached it, plus its own scores, less a
*norm* that keeps the numbers small. A masked position repeats the vector before it. The first real
position has a norm of +inf, since no edge leads there.
"""

import triton
import triton.language as tl

from maxsum.torch.fused.faults import WIDE
from maxsum.torch.fused.semiring import FORBIDDEN, or_zero, pair_marginals, shares, soft_max


@triton.jit(do_not_specialize=["size", "n"])
def scan(
    Nodes: tl.tensor,
    Real: tl.tensor,
    Tables: tl.tensor,
    Flags: tl.tensor,
    Vectors: tl.tensor,
    Norms: tl.tensor,
    Bounds: tl.tensor,
    Labels: tl.tensor,
    size: tl.tensor,
    n: tl.tensor,
    smoothing: tl.float64,
    k: tl.constexpr,
    WIDTH: tl.constexpr,
    K: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """Forward-backward, on a grid of (sides × batch, 2). Given `Labels`, the Viterbi algorithm."""
    REAL: tl.constexpr = Tables.dtype.element_ty
    row, way = tl.program_id(0).to(tl.int64), tl.program_id(1)
    own = way * tl.num_programs(0) + row
    Nodes, Real, Vectors = Nodes + row * n * WIDTH, Real + row % size * n, Vectors + own * n * WIDTH
    given = Nodes, Real, Tables, Vectors, Norms + own * n, way, n
    if Labels is not None:
        bound = _walk(given, None, tl.float64, k, WIDTH, K, BLOCK)
        tl.debug_barrier()
        _trace_back(Vectors, Real, Tables, Labels + row * n, n, k, WIDTH, K)
    else:
        temperature = tl.full([], smoothing, tl.float64).to(REAL)
        if REAL != tl.float64 and tl.load(Flags + WIDE) == 0:
            bound = _walk(given, temperature, REAL, k, WIDTH, K, BLOCK)
        else:
            bound = _walk(given, temperature, tl.float64, k, WIDTH, K, BLOCK)
    tl.store(Bounds + row, bound, way == 0)


@triton.jit
def _walk(
    given: tl.tuple,
    temperature: tl.tensor,
    TYPE: tl.constexpr,
    k: tl.constexpr,
    WIDTH: tl.constexpr,
    K: tl.constexpr,
    BLOCK: tl.constexpr,
) -> tl.tensor:
    """Returns the chain's soft maximum. A table of more than BLOCK rows is read at every step."""
    Nodes, Real, Tables, Vectors, Norms, way, n = given
    REAL: tl.constexpr = Tables.dtype.element_ty
    a, b, stride = tl.arange(0, K), tl.arange(0, BLOCK), 1 - 2 * way
    # It has a row for each label that receives.
    Table, is_label = Tables + (1 - way) * (k + 1) * WIDTH, a < WIDTH
    Rows = Table + b[:, None] * WIDTH + a[None, :]
    if BLOCK == K:
        table = tl.load(Rows, (b < k)[:, None] & is_label[None, :], 0.0).to(TYPE)
    starts = tl.load(Tables + (way * (k + 1) + k) * WIDTH + a, is_label, 0.0).to(TYPE)
    vector, total = tl.full([K], FORBIDDEN, TYPE), tl.zeros([], tl.float64)
    t, left, n_real = (way * (n - 1)).to(tl.int64), n, 0
    coming, is_coming = tl.load(Nodes + t * WIDTH + a, is_label, FORBIDDEN), tl.load(Real + t)
    while left > 0:
        # Loads run a step ahead, and the norm a step behind, so that no message waits for either.
        scores, is_real = coming.to(TYPE), is_coming != 0
        coming = tl.load(Nodes + (t + stride) * WIDTH + a, is_label & (left > 1), FORBIDDEN)
        is_coming = tl.load(Real + t + stride, left > 1, 0)
        norm = or_zero(tl.max(vector))
        if BLOCK == K:
            message = tl.reshape(soft_max(table + vector[None, :], 1, temperature, REAL), [K])
        else:
            for first in range(0, k, BLOCK):
                is_row = (first + b < k)[:, None]
                table = tl.load(Rows + first * WIDTH, is_row & is_label[None, :], 0.0)
                part = soft_max(table + vector[None, :], 1, temperature, REAL)
                tl.store(Vectors + t * WIDTH + first + b[:, None], part, is_row)
            tl.debug_barrier()
            message = tl.load(Vectors + t * WIDTH + a, a < k, 0.0).to(TYPE)
            tl.debug_barrier()
        vector = tl.where(is_real, tl.where(n_real > 0, message - norm, starts) + scores, vector)
        total += tl.where(is_real, norm, 0.0)
        tl.store(Vectors + t * WIDTH + a, vector, is_label)
        tl.store(Norms + t, tl.where(n_real > 0, norm, -FORBIDDEN))
        t, left, n_real = t + stride, left - 1, n_real + is_real.to(tl.int32)
    ends = tl.load(Table + k * WIDTH + a, is_label, 0.0)
    return tl.where(n_real > 0, total + tl.sum(soft_max(vector + ends, 0, temperature, REAL)), 0.0)


@triton.jit
def _trace_back(
    Vectors: tl.tensor,
    Real: tl.tensor,
    Tables: tl.tensor,
    Labels: tl.tensor,
    n: tl.tensor,
    k: tl.constexpr,
    WIDTH: tl.constexpr,
    K: tl.constexpr,
) -> None:
    """Label k stands for the chain's end, whose scores follow the transposed table."""
    a, t, label = tl.arange(0, K), n.to(tl.int64) - 1, tl.full([], k, tl.int32)
    coming, is_coming = tl.load(Vectors + t * WIDTH + a, a < k, FORBIDDEN), tl.load(Real + t)
    while t >= 0:
        vector, is_real = coming, is_coming != 0
        coming = tl.load(Vectors + (t - 1) * WIDTH + a, (a < k) & (t > 0), FORBIDDEN)
        is_coming = tl.load(Real + t - 1, t > 0, 0)
        best = tl.argmax(vector + tl.load(Tables + (k + 1 + label) * WIDTH + a, a < k, 0.0), 0)
        tl.store(Labels + t, tl.where(is_real, best, -1))
        t, label = t - 1, tl.where(is_real, best, label)


@triton.jit(do_not_specialize=["size", "n", "span"])
def differentiate(
    Nodes: tl.tensor,
    Real: tl.tensor,
    Tables: tl.tensor,
    Flags: tl.tensor,
    Vectors: tl.tensor,
    Norms: tl.tensor,
    NodeSlopes: tl.tensor,
    TableSlopes: tl.tensor,
    size: tl.int64,
    n: tl.tensor,
    span: tl.tensor,
    smoothing: tl.float64,
    SIDES: tl.constexpr,
    k: tl.constexpr,
    WIDTH: tl.constexpr,
    K: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """The free side's marginals less the held side's, from both scans.

    A program adds up one block of the table's gradient over `span` positions of one example.
    """
    REAL: tl.constexpr = Tables.dtype.element_ty
    program, n_spans = tl.program_id(0).to(tl.int64), (n + span - 1) // span
    example, t, label = program // n_spans, program % n_spans * span, tl.arange(0, K)
    a, b = (
        tl.program_id(1) * BLOCK + tl.arange(0, BLOCK),
        tl.program_id(2) * BLOCK + tl.arange(0, BLOCK),
    )
    is_pair = (a < k)[:, None] & (b < k)[None, :]
    is_own = (label < k) & (tl.program_id(1) + tl.program_id(2) == 0)
    table = tl.load(Tables + a[:, None] * WIDTH + b[None, :], is_pair, 0.0)
    temperature, is_wide = tl.full([], smoothing, tl.float64).to(REAL), tl.load(Flags + WIDE) != 0
    pairs, starts, ends = tl.zeros([BLOCK, BLOCK], REAL), tl.zeros([K], REAL), tl.zeros([K], REAL)
    end, back = tl.minimum(t + span, n), SIDES * size * n
    while t < end:
        slopes = tl.zeros([K], REAL)
        if tl.load(Real + example * n + t) != 0:
            for side in tl.static_range(SIDES):
                at = (side * size + example) * n + t
                Forward, Backward = Vectors + at * WIDTH, Vectors + (back + at) * WIDTH
                before = tl.load(Forward - WIDTH + a, (a < k) & (t > 0), FORBIDDEN)
                after, norm = tl.load(Backward + b, b < k, FORBIDDEN), tl.load(Norms + at)
                belief = tl.load(Forward + label, label < k, FORBIDDEN)
                belief += tl.load(Backward + label, label < k, 0.0)
                belief -= or_zero(tl.load(Nodes + at * WIDTH + label, label < k, 0.0))
                mu, top = shares(belief, 0, temperature, REAL)
                before -= or_zero(top) + norm
                slopes += (1 - 2 * side) * mu
                pairs += (1 - 2 * side) * pair_marginals(table, before, after, temperature, is_wide)
            starts += tl.where(tl.load(Norms + example * n + t) == -FORBIDDEN, slopes, 0.0)
            ends += tl.where(tl.load(Norms + back + example * n + t) == -FORBIDDEN, slopes, 0.0)
        tl.store(NodeSlopes + (example * n + t) * k + label, slopes, is_own)
        t += 1
    TableSlopes += program * (k + 2) * k
    tl.store(TableSlopes + a[:, None] * k + b[None, :], pairs, is_pair)
    tl.store(TableSlopes + k * k + label, starts, is_own)
    tl.store(TableSlopes + (k + 1) * k + label, ends, is_own)
