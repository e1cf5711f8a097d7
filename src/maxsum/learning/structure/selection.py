"""Choosing among candidate edges: fit a `SparseModel`, prune it, and fit what is left.

Penalties and thresholds are multiples of the *noise* of an edge: the spread that chance gives to
the loss's slope along its table. The noise falls as the model explains more, and so do they.

Hard constraints can imply each other, so that none stands out given the rest. Such an edge is kept
on the evidence of its two ends alone: always if no example breaks it, and if few do, provided that
the sparse fit made it strong.
"""

import math
from collections.abc import Iterator

import numpy as np
import scipy

from maxsum.core.arrays import Flags, Floats
from maxsum.core.graph import Graph
from maxsum.learning.batch.examples import Examples
from maxsum.learning.learners.base import Record
from maxsum.learning.optim.preconditioning import Preconditioner
from maxsum.learning.parametrisation.learned_graph import LearnedGraph, group_alike
from maxsum.learning.structure.candidates import Candidates
from maxsum.learning.structure.sparse import SparseModel

_ROUNDS, _STEPS = 5, 25
# On data without noise the penalties would fall to nothing, and leave only the ridge.
_LEAST_NOISE = 0.6
_REDUNDANT_STRENGTH = 0.3
_LEAST_VARIANCE = 0.25
_SELDOM = 0.4


class Selection:
    """Run through `passes`, and then take the `structure`."""

    most_passes = (_ROUNDS + 3) * _STEPS

    def __init__(
        self, examples: Examples, preconditioner: Preconditioner, graph: Graph, sparsity: float
    ) -> None:
        self._candidates = Candidates(graph, examples.labels, examples.batch.k)
        self._model, self._sparsity = (
            SparseModel(examples, preconditioner, self._candidates),
            sparsity,
        )
        self._has_shared, self._has_free, self._is_hard = np.zeros((3, graph.n_edges), bool)
        self._first_guess = self._model.tables()
        self._impurity, freedom = _label_statistics(self._candidates)
        self._freedom = freedom[graph.edges].prod(axis=1)  # of a table: (k − 1)², or less if skewed
        # About one in ten sets of this many normal deviates has one above this.
        self._luck = math.sqrt(2 * math.log(2 * graph.n_edges + 2)) + 0.3

    def passes(self) -> Iterator[Record]:
        model, none = self._model, np.zeros(len(self._freedom))
        yield from self._descend(none, none)
        model.set_patterns(_common_patterns(model.slopes / self._noise()[:, None]))
        self._has_shared[:] = len(model.patterns) > 0
        self._first_guess = -model.slopes @ model.patterns.T @ model.patterns
        for _ in range(_ROUNDS):
            unit = self._sparsity * np.maximum(self._noise(), _LEAST_NOISE)
            on_free = unit * (np.sqrt(self._freedom) + self._luck - 1)
            self._has_free |= _norms(model.slopes) > on_free
            yield from self._descend(unit * (math.sqrt(len(model.patterns)) + 1), on_free)
        is_firm, self._is_hard = self._find_constraints()
        is_redundant = self._is_hard | (is_firm & self._is_strong())
        for _ in range(2):
            self._prune(is_redundant)
            yield from self._descend(none, none)

    def structure(self) -> LearnedGraph:
        graph, k = self._candidates.graph, self._candidates.k
        kept = self._has_shared | self._has_free
        # Sharing is worth its bias only if the patterns are far fewer than a table's entries.
        may_share = ~self._has_free[kept] & (2 * len(self._model.patterns) < (k - 1) ** 2)
        tables, hard = self._model.tables(), self._is_hard & ~self._has_free
        if hard.any():
            # How a constraint's weight falls among edges that imply each other is an accident.
            size = _norms(tables[hard]).mean() / _norms(self._first_guess[hard])
            tables[hard] = size[:, None] * self._first_guess[hard]
        tables = tables[kept].reshape(-1, k, k)
        return group_alike(Graph(graph.n_nodes, graph.edges[kept]), tables, may_share)

    def _descend(self, on_shared: Floats, on_free: Floats) -> Iterator[Record]:
        shared, free = np.flatnonzero(self._has_shared), np.flatnonzero(self._has_free)
        parts = (shared, on_shared), (free, on_free)
        for value in self._model.descend(_STEPS, self._curvature(), *parts):
            yield {"edges in play": len(np.union1d(shared, free)), "objective": value}

    def _noise(self) -> Floats:
        u, v = self._candidates.graph.edges.T
        misfit, impurity = self._model.misfit, self._impurity
        variance = 2 * (misfit[u] * impurity[v] + misfit[v] * impurity[u]) / self._freedom
        # A node that always has one label has no variance, and is no evidence either.
        return np.sqrt(variance + _LEAST_VARIANCE)

    def _curvature(self) -> Floats:
        """Half the variance, since the conditionals at an edge's two ends tell the same story."""
        return self._noise() ** 2 / 2

    def _prune(self, is_redundant: Flags) -> None:
        """Keep the parts that stand out from chance, once the penalty's shrinking is undone."""
        model = self._model
        pull = model.tables() * self._curvature()[:, None] - model.slopes
        pull /= self._noise()[:, None]
        along, least = pull @ model.patterns.T, self._sparsity * (self._luck - 1)
        is_clear = _norms(along) > math.sqrt(len(model.patterns)) + least
        self._has_shared &= is_clear | is_redundant
        pull -= along @ model.patterns * self._has_shared[:, None]
        self._has_free &= _norms(pull) > np.sqrt(self._freedom) + least

    def _is_strong(self) -> Flags:
        strengths = _norms(self._model.shared)
        ranked = np.sort(strengths)
        typical = ranked[np.searchsorted(np.cumsum(ranked**2), (ranked**2).sum() / 2)]
        return strengths > _REDUNDANT_STRENGTH * typical

    def _find_constraints(self) -> tuple[Flags, Flags]:
        """The edges whose ends, looked at alone, seldom have the pairs that their table
        `_first_guess` scores low; and those of them that never do."""
        counts, guess = self._candidates.counts(), self._first_guess
        is_low = guess < (guess.max(axis=1) + guess.min(axis=1))[:, None] / 2
        total = np.maximum(counts.sum(axis=(1, 2)), 1.0)
        margins = counts.sum(axis=2, keepdims=True) * counts.sum(axis=1, keepdims=True)
        seen = (counts.reshape(is_low.shape) * is_low).sum(axis=1) / total
        chance = (margins.reshape(is_low.shape) * is_low).sum(axis=1) / total**2
        evidence = total * (
            scipy.special.rel_entr(seen, chance)
            + scipy.special.rel_entr(1 - seen, np.abs(1 - chance))
        )
        is_firm = (seen < _SELDOM * chance) & (
            evidence > (self._sparsity * (self._luck - 0.5)) ** 2 / 2
        )
        return is_firm, is_firm & (seen == 0)


