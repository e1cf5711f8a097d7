"""Sweeps on the smoothed energy, in which each max becomes τ log Σ exp(· / τ).

They pull and push as in `sweep`. On a forest, one sweep each way gives the log-partition
function and the exact marginals at temperature τ. Elsewhere they minimise a convex upper bound
on it, and the marginals are that bound's gradient. Every node must have the same number of labels,
and every edge a weight of 1.
"""

from typing import NamedTuple

import numpy as np

from maxsum.core.arrays import Floats
from maxsum.core.exponential import LEAST_EXPONENT, exp, log
from maxsum.core.jit import inline, kernel
from maxsum.core.lanes import (
    LANES,
    greatest,
    if_greater,
    load,
    maximum,
    multiply_add,
    splat,
    store,
    total,
)
from maxsum.core.layout import Layout, n_labels, n_slots
from maxsum.core.vectors import dot, highest
from maxsum.inference.sweep import arc_ranges, gather_belief, node_at

# A table may span this many temperatures before its exponentials lose entries to underflow.
WIDEST_SPAN = -0.8 * LEAST_EXPONENT
_TINY = 1e-290


class Smoother(NamedTuple):
    """The buffers of a smooth sweep."""

    powers: Floats  # like pool: exp((g − top) / τ)
    transposed: Floats  # the same, with each table transposed
    top: Floats  # (tables,) each table's maximum
    node_mu: Floats  # like unary: the marginals
    pair_mu: Floats  # like pool: times `powers`, the marginals summed over a table's edges
    sent: Floats  # (k,) scratch
    pulled: Floats  # (k,) scratch
    own: Floats  # (k,) scratch
    # Loopy belief propagation: its marginals are closer to the true ones, but it bounds nothing.
    is_bethe: bool = False


def new_smoother(n_all_labels: int, n_tables: int, pool_size: int, k: int) -> Smoother:
    powers, transposed, pair_mu = np.zeros((3, pool_size))
    top, node_mu = np.empty(n_tables), np.empty(n_all_labels)
    return Smoother(powers, transposed, top, node_mu, pair_mu, *np.empty((3, k + LANES))[:, :k])


@kernel
def exponentiate_tables(layout: Layout, temperature: float, work: Smoother) -> float:
    """Fill `powers` and `top`. Returns the temperature used, which is higher if it has to be."""
    starts, pool, k = layout.table_start, layout.pool, len(work.own)
    for t in range(len(starts) - 1):
        size = starts[t + 1] - starts[t]
        work.top[t] = top = highest(pool, starts[t], size)
        span = splat(0.0)
        for i in range(0, size, LANES):
            entries = load(pool, starts[t] + i, size - i, top)
            span = maximum(if_greater(entries, -np.inf, top - entries, 0.0), span)
        temperature = max(temperature, greatest(span) / WIDEST_SPAN)
    for t in range(len(starts) - 1):
        size = starts[t + 1] - starts[t]
        for i in range(0, size, LANES):
            below = load(pool, starts[t] + i, size - i, 0.0) - work.top[t]
            store(work.powers, starts[t] + i, size - i, exp(below * (1 / temperature)))
        for a in range(k):
            for b in range(k):
                work.transposed[starts[t] + b * k + a] = work.powers[starts[t] + a * k + b]
    return temperature


@inline
def _exponentiate(layout: Layout, phi: Floats, arc: int, coldness: float, out: Floats) -> float:
    """out = exp((φ − top) / τ) over an arc's live labels. Returns top."""
    k, slot = n_slots(layout, arc), layout.slot_start[arc]
    label, best = layout.label_start[layout.graph.ends[arc]], splat(-np.inf)
    for a in range(0, k, LANES):
        score = load(layout.unary, label + a, k - a, -np.inf)
        values = if_greater(score, -np.inf, load(phi, slot + a, k - a, 0.0), -np.inf)
        store(out, a, k - a, values)
        best = maximum(values, best)
    top = greatest(best)
    for a in range(0, k, LANES):
        store(out, a, k - a, exp((load(out, a, k - a, top) - top) * coldness))
    return top


