"""What one sweep of eight chains consists of, and the work that it takes."""

from collections.abc import Sequence

import numpy as np

from maxsum.core.arrays import Floats, Ints, ranges, starts_of
from maxsum.core.factors.assignment import Distinct
from maxsum.core.factors.base import Factor
from maxsum.core.kernels.lanes import LANES
from maxsum.inference.sums.mcmc.gibbs import SMALL_TABLE
from maxsum.inference.sums.mcmc.model import HELD, JOINS, ChainModel
from maxsum.inference.sums.mcmc.moves import PATH_MOVES
from maxsum.inference.sums.mcmc.trees import WEAK

# Proposals follow a guess at the marginals, but give every label at least this chance.
_LEAST_CHANCE = 1e-3
_TALLY_SHARE, _NODES_FOR_A_PAIR = 0.1, 2


def _gibbs_work(model: ChainModel, share_in_trees: float) -> Floats:
    """For each node."""
    counts, degree, links = model.factors.counts, np.diff(model.links.start), model.links
    rows = 4.5 * np.ceil(counts / LANES) * (3 if len(links.rows) > 1 << 21 else 1)
    own = np.where(links.widest > SMALL_TABLE, rows * degree + 4 * counts, 7.5 * degree)
    own += 15 + 6 * counts + np.diff(model.wide_start) * (60 + 10 * counts)
    entries = np.diff(model.counters.start[model.factors.label_start])
    in_trees = 5 * degree * (share_in_trees > 0) + share_in_trees * counts * (10 + counts)
    own += 8 * entries + 60 * (entries > 0) + in_trees * (model.role == JOINS)
    return np.where(model.role == HELD, 8.0, own)


class SweepPlan:
    """`guess` has a probability for each label. It only steers proposals, so it may be wrong."""

    def __init__(
        self, model: ChainModel, large: Sequence[Factor], guess: Floats, table_start: Ints
    ) -> None:
        self.model, self.guess, self.table_start = model, guess, table_start
        self.all_different = [own for own in large if isinstance(own, Distinct)]
        factors, paths, counters = model.factors, model.paths, model.counters
        chance = (guess + _LEAST_CHANCE) * (factors.unary > -np.inf)
        readings = ranges(factors.label_start[paths.node], factors.counts[paths.node])
        with np.errstate(divide="ignore"):
            self.leaning = np.log(chance[readings]) / 2

        # The entries of each counter lie together, each with a chance by how unsure its label is.
        label = np.repeat(np.arange(len(guess)), np.diff(counters.start))
        order = np.argsort(counters.counter, kind="stable")
        label, self._counter = label[order], counters.counter[order]
        self._node = factors.label_start.searchsorted(label, "right") - 1
        self._chances = np.append(0, (chance[label] * (1.01 - guess[label])).cumsum())
        self._first = starts_of(np.bincount(self._counter, minlength=len(counters.rules)))
        counted = np.unique(self._node)
        self._n_pairs = -(-len(counted) // _NODES_FOR_A_PAIR)

        joining = (model.links.span / WEAK - 1).clip(0, 1).sum() / max(len(model.role), 1)
        self.has_trees = bool(joining and np.count_nonzero(model.role == JOINS) > 1)
        gibbs, moves = _gibbs_work(model, min(joining, 1)), self._moves_work(counted)
        self.work = 200 + moves + float(gibbs @ ~model.is_pinned)
        self.soft_work = 200 + moves + float(gibbs.sum())  # at a finite hardness
        tallying = 10 * len(factors.scope) + 0.3 * table_start[-1] if table_start[-1] else np.inf
        self.tally_interval = int(min(tallying / (_TALLY_SHARE * self.work), 1e9)) + 1

    def _moves_work(self, counted: Ints) -> float:
        model, paths = self.model, self.model.paths
        arcs = len(paths.scores) + 30 * len(paths.node) + paths.state_start[-1]
        one_path = arcs / max(len(paths.layer_start) - 1, 1)
        # Of scoring a node, before a move and after it, in all the chains.
        each = 150 + 25 * np.diff(model.links.start) + 100 * np.diff(model.wide_start)
        each = each + 2 * one_path * np.diff(model.path_start)
        pairs = 2 * self._n_pairs * each[counted].mean() if len(counted) else 0
        cycles = sum((400 + each[own.nodes] / 2).sum() for own in self.all_different)
        return float(pairs + cycles + 15 * PATH_MOVES * arcs + 8 * len(counted))

    def pairs(self, n_sweeps: int, rng: np.random.Generator) -> Ints:
        """For each sweep, pairs of nodes that share a counter. They do not depend on the chains'
        labels, so exchanging a pair's labels is a symmetric proposal."""
        if not (size := n_sweeps * self._n_pairs * bool(self._chances[-1])):
            return np.zeros((n_sweeps, 0, 2), np.int64)
        chances, spots = self._chances, rng.random((2, size))
        first = chances[1:-1].searchsorted(spots[0] * chances[-1], "right")
        low, high = (chances[self._first[self._counter[first] + i]] for i in (0, 1))
        second = chances[1:-1].searchsorted(low + spots[1] * (high - low), "right")
        return self._node[np.column_stack([first, second])].reshape(n_sweeps, -1, 2)
