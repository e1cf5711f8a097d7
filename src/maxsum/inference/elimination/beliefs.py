"""The pass back down a bucket tree, which gives marginals, or at T = 0 max-marginals.

Each table is replaced by the belief in its scope: a probability, or the best score with that tuple.
A bucket multiplies that by p(label | scope), and sums the result down to each of its inputs.
"""

from typing import NamedTuple

import numpy as np

from maxsum.core.arrays import Floats, Ints, aligned_zeros
from maxsum.core.kernels.exponential import exp, log
from maxsum.core.kernels.jit import inline, kernel
from maxsum.core.kernels.lanes import (
    LANES,
    Lanes,
    greatest,
    if_greater,
    load,
    maximum,
    splat,
    store,
    total,
)
from maxsum.core.kernels.vectors import fill
from maxsum.inference.elimination.blocks import (
    AT,
    CHILD,
    FACTOR,
    MAP,
    MOVES,
    RUN,
    STEP,
    Bucket,
    Tree,
    block_work,
    entries_at,
    is_one_number,
    open_bucket,
    pitch_of,
    place_input,
    sum_block,
    tops_at,
)
from maxsum.inference.elimination.buckets import (
    BLOCKS_DONE,
    DONE,
    LOWEST,
    WORK,
    Pass,
    root_entries,
)
from maxsum.inference.runtime.budget import Budget

# Less counts as 0, so that no product becomes a slow subnormal number.
_LEAST_BELIEF = 1e-200


class Beliefs(NamedTuple):
    nodes: Floats  # like unary
    start: Ints  # (f + 1,) factor i has factors[start[i]:start[i + 1]], or nothing if unwanted
    factors: Floats
    entropy: Floats  # (n,) of each node given its scope, where its temperature is not 0 or 1


class _Scratch(NamedTuple):
    children: Floats  # the beliefs for the tables that the bucket in hand still reads
    steady: Floats  # (k × block,) summed over the blocks
    by_label: Floats  # (k,) summed over one block


def find_beliefs(
    tree: Tree, positions: Ints, bucket: Bucket, start: Ints, budget: Budget
) -> Beliefs | None:
    """After `fill_tables`, whose tables it uses up. `None` if the budget ran out."""
    plan, is_max = tree.plan, not tree.temperature.any()
    nothing = -np.inf if is_max else 0.0
    nodes, factors = np.full(len(tree.factors.unary), nothing), np.full(start[-1], nothing)
    beliefs = Beliefs(nodes, start, factors, np.zeros(len(plan.order)))
    tree.arena[root_entries(tree, positions)] = 0.0 if is_max else 1.0
    below = np.bincount(plan.scope[positions, 1], plan.size[positions])[1:].max(initial=0)
    children = np.empty(min(int(below), len(tree.arena)))
    scratch = _Scratch(children, aligned_zeros(len(bucket.steady)), np.empty_like(bucket.shifts))
    walk = Pass(positions[::-1].copy(), np.zeros(3, np.int64))
    while walk.state[DONE] < len(positions) and (allowance := budget.next_slice()):
        _advance(tree, walk, bucket, scratch, beliefs, allowance)
        budget.spent += walk.state[WORK] + 10_000
    return beliefs if walk.state[DONE] == len(positions) else None


@kernel
def _advance(
    tree: Tree, walk: Pass, bucket: Bucket, scratch: _Scratch, beliefs: Beliefs, allowance: int
) -> None:
    plan, state = tree.plan, walk.state
    state[WORK] = 0
    while state[DONE] < len(walk.positions):
        p = walk.positions[state[DONE]]
        if not _empty_bucket(tree, p, bucket, scratch, beliefs, state, allowance):
            return
        child, at = plan.child[p], 0
        while child >= 0:
            for entry in range(int(plan.size[child])):
                tree.arena[plan.table_start[child] + entry] = scratch.children[at + entry]
            child, at = plan.sibling[child], at + int(plan.size[child])
        state[DONE], state[BLOCKS_DONE] = state[DONE] + 1, 0


