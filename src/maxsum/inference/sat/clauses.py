"""A normalised layout as clauses, and literals whose truth has a cost."""

from typing import NamedTuple

import numpy as np

from maxsum.core.arrays import Floats, Ints
from maxsum.core.kernels.jit import inline, kernel
from maxsum.core.layout import Layout, n_labels, n_slots, pair_score

END = -1


class Formula(NamedTuple):
    literal: Ints  # for each label, the one that says it is taken
    words: Ints  # the clauses, each followed by END
    costly: Ints
    costs: Floats
    sizes: Ints  # the numbers of variables, of words and of costly literals


def as_formula(layout: Layout, has_costs: bool) -> Formula:
    literal, sizes = np.empty(len(layout.unary), np.int32), np.zeros(3, np.int64)
    formula = Formula(literal, np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0), sizes)
    # The first pass only counts.
    _write(layout, has_costs, formula)
    words, costly = np.empty(sizes[1], np.int32), np.empty(sizes[2], np.int32)
    formula = Formula(literal, words, costly, np.empty(sizes[2]), 0 * sizes)
    _write(layout, has_costs, formula)
    return formula


@inline
def _new(formula: Formula) -> int:
    formula.sizes[0] += 1
    return int(2 * formula.sizes[0] - 2)


@inline
def _put(formula: Formula, word: int) -> None:
    if len(formula.words):
        formula.words[formula.sizes[1]] = word
    formula.sizes[1] += 1


@inline
def _either(formula: Formula, first: int, second: int) -> None:
    _put(formula, first)
    _put(formula, second)
    _put(formula, END)


@inline
def _charge(formula: Formula, literal: int, cost: float) -> None:
    if len(formula.costs):
        formula.costly[formula.sizes[2]], formula.costs[formula.sizes[2]] = literal, cost
    formula.sizes[2] += 1


@inline
def _one_of(formula: Formula, literals: Ints) -> None:
    """Two labels share a variable. More have a ladder of variables for "one so far"."""
    if len(literals) == 2:
        literals[1] = _new(formula)
        literals[0] = literals[1] ^ 1
        return
    for a in range(len(literals)):
        literals[a] = _new(formula)
        _put(formula, literals[a])
    _put(formula, END)
    so_far = int(literals[0])
    for a in range(1, len(literals)):
        _either(formula, so_far ^ 1, literals[a] ^ 1)
        if a + 1 < len(literals):
            before, so_far = so_far, _new(formula)
            _either(formula, before ^ 1, so_far)
            _either(formula, literals[a] ^ 1, so_far)


@inline
def _write_row(layout: Layout, formula: Formula, arc: int, a: int, has_costs: bool) -> None:
    """A label implies one of the labels that it allows, or denies each that it forbids."""
    starts, ends, k = layout.label_start, layout.graph.ends, n_slots(layout, arc ^ 1)
    denied, others = (
        formula.literal[starts[ends[arc]] + a] ^ 1,
        formula.literal[starts[ends[arc ^ 1]] :],
    )
    n_forbidden = 0
    for b in range(k):
        score = pair_score(layout, arc, a, b)
        n_forbidden += score == -np.inf
        if has_costs and arc & 1 and -np.inf < score < 0:
            paid = _new(formula)
            _charge(formula, paid, -score)
            _put(formula, paid)
            _either(formula, denied, others[b] ^ 1)
    if k > 2 and 3 * n_forbidden >= k:
        _put(formula, denied)
        for b in range(k):
            if pair_score(layout, arc, a, b) > -np.inf:
                _put(formula, others[b])
        _put(formula, END)
    elif n_forbidden and (k > 2 or arc & 1 or n_slots(layout, arc) > 2):
        for b in range(k):
            if pair_score(layout, arc, a, b) == -np.inf:
                _either(formula, denied, others[b] ^ 1)


@kernel
def _write(layout: Layout, has_costs: bool, formula: Formula) -> None:
    starts = layout.label_start
    for v in range(len(starts) - 1):
        _one_of(formula, formula.literal[starts[v] : starts[v] + n_labels(layout, v)])
    for label in range(len(layout.unary)):
        if layout.unary[label] == -np.inf:
            _put(formula, formula.literal[label] ^ 1)
            _put(formula, END)
        elif has_costs and layout.unary[label] < 0:
            _charge(formula, formula.literal[label], -layout.unary[label])
    for arc in range(len(layout.graph.ends)):
        for a in range(n_slots(layout, arc)):
            _write_row(layout, formula, arc, a, has_costs)
