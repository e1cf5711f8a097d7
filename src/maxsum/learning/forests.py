"""The best labellings of the samples that are forests, many in one kernel call."""

from typing import NamedTuple

import numpy as np

from maxsum.core.arrays import Flags, Floats, Ints
from maxsum.core.jit import inline, kernel
from maxsum.core.layout import Layout
from maxsum.core.threads import in_threads
from maxsum.core.vectors import fill
from maxsum.inference.sweep import FORWARD, Sweeper, decode, new_sweeper, sweep
from maxsum.learning.batch import (
    Batch,
    Scores,
    layout_of,
    new_scores,
    samples_per_call,
    score_nodes,
    score_tables,
    share_tables,
)


class ForestSolver(NamedTuple):
    """Room to solve any one sample of a batch."""

    phi: Floats
    sweeper: Sweeper
    labels: Ints


def new_forest_solver(batch: Batch) -> ForestSolver:
    k, n = batch.k, int(np.diff(batch.node_start).max())
    return ForestSolver(np.empty(2 * n * k), new_sweeper(n, n * k, k), np.empty(n, np.int64))


def is_forest(batch: Batch) -> Flags:
    return batch.graphs.is_forest[batch.graph]


@inline
def maximise(layout: Layout, solver: ForestSolver) -> None:
    """Leave a forest's best labelling in `solver.labels`."""
    fill(solver.phi, 0, layout.slot_start[-1], 0.0)
    sweep(layout, solver.phi, FORWARD, solver.sweeper)
    decode(layout, solver.phi, FORWARD, solver.labels, solver.sweeper)


def label_forests(batch: Batch, w: Floats, n_jobs: int) -> Ints:
    """Every node's label, end to end. Those of samples with cycles are left at 0."""
    labels = np.zeros(batch.node_start[-1], np.int64)
    samples, step = np.flatnonzero(is_forest(batch)), samples_per_call(batch)

    def label(first: int) -> None:
        some = samples[first : first + step]
        _label(batch, some, w, new_scores(batch), new_forest_solver(batch), labels)

    in_threads(label, range(0, len(samples), step), n_jobs)
    return labels


@kernel
def _label(
    batch: Batch, samples: Ints, w: Floats, scores: Scores, solver: ForestSolver, labels: Ints
) -> None:
    for place, i in enumerate(samples):
        score_nodes(batch, i, w, scores.unary)
        if place == 0 or not share_tables(batch, i, samples[place - 1]):
            score_tables(batch, i, w, scores.pool)
        maximise(layout_of(batch, i, scores), solver)
        for v in range(batch.node_start[i + 1] - batch.node_start[i]):
            labels[batch.node_start[i] + v] = solver.labels[v]
