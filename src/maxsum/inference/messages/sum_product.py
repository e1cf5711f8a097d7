"""Sweeps on the smoothed energy, in which each max becomes τ log Σ exp(· / τ).

They pull and push as in `sweep`. On a forest, one sweep each way gives the log-partition
function and the exact marginals at temperature τ. Elsewhere they minimise a convex upper bound
on it, and the marginals are that bound's gradient. Every node must have the same number of labels,
and every edge a weight of 1. With an `ExpDistance`, the pool holds a weight in place of
each table.
"""

from typing import NamedTuple

import numpy as np

from maxsum.core.arrays import Floats
from maxsum.core.kernels.exponential import exp, log
from maxsum.core.kernels.jit import by_type, inline, kernel
from maxsum.core.kernels.lanes import (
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
from maxsum.core.kernels.vectors import add_scaled, dot, fill, highest
from maxsum.core.layout import Layout, n_labels, n_slots
from maxsum.inference.messages.distance_sum import WIDEST_SPAN, ExpDistance, convolve
from maxsum.inference.messages.trws import arc_ranges, gather_belief, node_at

# To fit the penalty of every distance into the widest span could take a far higher temperature,
# which distorts more than truncating the penalties of longer jumps does.
_LONGEST_KEPT_JUMP = 8
_TINY = 1e-290


class ExpTables(NamedTuple):
    """Tables, as factors of a probability."""

    powers: Floats  # like pool: exp((g − top) / τ)
    transposed: Floats  # the same, with each table transposed
    top: Floats  # (tables,) each table's maximum


def new_exp_tables(n_tables: int, pool_size: int) -> ExpTables:
    return ExpTables(np.zeros(pool_size), np.zeros(pool_size), np.empty(n_tables))


class SumProductBuffers(NamedTuple):
    """The buffers of a smooth sweep."""

    factors: ExpTables | ExpDistance  # what takes a message across an edge
    node_mu: Floats  # like unary: the marginals
    pair_mu: Floats  # like pool: the sums from which `drain_pairs` makes the gradient
    sent: Floats  # (k,) scratch
    pulled: Floats  # (k,) scratch
    own: Floats  # (k,) scratch
    # Loopy belief propagation: its marginals are closer to the true ones, but it bounds nothing.
    is_bethe: bool = False


def new_sum_product_buffers(
    factors: ExpTables | ExpDistance, n_all_labels: int, pool_size: int, k: int
) -> SumProductBuffers:
    node_mu, pair_mu = np.empty(n_all_labels), np.zeros(pool_size)
    return SumProductBuffers(factors, node_mu, pair_mu, *np.empty((3, k + LANES))[:, :k])


def _prepare_tables(work: ExpTables, layout: Layout, k: int, wanted: float) -> tuple[float, bool]:
    starts, pool, temperature = layout.table_start, layout.pool, wanted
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
    return temperature, temperature == wanted


def _prepare_distance(
    work: ExpDistance, layout: Layout, k: int, wanted: float
) -> tuple[float, bool]:
    highest_weight = lowest_weight = 0.0
    for weight in layout.pool:
        highest_weight, lowest_weight = max(highest_weight, weight), min(lowest_weight, weight)
    kept, whole = work.profile[min(_LONGEST_KEPT_JUMP, k - 1)], work.profile[-1]
    temperature = max(wanted, max(highest_weight * kept, -lowest_weight * whole) / WIDEST_SPAN)
    return temperature, temperature == wanted and highest_weight * whole <= WIDEST_SPAN * wanted


_prepare = by_type({ExpTables: _prepare_tables, ExpDistance: _prepare_distance})


@kernel
def prepare_pairs(
    layout: Layout, temperature: float, work: SumProductBuffers
) -> tuple[float, bool]:
    """Call when the pool changes. Returns the temperature to use, which is higher if it has to
    be, and whether sweeps will be true to the scores and the temperature as given."""
    return _prepare(work.factors, layout, len(work.own), temperature)


@inline
def _exponentiate(layout: Layout, phi: Floats, arc: int, beta: float, out: Floats) -> float:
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
        store(out, a, k - a, exp((load(out, a, k - a, top) - top) * beta))
    return top


def _multiply_by_table(
    factors: ExpTables,
    layout: Layout,
    arc: int,
    beta: float,
    collect: bool,
    work: SumProductBuffers,
) -> float:
    t = layout.table[arc >> 1]
    first, k = layout.table_start[t], n_slots(layout, arc)
    powers = factors.powers if arc & 1 else factors.transposed
    for b in range(0, k, LANES):
        sums = splat(0.0)
        for a in range(k):
            sums = multiply_add(work.sent[a], load(powers, first + a * k + b, k - b, 0.0), sums)
        store(work.pulled, b, k - b, sums)
    if collect:
        scale = 1 / max(dot(work.own, 0, work.pulled, 0, k), _TINY)
        by_row, by_column = (work.sent, work.own) if arc & 1 else (work.own, work.sent)
        for b in range(0, k, LANES):
            column = load(by_column, b, k - b, 0.0) * scale
            for a in range(k):
                place = first + a * k + b
                sums = multiply_add(by_row[a], column, load(work.pair_mu, place, k - b, 0.0))
                store(work.pair_mu, place, k - b, sums)
    return factors.top[t]


def _multiply_by_distance(
    factors: ExpDistance,
    layout: Layout,
    arc: int,
    beta: float,
    collect: bool,
    work: SumProductBuffers,
) -> float:
    t, k = layout.table[arc >> 1], len(work.own)
    convolve(factors, layout.pool[t] * beta, work.sent, work.pulled)
    if collect:
        mass = max(dot(work.own, 0, work.pulled, 0, k), _TINY)
        work.pair_mu[t] += dot(work.own, 0, factors.moments, 0, k) / mass
    return max(-layout.pool[t] * factors.profile[-1], 0.0)


# Take `sent` across an edge into `pulled`, and return the score that counted as a factor of 1.
_multiply = by_type({ExpTables: _multiply_by_table, ExpDistance: _multiply_by_distance})


@inline
def _pull(
    layout: Layout,
    phi: Floats,
    arc: int,
    temperature: float,
    collect: bool,
    work: SumProductBuffers,
) -> None:
    k, beta = n_slots(layout, arc), 1 / temperature
    offset = _exponentiate(layout, phi, arc ^ 1, beta, work.sent)
    if collect:
        _exponentiate(layout, phi, arc, beta, work.own)
    offset += _multiply(work.factors, layout, arc, beta, collect, work)
    for b in range(0, k, LANES):
        logs = log(maximum(load(work.pulled, b, k - b, 1.0), _TINY))
        store(phi, layout.slot_start[arc] + b, k - b, multiply_add(-temperature, logs, -offset))


@inline
def push_shares(
    layout: Layout,
    phi: Floats,
    v: int,
    ahead: range,
    chains: int,
    temperature: float,
    belief: Floats,
    mu: Floats,
    bound: float,
) -> float:
    """The graph is covered by chains, and each chain through v has an equal share of its belief.

    Push a share along each edge ahead, and add the soft maxima of the rest to `bound`. `mu` gets
    v's marginals, unless it is empty.
    """
    k, peak = n_labels(layout, v), gather_belief(layout, phi, v, belief)
    kept, sums = chains - len(ahead), splat(0.0)
    for a in range(0, k, LANES):
        share = (load(belief, a, k - a, -np.inf) - peak) * (1 / chains)
        pushed = if_greater(share, -np.inf, share, 0.0)
        for i in ahead:
            slot = layout.slot_start[layout.graph.arcs[i]] + a
            store(phi, slot, k - a, load(phi, slot, k - a, 0.0) + pushed)
        if kept or len(mu):
            powers = exp(share * (1 / temperature))
            store(mu, a, len(mu) - a, powers)
            sums += powers
    for a in range(0, len(mu), LANES):
        store(mu, a, k - a, load(mu, a, k - a, 0.0) * (1 / total(sums)))
    return bound + peak + (kept * temperature * np.log(total(sums)) if kept else 0.0)


@kernel
def sum_product_sweep(
    layout: Layout,
    phi: Floats,
    forward: bool,
    temperature: float,
    collect: bool,
    work: SumProductBuffers,
) -> float:
    """One pass. Returns the smoothed bound; `collect` sets `node_mu` and adds to `pair_mu`."""
    graph, bound = layout.graph, 0.0
    for step in range(len(graph.order)):
        v = node_at(layout, step, forward)
        behind, ahead = arc_ranges(layout, v, forward)
        for i in behind:
            _pull(layout, phi, graph.arcs[i], temperature, collect, work)
        chains = 1 if graph.is_forest or work.is_bethe else max(len(behind), len(ahead), 1)
        first = layout.label_start[v]
        mu = work.node_mu[first : first + collect * n_labels(layout, v)]
        bound = push_shares(layout, phi, v, ahead, chains, temperature, work.own, mu, bound)
    return bound


def _drain_tables(
    factors: ExpTables, pair_mu: Floats, size: int, scale: float, out: Floats
) -> None:
    for i in range(0, size, LANES):
        mu = load(pair_mu, i, size - i, 0.0) * load(factors.powers, i, size - i, 0.0)
        store(out, i, size - i, multiply_add(scale, mu, load(out, i, size - i, 0.0)))
        store(pair_mu, i, size - i, splat(0.0))


def _drain_weights(
    factors: ExpDistance, pair_mu: Floats, size: int, scale: float, out: Floats
) -> None:
    add_scaled(out, 0, -scale, pair_mu, 0, size)
    fill(pair_mu, 0, size, 0.0)


# Add `scale` times the collected gradient of the bound in the pool to `out`, and clear it.
drain_pairs = by_type({ExpTables: _drain_tables, ExpDistance: _drain_weights})
