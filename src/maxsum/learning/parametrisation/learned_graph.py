"""A learned graph, and how its edges share tables."""

from dataclasses import dataclass

import numpy as np

from maxsum.core.arrays import Flags, Floats, Ints
from maxsum.core.graph import Graph

_LEAST_COSINE = 0.9


@dataclass(frozen=True)
class LearnedGraph:
    """Edge e of `graph` has the table strengths[e] × W[kinds[e]]."""

    graph: Graph
    kinds: Ints
    strengths: Floats

    @property
    def n_kinds(self) -> int:
        return int(self.kinds.max(initial=-1)) + 1

    def __post_init__(self) -> None:
        m = self.graph.n_edges
        is_sound = self.kinds.shape == self.strengths.shape == (m,)
        if not (is_sound and ((self.kinds >= 0) & (self.kinds < m)).all()):
            raise ValueError("its learned edges do not match their kinds")
        if not ((self.strengths > 0) & (self.strengths < np.inf)).all():
            raise ValueError("the strength of a learned edge is not a positive number")


def untied(graph: Graph) -> LearnedGraph:
    return LearnedGraph(graph, np.arange(graph.n_edges), np.ones(graph.n_edges))


def group_alike(graph: Graph, tables: Floats, may_share: Flags) -> LearnedGraph:
    """Put edges whose tables point the same way in one kind, reversing an edge if that helps."""
    norms = np.linalg.norm(tables, axis=(1, 2)) + 1e-300
    directions = tables / norms[:, None, None]
    edges, kinds, strengths = graph.edges.copy(), np.full(len(norms), -1), np.ones(len(norms))
    for leader in np.argsort(-norms, kind="stable").tolist():
        if kinds[leader] >= 0:
            continue
        members, is_reversed = np.array([leader]), np.array([False])
        if may_share[leader]:
            members, is_reversed = _followers(directions, leader, may_share & (kinds < 0))
        kinds[members] = kinds.max() + 1
        strengths[members] = norms[members] / norms[members].mean()
        edges[members[is_reversed]] = edges[members[is_reversed], ::-1]
    return LearnedGraph(Graph(graph.n_nodes, edges), kinds, strengths)


def _followers(directions: Floats, leader: int, is_free: Flags) -> tuple[Ints, Flags]:
    """The free edges near the leader, and which of them are so only when reversed."""
    free, centre = np.flatnonzero(is_free), directions[leader]
    # The mean of the first round's members is less noisy than the leader alone.
    for _ in range(2):
        ahead, back = (np.tensordot(directions[free], table) for table in (centre, centre.T))
        is_near = (np.maximum(ahead, back) >= _LEAST_COSINE) | (free == leader)
        members, is_reversed = free[is_near], ((ahead < _LEAST_COSINE) & (back > ahead))[is_near]
        tables = directions[members]
        centre = np.where(is_reversed[:, None, None], tables.swapaxes(1, 2), tables).sum(axis=0)
        centre /= np.linalg.norm(centre)
    return members, is_reversed
