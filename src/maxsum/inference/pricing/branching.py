"""Branch and price (Barnhart et al., 1998): column generation in each part of a search tree."""

import heapq
import math
from collections.abc import Generator
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from maxsum.core.arrays import Flags
from maxsum.core.layout import heaviest_labels
from maxsum.inference.pricing.bound import Part
from maxsum.inference.pricing.dives import dive, polish
from maxsum.inference.pricing.master import PartBound
from maxsum.inference.pricing.root import WHOLE, Root
from maxsum.inference.runtime.run import Steps

_SLACK = 0.05  # see `Master.relax`
# The tree and the neighbourhoods share one LP, whose basis is of little use to the other.
_TURN, _FIRST_PAUSE = 2e7, 8e8


class _Branch(NamedTuple):
    bits: Any  # the packed mask of the labels that it allows
    n_dear: tuple[float, float]
    prices: Any  # its parent's, like the next one
    value: float = 0.0
    label: int = 0  # by which it differs from its parent
    side: int = 0  # 1 if it takes that label, and 0 if it forbids it
    change: float = 0.0  # of that label's share


def branch_and_price(root: Root) -> Steps:
    """The tree takes turns with dives in neighbourhoods, until the tree ends."""
    tree, neighbourhoods = _SearchTree(root).search(), polish(root)
    while (yield from _take_turn(root, tree, _TURN)):
        yield from _take_turn(root, neighbourhoods, _TURN)


def solve_root(root: Root) -> Steps:
    """If the relaxation is slow, it pauses now and then for labellings. It ends with a dive."""
    neighbourhoods, work = polish(root, size=0.1), _FIRST_PAUSE
    yield from root.relax(work)
    while not root.is_solved and not root.run.is_over:
        yield from _take_turn(root, neighbourhoods, work / 2)
        yield from root.relax(work := 1.5 * work)
    yield from dive(root, root.allowed)


def _take_turn(root: Root, steps: Steps, work: float) -> Generator[None, None, bool]:
    """Returns whether steps are left. It leaves the LP free for others."""
    until = root.run.budget.spent + work
    while root.run.budget.spent < until or root.master.is_busy:
        if next(steps, False) is False:
            return False
        yield
    return True


class _SearchTree:
    def __init__(self, root: Root) -> None:
        self._root, self._run = root, root.run
        # Pseudo-costs: how far the LP's value has fallen for each unit that a label's share moved.
        self._falls, self._n_falls = np.zeros((2, 2, len(root.allowed)))

    def search(self) -> Steps:
        """Go down from the branch with the best bound, until none is left."""
        root, run, order = self._root, self._run, count(1)
        whole = _Branch(np.packbits(root.allowed), Part(root.allowed).n_dear, root.found.prices)
        waiting = [(-root.found.bound, 0, whole)]
        while waiting:
            minus_bound, _, branch = heapq.heappop(waiting)
            bound = -minus_bound
            while bound > run.target:
                allowed = (np.unpackbits(branch.bits)[: len(root.allowed)] > 0) & root.hopeful
                part = Part(allowed, branch.n_dear)
                found = yield from root.master.relax(part, branch.prices, _SLACK)
                self._learn(branch, found)
                yield
                if run.is_over:
                    return
                bound = min(bound, found.bound)
                if bound <= run.target or not (halves := self._halves(part, found)):
                    break
                heapq.heappush(waiting, (-bound, -next(order), halves[1]))
                branch = halves[0]
            run.offer_searched_bound(-waiting[0][0] if waiting else -np.inf)

    def _halves(self, part: Part, found: PartBound) -> tuple[_Branch, ...]:
        """The more promising first. A part with one labelling has none, and that is offered."""
        root, allowed, solution = self._root, part.allowed, found.solution
        allowed &= (
            found.bound - root.master.lagrangian.regrets(allowed, found.prices) > root.run.target
        )
        branch = _Branch(np.packbits(allowed), part.n_dear, found.prices)
        (least, most), total = part.n_dear, solution.n_dear if solution else 0.0
        if abs(total - round(total)) > 1e-3 and least < total < most:
            ranges = (least, math.floor(total)), (math.ceil(total), most)
            return (*(branch._replace(n_dear=own) for own in ranges),)
        shares = solution.shares if solution else np.zeros(len(allowed))
        if (label := self._best_label(allowed, shares)) is None:
            self._run.offer_labels(heaviest_labels(root.starts, 1 * allowed))
            return ()
        branch = branch._replace(value=solution.value if solution else found.bound, label=label)
        taking = root.taking(allowed, np.array([label]))
        allowed[label] = False
        return (
            branch._replace(bits=np.packbits(taking), side=1, change=1 - shares[label]),
            branch._replace(bits=np.packbits(allowed), side=0, change=shares[label]),
        )

    def _learn(self, branch: _Branch, found: PartBound) -> None:
        value = found.solution.value if found.solution else max(found.bound, self._run.target)
        if branch.change > WHOLE and value > -np.inf:
            self._falls[branch.side, branch.label] += max(branch.value - value, 0) / branch.change
            self._n_falls[branch.side, branch.label] += 1

    def _best_label(self, allowed: Flags, shares: Any) -> int | None:
        """The one whose two halves are expected to fall most. `None` if no node has a choice."""
        root = self._root
        n_allowed = np.add.reduceat(allowed, root.starts[:-1], dtype=np.int64)
        if not len(labels := np.flatnonzero(allowed & (n_allowed > 1)[root.node_of])):
            return None
        mean, own = (self._falls.sum() or 1.0) / (self._n_falls.sum() or 1.0), shares[labels]
        rates = (self._falls[:, labels] + mean) / (self._n_falls[:, labels] + 1) + mean / 100
        return int(labels[(rates * [own, 1 - own]).prod(axis=0).argmax()])
