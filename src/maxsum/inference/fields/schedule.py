"""The order in which a field is swept.

The nodes are cut into blocks, and those that touch a later block are swept last, as a
*separator*. The blocks then share no edge, so threads can take them in any order with one result.
"""

import numpy as np

from maxsum.core.adjacency import Adjacency, reordered
from maxsum.core.arrays import Flags, Ints
from maxsum.core.kernels.jit import inline, kernel

_LEAST_BLOCK_NODES = 50_000
_MOST_BLOCKS = 16
# A larger separator would slow the descent, and leave too much to one thread.
_LARGEST_SEPARATOR = 0.05


def schedule(graph: Adjacency) -> tuple[Adjacency, list[int]]:
    """The graph in that order, and where each block starts, then the separator, then the end."""
    n = len(graph.order)
    count = min(1 << max(n // _LEAST_BLOCK_NODES, 1).bit_length() - 1, _MOST_BLOCKS)
    if graph.is_forest or count == 1:
        return graph, [0, n]
    size, is_separator = -(-n // count), np.zeros(n, dtype=bool)
    _mark_separator(graph.ends, size, is_separator)
    if is_separator.mean() > _LARGEST_SEPARATOR:
        return graph, [0, n]
    inner, separator = np.flatnonzero(~is_separator), np.flatnonzero(is_separator)
    stops = np.searchsorted(inner, size * np.arange(count + 1)).tolist()
    return reordered(graph, np.concatenate([inner, separator], dtype=np.int32)), [*stops, n]


@kernel
def _mark_separator(ends: Ints, size: int, is_separator: Flags) -> None:
    for arc in range(0, len(ends), 2):
        u, v = min(ends[arc], ends[arc + 1]), max(ends[arc], ends[arc + 1])
        is_separator[u] |= np.uint32(u) // np.uint32(size) != np.uint32(v) // np.uint32(size)


def stretches(graph: Adjacency, first: int, last: int) -> Ints:
    """Where these steps of the order break into *stretches*, and then `last`.

    In a stretch, each node has two edges behind and two ahead, and it and its edges are those of
    the node before it plus one. So a sweep can run along a row of pixels without reading the graph.
    """
    starts = np.empty(last - first + 1, np.int64)
    return starts[: _find_stretches(graph, first, last, starts)].copy()


@inline
def is_cross(graph: Adjacency, v: int) -> bool:
    return graph.split[v] - graph.start[v] == 2 and graph.start[v + 1] - graph.split[v] == 2


@kernel
def _find_stretches(graph: Adjacency, first: int, last: int, starts: Ints) -> int:
    count = 0
    for step in range(first, last):
        v = graph.order[step]
        goes_on = step > first and graph.order[step - 1] == v - 1
        goes_on = goes_on and is_cross(graph, v) and is_cross(graph, v - 1)
        for i in range(graph.start[v], graph.start[v] + 4 * goes_on):
            goes_on &= graph.arcs[i] == graph.arcs[i - 4] + 2
        starts[count] = step
        count += not goes_on
    starts[count] = last
    return count + 1
