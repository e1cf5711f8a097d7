"""Taking large offsets out of features, which stochastic steps cannot see past.

The constant feature's weights absorb the means, so the scores stay the same.
"""

from typing import NamedTuple

import numpy as np
import scipy

from maxsum.core.arrays import Floats, Ints, first_true
from maxsum.learning.batch.batch import SparseRows, matrix_of
from maxsum.learning.batch.examples import Examples, with_unary_rows
from maxsum.learning.batch.stack import RowStack
from maxsum.learning.batch.storage import Store
from maxsum.learning.optim.feature_stats import COUNT, SQUARES, SUM, FeatureStats, WeightLayout


class Centring(NamedTuple):
    groups: Ints
    means: Floats
    constant: int  # the group of the feature that is 1 in every row

    def shift(self, frame: WeightLayout, w: Floats, sign: float) -> None:
        """In place: -1 turns learned weights into the model's, and +1 does the reverse."""
        starts, position = frame.group_start, frame.position
        own = slice(starts[self.constant], starts[self.constant + 1]) if len(self.groups) else None
        for group, mean in zip(self.groups, self.means, strict=True):
            theirs = slice(starts[group], starts[group + 1])
            places = np.searchsorted(position[own], position[theirs]) if len(position) else ...
            w[own][places] += sign * mean * w[theirs]


NO_CENTRING = Centring(np.empty(0, np.int64), np.empty(0), 0)


def find_centring(profile: FeatureStats) -> Centring:
    """Centre the features whose mean exceeds their spread. Such features are dense already."""
    if (profile.at_nodes[:, COUNT] * profile.at_edges[:, COUNT]).any():
        return NO_CENTRING
    means, squares = profile.at_nodes[:, [SUM, SQUARES]].T / profile.n_rows
    constant = first_true((means == 1) & (squares == 1))
    groups = np.flatnonzero((2 * means**2 > squares) & (squares > means**2 * (1 + 1e-13)))
    return NO_CENTRING if constant is None else Centring(groups, means[groups], constant)


def centred(examples: Examples, centring: Centring, store: Store) -> Examples:
    rows, n_groups, stack = examples.batch.unary_rows, len(examples.batch.tie), RowStack(store)
    n_rows, (groups, means, _) = len(rows.start) - 1, centring
    step = max(store.piece_bytes // (12 * (len(groups) + len(rows.group) // max(n_rows, 1))), 1)
    for first in range(0, max(n_rows, 1), step):
        start = rows.start[first : first + step + 1]
        some, n = slice(start[0], start[-1]), len(start) - 1
        block = matrix_of(
            SparseRows(start - start[0], rows.group[some], rows.value[some], 0), n_groups
        )
        offsets = np.tile(means, n), np.tile(groups, n), np.arange(n + 1) * len(groups)
        block = block - scipy.sparse.csr_array(offsets, block.shape)
        stack.add(SparseRows(block.indptr.astype(np.int64), block.indices, block.data, 0))
    return with_unary_rows(examples, stack.finish(rows))
