"""Tables over any number of nodes: in full, or as the exceptions to a default."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from maxsum.core.arrays import Floats, Ints, starts_of
from maxsum.core.factors.auxiliary import tuples_at
from maxsum.core.factors.base import Factor
from maxsum.core.factors.listing import Sparse, Tables, check_size, hardened
from maxsum.core.factors.trellis import ARC_WORK, LAYER_WORK, Layer, trimmed
from maxsum.core.system.caching import cached_property
from maxsum.core.system.metering import paced, spend

_MOST_RANKED_NODES = 2048


def _extent(scores: Floats) -> tuple[float, float]:
    allowed = scores[scores > -np.inf]
    return (float(allowed.min()), float(allowed.max())) if len(allowed) else (0.0, 0.0)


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

    def trellis(self, most_arcs: float) -> list[Layer] | None:
        places = np.flatnonzero(self.scores > -np.inf)
        tuples = tuples_at(places, self.counts.tolist())
        listed = ListedTable(self.nodes, self.counts, -np.inf, tuples, self.scores[places])
        return listed.trellis(most_arcs)

    def relabelled(self, meaning: Ints) -> list[Factor]:
        check_size(float(meaning.shape[1]) ** len(meaning), "a Table over the model's labels")
        scores = self.scores.reshape(self.counts)[np.ix_(*meaning)]
        return [DenseTable(self.nodes, np.array(scores.shape), scores.ravel())]

    def hard_part(self) -> Factor | None:
        forbids = self.scores.min() == -np.inf
        return replace(self, scores=hardened(self.scores)) if forbids else None


@dataclass(frozen=True, eq=False)
class ListedTable(Factor):
    default: float
    tuples: Ints  # (t, arity) distinct, in lexicographic order
    scores: Floats  # (t,)

    def score(self, labels: Ints) -> float:
        found = self.scores[(self.tuples == labels).all(axis=1)]
        return float(found[0]) if len(found) else self.default

    def peak(self, phi: list[Floats]) -> float:
        moved = sum(
            vector[labels] for vector, labels in zip(paced(phi), self.tuples.T, strict=True)
        )
        listed = float((self.scores + moved).max(initial=-np.inf))
        return listed if self.default == -np.inf else max(listed, self.default + self._other(phi))

    def in_full(self) -> DenseTable:
        table = DenseTable(self.nodes, self.counts, np.full(self.counts.prod(), self.default))
        table.scores[self.tuples @ table.strides] = self.scores
        return table

    def _other(self, phi: list[Floats]) -> float:
        """The best Σ φ of a tuple that is not listed: tuples are tried from the best one down.

        That is quadratic in the nodes, so on very many this is only an upper bound.
        """
        if len(phi) > _MOST_RANKED_NODES:
            return float(sum(map(np.max, paced(phi))))
        listed = set(map(tuple, self.tuples.tolist()))
        orders = [np.argsort(-vector).tolist() for vector in paced(phi)]

        def entry(ranks: tuple[int, ...], last: int) -> tuple[float, tuple[int, ...], int]:
            return -sum(phi[i][orders[i][rank]] for i, rank in enumerate(ranks)), ranks, last

        frontier = [entry((0,) * len(phi), 0)]
        while frontier:
            loss, ranks, last = heapq.heappop(frontier)
            if tuple(order[rank] for order, rank in zip(orders, ranks, strict=True)) not in listed:
                return -loss
            for i in paced(range(last, len(phi))):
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

    def trellis(self, most_arcs: float) -> list[Layer] | None:
        """State 0 is the root, or later "no listed tuple". The others are their prefixes."""
        if (len(self.tuples) + 1) * self.counts.sum() > most_arcs:
            return None
        layers: list[Layer] = []
        prefix, n_states = np.zeros(len(self.tuples), np.int64), 1
        for labels, count in zip(self.tuples.T, self.counts.tolist(), strict=True):
            spend(LAYER_WORK + ARC_WORK * (n_states * count + len(labels)))
            source, reads = np.divmod(np.arange(n_states * count), count)
            target, scores = np.zeros_like(source), np.zeros(len(source))
            if len(layers) == len(self.nodes) - 1:
                scores[:] = self.default
                scores[prefix * count + labels] = self.scores
            else:
                listed, prefix = np.unique(prefix * count + labels, return_inverse=True)
                target[listed] = 1 + np.arange(len(listed))
                prefix, n_states = prefix + 1, len(listed) + 1
            kept = scores > -np.inf
            arcs = source[kept], reads[kept], target[kept], scores[kept]
            layers.append(Layer(np.arange(count), *arcs))
        return trimmed(layers)

    def relabelled(self, meaning: Ints) -> list[Factor]:
        tuples, rows = np.zeros((len(self.tuples), 0), np.int64), np.arange(len(self.tuples))
        for i, own in enumerate(meaning):
            check_size(len(rows) * len(own) * len(meaning), "a Table over the model's labels")
            kept, labels = np.nonzero(self.tuples[rows, i, None] == own)
            tuples, rows = np.column_stack([tuples[kept], labels]), rows[kept]
        order, counts = np.lexsort(tuples.T[::-1]), np.full(len(meaning), meaning.shape[1])
        return [
            ListedTable(self.nodes, counts, self.default, tuples[order], self.scores[rows[order]])
        ]

    def hard_part(self) -> Factor | None:
        if self._all_scores.min() > -np.inf:
            return None
        default = 0.0 if self.default > -np.inf else -np.inf
        return replace(self, default=default, scores=hardened(self.scores))


def table_factor(tables: Tables, factor: int) -> Factor:
    """One of the tables, as an object."""
    nodes, t = tables.variables(factor), int(tables.table[factor])
    if t in tables.sparse:
        return ListedTable(nodes, tables.counts[nodes], *tables.sparse[t])
    scores = tables.pool[tables.table_start[t] : tables.table_start[t + 1]]
    return DenseTable(nodes, tables.counts[nodes], scores)


def as_tables(factors: Sequence[Any]) -> Tables:
    """The inverse, for one or more tables. `counts` is filled in only at their nodes."""
    sparse = {
        t: Sparse(factor.default, factor.tuples, factor.scores)
        for t, factor in enumerate(factors)
        if type(factor) is ListedTable
    }
    pieces = [factor.scores[: 0 if t in sparse else None] for t, factor in enumerate(factors)]
    scopes = [factor.nodes for factor in factors]
    counts = np.zeros((scope := np.concatenate(scopes)).max(initial=0) + 1, np.int64)
    counts[scope] = np.concatenate([factor.counts for factor in factors])
    scope_start, table_start = (starts_of([*map(len, own)]) for own in (scopes, pieces))
    table, pool = np.arange(len(factors)), np.concatenate(pieces)
    return Tables(counts, scope_start, scope, table, table_start, pool, sparse)
