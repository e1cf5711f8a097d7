"""Local search for a labelling that keeps some hard factors (breakout; Morris, 1993).

A step picks a broken factor, and changes the one of its nodes that lowers the weighted violations
most. If none does, that factor's weight grows. Each search starts where the last one ended, so
after one factor is exchanged for another a few steps usually do, as in model rotation.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from maxsum.core.arrays import Flags, Floats, Ints, starts_of
from maxsum.core.factors.base import Factor
from maxsum.core.kernels.jit import inline, kernel
from maxsum.core.kernels.random import uniform
from maxsum.core.layout import Layout, heaviest_labels
from maxsum.inference.explaining.changes import Changes, fill_changes, new_changes
from maxsum.inference.runtime.budget import Budget

# The chances of a step that makes things worse, and of one that need not help the broken factor.
_NOISE, _DRIFT = 0.02, 0.2


class _BreakoutState(NamedTuple):
    use_start: Ints  # (n + 1,) node v has the places uses[use_start[v]:use_start[v + 1]] in scopes
    uses: Ints
    owner: Ints  # the factor of each such place
    labels: Ints
    weight: Floats  # (f,) 0 for a factor that is left out
    broken: Ints  # the factors that are broken come first
    place: Ints  # (f,) in `broken`, or -1
    seed: Ints


class Breakout:
    def __init__(self, layout: Layout, factors: Sequence[Factor]) -> None:
        self._changes = changes = new_changes(layout, factors)
        starts, count = layout.label_start, len(factors)
        self._state = _BreakoutState(
            starts_of(np.bincount(changes.nodes, minlength=len(starts) - 1)),
            np.argsort(changes.nodes, kind="stable"),
            np.arange(count).repeat(np.diff(changes.start)),
            heaviest_labels(starts, layout.unary).astype(np.int64),
            np.zeros(count),
            np.empty(count, np.int64),
            np.empty(count, np.int64),
            np.ones(1, np.int64),
        )

    @property
    def weights(self) -> Floats:
        """They start at 1, and grow for the factors that a search cannot reconcile."""
        return self._state.weight

    def start(self, is_kept: Flags) -> None:
        self._state.weight[:] = is_kept

    def search(self, work: float, budget: Budget) -> Ints | None:
        until, n_broken = budget.spent + work, -1
        while n_broken and (allowance := budget.next_slice(until)):
            n_broken, done = _search(self._changes, self._state, n_broken, allowance)
            budget.spent += 2e4 + done
        return None if n_broken else self._state.labels.copy()


@inline
def _update(changes: Changes, state: _BreakoutState, f: int, n_broken: int) -> int:
    """Keeps the list of broken factors, and returns its length."""
    if changes.now[f] > 0 and state.place[f] < 0:
        state.broken[n_broken], state.place[f] = f, n_broken
        return n_broken + 1
    if changes.now[f] == 0 and state.place[f] >= 0:
        last = state.broken[n_broken - 1]
        state.broken[state.place[f]], state.place[last] = last, state.place[f]
        state.place[f] = -1
        return n_broken - 1
    return n_broken


@inline
def _rise(changes: Changes, state: _BreakoutState, v: int, label: int) -> float:
    rise = 0.0
    for use in state.uses[state.use_start[v] : state.use_start[v + 1]]:
        f = state.owner[use]
        rise += state.weight[f] * (changes.after[changes.slot[use] + label] - changes.now[f])
    return rise


@inline
def _best_change(changes: Changes, state: _BreakoutState, f: int) -> tuple[int, int, float, int]:
    """A node, its new label, the rise and the work. Changes that help factor f usually go first."""
    may_drift = uniform(state.seed) < _DRIFT
    node, label, least, helps, work = -1, 0, np.inf, False, 100
    for use in range(changes.start[f], changes.start[f + 1]):
        v = changes.nodes[use]
        for a in range(changes.slot[use + 1] - changes.slot[use]):
            is_help = may_drift or changes.after[changes.slot[use] + a] < changes.now[f]
            is_open = a != state.labels[v] and changes.is_open[changes.slot[use] + a]
            work += 3
            if is_open and (is_help or not helps):
                rise = _rise(changes, state, v, a) - 1e-3 * uniform(state.seed)
                work += 10 + 3 * (state.use_start[v + 1] - state.use_start[v])
                if rise < least or (is_help and not helps):
                    node, label, least, helps = v, a, rise, is_help
    return node, label, least, work


@kernel
def _search(
    changes: Changes, state: _BreakoutState, n_broken: int, allowance: int
) -> tuple[int, int]:
    """Returns how many factors are broken, and the work. Given -1, it first counts them."""
    work = 0
    if n_broken < 0:
        n_broken = 0
        for f in range(len(state.weight)):
            state.place[f] = -1
            if state.weight[f]:
                work += fill_changes(changes, f, state.labels)
                n_broken = _update(changes, state, f, n_broken)
    while n_broken and work < allowance:
        f = state.broken[int(uniform(state.seed) * n_broken)]
        v, label, rise, done = _best_change(changes, state, f)
        work += done
        if rise > -1e-3:
            state.weight[f] += 1
        if v >= 0 and (rise <= 0 or uniform(state.seed) < _NOISE):
            state.labels[v] = label
            for use in state.uses[state.use_start[v] : state.use_start[v + 1]]:
                if state.weight[state.owner[use]]:
                    work += fill_changes(changes, state.owner[use], state.labels)
                    n_broken = _update(changes, state, state.owner[use], n_broken)
    return n_broken, work
