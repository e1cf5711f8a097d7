"""The rows of one long table as sequences."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from maxsum.core.arrays import Floats, Ints, first_true
from maxsum.core.errors import InputError
from maxsum.learning.features.table import TableColumn

_LEAST_OVERLAP = 0.3
_TREND_REACH = 8


class Runs(NamedTuple):
    """Sequence i is the rows order[start[i]:start[i + 1]]."""

    order: Ints
    start: Ints

    def split(self, rows: Any) -> list[Any]:
        """Of rows that are in this order already."""
        return [rows[first:last] for first, last in pairwise(self.start.tolist())]

    def quantiles(self, numbers: Floats) -> Floats:
        """The place of each number among those of its column in its own sequence, from 0 to 1.

        That is free of the offset and the scale of the sequence's own instrument, and outliers
        do not move it. The rows are in this order already. Gaps stay gaps.
        """
        places = np.full(numbers.shape, np.nan)
        for rows, out in zip(self.split(numbers), self.split(places), strict=True):
            for column, own in zip(rows.T, out.T, strict=True):
                known = column[is_known := ~np.isnan(column)]
                _, distinct, counts = np.unique(known, return_inverse=True, return_counts=True)
                own[is_known] = (counts.cumsum() - counts / 2)[distinct] / len(known)
        return places

    def trends(self, numbers: Floats) -> Floats:
        """How much each number rises from some rows before to as many after, within its sequence.

        A sensor that lags behind its cause shows a change of label in its trend before its level.
        The rows are in this order already.
        """
        rows, sizes = np.arange(len(numbers)), np.diff(self.start)
        before = np.maximum(rows - _TREND_REACH, self.start[:-1].repeat(sizes))
        after = np.minimum(rows + _TREND_REACH, self.start[1:].repeat(sizes) - 1)
        return np.asarray(numbers[after] - numbers[before])

    def overlap(self, values: Floats) -> bool:
        """Whether the sequences cover much the same range, as depths do, and a clock does not."""
        own, firsts = values[self.order], self.start[:-1]
        lows, highs = np.minimum.reduceat(own, firsts), np.maximum.reduceat(own, firsts)
        # The number of sequences that start at or before each one's middle, and have not ended.
        middles = (lows + highs) / 2
        covering = np.sort(lows).searchsorted(middles, "right") - np.sort(highs).searchsorted(
            middles
        )
        return bool(np.median(covering) >= max(_LEAST_OVERLAP * len(lows), 2))

    def restored(self, rows: Any) -> Any:
        """From this order to the table's own."""
        result = np.empty_like(rows)
        result[self.order] = rows
        return result


def find_runs(columns: Mapping[Any, TableColumn], groups: list[Any], order: Any) -> Runs:
    """Groups go by their values, so that the order of the rows changes nothing."""
    if not columns or not len(next(iter(columns.values())).values):
        raise InputError("X must have at least one row and one column")
    keys = [_ranks(_key(columns, name, "group")) for name in groups]
    steps = [] if order is None else [_steps(order, _key(columns, order, "order"))]
    n = len(next(iter(columns.values())).values)
    rows = np.lexsort([np.arange(n), *steps, *keys[::-1]])
    is_first = np.any(
        [np.arange(n) == 0, *(np.diff(key[rows], prepend=-1) != 0 for key in keys)], 0
    )
    return Runs(rows, np.append(np.flatnonzero(is_first), n))


def _key(columns: Mapping[Any, TableColumn], name: Any, role: str) -> TableColumn:
    if name not in columns:
        raise InputError(f"{role}={name!r} is not among the columns of X, {list(columns)!r:.200}")
    column = columns[name]
    gaps = np.isnan(column.values) if column.is_numeric else [x is None for x in column.values]
    if (row := first_true(np.asarray(gaps, bool))) is not None:
        raise InputError(f"the {role} column {name!r} has no value in row {row}")
    return column


def _ranks(column: TableColumn) -> Ints:
    if column.exact is not None:
        return np.unique(column.exact, return_inverse=True)[1]
    if column.is_numeric:
        return np.unique(column.values, return_inverse=True)[1]
    places = {value: i for i, value in enumerate(sorted(set(column.values), key=repr))}
    return np.fromiter(map(places.__getitem__, column.values), np.int64, len(column.values))


def _steps(name: Any, column: TableColumn) -> Any:
    """Text would sort 10 before 9, so only dates whose order is plain are taken."""
    if column.is_numeric:
        return column.values if column.exact is None else column.exact
    try:
        if all(len(str(value)) >= len("2000-01") for value in column.values):
            times = np.array([str(value).removesuffix("Z") for value in column.values], "M8[ns]")
            if all(str(value)[4] == "-" for value in column.values):
                return times
    except (ValueError, TypeError):
        pass
    raise InputError(
        f"the order column {name!r} must hold numbers, times, or dates such as 2015-02-04 17:51, "
        f"but starts with {column.values[0]!r:.60}: convert it, as pandas.to_datetime does"
    )
