"""Adding up the tables in one node's bucket.

The sum has an entry for each label of the node and each tuple of its scope, with the scope's last
node varying fastest. It is made a *block* at a time: the last few nodes of the scope vary within a
block, and the others are fixed. So an edge adds either one number to a block or a vector that is
the same in all of them, and a wide node costs no more than a narrow.
"""

from typing import NamedTuple

import numpy as np

from maxsum.core.arrays import Floats, Ints, aligned_zeros
from maxsum.core.kernels.jit import inline, kernel
from maxsum.core.kernels.lanes import LANES, Lanes, load, maximum, multiply_add, splat, store
from maxsum.inference.elimination.factor_graph import FactorGraph
from maxsum.inference.elimination.ordering import EliminationPlan

BLOCK = 1024
# Beyond this many entries, the blocks of a node's labels leave the fastest cache.
_CACHED, _LEAST_BLOCK = 4096, 64
# The places of at most this many inputs' entries are remembered from block to block.
_MAPS = 8

# The columns of `Bucket.inputs`. An input is a factor, or the table of a child.
FACTOR = 0  # or -1
CHILD = 1  # its position, or -1
AT = 2  # where its table starts, past the labels that are fixed
RUN = 3  # a block's entries come in runs this long,
STEP = 4  # which are consecutive (1) or all the same entry (0)
MOVES = 5  # whether it differs from block to block
MAP = 6  # its row of `places`
_COLUMN = 7  # that of its only other node, or -1


class Tree(NamedTuple):
    """A bucket tree. A table holds t(scope) = T log Σ_a exp(sum(a, scope) / T), or at T = 0 the
    maximum."""

    factors: FactorGraph
    plan: EliminationPlan
    temperature: Floats  # (n,) each node's T
    fixed: Ints  # (n,) the label of a node whose count in the plan is 1, and 0 elsewhere
    arena: Floats


class Bucket(NamedTuple):
    """Scratch for the node in hand."""

    inputs: Ints  # (inputs, 8)
    strides: Ints  # (inputs, width + 1) for the node, and then for each of its scope
    places: Ints  # (_MAPS + 1, BLOCK) where an input keeps each run of a block
    shape: Ints  # (width + 1,) the label counts, in the same columns
    digits: Ints  # (width + 1,) the labels that are fixed in the block
    steady: Floats  # (k × block,) the sum of the inputs that do not move
    joint: Floats  # (k × block,) and of those that do
    top: Floats  # (block,)
    mass: Floats  # (block,)
    shifts: Floats  # (k,) the sum of the inputs that add one number to a block


