"""A sparse gradient in the weights, gathered from gradients in the scores."""

from typing import NamedTuple

import numpy as np

from maxsum.core.arrays import Floats, Ints
from maxsum.core.kernels.jit import inline, kernel
from maxsum.core.kernels.vectors import add_scaled, dot, fill
from maxsum.core.layout import Layout
from maxsum.learning.batch.batch import Batch, SparseRows, value_at
from maxsum.learning.batch.pairs import Pairs, take_entry

FREE, SYMMETRIC, ANTISYMMETRIC = range(3)
GROUPS, _USED = range(2)
# Rows with a smaller squared gradient are skipped: most nodes are easy, most of the time.
_NEGLIGIBLE = 1e-10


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
def add_labelling(
    pairs: Pairs, layout: Layout, labels: Ints, amount: float, unary: Floats, pool: Floats
) -> float:
    """Add `amount` at each entry that the labelling takes, and return the labelling's score."""
    ends, score = layout.graph.ends, 0.0
    for v in range(len(layout.graph.order)):
        place = layout.label_start[v] + labels[v]
        unary[place] += amount
        score += layout.unary[place]
    for e in range(len(layout.table)):
        a, b = labels[ends[2 * e]], labels[ends[2 * e + 1]]
        score += take_entry(pairs, layout, e, a, b, amount, pool)
    return score


@kernel
def gather_rows(
    rows: SparseRows,
    first: int,
    last: int,
    starts: Ints,
    source: Floats,
    scale: float,
    gradient: Gradient,
) -> None:
    """The adjoint of `apply_rows`, times `scale`. It leaves `source` at zero."""
    width, counts, values = rows.width, gradient.counts, gradient.values
    for r in range(first, last):
        at = (r - first) * width
        is_needed = dot(source, at, source, at, width) > _NEGLIGIBLE
        for i in range(rows.start[r], rows.start[r + 1] if is_needed else 0):
            group, value = rows.group[i], scale * value_at(rows, i)
            size = starts[group + 1] - starts[group] if len(rows.position) else width
            if gradient.place[group] < 0:
                gradient.place[group], gradient.touched[counts[GROUPS]] = counts[_USED], group
                fill(values, counts[_USED], size, 0.0)
                counts[GROUPS] += 1
                counts[_USED] += size
            place = gradient.place[group]
            if not len(rows.position):
                add_scaled(values, place, value, source, at, width)
                continue
            for j in range(size):
                values[place + j] += value * source[at + rows.position[starts[group] + j]]
        fill(source, at, width, 0.0)


@inline
def gather_nodes(batch: Batch, i: int, source: Floats, scale: float, gradient: Gradient) -> None:
    first, last = batch.unary_start[i], batch.unary_start[i + 1]
    gather_rows(batch.unary_rows, first, last, batch.group_start, source, scale, gradient)


@inline
def gather_tables(batch: Batch, i: int, source: Floats, scale: float, gradient: Gradient) -> None:
    first, last, unit = batch.table_span[i, 0], batch.table_span[i, 1], batch.pairs.unit
    # Tables that grew from weights to take bans shrink back.
    for t in range(last - first if len(batch.bans) and len(unit) else 0):
        slope = 0.0
        for j in range(len(unit)):
            slope, source[t * len(unit) + j] = slope + source[t * len(unit) + j] * unit[j], 0.0
        source[t] = slope
    gather_rows(batch.table_rows, first, last, batch.group_start, source, scale, gradient)


@inline
def take_group(batch: Batch, group: int, gradient: Gradient) -> int:
    """Release a touched group, and return the place of its gradient."""
    at = gradient.place[group]
    gradient.place[group] = -1
    if batch.tie[group] != FREE:
        _project(gradient.values[at:], batch.k, batch.tie[group])
    return at


@inline
def _project(table: Floats, k: int, tie: int) -> None:
    """Replace a table by the nearest one that has this symmetry."""
    mirror = -1.0 if tie == ANTISYMMETRIC else 1.0
    for a in range(k):
        for b in range(a + 1):
            mean = (table[a * k + b] + mirror * table[b * k + a]) / 2
            table[a * k + b], table[b * k + a] = mean, mirror * mean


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
