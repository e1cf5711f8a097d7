"""Arc consistency, which the sweeps need where a table forbids some pairs."""

import triton
import triton.language as tl

from maxsum.torch.fused.faults import BANS
from maxsum.torch.fused.messages import TABLE, message
from maxsum.torch.fused.semiring import FORBIDDEN

_SIZES = ["size", "n", "m", "n_graphs", "n_arcs", "by_example", "by_edge"]


@triton.jit(do_not_specialize=_SIZES)
def make_arc_consistent(
    Nodes: tl.tensor,
    Real: tl.tensor,
    Tables: tl.tensor,
    Flags: tl.tensor,
    Ends: tl.tensor,
    Counters: tl.tensor,
    size: tl.tensor,
    n: tl.int64,
    m: tl.int64,
    n_graphs: tl.tensor,
    n_arcs: tl.int64,
    by_example: tl.int64,
    by_edge: tl.int64,
    k: tl.constexpr,
    WIDTH: tl.constexpr,
    K: tl.constexpr,
    N: tl.constexpr,
) -> None:
    """Forbid each label that has no allowed partner across some edge, until none is left.

    A round revises every arc of every row, N to a ticket, and starts when the one before is done.
    Labels only ever go, so the end is the same in any order. The counters are of the tickets
    drawn, of those done, and of the rounds that are needed beyond the first.
    """
    n_tiles, b = (n_arcs + N - 1) // N, tl.arange(0, K)[None, :]
    is_needed = tl.load(Flags + BANS) != 0
    while is_needed:
        ticket = tl.atomic_add(Counters, 1, sem="relaxed")
        turn = ticket // n_tiles
        # A ticket may be many rounds ahead. It is void once a round has ended with no change.
        done = tl.atomic_add(Counters + 1, 0, sem="acquire")
        last = tl.atomic_add(Counters + 2, 0, sem="acquire")
        while (done < turn * n_tiles) & (done < (last + 1) * n_tiles):
            done = tl.atomic_add(Counters + 1, 0, sem="acquire")
            last = tl.atomic_add(Counters + 2, 0, sem="acquire")
        is_needed = turn <= last
        if is_needed:
            tl.debug_barrier()
            place = ticket % n_tiles * N + tl.arange(0, N)[:, None]
            row, arc, exists = place // (2 * m), place % (2 * m), place < n_arcs
            End = Ends + row % n_graphs * 2 * m
            v, u = tl.load(End + arc, exists, 0), tl.load(End + (arc ^ 1), exists, 0)
            Is = Real + row % size * n
            has_edge = (u != v) & (tl.load(Is + u, exists, 0) & tl.load(Is + v, exists, 0) != 0)
            table = 2 * (row % size * by_example + arc // 2 * by_edge) + (arc + 1) % 2
            edge, Sent = (Tables + table * (k * WIDTH), has_edge), Nodes + (row * n + u) * WIDTH
            best = message(Sent, has_edge, edge, b, None, True, TABLE, k, WIDTH)[0]
            Own = Nodes + (row * n + v) * WIDTH + b
            goes = (best == FORBIDDEN) & (tl.load(Own, has_edge & (b < k), FORBIDDEN) > FORBIDDEN)
            tl.debug_barrier()
            tl.store(Own, FORBIDDEN, goes)
            tl.atomic_max(Counters + 2, turn + 1, tl.max(goes.to(tl.int32)) > 0, sem="relaxed")
            tl.debug_barrier()
            tl.atomic_add(Counters + 1, 1, sem="release")
