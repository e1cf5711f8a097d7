"""The flat form of a problem, which every solver and learner reads.

A *label* here is a (node, label) pair's place in `unary`. A *slot* is an (arc, label) pair's
place in a reparametrisation φ, which is one flat array. A *factor* is a node or an edge; arrays
over factors list the nodes first.
"""

from typing import NamedTuple

import numpy as np

from maxsum.core.adjacency import Adjacency
from maxsum.core.arrays import Floats, Ints
from maxsum.core.kernels.jit import inline, kernel
from maxsum.core.kernels.lanes import (
    LANES,
    greatest,
    load,
    maximum,
    raised,
    splat,
)


class Layout(NamedTuple):
    graph: Adjacency
    label_start: Ints  # (n + 1,) node v owns unary[label_start[v]:label_start[v + 1]]
    slot_start: Ints  # (2m + 1,) an arc owns phi[slot_start[arc]:slot_start[arc + 1]]
    unary: Floats
    table: Ints  # (m,) each edge's table
    weight: Floats  # (m,) a positive factor on it
    table_start: Ints  # (tables + 1,) table t is pool[table_start[t]:], row by row
    pool: Floats


@inline
def n_labels(layout: Layout, v: int) -> int:
    return layout.label_start[v + 1] - layout.label_start[v]


@inline
def n_slots(layout: Layout, arc: int) -> int:
    return layout.slot_start[arc + 1] - layout.slot_start[arc]


@inline
def pair_place(layout: Layout, arc: int, here: int, there: int) -> int:
    """Where `pool` holds label `here` at the arc's node with label `there` at its other end."""
    row, column = (there, here) if arc & 1 else (here, there)
    return layout.table_start[layout.table[arc >> 1]] + row * n_slots(layout, arc | 1) + column


@inline
def pair_score(layout: Layout, arc: int, here: int, there: int) -> float:
    return layout.weight[arc >> 1] * layout.pool[pair_place(layout, arc, here, there)]


@inline
def node_entry(layout: Layout, phi: Floats, v: int, a: int) -> float:
    """q^φ_v(a) = q_v(a) − Σ_u φ_vu(a)"""
    graph = layout.graph
    entry = layout.unary[layout.label_start[v] + a]
    for i in range(graph.start[v], graph.start[v + 1]):
        entry -= phi[layout.slot_start[graph.arcs[i]] + a]
    return entry


@inline
def edge_entry(layout: Layout, phi: Floats, e: int, a: int, b: int) -> float:
    """g^φ_uv(a, b) = g_uv(a, b) + φ_uv(a) + φ_vu(b)"""
    first, second = layout.slot_start[2 * e], layout.slot_start[2 * e + 1]
    return pair_score(layout, 2 * e, a, b) + phi[first + a] + phi[second + b]


def zero_phi(layout: Layout) -> Floats:
    return np.zeros(layout.slot_start[-1])


def most_labels(layout: Layout) -> int:
    return int((layout.label_start[1:] - layout.label_start[:-1]).max(initial=1))


def is_binary(layout: Layout) -> bool:
    return bool((np.diff(layout.label_start) == 2).all())


def n_factors(layout: Layout) -> int:
    return len(layout.graph.order) + len(layout.table)


def slot_labels(layout: Layout) -> Ints:
    """For each slot, its label's place in `unary`."""
    shift = layout.label_start[layout.graph.ends] - layout.slot_start[:-1]
    return np.arange(layout.slot_start[-1]) + np.repeat(shift, np.diff(layout.slot_start))


def heaviest_labels(starts: Ints, weights: Floats | Ints) -> Ints:
    """Each node's first label of the greatest weight."""
    heaviest = np.repeat(np.maximum.reduceat(weights, starts[:-1]), np.diff(starts))
    places = np.flatnonzero(weights == heaviest)
    return places[np.searchsorted(places, starts[:-1])] - starts[:-1]


