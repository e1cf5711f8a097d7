"""One example's large-margin loss, and its gradient in the example's scores.

    L_i(w) = min over φ of  Σ_v max_a [q^φ_v(a) + cost × (a ≠ y_v)] + Σ_uv max g^φ_uv  −  f(y)

Each visit improves φ by a sweep each way. On a forest that finds the best φ; elsewhere φ is kept
from one epoch to the next. With unlabelled nodes, f(y) becomes the same kind of maximum, over the
labellings that agree with the known labels. So it does with sets of labels and hidden states.
"""

from typing import NamedTuple

import numpy as np

from maxsum.core.arrays import Flags, Floats, Ints, starts_of
from maxsum.core.kernels.jit import inline
from maxsum.core.kernels.vectors import add_scaled, fill
from maxsum.inference.messages.sum_product import (
    SumProductBuffers,
    drain_pairs,
    prepare_pairs,
    sum_product_sweep,
)
from maxsum.learning.batch.batch import (
    Batch,
    Scores,
    forbid,
    layout_of,
    new_scores,
    score_nodes,
    score_tables,
)
from maxsum.learning.batch.examples import Examples, add_mistake_cost
from maxsum.learning.batch.gradient import add_labelling
from maxsum.learning.batch.pairs import sum_product_buffers_for
from maxsum.learning.batch.storage import IN_MEMORY, Store
from maxsum.learning.decoding.forests import ForestSolver, is_forest, maximise
from maxsum.learning.features.vocabulary import AMBIGUOUS
from maxsum.learning.learners.margin_factors import (
    FactorTargets,
    has_factors,
    pay_for_truth,
    phi_of,
    rebalance,
    take_phi,
)


class Targets(NamedTuple):
    """The fields of `Examples` that the loss reads, and the φ that it keeps."""

    labels: Ints
    costs: Floats
    importance: Floats
    completions: Flags
    is_partial: Flags  # (samples,) whether some nodes are unlabelled
    phi: Floats  # one for each example with cycles, and a second if it is partial
    phi_start: Ints  # (samples + 1,)
    dilution: Floats  # (graphs,) by what each one's temperature is divided
    sweeps: int = 1  # each way, at each visit to an example with cycles


class LossWorkspace(NamedTuple):
    """One thread's room to work on an example."""

    scores: Scores
    sum_product: SumProductBuffers
    phi: Floats  # for a forest
    spare: Floats  # like the node scores
    d_unary: Floats  # the gradient, which `gather_rows` takes and clears
    d_pool: Floats


def new_targets(examples: Examples, store: Store = IN_MEMORY) -> Targets:
    batch = examples.batch
    has_nodes, is_partial = np.diff(batch.node_start) > 0, np.zeros(len(batch.graph), bool)
    is_partial[has_nodes] = (
        np.minimum.reduceat(examples.labels, batch.node_start[:-1][has_nodes]) < 0
    )
    start = starts_of(
        2 * batch.k * np.diff(batch.edge_start) * ~is_forest(batch) * (1 + is_partial)
    )
    return Targets(
        examples.labels,
        examples.costs,
        examples.importance,
        examples.completions,
        is_partial,
        store.zeros(start[-1]),
        start,
        np.ones(len(batch.graphs.is_forest)),
    )


def chains_per_node(batch: Batch) -> Floats:
    """For each distinct graph, how many chains pass through a node at which some meet.

    A sweep counts a node's entropy once for each chain through it, so this is the factor by which
    smoothing would grow with the degree.
    """
    graphs, n_graphs = batch.graphs, len(batch.graphs.is_forest)
    counts = np.ones(n_graphs)
    for g in np.flatnonzero(~graphs.is_forest).tolist():
        first, last = graphs.node_start[g : g + 2]
        start, split = graphs.start[first + g : last + g + 1], graphs.split[first:last]
        chains = np.maximum(split - start[:-1], start[1:] - split)
        counts[g] = chains[chains > 1].mean()
    return counts


