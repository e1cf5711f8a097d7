"""Quick estimates of the marginals of assignments, by fractional belief propagation.

Each label is a factor, "at most once", whose entropy counts less than in the Bethe permanent. That
one is certain wherever just two assignments compete, so its log loss would call for too high a
temperature. A round of messages takes O(nk) for n nodes and k labels.
"""

import numpy as np

from maxsum.core.arrays import Flags, Floats

# 1 gives the Bethe permanent. 1/2 is exact for a lone exchange, but doubts longer cycles too much.
_COUNTING_NUMBER = 0.85
# Cold messages settle slowly, so they start warm, and the temperature is halved so many times.
_HALVINGS, _ROUNDS = 5, 12
_TINY = 1e-280


def assignment_marginals(free: Floats, is_limited: Flags) -> Floats:
    """`free` has the (samples, n, k) marginals of independent nodes. In the result, each label that
    `is_limited` may be taken only once."""
    sent = np.ones_like(free)  # each label's factor on a node's odds of taking it
    for left in range(_HALVINGS, -1, -1):
        own, sent = free ** (0.5**left), np.maximum(sent**2, _TINY)
        for _ in range(_ROUNDS if left else 3 * _ROUNDS):
            beliefs = own * sent**_COUNTING_NUMBER
            odds = beliefs / np.maximum(_others(beliefs, 2) * sent, _TINY)
            sent = np.maximum(1 / (1 + _others(odds, 1) * is_limited), _TINY)
    beliefs = free * sent**_COUNTING_NUMBER
    return np.asarray(beliefs / beliefs.sum(axis=2, keepdims=True))


def _others(terms: Floats, axis: int) -> Floats:
    """The sum of all but each. Taking the largest term from the total would leave no digits."""
    top = terms.argmax(axis, keepdims=True)
    rest = terms.copy()
    np.put_along_axis(rest, top, 0.0, axis)
    below = rest.sum(axis, keepdims=True)
    others = below + np.take_along_axis(terms, top, axis) - rest
    np.put_along_axis(others, top, below, axis)
    return np.asarray(others)
