"""Expansion moves (Boykov, Veksler and Zabih, 2001).

In a move, every node either keeps its label or takes α, and one minimum cut finds the best
choice. Each label keeps its flow until its next move, which then has only the changes to settle.

A move is exact where g(a, b) + g(α, α) ≥ g(a, α) + g(α, b), as it is for a metric. Elsewhere the
two mixed entries are lowered until that holds. Keeping all labels still scores what it did, and
nothing scores more than it should, so a move never makes the labelling worse.
"""

from collections.abc import Callable
from itertools import count
from typing import Any

import numpy as np

from maxsum.core.arrays import Flags, Floats, Ints
from maxsum.core.fields import Field, weight_of
from maxsum.core.kernels.jit import by_type, inline, kernel
from maxsum.core.layout import Layout, most_labels, n_labels, pair_score
from maxsum.inference.cuts.maxflow import MaxFlow
from maxsum.inference.relaxation.dual import DualDescent
from maxsum.inference.relaxation.rounding import try_near_maxima
from maxsum.inference.runtime.incumbent import Incumbent
from maxsum.inference.runtime.run import Run, finish

_MOST_KEPT_FLOWS = 1 << 25


def solve_expansion(run: Run) -> None:
    finish(DualDescent(run).descend(least_progress=0.1))
    if run.labels is None and not run.is_over:
        try_near_maxima(run)
    expand(run, run.layout)


def expand(
    run: Incumbent,
    scores: Layout | Field,
    guess_flow: Callable[[Ints, int, Floats], None] | None = None,
    most_cycles: float = np.inf,
) -> None:
    """Move until no label helps. It needs an allowed labelling to start from.

    `guess_flow(labels, α, out)` gives the flow for a label that has none from an earlier move.
    """
    if run.labels is None or run.is_over:
        return
    k = scores.k if isinstance(scores, Field) else most_labels(scores)
    labels, network, m = run.best.copy(), MaxFlow(scores.graph), len(scores.graph.ends) // 2
    flows = np.zeros((k if k * m <= _MOST_KEPT_FLOWS else 1, m))

    def move(number: int) -> float:
        alpha, flow = number % k, flows[number % len(flows)]
        if guess_flow and (number < k or len(flows) < k):
            guess_flow(labels, alpha, flow)
        elif len(flows) < k:
            flow[:] = 0
        _link(scores, labels, alpha, 2 * run.value, flow, network.residual, network.excess)
        run.budget.spent += 20_000 + 12 * (m + len(labels))
        takes = network.push(flow, run.budget, wakes_sinks=False)
        gain = _gain(scores, labels, alpha, takes)
        if gain > 0:
            labels[takes] = alpha
        return gain

    cycle_through(run, labels.copy, k, move, most_cycles)


def cycle_through(
    run: Incumbent,
    labelling: Callable[[], Ints],
    k: int,
    move: Callable[[int], float],
    most_cycles: float = np.inf,
    least_gain: float = 0.0,
) -> None:
    """`move(i)` expands label i mod k, if that gains, and returns the gain. `labelling()` gives a
    copy of the labels so far. It ends early if a cycle gains less than `least_gain` of the loss."""
    idle, before = 0, run.value
    for number in count():
        # Rounding must not pass for progress, or the moves might never end.
        idle = 1 if move(number) > -1e-12 * run.value else idle + 1
        is_last = (idle >= k and number + 1 >= k) or number + 1 >= most_cycles * k or run.is_over
        if is_last or number % k == k - 1:
            run.offer_labels(labelling())
            is_last, before = is_last or run.value - before < -least_gain * run.value, run.value
        if is_last:
            return


def _field_node(field: Field, v: int, a: int) -> float:
    return np.float64(field.unary[v * field.k + a])


def _layout_node(layout: Layout, v: int, a: int) -> float:
    return layout.unary[layout.label_start[v] + a] if a < n_labels(layout, v) else -np.inf


def _field_edge(field: Field, e: int, a: int, b: int) -> float:
    return -weight_of(field, e) * field.penalty.profile[abs(a - b)]


def _layout_edge(layout: Layout, e: int, a: int, b: int) -> float:
    u, v = layout.graph.ends[2 * e], layout.graph.ends[2 * e + 1]
    exists = a < n_labels(layout, u) and b < n_labels(layout, v)
    return pair_score(layout, 2 * e, a, b) if exists else -np.inf


_node_score = by_type({Field: _field_node, Layout: _layout_node})
_edge_score = by_type({Field: _field_edge, Layout: _layout_edge})


@inline
def _corners(scores: Any, e: int, a: int, b: int, alpha: int, floor: float) -> tuple[float, ...]:
    """The edge's score if neither end moves, if the first does, the second, and both."""
    return (
        _edge_score(scores, e, a, b),
        max(_edge_score(scores, e, alpha, b), floor),
        max(_edge_score(scores, e, a, alpha), floor),
        max(_edge_score(scores, e, alpha, alpha), floor),
    )


@inline
def link_capacities(
    neither: float, first: float, second: float, both: float
) -> tuple[float, float, float]:
    """From an edge's `_corners`: its capacity each way, and what each end gains by moving."""
    middle = (neither + both) / 2
    shortfall = max((first + second) / 2 - middle, 0.0)
    return middle - first + shortfall, middle - second + shortfall, middle - neither


@kernel
def _link(
    scores: Any,
    labels: Ints,
    alpha: int,
    floor: float,
    flow: Floats,
    residual: Floats,
    excess: Floats,
) -> None:
    """The network of a move, under as much of the old flow as still fits.

    Scores are raised to a floor, which loses more than the whole labelling does.
    """
    ends = scores.graph.ends
    for v in range(len(labels)):
        excess[v] = _node_score(scores, v, alpha) - _node_score(scores, v, labels[v])
    for e in range(len(flow)):
        u, v = ends[2 * e], ends[2 * e + 1]
        neither, first, second, both = _corners(scores, e, labels[u], labels[v], alpha, floor)
        along, against, each = link_capacities(neither, first, second, both)
        flow[e] = sent = min(max(flow[e], -against), along)
        residual[2 * e], residual[2 * e + 1] = along - sent, against + sent
        excess[u] += each - sent
        excess[v] += each + sent


@kernel
def _gain(scores: Any, labels: Ints, alpha: int, takes: Flags) -> float:
    """f(after the move) − f(before), summed over the nodes that move and their edges."""
    graph, gain = scores.graph, 0.0
    for v in range(len(labels)):
        if takes[v] and labels[v] != alpha:
            gain += _node_score(scores, v, alpha) - _node_score(scores, v, labels[v])
            for arc in graph.arcs[graph.start[v] : graph.start[v + 1]]:
                first, second = graph.ends[arc & ~1], graph.ends[arc | 1]
                a, b = labels[first], labels[second]
                before = _edge_score(scores, arc >> 1, a, b)
                a, b = alpha if takes[first] else a, alpha if takes[second] else b
                change = _edge_score(scores, arc >> 1, a, b) - before
                other = graph.ends[arc ^ 1]
                gain += change / 2 if takes[other] and labels[other] != alpha else change
    return gain
