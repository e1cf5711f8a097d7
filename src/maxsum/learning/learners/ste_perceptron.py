"""The textbook perceptron on the inequalities of `ste_loss`."""

import numpy as np

from maxsum.core.arrays import Floats
from maxsum.core.kernels.jit import inline, kernel
from maxsum.core.layout import node_entry
from maxsum.learning.batch.batch import apply_rows, forbid, score_tables
from maxsum.learning.batch.examples import Examples, example, slots_of
from maxsum.learning.batch.gradient import drain, gather_rows, gather_tables
from maxsum.learning.batch.pairs import pair_entry, take_entry


@inline
def _step_weights(examples: Examples, i: int, w: Floats) -> None:
    drain(examples.batch, examples.gradient, 1.0, w, 0.0, w)
    score_tables(examples.batch, i, w, examples.scores.pool)


@inline
def _mend_node(examples: Examples, i: int, v: int, w: Floats, phi: Floats) -> int:
    layout, labels = example(examples, i)
    batch, rows, k = examples.batch, examples.batch.unary_rows, examples.batch.k
    # Only this node's rows are scored, since any earlier step may have changed them.
    skipped, last = v * k // rows.width, -(-(v + 1) * k // rows.width)
    first, last = batch.unary_start[i] + skipped, batch.unary_start[i] + last
    apply_rows(rows, first, last, batch.group_start, w, layout.unary[skipped * rows.width :])
    forbid(batch.allowed, (batch.node_start[i] + v) * k, layout.unary[v * k : (v + 1) * k])
    truth, rival, best = labels[v], -1, -np.inf
    for a in range(k):
        entry = node_entry(layout, phi, v, a)
        if a != truth and entry > best:
            rival, best = a, entry
    if best < node_entry(layout, phi, v, truth):
        return 0
    for j in range(layout.graph.start[v], layout.graph.start[v + 1]):
        phi[layout.graph.arcs[j] * k + truth] -= 1
        phi[layout.graph.arcs[j] * k + rival] += 1
    gradient = examples.gradient
    gradient.unary[v * k + truth], gradient.unary[v * k + rival] = 1.0, -1.0
    source = gradient.unary[skipped * rows.width :]
    gather_rows(rows, first, last, batch.group_start, source, 1.0, gradient)
    _step_weights(examples, i, w)
    return 1


@inline
def _mend_edge(examples: Examples, i: int, e: int, w: Floats, phi: Floats) -> int:
    (layout, truth), k, pairs = example(examples, i), examples.batch.k, examples.batch.pairs
    y_u, y_v = truth[layout.graph.ends[2 * e]], truth[layout.graph.ends[2 * e + 1]]
    row, column, best = -1, -1, -np.inf
    for a in range(k):
        for b in range(k):
            entry = pair_entry(pairs, layout, e, a, b)
            entry = entry + phi[2 * e * k + a] + phi[(2 * e + 1) * k + b]
            if entry > best and (a != y_u or b != y_v):
                row, column, best = a, b, entry
    entry = pair_entry(pairs, layout, e, y_u, y_v)
    if best < entry + phi[2 * e * k + y_u] + phi[(2 * e + 1) * k + y_v]:
        return 0
    for sign in (1.0, -1.0):
        a, b = (y_u, y_v) if sign > 0 else (row, column)
        phi[2 * e * k + a] += sign
        phi[(2 * e + 1) * k + b] += sign
        take_entry(pairs, layout, e, a, b, sign, examples.gradient.pool)
    gather_tables(examples.batch, i, examples.gradient.pool, 1.0, examples.gradient)
    _step_weights(examples, i, w)
    return 1


@kernel
def perceptron_pass(examples: Examples, first: int, last: int, w: Floats, phi: Floats) -> int:
    """At each node and edge, add the coefficients of its worst inequality if that one fails.

    Returns the number of such steps.
    """
    steps = 0
    for i in range(first, last):
        own = phi[slots_of(examples.batch, i)]
        layout, _ = example(examples, i)
        score_tables(examples.batch, i, w, examples.scores.pool)
        for v in range(len(layout.graph.order)):
            steps += _mend_node(examples, i, v, w, own)
        for e in range(len(layout.table)):
            steps += _mend_edge(examples, i, e, w, own)
    return steps
