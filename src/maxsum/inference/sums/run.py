"""The state of one summation. Every method offers what it finds, in the terms of `factors`."""

from collections.abc import Callable

import numpy as np

from maxsum.core.arrays import EPSILON, Floats, Ints
from maxsum.inference.elimination.prepared import PreparedProblem
from maxsum.inference.runtime.budget import Budget
from maxsum.inference.sums.estimates import Sums, softmax
from maxsum.inference.sums.labellings import scores_of, weighted_sums

# A share of Z that rounding would hide.
_NEGLIGIBLE, _MET = np.log(EPSILON), 1e-9
_CLEARLY_LESS = 0.1


class Summation:
    def __init__(
        self,
        model: PreparedProblem,
        budget: Budget,
        *,
        has_edges: bool = False,
        n_samples: int = 0,
        rng: np.random.Generator | None = None,
    ) -> None:
        self.model, self.factors, self.budget = model, model.factors, budget
        factors, self.rng = model.factors, rng or np.random.default_rng(0)
        self.start = factors.table_starts(
            np.arange(len(factors.weight)) < has_edges * model.n_edges
        )
        self.on_progress: Callable[[], None] = lambda: None
        self.n_samples, self.is_exact = n_samples, False
        self._sampled: Ints | None = None
        # The distribution Q that gives the lower bound: KL(Q, p) is at most the gap.
        self._witness: tuple[Sums, Ints] | None = None
        self.best: tuple[float, Ints | None] = -np.inf, None
        self.n_bits = float(np.log(factors.counts).sum())
        self.sums: Sums | None = None
        self.lower, self.upper = -np.inf, np.inf
        # No table has an entry above 0, and the variables decide the states of trellises.
        self.offer_upper(float(self._alone()[1][: model.problem.n_variables].sum()))

    def _alone(self) -> tuple[Floats, Floats]:
        return softmax(self.factors.unary, self.factors.label_start)

    @property
    def _trusted_witness(self) -> tuple[Sums, Ints] | None:
        """If it is all but exact, or holds more mass than the estimate has seen."""
        is_short = not self.sums or self.sums.log_partition < self.lower - _CLEARLY_LESS
        return self._witness if not self.is_exact and (is_short or self.has_met) else None

    @property
    def samples(self) -> Ints | None:
        witness = self._trusted_witness or (self._witness if self._sampled is None else None)
        return witness[1] if witness else self._sampled

    @property
    def estimate(self) -> Sums:
        """Until there is a better one, the nodes are independent."""
        if witness := self._trusted_witness:
            return witness[0]._replace(log_partition=min(witness[0].log_partition, self.upper))
        if self.sums is None:
            nodes, factors = self._alone()[0], self.factors
            wanted = np.flatnonzero(np.diff(self.start))
            first = factors.scope[factors.scope_start[wanted]]
            last = factors.scope[factors.scope_start[wanted + 1] - 1]
            sizes = np.diff(self.start)[wanted]
            entry = np.arange(self.start[-1]) - self.start[wanted].repeat(sizes)
            row, column = np.divmod(entry, factors.counts[last].repeat(sizes))
            rows = nodes[factors.label_start[first].repeat(sizes) + row]
            edges = nodes[factors.label_start[last].repeat(sizes) + column]
            return Sums(self.upper, nodes, edges * np.where((first != last).repeat(sizes), rows, 1))
        guess = min(max(self.sums.log_partition, self.lower), self.upper)
        return self.sums._replace(log_partition=guess)

    @property
    def has_met(self) -> bool:
        return self.is_exact or self.upper - self.lower <= _MET + 4 * self._rounding(self.upper)

    @property
    def is_over(self) -> bool:
        return self.has_met or self.budget.stop_reason is not None

    def is_whole(self, log_partition: float) -> bool:
        """Whether a sum this large over `factors` holds nothing that the problem forbids."""
        if self.model.left_out:
            return False
        factors, cutoff = self.factors, self.model.cutoff
        if cutoff + self.n_bits <= log_partition + _NEGLIGIBLE:
            return True
        lowest = (
            values[values > -np.inf].min(initial=0) for values in (factors.unary, factors.pool)
        )
        return cutoff < np.dot([len(factors.counts), factors.weight.sum()], [*lowest])

    def _rounding(self, value: float) -> float:
        """The terms all have one sign, so each sum is out by a share of the whole."""
        n_terms = len(self.factors.counts) + len(self.factors.scope)
        return (
            4 * EPSILON * n_terms * (abs(value) + self.n_bits + 16) if np.isfinite(value) else 0.0
        )

    def offer_exact(self, sums: Sums, samples: Ints | None = None) -> None:
        self.lower = self.upper = sums.log_partition
        self.sums, self._sampled, self.is_exact = sums, samples, True

    def offer_infeasible(self) -> None:
        self.offer_exact(Sums(-np.inf, np.zeros(0), np.zeros(0)))

    def offer_upper(self, value: float) -> None:
        if value == -np.inf:
            self.offer_infeasible()
        elif (value := value + self._rounding(value)) < self.upper:
            self.upper = value
            self.on_progress()

    def offer_lower(self, sums: Sums, samples: Ints) -> None:
        """With the marginals and some samples of a distribution that shows it."""
        if (value := sums.log_partition - self._rounding(sums.log_partition)) > self.lower:
            self.lower, self._witness = value, (sums, samples)
            self.on_progress()

    def offer_labelling(self, labels: Ints) -> None:
        column = labels[:, None].astype(np.int32)
        scores = scores_of(self.factors, column)
        scores += self.model.unseen(column, scores)
        if scores[0] > self.best[0]:
            self.best = float(scores[0]), labels
        if scores[0] > self.lower:
            sums = weighted_sums(self.factors, self.start, column, scores)[0]
            self.offer_lower(sums, np.tile(labels, (self.n_samples, 1)))

    def offer_estimate(self, sums: Sums | None, samples: Ints | None = None) -> None:
        self._sampled = self._sampled if samples is None else samples
        if sums is not None:
            self.sums = sums
            self.on_progress()
