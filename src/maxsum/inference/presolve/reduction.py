"""A smaller problem made from some of the labels, and the way back from it.

A node with one label left is folded into its neighbours. A *follower*, whose label is a
function of a neighbour's, is folded into that neighbour. An edge whose table is a sum of a row
and a column is folded into its ends. Scores change only by a constant.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from maxsum.core.adjacency import arcs_of, build_adjacency
from maxsum.core.arrays import Flags, Floats, Ints, pieces, starts_of
from maxsum.core.kernels.jit import inline, kernel
from maxsum.core.layout import Layout, pair_score, zero_phi


class Reduced(NamedTuple):
    """A smaller problem, with a labelling and a φ to start from."""

    layout: Layout
    labels: Ints
    phi: Floats
    lift: Callable[[Ints], Ints]  # to the labelling that it stands for


class _Mapping(NamedTuple):
    home: Ints  # (n,) the node that decides each old one, or -1 if it is fixed
    pick_start: Ints  # (n + 1,)
    picks: Ints  # an old node's label for each label of its home
    edge: Ints  # (m,) the new edge that each old one is part of, or -1

    def lift(self, labels: Ints) -> Ints:
        return self.picks[self.pick_start[:-1] + np.append(labels, 0)[self.home]]


def count_live(layout: Layout, alive: Flags) -> Ints:
    return np.add.reduceat(alive, layout.label_start[:-1], dtype=np.int64)


def reduced_entries(layout: Layout, alive: Flags) -> float:
    """At most this many table entries are left by `reduce_problem`."""
    counts = count_live(layout, alive)
    counts = np.where(counts > 1, counts, 0.0)[layout.graph.ends]
    return float(counts[::2] @ counts[1::2])


def reduce_problem(layout: Layout, alive: Flags, labels: Ints, phi: Floats) -> Reduced:
    """The labelling must be allowed, and use only live labels."""
    counts, m = count_live(layout, alive), len(layout.table)
    picks = np.flatnonzero(alive) - np.repeat(layout.label_start[:-1], counts)
    home = np.where(counts > 1, np.arange(len(counts)), -1)
    mapping, couples = _Mapping(home, starts_of(counts), picks, np.full(m, -1)), np.zeros(m, bool)
    _merge_followers(layout, mapping, np.zeros(len(counts), bool), np.empty_like(picks), couples)
    return _build(layout, mapping, couples, labels, phi)


def contract(layout: Layout, home: Ints, labels: Ints, phi: Floats) -> Reduced:
    """Binary nodes with one home keep their labels or flip together. Those with -1 keep them."""
    is_free = home >= 0
    picks = np.delete(np.column_stack([labels, 1 - labels]), 2 * np.flatnonzero(~is_free) + 1)
    mapping = _Mapping(home, starts_of(1 + is_free), picks, np.full(len(layout.table), -1))
    first, second = home[layout.graph.ends].reshape(-1, 2).T
    return _build(layout, mapping, (first >= 0) & (second >= 0) & (first != second), labels, phi)


def induced(layout: Layout, inside: Flags) -> tuple[Layout, Ints]:
    """The problem on some nodes and the edges between them, and where its slots came from."""
    nodes, pairs = np.flatnonzero(inside), layout.graph.ends.reshape(-1, 2)
    edges = np.flatnonzero(inside[pairs[:, 0]] & inside[pairs[:, 1]])
    tables, table = np.unique(layout.table[edges], return_inverse=True)
    label_start, labels = pieces(layout.label_start, nodes)
    slot_start, slots = pieces(layout.slot_start, arcs_of(edges))
    table_start, entries = pieces(layout.table_start, tables)
    part = Layout(
        graph=build_adjacency(
            len(nodes), (np.cumsum(inside, dtype=np.int32) - 1)[pairs[edges].ravel()]
        ),
        label_start=label_start,
        slot_start=slot_start,
        unary=layout.unary[labels],
        table=table.astype(np.int32),
        weight=layout.weight[edges],
        table_start=table_start,
        pool=layout.pool[entries],
    )
    return part, slots


def _build(layout: Layout, mapping: _Mapping, couples: Flags, labels: Ints, phi: Floats) -> Reduced:
    """Renumber the homes, which are old nodes until now, and add up the scores."""
    counts, ends = np.diff(mapping.pick_start), layout.graph.ends
    is_kept = mapping.home == np.arange(len(counts))
    mapping.home[:] = np.append(np.cumsum(is_kept) - 1, -1)[mapping.home]
    counts, n = counts[is_kept], int(is_kept.sum())

    first, second = mapping.home[ends[::2][couples]], mapping.home[ends[1::2][couples]]
    keys = np.minimum(first, second) * n + np.maximum(first, second)
    keys, mapping.edge[couples] = np.unique(keys, return_inverse=True)
    new_ends = np.column_stack(np.divmod(keys, max(n, 1))).astype(np.int32).reshape(-1)
    sizes = counts[new_ends]
    table_start = starts_of(sizes[::2] * sizes[1::2])
    small = Layout(
        graph=build_adjacency(n, new_ends),
        label_start=starts_of(counts),
        slot_start=starts_of(sizes),
        unary=np.zeros(counts.sum()),
        table=np.arange(len(keys), dtype=np.int32),
        weight=np.ones(len(keys)),
        table_start=table_start,
        pool=np.zeros(table_start[-1]),
    )
    _gather_scores(layout, mapping, small.label_start, small.unary, table_start, small.pool)
    carried = zero_phi(small)
    _gather_phi(layout, mapping, phi, small.slot_start, carried)
    places = np.flatnonzero(mapping.picks == np.repeat(labels, np.diff(mapping.pick_start)))
    return Reduced(small, (places - mapping.pick_start[:-1])[is_kept], carried, mapping.lift)


def reduction_work(layout: Layout, small: Layout) -> float:
    return 1.5e5 + 15.0 * (len(layout.table) + len(layout.unary)) + 3.0 * len(small.pool)


@inline
def _picks(mapping: _Mapping, v: int) -> tuple[Ints, int]:
    picks = mapping.picks[mapping.pick_start[v] : mapping.pick_start[v + 1]]
    return picks, len(picks)


@inline
def _match(layout: Layout, arc: int, here: Ints, there: Ints, partners: Ints) -> bool:
    """Whether each label here allows just one label there, and no two allow the same."""
    for i in range(len(here)):
        found = 0
        for b in there:
            if pair_score(layout, arc, here[i], b) > -np.inf:
                found, partners[i] = found + 1, b
        for j in range(i):
            found += partners[j] == partners[i]
        if found != 1 or pair_score(layout, arc, here[i], partners[i]) == -np.inf:
            return False
    return True


@inline
def _is_separable(layout: Layout, arc: int, here: Ints, there: Ints) -> bool:
    corner = pair_score(layout, arc, here[0], there[0])
    for a in here:
        rise = pair_score(layout, arc, a, there[0]) - corner
        for b in there:
            if pair_score(layout, arc, a, b) - pair_score(layout, arc, here[0], b) != rise:
                return False
    return True


@kernel
def _merge_followers(
    layout: Layout, mapping: _Mapping, leads: Flags, partners: Ints, couples: Flags
) -> None:
    """Set the followers' homes and picks. Then mark the edges that still join two nodes."""
    ends, home = layout.graph.ends, mapping.home
    for arc in range(len(ends)):
        u, v = ends[arc], ends[arc ^ 1]
        (here, k), (there, other_k) = _picks(mapping, u), _picks(mapping, v)
        is_free = home[u] >= 0 and home[v] == v and home[u] != v and not leads[v]
        if is_free and k == other_k and _match(layout, arc, here, there, partners):
            home[v], leads[home[u]] = home[u], True
            for i in range(k):
                there[i] = partners[i]
    for e in range(len(couples)):
        u, v = ends[2 * e], ends[2 * e + 1]
        if home[u] >= 0 and home[v] >= 0 and home[u] != home[v]:
            couples[e] = not _is_separable(
                layout, 2 * e, _picks(mapping, u)[0], _picks(mapping, v)[0]
            )


