"""Elimination orders (min-fill and breadth-first), and what each would cost.

Eliminating a node leaves a table over its *scope*: the later nodes that it touches, directly or
through nodes already eliminated. Scopes hold positions in the order, not node numbers. The
largest scope is the order's induced width, which is at least the graph's treewidth.
"""

from typing import NamedTuple

import numpy as np

from maxsum.core.arrays import Flags, Floats, Ints
from maxsum.core.kernels.bits import count_bits, lowest_bit
from maxsum.core.kernels.jit import inline, kernel
from maxsum.core.layout import Layout, n_labels

WIDEST = 31
# The entries of all of one component's tables: 512 MiB.
MOST_ENTRIES = 1 << 26
# The greedy order takes a matrix over a component's nodes.
_MOST_GREEDY_NODES = 2048
_WORTH_A_GREEDY_ORDER = 300.0  # work for each node


class EliminationPlan(NamedTuple):
    order: Ints  # (n,) the nodes, component by component
    part_start: Ints  # (c + 1,) where each component starts in `order`
    position: Ints  # (n,) each node's place in `order`
    scope: Ints  # (n, WIDEST + 1) by position: the width, and then the scope in rising order
    table_start: Ints  # (n,) by position, in the component's arena; equal scopes share a table
    child: Ints  # (n,) the first earlier position whose table is consumed here, or -1
    sibling: Ints  # (n,) the next one after this
    work: Floats  # (c,) inf if the tables would not fit
    entries: Floats  # (c,)

    def members(self, part: int) -> Flags:
        return (self.position >= self.part_start[part]) & (
            self.position < self.part_start[part + 1]
        )


def components(layout: Layout, inside: Flags | None = None) -> tuple[Ints, Ints]:
    """The nodes, each component breadth first from a far corner, and where each one starts."""
    n = len(layout.graph.order)
    order, part_start = np.empty(n, np.int64), np.zeros(n + 1, np.int64)
    visits = np.zeros(n, np.int8) if inside is None else np.where(inside, 0, 2).astype(np.int8)
    count = _visit_components(layout, visits, order, part_start)
    return order[: part_start[count]], part_start[: count + 1]


