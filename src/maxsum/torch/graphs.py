"""Each example's graph, with its padding taken out."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from maxsum.core.arrays import Flags
from maxsum.core.errors import InputError
from maxsum.core.graph import Graph
from maxsum.torch.tensors import per_node, require

# Sequences come in the same few lengths, batch after batch.
_chain = lru_cache(maxsize=512)(Graph.chain)


class Unpadded(NamedTuple):
    graphs: list[Graph]  # on the real nodes, numbered afresh
    nodes: Flags  # (batch, n) which nodes are real
    edges: Flags  # (batch, m) which edges are real, where m is the most that any graph has


def check_graph(graph: Any, what: str = "graph") -> None:
    if not (isinstance(graph, Graph) or (isinstance(graph, str) and graph == "chain")):
        raise InputError(f'{what} must be a maxsum.Graph or "chain", not {graph!r:.60}')


def unpad(graph: Any, mask: Any, size: int, n: int) -> Unpadded:
    """For a batch of `size` examples, padded to `n` nodes."""
    nodes = np.ones((size, n), bool)
    if mask is not None:
        flags = per_node(mask, "mask", (size, n))
        require((flags == 0) | (flags == 1), flags, "mask", "must be true or false")
        nodes = flags == 1
    if isinstance(graph, list | tuple):
        return _unpad_each(_listed(graph, size, n), nodes)
    check_graph(graph)
    if isinstance(graph, Graph):
        if graph.n_nodes != n:
            raise InputError(f"the graph has {graph.n_nodes} nodes, but unary has {n}")
        return _unpad_each([graph] * size, nodes)
    edges, lengths = nodes[:, :-1] & nodes[:, 1:], nodes.sum(axis=1)
    if (edges.sum(axis=1) < lengths - 1).any():  # a gap cuts a chain in two
        return _unpad_each([_chain(n)] * size, nodes)
    return Unpadded(list(map(_chain, lengths.tolist())), nodes, edges)


def _listed(graphs: Any, size: int, n: int) -> list[Graph]:
    if len(graphs) != size:
        raise InputError(f"there are {len(graphs)} graphs for a batch of {size} examples")
    for i, graph in enumerate(graphs):
        if not isinstance(graph, Graph):
            raise InputError(f"graph[{i}] must be a maxsum.Graph, not {type(graph).__name__}")
        if graph.n_nodes > n:
            raise InputError(f"graph[{i}] has {graph.n_nodes} nodes, but unary has only {n}")
    return list(graphs)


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