def new_bucket(factors: FactorGraph, plan: EliminationPlan) -> Bucket:
    n_children = np.bincount(plan.scope[:, 1])[1:].max(initial=0)
    most = int(np.diff(factors.start).max(initial=0) + n_children)
    columns, k = int(plan.scope[:, 0].max(initial=0)) + 1, int(plan.counts.max(initial=1))
    indices = np.empty((most, 8), np.int64), np.empty((most, columns), np.int64)
    places, (shape, digits) = (
        np.empty((_MAPS + 1, BLOCK), np.int32),
        np.zeros((2, columns), np.int64),
    )
    pitch = LANES * -int(-min(plan.size.max(initial=1), BLOCK) // LANES)
    steady, joint, top, mass = np.split(
        aligned_zeros((2 * k + 2) * pitch), pitch * np.cumsum([k, k, 1])
    )
    return Bucket(*indices, places, shape, digits, steady, joint, top, mass, np.empty(k))


@inline
def source_of(tree: Tree, bucket: Bucket, i: int) -> Floats:
    return tree.arena if bucket.inputs[i, FACTOR] < 0 else tree.factors.pool


@inline
def weight_of(tree: Tree, bucket: Bucket, i: int) -> float:
    return 1.0 if bucket.inputs[i, FACTOR] < 0 else tree.factors.weight[bucket.inputs[i, FACTOR]]


@kernel
def list_inputs(tree: Tree, p: int, bucket: Bucket) -> int:
    """Fill in `FACTOR`, `CHILD`, `AT`, the strides and the shape. Returns how many there are."""
    factors, plan, inputs, strides = tree.factors, tree.plan, bucket.inputs, bucket.strides
    v, width, i = plan.order[p], plan.scope[p, 0], 0
    for column in range(width + 1):
        bucket.shape[column] = plan.counts[plan.order[plan.scope[p, column]] if column else v]
    for slot in factors.slots[factors.start[v] : factors.start[v + 1]]:
        f, is_first = factors.owner[slot], True
        first, last = factors.scope_start[f], factors.scope_start[f + 1]
        for u in factors.scope[first:last]:
            is_first &= plan.position[u] >= p
        if not is_first:
            continue
        at, stride = factors.table_at[f], 1
        for column in range(width + 1):
            strides[i, column] = 0
        for j in range(last - 1, first - 1, -1):
            u, column = factors.scope[j], 0
            while u != v and (column == 0 or plan.scope[p, column] != plan.position[u]):
                column += 1
            at, strides[i, column] = at + stride * tree.fixed[u], stride
            stride *= factors.label_start[u + 1] - factors.label_start[u]
        inputs[i, FACTOR], inputs[i, CHILD], inputs[i, AT], i = f, -1, at, i + 1
    child = plan.child[p]
    while child >= 0:
        j, stride = plan.scope[child, 0], 1
        for column in range(width, 0, -1):
            is_shared = plan.scope[child, j] == plan.scope[p, column]
            strides[i, column] = stride * is_shared
            if is_shared:
                j, stride = j - 1, stride * bucket.shape[column]
        inputs[i, FACTOR], inputs[i, CHILD], inputs[i, AT] = -1, child, plan.table_start[child]
        strides[i, 0], child, i = stride, plan.sibling[child], i + 1
    return i


@inline
def pitch_of(block: int) -> int:
    """Each label's part of a buffer is padded to whole lanes."""
    return (block + LANES - 1) & -LANES


@kernel
def open_bucket(tree: Tree, p: int, bucket: Bucket) -> tuple[int, int, int]:
    """Returns the number of inputs, the last column that is fixed in a block, and its size."""
    plan, inputs, strides, shape = tree.plan, bucket.inputs, bucket.strides, bucket.shape
    n_inputs, width = list_inputs(tree, p, bucket), plan.scope[p, 0]
    split, block, n_maps = width, 1, 0
    while split > 0 and block * shape[split] <= BLOCK:
        if block >= _LEAST_BLOCK and shape[0] * block * shape[split] > _CACHED:
            break
        split, block = split - 1, block * shape[split]
    for i in range(n_inputs):
        moves, n_columns, last, run, step = False, 0, 0, 1, 1
        for column in range(1, width + 1):
            if strides[i, column]:
                moves, n_columns, last = moves or column <= split, n_columns + 1, column
        for column in range(width, split, -1):
            step = strides[i, column] if run == 1 else step
            if shape[column] > 1 and (step > 1 or strides[i, column] != step * run):
                break
            run *= shape[column]
        run = run if run >= LANES or run == block else 1
        inputs[i, RUN], inputs[i, STEP], inputs[i, MOVES] = run, step * (run > 1), moves
        inputs[i, _COLUMN], inputs[i, MAP] = last if n_columns == 1 else -1, _MAPS
        if moves and run < block and n_maps < _MAPS:
            inputs[i, MAP], n_maps = n_maps, n_maps + 1
            _map_runs(plan, p, split, bucket, i)
    _sum_edges(tree, p, n_inputs, split, pitch_of(block), bucket)
    for i in range(n_inputs):
        if not inputs[i, MOVES] and inputs[i, _COLUMN] < 0:
            _add_input(tree, p, split, block, bucket, i, bucket.steady, bucket.steady)
    return n_inputs, split, block


@inline
def _sum_edges(tree: Tree, p: int, n_inputs: int, split: int, pitch: int, bucket: Bucket) -> None:
    """The node's scores and the inputs with one other node, in one pass that grows the block."""
    v, steady, size = tree.plan.order[p], bucket.steady, 1
    for a in range(bucket.shape[0]):
        store(steady, (a + 1) * pitch - LANES, LANES, splat(0.0))
        steady[a * pitch] = tree.factors.unary[tree.factors.label_start[v] + tree.fixed[v] + a]
    for column in range(tree.plan.scope[p, 0], split, -1):
        is_grown = False
        for i in range(n_inputs):
            if bucket.inputs[i, _COLUMN] != column:
                continue
            source, weight = source_of(tree, bucket, i), weight_of(tree, bucket, i)
            for a in range(bucket.shape[0]):
                at = bucket.inputs[i, AT] + a * bucket.strides[i, 0]
                for b in range(bucket.shape[column] - 1, -1, -1):
                    score, to = weight * source[at + b * bucket.strides[i, column]], b * size
                    for j in range(a * pitch, a * pitch + size):
                        steady[to + j] = steady[to * is_grown + j] + score
            is_grown = True
        for a in range(0 if is_grown else bucket.shape[0]):
            for j in range(a * pitch, a * pitch + (bucket.shape[column] - 1) * size):
                steady[size + j] = steady[j]
        size *= bucket.shape[column]


@inline
def _map_runs(plan: EliminationPlan, p: int, split: int, bucket: Bucket, i: int) -> None:
    places, inside, size = bucket.places[bucket.inputs[i, MAP]], 1, 1
    places[0] = 0
    for column in range(plan.scope[p, 0], split, -1):
        k = bucket.shape[column]
        inside *= k
        if inside > bucket.inputs[i, RUN]:
            for b in range(1, k):
                for entry in range(size):
                    places[b * size + entry] = places[entry] + b * bucket.strides[i, column]
            size *= k


@inline
def place_input(plan: EliminationPlan, p: int, split: int, bucket: Bucket, i: int) -> int:
    """Make the input's map good, and return the place of the block within its table."""
    if bucket.inputs[i, MAP] == _MAPS:
        _map_runs(plan, p, split, bucket, i)
    place = 0
    for column in range(1, split + 1):
        place += bucket.digits[column] * bucket.strides[i, column]
    return place


@kernel
def _add_input(
    tree: Tree, p: int, split: int, block: int, bucket: Bucket, i: int, sums: Floats, out: Floats
) -> None:
    """out = sums + the input."""
    at = bucket.inputs[i, AT] + place_input(tree.plan, p, split, bucket, i)
    source, weight = source_of(tree, bucket, i), weight_of(tree, bucket, i)
    places, run, step = (
        bucket.places[bucket.inputs[i, MAP]],
        bucket.inputs[i, RUN],
        bucket.inputs[i, STEP],
    )
    for a in range(bucket.shape[0]):
        table, to = source[at + a * bucket.strides[i, 0] :], a * pitch_of(block)
        if run == 1:
            for r in range(block):
                out[to + r] = sums[to + r] + weight * table[places[r]]
            continue
        for r in range(block // run):
            place, same = places[r], splat(table[places[r]])
            for j in range(0, run, LANES):
                scores = load(table, place + j, run - j, 0.0) if step else same
                old = load(sums, to + r * run + j, run - j, 0.0)
                store(out, to + r * run + j, run - j, multiply_add(weight, scores, old))


@inline
def is_one_number(bucket: Bucket, i: int, block: int) -> bool:
    return bucket.inputs[i, RUN] == block and not bucket.inputs[i, STEP]


@inline
def sum_block(
    tree: Tree, p: int, n_inputs: int, split: int, block: int, number: int, bucket: Bucket
) -> Floats:
    """This block of the sum, label by label, except for each label's entry in `shifts`."""
    inputs, k, sums = bucket.inputs, bucket.shape[0], bucket.steady
    for column in range(split, 0, -1):
        number, bucket.digits[column] = divmod(number, bucket.shape[column])
    for a in range(k):
        bucket.shifts[a] = 0.0
    for i in range(n_inputs if split else 0):
        if inputs[i, MOVES] and is_one_number(bucket, i, block):
            at = inputs[i, AT] + place_input(tree.plan, p, split, bucket, i)
            source, weight = source_of(tree, bucket, i), weight_of(tree, bucket, i)
            for a in range(k):
                bucket.shifts[a] += weight * source[at + a * bucket.strides[i, 0]]
        elif inputs[i, MOVES]:
            _add_input(tree, p, split, block, bucket, i, sums, bucket.joint)
            sums = bucket.joint
    return sums


@inline
def entries_at(bucket: Bucket, sums: Floats, pitch: int, a: int, j: int) -> Lanes:
    return load(sums, a * pitch + j, LANES, 0.0) + bucket.shifts[a]


@inline
def tops_at(bucket: Bucket, sums: Floats, pitch: int, j: int) -> Lanes:
    top = splat(-np.inf)
    for a in range(bucket.shape[0]):
        top = maximum(entries_at(bucket, sums, pitch, a, j), top)
    return top


@inline
def block_work(bucket: Bucket, n_inputs: int, block: int) -> int:
    """Of `sum_block` and the maxima."""
    n_children = 0
    for i in range(n_inputs):
        n_children += bucket.inputs[i, CHILD] >= 0
    return bucket.shape[0] * (25 + block * (2 + 7 * n_children) // 10)
