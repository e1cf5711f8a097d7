"""Candidate edges, each with a table, on samples that all have the same nodes."""

import numpy as np

from maxsum.core.adjacency import Adjacency
from maxsum.core.arrays import Floats, Ints
from maxsum.core.graph import Graph
from maxsum.core.kernels.jit import kernel
from maxsum.core.kernels.vectors import add_scaled

# Few enough samples that their scores stay in the cache while each node's tables pass by.
_SCORES_AT_ONCE = 50_000


class Candidates:
    """The linear map from tables to s_v(a) = Σ_u g_vu(a, y_u) in every sample, and its adjoint."""

    def __init__(self, graph: Graph, labels: Ints, k: int) -> None:
        self.graph, self.k = graph, k
        self.labels = labels.reshape(-1, graph.n_nodes)
        step = max(_SCORES_AT_ONCE // (graph.n_nodes * k), 1)
        self._blocks = [slice(i, i + step) for i in range(0, len(self.labels), step)]

    def scores(self, tables: Floats) -> Floats:
        """(samples, nodes, k), from (edges, k, k)."""
        scores = np.zeros((*self.labels.shape, self.k))
        self._pass(np.stack([tables, tables.swapaxes(1, 2)], axis=1), scores, to_scores=True)
        return scores

    def gradient(self, d_scores: Floats) -> Floats:
        by_arc = np.zeros((self.graph.n_edges, 2, self.k, self.k))
        self._pass(by_arc, d_scores, to_scores=False)
        return by_arc[:, 0] + by_arc[:, 1].swapaxes(1, 2)

    def indicators(self) -> Floats:
        """(samples, nodes, k): 1 at each known label."""
        return (self.labels[:, :, None] == np.arange(self.k)).astype(float)

    def counts(self) -> Floats:
        """How often each edge has each pair of labels."""
        return self.gradient(self.indicators()) / 2

    def _pass(self, by_arc: Floats, scores: Floats, to_scores: bool) -> None:
        tables = np.ascontiguousarray(by_arc).reshape(-1)
        for block in self._blocks:
            part, graph = scores[block].reshape(-1), self.graph._adjacency
            _transfer(graph, self.labels[block], self.k, tables, part, to_scores)


@kernel
def _transfer(
    graph: Adjacency, labels: Ints, k: int, tables: Floats, scores: Floats, to_scores: bool
) -> None:
    """Add the row of each arc's table that its label picks to the far end's scores, or back."""
    n = len(graph.order)
    for u in range(n):
        for i in range(len(labels)):
            for j in range(graph.start[u], graph.start[u + 1] if labels[i, u] >= 0 else 0):
                arc = graph.arcs[j]
                row, node = (arc * k + labels[i, u]) * k, (i * n + graph.ends[arc ^ 1]) * k
                if to_scores:
                    add_scaled(scores, node, 1.0, tables, row, k)
                else:
                    add_scaled(tables, row, 1.0, scores, node, k)
