"""The tree of an elimination order that may be too wide to carry out."""

import math
from typing import NamedTuple

import numpy as np

from maxsum.core.arrays import Ints
from maxsum.core.layout import Layout
from maxsum.inference.elimination.ordering import wide_order

# The labels of a context must fit in one integer.
_MOST_BITS = 62


class PseudoTree(NamedTuple):
    order: Ints  # children come before their parent
    parent: list[int]  # -1 for the root
    contexts: list[tuple[int, ...]]  # the ancestors that a node's subtree touches
    size: float  # the entries of all the tables of the full elimination


def tree_work(layout: Layout) -> float:
    n = len(layout.graph.order)
    return 2e5 + 6000.0 * n + 5.0 * n * n + 300.0 * len(layout.table)


def pseudo_tree(layout: Layout, rng: np.random.Generator) -> PseudoTree | None:
    """For a random order of low fill-in. `None` if it is too wide, or the graph is in parts."""
    order, counts = wide_order(layout, _MOST_BITS, rng), np.diff(layout.label_start).tolist()
    if order is None:
        return None
    position = np.argsort(order).tolist()
    later: list[set[int]] = [set() for _ in counts]
    for u, v in layout.graph.ends.reshape(-1, 2).tolist():
        later[u if position[u] < position[v] else v].add(v if position[u] < position[v] else u)
    parent, size = [-1] * len(counts), 0.0
    for v in order[:-1].tolist():
        if not later[v] or (entries := math.prod(counts[u] for u in later[v])) > 2**_MOST_BITS:
            return None
        parent[v], size = min(later[v], key=position.__getitem__), size + entries
        later[parent[v]] |= later[v] - {parent[v]}
    return PseudoTree(order, parent, [*map(tuple, later)], size)
