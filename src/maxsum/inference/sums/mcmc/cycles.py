"""A move that keeps labels all different: each node on a cycle takes the next one's label.

A walk starts at any node, which draws another label. If a node has that label it draws next, until
the walk closes a cycle or meets a free label. Drawn by the Bethe marginals of an assignment, such a
move is always accepted, whereas likely assignments are seldom one exchange apart.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from maxsum.core.arrays import Floats, Ints, starts_of
from maxsum.core.factors.assignment import Distinct
from maxsum.core.kernels.jit import inline, kernel
from maxsum.core.kernels.lanes import LANES
from maxsum.core.kernels.random import uniform
from maxsum.inference.sums.mcmc.model import ChainModel, State
from maxsum.inference.sums.mcmc.moves import Mover, propose, settle

# The share of a node's doubt that is spread over all its labels, in case the guess is wrong.
_SPREAD = 0.01


class Cycles(NamedTuple):
    start: Ints  # all-different factor f has nodes[start[f]:start[f + 1]]
    nodes: Ints
    excepted: Ints  # each factor's label that counts as free whoever has it, or -1
    below: Floats  # (labels,) the chances of each label and of those before it at its node
    holder: Ints  # scratch: the node that has each label, or -1
    visit: Ints  # (n,) scratch: a node's place in the walk, or -1
    walk: Ints  # scratch


def new_cycles(model: ChainModel, distinct: Sequence[Distinct], guess: Floats) -> Cycles:
    scopes = [own.nodes for own in distinct]
    excepted = np.array(
        [-1 if own.except_label is None else own.except_label for own in distinct], np.int64
    )
    factors, nodes = model.factors, np.concatenate([np.zeros(0, np.int64), *scopes])
    below, visit = np.zeros(0), np.full(len(model.role) * bool(scopes), -1)
    if scopes:
        starts, counts = factors.label_start[:-1], factors.counts
        doubt = 1e-6 + _SPREAD * (1 - np.maximum.reduceat(guess, starts)).clip(0)
        below = np.cumsum((guess + (doubt / counts).repeat(counts)) * (factors.unary > -np.inf))
        below -= np.append(0, below)[starts].repeat(counts)
    holder = np.empty(factors.counts[nodes].max(initial=0), np.int64)
    return Cycles(
        starts_of([*map(len, scopes)]), nodes, excepted, below, holder, visit, nodes.copy()
    )


@inline
def _chance(below: Floats, a: int) -> float:
    return below[a] - below[a - 1] if a else below[0]


@inline
def _draw_another(below: Floats, old: int, seed: Ints) -> int:
    own = _chance(below, old)
    spot, low, high = uniform(seed) * (below[-1] - own), 0, len(below) - 1
    spot += own if spot >= below[old] - own else 0.0
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if below[middle] <= spot else (low, middle)
    return low


@kernel
def move_cycles(
    model: ChainModel, state: State, cycles: Cycles, heat: Floats, mover: Mover
) -> None:
    """For each factor and chain, a walk for every few nodes. A chain with a repeat is left."""
    for f in range(len(cycles.start) - 1):
        nodes = cycles.nodes[cycles.start[f] : cycles.start[f + 1]]
        for c in range(LANES):
            has_repeat = False
            for a in range(len(cycles.holder)):
                cycles.holder[a] = -1
            for v in nodes:
                label = state.labels[v * LANES + c]
                has_repeat |= cycles.holder[label] >= 0
                cycles.holder[label] = -1 if label == cycles.excepted[f] else v
            for _ in range(0 if has_repeat else 1 + int(np.sqrt(len(nodes)))):
                v = nodes[int(uniform(mover.seed) * len(nodes))]
                _walk_from(model, state, c, v, cycles, heat, mover)
                if cycles.excepted[f] >= 0:
                    cycles.holder[cycles.excepted[f]] = -1


@inline
def _walk_from(
    model: ChainModel, state: State, c: int, v: int, cycles: Cycles, heat: Floats, mover: Mover
) -> None:
    starts, length = model.factors.label_start, 0
    while v >= 0 and cycles.visit[v] < 0:
        below, old = cycles.below[starts[v] : starts[v + 1]], state.labels[v * LANES + c]
        cycles.walk[length], cycles.visit[v] = v, length
        mover.new[length] = _draw_another(below, old, mover.seed)
        v, length = cycles.holder[mover.new[length]], length + 1
    # The way into a cycle is as likely after the move as before it, so it cancels.
    first = cycles.visit[v] if v >= 0 else 0
    for u in cycles.walk[:length]:
        cycles.visit[u] = -1
    nodes, new, bias = cycles.walk[first:length], mover.new[first:length], 0.0
    for i, u in enumerate(nodes):
        below = cycles.below[starts[u] : starts[u + 1]]
        before, after = _chance(below, state.labels[u * LANES + c]), _chance(below, new[i])
        bias += np.log(before * (below[-1] - before) / max(after * (below[-1] - after), 1e-300))
    gain = propose(model, state, c, nodes, new, heat, mover)
    if settle(model, state, c, nodes, gain + bias, heat, mover):
        for i in range(len(nodes)):
            cycles.holder[mover.old[i]] = -1
        for i, u in enumerate(nodes):
            cycles.holder[new[i]] = u