def plan_elimination(layout: Layout, seed: int = 0) -> EliminationPlan:
    """For each component, the cheaper of a breadth-first front, which suits grids, and a greedy
    order of least fill-in, with ties broken by the seed."""
    front, part_start = components(layout)
    by_front = _surveyed(layout, front, part_start)
    sizes = np.diff(part_start)
    if (by_front.work[sizes > _MOST_GREEDY_NODES] == np.inf).any():
        by_front = _with_hubs_last(layout, by_front)
    tried = (sizes <= _MOST_GREEDY_NODES) & (by_front.work > _WORTH_A_GREEDY_ORDER * sizes)
    if not tried.any():
        return by_front
    most, greedy = sizes[tried].max(), by_front.order.copy()
    matrix, keys = np.empty((most + 1, -(-most // 64)), np.int64), np.empty((2, most))
    noise = np.random.default_rng(seed).random(most) if seed else np.zeros(most)
    _order_greedily(layout, by_front, np.flatnonzero(tried), noise, matrix, keys, greedy)
    return _cheaper(layout, by_front, greedy)


def _cheaper(layout: Layout, plan: EliminationPlan, order: Ints) -> EliminationPlan:
    """For each component, its plan or the new order."""
    other = _surveyed(layout, order, plan.part_start)
    is_better = other.work <= plan.work
    if is_better.all() or not is_better.any():
        return other if is_better.all() else plan
    mixed = np.where(np.repeat(is_better, np.diff(plan.part_start)), order, plan.order)
    return _surveyed(layout, mixed, plan.part_start)


def _with_hubs_last(layout: Layout, plan: EliminationPlan) -> EliminationPlan:
    """For components too large for a greedy order. Without its hubs, a graph may be a strip,
    which a front sweeps, or a tree, which it sweeps backwards."""
    is_hub = np.diff(layout.graph.start) > WIDEST
    part = np.arange(len(plan.work)).repeat(np.diff(plan.part_start))[plan.position]
    front = components(layout, ~is_hub)[0]
    for others in front, front[::-1]:
        order = np.append(others, np.flatnonzero(is_hub))
        plan = _cheaper(layout, plan, order[np.argsort(part[order], kind="stable")])
    return plan


def planning_work(layout: Layout) -> float:
    return 1e5 + 2000.0 * len(layout.graph.order) + 100.0 * len(layout.table)


def _surveyed(layout: Layout, order: Ints, part_start: Ints) -> EliminationPlan:
    n = len(order)
    position, table_start, child, sibling = np.full((4, n), -1)
    position[order] = np.arange(n)
    scope, (work, entries) = np.zeros((n, WIDEST + 1), np.int32), np.zeros((2, len(part_start) - 1))
    plan = EliminationPlan(
        order, part_start, position, scope, table_start, child, sibling, work, entries
    )
    _survey(layout, plan)
    return plan


@kernel
def _visit_components(layout: Layout, visits: Ints, order: Ints, part_start: Ints) -> int:
    graph, count = layout.graph, 0
    for root in range(len(order)):
        if visits[root]:
            continue
        # The first visit ends at a far corner, from which the second starts.
        for visit in range(1, 3):
            head, tail = part_start[count], part_start[count] + 1
            order[head], visits[root] = root, visit
            while head < tail:
                root = order[head]
                head += 1
                for i in range(graph.start[root], graph.start[root + 1]):
                    u = graph.ends[graph.arcs[i] ^ 1]
                    if visits[u] < visit:
                        order[tail], visits[u] = u, visit
                        tail += 1
        count += 1
        part_start[count] = tail
    return count


@inline
def _widen(scope: Ints, position: int) -> bool:
    """Insert a position into a scope. False if there is no room."""
    width = i = scope[0]
    while i > 0 and scope[i] > position:
        i -= 1
    if i > 0 and scope[i] == position:
        return True
    if width == WIDEST:
        return False
    for j in range(width, i, -1):
        scope[j + 1] = scope[j]
    scope[0], scope[i + 1] = width + 1, position
    return True


@inline
def _place_table(plan: EliminationPlan, part: int, p: int, size: float) -> None:
    """Add to the table of the parent's latest child if the scopes agree, or take a new one."""
    scope, parent = plan.scope[p], plan.scope[p, 1]
    twin = plan.child[parent]
    is_same = twin >= 0
    for i in range(scope[0] + 1):
        is_same = is_same and plan.scope[twin, i] == scope[i]
    if is_same:
        plan.table_start[p] = plan.table_start[twin]
    else:
        plan.table_start[p], plan.sibling[p], plan.child[parent] = plan.entries[part], twin, p
        plan.entries[part] += size


@kernel
def _survey(layout: Layout, plan: EliminationPlan) -> None:
    """Fill in each position's scope and table, and each component's work and entries."""
    graph = layout.graph
    for part in range(len(plan.work)):
        for p in range(plan.part_start[part], plan.part_start[part + 1]):
            v, scope, fits = plan.order[p], plan.scope[p], True
            for i in range(graph.start[v], graph.start[v + 1]):
                other = plan.position[graph.ends[graph.arcs[i] ^ 1]]
                fits = fits and (other < p or _widen(scope, other))
            size = 1.0
            for i in range(1, scope[0] + 1):
                size *= n_labels(layout, plan.order[scope[i]])
                fits = fits and (i == 1 or _widen(plan.scope[scope[1]], scope[i]))
            if fits and scope[0] and size <= MOST_ENTRIES:
                _place_table(plan, part, p, size)
            if not fits or max(size, plan.entries[part]) > MOST_ENTRIES:
                plan.work[part] = np.inf
                break
            rate, child = 0.2, plan.child[p]
            while child >= 0:
                rate, child = rate + 0.7, plan.sibling[child]
            plan.work[part] += 100 + rate * size * n_labels(layout, v)


@inline
def _fill_in(matrix: Ints, words: int, bits: Floats, v: int) -> float:
    """The links that eliminating v would add, by their ends' sizes; inf if v's table is huge."""
    fill = size = 0.0
    for word in range(words):
        left = matrix[v, word]
        while left:
            u = 64 * word + lowest_bit(left)
            left &= left - 1
            size += bits[u]
            if size > WIDEST:
                return np.inf
            missing = -1
            for other in range(words):
                missing += count_bits(matrix[v, other] & ~matrix[u, other])
            fill += bits[u] * missing
    return fill + 0.1 * size


@kernel
def _order_greedily(
    layout: Layout,
    plan: EliminationPlan,
    parts: Ints,
    noise: Floats,
    matrix: Ints,
    keys: Floats,
    order: Ints,
) -> None:
    """Take the node of least fill-in each time. `matrix` holds the neighbours as bit sets."""
    graph, fill, bits = layout.graph, keys[0], keys[1]
    for part in parts:
        first = plan.part_start[part]
        n = plan.part_start[part + 1] - first
        words = (n + 63) >> 6
        for v in range(n):
            node = plan.order[first + v]
            bits[v] = np.log2(n_labels(layout, node) + 1e-3)
            for word in range(words):
                matrix[v, word] = 0
            for i in range(graph.start[node], graph.start[node + 1]):
                u = plan.position[graph.ends[graph.arcs[i] ^ 1]] - first
                matrix[v, u >> 6] |= 1 << (u & 63)
        for v in range(n):
            fill[v] = _fill_in(matrix, words, bits, v)
        for step in range(n):
            v, least = -1, np.inf
            for u in range(n):
                # An eliminated node has NaN, which is less than nothing.
                key = (fill[u] + 1) * (1 + 0.5 * noise[u])
                if key < least:
                    v, least = u, key
            if v < 0:
                for u in range(n):
                    order[first + u] = plan.order[first + u]
                break
            order[first + step], fill[v] = plan.order[first + v], np.nan
            _link_neighbours(matrix, words, v, matrix[n])
            for word in range(words):
                left = matrix[n, word]
                while left:
                    u = 64 * word + lowest_bit(left)
                    left &= left - 1
                    fill[u] = _fill_in(matrix, words, bits, u)


@inline
def _link_neighbours(matrix: Ints, words: int, v: int, changed: Ints) -> None:
    """Take v out and join its neighbours. `changed` gets the nodes whose fill-in may differ."""
    for word in range(words):
        changed[word] = matrix[v, word]
    for word in range(words):
        left = matrix[v, word]
        while left:
            u, added = 64 * word + lowest_bit(left), -1
            left &= left - 1
            for other in range(words):
                added += count_bits(matrix[v, other] & ~matrix[u, other])
                matrix[u, other] |= matrix[v, other]
            matrix[u, u >> 6] ^= 1 << (u & 63)
            matrix[u, v >> 6] ^= 1 << (v & 63)
            for other in range(words if added else 0):
                changed[other] |= matrix[u, other]
