"""Taking large offsets out of features, which stochastic steps cannot see past.

The constant feature's weights absorb the means, so the scores stay the same.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from maxsum.core.arrays import Floats, Ints, first_true
from maxsum.learning.batch import Batch, Rows, matrix_of


class Centring(NamedTuple):
    groups: Ints
    means: Floats
    constant: int  # the group of the feature that is 1 in every row

    def apply(self, batch: Batch) -> Batch:
        if not len(self.groups):
            return batch
        rows = batch.unary_rows
        shape = len(rows.start) - 1, len(batch.tie)
        columns, starts = np.tile(self.groups, shape[0]), np.arange(shape[0] + 1) * len(self.groups)
        centred = matrix_of(rows, len(batch.tie))
        centred -= sparse.csr_array((np.tile(self.means, shape[0]), columns, starts), shape)
        start, group = centred.indptr.astype(np.int64), centred.indices.astype(np.int32)
        return batch._replace(
            unary_rows=Rows(start, group, centred.data, rows.width, rows.position)
        )

    def shift(self, batch: Batch, w: Floats, sign: float) -> None:
        """In place: -1 turns learned weights into the model's, and +1 does the reverse."""
        starts, position = batch.group_start, batch.unary_rows.position
        own = slice(starts[self.constant], starts[self.constant + 1]) if len(self.groups) else None
        for group, mean in zip(self.groups, self.means, strict=True):
            theirs = slice(starts[group], starts[group + 1])
            places = np.searchsorted(position[own], position[theirs]) if len(position) else ...
            w[own][places] += sign * mean * w[theirs]


NO_CENTRING = Centring(np.empty(0, np.int64), np.empty(0), 0)


def find_centring(batch: Batch) -> Centring:
    """Centre the features whose mean exceeds their spread. Such features are dense already."""
    rows, n_rows = batch.unary_rows, len(batch.unary_rows.start) - 1
    if not len(rows.value) or batch.table_rows.group.min(initial=2**31 - 1) <= rows.group.max():
        return NO_CENTRING
    means, squares = np.zeros((2, len(batch.tie)))
    np.add.at(means, rows.group, rows.value)
    np.add.at(squares, rows.group, rows.value**2)
    means, squares = means / n_rows, squares / n_rows
    constant = first_true((means == 1) & (squares == 1))
    groups = np.flatnonzero((2 * means**2 > squares) & (squares > means**2 * (1 + 1e-13)))
    return NO_CENTRING if constant is None else Centring(groups, means[groups], constant)
