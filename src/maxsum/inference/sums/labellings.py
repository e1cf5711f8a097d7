"""Scoring, counting and moving many labellings at once. `labels` has a column for each."""

import numpy as np

from maxsum.core.arrays import Floats, Ints
from maxsum.core.kernels.jit import inline, kernel
from maxsum.core.kernels.random import new_seed, uniform
from maxsum.core.kernels.vectors import highest
from maxsum.inference.elimination.factor_graph import FactorGraph
from maxsum.inference.runtime.budget import Budget
from maxsum.inference.sums.estimates import Sums, softmax

_MOST_SWEEPS = 100


def scores_of(factors: FactorGraph, labels: Ints) -> Floats:
    scores = np.full(labels.shape[1], factors.constant)
    _score(factors, labels, np.empty(len(scores), np.int64), scores)
    return scores


def weighted_sums(
    factors: FactorGraph, start: Ints, labels: Ints, weights: Floats
) -> tuple[Sums, Floats]:
    """From the logarithm of each labelling's weight. Also returns each one's share."""
    shares, (total,) = softmax(weights, np.array([0, len(weights)]))
    sums = Sums(float(total), np.zeros(len(factors.unary)), np.zeros(start[-1]))
    _tally(factors, labels, shares, np.empty(len(shares), np.int64), start, sums.nodes, sums.edges)
    return sums, shares


def gibbs_sweeps(
    factors: FactorGraph, samples: Ints, budget: Budget, until: float, rng: np.random.Generator
) -> None:
    """Resampling leaves copies, and this moves them apart. `samples` has a row for each."""
    sweep = 10 * int((factors.counts[factors.scope] + factors.arity[factors.owner]).sum()) + 100
    n_sweeps = int(min((until - budget.spent) / sweep / max(len(samples), 1), _MOST_SWEEPS))
    scores, seed = np.empty(factors.counts.max()), new_seed(rng)
    for labels in samples if n_sweeps > 0 else ():
        if budget.stop_reason:
            return
        _gibbs(factors, labels, n_sweeps, scores, seed)
        budget.spent += n_sweeps * sweep + 3000


@inline
def _find_entries(factors: FactorGraph, f: int, labels: Ints, places: Ints) -> None:
    for j in range(len(places)):
        places[j] = 0
    for v in factors.scope[factors.scope_start[f] : factors.scope_start[f + 1]]:
        k, row = factors.label_start[v + 1] - factors.label_start[v], labels[v]
        for j in range(len(places)):
            places[j] = places[j] * k + row[j]


@kernel
def _score(factors: FactorGraph, labels: Ints, places: Ints, scores: Floats) -> None:
    for v in range(len(labels)):
        for j in range(len(scores)):
            scores[j] += factors.unary[factors.label_start[v] + labels[v, j]]
    for f in range(len(factors.weight)):
        if factors.scope_start[f] < factors.scope_start[f + 1]:
            _find_entries(factors, f, labels, places)
            table, weight = factors.pool[factors.table_at[f] :], factors.weight[f]
            for j in range(len(scores)):
                scores[j] += weight * table[places[j]]


@kernel
def _tally(
    factors: FactorGraph,
    labels: Ints,
    shares: Floats,
    places: Ints,
    start: Ints,
    nodes: Floats,
    edges: Floats,
) -> None:
    for v in range(len(labels)):
        for j in range(len(shares)):
            nodes[factors.label_start[v] + labels[v, j]] += shares[j]
    for f in range(len(factors.weight)):
        if start[f] < start[f + 1]:
            _find_entries(factors, f, labels, places)
            for j in range(len(shares)):
                edges[start[f] + places[j]] += shares[j]


@kernel
def _gibbs(factors: FactorGraph, labels: Ints, n_sweeps: int, scores: Floats, seed: Ints) -> None:
    starts = factors.label_start
    for step in range(n_sweeps * len(labels)):
        v = step % len(labels)
        k, mass = starts[v + 1] - starts[v], 0.0
        for a in range(k):
            scores[a] = factors.unary[starts[v] + a]
        for slot in factors.slots[factors.start[v] : factors.start[v + 1]]:
            f, at, stride = factors.owner[slot], 0, 0
            for u in factors.scope[factors.scope_start[f] : factors.scope_start[f + 1]]:
                count = starts[u + 1] - starts[u]
                at, stride = at * count + labels[u] * (u != v), stride * count + (u == v)
            for a in range(k):
                scores[a] += factors.weight[f] * factors.pool[factors.table_at[f] + at + a * stride]
        top = highest(scores, 0, k)
        for a in range(k):
            mass = scores[a] = mass + np.exp(scores[a] - top)
        drawn, labels[v] = uniform(seed) * mass, 0
        for a in range(k - 1):
            labels[v] += scores[a] <= drawn
