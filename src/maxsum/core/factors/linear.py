"""Limits on a sum of whole numbers, one from each node. A count is such a sum."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from maxsum.core.arrays import Floats, Ints, split_at, starts_of
from maxsum.core.factors.base import Factor
from maxsum.core.factors.trellis import ARC_WORK, LAYER_WORK, Layer, best_path, trimmed
from maxsum.core.system.caching import cached_property
from maxsum.core.system.metering import metered_cache, spend

# Doubles must hold every sum exactly.
LARGEST_SUM = 2**52
MOST_ARCS, _NARROW_LAYER = 1 << 20, 64


@dataclass(frozen=True, eq=False)
class Sum(Factor):
    """Scores −penalty × distance^power, where the sum is that far outside its limits."""

    terms: Ints  # for each label of each node in turn; those of a tuple stay below LARGEST_SUM
    at_least: float  # whole, or -inf
    at_most: float  # whole, or inf; no lower than `at_least`
    penalty: float = np.inf
    power: int = 1  # 0, 1 or 2
    is_count: bool = field(default=False, kw_only=True)  # whether it was written as a `Count`

    @cached_property
    def starts(self) -> Ints:
        return starts_of(self.counts)

    @cached_property
    def reach(self) -> tuple[int, int]:
        """The least and the greatest sum."""
        low, high = (f.reduceat(self.terms, self.starts[:-1]) for f in (np.minimum, np.maximum))
        return int(low.sum()), int(high.sum())

    @cached_property
    def sides(self) -> tuple["Sum", ...]:
        """Factors with one limit each, which add up to this one."""
        if self.at_least <= self.reach[0] or self.at_most >= self.reach[1]:
            return (self,)
        return replace(self, at_most=np.inf), replace(self, at_least=-np.inf)

    @metered_cache
    def narrow_trellis(self) -> list[Layer] | None:
        return self.trellis(_NARROW_LAYER * (len(self.nodes) + 16))

    def distance(self, total: Any) -> Any:
        return np.maximum(np.maximum(self.at_least - total, total - self.at_most), 0.0)

    def score_at(self, total: Any) -> Any:
        distance = self.distance(total)
        return 0.0 - np.where(distance > 0, self.penalty, 0.0) * distance**self.power

    def score(self, labels: Ints) -> float:
        return float(self.score_at(self.terms[self.starts[:-1] + labels].sum()))

    def violation(self, labels: Ints) -> float:
        return int(self.distance(self.terms[self.starts[:-1] + labels].sum()))

    def peak(self, phi: list[Floats]) -> float:
        """Where the partial sums are too many, this is only an upper bound."""
        layers = self.trellis(MOST_ARCS)
        return float(sum(map(np.max, phi))) if layers is None else best_path(layers, phi)

    def trellis(self, most_arcs: float) -> list[Layer] | None:
        """The states are partial sums, merged where the rest cannot tell them apart."""
        least, greatest = self.reach
        low, high, left = self.at_least - least, self.at_most - least, greatest - least
        layers: list[Layer] = []
        sums = np.zeros(1)
        for terms in split_at(self.terms, self.starts):
            steps, group = np.unique(terms - terms.min(), return_inverse=True)
            if (most_arcs := most_arcs - len(sums) * len(steps)) < 0:
                return None
            spend(2 * LAYER_WORK + ARC_WORK * len(sums) * len(steps))
            source, reads = np.divmod(np.arange(len(sums) * len(steps)), len(steps))
            totals, left = sums[source] + steps[reads], left - int(steps[-1])
            scores = np.zeros(len(totals))
            if len(layers) == len(self.nodes) - 1:
                scores, totals = self.score_at(totals + least), scores
            else:
                if self.power == 1 or self.penalty == np.inf:
                    # What is sure to be paid is paid now.
                    settled = np.clip(totals, low - left, high)
                    scores -= np.where(totals != settled, self.penalty, 0) * abs(totals - settled)
                    totals = settled
                is_safe = (totals >= low) & (totals + left <= high)
                totals[is_safe] = totals[is_safe].min(initial=np.inf)
            is_live = scores > -np.inf
            sums, target = np.unique(totals[is_live], return_inverse=True)
            layers.append(Layer(group, source[is_live], reads[is_live], target, scores[is_live]))
        return trimmed(layers)

    @cached_property
    def extent(self) -> tuple[float, float]:
        worst = min(map(self.score_at, self.reach)) if self.penalty < np.inf else 0.0
        return float(worst), 0.0

    @property
    def is_whole(self) -> bool:
        return bool(self.penalty == np.floor(self.penalty))

    def relabelled(self, meaning: Ints) -> list[Factor]:
        terms = self.terms[self.starts[:-1, None] + meaning].ravel()
        return [replace(self, counts=np.full(len(meaning), meaning.shape[1]), terms=terms)]

    def hard_part(self) -> Factor | None:
        return self if self.penalty == np.inf else None
