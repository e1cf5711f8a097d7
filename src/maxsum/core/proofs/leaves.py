"""The bound at a leaf: the energy, less what some nodes must lose together, by elimination."""

import itertools
import math
from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np

from maxsum.core.arrays import EPSILON, Flags, Floats, Ints, split_at, starts_of
from maxsum.core.higher_order.tables import DenseTable
from maxsum.core.proofs.state import ProofState
from maxsum.core.proofs.steps import FalseProof

# Of all the tables that wait in buckets at one time: 1 GiB.
MOST_LEAF_ENTRIES = 1 << 27
_MOST_SCORED_TUPLES = 1024
# A bucket is added up for so many entries at a time, or for one label.
_SLAB = 1 << 16


def leaf_bound(state: ProofState, order: Ints) -> float:
    """`order` lists distinct nodes, each with at least two labels left."""
    if not len(order) or state.energy.total == -np.inf:
        return state.energy.total
    position, sizes = np.full(len(state.counts), -1), state.n_live[order].tolist()
    position[order] = np.arange(len(order))
    buckets: list[list[tuple[list[int], Floats]]] = [[] for _ in order]
    n_tables = n_waiting = 0
    for nodes, table in _tables(state, position >= 0):
        axes = position[nodes].argsort()
        buckets[position[nodes].min()].append(
            (position[nodes][axes].tolist(), table.transpose(axes))
        )
        n_tables, n_waiting = n_tables + 1, n_waiting + table.size
    best = 0.0
    for p, bucket in enumerate(buckets):
        scope = sorted({q for own, _ in bucket for q in own} - {p})
        if (n_waiting := n_waiting + math.prod(sizes[q] for q in scope)) > MOST_LEAF_ENTRIES:
            raise FalseProof("its elimination needs larger tables than the limit allows")
        # Sums then grow along their slowest axis, which NumPy is quick at.
        bucket.sort(key=lambda item: -item[0][1] if len(item[0]) > 1 else -len(order))
        spread = [
            table.reshape(-1, *[sizes[q] if q in own else 1 for q in scope])
            for own, table in bucket
        ]
        step = max(_SLAB // math.prod(sizes[q] for q in scope), 1)
        slabs = (
            reduce(np.add, [own[a : a + step] for own in spread]) for a in range(0, sizes[p], step)
        )
        message = reduce(np.maximum, (own.max(axis=0) if step > 1 else own[0] for own in slabs))
        n_waiting -= sum(table.size for table in spread)
        bucket.clear()
        if scope:
            buckets[scope[0]].append((scope, message))
        else:
            best += float(message)
    return state.energy.total + best * (1 - 2 * (n_tables + len(state.phi)) * EPSILON)


def joined_factors(state: ProofState, is_inside: Flags) -> Iterator[int]:
    """Those that take part: small enough to list, with no undecided node outside."""
    n_live = state.n_live
    for i, factor in enumerate(state.problem.factors):
        sizes = n_live[factor.nodes]
        is_small = (
            isinstance(factor, DenseTable) or math.prod(sizes.tolist()) <= _MOST_SCORED_TUPLES
        )
        if is_small and sizes.max() > 1 and is_inside[factor.nodes[sizes > 1]].all():
            yield i


def _tables(state: ProofState, is_inside: Flags) -> Iterator[tuple[Ints, Floats]]:
    """Over the labels that are left. An edge that leads outside counts its best entries."""
    energy, is_live, edges, n_live = (
        state.energy,
        state.is_live,
        state.problem.graph.edges,
        state.n_live,
    )
    is_within, labels = (
        is_inside[edges[:, 0]] & is_inside[edges[:, 1]],
        state.slot_label[: state.slot_start[-1]],
    )
    leads_out = ~is_within[state.slot_edge]
    unary = energy.nodes + np.bincount(labels[leads_out], energy.slots[leads_out], len(is_live))
    starts = starts_of(n_live)
    vectors = split_at(unary[is_live & is_inside[state.label_node]], starts_of(n_live[is_inside]))
    yield from zip(np.flatnonzero(is_inside)[:, None], vectors, strict=True)

    number = (is_live.cumsum() - 1 - starts[state.label_node])[labels]
    shapes, (_, first, second) = n_live[edges], state.entries
    table_start = starts_of(shapes.prod(axis=1) * is_within)
    is_used = is_within[state.slot_edge[first]] & (energy.entries > -np.inf)
    edge, pool = state.slot_edge[first[is_used]], np.full(table_start[-1], -np.inf)
    pool[table_start[edge] + number[first[is_used]] * shapes[edge, 1] + number[second[is_used]]] = (
        energy.entries[is_used]
    )
    for e in np.flatnonzero(is_within).tolist():
        yield edges[e], pool[table_start[e] : table_start[e + 1]].reshape(shapes[e])

    for i in joined_factors(state, is_inside):
        factor = state.problem.factors[i]
        vectors = split_at(state.factor_phi(i), starts_of(factor.counts))
        live = [np.flatnonzero(vector > -np.inf) for vector in vectors]
        if isinstance(factor, DenseTable):
            scores = factor.scores[
                _outer_sum([own * stride for own, stride in zip(live, factor.strides, strict=True)])
            ]
        else:
            scores = np.array([factor.score(np.array(y)) for y in itertools.product(*live)])
        moved = _outer_sum([vector[own] for vector, own in zip(vectors, live, strict=True)])
        losses = np.minimum(scores - factor.extent[1] + moved - energy.factor_peaks[i], 0.0)
        nodes = factor.nodes[n_live[factor.nodes] > 1]
        yield nodes, losses.reshape(n_live[nodes])


def _outer_sum(vectors: list[Any]) -> Any:
    return reduce(lambda sums, vector: np.add.outer(sums, vector).ravel(), vectors)
