"""Sum-product sweeps on the smoothed energy, in which each max becomes τ log Σ exp(· / τ).

They pull and push as in `trws`. On a forest, one sweep each way is the forward-backward algorithm:
it gives the log-partition function and the exact marginals at temperature τ. Elsewhere they
minimise a convex upper bound on it, and the marginals are that bound's gradient. Every node must
have the same number of labels, and every edge a weight of 1. With an `ExpDistance`, the pool holds
a distance penalty's weight in place of each table.

A message is a product with stored exponentials. Where those underflow, as under a large penalty,
it is worked out again in the log domain, so no score ever changes the temperature or the value.
"""

from typing import Any, NamedTuple

import numpy as np

from maxsum.core.arrays import Floats
from maxsum.core.kernels.exponential import exp, log
from maxsum.core.kernels.jit import by_type, inline, kernel
from maxsum.core.kernels.lanes import (
    LANES,
    bits_above,
    greatest,
    if_greater,
    load,
    maximum,
    multiply_add,
    splat,
    store,
)
from maxsum.core.layout import Layout, n_labels, n_slots
from maxsum.inference.messages import distance_sum, table_sum
from maxsum.inference.messages.distance_sum import ExpDistance
from maxsum.inference.messages.log_sum_product import log_pull, push_shares
from maxsum.inference.messages.table_sum import ExpTables
from maxsum.inference.messages.trws import arc_ranges, node_at

_TINY = 1e-290


def _either(name: str) -> Any:
    return by_type({ExpTables: getattr(table_sum, name), ExpDistance: getattr(distance_sum, name)})


_prepare = _either("prepare")
# Take `sent` across an edge into `pulled`. Returns the score that counted as a factor of 1, and
# the least entry of `pulled` that can be trusted.
_multiply = _either("multiply")
# Add the edge's marginals to the gradient, after `_multiply`.
_collect = _either("collect")
# For the log domain: the edge's scores, as a table with a row for each sender's label and a
# weight on it; and `_collect` for marginals in that order.
_scores, _collect_marginals = _either("scores"), _either("collect_marginals")
# Add `scale` times the collected gradient of the bound in the pool to `out`, and clear it.
drain_pairs = _either("drain")


class SumProductBuffers(NamedTuple):
    factors: ExpTables | ExpDistance  # what takes a message across an edge
    node_mu: Floats  # like unary: the marginals
    table: Floats  # (k²,) scratch
    sent: Floats  # (k,) scratch
    pulled: Floats  # (k,) scratch
    own: Floats  # (k,) scratch
    # Loopy belief propagation: its marginals are closer to the true ones, but it bounds nothing.
    is_bethe: bool = False


def new_sum_product_buffers(
    factors: ExpTables | ExpDistance, n_all_labels: int, k: int
) -> SumProductBuffers:
    vectors = np.zeros((3, k + LANES))[:, :k]
    return SumProductBuffers(factors, np.empty(n_all_labels), np.empty(k * k), *vectors)


@kernel
def prepare_pairs(layout: Layout, temperature: float, work: SumProductBuffers) -> None:
    """Call when the pool or the temperature changes."""
    _prepare(work.factors, layout, len(work.own), 1 / temperature)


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


@inline
def _pull(
    layout: Layout,
    phi: Floats,
    arc: int,
    temperature: float,
    collect: bool,
    work: SumProductBuffers,
) -> bool:
    """False, with nothing changed, if the message of some live label has underflowed."""
    k, beta = n_slots(layout, arc), 1 / temperature
    offset = _exponentiate(layout, phi, arc ^ 1, beta, work.sent)
    top, least = _multiply(work.factors, layout, arc, beta, work.sent, work.pulled)
    label, too_small = layout.label_start[layout.graph.ends[arc]], 0
    for b in range(0, k, LANES):
        is_live = bits_above(load(layout.unary, label + b, k - b, -np.inf), -np.inf)
        too_small |= is_live & ~bits_above(load(work.pulled, b, k - b, 0.0), least)
    if too_small:
        return False
    if collect:
        _exponentiate(layout, phi, arc, beta, work.own)
        _collect(work.factors, layout, arc, work.sent, work.pulled, work.own)
    for b in range(0, k, LANES):
        logs = log(maximum(load(work.pulled, b, k - b, 1.0), _TINY))
        new = multiply_add(-temperature, logs, -(offset + top))
        store(phi, layout.slot_start[arc] + b, k - b, new)
    return True


@kernel
def _pull_in_logs(
    layout: Layout,
    phi: Floats,
    arc: int,
    temperature: float,
    collect: bool,
    work: SumProductBuffers,
) -> None:
    """In O(k²) exponentials. The edge's marginals are p(b) p(a | b), and each has its own scale."""
    k, slot, beta = len(work.own), layout.slot_start[arc], 1 / temperature
    label, own, top = layout.label_start[layout.graph.ends[arc]], work.own, -np.inf
    for b in range(k):
        own[b] = phi[slot + b] if layout.unary[label + b] > -np.inf else -np.inf
    rows, weight = _scores(work.factors, layout, arc, k, work.table)
    log_pull(layout, phi, arc, rows, weight, temperature, work.sent)
    if not collect:
        return
    for b in range(k):
        own[b] -= phi[slot + b]
        top = max(top, own[b])
    mass = 0.0
    for b in range(k):
        own[b] = np.exp((own[b] - top) * beta)
        mass += own[b]
    for b in range(0, k, LANES):
        share, message = load(own, b, k - b, 0.0) * (1 / mass), load(phi, slot + b, k - b, 0.0)
        for a in range(k):
            entries = multiply_add(weight, load(rows, a * k + b, k - b, 0.0), work.sent[a])
            store(work.table, a * k + b, k - b, exp((entries + message) * beta) * share)
    _collect_marginals(work.factors, layout, arc, k, work.table)


@kernel
def sum_product_sweep(
    layout: Layout,
    phi: Floats,
    forward: bool,
    temperature: float,
    collect: bool,
    work: SumProductBuffers,
) -> float:
    """One pass. Returns the smoothed bound; `collect` sets `node_mu` and adds to the gradient."""
    graph, bound = layout.graph, 0.0
    for step in range(len(graph.order)):
        v = node_at(layout, step, forward)
        behind, ahead = arc_ranges(layout, v, forward)
        for i in behind:
            if not _pull(layout, phi, graph.arcs[i], temperature, collect, work):
                _pull_in_logs(layout, phi, graph.arcs[i], temperature, collect, work)
        chains = 1 if graph.is_forest or work.is_bethe else max(len(behind), len(ahead), 1)
        first = layout.label_start[v]
        mu = work.node_mu[first : first + collect * n_labels(layout, v)]
        bound = push_shares(layout, phi, v, ahead, chains, temperature, work.own, mu, bound)
    return bound
