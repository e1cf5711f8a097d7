"""Many layouts as one, whose graph has a component for each."""

from typing import Any

import numpy as np

from maxsum.core.adjacency import Adjacency
from maxsum.core.arrays import Ints, starts_of
from maxsum.core.layout import Layout


def concatenate_layouts(layouts: list[Layout]) -> tuple[Layout, Ints, Ints]:
    """One layout, the problem that owns each of its factors, and where each one's slots start."""
    graphs, label_starts, slot_starts, unary, table, weight, table_starts, pool = zip(
        *layouts, strict=True
    )
    ends, starts, split, arcs, order, is_forest = zip(*graphs, strict=True)
    nodes, n_arcs, tables = _lengths(order), _lengths(ends), _lengths(table_starts) - 1
    slot_start = _joined_starts(slot_starts)
    graph = Adjacency(
        ends=_shifted(ends, nodes),
        start=_joined_starts(starts),
        split=_shifted(split, n_arcs),
        arcs=_shifted(arcs, n_arcs),
        order=_shifted(order, nodes),
        is_forest=all(is_forest),
    )
    layout = Layout(
        graph=graph,
        label_start=_joined_starts(label_starts),
        slot_start=slot_start,
        unary=np.concatenate(unary),
        table=_shifted(table, tables),
        weight=np.concatenate(weight),
        table_start=_joined_starts(table_starts),
        pool=np.concatenate(pool),
    )
    owner = np.repeat(np.tile(np.arange(len(layouts)), 2), np.append(nodes, n_arcs // 2))
    return layout, owner, slot_start[starts_of(n_arcs)]


def _lengths(arrays: Any) -> Ints:
    return np.fromiter(map(len, arrays), np.int64, len(arrays))


def _shifted(indices: Any, counts: Ints) -> Ints:
    """Join arrays of indices into collections of these sizes, which are being joined too."""
    joined = np.concatenate(indices)
    return (joined + np.repeat(starts_of(counts)[:-1], _lengths(indices))).astype(joined.dtype)


def _joined_starts(starts: Any) -> Ints:
    sizes = np.diff(np.concatenate(starts))
    return starts_of(np.delete(sizes, np.cumsum(_lengths(starts))[:-1] - 1))