def _norms(rows: Floats) -> Floats:
    return np.linalg.norm(rows, axis=1)


def _label_statistics(candidates: Candidates) -> tuple[Floats, Floats]:
    """For each node, the trace of its labels' covariance, and the dimensions that it fills."""
    counts = candidates.indicators().sum(axis=0) + 1e-3
    p = counts / counts.sum(axis=1, keepdims=True)
    squares, cubes = (p**2).sum(axis=1), (p**3).sum(axis=1)
    impurity = np.maximum(1 - squares, 1e-12)
    return impurity, np.maximum(
        impurity**2 / np.maximum(squares - 2 * cubes + squares**2, 1e-12), 1
    )


def _common_patterns(slopes: Floats) -> Floats:
    """The principal axes of slopes of unit noise, as far as they rise above a random matrix's.

    Each edge counts in both directions, so a pattern comes with its transpose.
    """
    m, k = len(slopes), math.isqrt(slopes.shape[1])
    both = np.concatenate([slopes, slopes.reshape(m, k, k).swapaxes(1, 2).reshape(m, k * k)])
    _, sizes, axes = np.linalg.svd(both, full_matrices=False)
    edge = 1.1 * (math.sqrt(m) + k - 1)
    if (is_clear := sizes > math.sqrt(2) * edge).any():
        return axes[is_clear]
    # That allows for both ends of an edge telling the same story. Where the features settle most
    # nodes they do not, and the bulk of the sizes shows by how much.
    return axes[sizes > edge * max(np.median(sizes[: (k - 1) ** 2]) / math.sqrt(m), 1.0)]
