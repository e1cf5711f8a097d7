"""Disjoint sets in an array, where each item points towards the root of its set."""

from maxsum.core.arrays import Ints
from maxsum.core.kernels.pieces import inline


@inline
def find_root(root: Ints, i: int) -> int:
    """It halves the path on the way."""
    while root[i] != i:
        root[i] = root[root[i]]
        i = root[i]
    return i
