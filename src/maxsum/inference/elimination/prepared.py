"""A problem made ready for elimination, and the way back from its answers."""

import numpy as np

from maxsum.core.arrays import Floats, Ints
from maxsum.core.packed import PackedProblem
from maxsum.inference.elimination.projection import consistent_view, lift, projected
from maxsum.inference.elimination.tabulation import tabulate


class Infeasible(Exception):
    """Propagation has shown that no labelling is allowed."""


class PreparedProblem:
    """`factors` lacks the labels that no allowed labelling has, and its scores lack `offset`.

    It ignores the factors in `left_out`, and a file's bound on the total, which is `cutoff`.
    """

    def __init__(self, problem: PackedProblem, temperature: float = 1.0) -> None:
        full, self.n_edges, offset, rounding, self.left_out = tabulate(problem)
        self.problem, self.offset, self.rounding = problem, offset / temperature, rounding
        self.cutoff, self.temperature = (problem.origin.cutoff - offset) / temperature, temperature
        self._full = full._replace(unary=full.unary / temperature, weight=full.weight / temperature)
        if (view := consistent_view(full)) is None:
            raise Infeasible
        is_whole = view.share.all() and view.counts.min(initial=2) > 1
        self._view, self.factors = view, self._full if is_whole else projected(self._full, view)
        if self.factors.constant == -np.inf:
            raise Infeasible
        self._places = self.factors.label_start[:-1].repeat(full.counts) + view.number

    def nodes(self, values: Floats, missing: float) -> Floats:
        """For each label of the problem's variables, from one for each label here."""
        size = self._full.label_start[self.problem.n_variables]
        return np.where(self._view.share > 0, values[self._places], missing)[:size]

    def edges(self, start: Ints, values: Floats) -> Floats:
        """The marginals of the problem's edges, from those that are laid out here by `start`."""
        full_start = self._full.table_starts(np.arange(len(start) - 1) < self.n_edges)
        lift(self._full, self._view, start, values, full_start, out := np.empty(full_start[-1]))
        return out

    def labels(self, labellings: Ints) -> Ints:
        """Rows of the problem's variables, from rows of the nodes here."""
        n = self.problem.n_variables
        live = np.flatnonzero(self._view.share > 0)
        places = np.zeros(len(self.factors.unary), np.int64)
        places[self._places[live]] = live
        return places[self.factors.label_start[:n] + labellings[:, :n]] - self._full.label_start[:n]

    def completed(self, labels: Ints) -> Ints:
        """The inverse, for one allowed labelling. Propagation finds the states of trellises."""
        factors, n = self.factors, len(labels)
        unary = np.where(np.arange(len(factors.unary)) < factors.label_start[n], -np.inf, 0.0)
        unary[self._places[self._full.label_start[:n] + labels]] = 0.0
        view = consistent_view(factors._replace(unary=unary))
        assert view is not None
        return np.flatnonzero(view.share) - factors.label_start[:-1]

    def unseen(self, labels: Ints, scores: Floats) -> Floats:
        """What the labelling in each column loses beyond its score here."""
        lost = np.zeros(len(scores))
        alive = np.flatnonzero((scores > self.cutoff) & bool(self.left_out))
        for j, own in zip(alive, self.labels(labels.T[alive]), strict=True):
            losses = (
                factor.score(own[factor.nodes]) - factor.extent[1] for factor in self.left_out
            )
            lost[j] = sum(losses) / self.temperature
        return np.where(scores + lost > self.cutoff, lost, -np.inf)
