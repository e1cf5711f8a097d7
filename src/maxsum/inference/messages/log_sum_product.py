"""Sum-product in the log domain: sweeps on the smoothed energy, at any temperature τ.

Each max becomes τ log Σ exp(· / τ), and sweeps pull and push as in `trws`. Exponentials are taken
afresh for each message, so nothing underflows. `sum_product` stores them instead, which is faster,
and falls back on `log_pull` for a message that they cannot carry.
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
    total,
)
from maxsum.core.layout import Layout, n_labels, n_slots
from maxsum.inference.messages.transposed import TransposedTables
from maxsum.inference.messages.trws import SweepBuffers, arc_ranges, gather_belief, node_at

# An entry this many temperatures below the best adds nothing to a sum.
_NEGLIGIBLE = -25.0


@inline
def log_pull(
    layout: Layout,
    phi: Floats,
    arc: int,
    rows: Floats,
    weight: float,
    temperature: float,
    vector: Floats,
) -> None:
    """φ_vu(b) = −τ log Σ_a exp((weight × rows[a, b] + φ_uv(a)) / τ)

    `vector` is left with φ_uv, and -inf at the dead labels.
    """
    ends, beta = layout.graph.ends, 1 / temperature
    count, slot = n_slots(layout, arc ^ 1), layout.slot_start[arc ^ 1]
    label = layout.label_start[ends[arc ^ 1]]
    for a in range(count):
        vector[a] = phi[slot + a] if layout.unary[label + a] > -np.inf else -np.inf
    k, slot = n_slots(layout, arc), layout.slot_start[arc]
    for b in range(0, k, LANES):
        best, sums = splat(-np.inf), splat(0.0)
        for a in range(count):
            row = load(rows, a * k + b, k - b, -np.inf)
            best = maximum(multiply_add(weight, row, vector[a]), best)
        for a in range(count):
            row = load(rows, a * k + b, k - b, -np.inf)
            below = (multiply_add(weight, row, vector[a]) - best) * beta
            if count <= LANES or bits_above(below, _NEGLIGIBLE):
                sums += exp(below)
        new = 0.0 - multiply_add(temperature, log(maximum(sums, 1.0)), best)
        store(phi, slot + b, k - b, if_greater(best, -np.inf, new, 0.0))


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


@inline
def log_pull_all(
    layout: Layout,
    rows: TransposedTables,
    phi: Floats,
    behind: range,
    temperature: float,
    vector: Floats,
) -> None:
    for i in behind:
        arc = layout.graph.arcs[i]
        table, weight = rows.tables[rows.start[arc ^ 1] :], layout.weight[arc >> 1]
        log_pull(layout, phi, arc, table, weight, temperature, vector)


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
        log_pull_all(layout, rows, phi, behind, temperature, work.vector)
        chains, no_mu = max(len(behind), len(ahead), 1), phi[:0]
        bound = push_shares(layout, phi, v, ahead, chains, temperature, work.belief, no_mu, bound)
    return bound
