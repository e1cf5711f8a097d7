"""A problem as dense tables over any number of nodes, which is what elimination reads.

A *slot* here is a node's place in the scope of a factor.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from maxsum.core.adjacency import Adjacency, build_adjacency
from maxsum.core.arrays import Flags, Floats, Ints, starts_of
from maxsum.core.layout import Layout


class FactorGraph(NamedTuple):
    graph: Adjacency  # joins the nodes that share a factor
    label_start: Ints  # (n + 1,)
    unary: Floats
    scope_start: Ints  # (f + 1,) factor i is over scope[scope_start[i]:scope_start[i + 1]]
    scope: Ints  # (slots,)
    owner: Ints  # (slots,) the factor
    start: Ints  # (n + 1,) node v is at slots[start[v]:start[v + 1]]
    slots: Ints
    table_at: Ints  # (f,) a factor's table is pool[table_at[i]:], with its last node fastest
    weight: Floats  # (f,) a positive factor on it
    pool: Floats

    @property
    def counts(self) -> Ints:
        return np.diff(self.label_start)

    @property
    def arity(self) -> Ints:
        return np.diff(self.scope_start)

    @property
    def sizes(self) -> Ints:
        """The entries of each factor's table."""
        sizes = np.ones(len(self.weight), np.int64)
        np.multiply.at(sizes, self.owner, self.counts[self.scope])
        return sizes

    def table_starts(self, is_wanted: Flags) -> Ints:
        """For the tables of these factors laid end to end. One with no nodes takes no room."""
        return starts_of(self.sizes * (is_wanted & (self.arity > 0)))

    @property
    def constant(self) -> float:
        """The score of the factors that have no nodes."""
        is_constant = self.arity == 0
        return float((self.weight[is_constant] * self.pool[self.table_at[is_constant]]).sum())


def pairwise_factor_graph(layout: Layout) -> FactorGraph:
    graph, arcs = layout.graph, np.arange(len(layout.graph.ends), dtype=np.int32)
    scopes = np.arange(0, len(arcs) + 1, 2), graph.ends, arcs >> 1, graph.start, graph.arcs
    tables = layout.table_start[layout.table], layout.weight, layout.pool
    return FactorGraph(graph, layout.label_start, layout.unary, *scopes, *tables)


def new_factor_graph(
    counts: Ints, unary: Floats, arity: Ints, scope: Ints, tables: tuple[Ints, Floats, Floats]
) -> FactorGraph:
    scope_start, scope = starts_of(arity), scope.astype(np.int32)
    links = [np.zeros((0, 2), np.int32)]
    for size in np.flatnonzero(np.bincount(arity)[2:]) + 2:
        pairs = np.array([*combinations(range(size), 2)])
        links.append(scope[scope_start[:-1][arity == size, None, None] + pairs].reshape(-1, 2))
    graph = build_adjacency(len(counts), np.concatenate(links, axis=None))
    owner = np.arange(len(arity), dtype=np.int32).repeat(arity)
    start = starts_of(np.bincount(scope, minlength=len(counts)))
    slots = np.argsort(scope, kind="stable").astype(np.int32)
    return FactorGraph(
        graph, starts_of(counts), unary, scope_start, scope, owner, start, slots, *tables
    )
