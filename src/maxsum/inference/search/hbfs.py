"""Hybrid best-first search, or HBFS (Allouche et al., CP 2015).

Each dive starts from the open branch with the highest bound, and what it leaves unsearched
joins the open list. So the bound falls as the search goes on, and an early mistake is not
searched to the end before anything else.
"""

import heapq
import math
from itertools import count

import numpy as np

from maxsum.core.arrays import Floats, Ints
from maxsum.core.normalisation import without_hopeless
from maxsum.inference.csp.domains import WORK, build_network, building_work
from maxsum.inference.relaxation.rounding import offer_after_icm
from maxsum.inference.runtime.run import Run
from maxsum.inference.search.depth_first import (
    DEPTH,
    EXHAUSTED,
    IMPROVED,
    KEEPS,
    PENDING,
    begin_dive,
    explore,
    new_dive,
)

# Beyond this many stored decisions, a dive runs until its branch is finished.
_MOST_STORED = 1 << 20
_CALL_WORK = 20_000
# A dive must last long enough to pay for starting from the root.
_LEAST_DIVE_WORK, _DIVE_WORK_PER_MESSAGE = 1e6, 200


class HybridBestFirst:
    """A search for labellings that beat the run's, which must have one."""

    def __init__(self, run: Run, phi: Floats) -> None:
        self._run, self._first_value = run, run.value
        self._layout = without_hopeless(run.layout, -run.value)
        self._network = build_network(self._layout, -run.value)
        self._dive = new_dive(self._layout, phi, -run.value)
        run.budget.spent += 4 * building_work(self._layout)
        self._tickets = count()
        # Each branch is the decisions of a dive up to some depth, with the last one reversed.
        self._branches: list[tuple[float, int, int, Ints]] = []
        self._stored = 0
        self._spent = 0.0
        self._dive_ends = self._dive_length = _LEAST_DIVE_WORK + _DIVE_WORK_PER_MESSAGE * len(
            self._dive.rest.messages
        )
        begin_dive(self._network, self._dive, 0, run.ceiling)

    @property
    def is_stale(self) -> bool:
        """Whether it holds penalties that have since become huge, and would cost it precision."""
        return self._run.value > 1e-3 * self._first_value

    def advance(self, allowance: float) -> None:
        run, dive, until = self._run, self._dive, self._run.budget.spent + allowance
        while not run.is_proved and (work := run.budget.next_slice(until)):
            outcome = explore(self._layout, self._network, dive, run.target, work)
            run.budget.spent += self._network.counters[WORK] + _CALL_WORK
            self._spent += self._network.counters[WORK]
            if outcome == IMPROVED:
                offer_after_icm(run, dive.labels)
            elif outcome == EXHAUSTED:
                self._take_best()
            elif self._spent > self._dive_ends and self._stored < _MOST_STORED:
                self._shelve()
                self._take_best()
            run.offer_searched_bound(max(self._bound(), run.target))

    def _bound(self) -> float:
        dive = self._dive
        depth = dive.state[DEPTH]
        pending = dive.bounds[:depth][dive.path[:depth, PENDING] == 1]
        shelved = -self._branches[0][0] if self._branches else -math.inf
        return max(shelved, pending.max(initial=dive.bounds[depth]))

    def _shelve(self) -> None:
        dive = self._dive
        depth = dive.state[DEPTH]
        path, here = dive.path[:depth, : KEEPS + 1].astype(np.int32), int(depth)
        for i in np.flatnonzero(dive.path[:depth, PENDING]).tolist():
            branch = path[: i + 1].copy()
            branch[i, KEEPS] = False
            self._push(dive.bounds[i], branch)
        self._push(dive.bounds[here], path)

    def _push(self, bound: float, branch: Ints) -> None:
        heapq.heappush(self._branches, (-bound, -len(branch), next(self._tickets), branch))
        self._stored += len(branch) + 16
        self._run.budget.spent += 2000

    def _take_best(self) -> None:
        if not self._branches or -self._branches[0][0] <= self._run.target:
            self._branches.clear()
            self._run.offer_searched_bound(-math.inf)
            return
        bound, _, _, branch = heapq.heappop(self._branches)
        self._stored -= len(branch) + 16
        self._dive.path[: len(branch), : KEEPS + 1] = branch
        begin_dive(self._network, self._dive, len(branch), -bound)
        self._dive_ends = self._spent + max(self._dive_length, self._spent / 50)
