"""Labellings from the relaxation: dives, in the whole problem or in a neighbourhood of the best."""

from collections.abc import Generator

import numpy as np

from maxsum.core.arrays import Flags, Floats, Ints, ranges
from maxsum.core.kernels.jit import kernel
from maxsum.core.kernels.union_find import find_root
from maxsum.core.layout import heaviest_labels
from maxsum.inference.lp.matrix import Matrix
from maxsum.inference.pricing.bound import CALL_WORK, Lagrangian, Part
from maxsum.inference.pricing.master import PartBound
from maxsum.inference.pricing.rebuilding import Rebuilding
from maxsum.inference.pricing.root import WHOLE, Root
from maxsum.inference.runtime.run import Steps

_SLACK = 0.02  # see `Master.relax`
# A step of a dive takes this share of the nodes that have fractions.
_STRIDE = 0.1
# The rounds of the LP that a dive in a neighbourhood should take.
_ROUNDS = 30
# Moving whole paths pays while the gap is above this share of the loss.
_WIDE = 0.5


def dive(root: Root, allowed: Flags, most_retreats: int = 5) -> Steps:
    """Take what the LP nearly takes and solve again, until it takes whole labels only.

    After a step that leaves nothing better than the best labelling, it tries a shorter one.
    """

    def relax(allowed: Flags, before: PartBound) -> Generator[None, None, PartBound]:
        found = yield from root.master.relax(Part(allowed), before.prices, _SLACK)
        yield
        return found

    run, allowed, boldness = root.run, allowed & root.hopeful, 1.0
    found = yield from relax(allowed, root.found)
    while found.solution is not None and not run.is_over and found.bound > run.target:
        if not len(labels := _step(root, found.solution.shares, boldness)):
            return
        further = yield from relax(part := root.taking(allowed, labels), found)
        if further.solution is None:
            if (most_retreats := most_retreats - 1) < 0:
                return
            if len(labels) > 1:
                boldness /= 4
                continue
            part = allowed.copy()
            part[labels] = False
            further = yield from relax(part, found)
        allowed, found = part, further


def _step(root: Root, shares: Floats, boldness: float) -> Ints:
    """The labels that a dive takes next."""
    labels = root.starts[:-1] + heaviest_labels(root.starts, shares)
    labels = labels[np.argsort(-shares[labels], kind="stable")]
    whole, labels = np.split(labels, [np.count_nonzero(shares[labels] >= 1 - WHOLE)])
    if len(root.master.paths.nodes):
        labels = labels[: 1 + int(boldness * _STRIDE * len(labels))]
        # Holding the whole labels too leaves few paths to price.
        return np.append(labels, whole) if boldness == 1 and len(labels) else labels
    # An LP often has fractions in many small places, and one choice in each can be made at once.
    matrix, is_taken = root.master.lagrangian.matrix, np.zeros(len(labels), bool)
    leader = np.arange(len(labels) + len(matrix.low))
    _mark_first_of_groups(matrix, root.starts, root.node_of[labels], leader, is_taken)
    is_taken |= (np.arange(len(labels)) < _STRIDE * len(labels)) & (shares[labels] > 0.6)
    return labels[is_taken][: 1 + int(boldness * is_taken.sum())]


def polish(root: Root, size: float = 0.3) -> Steps:
    """Dive again and again where most nodes keep their labels (large neighbourhood search).

    It first frees this share of the nodes, and then more after a short dive, or fewer after a long.
    """
    run, rng = root.run, np.random.default_rng(0)
    rebuilding = Rebuilding(run, root.master.lagrangian) if len(root.master.paths.nodes) else None
    next_gap = np.inf
    while not run.is_over:
        is_far = run.labels is None or -_WIDE * run.value < run.gap <= next_gap
        if rebuilding and is_far and root.master.rounded is not None:
            yield from rebuilding.descend(root.master.rounded if run.labels is None else run.labels)
            next_gap = run.gap * 0.8
        if run.labels is None:
            allowed = rng.random(len(root.allowed)) < 0.98  # for another dive than the last
        else:
            is_freed = _neighbourhood(root.master.lagrangian, size, rng)
            allowed = root.taking(root.allowed, (root.starts[:-1] + run.best)[~is_freed])
        n_rounds = 0
        for _ in dive(root, allowed, most_retreats=2):
            n_rounds += 1
            yield
        size = min(size * 1.1, 0.9) if n_rounds < _ROUNDS else size / 1.1


def _neighbourhood(lagrangian: Lagrangian, size: float, rng: np.random.Generator) -> Flags:
    """This share of the nodes: some blocks, or a stretch of each, or nodes that rows join."""
    paths, n = lagrangian.paths, len(lagrangian.is_free)
    if rng.random() * n >= len(paths.nodes):
        return _joined_nodes(lagrangian, int(np.ceil(size * n)), rng)
    is_in, lengths = np.ones(n, bool), np.diff(paths.start)
    if rng.random() < 0.5:
        is_in[paths.nodes] = (rng.permutation(len(lengths)) < size * len(lengths)).repeat(lengths)
    else:
        along = ranges(0 * lengths, lengths) / lengths.repeat(lengths)
        is_in[paths.nodes] = (along - rng.random()) % 1 < size
    return is_in


def _joined_nodes(lagrangian: Lagrangian, count: int, rng: np.random.Generator) -> Flags:
    """From a few nodes drawn at random, half of their rows lead to further ones, and so on."""
    matrix, columns, starts = lagrangian.matrix, lagrangian.columns, lagrangian.starts
    is_in, is_reached = np.zeros(len(starts) - 1, bool), np.zeros(len(matrix.costs), bool)
    while (missing := count - is_in.sum()) > 0:
        is_open = np.bincount(matrix.rows, is_reached[columns], len(matrix.low)) > 0
        is_open &= rng.random(len(is_open)) < 0.5
        is_reached[columns[is_open[matrix.rows]]] = True
        is_new = np.logical_or.reduceat(is_reached[: starts[-1]], starts[:-1]) & ~is_in
        new = rng.permutation(np.flatnonzero(is_new if is_new.any() else ~is_in))
        is_in[new[: missing if is_new.any() else 1 + count // 16]] = True
        is_reached[: starts[-1]] = is_in.repeat(np.diff(starts))
        lagrangian.charge(CALL_WORK + 10 * lagrangian.size)
    return is_in


@kernel
def _mark_first_of_groups(
    matrix: Matrix, starts: Ints, nodes: Ints, leader: Ints, is_first: Flags
) -> None:
    """A group is some of these nodes, joined by rows. Union-find keeps its lowest number."""
    for i, v in enumerate(nodes):
        for row in matrix.rows[matrix.start[starts[v]] : matrix.start[starts[v + 1]]]:
            a, b = find_root(leader, i), find_root(leader, len(nodes) + row)
            leader[max(a, b)] = min(a, b)
    for i in range(len(nodes)):
        is_first[i] = leader[i] == i
