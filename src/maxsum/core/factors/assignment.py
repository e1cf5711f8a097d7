"""The all-different constraint, whose maximum is an assignment problem."""

from dataclasses import dataclass

import numpy as np

from maxsum.core.arrays import Flags, Floats, Ints, starts_of
from maxsum.core.factors.base import Factor
from maxsum.core.factors.linear import Sum
from maxsum.core.system.metering import paced, spend


@dataclass(frozen=True, eq=False)
class Distinct(Factor):
    """The penalty is paid for each node that repeats a label."""

    penalty: float = np.inf
    except_label: int | None = None  # any number of nodes may take it; below `counts.max()`

    @property
    def is_limited(self) -> Flags:
        """For each label, whether it may be taken only once."""
        flags: Flags = np.arange(self.counts.max()) != self.except_label
        return flags

    def clashes(self, k: int, other_k: int) -> Flags:
        """The pairs of labels that are a repeat, at two nodes with these numbers of labels."""
        return np.eye(k, other_k, dtype=bool) & self.is_limited[:other_k]

    def violation(self, labels: Ints) -> float:
        taken = labels if self.except_label is None else labels[labels != self.except_label]
        return len(taken) - len(set(taken.tolist()))

    def score(self, labels: Ints) -> float:
        repeats = self.violation(labels)
        return -self.penalty * repeats if repeats else 0.0

    def peak(self, phi: list[Floats]) -> float:
        gains, columns = self.assignment(phi)
        return -np.inf if columns is None else float(gains[np.arange(len(phi)), columns].sum())

    def assignment(self, phi: list[Floats]) -> tuple[Floats, Ints | None]:
        """What each node gains from each column, and the best column of each, if all have one."""
        from scipy.optimize import linear_sum_assignment

        n, k = len(phi), self.counts.max()
        spend(10.0 * n * (k + n), at_once=True)
        # Each node has a column of its own, for taking its best label at the penalty.
        gains = np.full((n, k + n), -np.inf)
        for i, vector in enumerate(phi):
            gains[i, : len(vector)], gains[i, k + i] = vector, vector.max() - self.penalty
        if self.except_label is not None:  # that column also serves for the excepted label
            np.fill_diagonal(
                gains[:, k:], gains[:, k:].diagonal().clip(gains[:, self.except_label])
            )
            gains[:, self.except_label] = -np.inf
        try:
            return gains, linear_sum_assignment(gains, maximize=True)[1]
        except ValueError:  # SciPy's word for "infeasible"
            return gains, None

    def as_sums(self) -> list[Sum]:
        """The same scores, as "at most once" for each label."""
        sums = []
        for label in paced(np.flatnonzero(self.is_limited).tolist(), 2e4 + 20 * len(self.nodes)):
            nodes, counts = self.nodes[self.counts > label], self.counts[self.counts > label]
            terms = np.zeros(counts.sum(), np.int64)
            terms[starts_of(counts)[:-1] + label] = 1
            sums.append(Sum(nodes, counts, terms, -np.inf, 1, self.penalty, name=self.name))
        return sums

    @property
    def extent(self) -> tuple[float, float]:
        return (-self.penalty * (len(self.nodes) - 1) if self.penalty < np.inf else 0.0), 0.0

    @property
    def is_whole(self) -> bool:
        return bool(self.penalty == np.floor(self.penalty))

    def trellis(self, most_arcs: float) -> None:
        """Its states would be the sets of labels. Each of `as_sums` has a small one."""

    def relabelled(self, meaning: Ints) -> list[Factor]:
        return [part for once in self.as_sums() for part in once.relabelled(meaning)]

    def hard_part(self) -> Factor | None:
        return self if self.penalty == np.inf else None
