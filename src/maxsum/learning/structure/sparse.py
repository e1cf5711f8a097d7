"""The pseudo-likelihood, with a penalty on each candidate edge that drives most to nothing.

An edge's table is g_e = Σ_j z_ej B_j + F_e. The *patterns* B_j are tables that many edges have in
common, so z_e takes little evidence; the free part F_e can be anything, and takes much more:

    minimise  Σ_i L_i + Σ_e (λ_e ‖z_e‖ + μ_e ‖F_e‖) + a weak ridge.

Where edges make each other redundant, the ridge spreads the weight over all of them. Rows and
columns of g_e sum to 0, and each node has a bias instead, so that no edge is kept to act as one.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from maxsum.core.arrays import Floats, Ints, starts_of
from maxsum.learning.batch.examples import Examples
from maxsum.learning.batch.shard_group import ShardGroup
from maxsum.learning.learners.pseudolikelihood import pseudolikelihood
from maxsum.learning.optim.feature_stats import curvatures
from maxsum.learning.optim.lbfgs import minimise
from maxsum.learning.optim.preconditioning import Preconditioner
from maxsum.learning.structure.candidates import Candidates

_PRIOR_VARIANCE = 5.0
# A norm is rounded off within this many standard errors of 0, so that L-BFGS can minimise it.
_ROUNDING = 0.03
_LEAST_GAIN = 0.01  # in log-likelihood


class SparseModel:
    """The unknowns, and the slopes of the loss at their last evaluation."""

    def __init__(
        self, examples: Examples, preconditioner: Preconditioner, candidates: Candidates
    ) -> None:
        self._examples = examples
        self._candidates, k, graph = candidates, candidates.k, candidates.graph
        self._penalties = preconditioner.penalty_per_weight() * len(candidates.labels)
        self._bends = curvatures(ShardGroup([examples])) + self._penalties
        self._w, self._bias = np.zeros(len(self._penalties)), np.zeros((graph.n_nodes, k))
        self.patterns = np.zeros((0, k * k))
        self.shared = np.zeros((graph.n_edges, 0))  # z
        self.free = np.zeros((graph.n_edges, k * k))  # F
        self.slopes = np.zeros_like(self.free)
        self.misfit = np.ones(graph.n_nodes)  # Σ_i of the squared gradient in a node's scores

    def set_patterns(self, patterns: Floats) -> None:
        self.patterns, self.shared = patterns, np.zeros((len(self.free), len(patterns)))

    def tables(self) -> Floats:
        return self.shared @ self.patterns + self.free

    def descend(
        self,
        steps: int,
        curvature: Floats,
        shared: tuple[Ints, Floats],
        free: tuple[Ints, Floats],
    ) -> Iterator[float]:
        """`shared` and `free` give the edges that have such a part, and every edge's penalty on
        it. `curvature` is the loss's along each edge's table."""
        blocks = [(self.shared, *shared), (self.free, *free)]
        parts = [self._w, self._bias, *(values[edges] for values, edges, _ in blocks)]
        cuts = starts_of([part.size for part in parts])[1:-1]
        curvature = curvature + 1 / _PRIOR_VARIANCE
        bends = [
            self._bends,
            np.repeat(self.misfit / self._candidates.k + 1, self._candidates.k),
            *(np.repeat(curvature[edges], values.shape[1]) for values, edges, _ in blocks),
        ]

        def place(x: Floats) -> None:
            self._w, bias, *rest = np.split(x, cuts)
            self._bias = bias.reshape(self._bias.shape)
            for (values, edges, _), part in zip(blocks, rest, strict=True):
                values[:] = 0.0
                values[edges] = part.reshape(len(edges), values.shape[1])

        def evaluate(x: Floats) -> tuple[float, Floats]:
            place(x)
            value, *gradient = self._loss()
            slopes = self.slopes @ self.patterns.T, self.slopes
            for (values, edges, penalty), slope in zip(blocks, slopes, strict=True):
                part, squares = values[edges], (values[edges] ** 2).sum(axis=1)
                norms = np.sqrt(squares + _ROUNDING**2 / curvature[edges])
                value += penalty[edges] @ norms + squares.sum() / (2 * _PRIOR_VARIANCE)
                pull = penalty[edges] / norms + 1 / _PRIOR_VARIANCE
                gradient.append(slope[edges] + pull[:, None] * part)
            return value, np.concatenate(gradient, axis=None)

        x = np.concatenate(parts, axis=None)
        last = np.inf
        for value in islice(minimise(evaluate, x, 1 / np.concatenate(bends)), steps):
            yield value
            if 0 < last - value < _LEAST_GAIN:
                break
            last = value
        evaluate(x)

    def _loss(self) -> tuple[float, Floats, Floats]:
        """With the ridge on the node weights and biases, and the gradient in those."""
        k, w, bias = self._candidates.k, self._w, self._bias
        scores = self._candidates.scores(self.tables().reshape(-1, k, k))
        scores += bias
        loss, d_w = pseudolikelihood(self._examples, w, scores.reshape(-1))
        self.slopes = _centred(self._candidates.gradient(scores)).reshape(-1, k * k)
        self.misfit = np.einsum("iva,iva->v", scores, scores)
        loss += (self._penalties * w**2).sum() / 2 + (bias**2).sum() / (2 * _PRIOR_VARIANCE)
        return loss, d_w + self._penalties * w, scores.sum(axis=0) + bias / _PRIOR_VARIANCE


def _centred(tables: Floats) -> Floats:
    """In place."""
    tables -= np.einsum("eab->eb", tables)[:, None] / tables.shape[1]
    tables -= np.einsum("eab->ea", tables)[:, :, None] / tables.shape[1]
    return tables
