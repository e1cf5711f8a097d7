"""Step sizes, the default penalty, and a basis in which stochastic descent converges quickly."""

from typing import Any, NamedTuple

import numpy as np

from maxsum.core.arrays import Floats
from maxsum.core.jit import kernel
from maxsum.learning.batch import Batch, Rows, count_tables, matrix_of, value_at, values_of
from maxsum.learning.centring import NO_CENTRING, Centring, find_centring

# How far a score may move in the first step, in mistakes. Decorrelated features can take more.
_RATE, _DECORRELATED_RATE = 0.4, 1.2
# The default penalty is the Gaussian prior under which a score has this variance.
_PRIOR_VARIANCE, _DECORRELATED_VARIANCE = 5.0, 2.0
_LEAST_VARIANCE = 0.1
_CURVATURE = 0.3
_MOST_ROTATED = 1024
_ROWS_AT_ONCE = 4096


class Conditioned(NamedTuple):
    batch: Batch
    rates: Floats  # (groups,)
    penalties: Floats  # (groups,) the objective has ½ penalty × ‖group‖²
    basis: Floats  # (d, d) turns the first d groups, as learned, into the model's; d may be 0
    centring: Centring

    def model_weights(self, w: Floats) -> Floats:
        """In place."""
        head = self._head(w)
        head[:] = self.basis @ head
        self.centring.shift(self.batch, w, -1.0)
        return w

    def learned_weights(self, w: Floats) -> Floats:
        """The inverse, in place."""
        self.centring.shift(self.batch, w, 1.0)
        head = self._head(w)
        head[:] = np.linalg.solve(self.basis, head)
        return w

    def penalty_per_weight(self) -> Floats:
        return np.repeat(self.penalties, np.diff(self.batch.group_start))

    def _head(self, w: Floats) -> Floats:
        d, width = len(self.basis), self.batch.unary_rows.width
        return w[: d * width].reshape(d, width)


def condition(
    batch: Batch, alpha: float | None, n: float, centring: Centring | None
) -> Conditioned:
    """Scale each group's steps, and its penalty if `alpha` is `None`, to its feature's size.

    `n` is the number of examples that the model is to be learned from. A `centring` is given
    if the basis must stay that of an earlier batch; otherwise the best one is chosen.
    """
    rows, n_groups = batch.unary_rows, len(batch.tie)
    d, n_rows = int(rows.group.max(initial=-1)) + 1, len(rows.start) - 1
    is_apart = not len(rows.position) and d <= batch.table_rows.group.min(initial=d)
    is_dense = 1 < d <= _MOST_ROTATED and len(rows.group) > d * n_rows / 2
    rotates = centring is None and is_apart and is_dense
    if centring is None:
        # A given alpha is a penalty on the weights of the features as they are.
        centring = NO_CENTRING if rotates or alpha is not None else find_centring(batch)
    batch = centring.apply(batch)

    sums = np.zeros((n_groups, 3))
    for rows in (batch.unary_rows, batch.table_rows):
        _add_up(rows, len(rows.group) / max(len(rows.start) - 1, 1), sums)
    counts, squares, lengths = np.where(sums[:, 1:2] > 0, sums, 1.0).T
    # A score is a sum over a row, so each of its weights should move less if the row is long.
    sizes, lengths = np.sqrt(squares / counts), np.maximum(lengths / counts, 1.0)
    rates = _RATE * _boldness(batch, counts) / (sizes * np.sqrt(lengths))
    penalties = (
        sizes**2 * lengths / (_PRIOR_VARIANCE * n) if alpha is None else np.full(n_groups, alpha)
    )

    if not rotates:
        return Conditioned(batch, rates, penalties, np.empty((0, 0)), centring)
    rows, basis, spreads = _decorrelate(batch.unary_rows, d, standardise=alpha is None)
    rates[:d] = _DECORRELATED_RATE / (spreads * np.sqrt(d))
    penalties[:d] = d / (_DECORRELATED_VARIANCE * n) if alpha is None else alpha
    return Conditioned(batch._replace(unary_rows=rows), rates, penalties, basis, centring)