@kernel
def _gather_scores(
    layout: Layout,
    mapping: _Mapping,
    label_start: Ints,
    unary: Floats,
    table_start: Ints,
    pool: Floats,
) -> None:
    """Add each old node and edge to the new node or edge that it is part of."""
    ends, home, new_edge = layout.graph.ends, mapping.home, mapping.edge
    for v in range(len(home)):
        here, k = _picks(mapping, v)
        for i in range(k if home[v] >= 0 else 0):
            unary[label_start[home[v]] + i] += layout.unary[layout.label_start[v] + here[i]]
    for e in range(len(new_edge)):
        arc = 2 * e + (home[ends[2 * e]] > home[ends[2 * e + 1]])
        u, v = home[ends[arc]], home[ends[arc ^ 1]]
        if v < 0:
            continue
        (here, k), (there, columns) = _picks(mapping, ends[arc]), _picks(mapping, ends[arc ^ 1])
        if new_edge[e] >= 0:
            for i in range(k):
                row = table_start[new_edge[e]] + i * columns
                for j in range(columns):
                    pool[row + j] += pair_score(layout, arc, here[i], there[j])
            continue
        for j in range(columns):
            unary[label_start[v] + j] += pair_score(layout, arc, here[j if u == v else 0], there[j])
        corner = pair_score(layout, arc, here[0], there[0])
        for i in range(k if 0 <= u < v else 0):
            unary[label_start[u] + i] += pair_score(layout, arc, here[i], there[0]) - corner


@kernel
def _gather_phi(
    layout: Layout, mapping: _Mapping, phi: Floats, slot_start: Ints, out: Floats
) -> None:
    ends, home = layout.graph.ends, mapping.home
    for arc in range(len(ends)):
        if mapping.edge[arc >> 1] >= 0:
            here, k = _picks(mapping, ends[arc])
            first = slot_start[2 * mapping.edge[arc >> 1] + (home[ends[arc]] > home[ends[arc ^ 1]])]
            for i in range(k):
                out[first + i] += phi[layout.slot_start[arc] + here[i]]
