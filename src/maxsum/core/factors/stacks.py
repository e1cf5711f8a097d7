"""All of a problem's factors at once: their scores under a labelling, and their extents.

A call for each factor takes seconds on 100,000 of them, and a solve needs these figures even when
its time is up. So the factors of each kind are laid end to end.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from maxsum.core.arrays import Flags, Floats, Ints, starts_of
from maxsum.core.factors.assignment import Distinct
from maxsum.core.factors.base import Factor
from maxsum.core.factors.bulk import split_bulk
from maxsum.core.factors.linear import Sum
from maxsum.core.factors.listing import Tables
from maxsum.core.factors.regular import Regular
from maxsum.core.factors.runs import Automata, best_runs
from maxsum.core.factors.tables import DenseTable, ListedTable, as_tables
from maxsum.core.system.caching import cached_property

# Fewer factors of a kind, or fewer nodes under automata, are quicker one by one.
_FEWEST = 16
# A labelling is often scored when it is found and again when it is offered.
_WORTH_KEEPING = 2e7


class Extents(NamedTuple):
    """`Factor.extent` and `Factor.is_whole`, for each factor."""

    lowest: Floats
    tops: Floats
    is_whole: Flags


class Stacks:
    def __init__(self, factors: Sequence[Factor]) -> None:
        self._count, (tables, others) = len(factors), split_bulk(factors)
        self._stacks: list[tuple[Ints, Any]] = []
        self._last: tuple[Ints | None, Floats] = None, np.empty(0)
        self.n_nodes = sum(map(len, map(attrgetter("nodes"), others)))  # with repeats
        if tables is not None:
            self.n_nodes += len(tables.scope)
            for stack_of, has in (
                (_DenseTables, ~tables.is_sparse),
                (_ListedTables, tables.is_sparse),
            ):
                if len(chosen := np.flatnonzero(has)):
                    self._stacks.append((chosen, stack_of(tables.only(chosen))))
        kinds = defaultdict(list)
        for i, factor in enumerate(others):
            kinds[type(factor)].append(i)
        for kind, numbers in kinds.items():
            own = [others[i] for i in numbers]
            size = sum(len(one.nodes) for one in own[:_FEWEST]) if kind is Regular else len(own)
            stack = _STACKS[kind](own) if size >= _FEWEST else _OneByOne(own)
            self._stacks.append((np.array(numbers) + self._count - len(others), stack))

    def entries(self, labels: Ints) -> Floats:
        last_labels, entries = self._last
        if last_labels is not None and np.array_equal(labels, last_labels):
            return entries.copy()
        entries = np.empty(self._count)
        for numbers, stack in self._stacks:
            entries[numbers] = stack.entries(labels)
        if self.work > _WORTH_KEEPING:
            self._last = labels.copy(), entries.copy()
        return entries

    @cached_property
    def work(self) -> float:
        """Of `entries`."""
        return sum(stack.work for _, stack in self._stacks)

    @cached_property
    def extents(self) -> Extents:
        columns = np.empty((3, self._count))
        for numbers, stack in self._stacks:
            columns[:, numbers] = stack.extents()
        return Extents(columns[0], columns[1], columns[2] > 0)


class _OneByOne:
    def __init__(self, factors: Sequence[Any]) -> None:
        self.factors = factors

    def entries(self, labels: Ints) -> Any:
        return [factor.score(labels[factor.nodes]) for factor in self.factors]

    @property
    def work(self) -> float:
        listed = sum(own.tuples.size for own in self.factors if isinstance(own, ListedTable))
        return listed + sum(1e4 + 50 * len(own.nodes) for own in self.factors)

    def extents(self) -> Any:
        return np.array([(*own.extent, own.is_whole) for own in self.factors]).T


class _EndToEnd(_OneByOne):
    def __init__(self, factors: Sequence[Any]) -> None:
        self.factors = factors
        (self.nodes, self.start), self.counts = self._pieces("nodes"), self._pieces("counts")[0]
        self.arity = np.diff(self.start)

    def _numbers(self, name: str) -> Floats:
        return np.fromiter(map(attrgetter(name), self.factors), float, len(self.factors))

    def _pieces(self, name: str) -> tuple[Any, Ints]:
        """An array of each factor's, end to end, and where each one starts."""
        pieces = [*map(attrgetter(name), self.factors)]
        return np.concatenate(pieces), starts_of([*map(len, pieces)])

    @property
    def work(self) -> float:
        return 3e4 + 20 * len(self.nodes)


