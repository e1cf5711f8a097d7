"""Constraint satisfaction by backtracking, with propagation after every choice."""

import math
from collections.abc import Iterator

import numpy as np

from maxsum.core.arrays import Ints, as_count
from maxsum.core.kernels.jit import inline, kernel
from maxsum.core.layout import Layout
from maxsum.core.result import Solutions
from maxsum.inference.csp.domains import TRAIL, WORK, ConstraintNetwork, build_network
from maxsum.inference.csp.propagation import (
    assign,
    best_label,
    first_label,
    propagate,
    remove,
    undo,
)
from maxsum.inference.runtime.budget import Budget

_PAUSED, _SOLVED, _EXHAUSTED = range(3)
_DEPTH, _FIRST_OPEN, _MUST_RETREAT = range(3)
# Choosing among at most this many open nodes keeps easy, huge problems linear.
_CANDIDATES = 256


def list_solutions(
    layout: Layout, theta: float, most: int | None, budget: Budget, n_shown: int
) -> Solutions:
    """Labellings of a normalised layout that use no entry below −θ, cut to `n_shown` nodes."""
    wanted = math.inf if most is None else as_count(most, "max_solutions", least=1)
    search = Backtracking(layout, build_network(layout, theta))
    # An automaton may accept a word by several runs.
    found: dict[bytes, None] = {}
    for labels in search.solutions(budget):
        found[labels[:n_shown].tobytes()] = None
        if len(found) == wanted:
            break
    labellings = np.frombuffer(bytearray().join(found), np.int64)
    return Solutions(labellings.reshape(len(found), n_shown), search.is_exhausted)


class Backtracking:
    """A search through a network's solutions that tries labels of higher node score first."""

    def __init__(self, layout: Layout, network: ConstraintNetwork) -> None:
        self._layout, self._network = layout, network
        self._choices = np.empty((len(network.size), 4), np.int64)
        self._state = np.zeros(3, np.int64)
        self.is_exhausted = False

    def solutions(self, budget: Budget, allowance: float = math.inf) -> Iterator[Ints]:
        until = budget.spent + allowance
        network = self._network
        while not self.is_exhausted and (work := budget.next_slice(until)):
            labels = np.empty(len(network.size), np.int64)
            outcome = _backtrack(self._layout, network, self._choices, self._state, labels, work)
            # The constant pays for the call, and so bounds the memory that a listing can take.
            budget.spent += network.counters[WORK] + 5000 + 10 * len(labels)
            self.is_exhausted = outcome == _EXHAUSTED
            if outcome == _SOLVED:
                self.is_exhausted = bool(self._state[_DEPTH] == 0)
                yield labels


@inline
def _choose_node(net: ConstraintNetwork, state: Ints) -> int:
    """The open node with the fewest labels per past conflict, or -1 if all are fixed."""
    n = len(net.size)
    while state[_FIRST_OPEN] < n and net.size[state[_FIRST_OPEN]] == 1:
        state[_FIRST_OPEN] += 1
    best, urgency, seen = -1, 0.0, 0
    for v in range(state[_FIRST_OPEN], n):
        net.counters[WORK] += 1
        if net.size[v] > 1:
            if net.conflicts[v] > urgency * net.size[v]:
                best, urgency = v, net.conflicts[v] / net.size[v]
            seen += 1
            if seen == _CANDIDATES:
                break
    return best


@kernel
def _backtrack(
    layout: Layout, net: ConstraintNetwork, choices: Ints, state: Ints, labels: Ints, allowance: int
) -> int:
    """Go on from `state`. A row of `choices` is a node, its label, and what to restore."""
    net.counters[WORK] = 0
    while net.counters[WORK] < allowance:
        net.counters[WORK] += 30
        if state[_MUST_RETREAT] or not propagate(layout.graph, net):
            if state[_DEPTH] == 0:
                return _EXHAUSTED
            state[_DEPTH] -= 1
            choice = choices[state[_DEPTH]]
            undo(net, choice[2])
            remove(net, choice[0], choice[1])
            state[_FIRST_OPEN], state[_MUST_RETREAT] = choice[3], 0
            continue
        v = _choose_node(net, state)
        if v < 0:
            for u in range(len(labels)):
                labels[u] = first_label(net, u)
            state[_MUST_RETREAT] = 1
            return _SOLVED
        choice = choices[state[_DEPTH]]
        choice[0], choice[1] = v, best_label(layout, net, v, layout.unary, layout.label_start[v])
        choice[2], choice[3] = net.counters[TRAIL], state[_FIRST_OPEN]
        state[_DEPTH] += 1
        assign(net, v, choice[1])
    return _PAUSED
