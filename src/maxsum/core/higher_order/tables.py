"""Tables over any number of nodes: in full, or as the exceptions to a default."""

import heapq
from dataclasses import dataclass, replace

import numpy as np

from maxsum.core.arrays import Floats, Ints
from maxsum.core.factors import Factors
from maxsum.core.higher_order.base import Factor
from maxsum.core.system.caching import cached_property


def _extent(scores: Floats) -> tuple[float, float]:
    allowed = scores[scores > -np.inf]
    return (float(allowed.min()), float(allowed.max())) if len(allowed) else (0.0, 0.0)


def _hardened(scores: Floats) -> Floats:
    return np.where(scores > -np.inf, 0.0, -np.inf)


@dataclass(frozen=True, eq=False)
class DenseTable(Factor):
    scores: Floats  # flat, with the last node's label changing fastest

    @cached_property
    def strides(self) -> Ints:
        return np.cumprod([1, *self.counts[:0:-1]])[::-1]

    def score(self, labels: Ints) -> float:
        return float(self.scores[labels @ self.strides])

    def peak(self, phi: list[Floats]) -> float:
        best = self.scores
        for vector in phi:
            best = (best.reshape(len(vector), -1) + vector[:, None]).max(axis=0)
        return float(best[0])

    @cached_property
    def extent(self) -> tuple[float, float]:
        return _extent(self.scores)

    @cached_property
    def is_whole(self) -> bool:
        return bool((self.scores == np.floor(self.scores)).all())

    def hard_part(self) -> Factor | None:
        forbids = self.scores.min() == -np.inf
        return replace(self, scores=_hardened(self.scores)) if forbids else None


@dataclass(frozen=True, eq=False)
class ListedTable(Factor):
    default: float
    tuples: Ints  # (t, arity) distinct, in lexicographic order
    scores: Floats  # (t,)

    def score(self, labels: Ints) -> float:
        found = self.scores[(self.tuples == labels).all(axis=1)]
        return float(found[0]) if len(found) else self.default

    def peak(self, phi: list[Floats]) -> float:
        moved = sum(vector[labels] for vector, labels in zip(phi, self.tuples.T, strict=True))
        listed = float((self.scores + moved).max(initial=-np.inf))
        return listed if self.default == -np.inf else max(listed, self.default + self._other(phi))

    def in_full(self) -> DenseTable:
        table = DenseTable(self.nodes, self.counts, np.full(self.counts.prod(), self.default))
        table.scores[self.tuples @ table.strides] = self.scores
        return table

    def _other(self, phi: list[Floats]) -> float:
        """The best Σ φ of a tuple that is not listed: tuples are tried from the best one down."""
        listed = set(map(tuple, self.tuples.tolist()))
        orders = [np.argsort(-vector).tolist() for vector in phi]

        def entry(ranks: tuple[int, ...], last: int) -> tuple[float, tuple[int, ...], int]:
            return -sum(phi[i][orders[i][rank]] for i, rank in enumerate(ranks)), ranks, last

        frontier = [entry((0,) * len(phi), 0)]
        while frontier:
            loss, ranks, last = heapq.heappop(frontier)
            if tuple(order[rank] for order, rank in zip(orders, ranks, strict=True)) not in listed:
                return -loss
            for i in range(last, len(phi)):
                if ranks[i] + 1 < len(phi[i]):
                    heapq.heappush(frontier, entry((*ranks[:i], ranks[i] + 1, *ranks[i + 1 :]), i))
        return -np.inf

    @cached_property
    def _all_scores(self) -> Floats:
        return (
            self.scores
            if len(self.scores) == self.n_tuples
            else np.append(self.scores, self.default)
        )

    @cached_property
    def extent(self) -> tuple[float, float]:
        return _extent(self._all_scores)

    @cached_property
    def is_whole(self) -> bool:
        return bool((self._all_scores == np.floor(self._all_scores)).all())

    def hard_part(self) -> Factor | None:
        if self._all_scores.min() > -np.inf:
            return None
        default = 0.0 if self.default > -np.inf else -np.inf
        return replace(self, default=default, scores=_hardened(self.scores))


def table_factor(factors: Factors, factor: int) -> Factor:
    """One of a file's tables."""
    nodes, t = factors.variables(factor), int(factors.table[factor])
    if t in factors.sparse:
        return ListedTable(nodes, factors.counts[nodes], *factors.sparse[t])
    scores = factors.pool[factors.table_start[t] : factors.table_start[t + 1]]
    return DenseTable(nodes, factors.counts[nodes], scores)
