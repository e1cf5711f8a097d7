"""What a sweep does at one node. Each version returns the node's part of the bound.

A *cross* is a node with two edges behind it and two ahead, as most pixels are.
"""

from typing import Any

import numpy as np

from maxsum.core.arrays import Floats
from maxsum.core.fields import Field, weight_of
from maxsum.core.kernels.bits import prefetch
from maxsum.core.kernels.jit import inline
from maxsum.core.kernels.lanes import (
    LANES,
    SINGLES,
    greatest,
    load,
    load_singles,
    maximum,
    multiply_add,
    splat,
    store,
)
from maxsum.inference.messages.distance_max import DistanceBuffers, distance_transform, stride_of

# Rounding in `visit_cross_in_singles` understates the bound by at most this share of the node's
# greatest penalty. Entries further than that penalty below the top play no part, so every term
# that does is within 9 penalties of 0, and their errors add up to under 40 half-ulps of one.
SINGLE_ERROR = 40 * 2.0**-24


@inline
def arcs_around(field: Field, v: int, forward: bool) -> tuple[int, int, int, int]:
    """The places of v's arcs, first and last, and those of the ones ahead."""
    first, split, last = field.graph.start[v], field.graph.split[v], field.graph.start[v + 1]
    return (first, last, split, last) if forward else (first, last, first, split)


@inline
def visit(
    field: Field,
    peak: float,
    messages: Any,
    v: int,
    forward: bool,
    work: DistanceBuffers,
    phi: Floats,
) -> float:
    """Send share × belief − the message received along each edge ahead.

    The graph is covered by chains, and each chain through v has an equal share of it.
    """
    graph, k, stride = field.graph, field.k, stride_of(field.penalty, work)
    first, last, first_ahead, last_ahead = arcs_around(field, v, forward)
    best = splat(-np.inf)
    for a in range(0, stride, LANES):
        entries = load(field.unary, v * k + a, k - a, -np.inf) - peak
        for i in range(first, last):
            entries += load(messages, (graph.arcs[i] >> 1) * stride + a, LANES, 0.0)
        store(work.belief, a, LANES, entries)
        best = maximum(entries, best)
    ahead = last_ahead - first_ahead
    chains = 1 if graph.is_forest and forward else max(ahead, last - first - ahead, 1)
    share = 1 / chains
    part = (1 - ahead * share) * greatest(best) if ahead < chains else 0.0
    for i in range(first_ahead, last_ahead):
        arc, best = graph.arcs[i], splat(-np.inf)
        at, weight = (arc >> 1) * stride, weight_of(field, arc >> 1)
        for a in range(0, stride, LANES):
            sent = load(work.belief, a, LANES, 0.0) * share - load(messages, at + a, LANES, 0.0)
            store(work.vector, a, LANES, sent)
            best = maximum(sent, best)
        top = greatest(best)
        for a in range(k if len(phi) else 0):
            phi[arc * k + a] = max(work.vector[a], top - weight * field.penalty.profile[-1])
        distance_transform(field.penalty, work, work.vector, weight, top, messages, at)
        for b in range(k if len(phi) else 0):
            phi[(arc ^ 1) * k + b] = -messages[at + b]
        part += top
    return part


@inline
def _fetch(
    field: Field, messages: Any, v: int, edges: tuple[int, ...], stride: int, a: int
) -> None:
    prefetch(field.unary, v * field.k + a)
    prefetch(messages, edges[0] * stride + a)
    prefetch(messages, edges[1] * stride + a)


@inline
def visit_cross(
    field: Field,
    peak: float,
    messages: Any,
    v: int,
    edges: tuple[int, ...],
    lead: int,
    work: DistanceBuffers,
) -> float:
    """`visit` with a share of a half. The data of the node `lead` further on is fetched early."""
    k, stride, (left, up, right, down) = field.k, stride_of(field.penalty, work), edges
    best_right = best_down = splat(-np.inf)
    for a in range(0, stride, LANES):
        _fetch(field, messages, v + lead, (right + lead, down + lead), stride, a)
        own = load(field.unary, v * k + a, k - a, -np.inf) - peak
        tilt = load(messages, down * stride + a, LANES, 0.0)
        tilt -= load(messages, right * stride + a, LANES, 0.0)
        behind = load(messages, left * stride + a, LANES, 0.0)
        behind += load(messages, up * stride + a, LANES, 0.0)
        to_right = multiply_add(behind, 0.5, (own + tilt) * 0.5)
        to_down = to_right - tilt
        store(work.vector, a, LANES, to_right)
        store(work.belief, a, LANES, to_down)
        best_right, best_down = maximum(to_right, best_right), maximum(to_down, best_down)
    top_right, top_down = greatest(best_right), greatest(best_down)
    distance_transform(
        field.penalty,
        work,
        work.vector,
        weight_of(field, right),
        top_right,
        messages,
        right * stride,
    )
    distance_transform(
        field.penalty, work, work.belief, weight_of(field, down), top_down, messages, down * stride
    )
    return top_right + top_down


@inline
def visit_cross_in_singles(
    field: Field,
    peak: float,
    messages: Any,
    v: int,
    edges: tuple[int, ...],
    lead: int,
    work: DistanceBuffers,
) -> float:
    """The same for Potts, sixteen labels at a time, with half the instructions.

    It stands apart from `visit_cross` because its order of operations gives `SINGLE_ERROR`.
    """
    k, stride, (left, up, right, down) = field.k, stride_of(field.penalty, work), edges
    best_right = best_down = load_singles(messages, 0, 0, -np.inf)
    for a in range(0, stride, SINGLES):
        _fetch(field, messages, v + lead, (right + lead, down + lead), stride, a)
        own = load_singles(field.unary, v * k + a, k - a, -np.inf) - peak
        tilt = load_singles(messages, down * stride + a, SINGLES, 0.0)
        tilt -= load_singles(messages, right * stride + a, SINGLES, 0.0)
        behind = load_singles(messages, left * stride + a, SINGLES, 0.0)
        behind += load_singles(messages, up * stride + a, SINGLES, 0.0)
        to_right = (own + tilt + behind) * 0.5
        to_down = to_right - tilt
        store(messages, right * stride + a, SINGLES, to_right)
        store(messages, down * stride + a, SINGLES, to_down)
        best_right, best_down = maximum(to_right, best_right), maximum(to_down, best_down)
    part = 0.0
    for e, top in ((right, greatest(best_right)), (down, greatest(best_down))):
        floor = -weight_of(field, e) * field.penalty.profile[-1]
        for at in range(e * stride, (e + 1) * stride, SINGLES):
            lowered = load_singles(messages, at, SINGLES, 0.0) - top
            store(messages, at, SINGLES, maximum(lowered, floor))
        part += top
    return part
