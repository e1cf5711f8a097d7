"""Factors of one or two nodes, as node scores and edges."""

from typing import Any

import numpy as np

from maxsum.core.arrays import Floats, Ints, starts_of
from maxsum.core.factors.assignment import Distinct
from maxsum.core.factors.base import Factor
from maxsum.core.factors.linear import Sum
from maxsum.core.factors.tables import DenseTable, ListedTable
from maxsum.core.graph import Graph
from maxsum.core.inputs.repeats import EdgeTables, add_repeats
from maxsum.core.layout import Layout
from maxsum.core.system.metering import paced, spend

# Of a table that has to be written out. An automaton scores its entries one by one.
_MOST_ENTRIES, _MOST_WORDS = 1 << 16, 64


def is_foldable(factor: Factor) -> bool:
    if len(factor.nodes) > 2:
        return False
    most = _MOST_ENTRIES if isinstance(factor, Sum | Distinct | ListedTable) else _MOST_WORDS
    return isinstance(factor, DenseTable) or factor.n_tuples <= most


def _scores(factor: Factor) -> Floats:
    """Flat, and counted from its top."""
    spend(1e4 + 5.0 * factor.n_tuples)
    scores: Any
    if isinstance(factor, Sum):
        first, second = np.split(factor.terms, factor.counts[:1])
        scores = factor.score_at(np.add.outer(first, second) if len(second) else first)
    elif isinstance(factor, DenseTable | ListedTable):
        scores = (factor.in_full() if isinstance(factor, ListedTable) else factor).scores
    elif isinstance(factor, Distinct) and len(factor.nodes) == 2:
        scores = np.where(factor.clashes(*factor.counts), -factor.penalty, 0.0)
    else:
        scores = np.array([factor.score(np.array(own)) for own in np.ndindex(*factor.counts)])
    flat: Floats = scores.ravel() - (0.0 if isinstance(factor, Sum) else factor.extent[1])
    return flat


def folded(layout: Layout, factors: list[Factor]) -> Layout:
    """Nothing cancels in these additions, since all the scores are counted from their tops."""
    unary, starts = layout.unary.copy(), layout.label_start
    tables: dict[bytes, int] = {}
    edges = []
    for factor in paced(factors):
        scores, nodes = _scores(factor), factor.nodes.tolist()
        if len(nodes) == 1:
            unary[starts[nodes[0]] : starts[nodes[0] + 1]] += scores
        elif scores.any():
            scores = scores.reshape(factor.counts).T if nodes[0] > nodes[1] else scores
            edges.append((min(nodes), max(nodes), scores.tobytes()))
    layout = layout._replace(unary=unary)
    if not edges:
        return layout
    rows = [(u, v, tables.setdefault(table, len(tables))) for u, v, table in sorted(edges)]
    spend(1500.0 * (len(rows) + len(layout.table)), at_once=True)
    return extended(layout, [], np.array(rows), [np.frombuffer(own) for own in tables])


def extended(given: Layout, unary: list[Floats], edges: Ints, added: list[Floats]) -> Layout:
    """With further nodes, and further edges: each has two ends and one of the `added` tables."""
    counts = np.array([*np.diff(given.label_start), *map(len, unary)], np.int64)
    graph = Graph(len(counts), np.vstack([given.graph.ends.reshape(-1, 2), edges[:, :2]]))
    tables = EdgeTables(
        np.append(given.table, len(given.table_start) - 1 + edges[:, 2]).astype(np.int32),
        np.append(given.weight, np.ones(len(edges))),
        np.append(given.table_start[:-1], len(given.pool) + starts_of([*map(len, added)])),
        np.concatenate([given.pool, *added]),
    )
    if graph._merged is not None:
        tables = add_repeats(tables, graph, *graph._merged, counts[graph.edges])
    adjacency, scores = graph._simple._adjacency, np.concatenate([given.unary, *unary])
    return Layout(adjacency, starts_of(counts), starts_of(counts[adjacency.ends]), scores, *tables)
