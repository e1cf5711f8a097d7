"""Depth-first branch and bound, one dive at a time.

A *decision* keeps a range of a node's labels, or removes it. A dive starts from a list of
decisions and seeks only labellings whose value exceeds a *target*.
"""

from typing import NamedTuple

import numpy as np

from maxsum.core.arrays import Floats, Ints
from maxsum.core.kernels.jit import inline, kernel
from maxsum.core.kernels.lanes import LANES, load, store
from maxsum.core.layout import Layout, n_labels
from maxsum.inference.csp.domains import TRAIL, WORK, ConstraintNetwork, has_label
from maxsum.inference.csp.propagation import best_label, keep, propagate, undo
from maxsum.inference.messages.trws import BACKWARD, FORWARD
from maxsum.inference.search.node_bound import (
    ARC,
    OpenSubproblem,
    gather_subproblem,
    new_subproblem,
    pass_messages,
)

PAUSED, IMPROVED, EXHAUSTED = range(3)
# The columns of `path`. A decision is PENDING while its opposite is still to be searched.
NODE, FIRST, LAST, KEEPS, PENDING, _MARK, _SAVED = range(7)
# The entries of `state`.
DEPTH, _ROOT_MARK, _SUSPECT, _SAVED_TOP = range(4)
_SAVED_ENTRIES = 1 << 23
_MOST_PASS_PAIRS = 12
_LEAST_PROGRESS = 0.1
# A node with more labels than this has them halved, and is not given just one.
_MANY_LABELS = 10


class Dive(NamedTuple):
    rest: OpenSubproblem
    path: Ints  # (labels, 7) the decisions in force
    bounds: Floats  # (labels + 1,) a bound on what is left to search at each depth
    state: Ints
    saved: Floats  # a stack of the messages at each pending decision, while there is room
    saved_at: Ints  # where each group of lanes in `saved` belongs
    root_messages: Floats
    strength: Floats  # (m,) how much an edge's table can matter
    labels: Ints  # (n,) the last labelling found
    value: Floats  # (1,) its value


