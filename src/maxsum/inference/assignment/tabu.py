"""Robust tabu search over swaps of two nodes' labels (Taillard, 1991)."""

from typing import NamedTuple

import numpy as np

from maxsum.core.arrays import Floats, Ints
from maxsum.core.kernels.jit import kernel
from maxsum.core.kernels.vectors import add_scaled
from maxsum.inference.assignment.quadratic import as_costs
from maxsum.inference.runtime.run import Run, Steps

MOST_LABELS = 64
_STEPS_PER_CALL = 1000
# A label that a node has not had for this many steps, times k², is forced on it.
_PATIENCE = 5


class _Walk(NamedTuple):
    pairs: Floats  # (k², k²) whole costs, not halves
    field: Floats  # (k²,) what each label costs beside the other nodes' labels
    labels: Ints
    best: Ints
    costs: Floats  # (2,) of those two
    free_at: Ints  # (k²,) the step from which a node may take a label again


def tabu_search(run: Run) -> Steps:
    """For a run with a labelling, in which all nodes must differ."""
    singles, halves = as_costs(run.layout, -2 * run.value)
    k, n, counts = len(singles), len(run.best), np.diff(run.layout.label_start)
    rng = np.random.default_rng(0)
    labels = np.append(run.best, np.setdiff1d(np.arange(k), run.best))
    pairs = 2 * halves.reshape(k * k, -1)
    field = singles.ravel() + pairs[k * np.arange(k) + labels].sum(axis=0)
    walk = _Walk(pairs, field, labels, labels.copy(), np.zeros(2), -rng.permutation(k * k))
    run.budget.spent += 10 * pairs.size
    step = 0
    while not run.is_over:
        before, tenures = (
            walk.costs[1],
            1 + (2 * k * rng.random((_STEPS_PER_CALL, 2)) ** 2).astype(int),
        )
        _walk(walk, step, tenures)
        step += _STEPS_PER_CALL
        run.budget.spent += 4 * k * k * _STEPS_PER_CALL + 50_000
        if walk.costs[1] < before:
            run.offer_labels(np.minimum(walk.best[:n], counts - 1))
        yield


@kernel
def _walk(walk: _Walk, first_step: int, tenures: Ints) -> None:
    labels, field, pairs, k = walk.labels, walk.field, walk.pairs, len(walk.labels)
    for step in range(first_step, first_step + len(tenures)):
        u, v, least, best_rank = 0, 0, np.inf, 0
        for i in range(k):
            for j in range(i):
                old, other = i * k + labels[i], j * k + labels[j]
                new, given = i * k + labels[j], j * k + labels[i]
                change = field[new] + field[given] - field[old] - field[other]
                change += pairs[new, given] + pairs[old, other]
                waited = step - min(walk.free_at[new], walk.free_at[given])
                is_urgent = waited > _PATIENCE * k * k or walk.costs[0] + change < walk.costs[1]
                rank = 2 if is_urgent else int(waited > 0)
                if rank > best_rank or (rank == best_rank and change < least):
                    u, v, least, best_rank = i, j, change, rank
        for side, node in enumerate((u, v)):
            old, new = node * k + labels[node], node * k + labels[u + v - node]
            walk.free_at[old] = step + tenures[step - first_step, side]
            add_scaled(field, 0, -1.0, pairs[old], 0, k * k)
            add_scaled(field, 0, 1.0, pairs[new], 0, k * k)
        labels[u], labels[v] = labels[v], labels[u]
        walk.costs[0] += least
        if walk.costs[0] < walk.costs[1]:
            walk.costs[1] = walk.costs[0]
            for i in range(k):
                walk.best[i] = labels[i]
