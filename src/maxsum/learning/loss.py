"""One example's large-margin loss, and its gradient in the example's scores.

    L_i(w) = min over φ of  Σ_v max_a [q^φ_v(a) + cost × (a ≠ y_v)] + Σ_uv max g^φ_uv  −  f(y)

Each visit improves φ by a sweep each way. On a forest that finds the best φ; elsewhere φ is kept
from one epoch to the next. With unlabelled nodes, f(y) becomes the same kind of maximum, over the
labellings that agree with the known labels.
"""

from typing import NamedTuple

import numpy as np

from maxsum.core.arrays import Flags, Floats, Ints, starts_of
from maxsum.core.jit import inline, kernel
from maxsum.core.layout import Layout
from maxsum.core.vectors import add_scaled, fill
from maxsum.inference.smooth import (
    Smoother,
    drain_pairs,
    exponentiate_tables,
    new_smoother,
    smooth_sweep,
)
from maxsum.learning.batch import Scores, forbid, layout_of, new_scores, score_nodes, score_tables
from maxsum.learning.examples import Examples, add_mistake_cost
from maxsum.learning.forests import ForestSolver, is_forest, maximise, new_forest_solver
from maxsum.learning.gradient import add_labelling


class Duals(NamedTuple):
    """The φ of every example with cycles: one, and a second if it has unlabelled nodes."""

    phi: Floats
    start: Ints  # (samples + 1,)
    is_partial: Flags  # (samples,)


class Desk(NamedTuple):
    """One thread's room to work on an example."""

    scores: Scores
    forest: ForestSolver
    smoother: Smoother
    spare: Floats  # like the node scores
    d_unary: Floats  # the gradient, which `gather_rows` takes and clears
    d_pool: Floats
    heat: Floats  # (1,) the temperature at which the smoother's tables were made


def new_duals(examples: Examples) -> Duals:
    batch = examples.batch
    is_partial = np.diff(starts_of(examples.labels < 0)[batch.node_start]) > 0
    start = starts_of(
        2 * batch.k * np.diff(batch.edge_start) * ~is_forest(batch) * (1 + is_partial)
    )
    return Duals(np.zeros(start[-1]), start, is_partial)


def new_desk(examples: Examples) -> Desk:
    batch = examples.batch
    scores = new_scores(batch)
    n_labels, pool_size = len(scores.unary), len(scores.pool)
    smoother = new_smoother(n_labels, len(scores.table_steps), pool_size, batch.k)
    buffers = np.empty(n_labels), np.zeros(n_labels), np.zeros(pool_size), np.zeros(1)
    return Desk(scores, new_forest_solver(batch), smoother, *buffers)


@inline
def _add_best(layout: Layout, phi: Floats, is_smooth: bool, sign: float, desk: Desk) -> float:
    """The layout's maximum, smoothed or not. `sign` times its gradient goes to the desk."""
    if not is_smooth:
        maximise(layout, desk.forest)
        return add_labelling(layout, desk.forest.labels, sign, desk.d_unary, desk.d_pool)
    if layout.graph.is_forest:
        phi = desk.forest.phi[: layout.slot_start[-1]]
        fill(phi, 0, len(phi), 0.0)
    smoother, bound = desk.smoother, 0.0
    for forward in (True, False):
        bound = smooth_sweep(layout, phi, forward, desk.heat[0], not forward, smoother)
    add_scaled(desk.d_unary, 0, sign, smoother.node_mu, 0, len(layout.unary))
    drain_pairs(smoother, len(layout.pool), sign, desk.d_pool)
    return bound


@kernel
def differentiate(
    examples: Examples,
    duals: Duals,
    i: int,
    w: Floats,
    temperature: float,
    smooth_forests: bool,
    has_tables: bool,
    desk: Desk,
) -> float:
    """Returns example i's loss. `has_tables` says that the desk already holds its tables."""
    batch, first = examples.batch, examples.batch.node_start[i]
    layout, truth = (
        layout_of(batch, i, desk.scores),
        examples.labels[first : batch.node_start[i + 1]],
    )
    if not has_tables:
        score_tables(batch, i, w, layout.pool)
        if temperature:
            desk.heat[0] = exponentiate_tables(layout, temperature, desk.smoother)
    score_nodes(batch, i, w, layout.unary)
    is_smooth = smooth_forests or not layout.graph.is_forest
    phi, size = duals.phi[duals.start[i] : duals.start[i + 1]], len(layout.unary)
    loss = 0.0
    for is_truth in (True, False):
        if is_truth and not duals.is_partial[i]:
            loss -= add_labelling(layout, truth, -1.0, desk.d_unary, desk.d_pool)
            continue
        if is_truth:
            for label in range(size):
                desk.spare[label] = layout.unary[label]
            forbid(examples.completions, first * batch.k, layout.unary)
        else:
            for label in range(size if duals.is_partial[i] else 0):
                layout.unary[label] = desk.spare[label]
            add_mistake_cost(layout, truth, examples.costs[first:], 1.0)
        sign = -1.0 if is_truth else 1.0
        own_phi = phi[is_truth * layout.slot_start[-1] :]
        loss += sign * _add_best(layout, own_phi, is_smooth, sign, desk)
    return loss * examples.importance[i]
