"""Which node and candidate each row is about, which rows are chosen, and which form pairs."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from maxsum.core.arrays import Ints, first_true, ranges, starts_of
from maxsum.core.errors import InputError
from maxsum.learning.features.sequences import key_column
from maxsum.learning.features.table import TableColumn, read_labels_of_rows

UNKNOWN_ROW = -1
SUFFIXES = "_x", "_y"


class Keys(NamedTuple):
    """The names of the columns that say what a row is about. It is stored as JSON."""

    groups: list[Any]
    node: Any
    candidate: Any

    @property
    def names(self) -> list[Any]:
        return [*self.groups, self.node, self.candidate]


class CandidateRows:
    """Nodes and candidates are numbered by their values, so the order of the rows changes nothing.

    Attributes:
        node, candidate: The number of each row's.
        order: The rows by their nodes, and then by their candidates.
    """

    def __init__(self, columns: Mapping[Any, TableColumn], keys: Keys) -> None:
        if not columns or not len(next(iter(columns.values())).values):
            raise InputError("X must have at least one row and one column")
        roles = [*["group"] * len(keys.groups), "node", "candidate"]
        self.keys, self._values = (
            keys,
            [_values(key_column(columns, *own)) for own in zip(keys.names, roles, strict=True)],
        )
        *groups, nodes, candidates = (_numbers(own) for own in self._values)
        self.node, self.candidate = (_joint_numbers([*groups, own]) for own in (nodes, candidates))
        self.order = np.lexsort((self.candidate, self.node))
        is_same = (np.diff(self.node[self.order]) == 0) & (np.diff(self.candidate[self.order]) == 0)
        if (i := first_true(is_same)) is not None:
            first, second = sorted(self.order[i : i + 2])
            raise InputError(
                f"rows {first} and {second} are both about {self.describe(first)} and "
                f"{self.describe(first, -1)}: drop one, or name the column that parts them as group"
            )

    def describe(self, row: int, key: int = -2) -> str:
        """A row's node, or with -1 its candidate."""
        return f"{self.keys.names[key]} {self._values[key][row]!r}"

    def labels(self, y: Any, capacity: int | None) -> Ints:
        """1, 0 or `UNKNOWN_ROW`. The other rows of a node that has a 1 become 0."""
        given = read_labels_of_rows(y, len(self.node))
        if strangers := [(row, x) for row, x in enumerate(given) if x not in (0, 1, None)]:
            raise InputError(
                "y must be 1, 0 or missing, but row {} has {!r:.60}".format(*strangers[0])
            )
        labels = np.array([UNKNOWN_ROW if x is None else x for x in given], np.int64)
        n_chosen = np.bincount(self.node, labels == 1)[self.node]
        if (row := first_true(n_chosen > 1)) is not None:
            raise InputError(f"y chooses {n_chosen[row]:.0f} candidates for {self.describe(row)}")
        n_served = np.bincount(self.candidate, labels == 1)[self.candidate]
        if capacity and (row := first_true(n_served > capacity)) is not None:
            raise InputError(
                f"y chooses {self.describe(row, -1)} for {n_served[row]:.0f} nodes, but capacity "
                f"is {capacity}: raise it, or use None for no limit"
            )
        labels[(n_chosen > 0) & (labels != 1)] = 0
        return labels

    def learnable(self, labels: Ints, is_optional: bool) -> Ints:
        """`order`, less the nodes that must choose but whose true candidate is not listed."""
        has_choice = is_optional | (np.bincount(self.node, labels != 0) > 0)
        return self.order[has_choice[self.node[self.order]]]

    def pairs(self, columns: Mapping[Any, TableColumn]) -> tuple[Ints, Ints]:
        """Those rows of a table of pairs that name two of these rows, of different nodes, and
        those two rows. A key that both share may stand once, without a suffix."""
        places = {key: row for row, key in enumerate(zip(*self._values, strict=True))}
        ends = []
        for suffix in SUFFIXES:
            names = [own if own in columns else f"{own}{suffix}" for own in self.keys.names]
            if missing := [name for name in names if name not in columns]:
                raise InputError(f"pairs lacks the column {missing[0]!r}")
            keys = zip(*(_values(columns[name]) for name in names), strict=True)
            ends.append([places.get(key, -1) for key in keys])
        rows = np.array(ends, np.int64).T
        is_found = (rows >= 0).all(axis=1)
        if len(rows) and not is_found.any():
            raise InputError("no row of pairs names two rows of X: check the types of their keys")
        kept = np.flatnonzero(is_found & (self.node[rows[:, 0]] != self.node[rows[:, 1]]))
        return kept, rows[kept]

    def siblings(self, rows: Ints) -> Ints:
        """Each two of these rows that have the same candidate."""
        rows = rows[np.lexsort((self.node[rows], self.candidate[rows]))]
        n_later = (
            starts_of(np.bincount(own := self.candidate[rows]))[own + 1] - np.arange(len(rows)) - 1
        )
        return np.column_stack(
            [rows.repeat(n_later), rows[ranges(np.arange(len(rows)) + 1, n_later)]]
        )


def _values(column: TableColumn) -> list[Any]:
    if column.exact is not None or not column.is_numeric:
        return list(column.values if column.exact is None else column.exact.tolist())
    return [int(x) if x.is_integer() else x for x in column.values.tolist()]


def _numbers(values: list[Any]) -> Ints:
    ordered = sorted(
        set(values),
        key=lambda x: (True, 0, repr(x)) if not isinstance(x, int | float) else (False, x, ""),
    )
    places = {value: i for i, value in enumerate(ordered)}
    return np.fromiter(map(places.__getitem__, values), np.int64, len(values))


def _joint_numbers(columns: list[Ints]) -> Ints:
    numbers = columns[0]
    for own in columns[1:]:
        numbers = np.unique(numbers * (own.max() + 1) + own, return_inverse=True)[1]
    return numbers
