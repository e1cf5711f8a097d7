"""Depth-first branch and bound, with warm-started sweeps as the bound.

A choice fixes a node to a label; when that branch is finished, the label is removed. Only
labellings whose value exceeds a *target* are sought.
"""

from typing import NamedTuple

import numpy as np

from maxsum.core.arrays import Floats, Ints
from maxsum.core.jit import inline, kernel
from maxsum.core.layout import Layout, n_labels, pair_score
from maxsum.inference.network import TRAIL, WORK, Network, has_label
from maxsum.inference.propagation import assign, best_label, mask_unary, propagate, remove, undo
from maxsum.inference.sweep import (
    BACKWARD,
    FORWARD,
    Sweeper,
    decode,
    sweep,
    sweep_work,
    sweeper_for,
)

PAUSED, IMPROVED, EXHAUSTED = range(3)
_SAVED_PHI_BYTES = 1 << 27
_MOST_SWEEP_PAIRS = 12
_LEAST_PROGRESS = 0.08


class Tree(NamedTuple):
    """The state of a search."""

    layout: Layout  # its unary is scratch: the scores, with -inf for removed labels
    phi: Floats
    work: Sweeper
    sweep_cost: int
    strength: Floats  # (m,) how much an edge's table can matter
    labels: Ints  # (n,) the last labelling decoded
    choices: Ints  # (n, 3) the node, its label and the trail's length at each open choice
    bounds: Floats  # (n + 1,) a bound on what is left to search at each depth
    saved_phi: Floats  # (depths, slots) φ at the first choices, as many as memory allows
    depth: Ints  # (1,)


def new_tree(layout: Layout, phi: Floats, bound: float) -> Tree:
    n = len(layout.graph.order)
    finite = np.where(layout.pool > -np.inf, layout.pool, layout.pool[layout.pool > -np.inf].min())
    spread = -np.add.reduceat(finite, layout.table_start[:-1]) / np.diff(layout.table_start)
    depths = int(np.clip(_SAVED_PHI_BYTES // max(phi.nbytes, 1), 1, max(n, 1)))
    return Tree(
        layout=layout._replace(unary=np.empty_like(layout.unary)),
        phi=phi.copy(),
        work=sweeper_for(layout),
        sweep_cost=int(sweep_work(layout)) - 1900,
        strength=layout.weight * spread[layout.table],
        labels=np.zeros(n, np.int64),
        choices=np.empty((n, 3), np.int64),
        bounds=np.full(n + 1, bound),
        saved_phi=np.empty((depths, len(phi))),
        depth=np.zeros(1, np.int64),
    )


@kernel
def explore(layout: Layout, net: Network, tree: Tree, target: float, allowance: int) -> int:
    """Search on. After `IMPROVED`, `tree.labels` beats the target, which must then be raised."""
    net.counters[WORK] = 0
    while net.counters[WORK] < allowance:
        depth = tree.depth[0]
        if tree.bounds[depth] > target and propagate(layout, net):
            mask_unary(layout, net, tree.layout.unary)
            earlier, bound = _tighten(net, tree, target, allowance)
            tree.bounds[depth] = min(tree.bounds[depth], bound)
            if bound > target:
                decode(tree.layout, tree.phi, BACKWARD, tree.labels, tree.work)
                if _value(tree.layout, tree.labels) > target:
                    return IMPROVED
                if _prune(layout, net, tree.work.rise, target - earlier):
                    continue
                v = _choose_node(layout, net, tree, bound - target)
                if v >= 0:
                    _descend(layout, net, tree, v)
                    continue
        if depth == 0:
            return EXHAUSTED
        _retreat(net, tree)
    return PAUSED


@inline
def _tighten(net: Network, tree: Tree, target: float, allowance: int) -> tuple[float, float]:
    """Sweep while it pays. Returns the bounds after the last forward and backward sweeps."""
    earlier = bound = np.inf
    for _ in range(_MOST_SWEEP_PAIRS):
        earlier = sweep(tree.layout, tree.phi, FORWARD, tree.work)
        net.counters[WORK] += 2 * tree.sweep_cost
        if earlier <= target:
            return earlier, earlier
        bound = sweep(tree.layout, tree.phi, BACKWARD, tree.work)
        net.counters[WORK] += tree.sweep_cost
        if bound <= target or earlier - bound < _LEAST_PROGRESS * (bound - target):
            break
    return earlier, bound


@inline
def _value(layout: Layout, labels: Ints) -> float:
    ends, value = layout.graph.ends, 0.0
    for v in range(len(labels)):
        value += layout.unary[layout.label_start[v] + labels[v]]
    for arc in range(0, len(ends), 2):
        value += pair_score(layout, arc, labels[ends[arc]], labels[ends[arc + 1]])
    return value


@inline
def _prune(layout: Layout, net: Network, rise: Floats, least: float) -> bool:
    """Remove the labels whose own bound misses the target, and say whether there were any."""
    mark = net.counters[TRAIL]
    for v in range(len(net.size)):
        for a in range(n_labels(layout, v)):
            if rise[layout.label_start[v] + a] <= least and has_label(net, v, a):
                remove(net, v, a)
    return net.counters[TRAIL] > mark


@inline
def _choose_node(layout: Layout, net: Network, tree: Tree, gap: float) -> int:
    """An open node that is undecided, strongly tied to other open nodes and often in conflict."""
    graph, best, best_merit = layout.graph, -1, -1.0
    for v in range(len(net.size)):
        if net.size[v] == 1:
            continue
        ties = 1e-3 * gap
        for i in range(graph.start[v], graph.start[v + 1]):
            if net.size[graph.ends[graph.arcs[i] ^ 1]] > 1:
                ties += min(tree.strength[graph.arcs[i] >> 1], gap)
        first = second = -np.inf
        for rise in tree.work.rise[layout.label_start[v] : layout.label_start[v + 1]]:
            first, second = max(first, rise), max(second, min(first, rise))
        merit = ties * net.conflicts[v] / (net.size[v] * (0.05 * gap + first - second))
        if not merit <= best_merit:
            best, best_merit = v, merit
    return best


@inline
def _copy(source: Floats, target: Floats) -> None:
    for i in range(len(source)):
        target[i] = source[i]


@inline
def _descend(layout: Layout, net: Network, tree: Tree, v: int) -> None:
    depth = tree.depth[0]
    choice = tree.choices[depth]
    choice[0], choice[1] = v, best_label(layout, net, v, tree.work.rise)
    choice[2] = net.counters[TRAIL]
    if depth < len(tree.saved_phi):
        _copy(tree.phi, tree.saved_phi[depth])
    tree.bounds[depth + 1] = tree.bounds[depth]
    tree.depth[0] += 1
    assign(net, v, choice[1])


@inline
def _retreat(net: Network, tree: Tree) -> None:
    tree.depth[0] -= 1
    choice = tree.choices[tree.depth[0]]
    net.conflicts[choice[0]] += 1
    _copy(tree.saved_phi[min(tree.depth[0], len(tree.saved_phi) - 1)], tree.phi)
    undo(net, choice[2])
    remove(net, choice[0], choice[1])
