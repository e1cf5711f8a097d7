"""A sparse gradient in the weights, gathered from gradients in the scores."""

from typing import NamedTuple

import numpy as np

from maxsum.core.arrays import Floats, Ints
from maxsum.core.jit import inline, kernel
from maxsum.core.layout import Layout, pair_place
from maxsum.core.vectors import add_scaled, dot, fill
from maxsum.learning.batch import Batch, Rows

FREE, SYMMETRIC = range(2)
GROUPS, _USED = range(2)
# Rows whose gradient is smaller than this are skipped: most nodes are easy, most of the time.
_NEGLIGIBLE = 1e-20


class Gradient(NamedTuple):
    place: Ints  # (groups,) where a group's gradient is in `values`, or -1
    touched: Ints  # the groups that have a place
    values: Floats
    counts: Ints  # how much of `touched` and of `values` is in use
    unary: Floats  # the gradient in one sample's node scores
    pool: Floats  # the gradient in its tables


def new_gradient(batch: Batch, unary: Floats, pool: Floats) -> Gradient:
    n_groups = len(batch.tie)
    return Gradient(
        place=np.full(n_groups, -1, np.int64),
        touched=np.empty(n_groups, np.int64),
        values=np.empty(batch.group_start[-1]),
        counts=np.zeros(2, np.int64),
        unary=np.zeros_like(unary),
        pool=np.zeros_like(pool),
    )


@inline
def add_labelling(layout: Layout, labels: Ints, amount: float, gradient: Gradient) -> float:
    """Add `amount` at each entry that the labelling takes, and return the labelling's score."""
    ends, score = layout.graph.ends, 0.0
    for v in range(len(layout.graph.order)):
        place = layout.label_start[v] + labels[v]
        gradient.unary[place] += amount
        score += layout.unary[place]
    for arc in range(0, len(ends), 2):
        place = pair_place(layout, arc, labels[ends[arc]], labels[ends[arc + 1]])
        gradient.pool[place] += amount
        score += layout.pool[place]
    return score


@kernel
def gather_rows(rows: Rows, first: int, last: int, source: Floats, gradient: Gradient) -> None:
    """The adjoint of `apply_rows`. It leaves `source` at zero."""
    width, counts = rows.width, gradient.counts
    for r in range(first, last):
        at = (r - first) * width
        if dot(source, at, source, at, width) > _NEGLIGIBLE:
            for i in range(rows.start[r], rows.start[r + 1]):
                group = rows.group[i]
                if gradient.place[group] < 0:
                    gradient.place[group], gradient.touched[counts[GROUPS]] = counts[_USED], group
                    fill(gradient.values, counts[_USED], width, 0.0)
                    counts[GROUPS] += 1
                    counts[_USED] += width
                add_scaled(gradient.values, gradient.place[group], rows.value[i], source, at, width)
        fill(source, at, width, 0.0)


@inline
def gather_nodes(batch: Batch, i: int, gradient: Gradient) -> None:
    first, last = batch.unary_start[i], batch.unary_start[i + 1]
    gather_rows(batch.unary_rows, first, last, gradient.unary, gradient)


@inline
def gather_tables(batch: Batch, i: int, gradient: Gradient) -> None:
    first, last = batch.table_span[i, 0], batch.table_span[i, 1]
    gather_rows(batch.table_rows, first, last, gradient.pool, gradient)


@inline
def take_group(batch: Batch, group: int, gradient: Gradient) -> int:
    """Release a touched group, and return the place of its gradient, given its symmetry."""
    at, k, values = gradient.place[group], batch.k, gradient.values
    gradient.place[group] = -1
    if batch.tie[group] == SYMMETRIC:
        for a in range(k):
            for b in range(a):
                mean = (values[at + a * k + b] + values[at + b * k + a]) / 2
                values[at + a * k + b] = values[at + b * k + a] = mean
    return at


@inline
def restart(gradient: Gradient) -> None:
    """Call once every touched group has been taken."""
    gradient.counts[GROUPS] = gradient.counts[_USED] = 0


@kernel
def drain(
    batch: Batch, gradient: Gradient, scale: float, w: Floats, lag_scale: float, lag: Floats
) -> None:
    """Empty the gradient: w += scale × gradient, and lag += lag_scale × gradient."""
    for group in gradient.touched[: gradient.counts[GROUPS]]:
        at, first = take_group(batch, group, gradient), batch.group_start[group]
        size = batch.group_start[group + 1] - first
        add_scaled(w, first, scale, gradient.values, at, size)
        if lag_scale:
            add_scaled(lag, first, lag_scale, gradient.values, at, size)
    restart(gradient)
