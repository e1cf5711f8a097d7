"""What the pool of a sample's `Layout` holds: whole tables, or one weight in place of each.

Kernels reach pair scores and their gradients only through these functions. Each is chosen by the
type of the batch's `pairs`, so a model of tables never compiles the code for distances.
"""

from typing import NamedTuple

import numpy as np

from maxsum.core.arrays import Floats
from maxsum.core.distances import (
    Distance,
    Penalty,
    penalty_of,
    unit_table,
)
from maxsum.core.kernels.jit import by_type
from maxsum.core.kernels.lanes import Lanes, load, store, total
from maxsum.core.layout import Layout, n_slots, pair_place
from maxsum.inference.messages.distance_sum import new_exp_distance
from maxsum.inference.messages.sum_product import (
    SumProductBuffers,
    new_sum_product_buffers,
)
from maxsum.inference.messages.table_sum import new_exp_tables


class TablePairs(NamedTuple):
    """The pool holds tables."""

    given: int  # how many numbers the batch's rows give for a table
    size: int  # how many the pool holds for it
    unit: Floats = np.empty(0)  # if not empty, a table is one given weight times this
    span: float = 1.0  # the most that an entry of 1 in the pool adds to a score


class DistancePairs(NamedTuple):
    """g_e(a, b) = −pool[table[e]] × profile[|a − b|]. It begins as `TablePairs` does."""

    given: int
    size: int
    unit: Floats  # (k²,) the table of a weight of 1
    span: float
    penalty: Penalty


Pairs = TablePairs | DistancePairs


def new_pairs(k: int, distance: Distance | None = None) -> Pairs:
    if distance is None:
        return TablePairs(k * k, k * k)
    penalty = penalty_of(distance, k)
    return DistancePairs(1, 1, unit_table(penalty), float(penalty.profile[-1]), penalty)


def as_tables(pairs: Pairs) -> TablePairs:
    """The same model, in the form to which bans can be added."""
    return pairs if isinstance(pairs, TablePairs) else TablePairs(1, len(pairs.unit), pairs.unit)


def sum_product_buffers_for(
    pairs: Pairs, n_all_labels: int, pool_size: int, k: int
) -> SumProductBuffers:
    factors = (
        new_exp_distance(pairs.penalty, pairs.unit, pool_size)
        if isinstance(pairs, DistancePairs)
        else new_exp_tables(pool_size // pairs.size, pool_size)
    )
    return new_sum_product_buffers(factors, n_all_labels, k)


def _table_entry(pairs: TablePairs, layout: Layout, e: int, a: int, b: int) -> float:
    return layout.pool[pair_place(layout, 2 * e, a, b)]


def _distance_entry(pairs: DistancePairs, layout: Layout, e: int, a: int, b: int) -> float:
    return -layout.pool[layout.table[e]] * pairs.penalty.profile[abs(a - b)]


def _add_to_table(
    pairs: TablePairs, layout: Layout, e: int, a: int, b: int, amount: float, d_pool: Floats
) -> float:
    place = pair_place(layout, 2 * e, a, b)
    d_pool[place] += amount
    return layout.pool[place]


def _add_to_distance(
    pairs: DistancePairs, layout: Layout, e: int, a: int, b: int, amount: float, d_pool: Floats
) -> float:
    t, unit = layout.table[e], -pairs.penalty.profile[abs(a - b)]
    d_pool[t] += amount * unit
    return layout.pool[t] * unit


def _table_row(pairs: TablePairs, layout: Layout, e: int, a: int, b: int) -> Lanes:
    return load(layout.pool, pair_place(layout, 2 * e, a, b), n_slots(layout, 2 * e + 1) - b, 0.0)


def _distance_row(pairs: DistancePairs, layout: Layout, e: int, a: int, b: int) -> Lanes:
    k = len(pairs.penalty.profile)
    return load(pairs.unit, a * k + b, k - b, 0.0) * layout.pool[layout.table[e]]


def _add_to_table_row(
    pairs: TablePairs, layout: Layout, e: int, a: int, b: int, amounts: Lanes, d_pool: Floats
) -> None:
    place, count = pair_place(layout, 2 * e, a, b), n_slots(layout, 2 * e + 1) - b
    store(d_pool, place, count, load(d_pool, place, count, 0.0) + amounts)


def _add_to_distance_row(
    pairs: DistancePairs, layout: Layout, e: int, a: int, b: int, amounts: Lanes, d_pool: Floats
) -> None:
    k = len(pairs.penalty.profile)
    d_pool[layout.table[e]] += total(load(pairs.unit, a * k + b, k - b, 0.0) * amounts)


# g_e(a, b)
pair_entry = by_type({TablePairs: _table_entry, DistancePairs: _distance_entry})
# Add `amount` times the gradient of g_e(a, b) to `d_pool`, and return g_e(a, b).
take_entry = by_type({TablePairs: _add_to_table, DistancePairs: _add_to_distance})
# The same two, for the entries from (a, b) on along a row.
pair_row = by_type({TablePairs: _table_row, DistancePairs: _distance_row})
take_row = by_type({TablePairs: _add_to_table_row, DistancePairs: _add_to_distance_row})