@inline
def _pull(
    layout: Layout, phi: Floats, arc: int, temperature: float, collect: bool, work: Smoother
) -> None:
    t = layout.table[arc >> 1]
    first, k = layout.table_start[t], n_slots(layout, arc)
    offset = work.top[t] + _exponentiate(layout, phi, arc ^ 1, 1 / temperature, work.sent)
    powers = work.powers if arc & 1 else work.transposed
    for b in range(0, k, LANES):
        sums = splat(0.0)
        for a in range(k):
            sums = multiply_add(work.sent[a], load(powers, first + a * k + b, k - b, 0.0), sums)
        store(work.pulled, b, k - b, sums)
    if collect:
        _exponentiate(layout, phi, arc, 1 / temperature, work.own)
        scale = 1 / max(dot(work.own, 0, work.pulled, 0, k), _TINY)
        by_row, by_column = (work.sent, work.own) if arc & 1 else (work.own, work.sent)
        for b in range(0, k, LANES):
            column = load(by_column, b, k - b, 0.0) * scale
            for a in range(k):
                place = first + a * k + b
                sums = multiply_add(by_row[a], column, load(work.pair_mu, place, k - b, 0.0))
                store(work.pair_mu, place, k - b, sums)
    for b in range(0, k, LANES):
        logs = log(maximum(load(work.pulled, b, k - b, 1.0), _TINY))
        store(phi, layout.slot_start[arc] + b, k - b, multiply_add(-temperature, logs, -offset))


@kernel
def smooth_sweep(
    layout: Layout, phi: Floats, forward: bool, temperature: float, collect: bool, work: Smoother
) -> float:
    """One pass. Returns the smoothed bound; `collect` sets `node_mu` and adds to `pair_mu`."""
    graph, bound = layout.graph, 0.0
    for step in range(len(graph.order)):
        v = node_at(layout, step, forward)
        behind, ahead = arc_ranges(layout, v, forward)
        for i in behind:
            _pull(layout, phi, graph.arcs[i], temperature, collect, work)
        k, first = n_labels(layout, v), layout.label_start[v]
        peak = gather_belief(layout, phi, v, work.own)
        bound += peak
        # The graph is covered by chains, and each chain through v has an equal share of it.
        chains = 1 if graph.is_forest or work.is_bethe else max(len(behind), len(ahead), 1)
        needs_sum, sums = collect or chains != len(ahead), splat(0.0)
        for a in range(0, k, LANES):
            share = (load(work.own, a, k - a, -np.inf) - peak) * (1 / chains)
            pushed = if_greater(share, -np.inf, share, 0.0)
            for i in ahead:
                slot = layout.slot_start[graph.arcs[i]] + a
                store(phi, slot, k - a, load(phi, slot, k - a, 0.0) + pushed)
            if needs_sum:
                powers = exp(share * (1 / temperature))
                store(work.node_mu, first + a, k - a, powers)
                sums += powers
        if needs_sum:
            normaliser = total(sums)
            if chains != len(ahead):
                bound += (chains - len(ahead)) * temperature * np.log(normaliser)
            for a in range(0, k, LANES):
                mu = load(work.node_mu, first + a, k - a, 0.0) * (1 / normaliser)
                store(work.node_mu, first + a, k - a, mu)
    return bound


@inline
def drain_pairs(work: Smoother, size: int, scale: float, out: Floats) -> None:
    """Add `scale` times the collected pair marginals to `out`, and clear them."""
    for i in range(0, size, LANES):
        mu = load(work.pair_mu, i, size - i, 0.0) * load(work.powers, i, size - i, 0.0)
        store(out, i, size - i, multiply_add(scale, mu, load(out, i, size - i, 0.0)))
        store(work.pair_mu, i, size - i, splat(0.0))
