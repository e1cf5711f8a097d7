"""The sums and all-differents that are no resources, as sparse rows over the choices."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from maxsum.core.arrays import Flags, Floats, Ints, starts_of
from maxsum.core.factors.assignment import Distinct
from maxsum.core.factors.base import Factor
from maxsum.core.factors.linear import Sum
from maxsum.core.layout import Layout
from maxsum.core.system.metering import paced
from maxsum.inference.assignment.resources import Choices, limited_labels, nonzero_terms


class SideRows(NamedTuple):
    start: Ints  # choice i has the terms from start[i] to start[i + 1]
    row: Ints
    term: Floats
    low: Floats
    high: Floats
    power: Ints
    is_hard: Flags
    is_once: Flags  # whether it is a hard count of at most one
    price: Floats  # of a unit of violation; the penalty, if it is soft


def rows_of(layout: Layout, choices: Choices, factors: Sequence[Factor]) -> SideRows:
    """An all-different has a row for each label."""
    entries = [np.empty((3, 0), np.int64)]
    numbers: list[tuple[float, float, int, float]] = []
    for own in paced(factors, 1e4):
        if isinstance(own, Sum):
            places, terms = nonzero_terms(layout, own)
            entries.append(np.array([places, 0 * places + len(numbers), terms]))
            numbers.append((own.at_least, own.at_most, own.power, own.penalty))
        else:
            assert isinstance(own, Distinct)
            places, labels = limited_labels(layout, own)
            entries.append(np.array([places, len(numbers) + labels, np.ones_like(places)]))
            numbers += [(-np.inf, 1, 1, own.penalty)] * own.counts.max()
    table = np.hstack(entries)
    table = table[:, layout.unary[table[0]] > -np.inf]
    places, row, terms = table[:, np.argsort(table[0], kind="stable")]
    start = starts_of(np.bincount(choices.place.searchsorted(places), minlength=len(choices.place)))
    low, high, power, penalty = np.array(numbers, float).reshape(-1, 4).T.copy()
    is_hard = penalty == np.inf
    is_once = is_hard & (high == 1) & (np.bincount(row, terms != 1, len(low)) == 0)
    power, price = np.where(is_hard, 1, power).astype(np.int64), np.where(is_hard, 1.0, penalty)
    return SideRows(
        start, row.copy(), terms.astype(float), low, high, power, is_hard, is_once, price
    )
