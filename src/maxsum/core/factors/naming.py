"""Factors that speak of nodes and labels by name, as factors over positions.

Each bound factor keeps its statement in `stated`, since it cannot be read back from positions.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from maxsum.core.arrays import Ints, as_count, ranges, split_at, starts_of
from maxsum.core.errors import InputError
from maxsum.core.factors.assignment import Distinct
from maxsum.core.factors.base import Factor
from maxsum.core.factors.linear import Sum
from maxsum.core.factors.regular import Regular
from maxsum.core.factors.restating import restated
from maxsum.core.factors.statements import AllDifferent, Automaton, Count, Table, as_nodes
from maxsum.core.names import LabelLists, Naming, hint, is_name, shown

_SETS = set, frozenset, list, tuple, range, np.ndarray


def bound_by_name(naming: Naming, statement: Any, n_labels: Ints, sign: float) -> list[Factor]:
    """One factor, except for an `AllDifferent` over different lists: it is one for each name."""
    given, n = statement.nodes, len(n_labels)
    if isinstance(given, Iterable) and naming.node_names:
        given = [naming.node(node) for node in given]
    nodes = as_nodes(range(n) if given is None else given, n, naming.node_names)
    counts, lists = n_labels[nodes], naming.label_names
    names = [naming.node_name(v) for v in nodes.tolist()]
    statement = replace(statement, nodes=names)
    if isinstance(lists, LabelLists):
        scope = _NamedScope(naming, lists, nodes, counts)
        parts, stated = scope.bound(statement, sign)
    else:
        parts = [statement._bound(nodes, counts, sign)]
        stated = restated(parts[0])
    stated = replace(stated, nodes=names, name=statement.name)
    return [replace(part, stated=stated) for part in parts]


def stated_by_name(naming: Naming, table: Factor) -> Factor:
    """For a dense table that no user has stated."""
    names = [naming.node_name(v) for v in table.nodes.tolist()]
    return replace(table, stated=replace(restated(table), nodes=names))


class _NamedScope:
    """A factor's nodes, and the code of each of their labels in turn."""

    def __init__(self, naming: Naming, lists: LabelLists, nodes: Ints, counts: Ints) -> None:
        self.naming, self.lists, self.nodes, self.counts = naming, lists, nodes, counts
        self.codes, self.starts = lists.codes(nodes), starts_of(counts)
        self.positions = ranges(0 * counts, counts)
        self.longest = self.codes[self.starts[counts.argmax()] :][: counts.max()]
        # Whether a position means the same name at every node that has it.
        self.is_aligned = bool((self.codes == self.longest[self.positions]).all())

    def bound(self, statement: Any, sign: float) -> tuple[list[Factor], Any]:
        """The factors, and a statement that shares no container with the user's."""
        if isinstance(statement, Count):
            return self._count(statement)
        if isinstance(statement, AllDifferent):
            return self._all_different(statement), statement
        if isinstance(statement, Automaton):
            return self._automaton(statement)
        if isinstance(statement, Table) and isinstance(statement.scores, Mapping):
            return self._listed(statement, sign)
        factor = statement._bound(self.nodes, self.counts, sign)
        return [factor], restated(factor)

    def _code(self, label: Any) -> int:
        """A name need only be some node's in the problem, so one rule can serve many scopes."""
        if self.naming.is_label_name(label):
            if is_name(label) and label in self.lists.code_of:
                return self.lists.code_of[label]
            raise InputError(
                f"no label is named {shown(label)}{hint(label, self.lists.names, 'the labels')}"
            )
        if not self.is_aligned:
            raise InputError(
                f"its nodes have different lists of labels, so give a name, not {shown(label)}"
            )
        if (position := as_count(label, "a label")) >= len(self.longest):
            raise InputError(
                f"there is no label {position}: its nodes have 0 to {len(self.longest) - 1}"
            )
        return int(self.longest[position])

    def _count(self, statement: Count) -> tuple[list[Factor], Count]:
        is_set = isinstance(statement.label, _SETS)
        codes = [self._code(label) for label in (statement.label if is_set else [statement.label])]
        blank = replace(statement, label=0)._bound(self.nodes, self.counts, 1.0)
        assert isinstance(blank, Sum)
        factor = replace(blank, terms=np.isin(self.codes, codes).astype(np.int64))
        return [factor], replace(
            statement, label=frozenset(statement.label)
        ) if is_set else statement

    def _all_different(self, statement: AllDifferent) -> list[Factor]:
        excepted = -1 if statement.except_label is None else self._code(statement.except_label)
        whole = replace(statement, except_label=None)._bound(self.nodes, self.counts, 1.0)
        assert isinstance(whole, Distinct)
        if self.is_aligned:
            found = np.flatnonzero(self.longest == excepted).tolist()
            return [replace(whole, except_label=found[0] if found else None)]
        order = np.argsort(self.codes, kind="stable")
        member = np.arange(len(self.nodes)).repeat(self.counts)
        parts: list[Factor] = []
        for places in split_at(order, starts_of(np.unique(self.codes, return_counts=True)[1])):
            if len(places) > 1 and self.codes[places[0]] != excepted:
                nodes, counts = self.nodes[member[places]], self.counts[member[places]]
                terms = np.zeros(counts.sum(), np.int64)
                terms[starts_of(counts)[:-1] + self.positions[places]] = 1
                parts.append(Sum(nodes, counts, terms, -np.inf, 1, whole.penalty))
        # With no name to compete for, a factor that nothing breaks keeps the statement's place.
        return parts or [replace(whole, nodes=self.nodes[:1], counts=self.counts[:1])]

    def _automaton(self, statement: Automaton) -> tuple[list[Factor], Automaton]:
        given, accept = statement.transitions, statement.accept
        if isinstance(accept, Iterable) and not isinstance(accept, str):
            statement = replace(statement, accept=list(accept))
        coded = given
        if isinstance(given, Mapping) and all(_is_pair(key) for key in given):
            coded = {(state, self._code(label)): to for (state, label), to in given.items()}
            if len(coded) < len(given):
                raise InputError("a transition is listed twice, by name and by position")
        all_names = np.array([len(self.lists.names)])
        over_codes = replace(statement, transitions=coded)._bound(self.nodes, all_names, 1.0)
        assert isinstance(over_codes, Regular)
        return [self._over_positions(over_codes)], replace(statement, transitions=dict(given))

    def _over_positions(self, automaton: Regular) -> Regular:
        """Where the lists differ, each node gets its own copy of the states, and reads its own
        positions on the way to the next node's copy."""
        (source, reads, target), n_states = automaton.transitions.T, len(automaton.first)
        rows = [self.longest] if self.is_aligned else split_at(self.codes, self.starts)
        step = 0 if self.is_aligned else n_states
        # A last state that nothing reaches keeps the list of transitions from being empty.
        spare = n_states + step * len(rows)
        arcs = []
        for i, codes in enumerate(rows):
            kept, position = np.nonzero(reads[:, None] == codes)
            ends = source[kept] + i * step, target[kept] + (i + 1) * step
            arcs.append(np.column_stack([ends[0], position, ends[1]]))
        transitions = np.concatenate(arcs)
        if is_empty := not len(transitions):
            transitions = np.array([[spare, 0, spare]])
        first, last = np.full((2, spare + is_empty), -np.inf)
        first[:n_states], last[spare - n_states : spare] = automaton.first, automaton.last
        scores = np.zeros(len(transitions))
        return Regular(self.nodes, self.counts, first, last, transitions, scores, automaton.penalty)

    def _listed(self, statement: Table, sign: float) -> tuple[list[Factor], Table]:
        """A tuple with a name that its node lacks can never be taken, and is left out."""
        rows = [codes.tolist() for codes in split_at(self.codes, self.starts)]
        position_of = [{code: a for a, code in enumerate(row)} for row in rows]
        scores = {}
        for key, score in statement.scores.items():
            labels = key if isinstance(key, tuple) else (key,)
            if len(labels) != len(rows):
                raise InputError(f"the tuple {labels} needs a label for each of {len(rows)} nodes")
            positions = tuple(
                own.get(self._code(label)) if self.naming.is_label_name(label) else label
                for own, label in zip(position_of, labels, strict=True)
            )
            if positions in scores:
                raise InputError(f"the tuple {labels} is listed twice, by name and by position")
            if None not in positions or None in labels:
                scores[positions] = score
        factor = replace(statement, scores=scores)._bound(self.nodes, self.counts, sign)
        stated, names = restated(factor), self.lists.names
        by_name = {
            tuple(names[row[a]] for row, a in zip(rows, key, strict=True)): score
            for key, score in stated.scores.items()
        }
        return [factor], replace(stated, scores=by_name)


def _is_pair(key: Any) -> bool:
    return isinstance(key, tuple) and len(key) == 2
