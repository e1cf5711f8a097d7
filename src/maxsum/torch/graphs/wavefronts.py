"""A sweep's order, as wavefronts: sets of nodes whose earlier neighbours are all done.

No two nodes of a wavefront are neighbours, so updating them together gives what the kernels get
one node at a time.
"""

from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from maxsum.core.adjacency import Adjacency
from maxsum.core.arrays import Ints, starts_of
from maxsum.core.graph import Graph
from maxsum.core.kernels.jit import kernel


class Arcs(NamedTuple):
    """Those at a wavefront's nodes that lead to earlier nodes, or those that lead to later."""

    arcs: Tensor
    rows: Tensor  # the place of each one's node in the wavefront
    edges: Tensor
    others: Tensor  # the arc at the other end
    neighbours: Tensor
    n_first: int  # so many come first, which are at their edge's first node


class Wavefront(NamedTuple):
    nodes: Tensor
    earlier: Arcs
    later: Arcs


class SweepOrder(NamedTuple):
    """Of one graph, or of several that lie end to end, each padded to n nodes and m edges."""

    fronts: list[Wavefront]
    ends: Tensor  # (edges, 2); those of padding are 0
    is_earlier: Tensor  # (edges, 2) which end comes first in a sweep
    is_edge: Tensor
    is_node: Tensor
    is_forest: Tensor  # (graphs,)


@lru_cache(maxsize=64)
@torch.inference_mode(False)
def sweep_order(graphs: tuple[Graph, ...], n: int, m: int, device: torch.device) -> SweepOrder:
    level, ends = np.full(len(graphs) * n, -1), np.zeros((len(graphs) * m, 2), np.int64)
    for i, graph in enumerate(graphs):
        _find_levels(graph._adjacency, level[i * n :])
        ends[i * m :][: graph.n_edges] = graph.edges + i * n
    is_edge, n_levels = ends[:, 0] != ends[:, 1], level.max(initial=-1) + 1
    nodes = np.argsort(level, kind="stable")[np.count_nonzero(level < 0) :]
    node_start, row = starts_of(np.bincount(level[nodes])), np.zeros(len(level), np.int64)
    row[nodes] = np.arange(len(nodes)) - node_start[level[nodes]]

    arcs, at = np.flatnonzero(is_edge.repeat(2)), ends.ravel()
    is_earlier = level[ends] < level[ends[:, ::-1]]
    keys = 4 * level[at[arcs]] + 2 * is_earlier.ravel()[arcs] + arcs % 2
    arcs, start = (
        arcs[np.argsort(keys, kind="stable")],
        starts_of(np.bincount(keys, minlength=4 * n_levels)).tolist(),
    )
    columns = torch.from_numpy(
        np.stack([arcs, row[at[arcs]], arcs >> 1, arcs ^ 1, at[arcs ^ 1]])
    ).to(device)
    sides = [
        Arcs._make([*columns[:, start[i] : start[i + 2]], start[i + 1] - start[i]])
        for i in range(0, 4 * n_levels, 2)
    ]
    on_device = torch.from_numpy(nodes).to(device)
    fronts = [
        Wavefront(on_device[first:last], sides[2 * i], sides[2 * i + 1])
        for i, (first, last) in enumerate(pairwise(node_start.tolist()))
    ]
    is_forest = np.array([graph._adjacency.is_forest for graph in graphs])
    arrays = ends, is_earlier, is_edge, level >= 0, is_forest
    return SweepOrder(fronts, *(torch.from_numpy(own).to(device) for own in arrays))


@kernel
def _find_levels(graph: Adjacency, level: Ints) -> None:
    for v in graph.order:
        level[v] = 0
        for arc in graph.arcs[graph.start[v] : graph.split[v]]:
            level[v] = max(level[v], level[graph.ends[arc ^ 1]] + 1)
