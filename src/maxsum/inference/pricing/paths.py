"""The best path through each block's trellis, and the best through each label (Viterbi)."""

from typing import NamedTuple

import numpy as np

from maxsum.core.arrays import Floats, Ints, ranges, starts_of
from maxsum.core.kernels.jit import inline, kernel
from maxsum.inference.pricing.blocks import Block
from maxsum.inference.pricing.product import Arcs


class Trellis(NamedTuple):
    """Its states are numbered through all the layers, from 0 at the start to the end."""

    leaving: Ints  # (states,) where the arcs of each start; the end has none
    source: Ints
    place: Ints  # of an arc's label among those of the block
    target: Ints
    scores: Floats
    best: Floats  # (states,) scratch, like the next two
    ahead: Floats
    last_arc: Ints


class BlockPaths:
    """Of all the blocks. A *gain* is what taking a label adds, or -inf if it is not allowed."""

    def __init__(self, blocks: list[Block], label_start: Ints) -> None:
        counts, flat = np.diff(label_start), dict[int, Trellis]()
        for nodes, layers in blocks:
            if id(layers) not in flat:
                flat[id(layers)] = _flattened(layers, starts_of(counts[nodes]))
        self._trellises = [flat[id(layers)] for _, layers in blocks]
        self.labels = [ranges(label_start[nodes], counts[nodes]) for nodes, _ in blocks]
        self.nodes = np.concatenate([np.empty(0, np.int64), *(own.nodes for own in blocks)])
        self.start = starts_of([len(own.nodes) for own in blocks])
        self.work = 0.0  # that has not been charged yet

    def best(self, gains: Floats, weight: float) -> tuple[Floats, Floats, Ints]:
        """Each block's best total, of which the trellis's own scores count `weight` times; those
        scores; and the place in `unary` of the label that each of `nodes` then has."""
        totals, scores = np.empty((2, len(self.labels)))
        chosen = np.zeros(len(self.nodes), np.int64)
        for b, labels in enumerate(self.labels):
            path = chosen[self.start[b] : self.start[b + 1]]
            totals[b], scores[b], work = _best_path(
                self._trellises[b], labels, gains[labels], weight, path
            )
            self.work += 4000 + 2 * work
        return totals, scores, chosen

    def best_of(self, b: int, gains: Floats) -> tuple[float, Ints]:
        """The score and the labels of one block's best path, given the gains of its own labels."""
        path = np.zeros(self.start[b + 1] - self.start[b], np.int64)
        _, score, work = _best_path(self._trellises[b], self.labels[b], gains, 1.0, path)
        self.work += 2 * work
        return score, path

    def fill_regrets(self, gains: Floats, regrets: Floats) -> None:
        """How far the best path through each label falls short of its block's best."""
        for trellis, labels in zip(self._trellises, self.labels, strict=True):
            through = np.full(len(labels), -np.inf)
            self.work += 8000 + 5 * _fill_max_marginals(trellis, gains[labels], through)
            regrets[labels] = through.max() - through


def _flattened(layers: list[Arcs], first_label: Ints) -> Trellis:
    first_state = starts_of([arcs.n_sources for arcs in layers])
    shifted = [
        (
            arcs.source + first_state[i],
            arcs.label + first_label[i],
            arcs.target + first_state[i + 1],
        )
        for i, arcs in enumerate(layers)
    ]
    source, place, target = (
        np.concatenate(own, dtype=np.int32) for own in zip(*shifted, strict=True)
    )
    leaving, n = starts_of(np.bincount(source, minlength=first_state[-1])), first_state[-1] + 1
    scores = np.concatenate([arcs.scores for arcs in layers])
    return Trellis(
        leaving, source, place, target, scores, np.empty(n), np.empty(n), np.empty(n, np.int32)
    )


@inline
def _forward(trellis: Trellis, gains: Floats, weight: float) -> int:
    """Returns the work, which is little where most labels are not allowed."""
    best, work = trellis.best, len(trellis.best)
    for state in range(len(best)):
        best[state] = -np.inf
    best[0] = 0.0
    for state in range(len(best) - 1):
        here = best[state]
        if here > -np.inf:
            work += trellis.leaving[state + 1] - trellis.leaving[state]
            for arc in range(trellis.leaving[state], trellis.leaving[state + 1]):
                through = here + (gains[trellis.place[arc]] + weight * trellis.scores[arc])
                target = trellis.target[arc]
                is_better = through > best[target]
                trellis.last_arc[target] = arc if is_better else trellis.last_arc[target]
                best[target] = through if is_better else best[target]
    return work


@kernel
def _best_path(
    trellis: Trellis, labels: Ints, gains: Floats, weight: float, path: Ints
) -> tuple[float, float, int]:
    work, score, state = _forward(trellis, gains, weight), 0.0, len(trellis.best) - 1
    total = trellis.best[state]
    for i in range(len(path) if total > -np.inf else 0):
        arc = trellis.last_arc[state]
        path[len(path) - 1 - i], state = labels[trellis.place[arc]], trellis.source[arc]
        score += trellis.scores[arc]
    return total, score, work


@kernel
def _fill_max_marginals(trellis: Trellis, gains: Floats, through: Floats) -> int:
    work, ahead = _forward(trellis, gains, 1.0), trellis.ahead
    ahead[len(ahead) - 1] = 0.0
    for state in range(len(ahead) - 2, -1, -1):
        ahead[state] = -np.inf
        if trellis.best[state] > -np.inf:
            for arc in range(trellis.leaving[state], trellis.leaving[state + 1]):
                place = trellis.place[arc]
                rest = gains[place] + trellis.scores[arc] + ahead[trellis.target[arc]]
                ahead[state] = max(ahead[state], rest)
                through[place] = max(through[place], trellis.best[state] + rest)
    return work
