"""Bucket (variable) elimination: exact, in O(n k^(w + 1)) for an order of induced width w.

Node v's table is t(scope) = max_a [q_v(a) + Σ_u g_vu(a, y_u) + Σ_children t_child(a, …)], stored
with the scope's last node varying fastest. It is filled a *block* at a time: the last few nodes
of the scope vary within a block, and the others are fixed. So an edge adds either one number to
a block or a vector that is the same in all of them, and a wide node costs no more than a narrow.
"""

from typing import NamedTuple

import numpy as np

from maxsum.core.arrays import Floats, Ints
from maxsum.core.kernels.jit import inline, kernel
from maxsum.core.kernels.lanes import LANES, load, maximum, store
from maxsum.core.kernels.vectors import add_scaled, fill
from maxsum.core.layout import Layout, most_labels, n_labels, pair_score
from maxsum.inference.elimination.ordering import EliminationPlan
from maxsum.inference.runtime.budget import Budget

_BLOCK = 1024
_PART, _POSITION, _ENTRY, _WORK = range(4)
# The places of at most this many children's entries are remembered from block to block.
_MAPS = 8


class _Buckets(NamedTuple):
    arena: Floats  # the tables of one component
    labels: Ints  # (n,) the answer, and until then the fixed nodes of a block
    state: Ints  # where to go on, and the work done
    inner: Floats  # (k × block,) for each label, the terms that are the same in every block
    sums: Floats  # (block,) or (k,)
    best: Floats  # (block,)
    places: Ints  # (_MAPS + 1, block) where a child keeps each entry of a block


