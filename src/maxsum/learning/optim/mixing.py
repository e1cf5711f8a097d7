"""Parameter mixing: every shard runs an epoch from the same state, and the results are averaged."""

from dataclasses import dataclass

import numpy as np

from maxsum.core.arrays import Floats
from maxsum.learning.optim.adagrad import PAID_UNTIL, SQUARES, AdaGrad, iterate_mass

_MOST_MOMENTUM = 0.7


def mixed(states: list[AdaGrad], recency: int) -> AdaGrad:
    """The iterates up to time t have a total weight of t to the power `recency` in the average."""
    first, n = states[0], len(states)
    if n == 1:
        return first
    time = sum(own.time[0] for own in states) / n
    # Summed as differences, so that weights which no shard changed come back exactly.
    w = first.w + sum(own.w - first.w for own in states) / n
    lag = sum(own.lag * ((time / own.time[0]) ** recency / n) for own in states)
    groups = first.groups.copy()
    groups[:, SQUARES] = sum(own.groups[:, SQUARES] for own in states) / n
    groups[:, PAID_UNTIL] = np.where(groups[:, SQUARES] > 0, time, 0.0)
    return AdaGrad(w, lag, groups, np.array([time]))  # type: ignore[arg-type]


@dataclass
class BlockMomentum:
    """Averaging P shards moves the weights 1/P as far as one pass over all of them would.

    Longer steps would make up for that only at the price of noise, so each round also repeats a
    share of the move before it, which is known as block momentum.
    """

    share: float
    start: Floats  # the weights when the round began
    move: Floats
    rounds: int = 0

    @classmethod
    def of(cls, n_shards: int, n_weights: int) -> "BlockMomentum":
        share = min(1 - 1 / n_shards, _MOST_MOMENTUM)
        return cls(share, *np.zeros((2, n_weights if share else 0)))

    def push(self, adagrad: AdaGrad) -> None:
        """The first round's move is the way in from the start, and is not worth repeating."""
        jump = self.share * self.move
        adagrad.w[:] += jump
        adagrad.lag[:] += iterate_mass(adagrad) * jump
        self.move[:] = adagrad.w - self.start if self.rounds else 0.0
        self.start[:], self.rounds = adagrad.w, self.rounds + 1


def own_generators(rng: np.random.Generator, count: int) -> list[np.random.Generator]:
    """One for each shard. The first is `rng` itself, so one shard needs no special case."""
    return [rng, *(np.random.default_rng(rng.integers(2**63)) for _ in range(count - 1))]
