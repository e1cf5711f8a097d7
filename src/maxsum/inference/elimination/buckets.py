"""Bucket (variable) elimination, for maxima and for sums: O(n k^(w + 1)) at induced width w."""

from typing import NamedTuple

import numpy as np

from maxsum.core.arrays import Floats, Ints, ranges, starts_of
from maxsum.core.kernels.exponential import exp, log
from maxsum.core.kernels.jit import inline, kernel
from maxsum.core.kernels.lanes import LANES, load, maximum, multiply_add, splat, store
from maxsum.core.layout import Layout
from maxsum.inference.elimination.blocks import (
    AT,
    Bucket,
    Tree,
    block_work,
    entries_at,
    list_inputs,
    new_bucket,
    open_bucket,
    pitch_of,
    source_of,
    sum_block,
    tops_at,
    weight_of,
)
from maxsum.inference.elimination.factor_graph import FactorGraph, pairwise_factor_graph
from maxsum.inference.elimination.ordering import EliminationPlan
from maxsum.inference.runtime.budget import Budget

# Stands in for -inf where a maximum is subtracted.
LOWEST = -1e300
DONE, BLOCKS_DONE, WORK = range(3)


class Pass(NamedTuple):
    """A walk through some positions, which can pause after any block."""

    positions: Ints
    state: Ints  # (3,)


def new_tree(
    factors: FactorGraph, plan: EliminationPlan, parts: Ints, temperature: Floats | float
) -> tuple[Tree, Ints]:
    """With room for the tables of all these components at once. Also returns their positions."""
    n, sizes = len(plan.order), np.diff(plan.part_start)[parts]
    positions, starts = (
        ranges(plan.part_start[parts], sizes),
        starts_of(plan.entries[parts].astype(np.int64)),
    )
    table_start = plan.table_start.copy()
    table_start[positions] += starts[:-1].repeat(sizes)
    plan, arena = plan._replace(table_start=table_start), np.empty(starts[-1])
    return Tree(factors, plan, np.full(n, temperature), np.zeros(n, np.int64), arena), positions


