"""The relaxation of the whole problem, and the labels that it rules out."""

import numpy as np

from maxsum.core.arrays import Flags, Ints, pieces
from maxsum.inference.pricing.bound import Part
from maxsum.inference.pricing.master import Master, PartBound
from maxsum.inference.runtime.run import Steps

# A share this near to 0 or 1 is whole.
WHOLE = 1e-6


class Root:
    def __init__(self, master: Master) -> None:
        self.master, self.run, self.starts = master, master.run, master.run.layout.label_start
        self.node_of = np.arange(len(self.starts) - 1).repeat(np.diff(self.starts))
        self.is_solved = False
        self.allowed = self.run.layout.unary > -np.inf
        self.found, self._regrets = PartBound(0.0, master.no_prices), np.zeros(len(self.allowed))

    def relax(self, work: float = np.inf) -> Steps:
        """It ends after about this much work, and then a further call goes on."""
        run, master = self.run, self.master
        until, self.is_solved = run.budget.spent + work, True

        def report(found: PartBound) -> bool:
            run.offer_searched_bound(found.bound)
            master.offer_rounding(found)
            self.is_solved = run.budget.spent < until
            return not self.is_solved

        self.found = yield from master.relax(Part(self.allowed), self.found.prices, report=report)
        run.offer_searched_bound(self.found.bound)
        if self.found.solution is not None and not run.is_over:
            self._regrets = master.lagrangian.regrets(self.allowed, self.found.prices)

    @property
    def hopeful(self) -> Flags:
        """The labels that a better labelling may have (reduced-cost fixing)."""
        return self.allowed & (self.found.bound - self._regrets > self.run.target)

    @property
    def fractional_share(self) -> float:
        """Of the nodes."""
        if (solution := self.found.solution) is None:
            return 1.0
        return float(np.mean(np.maximum.reduceat(solution.shares, self.starts[:-1]) < 1 - WHOLE))

    def taking(self, allowed: Flags, labels: Ints) -> Flags:
        """Without the other labels of these labels' nodes."""
        part = allowed.copy()
        part[pieces(self.starts, self.node_of[labels])[1]] = False
        part[labels] = allowed[labels]
        return part
