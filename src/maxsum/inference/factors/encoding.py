"""Factors as auxiliary nodes and edges, where that is compact, so that the engine can take them.

| factor | encoding |
|---|---|
| a small table | a node with a label for each box of tuples, as in `core.factors.auxiliary` |
| a large dense table | a node for each half of its scope, and the table as the edge between them |
| all different | an edge for each pair |
| a sum, an automaton | a node for the arcs of each layer of its trellis, and one for the states |
"""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from maxsum.core.arrays import Flags, Floats, Ints, split_at, starts_of
from maxsum.core.factors.assignment import Distinct
from maxsum.core.factors.auxiliary import reduce_to_pairs, tuples_at
from maxsum.core.factors.base import Factor
from maxsum.core.factors.linear import Sum
from maxsum.core.factors.regular import Regular
from maxsum.core.factors.tables import DenseTable, ListedTable, as_tables
from maxsum.core.factors.trellis import ANY_LABEL, Layer
from maxsum.core.layout import Layout
from maxsum.core.system.metering import paced, spend
from maxsum.inference.canonical.folding import extended

# The engine's memory grows with the square of this number of labels.
WIDEST_NODE = 8192
_MOST_BOXES, _MOST_TIE_ENTRIES = 256, 1 << 20
# A listed table is written out in full if that makes it at most this many times as large.
_MOST_FILL = 64
_MOST_DIFFERENCE_ENTRIES = 1 << 24
_MOST_TRELLIS_ENTRIES = 1 << 24
# The work of taking a factor, and of making a table. Then, for each edge, that of assembling the
# layout and of the first sweep over it, which the engine always makes.
_FACTOR_WORK, _TABLE_WORK, _EDGE_WORK = 1e4, 8e3, 1500.0


def _hard(is_allowed: Flags) -> Floats:
    return np.where(is_allowed, 0.0, -np.inf)


