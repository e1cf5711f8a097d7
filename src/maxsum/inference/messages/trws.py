"""TRW-S: block-coordinate descent on the energy (the upper bound), and rounding to a labelling.

A sweep visits the nodes in order. At node v it *pulls* from each edge to a visited node u,

    φ_vu(b) = −max_a [g_uv(a, b) + φ_uv(a)],

which leaves that edge's maximum at 0, and then *pushes* a share of q^φ_v onto each edge ahead.
This is Kolmogorov's TRW-S, kept as a reparametrisation, so φ gives a true bound at any moment.
On a forest, one forward sweep and `decode` are the Viterbi algorithm.

A label whose unary score is -inf is dead: sweeps ignore it and leave its φ alone. Every other
label must have a live, allowed partner across each of its edges.
"""

from typing import NamedTuple

import numpy as np

from maxsum.core.arrays import EPSILON, Floats, Ints
from maxsum.core.kernels.jit import inline, kernel
from maxsum.core.kernels.lanes import (
    LANES,
    greatest,
    if_greater,
    load,
    maximum,
    raised,
    splat,
    store,
)
from maxsum.core.layout import Layout, most_labels, n_labels, n_slots, pair_score
from maxsum.inference.messages.max_product import max_product, message_work

# Amounts are rounded in the safe direction by this share, so that the rounding error of a huge
# penalty cannot lift its entry above the factor's maximum.
_SLACK = 8 * EPSILON
FORWARD, BACKWARD = True, False


class SweepBuffers(NamedTuple):
    """The buffers of a sweep."""

    vector: Floats  # (k,) scratch
    pulled: Floats  # (k,) scratch
    belief: Floats  # (k,) scratch
    peak: Floats  # (n,) each node's maximum; their sum is the bound
    rise: Floats  # (labels,) the previous sweep's bound plus this bounds any use of the label
    # On a forest, makes a backward sweep leave max-marginals in `rise`, and φ no longer a bound.
    pushes_all: bool = False


def new_sweep_buffers(n_nodes: int, n_all_labels: int, k: int) -> SweepBuffers:
    # Apart, since a masked store stalls any load from the lanes that it spans.
    vector, pulled, belief = np.empty((3, k + LANES))
    return SweepBuffers(vector, pulled, belief, np.zeros(n_nodes), np.zeros(n_all_labels))


def sweep_buffers_for(layout: Layout) -> SweepBuffers:
    return new_sweep_buffers(len(layout.graph.order), len(layout.unary), most_labels(layout))


def sweep_work(layout: Layout) -> float:
    return message_work(layout) + 20.0 * len(layout.graph.order) + 2000


@inline
def node_at(layout: Layout, step: int, forward: bool) -> int:
    order = layout.graph.order
    return order[step if forward else len(order) - 1 - step]


@inline
def arc_ranges(layout: Layout, v: int, forward: bool) -> tuple[range, range]:
    """The places in `graph.arcs` of v's arcs behind the sweep, and of those ahead of it."""
    graph = layout.graph
    earlier = range(graph.start[v], graph.split[v])
    later = range(graph.split[v], graph.start[v + 1])
    return (earlier, later) if forward else (later, earlier)


@inline
def pull(layout: Layout, phi: Floats, arc: int, work: SweepBuffers) -> None:
    unary, ends = layout.unary, layout.graph.ends
    k, slot = n_slots(layout, arc ^ 1), layout.slot_start[arc ^ 1]
    label = layout.label_start[ends[arc ^ 1]]
    for a in range(0, k, LANES):
        score, sent = load(unary, label + a, k - a, 0.0), load(phi, slot + a, k - a, 0.0)
        store(work.vector, a, k - a, if_greater(score, -np.inf, sent, -np.inf))
    max_product(layout, arc, work.vector, work.pulled)
    k, slot, label = n_slots(layout, arc), layout.slot_start[arc], layout.label_start[ends[arc]]
    for b in range(0, k, LANES):
        new = 0.0 - raised(load(work.pulled, b, k - b, 0.0), _SLACK)
        score, old = load(unary, label + b, k - b, 0.0), load(phi, slot + b, k - b, 0.0)
        store(phi, slot + b, k - b, if_greater(score, -np.inf, new, old))


