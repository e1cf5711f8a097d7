"""The rows and columns for each kind of factor. Their number follows the factor's description."""

from functools import singledispatch

import numpy as np

from maxsum.core.arrays import Floats, Ints, ranges, starts_of
from maxsum.core.auxiliary import tuples_at
from maxsum.core.higher_order.assignment import Distinct
from maxsum.core.higher_order.base import Factor
from maxsum.core.higher_order.linear import Sum
from maxsum.core.higher_order.regular import Regular
from maxsum.core.higher_order.tables import DenseTable, ListedTable
from maxsum.core.higher_order.trellis import ANY_LABEL
from maxsum.inference.milp.program import Program

# With fewer chords than distances, a square is underestimated, which still gives a bound.
_MOST_CHORDS = 2000


@singledispatch
def add_factor(factor: Factor, program: Program) -> None:
    """Its scores are counted from the top of its extent."""
    raise NotImplementedError(type(factor))


def _labels(factor: Factor, program: Program) -> Ints:
    return ranges(program.label_start[factor.nodes], factor.counts)


def _add_tuples(factor: Factor, program: Program, tuples: Ints, scores: Floats) -> Ints:
    """A column for each tuple, which needs each of its labels."""
    columns, labels = program.add_columns(scores), _labels(factor, program)
    rows = program.add_rows(len(labels), -np.inf, 0)
    program.add_entries(rows, labels, -1)
    program.add_entries(rows[starts_of(factor.counts)[:-1] + tuples], columns[:, None], 1)
    return columns


@add_factor.register
def _(factor: DenseTable, program: Program) -> None:
    places = np.flatnonzero(factor.scores > -np.inf)
    tuples, scores = tuples_at(places, factor.counts.tolist()), factor.scores[places]
    columns = _add_tuples(factor, program, tuples, scores - factor.extent[1])
    program.add_entries(program.add_rows(1, 1, 1), columns, 1)


@add_factor.register
def _(factor: ListedTable, program: Program) -> None:
    (_, top), is_allowed = factor.extent, factor.scores > -np.inf
    columns = _add_tuples(
        factor, program, factor.tuples[is_allowed], factor.scores[is_allowed] - top
    )
    default = factor.default - top if factor.default <= top else -np.inf
    other = program.add_columns(np.array([default]))
    program.add_entries(program.add_rows(1, 1, 1), np.append(columns, other), 1)
    # The default is no way out of a listed tuple that scores less.
    worse = factor.tuples[factor.scores < factor.default]
    rows = program.add_rows(len(worse), -np.inf, len(factor.nodes))
    program.add_entries(rows[:, None], program.label_start[factor.nodes] + worse, 1)
    program.add_entries(rows, other, 1)


@add_factor.register
def _(factor: Sum, program: Program) -> None:
    # Each node takes one label, so its lowest term can move into the limits.
    lowest = np.minimum.reduceat(factor.terms, factor.starts[:-1])
    row = program.add_rows(1, factor.at_least - lowest.sum(), factor.at_most - lowest.sum())
    program.add_entries(row, _labels(factor, program), factor.terms - lowest.repeat(factor.counts))
    if factor.penalty == np.inf:
        return
    furthest = max(map(factor.distance, factor.reach))
    scores = np.full(2, -factor.penalty if factor.power < 2 else 0.0)
    if factor.power == 0:
        slack = program.add_columns(scores, is_integer=True)
        program.add_entries(row, slack, [furthest, -furthest])
        return
    program.add_entries(row, slack := program.add_columns(scores, furthest), [1, -1])
    if factor.power == 2:
        ends = np.unique(np.linspace(1, max(furthest, 1), _MOST_CHORDS).round())
        chords = program.add_rows(len(ends), -np.inf, ends * (ends - 1))
        program.add_entries(chords[:, None], slack, 2 * ends[:, None] - 1)
        program.add_entries(chords, program.add_columns(scores[:1] - factor.penalty, np.inf), -1)


@add_factor.register
def _(factor: Distinct, program: Program) -> None:
    rows, firsts = program.add_rows(factor.counts.max(), 0, 1), np.zeros_like(factor.counts)
    program.add_entries(rows[ranges(firsts, factor.counts)], _labels(factor, program), 1)
    if factor.penalty < np.inf:
        repeats = program.add_columns(np.full(len(rows), -factor.penalty), len(factor.nodes))
        program.add_entries(rows, repeats, -1)


@add_factor.register
def _(factor: Regular, program: Program) -> None:
    """One unit flows through the trellis. Each layer's best arc is moved to 0 by the best scores
    that can follow, so that no column scores more than 0."""
    ahead, states = np.zeros(1), program.add_rows(1, -1, -1)
    for i, layer in reversed(list(enumerate(factor.layers))):
        through = layer.scores + ahead[layer.target]
        ahead = np.full(layer.source.max(initial=0) + 1, -np.inf)
        np.maximum.at(ahead, layer.source, through)
        arcs = program.add_columns(through - ahead[layer.source])
        program.add_entries(states[layer.target], arcs, -1)
        states = program.add_rows(len(ahead), i == 0, i == 0)
        program.add_entries(states[layer.source], arcs, 1)
        labels = program.label_start[factor.nodes[i]] + np.arange(factor.counts[i])
        rows, is_read = program.add_rows(len(labels), -np.inf, 0), layer.reads != ANY_LABEL
        program.add_entries(rows, labels, -1)
        program.add_entries(rows[layer.reads[is_read]], arcs[is_read], 1)
