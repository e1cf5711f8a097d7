"""One solve of a problem with factors."""

from typing import Any

import numpy as np

from maxsum.core.arrays import EPSILON, Floats, Ints, split_at, starts_of
from maxsum.core.layout import chosen_entries, n_factors
from maxsum.core.packed import PackedProblem
from maxsum.core.result import Deferred
from maxsum.core.system.caching import cached_property
from maxsum.inference.runtime.budget import Budget
from maxsum.inference.runtime.run import Run

_SCORING_WORK = 5000


class FactorRun(Run):
    """Values count each factor's scores from the top of its extent."""

    def __init__(self, problem: PackedProblem, budget: Budget) -> None:
        super().__init__(problem.layout, budget)
        self.problem, self.factors = problem, problem.factors
        lowest, self._tops, is_whole = problem.stacks.extents
        self.stats = self.stats._replace(
            top=self.stats.top + float(self._tops.sum()),
            depth=self.stats.depth + float((self._tops - lowest).sum()),
            rounding=self.stats.rounding + 2 * EPSILON * float(np.abs(self._tops).sum()),
            is_whole=self.stats.is_whole and bool(is_whole.all()),
        )
        self.scoring_work = 15_000 + 6 * n_factors(self.layout) + _SCORING_WORK * len(self._tops)
        self.certificate: Any = None  # a φ as users see it, if one proves the answer

    def offer_labels(self, labels: Ints) -> None:
        """Any labels after those of the layout's nodes are ignored."""
        labels = labels[: len(self.layout.graph.order)].astype(np.int64)
        own = self.problem.factor_entries(labels)
        value = float(chosen_entries(self.layout, labels).sum() + (own - self._tops).sum())
        self.budget.spent += self.scoring_work
        if value > self.value:
            entries = chosen_entries(self.given, labels)
            score, size = float(entries.sum()) + float(own.sum()), abs(entries).sum()
            self._accept(labels, value, score, float(size + abs(own).sum()))

    @property
    def has_certificate(self) -> bool:
        return self.certificate is not None or (self.is_proved and self._has_lone_factors)

    @cached_property
    def _has_lone_factors(self) -> bool:
        """Whether each factor has its nodes to itself."""
        if len(self.layout.table) or self.problem.stacks.n_nodes > len(self.layout.graph.order):
            return False
        return bool(np.bincount(np.concatenate([own.nodes for own in self.factors])).max() == 1)

    def _certificate(self, problem: PackedProblem) -> Any:
        if self.certificate is None and self.labels is not None:
            return Deferred(
                _handed_over, problem, self.layout.unary, self.target + self._tops.sum()
            )
        return self.certificate


def _handed_over(problem: PackedProblem, unary: Floats, target: float) -> Any:
    """The φ that gives each node's scores to its only factor, unless the checker's maximum of a
    very large factor is too loose for that to be a proof."""
    phi, energy = [], 0.0
    for factor, labels in zip(problem.factors, problem.factor_labels, strict=True):
        own = np.where(is_allowed := unary[labels] > -np.inf, unary[labels], 0.0)
        energy += factor.peak_among(own, is_allowed)
        phi.append((*split_at(own, starts_of(factor.counts)),))
    return phi if energy <= target else None