def chosen_entries(layout: Layout, labels: Ints) -> Floats:
    """The entry that a labelling takes from each factor."""
    entries = np.empty(n_factors(layout))
    choose_entries(layout, np.ascontiguousarray(labels, np.int64), entries)
    return entries


@kernel
def choose_entries(layout: Layout, labels: Ints, entries: Floats) -> None:
    ends, n = layout.graph.ends, len(labels)
    for v in range(n):
        entries[v] = layout.unary[layout.label_start[v] + labels[v]]
    for e in range(len(layout.table)):
        entries[n + e] = pair_score(layout, 2 * e, labels[ends[2 * e]], labels[ends[2 * e + 1]])


def reduce_factors(layout: Layout, reduction: np.ufunc) -> Floats:
    """Each factor's maximum or minimum, reading a shared table once."""
    nodes = reduction.reduceat(layout.unary, layout.label_start[:-1])
    tables = reduction.reduceat(layout.pool, layout.table_start[:-1])
    return np.concatenate([nodes, layout.weight * tables[layout.table]])


def factor_peaks(layout: Layout, phi: Floats, padding: float = 0.0) -> Floats:
    """Each factor's greatest entry under φ. Their sum is the energy.

    Each entry is first raised by `padding` times the size of its terms, to cover rounding.
    """
    peaks = np.empty(n_factors(layout))
    fill_peaks(layout, phi, padding, peaks)
    return peaks


@kernel
def fill_peaks(layout: Layout, phi: Floats, padding: float, peaks: Floats) -> None:
    graph, n = layout.graph, len(layout.graph.order)
    for v in range(n):
        k, best = n_labels(layout, v), splat(-np.inf)
        for a in range(0, k, LANES):
            entries = raised(load(layout.unary, layout.label_start[v] + a, k - a, -np.inf), padding)
            for i in range(graph.start[v], graph.start[v + 1]):
                taken = load(phi, layout.slot_start[graph.arcs[i]] + a, k - a, 0.0)
                entries += raised(0.0 - taken, padding)
            best = maximum(entries, best)
        peaks[v] = greatest(best)
    for e in range(len(layout.table)):
        k, best = n_slots(layout, 2 * e + 1), splat(-np.inf)
        for b in range(0, k, LANES):
            second = raised(load(phi, layout.slot_start[2 * e + 1] + b, k - b, 0.0), padding)
            for a in range(n_slots(layout, 2 * e)):
                first = raised(splat(phi[layout.slot_start[2 * e] + a]), padding)
                row = load(layout.pool, pair_place(layout, 2 * e, a, b), k - b, -np.inf)
                best = maximum(raised(layout.weight[e] * row, padding) + first + second, best)
        peaks[n + e] = greatest(best)


def unshared(layout: Layout, phi: Floats | None = None) -> Layout:
    """A copy, under φ if one is given, in which edge e has table e to itself, with weight 1."""
    sizes = np.diff(layout.slot_start)
    table_start = np.concatenate([[0], np.cumsum(sizes[::2] * sizes[1::2])])
    copy = layout._replace(
        unary=np.empty_like(layout.unary),
        table=np.arange(len(layout.table), dtype=np.int32),
        weight=np.ones(len(layout.table)),
        table_start=table_start,
        pool=np.empty(table_start[-1]),
    )
    _fill_entries(layout, zero_phi(layout) if phi is None else phi, copy)
    return copy


@kernel
def _fill_entries(layout: Layout, phi: Floats, copy: Layout) -> None:
    for v in range(len(layout.graph.order)):
        for a in range(n_labels(layout, v)):
            copy.unary[layout.label_start[v] + a] = node_entry(layout, phi, v, a)
    for e in range(len(layout.table)):
        for a in range(n_slots(layout, 2 * e)):
            for b in range(n_slots(layout, 2 * e + 1)):
                copy.pool[pair_place(copy, 2 * e, a, b)] = edge_entry(layout, phi, e, a, b)
