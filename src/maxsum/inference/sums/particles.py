"""Many labellings at once, drawn down a bucket tree. `labels` has a column for each.

Where a node was split, its label is drawn from the product of its copies' buckets, and the
particle's weight makes up for what their tables had promised.
"""

from typing import NamedTuple

import numpy as np

from maxsum.core.arrays import Floats, Ints
from maxsum.core.kernels.exponential import exp, log
from maxsum.core.kernels.jit import inline, kernel
from maxsum.core.kernels.lanes import LANES, Lanes, load, maximum, splat, store, total
from maxsum.core.kernels.random import new_seed, uniform
from maxsum.core.kernels.vectors import add_scaled, fill, highest
from maxsum.inference.elimination.blocks import AT, Bucket, Tree, list_inputs, source_of, weight_of
from maxsum.inference.elimination.buckets import LOWEST

_MOST_PARTICLES, _MOST_LABELS = 2048, 1 << 24


class Steps(NamedTuple):
    """The order of drawing. Step s draws the node whose copies are at these positions."""

    start: Ints  # (steps + 1,)
    positions: Ints
    original: Ints  # for each node of the tree, its row of `labels`


class Particles(NamedTuple):
    labels: Ints  # (n, size)
    weights: Floats  # (size,) logarithms
    places: Ints  # (size,) scratch
    own: Floats  # (k × size,) one copy's scores
    scores: Floats  # (k × size,) and those of all
    seed: Ints


def new_particles(counts: Ints, wanted: float, rng: np.random.Generator) -> Particles:
    k = int(counts.max(initial=1))
    most = min(wanted, _MOST_PARTICLES, _MOST_LABELS // (len(counts) + 4 * k))
    size = LANES * max(-int(-most // LANES), 1)
    labels, places = np.zeros((len(counts), size), np.int32), np.empty(size, np.int64)
    own, scores = np.empty((2, k * size))
    return Particles(labels, np.zeros(size), places, own, scores, new_seed(rng))


def draw_exactly(
    tree: Tree, positions: Ints, bucket: Bucket, count: int, rng: np.random.Generator
) -> Ints:
    """A row for each sample, with 0 at the nodes of other components."""
    if not count * (n := len(tree.plan.order)):
        return np.empty((count, n), np.int64)
    steps = Steps(np.arange(len(positions) + 1), positions[::-1].copy(), np.arange(n))
    particles, samples = new_particles(tree.plan.counts, count, rng), np.empty((count, n), np.int64)
    for first in range(0, count, size := len(particles.weights)):
        step = 0
        while step < len(positions):
            step = draw(tree, bucket, steps, step, particles, 10**7)[0]
        samples[first : first + size] = particles.labels.T[: count - first]
    return samples


@kernel
def draw(
    tree: Tree, bucket: Bucket, steps: Steps, first: int, particles: Particles, allowance: int
) -> tuple[int, int, bool]:
    """Returns the next step, the work, and whether the weights have grown too uneven to go on."""
    size, work = len(particles.weights), 0
    for step in range(first, len(steps.start) - 1):
        if work >= allowance:
            return step, work, False
        copies = steps.positions[steps.start[step] : steps.start[step + 1]]
        v = tree.plan.order[copies[0]]
        k = tree.plan.counts[v]
        fill(particles.scores, 0, k * size, 0.0)
        for p in copies:
            work += _score_copy(tree, p, bucket, steps.original, particles)
            add_scaled(particles.scores, 0, 1.0, particles.own, 0, k * size)
            for j in range(0, size if len(copies) > 1 else 0, LANES):
                promised = _soft_maximum(
                    particles.own, k, j, size, tree.temperature[tree.plan.order[p]]
                )
                weights = load(particles.weights, j, LANES, 0.0)
                store(particles.weights, j, LANES, weights - maximum(promised, LOWEST))
        for j in range(0, size, LANES):
            found = _soft_maximum(particles.scores, k, j, size, 1.0)
            if len(copies) > 1:
                store(particles.weights, j, LANES, load(particles.weights, j, LANES, 0.0) + found)
        _choose(particles, k, particles.labels[steps.original[v]])
        if len(copies) > 1 and _is_uneven(particles.weights):
            return step + 1, work, True
    return len(steps.start) - 1, work, False


@inline
def _score_copy(tree: Tree, p: int, bucket: Bucket, original: Ints, particles: Particles) -> int:
    plan, places, own, size = tree.plan, particles.places, particles.own, len(particles.weights)
    v, n_inputs, work = plan.order[p], list_inputs(tree, p, bucket), 0
    for a in range(plan.counts[v]):
        fill(
            own, a * size, size, tree.factors.unary[tree.factors.label_start[v] + tree.fixed[v] + a]
        )
    for i in range(n_inputs):
        at = bucket.inputs[i, AT]
        for j in range(size):
            places[j] = at
        for column in range(1, plan.scope[p, 0] + 1):
            stride = bucket.strides[i, column]
            labels = particles.labels[original[plan.order[plan.scope[p, column]]]]
            for j in range(size if stride else 0):
                places[j] += stride * labels[j]
            work += stride > 0
        source, weight = source_of(tree, bucket, i), weight_of(tree, bucket, i)
        for a in range(plan.counts[v]):
            table, scores = source[a * bucket.strides[i, 0] :], own[a * size :]
            for j in range(size):
                scores[j] += weight * table[places[j]]
    return 200 + size * (4 + work // 3 + plan.counts[v] * (3 + n_inputs))


@inline
def _soft_maximum(scores: Floats, k: int, j: int, size: int, temperature: float) -> Lanes:
    """For the particles from j on. It leaves the running sums of the odds in `scores`."""
    top, mass = splat(-np.inf), splat(0.0)
    for a in range(k):
        top = maximum(load(scores, a * size + j, LANES, 0.0), top)
    for a in range(k):
        below = load(scores, a * size + j, LANES, 0.0) - maximum(top, LOWEST)
        mass += exp(below * (1 / temperature))
        store(scores, a * size + j, LANES, mass)
    return top + temperature * log(maximum(mass, 1.0))


@inline
def _choose(particles: Particles, k: int, labels: Ints) -> None:
    size = len(labels)
    for j in range(size):
        mass, label = particles.scores[(k - 1) * size + j], 0
        drawn = uniform(particles.seed) * mass
        for a in range(k - 1):
            label += particles.scores[a * size + j] <= drawn
        labels[j] = label


@inline
def _is_uneven(weights: Floats) -> bool:
    """Whether the effective sample size is below half."""
    top, mass, squares = max(highest(weights, 0, len(weights)), LOWEST), splat(0.0), splat(0.0)
    for j in range(0, len(weights), LANES):
        odds = exp(load(weights, j, LANES, 0.0) - top)
        mass, squares = mass + odds, squares + odds * odds
    return 2 * total(mass) ** 2 <= total(squares) * len(weights)
