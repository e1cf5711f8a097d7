"""Parameter mixing: every shard runs an epoch from the same state, and the results are averaged."""

import numpy as np

from maxsum.learning.descent import PAID_UNTIL, SQUARES, Descent


def mixed(descents: list[Descent], recency: int) -> Descent:
    """The iterates up to time t have a total weight of t to the power `recency` in the average."""
    first, n = descents[0], len(descents)
    if n == 1:
        return first
    time = sum(own.time[0] for own in descents) / n
    # Summed as differences, so that weights which no shard changed come back exactly.
    w = first.w + sum(own.w - first.w for own in descents) / n
    lag = sum(own.lag * ((time / own.time[0]) ** recency / n) for own in descents)
    groups = first.groups.copy()
    groups[:, SQUARES] = sum(own.groups[:, SQUARES] for own in descents) / n
    groups[:, PAID_UNTIL] = np.where(groups[:, SQUARES] > 0, time, 0.0)
    return Descent(w, lag, groups, np.array([time]))  # type: ignore[arg-type]


def own_generators(rng: np.random.Generator, count: int) -> list[np.random.Generator]:
    """One for each shard. The first is `rng` itself, so one shard needs no special case."""
    return [rng, *(np.random.default_rng(rng.integers(2**63)) for _ in range(count - 1))]
