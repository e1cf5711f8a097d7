"""Local search by whole paths: a few blocks are taken out, and each takes its best path again.

It needs no LP, so it gives a labelling long before a large relaxation is solved.
"""

from typing import Any, NamedTuple

import numpy as np

from maxsum.core.arrays import Floats, Ints, pieces, split_at
from maxsum.inference.pricing.bound import CALL_WORK, Lagrangian
from maxsum.inference.runtime.run import Run, Steps

# It stops after so many moves for each block without a gain.
_PATIENCE, _MOST_TAKEN_OUT, _MOST_TRIES = 4, 3, 40


class _Schedule(NamedTuple):
    labels: Any  # as places in `unary`
    scores: Any  # of each block's path, in its trellis
    totals: Any  # of the rows


class Rebuilding:
    """A row costs `under` or `over` for each unit by which the labels miss its limits.

    That is the cost of a column that would make up for it, or else a penalty for a hard row.
    """

    def __init__(self, run: Run, lagrangian: Lagrangian) -> None:
        self._run, self._own, self._rng = run, lagrangian, np.random.default_rng(0)
        matrix, columns, self._paths = lagrangian.matrix, lagrangian.columns, lagrangian.paths
        costs, n_rows = matrix.costs[matrix.costs > 0], len(matrix.low)
        self._unit = float(np.median(costs) if len(costs) else 1.0)
        is_label, sizes = columns < lagrangian.starts[-1], np.abs(matrix.values)
        self._largest = np.ones(n_rows)
        np.maximum.at(self._largest, matrix.rows, sizes)
        self._under, self._over = rates = np.full((2, n_rows), 100 * costs.max(initial=1.0))
        places = 1 * (matrix.values < 0)[~is_label], matrix.rows[~is_label]
        np.minimum.at(rates, places, (matrix.costs[columns] / sizes)[~is_label])
        rates[:, -1] = 0.0
        # For each block: its entries' rows, labels and values, and the rows that it has alone.
        self._entries, n_entries = [], np.bincount(matrix.rows[is_label], minlength=n_rows)
        for labels in self._paths.labels:
            start, own = pieces(matrix.start, labels)
            rows, counts = np.unique(matrix.rows[own], return_counts=True)
            local = np.arange(len(labels)).repeat(np.diff(start))
            alone = rows[counts == n_entries[rows]]
            self._entries.append((matrix.rows[own], local, matrix.values[own], alone))
        self._nodes = split_at(self._paths.nodes, self._paths.start)
        self._prices = np.zeros(n_rows)  # of the rows that a block has alone
        lagrangian.charge(CALL_WORK * len(self._entries) + 100 * lagrangian.size)

    def descend(self, labels: Ints) -> Steps:
        """From this labelling, which need not be allowed. First each block moves once."""
        own, rng, n = self._own, self._rng, len(self._entries)
        chosen, matrix = own.starts[:-1] + labels, own.matrix
        is_taken = np.bincount(chosen, minlength=len(matrix.costs))[own.columns]
        totals = np.bincount(matrix.rows, matrix.values * is_taken, len(matrix.low))
        state, n_moves, last_gain = _Schedule(chosen, np.zeros(n), totals), 0, n
        while n_moves < last_gain + _PATIENCE * n:
            some = rng.permutation(n)[: 1 + rng.integers(_MOST_TAKEN_OUT)].tolist()
            moved = self._moved(state, [n_moves] if n_moves < n else some)
            gain, n_moves = self._value(moved) - self._value(state), n_moves + 1
            if n_moves <= n or gain >= 0:
                state = moved
                last_gain = max(last_gain, n_moves * (gain > 1e-9 * self._unit))
            if n_moves % n == 0:
                self._run.offer_labels(state.labels - own.starts[:-1])
            own.charge(CALL_WORK / 2 + 10 * len(totals) + 5 * len(chosen))
            yield
        self._run.offer_labels(state.labels - own.starts[:-1])

    def _moved(self, state: _Schedule, blocks: list[int]) -> _Schedule:
        labels, scores, totals = (own.copy() for own in state)
        for b in blocks:
            totals -= self._totals(b, labels[self._nodes[b]])
        for b in blocks:
            scores[b], labels[self._nodes[b]], added = self._best_path(b, totals)
            totals += added
        return _Schedule(labels, scores, totals)

    def _value(self, state: _Schedule) -> float:
        matrix, (labels, scores, totals) = self._own.matrix, state
        short, beyond = np.maximum(matrix.low - totals, 0), np.maximum(totals - matrix.high, 0)
        paid = matrix.costs[labels].sum() + short @ self._under + beyond @ self._over
        return float(scores.sum() - paid)

    def _totals(self, b: int, labels: Ints) -> Any:
        """What block b adds to each row."""
        rows, local, values, _ = self._entries[b]
        is_taken = np.zeros(self._own.starts[-1], bool)
        is_taken[labels] = True
        return np.bincount(rows, values * is_taken[self._paths.labels[b]][local], len(self._prices))

    def _best_path(self, b: int, totals: Floats) -> tuple[float, Ints, Floats]:
        """Its score, its labels and what it adds to the rows, given the totals of all the others.

        The rows that the block has alone get prices, which move until the path keeps to them.
        """
        matrix, rng, labels = self._own.matrix, self._rng, self._paths.labels[b]
        (rows, local, values, alone), is_shared = self._entries[b], np.ones(len(totals), bool)
        is_shared[alone] = False
        short, beyond = matrix.low[rows] - totals[rows], totals[rows] - matrix.high[rows]
        saved = (short.clip(0) - (short - values).clip(0)) * self._under[rows]
        saved += (beyond.clip(0) - (beyond + values).clip(0)) * self._over[rows]
        gains = self._run.layout.unary[labels]
        gains += np.bincount(local, saved * is_shared[rows], len(labels))
        steps, last = self._unit / self._largest[alone], np.zeros(len(alone))
        noise = self._unit * rng.random(len(labels))
        for n_tries in range(_MOST_TRIES):
            # Among labels that tie, many would change at one price. More noise spreads them out.
            priced = (
                gains
                + 1.2**n_tries * noise
                + np.bincount(local, values * self._prices[rows], len(labels))
            )
            score, path = self._paths.best_of(b, priced)
            added = self._totals(b, path)
            self._own.charge(CALL_WORK / 2 + 10 * len(rows))
            moves = 1.0 * (added < matrix.low)[alone] - (added > matrix.high)[alone]
            if not moves.any():
                break
            steps *= np.where(moves * last < 0, 0.5, np.where(moves * last > 0, 2.0, 1.0))
            self._prices[alone] += moves * steps
            last = np.where(moves, moves, last)
        return score, path, added