def new_dive(layout: Layout, phi: Floats, loss: float) -> Dive:
    rest, deepest = new_subproblem(layout, phi), len(layout.unary)
    mean = np.add.reduceat(np.maximum(layout.pool, -loss), layout.table_start[:-1])
    strength = np.minimum(layout.weight * (-mean / np.diff(layout.table_start))[layout.table], loss)
    room = min(_SAVED_ENTRIES, len(rest.messages) * deepest)
    return Dive(
        rest=rest,
        path=np.empty((deepest, 7), np.int64),
        bounds=np.empty(deepest + 1),
        state=np.array([0, 0, -1, 0]),
        saved=np.empty(room),
        saved_at=np.empty(room // LANES, np.int64),
        root_messages=rest.messages.copy(),
        strength=strength,
        labels=np.zeros(len(layout.graph.order), np.int64),
        value=np.zeros(1),
    )


@inline
def _apply(net: ConstraintNetwork, decision: Ints) -> None:
    for word in range(net.words):
        first = min(max(decision[FIRST] - 64 * word, 0), 64)
        count = min(max(decision[LAST] + 1 - 64 * word, 0), 64) - first
        inside = -1 if count == 64 else ((1 << count) - 1) << (first & 63)
        keep(net, decision[NODE], word, inside if decision[KEEPS] else ~inside, -1)


@kernel
def begin_dive(net: ConstraintNetwork, dive: Dive, depth: int, bound: float) -> None:
    """Go back to the root, and apply the first `depth` decisions of the path."""
    undo(net, dive.state[_ROOT_MARK])
    for i in range(len(dive.root_messages)):
        dive.rest.messages[i] = dive.root_messages[i]
    for i in range(depth):
        dive.path[i, PENDING] = False
        _apply(net, dive.path[i])
    dive.state[DEPTH], dive.state[_SAVED_TOP], dive.bounds[depth] = depth, 0, bound


@kernel
def explore(
    layout: Layout, net: ConstraintNetwork, dive: Dive, target: float, allowance: int
) -> int:
    """Search on. After `IMPROVED`, `dive.labels` beats the target, which must then be raised."""
    net.counters[WORK] = 0
    rest, state = dive.rest, dive.state
    while net.counters[WORK] < allowance:
        depth = state[DEPTH]
        net.counters[WORK] += 50
        if dive.bounds[depth] > target and propagate(layout.graph, net):
            n_open, settled = gather_subproblem(layout, net, rest)
            bound = _tighten(layout, net, dive, n_open, target - settled) + settled
            dive.bounds[depth] = min(dive.bounds[depth], bound)
            if bound > target:
                if rest.link_start[2 * n_open] == 0:
                    _read_labels(layout, net, dive)
                    dive.value[0], dive.bounds[depth] = bound, -np.inf
                    return IMPROVED
                if propagate(layout.graph, net):
                    v = _choose_node(layout, net, dive, n_open, bound - target)
                    if v >= 0:
                        _descend(layout, net, dive, v, n_open)
                    continue
        if not _retreat(net, dive):
            return EXHAUSTED
    return PAUSED


@inline
def _tighten(
    layout: Layout, net: ConstraintNetwork, dive: Dive, n_open: int, target: float
) -> float:
    """Pass messages while it pays. Returns a bound on the open part."""
    rest, bound = dive.rest, np.inf
    for _ in range(_MOST_PASS_PAIRS):
        before = pass_messages(layout, net, rest, n_open, FORWARD, bound - target)
        if before <= target:
            return before
        bound = pass_messages(layout, net, rest, n_open, BACKWARD, before - target)
        if bound <= target or before - bound < _LEAST_PROGRESS * (bound - target):
            break
    return bound


@inline
def _best_belief(layout: Layout, net: ConstraintNetwork, rest: OpenSubproblem, v: int) -> int:
    return best_label(layout, net, v, rest.belief, rest.rows.node_start[v])


@inline
def _read_labels(layout: Layout, net: ConstraintNetwork, dive: Dive) -> None:
    for v in layout.graph.order:
        label = dive.rest.status[v]
        dive.labels[v] = label if label >= 0 else _best_belief(layout, net, dive.rest, v)


@inline
def _choose_node(
    layout: Layout, net: ConstraintNetwork, dive: Dive, n_open: int, gap: float
) -> int:
    """The node of the last dead end, or else one with few labels that is strongly tied to open
    nodes and has often been in conflict."""
    rest, best, best_merit = dive.rest, -1, -1.0
    for i in range(n_open):
        v, first, last = rest.nodes[i], rest.link_start[2 * i], rest.link_start[2 * i + 2]
        if net.size[v] == 1 or first == last:
            continue
        if v == dive.state[_SUSPECT]:
            return v
        ties = 1e-3 * gap
        for j in range(first, last):
            ties += min(dive.strength[rest.links[j, ARC] >> 1], gap)
        merit = ties * net.conflicts[v] / net.size[v]
        if not merit <= best_merit:
            best, best_merit = v, merit
    return best


@inline
def _descend(layout: Layout, net: ConstraintNetwork, dive: Dive, v: int, n_open: int) -> None:
    depth, rest = dive.state[DEPTH], dive.rest
    if depth == 0:
        dive.state[_ROOT_MARK] = net.counters[TRAIL]
        for i in range(len(dive.root_messages)):
            dive.root_messages[i] = rest.messages[i]
    first = last = _best_belief(layout, net, rest, v)
    if net.size[v] > _MANY_LABELS:
        middle, left = -1, net.size[v] >> 1
        while left:
            middle += 1
            left -= has_label(net, v, middle)
        first, last = (0, middle) if first <= middle else (middle + 1, n_labels(layout, v) - 1)
    decision = dive.path[depth]
    decision[NODE], decision[FIRST], decision[LAST] = v, first, last
    decision[KEEPS] = decision[PENDING] = True
    decision[_MARK], decision[_SAVED] = net.counters[TRAIL], dive.state[_SAVED_TOP]
    _save_messages(net, dive, n_open, decision)
    dive.bounds[depth + 1], dive.state[DEPTH] = dive.bounds[depth], depth + 1
    _apply(net, decision)


@inline
def _save_messages(net: ConstraintNetwork, dive: Dive, n_open: int, decision: Ints) -> None:
    rest, top = dive.rest, dive.state[_SAVED_TOP]
    for i in range(n_open):
        v = rest.nodes[i]
        size = rest.rows.node_start[v + 1] - rest.rows.node_start[v]
        for j in range(rest.link_start[2 * i + 1], rest.link_start[2 * i + 2]):
            if top * LANES + size > len(dive.saved):
                decision[_SAVED] = -1
                return
            first = rest.message_start[rest.links[j, ARC] >> 1]
            for at in range(first, first + size, LANES):
                store(dive.saved, top * LANES, LANES, load(rest.messages, at, LANES, 0.0))
                dive.saved_at[top] = at
                top += 1
    net.counters[WORK] += 3 * (top - dive.state[_SAVED_TOP])
    dive.state[_SAVED_TOP] = top


@inline
def _retreat(net: ConstraintNetwork, dive: Dive) -> bool:
    """Take the opposite of the last pending decision. False if there is none."""
    depth, messages = dive.state[DEPTH] - 1, dive.rest.messages
    if depth >= 0:
        v = dive.path[depth, NODE]
        net.conflicts[v] += 1
        dive.state[_SUSPECT] = v
    while depth >= 0 and not dive.path[depth, PENDING]:
        depth -= 1
    if depth < 0:
        return False
    decision = dive.path[depth]
    if decision[_SAVED] < 0:
        # Any messages will do, as long as they condemn none of the labels that now return.
        for i in range(len(messages)):
            messages[i] = messages[i] if messages[i] > -np.inf else 0.0
    else:
        for i in range(decision[_SAVED], dive.state[_SAVED_TOP]):
            store(messages, dive.saved_at[i], LANES, load(dive.saved, i * LANES, LANES, 0.0))
        dive.state[_SAVED_TOP] = decision[_SAVED]
    undo(net, decision[_MARK])
    decision[KEEPS] = decision[PENDING] = False
    dive.bounds[depth + 1], dive.state[DEPTH] = dive.bounds[depth], depth + 1
    _apply(net, decision)
    return True


@inline
def begin_afresh(dive: Dive) -> None:
    """Start on nodes that nothing decided so far has touched."""
    dive.state[DEPTH], dive.state[_SAVED_TOP], dive.bounds[0] = 0, 0, 0.0
