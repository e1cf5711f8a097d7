"""Random generators from the seeds that users give."""

import numpy as np

from maxsum.core.errors import InputError

Seed = int | np.random.Generator | np.random.RandomState | None


def make_rng(random_state: Seed) -> np.random.Generator:
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError):
        raise InputError(
            f"random_state must be a seed of at least 0, a generator or None, not {random_state!r}"
        ) from None
