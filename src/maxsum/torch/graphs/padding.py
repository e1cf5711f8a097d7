"""Each example's graph, with its padding taken out."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from maxsum.core.arrays import Flags
from maxsum.core.graph import Graph

# Sequences come in the same few lengths, batch after batch.
chain = lru_cache(maxsize=512)(Graph.chain)


class Unpadded(NamedTuple):
    graphs: list[Graph]  # on the real nodes, numbered afresh
    nodes: Flags  # (batch, n) which nodes are real
    edges: Flags  # (batch, m) which edges are real, where m is the most that any graph has


def unpad(graph: Any, nodes: Flags) -> Unpadded:
    """For a checked graph, or a list of them."""
    size, n = nodes.shape
    if isinstance(graph, (list, tuple)):
        return _unpad_each(list(graph), nodes)
    if isinstance(graph, Graph):
        return _unpad_each([graph] * size, nodes)
    edges, lengths = nodes[:, :-1] & nodes[:, 1:], nodes.sum(axis=1)
    if (edges.sum(axis=1) < lengths - 1).any():  # a gap cuts a chain in two
        return _unpad_each([chain(n)] * size, nodes)
    return Unpadded(list(map(chain, lengths.tolist())), nodes, edges)


def _unpad_each(graphs: list[Graph], nodes: Flags) -> Unpadded:
    edges, parts = np.zeros((len(graphs), max(graph.n_edges for graph in graphs)), bool), []
    for i, graph in enumerate(graphs):
        nodes[i, graph.n_nodes :] = False
        is_real, is_kept = nodes[i, : graph.n_nodes], edges[i, : graph.n_edges]
        if is_real.all():
            is_kept[:] = True
            parts.append(graph)
        else:
            is_kept[:] = is_real[graph.edges].all(axis=1)
            parts.append(Graph(is_real.sum(), np.cumsum(is_real)[graph.edges[is_kept]] - 1))
    return Unpadded(parts, nodes, edges)