def _extents_of(scores: Floats, start: Ints) -> Any:
    tops = np.maximum.reduceat(scores, start[:-1])
    lowest = np.minimum.reduceat(np.where(scores > -np.inf, scores, np.inf), start[:-1])
    is_whole = np.logical_and.reduceat(scores == np.floor(scores), start[:-1])
    return np.array([*np.where(tops > -np.inf, [lowest, tops], 0.0), is_whole])


class _DenseTables:
    def __init__(self, tables: Tables) -> None:
        self.tables, self.arity = tables, tables.arity
        self.counts, self.work = tables.counts[tables.scope], 3e4 + 20 * len(tables.scope)

    def entries(self, labels: Ints) -> Any:
        tables, places = self.tables, np.zeros(len(self.arity), np.int64)
        for i in range(self.arity.max()):
            slots = tables.scope_start[:-1][has := self.arity > i] + i
            places[has] = places[has] * self.counts[slots] + labels[tables.scope[slots]]
        return tables.pool[tables.table_start[tables.table] + places]

    def extents(self) -> Any:
        return _extents_of(self.tables.pool, self.tables.table_start)[:, self.tables.table]


class _ListedTables:
    """A tuple is found by binary search among those of its arity. A shared table is held once."""

    def __init__(self, tables: Tables) -> None:
        listed = [tables.sparse[t] for t in range(len(tables.sparse))]
        defaults, tuples, scores = zip(*listed, strict=True)
        self.tables, self.defaults, self.scores = tables, np.array(defaults), np.concatenate(scores)
        self.first_row, cells = starts_of([*map(len, scores)]), np.concatenate(tuples, axis=None)
        owner, arity = np.arange(len(scores)).repeat(np.diff(self.first_row)), tables.arity
        widths = arity[tables.users][owner]
        cell_start, self.groups = starts_of(widths), []
        for width in np.unique(widths):
            factors, rows = np.flatnonzero(arity == width), np.flatnonzero(widths == width)
            nodes = tables.scope[tables.scope_start[factors, None] + np.arange(width)]
            keys = _keys(owner[rows], cells[cell_start[rows, None] + np.arange(width)])
            self.groups.append((factors, nodes, keys, self.scores[rows]))
        self.work = 3e4 * max(len(self.groups), 1) + 30 * len(tables.scope)

    def entries(self, labels: Ints) -> Any:
        entries = self.defaults[self.tables.table]
        for factors, nodes, keys, scores in self.groups:
            wanted = _keys(self.tables.table[factors], labels[nodes])
            rows = keys[:-1].searchsorted(wanted)
            is_listed = keys[rows] == wanted
            entries[factors[is_listed]] = scores[rows[is_listed]]
        return entries

    def extents(self) -> Any:
        tables = self.tables
        with np.errstate(over="ignore"):
            counts = tables.counts[tables.scope].astype(float)
            n_tuples = np.multiply.reduceat(counts, tables.scope_start[:-1])[tables.users]
        defaults = np.where(n_tuples > np.diff(self.first_row), self.defaults, -np.inf)
        scores = np.insert(self.scores, self.first_row[1:], defaults)
        return _extents_of(scores, self.first_row + np.arange(len(self.first_row)))[:, tables.table]


def _keys(tables: Ints, tuples: Ints) -> Any:
    """A string for each row, big-endian so that the strings sort as (table, tuple) does."""
    rows = np.empty((len(tables), 1 + tuples.shape[1]), ">u4")
    rows[:, 0], rows[:, 1:] = tables, tuples
    return rows.view(f"S{4 * rows.shape[1]}")[:, 0]


