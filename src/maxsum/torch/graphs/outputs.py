"""A network's outputs as a `Batch`, so that the learners' code runs on them unchanged.

They are a linear model whose features are the identity: the weights are the scores themselves,
with a group for each real node and then one for each table in use.
"""

from typing import Any

import numpy as np
from torch import Tensor

from maxsum.core.arrays import Flags, Floats, Ints, first_true, piece_at, starts_of
from maxsum.core.distances import Distance
from maxsum.learning.batch.batch import SparseRows, new_batch
from maxsum.learning.batch.consistency import make_arc_consistent
from maxsum.learning.batch.gradient import FREE
from maxsum.learning.batch.pairs import new_pairs
from maxsum.torch.graphs.padding import unpad
from maxsum.torch.tensors import SCORE_RULE, as_array, real_nodes, require


class Outputs:
    """The checked scores of a batch, without the padding.

    Attributes:
        w: All the scores, of which `unary` (nodes, k) and `tables` (tables, k, k) are views.
            For a distance penalty, `tables` has one weight for each.
        table: Each real edge's place in `tables`.
        is_real: (batch, n) which nodes are not padding.
    """

    def __init__(
        self, unary: Tensor, pairwise: Tensor, term: Distance | None, graph: Any, mask: Any
    ) -> None:
        padded, given = as_array(unary), as_array(pairwise)
        k, pairs = padded.shape[2], new_pairs(padded.shape[2], term)
        self.graphs, self.is_real, edges = unpad(graph, real_nodes(mask, padded.shape[:2]))
        self._is_used, self.table, span = _share_out(given.shape[:2], edges)
        self._shapes, self.has_tables = (padded.shape, given.shape), term is None

        nodes, tables = padded[self.is_real], given[self._is_used]
        self.w = np.concatenate([nodes.reshape(-1), tables.reshape(-1)])
        self.unary, self.tables = self._split(self.w)
        if not self.w.max(initial=0) < np.inf or not (self.has_tables or np.isfinite(tables).all()):
            require((padded < np.inf) | ~self.is_real[..., None], padded, "unary", SCORE_RULE)
            is_fit = given < np.inf if self.has_tables else np.isfinite(given)
            is_fit[~self._is_used] = True
            # Without the axes that were added to it.
            own = (0,) * next((i for i in (0, 1) if given.shape[i] != 1), 2)
            rule = SCORE_RULE if self.has_tables else "a penalty's weight must be finite"
            require(is_fit[own], given[own], "pairwise", rule)

        self.batch = new_batch(
            k,
            pairs,
            group_start=starts_of(np.repeat([k, pairs.given], [len(nodes), len(tables)])),
            tie=np.full(len(nodes) + len(tables), FREE, np.int8),
            unary_rows=_identity(0, len(nodes), k),
            unary_start=starts_of(self.is_real.sum(axis=1)),
            table_rows=_identity(len(nodes), len(tables), pairs.given),
            table_span=span,
            table=(self.table - np.repeat(span[:, 0], edges.sum(axis=1))).astype(np.int32),
            graphs=self.graphs,
        )

    def padded(self, values: Floats) -> tuple[Floats, Floats]:
        """An array like `w`, in the shapes of the network's outputs, with 0 for the padding."""
        unary, pairwise = map(np.zeros, self._shapes)
        unary[self.is_real], pairwise[self._is_used] = self._split(values)
        return unary, pairwise

    def ends(self) -> Ints:
        """(edges, 2) the nodes of each real edge, as rows of `unary`."""
        shift = np.repeat(self.batch.node_start[:-1], np.diff(self.batch.edge_start))
        return np.concatenate([graph.edges for graph in self.graphs]) + shift[:, None]

    def place(self, node: int) -> tuple[int, int]:
        """The example of a row of `unary`, and its number there as the caller counts."""
        example, number = np.argwhere(self.is_real)[node].tolist()
        return example, number

    def consistent(self, allowed: Flags) -> tuple[Flags, int | None]:
        """The labels that have an allowed partner across every edge, which sweeps need them to
        have; and the first example in which some node is left with none."""
        allowed = allowed & (self.unary > -np.inf)
        if self.tables.min(initial=0) == -np.inf:
            make_arc_consistent(self.batch, self.tables > -np.inf, self.table, allowed)
        node = first_true(~allowed.any(axis=1))
        return allowed.reshape(-1), None if node is None else piece_at(self.batch.node_start, node)

    def _split(self, values: Floats) -> tuple[Floats, Floats]:
        k = self._shapes[0][2]
        cut = np.count_nonzero(self.is_real) * k
        return values[:cut].reshape(-1, k), values[cut:].reshape(-1, *self._shapes[1][2:])


def _share_out(shape: tuple[int, ...], edges: Flags) -> tuple[Flags, Ints, Ints]:
    """Which of the given tables real edges use, each such edge's place among those, and the range
    of them that each example reads."""
    size, (by_example, by_edge) = len(edges), shape
    numbers = np.arange(by_example * by_edge).reshape(by_example, by_edge)
    source, is_used = np.broadcast_to(numbers, edges.shape)[edges], np.zeros(numbers.size, bool)
    is_used[source] = True
    start = starts_of(is_used.reshape(numbers.shape).sum(axis=1))
    span = np.empty((size, 2), np.int64)
    span[:, 0], span[:, 1] = start[:-1], start[1:]
    return is_used.reshape(shape), np.cumsum(is_used)[source] - 1, span


def _identity(first_group: int, count: int, width: int) -> SparseRows:
    groups = np.arange(first_group, first_group + count, dtype=np.int32)
    return SparseRows(np.arange(count + 1), groups, np.empty(0), width)