@inline
def gather_belief(layout: Layout, phi: Floats, v: int, belief: Floats) -> float:
    """Write q^φ_v to `belief`, and return its maximum."""
    graph, k = layout.graph, n_labels(layout, v)
    best = splat(-np.inf)
    for a in range(0, k, LANES):
        entries = load(layout.unary, layout.label_start[v] + a, k - a, -np.inf)
        for i in range(graph.start[v], graph.start[v + 1]):
            entries -= load(phi, layout.slot_start[graph.arcs[i]] + a, k - a, 0.0)
        store(belief, a, k - a, entries)
        best = maximum(entries, best)
    return greatest(best)


@kernel
def trws_sweep(layout: Layout, phi: Floats, forward: bool, work: SweepBuffers) -> float:
    """One pass over the graph, with one message for each edge. Returns the new bound."""
    graph = layout.graph
    bound = change = 0.0
    for step in range(len(graph.order)):
        v = node_at(layout, step, forward)
        behind, ahead = arc_ranges(layout, v, forward)
        for i in behind:
            pull(layout, phi, graph.arcs[i], work)
        peak = gather_belief(layout, phi, v, work.belief)
        bound += peak
        change += peak - work.peak[v]
        work.peak[v] = peak

        is_whole = graph.is_forest and (forward or work.pushes_all)
        shares = 1 if is_whole else max(len(behind), len(ahead))
        share = (1 - _SLACK) / max(shares, 1)
        k = n_labels(layout, v)
        for a in range(0, k, LANES):
            below = load(work.belief, a, k - a, 0.0) - peak
            store(work.rise, layout.label_start[v] + a, k - a, below + change)
            pushed = if_greater(below, -np.inf, below * share, 0.0)
            for i in ahead:
                slot = layout.slot_start[graph.arcs[i]] + a
                store(phi, slot, k - a, load(phi, slot, k - a, 0.0) + pushed)
    return bound


@kernel
def decode(
    layout: Layout, phi: Floats, swept_forward: bool, labels: Ints, work: SweepBuffers
) -> None:
    """Walk back along the last sweep, giving each node its best label beside those now fixed.

    If φ makes the problem strictly trivial, or the graph is a forest, this is the maximiser.
    """
    graph = layout.graph
    for step in range(len(graph.order)):
        v = node_at(layout, step, not swept_forward)
        free, fixed = arc_ranges(layout, v, swept_forward)
        k, scores = n_labels(layout, v), work.belief
        for a in range(0, k, LANES):
            entries = load(layout.unary, layout.label_start[v] + a, k - a, 0.0)
            for i in free:
                entries -= load(phi, layout.slot_start[graph.arcs[i]] + a, k - a, 0.0)
            store(scores, a, k - a, entries)
        _add_neighbours(layout, fixed, labels, scores)
        labels[v] = _best_label(scores, k, 0)


@kernel
def icm_sweep(layout: Layout, labels: Ints, work: SweepBuffers) -> int:
    """Iterated conditional modes: each node in turn takes its best label. Returns how many move."""
    graph, scores, moved = layout.graph, work.belief, 0
    for v in range(len(graph.order)):
        k = n_labels(layout, v)
        for a in range(k):
            scores[a] = layout.unary[layout.label_start[v] + a]
        _add_neighbours(layout, range(graph.start[v], graph.start[v + 1]), labels, scores)
        best = _best_label(scores, k, labels[v])
        moved += best != labels[v]
        labels[v] = best
    return moved


@inline
def _add_neighbours(layout: Layout, places: range, labels: Ints, scores: Floats) -> None:
    for i in places:
        arc = layout.graph.arcs[i]
        there = labels[layout.graph.ends[arc ^ 1]]
        for a in range(n_slots(layout, arc)):
            scores[a] += pair_score(layout, arc, a, there)


@inline
def _best_label(scores: Floats, k: int, on_ties: int) -> int:
    best, top = on_ties, scores[on_ties]
    for a in range(k):
        if scores[a] > top:
            best, top = a, scores[a]
    return best
