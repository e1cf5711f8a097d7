"""The pseudo-likelihood: how well each node's label follows from the true labels of the others.

    L_i(w) = −Σ_v log p(y_v | the rest of y),   p(a | ...) ∝ exp(q_v(a) + Σ_u g_vu(a, y_u))

It takes O(k) for each edge, and needs no φ. An unlabelled node is left out, with its edges.
"""

from collections.abc import Iterator

import numpy as np

from maxsum.core.arrays import Floats, Ints
from maxsum.core.jit import inline, kernel
from maxsum.core.lanes import LANES, load, store
from maxsum.core.layout import Layout
from maxsum.core.vectors import add_scaled, fill, highest
from maxsum.learning.batch import samples_per_call, score_nodes, score_tables, share_tables
from maxsum.learning.conditioning import Conditioned, curvatures
from maxsum.learning.examples import Examples, example
from maxsum.learning.gradient import drain, gather_nodes, gather_tables
from maxsum.learning.lbfgs import minimise
from maxsum.learning.learner import Learner, Record
from maxsum.learning.pairs import Pairs, pair_entry, pair_row, take_entry, take_row

_FEWEST_EPOCHS = 10
_NO_OFFSETS = np.empty(0)


class Pseudolikelihood(Learner):
    """L-BFGS on α/2 ‖w‖² + the mean loss."""

    default_epochs = 1000
    advice = "Raise max_epochs or tol, or raise alpha, which makes the objective easier."

    def __init__(
        self, examples: Examples, start: Floats, *, conditioned: Conditioned, tol: float
    ) -> None:
        self._examples, self._w = examples._replace(batch=conditioned.batch), start
        self._conditioned = conditioned
        self._least_progress = tol * examples.costs.sum() / len(examples.importance)

    def weights(self) -> Floats:
        return self._conditioned.model_weights(self._w.copy())

    def epochs(self) -> Iterator[Record]:
        n, penalties = len(self._examples.importance), self._conditioned.penalty_per_weight()

        def evaluate(w: Floats) -> tuple[float, Floats]:
            loss, gradient = pseudolikelihood(self._examples, w)
            return loss / n + (penalties * w * w).sum() / 2, gradient / n + penalties * w

        values, scales = [], 1 / (curvatures(self._examples.batch) / n + penalties)
        for value in minimise(evaluate, self._w, scales):
            values.append(value)
            earlier = values[len(values) * 2 // 3 - 1]
            if len(values) > _FEWEST_EPOCHS and 0 < earlier - value < self._least_progress / 10:
                self.ending = "converged"
            yield {"objective": value}
        self.ending = "converged"


def pseudolikelihood(
    examples: Examples, w: Floats, offsets: Floats = _NO_OFFSETS
) -> tuple[float, Floats]:
    """The summed loss and its gradient.

    `offsets`, if given, are added to the node scores, and are replaced by their own gradient.
    """
    n, step = len(examples.batch.graph), samples_per_call(examples.batch)
    loss = sum(_visit(examples, i, min(i + step, n), w, offsets) for i in range(0, n, step))
    gradient = np.zeros_like(w)
    drain(examples.batch, examples.gradient, 1.0, gradient, 0.0, gradient)
    return loss, gradient


@inline
def _add_neighbours(pairs: Pairs, layout: Layout, truth: Ints, k: int) -> None:
    unary, ends = layout.unary, layout.graph.ends
    for e in range(len(layout.table)):
        u, v = ends[2 * e], ends[2 * e + 1]
        if truth[u] < 0 or truth[v] < 0:
            continue
        for a in range(k):
            unary[u * k + a] += pair_entry(pairs, layout, e, a, truth[v])
        for b in range(0, k, LANES):
            row = pair_row(pairs, layout, e, truth[u], b)
            store(unary, v * k + b, k - b, load(unary, v * k + b, k - b, 0.0) + row)


@inline
def _differentiate_node(scores: Floats, truth: int, weight: float, out: Floats) -> float:
    """Returns weight × −log softmax(scores)[truth], and puts its gradient in `out`."""
    top, mass = highest(scores, 0, len(scores)), 0.0
    for a in range(len(scores)):
        out[a] = np.exp(scores[a] - top)
        mass += out[a]
    for a in range(len(scores)):
        out[a] *= weight / mass
    out[truth] -= weight
    return weight * (np.log(mass) + top - scores[truth])


@inline
def _credit_edges(
    pairs: Pairs, layout: Layout, truth: Ints, k: int, d_unary: Floats, d_pool: Floats
) -> None:
    ends = layout.graph.ends
    for e in range(len(layout.table)):
        u, v = ends[2 * e], ends[2 * e + 1]
        if truth[u] < 0 or truth[v] < 0:
            continue
        for b in range(0, k, LANES):
            take_row(pairs, layout, e, truth[u], b, load(d_unary, v * k + b, k - b, 0.0), d_pool)
        for a in range(k):
            take_entry(pairs, layout, e, a, truth[v], d_unary[u * k + a], d_pool)


@kernel
def _visit(examples: Examples, first: int, last: int, w: Floats, offsets: Floats) -> float:
    batch, gradient, k, loss = examples.batch, examples.gradient, examples.batch.k, 0.0
    for i in range(first, last):
        (layout, truth), node = example(examples, i), batch.node_start[i]
        score_nodes(batch, i, w, layout.unary)
        if i == first or not share_tables(batch, i, i - 1):
            score_tables(batch, i, w, layout.pool)
        size = len(layout.unary) if len(offsets) else 0
        add_scaled(layout.unary, 0, 1.0, offsets, node * k, size)
        _add_neighbours(batch.pairs, layout, truth, k)
        for v in range(len(truth)):
            scores, out = layout.unary[v * k : (v + 1) * k], gradient.unary[v * k : (v + 1) * k]
            fill(out, 0, k, 0.0)
            if truth[v] >= 0:
                weight = examples.importance[i] * examples.costs[node + v]
                loss += _differentiate_node(scores, truth[v], weight, out)
        for label in range(size):
            offsets[node * k + label] = gradient.unary[label]
        _credit_edges(batch.pairs, layout, truth, k, gradient.unary, gradient.pool)
        gather_nodes(batch, i, gradient.unary, 1.0, gradient)
        if i + 1 == last or not share_tables(batch, i, i + 1):
            gather_tables(batch, i, gradient.pool, 1.0, gradient)
    return loss
