"""Belief propagation within an all-different factor, whose exact sum is a permanent.

Each label is a factor of its own, "at most once", and a round of messages takes O(nk) (Williams and
Lau, 2014). The estimate of log Z is the Bethe permanent.
"""

import numpy as np

from maxsum.core.arrays import Floats, starts_of
from maxsum.core.factors.assignment import Distinct
from maxsum.core.system.metering import spend
from maxsum.inference.sums.estimates import FactorSums, softmax

_ROUNDS = 12
# Odds are kept below this, so that taking one from a sum of them leaves some digits.
_MOST_ODDS = 1e10
# Beside such odds, a greater penalty acts as an infinite one.
_MOST_PENALTY = 60.0


class BetheMatching:
    """Keeps its messages, so that each call starts from those of the last."""

    def __init__(self, factor: Distinct) -> None:
        self._starts, self._penalty = starts_of(factor.counts), factor.penalty
        self._excepted = factor.except_label
        self._has_label = np.arange(factor.counts.max()) < factor.counts[:, None]
        self._sent = np.ones(self._has_label.shape)  # the factor on the odds of taking a label

    def __call__(self, logs: Floats) -> FactorSums:
        spend(
            1e5 + (4 if self._penalty >= _MOST_PENALTY else 40) * _ROUNDS * self._sent.size,
            at_once=True,
        )
        own, sent = np.zeros_like(self._sent), self._sent
        own[self._has_label], totals = softmax(logs, self._starts)
        for _ in range(_ROUNDS):
            beliefs = own * sent
            rest = beliefs.sum(axis=1, keepdims=True) - beliefs
            odds = own / np.maximum(rest, own / _MOST_ODDS + 1e-300)
            sent, log_weights = self._answer(odds)
            if (a := self._excepted) is not None:  # its factor allows everything
                sent[:, a], log_weights[a] = 1.0, np.log1p(odds[:, a]).sum()
        self._sent, beliefs = sent, own * sent
        mass = beliefs.sum(axis=1, keepdims=True)
        bethe = log_weights.sum() - np.log1p(odds * sent).sum()
        log_partition = float(totals.sum() + np.log(mass).sum() + bethe)
        return FactorSums(log_partition, (beliefs / mass)[self._has_label], np.zeros((0, 0), int))

    def _answer(self, odds: Floats) -> tuple[Floats, Floats]:
        """Each label's messages, and its log Z, given the nodes' odds of taking it."""
        if self._penalty >= _MOST_PENALTY:
            total = odds.sum(axis=0)
            return 1 / (1 + np.maximum(total - odds, 0.0)), np.log1p(total)
        terms = np.log1p(np.exp(-self._penalty) * odds)
        others = np.maximum(terms.sum(axis=0) - terms, 0.0)
        return np.exp(others - self._log_weight(others)), self._log_weight(terms.sum(axis=0))

    def _log_weight(self, log_product: Floats) -> Floats:
        """Of all the ways in which some nodes may take one label. `log_product` is the same if
        the first to take it pays the penalty too."""
        with np.errstate(divide="ignore"):
            taken = log_product + np.log(-np.expm1(-log_product)) + self._penalty
        return np.asarray(np.logaddexp(0.0, taken))
