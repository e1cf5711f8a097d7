"""Maximum flow by two search trees that are repaired after each augmentation.

The algorithm is Boykov and Kolmogorov's (2004). As in `Adjacency`, link l has arcs 2l and
2l + 1; an arc runs from `ends[arc]` to `ends[arc ^ 1]`.
"""

from typing import NamedTuple

import numpy as np

from maxsum.core.adjacency import Adjacency
from maxsum.core.arrays import Flags, Floats, Ints
from maxsum.core.kernels.jit import inline, kernel
from maxsum.inference.runtime.budget import Budget

_SOURCE, _FREE, _SINK = 1, 0, -1
_TERMINAL, _ORPHAN = -1, -2
_HEAD, _LENGTH, _TIME, _OLDEST, _ORPHANS, _SCANNED, _WORK = range(7)
_FAR = 1 << 60
_ARC_WORK = 6
BAND = 1 << 14


class _FlowNetwork(NamedTuple):
    graph: Adjacency
    residual: Floats  # (2l,) what each arc can still carry
    flow: Floats  # (l,) along arc 2l; kept apart, since a huge capacity would swallow it
    excess: Floats  # (n,) what the source can still send here, or minus what the sink can take
    side: Ints  # (n,) the tree that holds the node
    parent: Ints  # (n,) its arc towards that tree's terminal
    distance: Ints  # (n,) the steps to that terminal, as of `checked`
    checked: Ints  # (n,)
    active: Ints  # (n,) a ring of the nodes whose tree may still grow from them
    is_active: Flags  # (n,)
    orphans: Ints  # (n,) a ring of the nodes that lost their parent
    counters: Ints


class MaxFlow:
    """Fill in `residual` (by arc) and `excess` (by node), and `push`. It can be used again."""

    def __init__(self, graph: Adjacency, residual: Floats | None = None) -> None:
        n = len(graph.order)
        self.residual = np.empty(len(graph.ends)) if residual is None else residual
        self.excess = np.zeros(n)
        parent, distance, active, orphans = np.empty((4, n), np.int32)
        self._network = _FlowNetwork(
            graph=graph,
            residual=self.residual,
            flow=np.empty(0),
            excess=self.excess,
            side=np.empty(n, np.int8),
            parent=parent,
            distance=distance,
            checked=np.empty(n, np.int64),
            active=active,
            is_active=np.empty(n, np.bool_),
            orphans=orphans,
            counters=np.zeros(7, np.int64),
        )

    def push(
        self, flow: Floats, budget: Budget, band: int = BAND, wakes_sinks: bool = True
    ) -> Flags:
        """Add the greatest flow to `flow`. Returns the smallest source's side of a minimum cut.

        If the budget ends first, the flow is feasible but not the greatest, and the cut is a guess.
        The source's tree alone finds every path. Without `wakes_sinks`, the nodes that are content
        on the sink's side are left alone, and in an expansion move that is nearly all.
        """
        network = self._network._replace(flow=flow)
        _begin(network)
        budget.spent += 3 * len(flow)
        counters, n = network.counters, len(self.excess)
        while (counters[_LENGTH] or counters[_SCANNED] < n) and (allowance := budget.next_slice()):
            budget.spent += _advance(network, allowance, band, wakes_sinks)
        return network.side == _SOURCE


@kernel
def _begin(net: _FlowNetwork) -> None:
    """Cancel excess between neighbours in one pass, and plant the trees."""
    graph, excess = net.graph, net.excess
    for i in range(len(net.counters)):
        net.counters[i] = 0
    for e in range(len(net.flow)):
        u, v = graph.ends[2 * e], graph.ends[2 * e + 1]
        along = max(min(excess[u], -excess[v], net.residual[2 * e]), 0.0)
        amount = along - max(min(excess[v], -excess[u], net.residual[2 * e + 1]), 0.0)
        _send(net, 2 * e, amount)
        excess[u] -= amount
        excess[v] += amount
    for v in range(len(excess)):
        net.side[v] = int(excess[v] > 0) - int(excess[v] < 0)
        net.parent[v], net.distance[v], net.checked[v], net.is_active[v] = _TERMINAL, 1, 0, False


@kernel
def _advance(net: _FlowNetwork, allowance: int, band: int, wakes_sinks: bool) -> int:
    """Nodes are woken a band at a time, so that the work stays in the cache."""
    counters = net.counters
    counters[_WORK] = 0
    while counters[_WORK] < allowance:
        if not counters[_LENGTH]:
            first = counters[_SCANNED]
            if first == len(net.side):
                break
            counters[_SCANNED] = min(first + band, len(net.side))
            counters[_WORK] += counters[_SCANNED] - first
            for v in range(first, counters[_SCANNED]):
                if net.side[v] == _SOURCE or (wakes_sinks and net.side[v] == _SINK):
                    _activate(net, v)
            continue
        v = net.active[counters[_HEAD]]
        bridge = _grow(net, v) if net.side[v] != _FREE else -1
        if bridge < 0:
            net.is_active[v] = False
            counters[_HEAD] = _wrapped(net, counters[_HEAD] + 1)
            counters[_LENGTH] -= 1
            continue
        counters[_TIME] += 1
        _augment(net, bridge)
        # The oldest orphan first. Newest first makes the trees deep, and a ladder 15 times slower.
        while counters[_ORPHANS]:
            orphan, counters[_OLDEST] = (
                net.orphans[counters[_OLDEST]],
                _wrapped(net, counters[_OLDEST] + 1),
            )
            counters[_ORPHANS] -= 1
            _adopt(net, orphan)
        counters[_OLDEST] = 0
    return counters[_WORK]


