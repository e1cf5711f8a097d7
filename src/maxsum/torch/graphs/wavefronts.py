"""A sweep's order, as wavefronts: sets of nodes whose earlier neighbours are all done.

No two nodes of a wavefront are neighbours, so updating them together gives what the CPU's kernels
get one node at a time.
"""

from typing import NamedTuple

import numpy as np

from maxsum.core.adjacency import Adjacency
from maxsum.core.arrays import Flags, Ints, starts_of
from maxsum.core.graph import Graph
from maxsum.core.kernels.jit import kernel


class Wavefronts(NamedTuple):
    """Of one graph, or of several that are swept side by side, each padded to m edges.

    Attributes:
        places: (nodes, 6), wavefront by wavefront: a node's graph and its number there; where its
            arcs start, turn from earlier neighbours to later ones, and end; and 1 in a forest.
        start: (wavefronts + 1,) of their places.
        arcs: (arcs, 2): each one's number in its graph, and the neighbour that it leads to.
        ends: (graphs, m, 2), which are 0 at padding.
        is_backward: (graphs, m): whether an edge's second node is swept before its first.
    """

    places: Ints
    start: Ints
    arcs: Ints
    ends: Ints
    is_backward: Flags


def wavefronts_of(graphs: tuple[Graph, ...]) -> Wavefronts:
    n_nodes, n_edges = np.array([(graph.n_nodes, graph.n_edges) for graph in graphs]).T
    found = Wavefronts(
        np.empty((n_nodes.sum(), 6), np.int32),
        np.empty(n_nodes.sum(), np.int64),
        np.empty((2 * n_edges.sum(), 2), np.int32),
        np.zeros((len(graphs), n_edges.max(), 2), np.int32),
        np.zeros((len(graphs), n_edges.max()), bool),
    )
    firsts = starts_of(n_nodes).tolist(), starts_of(2 * n_edges).tolist()
    for i, (graph, first_node, first_arc) in enumerate(zip(graphs, *firsts, strict=False)):
        _describe(graph._adjacency, i, first_node, first_arc, *found)
    levels = found.start
    return found._replace(
        places=found.places[np.argsort(levels, kind="stable")], start=starts_of(np.bincount(levels))
    )


@kernel
def _describe(
    graph: Adjacency,
    number: int,
    first_node: int,
    first_arc: int,
    places: Ints,
    levels: Ints,
    arcs: Ints,
    ends: Ints,
    is_backward: Flags,
) -> None:
    for v in graph.order:
        place, level = first_node + v, 0
        for i in range(graph.start[v], graph.start[v + 1]):
            arc = graph.arcs[i]
            arcs[first_arc + i, 0], arcs[first_arc + i, 1] = arc, graph.ends[arc ^ 1]
            ends[number, arc >> 1, arc & 1] = v
            if i < graph.split[v]:
                is_backward[number, arc >> 1] = arc & 1 == 0
                level = max(level, levels[first_node + graph.ends[arc ^ 1]] + 1)
        levels[place], places[place, 0], places[place, 1] = level, number, v
        places[place, 2], places[place, 3] = first_arc + graph.start[v], first_arc + graph.split[v]
        places[place, 4], places[place, 5] = first_arc + graph.start[v + 1], graph.is_forest
