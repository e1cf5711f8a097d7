"""How far each hard factor is from holding, and how far it would be if one node changed."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from maxsum.core.arrays import Flags, Floats, Ints, ranges, starts_of
from maxsum.core.factors.assignment import Distinct
from maxsum.core.factors.auxiliary import tuples_at
from maxsum.core.factors.base import Factor
from maxsum.core.factors.linear import LARGEST_SUM, Sum
from maxsum.core.factors.regular import Regular
from maxsum.core.factors.tables import DenseTable, ListedTable
from maxsum.core.kernels.jit import inline, kernel
from maxsum.core.layout import Layout
from maxsum.core.system.metering import paced

_SUM, _DISTINCT, _AUTOMATON, _ALLOWED_TUPLES, _FORBIDDEN_TUPLES = range(5)
# The distance of a factor that no labels keep.
_NEVER = 1e6


class Changes(NamedTuple):
    start: Ints  # (f + 1,) factor i has the nodes from start[i] to start[i + 1]
    nodes: Ints
    slot: Ints  # where the labels of each of those nodes start in `after`
    is_open: Flags  # like `after`: whether the node itself allows the label
    kind: Ints  # (f,)
    data_start: Ints  # (f + 1,)
    data: Ints  # as `_described` lays it out
    now: Floats  # (f,) the distance, which is 0 if the factor holds
    after: Floats  # the distance if the node took this label
    scratch: Floats


def scratch_size(factor: Factor) -> int:
    if isinstance(factor, Regular):
        return (len(factor.nodes) + 3) * len(factor.first)
    return int(factor.counts.max()) if isinstance(factor, Distinct) else len(factor.nodes)


def new_changes(layout: Layout, factors: Sequence[Factor]) -> Changes:
    """For one or more factors."""
    kinds, parts = zip(*map(_described, paced(factors, 1e4)), strict=True)
    data = [np.concatenate(own, axis=None, dtype=np.int64, casting="unsafe") for own in parts]
    nodes = np.concatenate([own.nodes for own in factors], dtype=np.int64)
    slot = starts_of(counts := np.diff(layout.label_start)[nodes])
    return Changes(
        starts_of([len(own.nodes) for own in factors]),
        nodes,
        slot,
        layout.unary[ranges(layout.label_start[nodes], counts)] > -np.inf,
        np.array(kinds),
        starts_of([*map(len, data)]),
        np.concatenate(data),
        np.zeros(len(factors)),
        np.zeros(slot[-1]),
        np.empty(max(map(scratch_size, factors))),
    )


def _described(factor: Factor) -> tuple[int, list[Any]]:
    if isinstance(factor, Sum):
        limits = max(factor.at_least, -LARGEST_SUM), min(factor.at_most, LARGEST_SUM)
        return _SUM, [limits, np.ptp(factor.terms) or 1, factor.terms]
    if isinstance(factor, Distinct):
        return _DISTINCT, [-1 if factor.except_label is None else factor.except_label]
    if isinstance(factor, Regular):
        ends = factor.first > -np.inf, factor.last > -np.inf
        return _AUTOMATON, [len(factor.first), *ends, factor.transitions]
    assert isinstance(factor, DenseTable | ListedTable)
    is_allowed = factor.scores > -np.inf
    if isinstance(factor, ListedTable):
        lists_allowed = factor.default == -np.inf
        tuples = factor.tuples[is_allowed == lists_allowed]
    else:
        lists_allowed = 2 * is_allowed.sum() < len(is_allowed)
        tuples = tuples_at(np.flatnonzero(is_allowed == lists_allowed), factor.counts.tolist())
    return _ALLOWED_TUPLES if lists_allowed else _FORBIDDEN_TUPLES, [tuples]


@inline
def _of_sum(data: Ints, nodes: Ints, slot: Ints, labels: Ints, after: Floats) -> None:
    """The distance is counted in the widest step that a node can make."""
    terms, total, scale = data[3:], 0, 1 / data[2]
    for i, v in enumerate(nodes):
        total += terms[slot[i] - slot[0] + labels[v]]
    for i, v in enumerate(nodes):
        rest = total - terms[slot[i] - slot[0] + labels[v]]
        for place in range(slot[i], slot[i + 1]):
            changed = rest + terms[place - slot[0]]
            after[place] = scale * max(max(data[0] - changed, changed - data[1]), 0)


@inline
def _of_distinct(
    excepted: int, nodes: Ints, slot: Ints, labels: Ints, after: Floats, uses: Floats
) -> None:
    for i in range(len(nodes)):
        for a in range(slot[i + 1] - slot[i]):
            uses[a] = 0.0
    repeats = 0
    for v in nodes:
        repeats += uses[labels[v]] > 0
        uses[labels[v]] += labels[v] != excepted
    for i, v in enumerate(nodes):
        rest = repeats - (uses[labels[v]] > 1)
        for a in range(slot[i + 1] - slot[i]):
            after[slot[i] + a] = rest + (uses[a] > (a == labels[v]))


@inline
def _of_automaton(data: Ints, nodes: Ints, slot: Ints, labels: Ints, changes: Changes) -> None:
    """The fewest labels that must change. Row i of `fewest` has those before node i, by state,
    and the last two rows take turns in holding those after a node."""
    after, fewest, is_open = changes.after, changes.scratch, changes.is_open
    width, n, arcs = data[0], len(nodes), data[1 + 2 * data[0] :]
    for state in range((n + 3) * width):
        fewest[state] = _NEVER
    ahead, behind = (n + 1) * width, (n + 2) * width
    for state in range(width):
        fewest[state] = 0.0 if data[1 + state] else _NEVER
        fewest[ahead + state] = 0.0 if data[1 + width + state] else _NEVER
    for i, v in enumerate(nodes):
        own, count = labels[v], slot[i + 1] - slot[i]
        for arc in range(len(arcs) // 3):
            source, a, target = arcs[3 * arc], arcs[3 * arc + 1], arcs[3 * arc + 2]
            if a < count and is_open[slot[i] + a]:
                place = (i + 1) * width + target
                fewest[place] = min(fewest[place], fewest[i * width + source] + (a != own))
    for i in range(n - 1, -1, -1):
        own, count, best = labels[nodes[i]], slot[i + 1] - slot[i], _NEVER
        for place in range(slot[i], slot[i + 1]):
            after[place] = _NEVER
        for arc in range(len(arcs) // 3):
            source, a, target = arcs[3 * arc], arcs[3 * arc + 1], arcs[3 * arc + 2]
            if a < count and is_open[slot[i] + a]:
                through = fewest[i * width + source] + fewest[ahead + target]
                after[slot[i] + a], best = min(after[slot[i] + a], through), min(best, through)
                onward = fewest[ahead + target] + (a != own)
                fewest[behind + source] = min(fewest[behind + source], onward)
        for place in range(slot[i], slot[i + 1]):
            after[place] = min(after[place], best + 1)
        for state in range(width):
            fewest[ahead + state] = _NEVER
        ahead, behind = behind, ahead


@inline
def _of_tuples(
    tuples: Ints, are_allowed: bool, nodes: Ints, slot: Ints, labels: Ints, after: Floats
) -> None:
    """The fewest labels that must change to reach a listed tuple. If the list is of forbidden
    ones, the distance is then 1 where that number is 0."""
    n, nearest = len(nodes), _NEVER
    for place in range(slot[0], slot[n]):
        after[place] = _NEVER
    for row in range(len(tuples) // n):
        misses = 0.0
        for i, v in enumerate(nodes):
            misses += tuples[row * n + i] != labels[v]
        nearest = min(nearest, misses)
        for i, v in enumerate(nodes):
            a = tuples[row * n + i]
            after[slot[i] + a] = min(after[slot[i] + a], misses - (a != labels[v]))
    for i, v in enumerate(nodes):
        # Another label may also spoil the nearest tuple by one more place.
        for place in range(slot[i], slot[i + 1]):
            distance = nearest if place == slot[i] + labels[v] else min(after[place], nearest + 1)
            after[place] = distance if are_allowed else 1.0 * (distance == 0)


@kernel
def fill_changes(changes: Changes, f: int, labels: Ints) -> int:
    """Factor f's entries of `now` and `after`. Returns the work."""
    first, last, kind, after = (
        changes.start[f],
        changes.start[f + 1],
        changes.kind[f],
        changes.after,
    )
    nodes, slot = changes.nodes[first:last], changes.slot[first : last + 1]
    data = changes.data[changes.data_start[f] : changes.data_start[f + 1]]
    if kind == _SUM:
        _of_sum(data, nodes, slot, labels, after)
    elif kind == _DISTINCT:
        _of_distinct(data[0], nodes, slot, labels, after, changes.scratch)
    elif kind == _AUTOMATON:
        _of_automaton(data, nodes, slot, labels, changes)
    else:
        _of_tuples(data, kind == _ALLOWED_TUPLES, nodes, slot, labels, after)
    changes.now[f] = after[slot[0] + labels[nodes[0]]]
    n_passes = len(nodes) if kind == _AUTOMATON else 1
    return 30 + 2 * (slot[len(nodes)] - slot[0]) + n_passes * len(data)
