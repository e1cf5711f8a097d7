"""The rows and columns for each kind of factor. Their number follows the factor's description."""

from collections.abc import Sequence
from functools import singledispatch
from itertools import compress
from typing import Any

import numpy as np

from maxsum.core.arrays import Floats, Ints, ranges, starts_of
from maxsum.core.factors.assignment import Distinct
from maxsum.core.factors.auxiliary import tuples_at
from maxsum.core.factors.base import Factor
from maxsum.core.factors.linear import Sum
from maxsum.core.factors.regular import Regular
from maxsum.core.factors.tables import DenseTable, ListedTable
from maxsum.core.factors.trellis import ANY_LABEL
from maxsum.core.system.metering import paced, spend
from maxsum.inference.lp.program import Program
from maxsum.inference.lp.sums import add_sums


def add_factors(factors: Sequence[Factor], program: Program, may_share_rows: bool = False) -> Ints:
    """Returns the factor of each new row. Two sums with the same terms may be let share one."""
    program.has_factors |= bool(factors)
    is_sum = np.array([type(factor) is Sum for factor in factors], bool)
    sums: list[Any] = [*compress(factors, is_sum.tolist())]
    owners = [np.flatnonzero(is_sum)[add_sums(sums, program, may_share_rows) if sums else []]]
    for i in np.flatnonzero(~is_sum).tolist():
        before = program.n_rows
        spend(1e5 + 50.0 * least_entries(factors[i]), at_once=True)
        _add_factor(factors[i], program)
        owners.append(np.full(program.n_rows - before, i))
    return np.concatenate(owners)


@singledispatch
def _add_factor(factor: Factor, program: Program) -> None:
    """Its scores are counted from the top of its extent."""
    raise NotImplementedError(type(factor))


def least_entries(factor: Factor) -> int:
    """What it adds at least, which is known before it is written out."""
    if isinstance(factor, DenseTable | ListedTable):
        return int(np.count_nonzero(factor.scores > -np.inf)) * len(factor.nodes)
    if isinstance(factor, Regular):
        return len(factor.scores) * len(factor.nodes)
    return 0


def _labels(factor: Factor, program: Program) -> Ints:
    return ranges(program.label_start[factor.nodes], factor.counts)


def _add_tuples(factor: Factor, program: Program, tuples: Ints, scores: Floats) -> Ints:
    """A column for each tuple, which needs each of its labels."""
    columns, labels = program.add_columns(scores), _labels(factor, program)
    rows = program.add_rows(len(labels), -np.inf, 0)
    program.add_entries(rows, labels, -1)
    program.add_entries(rows[starts_of(factor.counts)[:-1] + tuples], columns[:, None], 1)
    return columns


@_add_factor.register
def _(factor: DenseTable, program: Program) -> None:
    places = np.flatnonzero(factor.scores > -np.inf)
    tuples, scores = tuples_at(places, factor.counts.tolist()), factor.scores[places]
    columns = _add_tuples(factor, program, tuples, scores - factor.extent[1])
    program.add_entries(program.add_rows(1, 1, 1), columns, 1)


@_add_factor.register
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


@_add_factor.register
def _(factor: Distinct, program: Program) -> None:
    most = np.where(factor.is_limited, 1, len(factor.nodes))
    rows, firsts = program.add_rows(len(most), 0, most), np.zeros_like(factor.counts)
    program.add_entries(rows[ranges(firsts, factor.counts)], _labels(factor, program), 1)
    if factor.penalty < np.inf:
        repeats = program.add_columns(np.full(len(rows), -factor.penalty), len(factor.nodes))
        program.add_entries(rows, repeats, -1)


@_add_factor.register
def _(factor: Regular, program: Program) -> None:
    """One unit flows through the trellis. Each layer's best arc is moved to 0 by the best scores
    that can follow, so that no column scores more than 0."""
    ahead, states = np.zeros(1), program.add_rows(1, -1, -1)
    for i, layer in paced(reversed(list(enumerate(factor.layers))), 1.5e5):
        spend(100.0 * len(layer.source))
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
