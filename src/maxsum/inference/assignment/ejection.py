"""Simulated annealing over ejection chains, which keep every resource within its limits.

A node takes another choice. If that resource is full, one of its nodes moves on, and so forth. A
swap is a chain of two. Other sums may be broken at a price, which rises while a hard one is.
"""

from typing import NamedTuple

import numpy as np

from maxsum.core.arrays import Flags, Floats, Ints
from maxsum.core.kernels.jit import inline, kernel
from maxsum.core.kernels.random import uniform
from maxsum.inference.assignment.pairs import Pairs, add_pairs, pair_entry
from maxsum.inference.assignment.resources import Choices, Holders, Resources, reassign

LONGEST_CHAIN = 8
# The chance that a chain goes on where it could end, and that one move gets a second beside it.
_GOING_ON, _PAIRING = 0.15, 0.5
_RISE, _FALL = 1.1, 0.97


class Rows(NamedTuple):
    """The sums that are not resources."""

    start: Ints  # choice i has the terms from start[i] to start[i + 1]
    row: Ints
    term: Floats
    low: Floats
    high: Floats
    power: Ints
    is_hard: Flags
    price: Floats  # of a unit of violation; the penalty, if it is soft


class Walk(NamedTuple):
    holders: Holders
    field: Floats  # each choice's score beside the other nodes' choices
    totals: Floats  # of the rows
    best: Ints
    values: Floats  # (3,) of the present choices and of the best; and how many hard rows are broken
    chain: Ints  # (LONGEST_CHAIN,) the new choices
    changes: Floats  # a sample of what chains would change the score by
    seed: Ints


@inline
def _draw(seed: Ints, first: int, count: int) -> int:
    return first + int(uniform(seed) * count)


@inline
def _other_choice(choices: Choices, walk: Walk, v: int) -> int:
    """The better of two draws, for a node that has several choices."""
    first, count = choices.start[v], choices.start[v + 1] - choices.start[v] - 1
    one, two = _draw(walk.seed, first, count), _draw(walk.seed, first, count)
    one, two = one + int(one >= walk.holders.chosen[v]), two + int(two >= walk.holders.chosen[v])
    return one if walk.field[one] >= walk.field[two] else two


@inline
def _build(choices: Choices, resources: Resources, walk: Walk, v: int, pairs_up: bool) -> int:
    """Fill in `chain`. Returns its length, which is negative if it found no end."""
    holders, used, chain = walk.holders, resources.used, walk.chain
    source, load = used[holders.chosen[v]], holders.load
    may_leave = load[source] > resources.low[source]
    chain[0] = _other_choice(choices, walk, v)
    for length in range(1, LONGEST_CHAIN):
        here = used[chain[length - 1]]
        has_ended = here == source or (may_leave and load[here] < resources.high[here])
        if has_ended and not (pairs_up and length == 1 and load[here]):
            return length
        if not load[here]:
            return -length
        u = holders.nodes[_draw(walk.seed, holders.start[here], load[here])]
        for i in chain[:length]:
            if choices.node[i] == u:
                return -length
        if choices.start[u + 1] - choices.start[u] < 2:
            return -length
        ending, most = -1, -np.inf
        if pairs_up and has_ended:
            # An exchange of labels tends to keep the sums, even if they are no resources.
            for i in range(choices.start[u], choices.start[u + 1]):
                if choices.label[i] == choices.label[holders.chosen[v]] and used[i] == source:
                    ending = i
            ending = -1 if ending == holders.chosen[u] else ending
        elif uniform(walk.seed) > _GOING_ON:
            for i in range(choices.start[u], choices.start[u + 1]):
                if walk.field[i] > most and i != holders.chosen[u]:
                    r = used[i]
                    if r == source or (may_leave and load[r] < resources.high[r]):
                        ending, most = i, walk.field[i]
        chain[length] = ending if ending >= 0 else _other_choice(choices, walk, u)
    return -LONGEST_CHAIN


