"""Every table stored both ways round, so that fixing either end of an edge selects a row."""

from typing import Any, NamedTuple

import numpy as np

from maxsum.core.arrays import Floats, Ints, starts_of
from maxsum.core.kernels.jit import inline, kernel
from maxsum.core.kernels.lanes import LANES
from maxsum.core.layout import Layout, n_slots


class TransposedTables(NamedTuple):
    tables: Floats  # the pool, the pool transposed, and spare lanes so that loads need no mask
    start: Ints  # (2m,) the table whose rows are the labels of an arc's node
    node_start: Ints  # (n + 1,) like label_start, with each node padded to whole lanes


@inline
def padded(count: Any) -> Any:
    return (count + LANES - 1) & -LANES


def transposed_tables(layout: Layout) -> TransposedTables:
    size = len(layout.pool)
    tables = np.zeros(2 * size + LANES)
    tables[:size] = layout.pool
    user = np.full(len(layout.table_start) - 1, -1)
    user[layout.table] = np.arange(len(layout.table))
    _transpose(layout, user, tables[size:])
    start = (layout.table_start[layout.table, None] + np.array([0, size])).reshape(-1)
    return TransposedTables(tables, start, starts_of(padded(np.diff(layout.label_start))))


@kernel
def _transpose(layout: Layout, user: Ints, out: Floats) -> None:
    for t in range(len(user)):
        if user[t] >= 0:
            rows, columns = n_slots(layout, 2 * user[t]), n_slots(layout, 2 * user[t] + 1)
            first = layout.table_start[t]
            for b in range(columns):
                for a in range(rows):
                    out[first + b * rows + a] = layout.pool[first + a * columns + b]
