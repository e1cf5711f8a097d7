"""The rows and columns for counts and linear constraints, all of them at once."""

from typing import Any

import numpy as np

from maxsum.core.arrays import Floats, Ints, pieces, ranges, starts_of
from maxsum.core.factors.linear import Sum
from maxsum.core.system.metering import spend
from maxsum.inference.lp.program import Program

# With larger numbers in a row, HiGHS's tolerances make it prove what is false.
_LARGEST_TERM, _LARGEST_ROOT = 1 << 20, 1 << 9
_FURTHEST = 4096


def add_sums(sums: list[Sum], program: Program, may_share_rows: bool) -> Ints:
    """Returns the sum of each new row.

    Large terms are counted in a coarser unit, and rounded so that no tuple scores less.
    """
    spend(2e5 + 3e3 * len(sums), at_once=True)
    nodes, counts, terms = (
        np.concatenate([getattr(own, name) for own in sums])
        for name in ("nodes", "counts", "terms")
    )
    spend(100.0 * len(terms), at_once=True)
    facts = [(own.at_least, own.at_most, own.penalty, own.power, len(own.nodes)) for own in sums]
    low, high, penalty, power, arity = np.array(facts).T
    node_start, first_term = starts_of(arity.astype(np.int64)), starts_of(counts)
    start, labels = first_term[node_start], ranges(program.label_start[nodes], counts)

    # Each node takes one label, so its lowest term can move into the limits.
    lowest = np.minimum.reduceat(terms, first_term[:-1])
    terms = terms - lowest.repeat(counts)
    least = np.add.reduceat(lowest, node_start[:-1])
    span = np.add.reduceat(np.maximum.reduceat(terms, first_term[:-1]), node_start[:-1])
    divisor = np.gcd.reduceat(terms, start[:-1]).clip(min=1)
    largest = np.where(power == 2, span, np.maximum.reduceat(terms, start[:-1])) // divisor
    coarseness = (-(-largest // np.where(power == 2, _LARGEST_ROOT, _LARGEST_TERM))).clip(min=1)

    # A side is one limit that can be broken. A lower one is an upper one on minus the sum.
    limits = np.column_stack([high - least, least - low])
    own, is_lower = np.nonzero(np.column_stack([span, 0 * span]) > limits)
    sign, unit, is_soft = 1 - 2 * is_lower, (divisor * coarseness)[own], penalty[own] < np.inf
    limit, reach = limits[own, is_lower].astype(np.int64), sign * span[own]
    limit = np.where(is_soft, -(-limit // unit), limit // unit)
    # A limit beyond every sum would only be a large number.
    limit = np.maximum(limit, np.minimum(reach, 0) // unit - arity[own] - _FURTHEST)

    side_start, places = pieces(start, own)
    sizes = np.diff(side_start)
    values = sign.repeat(sizes) * (sign.repeat(sizes) * terms[places] // unit.repeat(sizes))
    keys = [
        (sums[i].nodes.tobytes(), sums[i].terms.tobytes()) if may_share_rows else i
        for i in own.tolist()
    ]
    is_plain = (coarseness[own] == 1) & ((power[own] == 1) | ~is_soft)
    leader = _leaders(keys, is_plain.tolist(), is_lower.tolist(), (sign * limit).tolist())
    leads = leader == np.arange(len(own))
    row_of, bounds = (leads.cumsum() - 1)[leader], np.outer([1, -1], np.full(leads.sum(), np.inf))
    bounds[is_lower, row_of] = sign * limit
    rows = program.add_rows(len(bounds[0]), bounds[1], bounds[0])[row_of]
    kept = leads.repeat(sizes)
    program.add_entries(rows.repeat(sizes)[kept], labels[places[kept]], values[kept])

    most = np.maximum(np.maximum(reach, 0) // unit - limit, 1)
    scores = -penalty[own] * unit.astype(float) ** power[own]
    soft = (column[is_soft] for column in (rows, sign, power[own], scores, most))
    return np.append(own[leads], own[is_soft][_add_excesses(program, *soft)])


def _leaders(keys: list[Any], is_plain: list[bool], is_lower: list[int], limits: Any) -> Ints:
    """For each side, the one whose row it uses. A lower and an upper limit that leave room between
    them can share one, since no sum breaks both."""
    leader, waiting = list(range(len(keys))), dict[Any, int]()
    for side, key in enumerate(keys):
        if is_plain[side]:
            other = waiting.pop((key, 1 - is_lower[side]), None)
            if other is not None and (limits[other] - limits[side]) * (2 * is_lower[side] - 1) >= 0:
                leader[side] = other
            else:
                waiting[key, is_lower[side]] = side
    return np.array(leader, np.int64)


def _add_excesses(
    program: Program, rows: Ints, sign: Ints, power: Floats, scores: Floats, most: Floats
) -> Ints:
    """Let each row go up to `most` over its limit, at the penalty. A square is held up by its
    chords, in further rows. Returns the place in `rows` that each of those serves."""
    is_flat, squared = power == 0, np.flatnonzero(power == 2)
    excess = program.add_columns(scores * (power < 2), np.where(is_flat, 1, most), is_flat)
    program.add_entries(rows, excess, -sign * np.where(is_flat, most, 1))
    counts = most[squared].astype(np.int64)
    ends = ranges(np.ones_like(counts), counts)
    chords = program.add_rows(len(ends), -np.inf, ends * (ends - 1))
    program.add_entries(chords, excess[squared].repeat(counts), 2 * ends - 1)
    program.add_entries(chords, program.add_columns(scores[squared], counts**2).repeat(counts), -1)
    return squared.repeat(counts)
