"""Edge tables in flat arrays, and their sums where a pair of nodes is listed more than once."""

from typing import NamedTuple

import numpy as np

from maxsum.core.arrays import Flags, Floats, Ints, starts_of
from maxsum.core.graph import Graph
from maxsum.core.kernels.jit import kernel


class EdgeTables(NamedTuple):
    """The edge fields of a `Layout`."""

    table: Ints
    weight: Floats
    table_start: Ints
    pool: Floats


def add_repeats(
    tables: EdgeTables, graph: Graph, simple: Graph, home: Ints, shapes: Ints
) -> EdgeTables:
    """Give each pair that is listed more than once one new table, the sum of its listings."""
    first_listing = np.unique(home, return_index=True)[1]
    table, weight = tables.table[first_listing], tables.weight[first_listing]
    is_repeated = np.bincount(home) > 1
    sizes = shapes[first_listing[is_repeated]].prod(axis=1)
    table[is_repeated] = len(tables.table_start) - 1 + np.arange(len(sizes))
    weight[is_repeated] = 1.0
    table_start = starts_of(np.append(np.diff(tables.table_start), sizes))
    pool = np.zeros(table_start[-1])
    pool[: len(tables.pool)] = tables.pool
    listings = is_repeated[home].nonzero()[0]
    _add_tables(
        pool,
        table_start[tables.table[listings]],
        table_start[table[home[listings]]],
        tables.weight[listings],
        shapes[listings],
        graph.edges[listings, 0] != simple.edges[home[listings], 0],
    )
    return EdgeTables(table, weight, table_start, pool)


@kernel
def _add_tables(
    pool: Floats, source: Ints, target: Ints, weight: Floats, shapes: Ints, is_reversed: Flags
) -> None:
    for i in range(len(source)):
        rows, columns = shapes[i, 0], shapes[i, 1]
        down, across = (1, rows) if is_reversed[i] else (columns, 1)
        for a in range(rows):
            for b in range(columns):
                entry = weight[i] * pool[source[i] + a * columns + b]
                pool[target[i] + a * down + b * across] += entry
