"""Eliminating nodes with one or two neighbours (series and leaf reductions).

Such a node's best response is a vector on its neighbour, or a table between its two neighbours,
so the problem stays pairwise. Where that table joins another, the relaxation gets tighter too.
"""

import numpy as np

from maxsum.core.adjacency import arcs_of
from maxsum.core.arrays import Flags, Floats, Ints, pieces, starts_of
from maxsum.core.kernels.jit import kernel
from maxsum.core.layout import Layout, n_labels, n_slots, pair_score
from maxsum.inference.presolve.reduction import Reduced, reduce_problem

_MOST_TRIPLES = 1 << 20
# A pass copies the whole problem, so it must take out this share of the nodes.
_LEAST_SHARE = 0.05


def eliminate_low_degree(problem: Reduced) -> Reduced | None:
    """Take out such nodes, no two of them neighbours, or return `None` if there are too few."""
    layout, graph = problem.layout, problem.layout.graph
    is_taken = np.zeros(len(graph.order), dtype=bool)
    _choose_nodes(layout, is_taken)
    if is_taken.sum() <= _LEAST_SHARE * len(is_taken):
        return None
    stays = np.flatnonzero(~is_taken[graph.ends].reshape(-1, 2).any(axis=1))
    middles = np.flatnonzero(is_taken & (np.diff(graph.start) == 2))
    bridges = graph.arcs[graph.start[middles, None] + np.arange(2)] ^ 1
    arcs = np.append(arcs_of(stays), bridges)
    slot_start, slots = pieces(layout.slot_start, arcs)
    added = starts_of(np.diff(layout.slot_start)[bridges].prod(axis=1))
    # `reduce_problem` reads only the ends of a graph, and adds up parallel edges.
    fewer = layout._replace(
        graph=graph._replace(ends=graph.ends[arcs]),
        slot_start=slot_start,
        unary=layout.unary.copy(),
        table=np.append(
            layout.table[stays], len(layout.table_start) - 1 + np.arange(len(middles))
        ).astype(np.int32),
        weight=np.append(layout.weight[stays], np.ones(len(middles))),
        table_start=np.append(layout.table_start[:-1], len(layout.pool) + added),
        pool=np.append(layout.pool, np.full(added[-1], -np.inf)),
    )
    _respond(layout, is_taken, fewer.unary, fewer.pool[len(layout.pool) :])
    alive = np.repeat(~is_taken, np.diff(layout.label_start))
    alive[layout.label_start[:-1] + problem.labels] = True
    smaller = reduce_problem(fewer, alive, problem.labels, problem.phi[slots])

    def lift(labels: Ints) -> Ints:
        lifted = lift_to_spliced(labels)
        _put_back(layout, is_taken, lifted)
        return lift_to_original(lifted)

    lift_to_spliced, lift_to_original = smaller.lift, problem.lift
    return smaller._replace(lift=lift)


@kernel
def _choose_nodes(layout: Layout, is_taken: Flags) -> None:
    """Nodes of degree up to two, unless their table would be much larger than their edges'."""
    graph = layout.graph
    for v in range(len(is_taken)):
        arcs, k = graph.arcs[graph.start[v] : graph.start[v + 1]], n_labels(layout, v)
        if len(arcs) <= 2:
            is_apart, old_size, new_size = True, 0, 1
            for arc in arcs:
                is_apart &= not is_taken[graph.ends[arc ^ 1]]
                old_size += k * n_slots(layout, arc ^ 1)
                new_size *= n_slots(layout, arc ^ 1)
            is_taken[v] = (
                is_apart and new_size <= 2 * old_size + 1 and k * new_size <= _MOST_TRIPLES
            )


@kernel
def _respond(layout: Layout, is_taken: Flags, unary: Floats, tables: Floats) -> None:
    """t(b, c) = max_a [q_v(a) + g(a, b) + g(a, c)], or the same without c at a leaf."""
    graph, place = layout.graph, 0
    for v in range(len(is_taken)):
        arcs = graph.arcs[graph.start[v] : graph.start[v + 1]]
        if not is_taken[v] or not len(arcs):
            continue
        columns = n_slots(layout, arcs[-1] ^ 1) if len(arcs) == 2 else 0
        for b in range(n_slots(layout, arcs[0] ^ 1)):
            best = -np.inf
            for a in range(n_labels(layout, v)):
                score = layout.unary[layout.label_start[v] + a] + pair_score(layout, arcs[0], a, b)
                best = max(best, score)
                for c in range(columns if score > -np.inf else 0):
                    through = score + pair_score(layout, arcs[-1], a, c)
                    tables[place + c] = max(tables[place + c], through)
            place += columns
            if len(arcs) == 1:
                unary[layout.label_start[graph.ends[arcs[0] ^ 1]] + b] += best


@kernel
def _put_back(layout: Layout, is_taken: Flags, labels: Ints) -> None:
    """Give each node that was taken out its best label beside its neighbours'."""
    graph = layout.graph
    for v in range(len(is_taken)):
        best = -np.inf
        for a in range(n_labels(layout, v) if is_taken[v] else 0):
            score = layout.unary[layout.label_start[v] + a]
            for arc in graph.arcs[graph.start[v] : graph.start[v + 1]]:
                score += pair_score(layout, arc, a, labels[graph.ends[arc ^ 1]])
            if score > best:
                best, labels[v] = score, a
