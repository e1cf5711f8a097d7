"""A first allowed labelling, by raising the prices of the rows that a labelling breaks."""

import numpy as np

from maxsum.core.arrays import Flags, Floats, Ints
from maxsum.core.layout import heaviest_labels
from maxsum.inference.pricing.bound import Lagrangian
from maxsum.inference.pricing.root import Root
from maxsum.inference.runtime.run import Steps

_MOST_ROUNDS = 60


def mend(root: Root, rng: np.random.Generator) -> Steps:
    """From the rounded LP, the blocks and nodes in a broken row choose again at the new prices.

    A price's step doubles until its row swings the other way, and then shrinks. Noise breaks ties,
    at which many nodes would change at once.
    """
    run, own, starts = root.run, root.master.lagrangian, root.starts
    matrix, prices, n = own.matrix, root.found.prices.copy(), starts[-1]
    if (solution := root.found.solution) is None:
        return
    merits, (low, high) = solution.shares.copy(), _limits_of_labels(own)
    merits[solution.heaviest] = 2.0
    unit = float(np.median(costs) if len(costs := matrix.costs[matrix.costs > 0]) else 1.0)
    largest = np.ones(len(prices))
    np.maximum.at(largest, matrix.rows, np.abs(matrix.values))
    steps, before = unit / largest, np.zeros(len(prices))
    for _ in range(_MOST_ROUNDS):
        labels = starts[:-1] + heaviest_labels(starts, merits)
        is_taken = np.bincount(labels, minlength=len(matrix.costs))
        totals = np.bincount(matrix.rows, matrix.values * is_taken[own.columns], len(prices))
        if not (moves := (totals < low) - 1.0 * (totals > high)).any():
            run.offer_labels(labels - starts[:-1])
            return
        steps *= np.where(moves * before < 0, 0.3, np.where(moves * before > 0, 1.5, 1.0))
        prices += moves * steps * rng.uniform(0.5, 1.5, len(steps))
        before = np.where(moves, moves, before)
        allowed = root.taking(root.allowed, labels[~_is_involved(root, moves != 0)])
        noise = unit * rng.random(n)
        gains = np.where(allowed, own.gains(prices)[:n] + noise, -np.inf)
        merits = gains.copy()
        merits[own.paths.best(gains, 1.0)[2]] = np.inf
        own.charge(5e5 + 30 * own.size)
        yield


def _limits_of_labels(own: Lagrangian) -> tuple[Floats, Floats]:
    """Those of the rows, less what columns other than the labels could make up for."""
    matrix = own.matrix
    reach = matrix.values * matrix.most[own.columns] * (own.columns >= own.starts[-1])
    least, most = (
        np.bincount(matrix.rows, f(reach, 0), len(matrix.low)) for f in (np.minimum, np.maximum)
    )
    return np.append((matrix.low - most)[:-1], -np.inf), np.append(
        (matrix.high - least)[:-1], np.inf
    )


def _is_involved(root: Root, is_broken: Flags) -> Flags:
    """For each node, whether it or its block is in one of these rows."""
    own = root.master.lagrangian
    columns: Ints = own.columns[is_broken[own.matrix.rows]]
    is_in = np.zeros(len(own.is_free), bool)
    is_in[root.node_of[columns[columns < len(root.node_of)]]] = True
    nodes, start = own.paths.nodes, own.paths.start
    is_in[nodes] = np.logical_or.reduceat(is_in[nodes], start[:-1]).repeat(np.diff(start))
    return is_in