class _Penalised(_EndToEnd):
    def __init__(self, factors: Sequence[Any]) -> None:
        super().__init__(factors)
        self.penalty = self._numbers("penalty")

    def _paid(self, units: Any) -> Floats:
        paid: Floats = 0.0 - np.where(units > 0, self.penalty, 0.0) * units
        return paid

    def _extents(self, most_units: Any) -> Any:
        lowest = self._paid(np.where(self.penalty < np.inf, most_units, 0))
        return lowest, np.zeros(len(lowest)), self.penalty == np.floor(self.penalty)


class _Distincts(_Penalised):
    def __init__(self, factors: Sequence[Any]) -> None:
        super().__init__(factors)
        excepted = [-1 if own.except_label is None else own.except_label for own in factors]
        self.excepted = np.repeat(excepted, self.arity)

    def entries(self, labels: Ints) -> Any:
        k, n, taken = self.counts.max(), len(self.factors), labels[self.nodes]
        keys = np.sort((np.arange(n).repeat(self.arity) * k + taken)[taken != self.excepted])
        return self._paid(np.bincount(keys[1:][keys[1:] == keys[:-1]] // k, minlength=n))

    def extents(self) -> Any:
        return self._extents(self.arity - 1)


class _LinearSums(_Penalised):
    def __init__(self, factors: Sequence[Any]) -> None:
        super().__init__(factors)
        self.terms, self.first_term = self._pieces("terms")[0], starts_of(self.counts)[:-1]
        self.low, self.high, self.power = map(self._numbers, ("at_least", "at_most", "power"))

    def _units(self, terms: Ints) -> Any:
        totals = np.add.reduceat(terms, self.start[:-1])
        distance = np.maximum(self.low - totals, totals - self.high).clip(min=0)
        return np.where(self.power == 2, distance, 1) * np.where(self.power, distance, distance > 0)

    def entries(self, labels: Ints) -> Any:
        return self._paid(self._units(self.terms[self.first_term + labels[self.nodes]]))

    def extents(self) -> Any:
        ends = (f.reduceat(self.terms, self.first_term) for f in (np.minimum, np.maximum))
        return self._extents(np.maximum(*map(self._units, ends)))


class _Regulars(_Penalised):
    def __init__(self, factors: Sequence[Any]) -> None:
        super().__init__(factors)
        (first, state_start), last = self._pieces("first"), self._pieces("last")[0]
        (arcs, self.arc_start), scores = self._pieces("transitions"), self._pieces("scores")[0]
        shift = state_start[:-1].repeat(np.diff(self.arc_start))
        order = np.argsort(source := arcs[:, 0] + shift, kind="stable")
        leaving = starts_of(np.bincount(source, minlength=len(first)))
        self.scores, self.automata = (
            scores,
            Automata(
                *(self.start, self.nodes, self.counts, self.penalty, state_start, first, last),
                *(leaving, arcs[order, 1], (arcs[:, 2] + shift)[order], scores[order]),
            ),
        )

    def entries(self, labels: Ints) -> Any:
        return best_runs(self.automata, labels)

    @property
    def work(self) -> float:
        """A hard automaton is nearly always in one state at a time, and a soft one in all."""
        n_states = np.where(self.penalty < np.inf, 1, np.diff(self.automata.state_start))
        return 2e4 + float(self.arity @ (10 + 6 * np.diff(self.arc_start) / n_states))

    def extents(self) -> Any:
        automata, extents = self.automata, np.array(self._extents(self.arity))
        ends = np.array([automata.first, automata.last])
        states, arcs = np.flatnonzero(((ends != 0) & (ends > -np.inf)).any(axis=0)), self.scores
        weighted = np.union1d(
            automata.state_start.searchsorted(states, "right") - 1,
            self.arc_start.searchsorted(np.flatnonzero(arcs), "right") - 1,
        )
        if len(weighted):
            extents[:, weighted] = _OneByOne([self.factors[i] for i in weighted]).extents()
        return extents


_STACKS: dict[type, Callable[[Sequence[Factor]], Any]] = {
    DenseTable: lambda factors: _DenseTables(as_tables(factors)),
    ListedTable: lambda factors: _ListedTables(as_tables(factors)),
    Distinct: _Distincts,
    Sum: _LinearSums,
    Regular: _Regulars,
}
