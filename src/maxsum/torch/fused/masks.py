"""What a mask leaves of each example's graph, found on the device.

It changes how many chains meet at a node. It may also break every cycle. The CPU's kernels then
solve that example exactly, from its leaves inwards, so it needs an order of its own here too.
"""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from maxsum.torch.fused.plan import Plan


class Remains(NamedTuple):
    """`degrees` is (batch, n, 2): each node's real arcs to later nodes, and to earlier ones.

    Where some graph has cycles, `forests` plans the examples that have lost them all. Each has its
    own places, one to a tile, and `counts` says how many: 0 for the other examples.
    """

    degrees: Tensor
    dilution: Tensor
    forests: Plan | None = None
    counts: Tensor | None = None


def real_edges(plan: Plan, mask: Tensor | None, size: int) -> Tensor:
    """(batch, m)"""
    ends = plan.ends.expand(size, -1, -1)
    exists = ends[..., 0] != ends[..., 1]
    if mask is None:
        return exists
    return exists & mask.gather(1, ends.flatten(1).long()).view_as(ends).all(2)


def remains_of(plan: Plan, mask: Tensor, sides: int) -> Remains:
    (size, n), m = mask.shape, plan.ends.shape[1]
    nodes = plan.ends.long().flatten(1).expand(size, -1)
    is_real = real_edges(plan, mask, size).repeat_interleave(2, 1).int()
    places = 2 * nodes + torch.stack([plan.is_backward, ~plan.is_backward], 2).flatten(1)
    degrees = is_real.new_zeros((size, 2 * n)).scatter_add_(1, places, is_real).view(size, n, 2)
    if not plan.has_cycles:
        return Remains(degrees, plan.dilution)
    chains, left = degrees.amax(2), degrees.sum(2)
    meets, n_real = (chains > 1) & ~plan.is_forest[:, None], mask.sum(1)
    n_meetings, last = meets.sum(1), left.cumsum(1)
    # Where no chains meet, the shared order is exact already.
    counts = n_real * ((n_meetings > 0) & (last[:, -1] < 2 * n_real))
    arcs = torch.arange(2 * m, device=mask.device)
    sums = torch.zeros_like(left).scatter_add_(1, nodes, arcs * is_real)
    tiles = plan.tiles.new_zeros((n, 5))
    tiles[:, 0] = torch.arange(n, device=mask.device)
    tiles[:, 1].fill_(1)
    forests = plan._replace(
        tiles=tiles,
        places=tiles.new_empty((size, n, 6)),
        arcs=tiles.new_empty((size, 2 * m, 2)),
        has_cycles=False,
        n_graphs=1,
        n_fronts=1,
        shape=(1, 1, 2),
        n_groups=sides * size,
        n_programs=sides * size,
        n_warps=min(plan.n_warps, 4),
    )
    given = mask.contiguous(), plan.ends, last, left, sums, forests.places, forests.arcs, counts
    _peel[(size,)](*given, n, m, plan.n_graphs, num_warps=1)
    dilution = (chains * meets).sum(1).double() / n_meetings.clamp(min=1)
    return Remains(degrees, torch.where(counts > 0, 1.0, dilution.clamp(min=1)), forests, counts)


@triton.jit(do_not_specialize=["n", "m", "n_graphs"])
def _peel(
    Real: tl.tensor,
    Ends: tl.tensor,
    Last: tl.tensor,
    Left: tl.tensor,
    Sums: tl.tensor,
    Places: tl.tensor,
    Arcs: tl.tensor,
    Counts: tl.tensor,
    n: tl.int64,
    m: tl.int64,
    n_graphs: tl.tensor,
) -> None:
    """Take off one leaf at a time. If some nodes stay, there is a cycle, and the count becomes 0.

    A node's arcs end at its entry in `Last`. `Left` counts those that remain, and `Sums` adds up
    their numbers, which at a leaf is the number of the arc to its parent.
    """
    example = tl.program_id(0).to(tl.int64)
    Real, Last, Left, Sums = (
        Real + example * n,
        Last + example * n,
        Left + example * n,
        Sums + example * n,
    )
    Ends, Places = Ends + example % n_graphs * 2 * m, Places + example * n * 6
    offset, n_real = example * 2 * m, tl.load(Counts + example)
    start, count = tl.zeros([], tl.int64), 0
    while (start < n) & (count < n_real):
        v, is_leaf = start, (tl.load(Real + start) != 0) & (tl.load(Left + start) <= 1)
        while is_leaf:
            has_parent, arc, last = (
                tl.load(Left + v) == 1,
                tl.load(Sums + v),
                offset + tl.load(Last + v),
            )
            first, Place = offset + tl.load(Last + v - 1, v > 0, 0), Places + 6 * count
            tl.store(Place, 0)
            tl.store(Place + 1, v)
            tl.store(Place + 2, first)
            tl.store(Place + 3, last - has_parent.to(tl.int64))
            tl.store(Place + 4, last)
            tl.store(Place + 5, 1)
            count, is_leaf = count + 1, has_parent
            if has_parent:
                parent = tl.load(Ends + (arc ^ 1)).to(tl.int64)
                left, rest = tl.load(Left + parent), tl.load(Sums + parent) - (arc ^ 1)
                Up, Down = (
                    Arcs + 2 * (last - 1),
                    Arcs + 2 * (offset + tl.load(Last + parent) - left),
                )
                tl.debug_barrier()
                tl.store(Up, arc)
                tl.store(Up + 1, parent)
                tl.store(Down, arc ^ 1)
                tl.store(Down + 1, v)
                tl.store(Left + parent, left - 1)
                tl.store(Sums + parent, rest)
                tl.debug_barrier()
                # A later node will be met in its turn.
                v, is_leaf = parent, (left <= 2) & (parent < start)
        start += 1
    tl.debug_barrier()
    tl.store(Counts + example, tl.where(count == n_real, count, 0))