def eliminate(
    layout: Layout, plan: EliminationPlan, parts: Ints, labels: Ints, budget: Budget
) -> int:
    """Write the best labels of these components. Returns how many were finished in the budget."""
    k = most_labels(layout)
    work = _Buckets(
        arena=np.empty(int(plan.entries[parts].max(initial=0))),
        labels=labels.copy(),
        state=np.array([0, -1, 0, 0]),
        inner=np.empty(k * _BLOCK),
        sums=np.empty(max(k, _BLOCK)),
        best=np.empty(_BLOCK),
        places=np.empty((_MAPS + 1, _BLOCK), np.int32),
    )
    while work.state[_PART] < len(parts) and (allowance := budget.next_slice()):
        # Shorter calls than usual, since memory that is touched for the first time is slow.
        _advance(layout, plan, parts, work, allowance // 4 + 1)
        budget.spent += work.state[_WORK] + 10_000
    is_finished = np.zeros(len(plan.work), dtype=bool)
    is_finished[parts[: work.state[_PART]]] = True
    nodes = plan.order[np.repeat(is_finished, np.diff(plan.part_start))]
    labels[nodes] = work.labels[nodes]
    return int(work.state[_PART])


@kernel
def _advance(
    layout: Layout, plan: EliminationPlan, parts: Ints, work: _Buckets, allowance: int
) -> None:
    """For each component, fill the tables in order, and then choose the labels backwards."""
    state = work.state
    state[_WORK] = 0
    while state[_PART] < len(parts):
        first, last = plan.part_start[parts[state[_PART]]], plan.part_start[parts[state[_PART]] + 1]
        # The last node has an empty scope, and needs no table.
        for p in range(max(first, state[_POSITION]), last - 1):
            state[_POSITION] = p
            if not _fill_table(layout, plan, p, work, allowance):
                return
            state[_ENTRY] = 0
        for p in range(last - 1, first - 1, -1):
            _choose_label(layout, plan, p, work)
        state[_PART], state[_POSITION] = state[_PART] + 1, -1


@inline
def _locate(
    layout: Layout, plan: EliminationPlan, child: int, outer: int, labels: Ints
) -> tuple[int, int]:
    """Where a child's table holds the labels of the positions before `outer`, its first node
    aside, and the step from one label of that node to the next."""
    place, step = plan.table_start[child], 1
    for i in range(plan.scope[child, 0], 1, -1):
        u = plan.order[plan.scope[child, i]]
        if plan.scope[child, i] < outer:
            place += step * labels[u]
        step *= n_labels(layout, u)
    return place, step


@inline
def _map_block(
    layout: Layout, plan: EliminationPlan, p: int, split: int, child: int, places: Ints
) -> None:
    """Where a child keeps each entry of a block, in which scope[split + 1:] varies."""
    j, step, size = plan.scope[child, 0], 1, 1
    places[0] = 0
    for i in range(plan.scope[p, 0], split, -1):
        k = n_labels(layout, plan.order[plan.scope[p, i]])
        is_shared = plan.scope[child, j] == plan.scope[p, i]
        for b in range(1, k):
            for entry in range(size):
                places[b * size + entry] = places[entry] + b * step * is_shared
        size *= k
        if is_shared:
            j, step = j - 1, step * k


@inline
def _sum_inner(
    layout: Layout, plan: EliminationPlan, p: int, split: int, block: int, inner: Floats
) -> None:
    graph, v, size = layout.graph, plan.order[p], 1
    for a in range(n_labels(layout, v)):
        inner[a * block] = layout.unary[layout.label_start[v] + a]
    for i in range(plan.scope[p, 0], split, -1):
        u, arc = plan.order[plan.scope[p, i]], -1
        for j in range(graph.start[v], graph.start[v + 1]):
            if graph.ends[graph.arcs[j] ^ 1] == u:
                arc = graph.arcs[j]
        for a in range(n_labels(layout, v)):
            for b in range(n_labels(layout, u) - 1, -1, -1):
                score = pair_score(layout, arc, a, b) if arc >= 0 else 0.0
                for entry in range(size):
                    inner[a * block + b * size + entry] = inner[a * block + entry] + score
        size *= n_labels(layout, u)


@inline
def _fill_table(
    layout: Layout, plan: EliminationPlan, p: int, work: _Buckets, allowance: int
) -> bool:
    """Go on with position p's table, and say whether it is finished."""
    graph, v, scope, state = layout.graph, plan.order[p], plan.scope[p], work.state
    split, block, size = scope[0], 1, 1
    for i in range(scope[0], 0, -1):
        size *= n_labels(layout, plan.order[scope[i]])
        if size <= _BLOCK:
            split, block = i - 1, size
    outer = scope[split] + 1 if split else p
    _sum_inner(layout, plan, p, split, block, work.inner)
    owner = plan.child[scope[1]]
    while owner >= 0 and owner != p:
        owner = plan.sibling[owner]
    for entry in range(state[_ENTRY], size, block):
        if state[_WORK] >= allowance:
            state[_ENTRY] = entry
            return False
        rest = entry // block
        for i in range(split, 0, -1):
            u = plan.order[scope[i]]
            rest, work.labels[u] = divmod(rest, n_labels(layout, u))
        fill(work.best, 0, block, -np.inf)
        for a in range(n_labels(layout, v)):
            shift = 0.0
            for i in range(graph.start[v], graph.start[v + 1]):
                u = graph.ends[graph.arcs[i] ^ 1]
                if p < plan.position[u] < outer:
                    shift += pair_score(layout, graph.arcs[i], a, work.labels[u])
            if shift == -np.inf and (a > 0 or entry > state[_ENTRY]):
                continue
            sums, at, child, count = work.inner, a * block, plan.child[p], 0
            while child >= 0:
                places = work.places[min(count, _MAPS)]
                if count >= _MAPS or (a == 0 and entry == state[_ENTRY]):
                    _map_block(layout, plan, p, split, child, places)
                place, step = _locate(layout, plan, child, outer, work.labels)
                for i in range(block):
                    work.sums[i] = sums[at + i] + work.arena[place + a * step + places[i]]
                sums, at, child, count = work.sums, 0, plan.sibling[child], count + 1
            for i in range(0, block, LANES):
                entries = load(sums, at + i, block - i, 0.0) + shift
                store(work.best, i, LANES, maximum(entries, load(work.best, i, LANES, 0.0)))
            state[_WORK] += 25 + block * (2 + 7 * count) // 10
        if owner == p:
            fill(work.arena, plan.table_start[p] + entry, block, 0.0)
        add_scaled(work.arena, plan.table_start[p] + entry, 1.0, work.best, 0, block)
    return True


@inline
def _choose_label(layout: Layout, plan: EliminationPlan, p: int, work: _Buckets) -> None:
    """The best label beside those of the later nodes."""
    graph, v, scores = layout.graph, plan.order[p], work.sums
    k, child, best = n_labels(layout, v), plan.child[p], 0
    for a in range(k):
        scores[a] = layout.unary[layout.label_start[v] + a]
    for i in range(graph.start[v], graph.start[v + 1]):
        u = graph.ends[graph.arcs[i] ^ 1]
        for a in range(k if plan.position[u] > p else 0):
            scores[a] += pair_score(layout, graph.arcs[i], a, work.labels[u])
    while child >= 0:
        place, step = _locate(layout, plan, child, len(plan.order), work.labels)
        for a in range(k):
            scores[a] += work.arena[place + a * step]
        child = plan.sibling[child]
    for a in range(k):
        if scores[a] > scores[best]:
            best = a
    work.labels[v] = best
