"""From a problem's checked factors back to the statements that users write."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from maxsum.core.arrays import Ints, ranges, read_only, split_at
from maxsum.core.errors import InputError
from maxsum.core.factors.assignment import Distinct
from maxsum.core.factors.base import Factor
from maxsum.core.factors.linear import Sum
from maxsum.core.factors.regular import Regular
from maxsum.core.factors.statements import AllDifferent, Automaton, Count, Linear, Table, _Statement
from maxsum.core.factors.tables import DenseTable, ListedTable


@dataclass(frozen=True, eq=False)
class CostFunction(_Statement):
    """A file's global cost function that no other statement can express."""

    _factor: Factor

    def _bound(self, nodes: Ints, counts: Ints, sign: float) -> Factor:
        if not np.array_equal(counts, self._factor.counts):
            raise InputError(f"its nodes must have {self._factor.counts.tolist()} labels")
        return replace(self._factor, nodes=nodes)


def restated(factor: Factor) -> Any:
    if factor.stated is not None:
        return factor.stated
    statement = _unnamed(factor)
    return statement if factor.name is None else replace(statement, name=factor.name)


def _unnamed(factor: Factor) -> Any:
    nodes = read_only(factor.nodes)
    if isinstance(factor, DenseTable) and len(nodes) <= 32:  # NumPy limits an array's axes
        return Table(nodes, read_only(factor.scores).reshape(factor.counts))
    if isinstance(factor, ListedTable):
        listed = zip(map(tuple, factor.tuples.tolist()), factor.scores.tolist(), strict=True)
        return Table(nodes, dict(listed), default=factor.default)
    if isinstance(factor, Distinct):
        return AllDifferent(
            nodes, except_label=factor.except_label, penalty=_finite(factor.penalty)
        )
    if isinstance(factor, Sum) and (factor.power == 1 or factor.penalty == np.inf):
        return _count_or_linear(factor)
    automaton = _automaton(factor) if isinstance(factor, Regular) else None
    return automaton or CostFunction(nodes, factor)


def _finite(penalty: float) -> float | None:
    return float(penalty) if penalty < np.inf else None


def _count_or_linear(factor: Sum) -> Count | Linear:
    nodes, penalty = read_only(factor.nodes), _finite(factor.penalty)
    low, high = (None if np.isinf(x) else int(x) for x in (factor.at_least, factor.at_most))
    if factor.is_count and low is not None:
        labels = ranges(0 * factor.counts, factor.counts)
        counted = sorted(set(labels[factor.terms == 1].tolist()))
        # A model may number one class differently at each node, which a `Count` cannot say.
        if np.array_equal(factor.terms, np.isin(labels, counted)):
            label = counted[0] if len(counted) == 1 else frozenset(counted)
            return Count(nodes, label, at_least=low, at_most=high, penalty=penalty)
    terms = split_at(read_only(factor.terms), factor.starts)
    low = factor.reach[0] if low is None and high is None else low
    return Linear(nodes, terms, at_least=low, at_most=high, penalty=penalty)


def _automaton(factor: Regular) -> Automaton | None:
    """`None` unless it is deterministic and has no weights."""
    arcs = factor.transitions[factor.transitions[:, 1] < factor.counts.max()]
    moves = {(source, label): target for source, label, target in arcs.tolist()}
    states, starts = np.unique(arcs[:, ::2]), np.flatnonzero(factor.first > -np.inf).tolist()
    if factor.has_weights or len(moves) < len(arcs) or len(starts) != 1 or starts[0] not in states:
        return None
    accept, penalty = states[factor.last[states] > -np.inf].tolist(), _finite(factor.penalty)
    return Automaton(
        read_only(factor.nodes), moves, start=starts[0], accept=accept, penalty=penalty
    )