class Encoding:
    """`layout` starts with the given nodes and edges, and counts each factor from its top. It
    ignores the factors in `left_out`, so its optimum is a bound, and exact if there are none."""

    def __init__(self, given: Layout, factors: Sequence[Factor]) -> None:
        self._given, self._factors = given, factors
        self._unary: list[Floats] = []
        self._edges: list[tuple[int, int, int, int]] = []  # two ends, a table and a factor
        self._tables: dict[tuple[Any, ...], int] = {}
        self._differing: set[tuple[int, int, int | None]] = set()
        self._trellises: dict[tuple[Any, ...], list[Layer] | None] = {}
        self._boxed: list[int] = []
        numbered = paced(enumerate(factors), _FACTOR_WORK)
        self.left_out = [factor for i, factor in numbered if not self._add(i, factor)]
        if self._boxed:
            self._add_boxes()
        self.layout = self._assembled()

    def certificate(self, phi: Floats) -> list[Any] | None:
        """A φ of `layout` as one of the problem, with no higher energy: a factor's vector at a
        node is the sum of its edges' there."""
        n, m = len(self._given.graph.order), len(self._given.table)
        if self.left_out or len(self.layout.table) < m + len(self._edges):
            return None
        vectors = split_at(phi, self.layout.slot_start)
        sums = [
            dict(zip(factor.nodes.tolist(), map(np.zeros, factor.counts), strict=True))
            for factor in paced(self._factors)
        ]
        for e, (*ends, _, owner) in enumerate(paced(self._edges), m):
            for side, v in enumerate(ends):
                if v < n:
                    sums[owner][v] += vectors[2 * e + side]
        pairs = zip(vectors[: 2 * m : 2], vectors[1 : 2 * m : 2], strict=True)
        return [*pairs, *(tuple(own.values()) for own in sums)]

    def _node(self, scores: Floats) -> int:
        self._unary.append(scores)
        return len(self._given.graph.order) + len(self._unary) - 1

    def _table(self, scores: Floats) -> int:
        spend(_TABLE_WORK + 5 * scores.size)
        return self._tables.setdefault((len(scores), scores.tobytes()), len(self._tables))

    def _edge(self, u: int, v: int, scores: Floats, owner: int) -> None:
        self._edges.append((u, v, self._table(scores), owner))

    def _add(self, i: int, factor: Factor) -> bool:
        if isinstance(factor, Distinct):
            return self._add_differences(i, factor)
        if isinstance(factor, Sum | Regular):
            layers = self._trellis(factor)
            if layers is not None:
                self._add_trellis(i, factor, layers)
            return layers is not None
        assert isinstance(factor, DenseTable | ListedTable)
        if isinstance(factor, ListedTable):
            n_boxes = len(factor.scores) * (
                len(factor.nodes) + 1 if factor.default > -np.inf else 1
            )
            if n_boxes > _MOST_BOXES and factor.n_tuples <= _MOST_FILL * n_boxes:
                return self._add(i, factor.in_full())
            if n_boxes > WIDEST_NODE or n_boxes * factor.counts.sum() > _MOST_TIE_ENTRIES:
                return False
        elif len(factor.nodes) == 2 or (factor.scores > -np.inf).sum() > _MOST_BOXES:
            self._add_halves(i, factor)
            return True
        self._boxed.append(i)
        return True

    def _add_boxes(self) -> None:
        chosen = [self._factors[i] for i in self._boxed]
        tops = [factor.extent[1] for factor in paced(chosen, _FACTOR_WORK)]
        boxes = reduce_to_pairs(tables := as_tables(chosen))
        unary, scope, arity = (
            boxes.unary - np.repeat(tops, boxes.counts),
            tables.scope,
            tables.arity,
        )
        nodes = [self._node(scores) for scores in split_at(unary, starts_of(boxes.counts))]
        ties = np.array([self._table(_hard(mask)) for mask in boxes.tables])[boxes.table]
        columns = scope, np.repeat(nodes, arity), ties, np.repeat(self._boxed, arity)
        self._edges += zip(*(column.tolist() for column in columns), strict=True)

    def _add_halves(self, i: int, factor: DenseTable) -> None:
        spend(1e5 + 10.0 * len(factor.scores), at_once=True)
        starts, scores, live = self._given.label_start, factor.scores, []
        for v, count, stride in zip(factor.nodes, factor.counts, factor.strides, strict=True):
            is_live = self._given.unary[starts[v] : starts[v + 1]] > -np.inf
            live.append(np.flatnonzero(is_live) if is_live.any() else np.arange(1))
            if len(live[-1]) < count:
                scores = scores.reshape(-1, count, stride)[:, live[-1]]
        sizes = np.cumprod([1, *map(len, live)])
        split = int(np.maximum(sizes, sizes[-1] // sizes).argmin())
        scores = scores.reshape(sizes[split], -1) - factor.extent[1]
        halves = []
        for axis, part in enumerate([slice(split), slice(split, None)]):
            nodes, labels = factor.nodes[part].tolist(), live[part]
            if len(nodes) == 1 and len(labels[0]) == factor.counts[part][0]:
                halves.append(nodes[0])
                continue
            is_used = scores.max(axis=1 - axis) > -np.inf
            is_used[0] |= not is_used.any()
            scores = scores.compress(is_used, axis)
            halves.append(self._node(np.zeros(scores.shape[axis])))
            tuples = tuples_at(np.flatnonzero(is_used), [*map(len, labels)] or [1])
            for v, own, column in zip(nodes, labels, tuples.T, strict=False):
                tie = np.arange(starts[v + 1] - starts[v])[:, None] == own[column]
                self._edge(v, halves[-1], _hard(tie), i)
        self._edge(halves[0], halves[1], scores, i)

    def _add_differences(self, i: int, factor: Distinct) -> bool:
        if float(factor.counts.sum()) ** 2 > 2 * _MOST_DIFFERENCE_ENTRIES:
            return False
        if factor.penalty < np.inf:
            for once in factor.as_sums():
                self._add(i, once)
            return True
        counts = dict(zip(factor.nodes.tolist(), factor.counts.tolist(), strict=True))
        sizes = set(counts.values())
        tables = {(a, b): self._table(_hard(~factor.clashes(a, b))) for a in sizes for b in sizes}
        spend(300.0 * len(counts) ** 2, at_once=True)
        for u, v in combinations(sorted(counts), 2):
            if (u, v, factor.except_label) not in self._differing:
                self._differing.add((u, v, factor.except_label))
                self._edges.append((u, v, tables[counts[u], counts[v]], i))
        return True

    def _trellis(self, factor: Sum | Regular) -> list[Layer] | None:
        if isinstance(factor, Regular):
            layers = factor.layers
            sizes = [len(arcs.source) * (arcs.source.max(initial=0) + 1) for arcs in paced(layers)]
            is_narrow = max(len(layer.source) for layer in layers) <= WIDEST_NODE
            return layers if is_narrow and sum(sizes) <= _MOST_TRELLIS_ENTRIES else None
        limits = factor.at_least, factor.at_most, factor.penalty, factor.power
        key = factor.counts.tobytes(), factor.terms.tobytes(), limits
        if key not in self._trellises:
            self._trellises[key] = factor.narrow_trellis
        return self._trellises[key]

    def _add_trellis(self, i: int, factor: Factor, layers: list[Layer]) -> None:
        if not len(layers[0].source):
            self._node(np.array([-np.inf]))
            return
        before, top = -1, factor.extent[1]
        for v, layer in zip(factor.nodes.tolist(), layers, strict=True):
            arcs, top = self._node(layer.scores - top), 0.0
            reads = (layer.group[:, None] == layer.reads) | (layer.reads == ANY_LABEL)
            self._edge(v, arcs, _hard(reads), i)
            if layer.source.any():
                self._edge(before, arcs, self._tie(layer.source), i)
            if layer.target.any():
                before = self._node(np.zeros(layer.target.max() + 1))
                self._edge(before, arcs, self._tie(layer.target), i)

    @staticmethod
    def _tie(states: Ints) -> Floats:
        return _hard(np.arange(states.max() + 1)[:, None] == states)

    def _assembled(self) -> Layout:
        n_entries = sum(len(entries) for _, entries in self._tables) / 8
        spend(_EDGE_WORK * len(self._edges) + 20 * n_entries, at_once=True)
        edges = np.array(self._edges, np.int64).reshape(-1, 4)
        added = [np.frombuffer(entries) for _, entries in self._tables]
        return extended(self._given, self._unary, edges, added)
