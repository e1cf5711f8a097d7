"""A mixed-integer programme under construction. It maximises, over columns of at least 0."""

from typing import Any

import numpy as np

from maxsum.core.arrays import Floats, Ints, starts_of
from maxsum.core.layout import Layout
from maxsum.inference.lp.matrix import Matrix, by_column


class Program:
    """The first columns say whether each label is taken, in the order of `layout.unary`."""

    def __init__(self, layout: Layout) -> None:
        self.label_start = layout.label_start
        self.has_factors = False
        self.n_columns = self.n_rows = self.n_entries = 0
        # For the dual values: each slot's row or -1, and the cliques' rows, starts and labels.
        self.slot_rows = np.full(layout.slot_start[-1], -1)
        self.cliques = np.empty(0, np.int64), starts_of([]), np.empty(0, np.int64)
        self._columns: list[Floats] = []
        self._rows: list[Floats] = []
        self._entries: list[tuple[Ints, Ints, Floats]] = []
        counts = np.diff(layout.label_start)
        labels = self.add_columns(layout.unary, is_integer=True)
        self.add_entries(self.add_rows(len(counts), 1, 1).repeat(counts), labels, 1)

    def add_columns(self, scores: Floats, most: Any = 1.0, is_integer: Any = False) -> Ints:
        """Returns their numbers. A score of -inf holds a column at 0."""
        self._columns.append(np.array(np.broadcast_arrays(scores, most, is_integer)))
        self.n_columns += len(scores)
        return np.arange(self.n_columns - len(scores), self.n_columns)

    def add_rows(self, count: int, at_least: Any, at_most: Any) -> Ints:
        """Returns their numbers."""
        self._rows.append(np.empty((2, count)))
        self._rows[-1][0], self._rows[-1][1] = at_least, at_most
        self.n_rows += count
        return np.arange(self.n_rows - count, self.n_rows)

    def add_entries(self, rows: Any, columns: Any, values: Any) -> None:
        """The three are broadcast together. A place may be given only once."""
        rows, columns, values = map(np.ravel, np.broadcast_arrays(rows, columns, values))
        is_kept = values != 0
        self._entries.append((rows[is_kept], columns[is_kept], values[is_kept].astype(float)))
        self.n_entries += int(is_kept.sum())

    def entries(self) -> tuple[Ints, Ints, Floats]:
        """Their rows, columns and values."""
        rows, columns, values = map(np.concatenate, zip(*self._entries, strict=True))
        return rows, columns, values

    def matrix(self, scale: float, most_loss: float = np.inf) -> Matrix:
        """The cost is the loss, times `scale`. No score is positive, so a column that only takes
        whole values is held at 0 if it would lose more than `most_loss`."""
        scores, most, is_integer = np.hstack(self._columns)
        is_allowed, (low, high) = (scores > -np.inf) & (scores >= -most_loss), np.hstack(self._rows)
        costs, most = np.where(is_allowed, scores, 0.0) * -scale, np.where(is_allowed, most, 0.0)
        entries = by_column(*self.entries(), self.n_columns)
        return Matrix(costs, most, is_integer > 0, low, high, *entries)