def fill_tables(
    tree: Tree, positions: Ints, bucket: Bucket, budget: Budget, labels: Ints | None = None
) -> int:
    """Returns how many positions were done in the budget. With `labels`, each component's best
    are written as soon as its tables are full, so the next may reuse their room."""
    walk = Pass(positions, np.zeros(3, np.int64))
    chosen = np.empty(0, np.int64) if labels is None else labels
    while walk.state[DONE] < len(positions) and (allowance := budget.next_slice()):
        # Shorter calls than usual, since memory that is touched for the first time is slow.
        _advance(tree, walk, bucket, chosen, allowance // 4 + 1)
        budget.spent += walk.state[WORK] + 10_000
    return int(walk.state[DONE])


def root_entries(tree: Tree, positions: Ints) -> Ints:
    """Where the arena holds each component's log Z, or its best score."""
    return tree.plan.table_start[positions[tree.plan.scope[positions, 0] == 0]]


def eliminate(
    layout: Layout, plan: EliminationPlan, parts: Ints, labels: Ints, budget: Budget
) -> int:
    """Write the best labels of these components. Returns how many were finished in the budget."""
    n, sizes = len(plan.order), np.diff(plan.part_start)[parts]
    factors, arena = (
        pairwise_factor_graph(layout),
        np.empty(int(plan.entries[parts].max(initial=0))),
    )
    tree = Tree(factors, plan, np.zeros(n), np.zeros(n, np.int64), arena)
    positions = ranges(plan.part_start[parts], sizes)
    n_done = fill_tables(tree, positions, new_bucket(factors, plan), budget, labels)
    return int(np.searchsorted(sizes.cumsum(), n_done, side="right"))


@kernel
def _advance(tree: Tree, walk: Pass, bucket: Bucket, labels: Ints, allowance: int) -> None:
    plan, state = tree.plan, walk.state
    state[WORK] = 0
    while state[DONE] < len(walk.positions):
        p = walk.positions[state[DONE]]
        if not _fill_table(tree, p, bucket, state, allowance):
            return
        state[DONE], state[BLOCKS_DONE] = state[DONE] + 1, 0
        if len(labels) and plan.scope[p, 0] == 0:
            _choose_labels(tree, p, bucket, labels)


@inline
def _fill_table(tree: Tree, p: int, bucket: Bucket, state: Ints, allowance: int) -> bool:
    """Go on with position p's table, and say whether it is finished."""
    plan = tree.plan
    k, temperature = plan.counts[plan.order[p]], tree.temperature[plan.order[p]]
    n_inputs, split, block = open_bucket(tree, p, bucket)
    work = block_work(bucket, n_inputs, block) + (temperature > 0) * (200 + k * block)
    # Of the positions that share a table, the first is the one that its parent lists.
    owner = plan.child[plan.scope[p, 1]] if plan.scope[p, 0] else p
    while owner >= 0 and owner != p:
        owner = plan.sibling[owner]
    for number in range(state[BLOCKS_DONE], int(plan.size[p]) // block):
        if state[WORK] >= allowance:
            state[BLOCKS_DONE] = number
            return False
        state[WORK] += work
        sums, pitch = sum_block(tree, p, n_inputs, split, block, number, bucket), pitch_of(block)
        for j in range(0, block, LANES):
            store(bucket.top, j, LANES, tops_at(bucket, sums, pitch, j))
        if temperature > 0:
            _soften(bucket, sums, pitch, temperature)
        table = tree.arena[plan.table_start[p] + number * block :]
        for j in range(0, block, LANES):
            entries = load(bucket.top, j, LANES, 0.0)
            store(
                table,
                j,
                block - j,
                entries if owner == p else entries + load(table, j, block - j, 0.0),
            )
    return True


@inline
def _soften(bucket: Bucket, sums: Floats, pitch: int, temperature: float) -> None:
    """From the maxima to the soft maxima."""
    beta = 1 / temperature
    for j in range(0, pitch, LANES):
        top, mass = maximum(load(bucket.top, j, LANES, 0.0), LOWEST), splat(0.0)
        for a in range(bucket.shape[0]):
            mass += exp((entries_at(bucket, sums, pitch, a, j) - top) * beta)
        store(bucket.mass, j, LANES, maximum(mass, 1.0))
    for j in range(0, pitch, LANES):
        top, mass = load(bucket.top, j, LANES, 0.0), load(bucket.mass, j, LANES, 1.0)
        store(bucket.top, j, LANES, multiply_add(temperature, log(mass), top))


@inline
def _choose_labels(tree: Tree, root: int, bucket: Bucket, labels: Ints) -> None:
    """Backwards through a component, each node takes its best label beside the later ones'."""
    plan, p = tree.plan, root
    while p == root or (p >= 0 and plan.scope[p, 0] > 0):
        score_labels(tree, p, bucket, labels)
        v, best = plan.order[p], 0
        for a in range(plan.counts[v]):
            best = a if bucket.joint[a] > bucket.joint[best] else best
        labels[v], p = best, p - 1


@kernel
def score_labels(tree: Tree, p: int, bucket: Bucket, labels: Ints) -> None:
    """Leave in `joint` the sum for each label of the node, at these labels of its scope."""
    plan, v = tree.plan, tree.plan.order[p]
    for a in range(plan.counts[v]):
        bucket.joint[a] = tree.factors.unary[tree.factors.label_start[v] + tree.fixed[v] + a]
    for i in range(list_inputs(tree, p, bucket)):
        at = bucket.inputs[i, AT]
        for column in range(1, plan.scope[p, 0] + 1):
            at += bucket.strides[i, column] * labels[plan.order[plan.scope[p, column]]]
        source, weight = source_of(tree, bucket, i), weight_of(tree, bucket, i)
        for a in range(plan.counts[v]):
            bucket.joint[a] += weight * source[at + a * bucket.strides[i, 0]]