def new_workspace(examples: Examples) -> LossWorkspace:
    batch = examples.batch
    scores = new_scores(batch)
    n_labels, pool_size = len(scores.unary), len(scores.pool)
    sum_product = sum_product_buffers_for(batch.pairs, n_labels, pool_size, batch.k)
    buffers = np.empty(n_labels), np.zeros(n_labels), np.zeros(pool_size)
    return LossWorkspace(scores, sum_product, np.empty(2 * n_labels), *buffers)


@inline
def differentiate(
    batch: Batch,
    targets: Targets,
    i: int,
    w: Floats,
    temperature: float,
    forest: ForestSolver | None,
    has_tables: bool,
    workspace: LossWorkspace,
    factors: FactorTargets | None,
) -> float:
    """Returns example i's loss. `has_tables` says that the workspace already holds its tables.

    Given a `forest` solver, forests are not smoothed. Without one, that code is not compiled,
    and the same goes for `factors`.
    """
    first, sum_product, pairs = batch.node_start[i], workspace.sum_product, batch.pairs
    layout, truth = (
        layout_of(batch, i, workspace.scores),
        targets.labels[first : batch.node_start[i + 1]],
    )
    temperature /= targets.dilution[batch.graph[i]]
    if not has_tables:
        score_tables(batch, i, w, layout.pool)
        if temperature:
            prepare_pairs(layout, temperature, sum_product)
    score_nodes(batch, i, w, layout.unary)
    loss, size, n_slots = 0.0, len(layout.unary), layout.slot_start[-1]
    is_constrained = False
    if factors is not None:
        is_constrained = has_factors(factors, i)
        fill(factors.slopes[i], 0, len(factors.penalties), 0.0)
        loss += 0.0 if targets.is_partial[i] else pay_for_truth(factors, i)
    for sign in (-1.0, 1.0):
        if sign < 0 and not targets.is_partial[i]:
            loss -= add_labelling(pairs, layout, truth, sign, workspace.d_unary, workspace.d_pool)
            continue
        if sign < 0:
            for label in range(size):
                workspace.spare[label] = layout.unary[label]
            forbid(targets.completions, first * batch.k, layout.unary)
        else:
            for label in range(size if targets.is_partial[i] else 0):
                layout.unary[label] = workspace.spare[label]
            add_mistake_cost(layout, truth, targets.costs[first:], 1.0)
            for v in range(len(truth) if targets.is_partial[i] else 0):
                for label in range(v * batch.k, (v + 1) * batch.k if truth[v] == AMBIGUOUS else 0):
                    is_wrong = not targets.completions[first * batch.k + label]
                    layout.unary[label] += is_wrong * targets.costs[first + v]

        if forest is not None:  # noqa: SIM102
            if layout.graph.is_forest and not is_constrained:
                maximise(pairs, layout, forest)
                best = add_labelling(
                    pairs, layout, forest.labels, sign, workspace.d_unary, workspace.d_pool
                )
                loss += sign * best
                continue
        phi, passes = targets.phi[targets.phi_start[i] + (sign < 0) * n_slots :], 2 * targets.sweeps
        if layout.graph.is_forest:
            phi, passes = workspace.phi, 2
            fill(phi, 0, n_slots, 0.0)
        if factors is not None:  # noqa: SIM102
            if is_constrained:
                # The factors are updated half way, from the marginals under their old φ.
                own, passes = phi_of(factors, i, sign < 0), 2 if n_slots else 1
                take_phi(factors, i, own, layout.unary)
                for left in range(passes - 1, -1, -1):
                    sum_product_sweep(layout, phi, left == 1, temperature, left == 0, sum_product)
                drain_pairs(sum_product.factors, len(layout.pool), 0.0, workspace.d_pool)
                at_nodes, mu = temperature * targets.dilution[batch.graph[i]], sum_product.node_mu
                loss += sign * rebalance(factors, i, own, at_nodes, sign, mu, layout.unary)
        for left in range(passes - 1, -1, -1):
            bound = sum_product_sweep(
                layout, phi, left & 1 == 1, temperature, left == 0, sum_product
            )
        add_scaled(workspace.d_unary, 0, sign, sum_product.node_mu, 0, size)
        drain_pairs(sum_product.factors, len(layout.pool), sign, workspace.d_pool)
        loss += sign * bound
    return loss * targets.importance[i]