@inline
def _downstream(side: int, arc_to_parent: int) -> int:
    """Flow runs from parent to child in the source's tree, and the other way in the sink's."""
    return arc_to_parent ^ 1 if side == _SOURCE else arc_to_parent


@inline
def _arcs_of(net: _FlowNetwork, v: int) -> range:
    first, last = net.graph.start[v], net.graph.start[v + 1]
    net.counters[_WORK] += _ARC_WORK * (last - first + 1)
    return range(first, last)


@inline
def _wrapped(net: _FlowNetwork, place: int) -> int:
    return place if place < len(net.side) else place - len(net.side)


@inline
def _activate(net: _FlowNetwork, v: int) -> None:
    if not net.is_active[v]:
        net.is_active[v] = True
        net.active[_wrapped(net, net.counters[_HEAD] + net.counters[_LENGTH])] = v
        net.counters[_LENGTH] += 1


@inline
def _abandon(net: _FlowNetwork, v: int) -> None:
    net.parent[v] = _ORPHAN
    net.orphans[_wrapped(net, net.counters[_OLDEST] + net.counters[_ORPHANS])] = v
    net.counters[_ORPHANS] += 1


@inline
def _grow(net: _FlowNetwork, v: int) -> int:
    """Take v's free neighbours as children. Returns an open arc between the trees, or -1."""
    side = net.side[v]
    for i in _arcs_of(net, v):
        back = net.graph.arcs[i] ^ 1
        u = net.graph.ends[back]
        if net.residual[_downstream(side, back)] <= 0:
            continue
        if net.side[u] == -side:
            return _downstream(side, back)
        is_shortcut = net.checked[u] <= net.checked[v] and net.distance[u] > net.distance[v]
        if net.side[u] == _FREE or is_shortcut:
            if net.side[u] == _FREE:
                _activate(net, u)
            net.side[u], net.parent[u] = side, back
            net.checked[u], net.distance[u] = net.checked[v], net.distance[v] + 1
    return -1


@inline
def _send(net: _FlowNetwork, arc: int, amount: float) -> None:
    net.residual[arc] -= amount
    net.residual[arc ^ 1] += amount
    net.flow[arc >> 1] += -amount if arc & 1 else amount


@inline
def _augment(net: _FlowNetwork, bridge: int) -> None:
    ends, parent = net.graph.ends, net.parent
    amount = net.residual[bridge]
    for v in (ends[bridge], ends[bridge ^ 1]):
        side = net.side[v]
        while parent[v] != _TERMINAL:
            amount = min(amount, net.residual[_downstream(side, parent[v])])
            v = ends[parent[v] ^ 1]
            net.counters[_WORK] += 2 * _ARC_WORK
        amount = min(amount, side * net.excess[v])
    _send(net, bridge, amount)
    for v in (ends[bridge], ends[bridge ^ 1]):
        side = net.side[v]
        while parent[v] != _TERMINAL:
            arc, above = _downstream(side, parent[v]), ends[parent[v] ^ 1]
            _send(net, arc, amount)
            if net.residual[arc] <= 0:
                _abandon(net, v)
            v = above
        net.excess[v] -= side * amount
        if net.excess[v] == 0:
            _abandon(net, v)


@inline
def _distance_to_terminal(net: _FlowNetwork, start: int) -> int:
    """`_FAR` if the way up ends at an orphan. Otherwise the way is marked as checked."""
    now, v, steps = net.counters[_TIME], start, 0
    while net.checked[v] != now:
        if net.parent[v] == _ORPHAN:
            return _FAR
        if net.parent[v] == _TERMINAL:
            net.checked[v], net.distance[v] = now, 1
        else:
            v, steps = net.graph.ends[net.parent[v] ^ 1], steps + 1
            net.counters[_WORK] += _ARC_WORK
    distance, v = steps + net.distance[v], start
    for step in range(steps):
        net.checked[v], net.distance[v] = now, distance - step
        v = net.graph.ends[net.parent[v] ^ 1]
    return distance


@inline
def _adopt(net: _FlowNetwork, v: int) -> None:
    """Give an orphan the nearest parent that still reaches the terminal, or set it free."""
    graph, side = net.graph, net.side[v]
    best_arc, nearest = _ORPHAN, _FAR
    for i in _arcs_of(net, v):
        arc = graph.arcs[i]
        u = graph.ends[arc ^ 1]
        if net.side[u] == side and net.residual[_downstream(side, arc)] > 0:
            distance = _distance_to_terminal(net, u)
            if distance < nearest:
                best_arc, nearest = arc, distance
    if nearest < _FAR:
        net.parent[v], net.checked[v], net.distance[v] = best_arc, net.counters[_TIME], nearest + 1
        return
    net.side[v] = _FREE
    for i in _arcs_of(net, v):
        arc = graph.arcs[i]
        u = graph.ends[arc ^ 1]
        if net.side[u] == side:
            if net.residual[_downstream(side, arc)] > 0:
                _activate(net, u)
            if net.parent[u] == arc ^ 1:
                _abandon(net, u)