@inline
def _gain(choices: Choices, pairs: Pairs, walk: Walk, length: int) -> float:
    """The field assumes that the other nodes stay, so each two that move need a correction."""
    chosen, gain = walk.holders.chosen, 0.0
    for place in range(length):
        new = walk.chain[place]
        old = chosen[choices.node[new]]
        gain += walk.field[new] - walk.field[old]
        for taken in walk.chain[:place]:
            left = chosen[choices.node[taken]]
            gain += pair_entry(pairs, new, taken) + pair_entry(pairs, old, left)
            gain -= pair_entry(pairs, new, left) + pair_entry(pairs, old, taken)
    return gain


@inline
def _units(rows: Rows, r: int, total: float) -> float:
    distance = max(rows.low[r] - total, total - rows.high[r], 0.0)
    if rows.power[r] == 1:
        return distance
    return distance * distance if rows.power[r] else min(distance, 1.0)


@inline
def _shift(
    choices: Choices, rows: Rows, walk: Walk, length: int, sign: float
) -> tuple[float, float, int]:
    """Apply the chain to the totals, or take it back. Returns how much more is then paid for the
    soft rows and for the hard ones, and the work."""
    soft, hard, work = 0.0, 0.0, 0
    for new in walk.chain[:length]:
        for side in range(2):
            i, step = (new, sign) if side else (walk.holders.chosen[choices.node[new]], -sign)
            for at in range(rows.start[i], rows.start[i + 1]):
                r = rows.row[at]
                before = _units(rows, r, walk.totals[r])
                walk.totals[r] += step * rows.term[at]
                after = _units(rows, r, walk.totals[r])
                if rows.is_hard[r]:
                    hard += rows.price[r] * (after - before)
                    walk.values[2] += int(after > 0) - int(before > 0)
                else:
                    soft += rows.price[r] * (after - before)
                work += 8
    return soft, hard, work


@kernel
def cool(
    choices: Choices,
    resources: Resources,
    pairs: Pairs,
    rows: Rows,
    walk: Walk,
    temperature: float,
    rate: float,
    allowance: int,
) -> int:
    """Sweep while the temperature falls by a factor of exp(rate) for each unit of work."""
    chosen, values, work, n_tried = walk.holders.chosen, walk.values, 0, 0
    n, has_rows = len(chosen), len(rows.low) > 0
    while work < allowance:
        heat = temperature * np.exp(rate * work)
        for v in range(n):
            count = choices.start[v + 1] - choices.start[v]
            if count < 2:
                continue
            pairs_up = has_rows and uniform(walk.seed) < _PAIRING
            length = _build(choices, resources, walk, v, pairs_up)
            work += 25 + (abs(length) - 1) * (40 + count)
            if length < 0:
                continue
            gain, hard = _gain(choices, pairs, walk, length), 0.0
            work += 20 * length * (length - 1)
            if n_tried < len(walk.changes):
                walk.changes[n_tried], n_tried = gain, n_tried + 1
            if has_rows:
                soft, hard, more = _shift(choices, rows, walk, length, 1.0)
                gain, work = gain - soft, work + 2 * more
            drop = hard - gain
            if drop > 0 and (drop > 12 * heat or uniform(walk.seed) > np.exp(-drop / heat)):
                if has_rows:
                    _shift(choices, rows, walk, length, -1.0)
                continue
            for new in walk.chain[:length]:
                u = choices.node[new]
                work += 30 + add_pairs(pairs, chosen[u], -1.0, walk.field)
                work += add_pairs(pairs, new, 1.0, walk.field)
                reassign(walk.holders, resources.used, u, new)
            values[0] += gain
            if values[0] > values[1] and not values[2]:
                values[1], work = values[0], work + n // 4
                for u in range(n):
                    walk.best[u] = chosen[u]
        for r in range(len(rows.low)):
            if rows.is_hard[r]:
                change = _RISE if _units(rows, r, walk.totals[r]) else _FALL
                rows.price[r] = min(max(rows.price[r] * change, 1e-4 * heat), 1e6 * heat)
        work += 20 + n + 5 * len(rows.low)
    return work
