"""Laying the batches of a shard's pieces end to end, in working storage."""

from typing import Any, NamedTuple

import numpy as np

from maxsum.core.arrays import Flags, Floats, Ints
from maxsum.core.graph import Graph
from maxsum.learning.batch.batch import Batch, Graphs, SparseRows
from maxsum.learning.batch.storage import Column, Store


class Piece(NamedTuple):
    """Some samples, with the fields of `Examples` that have a value for each node."""

    batch: Batch
    labels: Ints
    costs: Floats
    completions: Flags

    def arrays(self) -> list[Any]:
        """Those that grow with the samples."""
        batch = self.batch
        rows = [*batch.unary_rows[:3], *batch.table_rows[:3]]
        return [*self[1:], *rows, batch.table, batch.allowed, *batch.graphs[2:]]


class RowStack:
    def __init__(self, store: Store) -> None:
        self.start, self.group = Column(store, np.int64), Column(store, np.int32)
        self.value = Column(store, float)

    def add(self, rows: SparseRows) -> None:
        self.value.append_optional(rows.value, len(self.group), len(rows.group), 1.0)
        self.start.append_starts(rows.start)
        self.group.append(rows.group)

    def finish(self, like: SparseRows) -> SparseRows:
        return SparseRows(self.start.finish(), self.group.finish(), self.value.finish(), *like[3:])


class Stack:
    """If `shares_tables`, all samples use the same table rows, and the last piece has them all."""

    def __init__(self, store: Store, shares_tables: bool) -> None:
        self._shares_tables = shares_tables
        self._unary, self._tables = RowStack(store), RowStack(store)
        names = "labels", "unary_start", "table_span", "node_start", "edge_start", "graph"
        self._columns = {name: Column(store, np.int64) for name in names}
        self._columns |= {name: Column(store, bool) for name in ("allowed", "completions")}
        self._columns |= {"costs": Column(store, float), "table": Column(store, np.int32)}
        kinds = np.int64, np.int64, np.int32, np.int64, np.int64, np.int32, np.int32, bool
        self._graphs = [Column(store, kind) for kind in kinds]
        self._recent = dict[int, tuple[Graph, int]]()

    def add(self, piece: Piece, graphs: list[Graph]) -> int:
        """Returns the bytes that it added."""
        batch, columns = piece.batch, self._columns
        at, count = len(columns["labels"]) * batch.k, len(piece.labels) * batch.k
        columns["allowed"].append_optional(batch.allowed, at, count, True)
        columns["completions"].append_optional(piece.completions, at, count, True)
        columns["labels"].append(piece.labels)
        columns["costs"].append(piece.costs)
        columns["table"].append(batch.table)
        for name in ("unary_start", "node_start", "edge_start"):
            columns[name].append_starts(getattr(batch, name))
        self._unary.add(batch.unary_rows)
        if not self._shares_tables:
            columns["table_span"].append(batch.table_span + max(len(self._tables.start) - 1, 0))
            self._tables.add(batch.table_rows)
        self._last = batch
        unstored = [] if self._add_graphs(batch, graphs) else batch.graphs[2:]
        return sum(a.nbytes for a in piece.arrays()) - sum(a.nbytes for a in unstored)

    def _add_graphs(self, batch: Batch, graphs: list[Graph]) -> bool:
        """Store the piece's graphs, unless the last piece that stored any had them all."""
        is_new = any(id(graph) not in self._recent for graph in graphs)
        if is_new:
            numbers = (batch.graph + len(self._graphs[-1])).tolist()
            self._recent = {id(g): (g, number) for g, number in zip(graphs, numbers, strict=True)}
            for j, (column, array) in enumerate(zip(self._graphs, batch.graphs, strict=True)):
                (column.append_starts if j < 2 else column.append)(array)
        self._columns["graph"].append([self._recent[id(graph)][1] for graph in graphs])
        return is_new

    def finish(self) -> Piece:
        last, done = self._last, {name: column.finish() for name, column in self._columns.items()}
        per_node = [done.pop(name) for name in Piece._fields[1:]]
        done["table_span"] = done["table_span"].reshape(-1, 2)
        tables = last.table_rows
        if self._shares_tables:
            done["table_span"] = np.tile(last.table_span[0], (len(done["graph"]), 1))
        else:
            tables = self._tables.finish(tables)
        batch = last._replace(
            unary_rows=self._unary.finish(last.unary_rows),
            table_rows=tables,
            graphs=Graphs(*(column.finish() for column in self._graphs)),
            **done,  # type: ignore[arg-type]
        )
        return Piece(batch, *per_node)
