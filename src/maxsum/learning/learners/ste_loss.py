"""The inequalities that make each example strictly trivial at its own labelling y.

    (A) q^φ_v(y_v)       > q^φ_v(a)       for each node v and each a ≠ y_v
    (B) g^φ_uv(y_u, y_v) > g^φ_uv(a, b)   for each edge uv and each (a, b) ≠ (y_u, y_v)

The *slack* of one is its left side minus its right. They are visited, never stored.
"""

import numpy as np

from maxsum.core.arrays import Floats, Ints
from maxsum.core.kernels.jit import inline, kernel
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
from maxsum.core.kernels.vectors import add_scaled, fill
from maxsum.core.layout import Layout
from maxsum.inference.messages.trws import gather_belief
from maxsum.learning.batch.batch import score_nodes, score_tables, share_tables
from maxsum.learning.batch.examples import Examples, example, slots_of, truth_of
from maxsum.learning.batch.gradient import gather_nodes, gather_tables
from maxsum.learning.batch.pairs import Pairs, pair_entry, pair_row, take_entry, take_row
from maxsum.learning.learners.margin_factors import take_slots
from maxsum.learning.learners.ste_factors import SteFactors, factor_shortfall


@inline
def _node_shortfall(
    layout: Layout, phi: Floats, v: int, truth: int, least: float, out: Floats
) -> tuple[float, float]:
    """Σ max(0, 1 − slack)² over (A) at v, and how many slacks are at most `least`.

    `out` gets half the gradient in q^φ_v.
    """
    k = len(out)
    gather_belief(layout, phi, v, out)
    level, out[truth] = out[truth] - 1, -np.inf
    squares = sums = failed = splat(0.0)
    for a in range(0, k, LANES):
        short = maximum(load(out, a, k - a, -np.inf) - level, 0.0)
        store(out, a, k - a, short)
        squares, sums = multiply_add(short, short, squares), sums + short
        failed += if_greater(1 - least, short, 0.0, 1.0)
    out[truth] = -total(sums)
    return total(squares), total(failed)


@inline
def _edge_shortfall(
    pairs: Pairs,
    layout: Layout,
    phi: Floats,
    e: int,
    truth: Ints,
    least: float,
    d_pool: Floats,
    d_phi: Floats,
) -> tuple[float, float]:
    """The same over (B) at e. Half the gradient is added to `d_pool` and `d_phi`."""
    first, second = layout.slot_start[2 * e], layout.slot_start[2 * e + 1]
    y_u, y_v = truth[layout.graph.ends[2 * e]], truth[layout.graph.ends[2 * e + 1]]
    k = second - first
    level = pair_entry(pairs, layout, e, y_u, y_v) + phi[first + y_u] + phi[second + y_v] - 1
    squares = sums = failed = splat(0.0)
    for b in range(0, k, LANES):
        lifted, columns = load(phi, second + b, k - b, -np.inf) - level, splat(0.0)
        for a in range(k):
            short = maximum(pair_row(pairs, layout, e, a, b) + phi[first + a] + lifted, 0.0)
            if greatest(short) > 0:
                take_row(pairs, layout, e, a, b, short, d_pool)
                d_phi[first + a] += total(short)
                squares, columns = multiply_add(short, short, squares), columns + short
                failed += if_greater(1 - least, short, 0.0, 1.0)
        store(d_phi, second + b, k - b, load(d_phi, second + b, k - b, 0.0) + columns)
        sums += columns
    # The true pair was counted against itself, with a shortfall of 1 that cancels here.
    take_entry(pairs, layout, e, y_u, y_v, -total(sums), d_pool)
    d_phi[first + y_u] -= total(sums)
    d_phi[second + y_v] -= total(sums)
    return total(squares) - 1, total(failed) - 1


@kernel
def shortfall(
    examples: Examples,
    first: int,
    last: int,
    w: Floats,
    phi: Floats,
    least: float,
    d_phi: Floats,
    factors: SteFactors | None,
) -> tuple[float, float]:
    """Σ max(0, 1 − slack)² over these samples, and how many slacks are at most `least`.

    Half the gradient goes to `d_phi` and to the examples' gradient.
    """
    batch, gradient, k = examples.batch, examples.gradient, examples.batch.k
    loss = failed = 0.0
    for i in range(first, last):
        layout, truth = example(examples, i), truth_of(examples, i)
        own, d_own = phi[slots_of(batch, i)], d_phi[slots_of(batch, i)]
        score_nodes(batch, i, w, examples.scores.unary)
        if factors is not None:
            take_slots(factors.chains, factors.set_of[i], phi[factors.start[i] :], layout.unary)
        if i == first or not share_tables(batch, i, i - 1):
            score_tables(batch, i, w, examples.scores.pool)
        fill(d_own, 0, len(d_own), 0.0)
        for e in range(len(layout.table)):
            squares, count = _edge_shortfall(
                batch.pairs, layout, own, e, truth, least, gradient.pool, d_own
            )
            loss, failed = loss + squares, failed + count
        for v in range(len(truth)):
            d_node = gradient.unary[v * k : (v + 1) * k]
            squares, count = _node_shortfall(layout, own, v, truth[v], least, d_node)
            loss, failed = loss + squares, failed + count
            for j in range(layout.graph.start[v], layout.graph.start[v + 1]):
                add_scaled(d_own, layout.graph.arcs[j] * k, -1.0, d_node, 0, k)
        if factors is not None:
            part = slice(factors.start[i], factors.start[i + 1])
            squares, count = factor_shortfall(
                factors.chains,
                factors.set_of[i],
                truth,
                phi[part],
                least,
                gradient.unary,
                d_phi[part],
            )
            loss, failed = loss + squares, failed + count
        gather_nodes(batch, i, gradient.unary, 1.0, gradient)
        if i + 1 == last or not share_tables(batch, i, i + 1):
            gather_tables(batch, i, gradient.pool, 1.0, gradient)
    return loss, failed
