"""Ejection chains: moves that keep every resource within its limits.

A node takes another choice. If that resource is full, one of its nodes moves on, and so forth. A
swap is a chain of two. The nodes that conflict with the first choice then make way for it.
"""

from typing import NamedTuple

import numpy as np

from maxsum.core.arrays import Floats, Ints
from maxsum.core.kernels.jit import inline
from maxsum.core.kernels.random import uniform
from maxsum.inference.assignment.pairs import Pairs
from maxsum.inference.assignment.resources import Choices, Holders, Resources
from maxsum.inference.assignment.rows import SideRows

LONGEST_CHAIN = 8
# The chance that a chain goes on where it could end.
_GOING_ON = 0.15


class ChainWalk(NamedTuple):
    holders: Holders
    field: Floats  # each choice's score beside the other nodes' choices
    ceilings: Floats  # on the field, if no pair scores above 0; otherwise empty
    totals: Floats  # of the rows
    owners: Ints  # the sum of the chosen choices in each row, which names one that is alone
    best: Ints
    values: Floats  # (3,) of the present choices and of the best; and how many hard rows are broken
    chain: Ints  # (LONGEST_CHAIN,) the new choices
    changes: Floats  # a sample of what chains would change the score by
    seed: Ints


@inline
def _draw(seed: Ints, first: int, count: int) -> int:
    return first + int(uniform(seed) * count)


@inline
def _other_choice(choices: Choices, walk: ChainWalk, v: int) -> int:
    """The better of two draws, for a node that has several choices."""
    first, count = choices.start[v], choices.start[v + 1] - choices.start[v] - 1
    one, two = _draw(walk.seed, first, count), _draw(walk.seed, first, count)
    one, two = one + int(one >= walk.holders.chosen[v]), two + int(two >= walk.holders.chosen[v])
    return one if walk.field[one] >= walk.field[two] else two


@inline
def build_chain(
    choices: Choices, resources: Resources, walk: ChainWalk, v: int, pairs_up: bool
) -> int:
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
def _evict(
    choices: Choices, resources: Resources, walk: ChainWalk, length: int, choice: int
) -> int:
    """Move its node to the best choice that loads no further resource. Returns the new length."""
    u, here, best, most = choices.node[choice], resources.used[choice], -1, -np.inf
    for i in walk.chain[:length]:
        if choices.node[i] == u:
            return length
    if length == LONGEST_CHAIN:
        return -length
    for i in range(choices.start[u], choices.start[u + 1]):
        r = resources.used[i]
        if i != choice and walk.field[i] > most and (r == here or r + resources.low[here] == 0):
            best, most = i, walk.field[i]
    walk.chain[length] = best
    return length + int(best >= 0)


@inline
def make_way(
    choices: Choices,
    resources: Resources,
    pairs: Pairs,
    rows: SideRows,
    walk: ChainWalk,
    length: int,
) -> int:
    """Conflicts are forbidden pairs, and rows that allow at most one. Returns as `build_chain`."""
    first, chosen = walk.chain[0], walk.holders.chosen
    if pairs.conflict < 0:
        for at in range(pairs.start[first], pairs.start[first + 1]):
            j = pairs.other[at]
            if chosen[choices.node[j]] == j and pairs.score[at] == pairs.conflict and length > 0:
                length = _evict(choices, resources, walk, length, j)
    for r in rows.row[rows.start[first] : rows.start[first + 1]]:
        if rows.is_once[r] and walk.totals[r] == 1 and length > 0:
            length = _evict(choices, resources, walk, length, walk.owners[r])
    return length