def curvatures(batch: Batch) -> Floats:
    """For each weight, roughly how sharply a summed loss bends along it."""

    def squares(rows: Rows, uses: Any) -> Any:
        weights = values_of(rows) ** 2 * np.repeat(uses, np.diff(rows.start))
        return np.bincount(rows.group, weights, minlength=len(batch.tie))

    rows_per_table, unit = max(batch.pairs.given // batch.table_rows.width, 1), batch.pairs.unit
    first_rows = np.repeat(batch.table_span[:, 0], np.diff(batch.edge_start))
    n_tables = (len(batch.table_rows.start) - 1) // rows_per_table
    edges_per_table = np.bincount(first_rows // rows_per_table + batch.table, minlength=n_tables)
    groups = squares(batch.unary_rows, np.ones(len(batch.unary_rows.start) - 1))
    # A table's entry is in a few of an edge's inequalities, and a distance's weight in most.
    at_edges = squares(batch.table_rows, np.repeat(edges_per_table, rows_per_table))
    groups = groups + (at_edges * np.mean(unit**2) if len(unit) else at_edges / batch.k)
    return np.repeat(np.where(groups > 0, _CURVATURE * groups, 1.0), np.diff(batch.group_start))


def _boldness(batch: Batch, counts: Floats) -> Floats:
    """The more often a feature occurs, the further its weights have to travel."""
    rows, boldest = batch.table_rows, np.full(len(counts), 8.0)
    n_tables = max(count_tables(batch, len(rows.start) - 1), 1)
    uses = counts.copy()
    uses[rows.group] = counts[rows.group] * batch.edge_start[-1] / (n_tables * batch.k)
    boldest[rows.group] = 4.0
    return np.clip((uses / 100) ** 0.4, 1.0, boldest)


@kernel
def _add_up(rows: Rows, mean_length: float, sums: Floats) -> None:
    for i, group in enumerate(rows.group):
        sums[group, 0] += 1
        sums[group, 1] += value_at(rows, i) ** 2
        sums[group, 2] += mean_length


def _decorrelate(rows: Rows, d: int, standardise: bool) -> tuple[Rows, Floats, Floats]:
    """Dense features along their principal axes, the basis, and the spread along each axis.

    Dense features are correlated, which steps taken one feature at a time cannot undo. A
    rotation leaves ‖w‖, and so the objective, as it was.
    """
    n_rows = len(rows.start) - 1
    dense = matrix_of(rows, d).toarray()
    blocks = np.array_split(dense, -(-n_rows // _ROWS_AT_ONCE))
    basis = _standardiser(dense) if standardise else np.eye(d)
    moments = np.zeros((d, d))
    for block in blocks:
        block[:] = block @ basis
        moments += block.T @ block
    variances, axes = np.linalg.eigh(moments / n_rows)
    for block in blocks:
        block[:] = block @ axes
    # Directions with next to no variance are noise, and must not get huge steps.
    floor = (
        _LEAST_VARIANCE
        * np.min(np.diag(moments), where=np.diag(moments) > 0, initial=np.inf)
        / n_rows
    )
    start, group = np.arange(n_rows + 1) * d, np.tile(np.arange(d, dtype=np.int32), n_rows)
    return (
        Rows(start, group, dense.reshape(-1), rows.width),
        basis @ axes,
        np.sqrt(np.abs(variances) + floor),
    )


def _standardiser(dense: Floats) -> Floats:
    """The map to unit variance, and to zero mean if a constant feature can absorb the means."""
    means = dense.mean(axis=0)
    is_constant = (np.ptp(dense, axis=0) == 0) & (means != 0)
    centres = np.where(is_constant, 0.0, means) * is_constant.any()
    sizes = np.sqrt(np.mean((dense - centres) ** 2, axis=0))
    basis = np.diag(1 / np.where(sizes > 0, sizes, 1.0))
    for constant in np.flatnonzero(is_constant)[-1:]:
        basis[constant] -= centres * np.diag(basis) / means[constant]
    return basis
