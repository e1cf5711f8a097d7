"""Sweeps on the smoothed energy, in which each max becomes τ log Σ exp(· / τ).

They pull and push as in `smooth`, but take exponentials afresh for each message. That is slower
than its stored powers, and it is what lets the temperature fall to nothing.
"""

import numpy as np

from maxsum.core.arrays import Floats
from maxsum.core.kernels.exponential import exp, log
from maxsum.core.kernels.jit import inline, kernel
from maxsum.core.kernels.lanes import (
    LANES,
    bits_above,
    if_greater,
    load,
    maximum,
    multiply_add,
    splat,
    store,
)
from maxsum.core.layout import Layout, n_slots
from maxsum.inference.messages.sum_product import push_shares
from maxsum.inference.messages.transposed import TransposedTables
from maxsum.inference.messages.trws import SweepBuffers, arc_ranges, node_at

# An entry this many temperatures below the best adds nothing to a sum.
_NEGLIGIBLE = -25.0


@inline
def _soft_pull(
    layout: Layout,
    rows: TransposedTables,
    phi: Floats,
    arc: int,
    temperature: float,
    vector: Floats,
) -> None:
    """φ_vu(b) = −τ log Σ_a exp((g_uv(a, b) + φ_uv(a)) / τ)"""
    ends, weight, beta = layout.graph.ends, layout.weight[arc >> 1], 1 / temperature
    count, slot = n_slots(layout, arc ^ 1), layout.slot_start[arc ^ 1]
    label = layout.label_start[ends[arc ^ 1]]
    for a in range(count):
        vector[a] = phi[slot + a] if layout.unary[label + a] > -np.inf else -np.inf
    k, slot, first = n_slots(layout, arc), layout.slot_start[arc], rows.start[arc ^ 1]
    for b in range(0, k, LANES):
        best, sums = splat(-np.inf), splat(0.0)
        for a in range(count):
            row = load(rows.tables, first + a * k + b, k - b, -np.inf)
            best = maximum(multiply_add(weight, row, vector[a]), best)
        for a in range(count):
            row = load(rows.tables, first + a * k + b, k - b, -np.inf)
            below = (multiply_add(weight, row, vector[a]) - best) * beta
            if count <= LANES or bits_above(below, _NEGLIGIBLE):
                sums += exp(below)
        new = 0.0 - multiply_add(temperature, log(maximum(sums, 1.0)), best)
        store(phi, slot + b, k - b, if_greater(best, -np.inf, new, 0.0))


@kernel
def log_sum_product_sweep(
    layout: Layout,
    rows: TransposedTables,
    phi: Floats,
    forward: bool,
    temperature: float,
    work: SweepBuffers,
) -> float:
    """One pass. Returns the smoothed bound."""
    graph, bound = layout.graph, 0.0
    for step in range(len(graph.order)):
        v = node_at(layout, step, forward)
        behind, ahead = arc_ranges(layout, v, forward)
        for i in behind:
            _soft_pull(layout, rows, phi, graph.arcs[i], temperature, work.vector)
        chains, no_mu = max(len(behind), len(ahead), 1), phi[:0]
        bound = push_shares(layout, phi, v, ahead, chains, temperature, work.belief, no_mu, bound)
    return bound