@inline
def _empty_bucket(
    tree: Tree,
    p: int,
    bucket: Bucket,
    scratch: _Scratch,
    beliefs: Beliefs,
    state: Ints,
    allowance: int,
) -> bool:
    plan, v = tree.plan, tree.plan.order[p]
    k, temperature, first = plan.counts[v], tree.temperature[v], tree.factors.label_start[v]
    n_inputs, split, block = open_bucket(tree, p, bucket)
    is_max, child, size, pitch = temperature == 0, plan.child[p], 0, pitch_of(block)
    nothing = -np.inf if is_max else 0.0
    work = 2 * block_work(bucket, n_inputs, block) + 300 + k * block
    if state[BLOCKS_DONE] == 0:
        while child >= 0:
            child, size = plan.sibling[child], size + int(plan.size[child])
        fill(scratch.children, 0, size, nothing)
        fill(scratch.steady, 0, k * pitch, nothing)
    for number in range(state[BLOCKS_DONE], int(plan.size[p]) // block):
        if state[WORK] >= allowance:
            state[BLOCKS_DONE] = number
            return False
        state[WORK] += work
        sums = sum_block(tree, p, n_inputs, split, block, number, bucket)
        above = tree.arena[plan.table_start[p] + number * block :]
        if is_max:
            _subtract_tops(bucket, sums, block, above)
        else:
            beliefs.entropy[v] += _condition(bucket, sums, block, temperature, above)
        for a in range(k):
            lanes = splat(nothing)
            for j in range(a * pitch, (a + 1) * pitch, LANES):
                new = load(bucket.joint, j, LANES, 0.0)
                store(
                    scratch.steady,
                    j,
                    LANES,
                    _joined(load(scratch.steady, j, LANES, 0.0), new, is_max),
                )
                lanes = _joined(lanes, new, is_max)
            scratch.by_label[a] = greatest(lanes) if is_max else total(lanes)
            _add_one(beliefs.nodes, first + tree.fixed[v] + a, scratch.by_label[a], is_max)
        if split:
            _pass_down(tree, p, n_inputs, split, block, True, bucket, scratch, beliefs)
    _pass_down(tree, p, n_inputs, split, block, False, bucket, scratch, beliefs)
    return True


@inline
def _subtract_tops(bucket: Bucket, sums: Floats, block: int, above: Floats) -> None:
    pitch = pitch_of(block)
    for j in range(0, block, LANES):
        top = maximum(tops_at(bucket, sums, pitch, j), LOWEST)
        best = load(above, j, block - j, -np.inf)
        for a in range(bucket.shape[0]):
            loss = entries_at(bucket, sums, pitch, a, j) - top
            store(bucket.joint, a * pitch + j, LANES, best + loss)


@inline
def _condition(
    bucket: Bucket, sums: Floats, block: int, temperature: float, above: Floats
) -> float:
    """Turn the sum into probabilities. Returns the block's term of the entropy."""
    beta, entropy, pitch = 1 / temperature, splat(0.0), pitch_of(block)
    for j in range(0, block, LANES):
        top = maximum(tops_at(bucket, sums, pitch, j), LOWEST)
        mass = surprise = splat(0.0)
        for a in range(bucket.shape[0]):
            below = (entries_at(bucket, sums, pitch, a, j) - top) * beta
            odds = exp(below)
            store(bucket.joint, a * pitch + j, LANES, odds)
            mass, surprise = mass + odds, surprise - odds * maximum(below, LOWEST)
        mass, belief = maximum(mass, 1.0), load(above, j, block - j, 0.0)
        scale = if_greater(belief, _LEAST_BELIEF, belief, 0.0) / mass
        store(bucket.mass, j, LANES, scale)
        if temperature != 1:
            entropy += scale * surprise + belief * log(mass)
    for a in range(bucket.shape[0]):
        for j in range(0, block, LANES):
            odds = load(bucket.joint, a * pitch + j, LANES, 0.0)
            store(bucket.joint, a * pitch + j, LANES, odds * load(bucket.mass, j, LANES, 0.0))
    return total(entropy)


@inline
def _joined(a: Lanes, b: Lanes, is_max: bool) -> Lanes:
    return maximum(a, b) if is_max else a + b


@inline
def _combine(out: Floats, to: int, source: Floats, at: int, count: int, is_max: bool) -> None:
    for j in range(0, count, LANES):
        old, new = load(out, to + j, count - j, 0.0), load(source, at + j, count - j, 0.0)
        store(out, to + j, count - j, _joined(old, new, is_max))


@inline
def _reduced(source: Floats, at: int, count: int, is_max: bool) -> float:
    nothing = -np.inf if is_max else 0.0
    lanes = splat(nothing)
    for j in range(0, count, LANES):
        lanes = _joined(lanes, load(source, at + j, count - j, nothing), is_max)
    return greatest(lanes) if is_max else total(lanes)


@kernel
def _pass_down(
    tree: Tree,
    p: int,
    n_inputs: int,
    split: int,
    block: int,
    moves: bool,
    bucket: Bucket,
    scratch: _Scratch,
    beliefs: Beliefs,
) -> None:
    """Add one block to the inputs that move, or the sum of all blocks to those that do not."""
    plan, inputs, v, next_child = tree.plan, bucket.inputs, tree.plan.order[p], 0
    source, is_max = bucket.joint if moves else scratch.steady, tree.temperature[v] == 0
    for i in range(n_inputs):
        f, out, at = inputs[i, FACTOR], scratch.children, next_child
        if f < 0:
            next_child += int(plan.size[inputs[i, CHILD]])
        if inputs[i, MOVES] != moves or (f >= 0 and beliefs.start[f] == beliefs.start[f + 1]):
            continue
        if f >= 0:
            out, at = beliefs.factors, beliefs.start[f] + inputs[i, AT] - tree.factors.table_at[f]
        at += place_input(plan, p, split, bucket, i)
        places, run = bucket.places[inputs[i, MAP]], inputs[i, RUN]
        for a in range(plan.counts[v]):
            to, first = at + a * bucket.strides[i, 0], a * pitch_of(block)
            if moves and is_one_number(bucket, i, block):
                _add_one(out, to, scratch.by_label[a], is_max)
            elif run == 1:
                for r in range(block):
                    _add_one(out, to + places[r], source[first + r], is_max)
            elif inputs[i, STEP]:
                for r in range(block // run):
                    _combine(out, to + places[r], source, first + r * run, run, is_max)
            else:
                for r in range(block // run):
                    _add_one(
                        out, to + places[r], _reduced(source, first + r * run, run, is_max), is_max
                    )


@inline
def _add_one(out: Floats, to: int, value: float, is_max: bool) -> None:
    out[to] = max(out[to], value) if is_max else out[to] + value
