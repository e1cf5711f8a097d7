"""Mini-buckets as node splitting (Choi, Chavira and Darwiche, 2007).

A bucket whose table would be too large is divided, and each part gets its own copy of the node.
Exact elimination of the graph of copies is then mini-bucket elimination of the problem.
"""

from typing import NamedTuple

import numpy as np

from maxsum.core.arrays import Floats, Ints, ranges, starts_of
from maxsum.core.kernels.jit import inline, kernel
from maxsum.core.kernels.union_find import find_root
from maxsum.inference.elimination.factor_graph import FactorGraph, new_factor_graph
from maxsum.inference.elimination.ordering import GENEROUS, EliminationPlan, plan_in_order

# A table is tried in this many of the latest parts, so that a hub costs linear time.
_PARTS_TRIED = 32
_LARGEST_LINK = 1 << 12


class NodeSplit(NamedTuple):
    factors: FactorGraph  # the same factors, over the copies; those of a node are consecutive
    plan: EliminationPlan
    original: Ints  # for each copy, its node
    label: Ints  # and for each of their labels, its place in the problem's `unary`
    n_copies: Ints  # of each node
    # Neighbouring copies whose tables share other nodes each get a last factor over those, and
    # themselves. The tables end the pool: the first copies' half, and then the second copies'.
    links: Ints  # (l,) the first copy of each
    link_sizes: Ints


class _Parts(NamedTuple):
    """The factors, and then the table that each copy leaves."""

    scope: Ints  # (tables, width + 1) the width, and then the nodes
    size: Floats
    into: Ints  # the table that it has been added to, or itself
    waiting: Ints  # scratch: those in the bucket
    seen: Ints  # the latest node in whose bucket it was
    original: Ints
    copy: Ints  # for each slot


def split_nodes(factors: FactorGraph, order: Ints, most_entries: float) -> NodeSplit:
    """No table exceeds `most_entries`, unless a factor's does."""
    n_factors, most = len(factors.weight), len(factors.scope) + len(order)
    width = int(max(np.log2(most_entries) + 1, factors.arity.max(initial=1)))
    scope, size = np.zeros((n_factors + most, width + 1), np.int32), np.empty(n_factors + most)
    into, waiting, seen = np.arange(len(size)), np.empty(most, np.int64), np.full(len(size), -1)
    tables = _Parts(
        scope, size, into, waiting, seen, np.empty(most, np.int64), factors.scope.copy()
    )
    original = tables.original[: _divide(factors, order, float(most_entries), tables)]
    counts, n_copies = factors.counts[original], np.bincount(original, minlength=len(order))
    label = ranges(factors.label_start[original], counts)
    unary = factors.unary[label] / n_copies[original].repeat(counts)
    shared = factors.table_at, factors.weight, factors.pool
    copies = new_factor_graph(counts, unary, factors.arity, tables.copy, shared)
    plan = plan_in_order(copies, np.arange(len(original)), GENEROUS._replace(width=width))
    links, sizes, arity, members = _links(plan, original)
    if len(links):
        starts = len(factors.pool) + starts_of(np.tile(sizes, 2))
        pool = np.append(factors.pool, np.zeros(2 * sizes.sum()))
        weight = np.append(factors.weight, np.ones(2 * len(links)))
        arity, members = np.r_[factors.arity, arity, arity], np.append(tables.copy, members)
        linked = np.append(factors.table_at, starts[:-1]), weight, pool
        copies = new_factor_graph(counts, unary, arity, members, linked)
    return NodeSplit(copies, plan, original, label, n_copies, links, sizes)


def _links(plan: EliminationPlan, original: Ints) -> tuple[Ints, Ints, Ints, Ints]:
    """Each link's first copy, size and arity, and the scopes of all first and second factors."""
    firsts, width = np.flatnonzero(original[1:] == original[:-1]), plan.scope[:, 0].max(initial=0)
    sides = []
    for copies in firsts, firsts + 1:
        rows = plan.scope[plan.position[copies], : width + 1]
        members = np.where(np.arange(width + 1) <= rows[:, :1], plan.order[rows], -1)
        members[:, 0] = copies
        sides.append(members)
    own, other = sides[0], np.full_like(sides[0], -1)
    for column in sides[1].T[:, :, None]:
        is_same = (original[own] == original[column]) & (own >= 0) & (column >= 0)
        other = np.where(is_same, column, other)
    sizes = np.where(other >= 0, plan.counts[own], 1).cumprod(axis=1)
    is_shared = (other >= 0) & (sizes <= _LARGEST_LINK)
    is_shared &= (is_link := is_shared.sum(axis=1) > 1)[:, None]
    sizes, arity = (sizes * is_shared).max(axis=1)[is_link], is_shared.sum(axis=1)[is_link]
    return firsts[is_link], sizes, arity, np.append(own[is_shared], other[is_shared])


@inline
def _merge(
    factors: FactorGraph, tables: _Parts, part: int, other: int, v: int, keep: bool
) -> float:
    """The size of a part's table with the other's nodes, v aside, which it may keep."""
    scope, size = tables.scope, tables.size[part]
    for i in range(1, scope[other, 0] + 1):
        u, is_new = scope[other, i], scope[other, i] != v
        for j in range(1, scope[part, 0] + 1):
            is_new &= scope[part, j] != u
        if is_new:
            size *= factors.label_start[u + 1] - factors.label_start[u]
        if is_new and keep:
            scope[part, 0] += 1
            scope[part, scope[part, 0]] = u
    return size


@kernel
def _divide(factors: FactorGraph, order: Ints, most_entries: float, tables: _Parts) -> int:
    """The widest tables go first, each to the part that it enlarges least. Returns the copies."""
    n_factors = n_tables = len(factors.weight)
    for slot, f in enumerate(factors.owner):
        tables.scope[f, 0] += 1
        tables.scope[f, tables.scope[f, 0]] = factors.scope[slot]
    for v in order:
        slots, first = factors.slots[factors.start[v] : factors.start[v + 1]], n_tables
        n_waiting = widest = 0
        for slot in slots:
            table = find_root(tables.into, factors.owner[slot])
            if tables.seen[table] != v:
                tables.seen[table], tables.waiting[n_waiting] = v, table
                n_waiting, widest = n_waiting + 1, max(widest, tables.scope[table, 0])
        for width in range(widest, 0, -1):
            for table in tables.waiting[:n_waiting]:
                if tables.scope[table, 0] != width:
                    continue
                best, least = n_tables, np.inf
                for part in range(max(first, n_tables - _PARTS_TRIED), n_tables):
                    size = _merge(factors, tables, part, table, v, False)
                    fits = size <= max(most_entries, tables.size[part])
                    if fits and size / tables.size[part] < least:
                        best, least = part, size / tables.size[part]
                if best == n_tables:
                    tables.size[best], n_tables = 1.0, n_tables + 1
                tables.size[best] = _merge(factors, tables, best, table, v, True)
                tables.into[table] = best
        n_tables = max(n_tables, first + 1)
        for part in range(first, n_tables):
            tables.original[part - n_factors] = v
        for slot in slots:
            tables.copy[slot] = find_root(tables.into, factors.owner[slot]) - n_factors
    return n_tables - n_factors
