"""Simulated annealing over ejection chains. Rows may be broken, at a price that rises meanwhile."""

import numpy as np

from maxsum.core.kernels.jit import inline, kernel
from maxsum.core.kernels.random import uniform
from maxsum.inference.assignment.ejection import ChainWalk, build_chain, make_way
from maxsum.inference.assignment.pairs import Pairs, add_pairs, pair_entry
from maxsum.inference.assignment.resources import Choices, Resources, reassign
from maxsum.inference.assignment.rows import SideRows

# Beside rows, this share of the moves exchange two nodes' labels.
_PAIRING = 0.5
# After a sweep, the price of a broken hard row rises. If none is broken, all prices fall.
_RISE, _FALL = 1.1, 0.97


@inline
def _gain(choices: Choices, pairs: Pairs, walk: ChainWalk, length: int) -> float:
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
def _most_gain(choices: Choices, walk: ChainWalk, length: int) -> float:
    gain = 0.0
    for new in walk.chain[:length]:
        gain += walk.ceilings[new] - walk.field[walk.holders.chosen[choices.node[new]]]
    return gain


@inline
def _units(rows: SideRows, r: int, total: float) -> float:
    distance = max(rows.low[r] - total, total - rows.high[r], 0.0)
    if rows.power[r] == 1:
        return distance
    return distance * distance if rows.power[r] else min(distance, 1.0)


@inline
def _shift(
    choices: Choices, rows: SideRows, walk: ChainWalk, length: int, sign: float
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
                walk.owners[r] += int(step) * i
                after = _units(rows, r, walk.totals[r])
                if rows.is_hard[r]:
                    hard += rows.price[r] * (after - before)
                    walk.values[2] += int(after > 0) - int(before > 0)
                else:
                    soft += rows.price[r] * (after - before)
                work += 5
    return soft, hard, work


@kernel
def cool(
    choices: Choices,
    resources: Resources,
    pairs: Pairs,
    rows: SideRows,
    walk: ChainWalk,
    temperature: float,
    rate: float,
    allowance: int,
) -> int:
    """Sweep while the temperature falls by a factor of exp(rate) for each unit of work."""
    chosen, values, work, n_tried = walk.holders.chosen, walk.values, 0, 0
    n, has_rows = len(chosen), len(rows.low) > 0
    has_soft_rows = False
    for is_hard in rows.is_hard:
        has_soft_rows |= not is_hard
    while work < allowance:
        heat = temperature * np.exp(rate * work)
        for v in range(n):
            count = choices.start[v + 1] - choices.start[v]
            if count < 2:
                continue
            pairs_up = has_rows and uniform(walk.seed) < _PAIRING
            length = build_chain(choices, resources, walk, v, pairs_up)
            if length > 0:
                length = make_way(choices, resources, pairs, rows, walk, length)
            work += 30 + (abs(length) - 1) * (15 + count)
            if pairs.conflict < 0:
                work += pairs.start[walk.chain[0] + 1] - pairs.start[walk.chain[0]]
            if length < 0:
                continue
            least = heat * np.log(1 - uniform(walk.seed))
            # While no row is broken, they can only lower the gain.
            is_bounded = not (values[2] or has_soft_rows) and n_tried == len(walk.changes)
            if is_bounded and len(walk.ceilings) and _most_gain(choices, walk, length) < least:
                continue
            gain, hard = _gain(choices, pairs, walk, length), 0.0
            work += (15 if len(pairs.other) else 3) * length * (length - 1)
            if n_tried < len(walk.changes):
                walk.changes[n_tried], n_tried = gain, n_tried + 1
            if is_bounded and gain < least:
                continue
            if has_rows:
                soft, hard, more = _shift(choices, rows, walk, length, 1.0)
                gain, work = gain - soft, work + 2 * more
            if gain - hard < least:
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
                change = _RISE if _units(rows, r, walk.totals[r]) else 1.0 if values[2] else _FALL
                rows.price[r] = min(max(rows.price[r] * change, 1e-6 * heat), 1e6 * heat)
        work += 20 + n + 5 * len(rows.low)
    return work
