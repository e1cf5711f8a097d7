"""Many samples as flat arrays, and the linear map from weights to their scores.

Weights come in *groups* of consecutive entries, and every parametrisation is a sparse sum of
groups. A node's scores are Σ_j x_j w_j, with a group of k weights for each feature j; a table
is such a sum of groups of k² weights; and a distance penalty's weight, like each single score of
the general form, is a sum of groups of one. Learners know nothing else about a model.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy

from maxsum.core.adjacency import Adjacency
from maxsum.core.arrays import Flags, Floats, Ints, starts_of
from maxsum.core.distances import term_of
from maxsum.core.graph import Graph
from maxsum.core.kernels.jit import inline, kernel
from maxsum.core.kernels.lanes import LANES, load, multiply_add, splat, store
from maxsum.core.kernels.vectors import add_scaled, fill
from maxsum.core.layout import Layout
from maxsum.core.problem import Problem
from maxsum.learning.batch.pairs import DistancePairs, Pairs


class SparseRows(NamedTuple):
    """Compressed rows. Each gives `width` scores: Σ_i value[i] × the weights of group[i]."""

    start: Ints
    group: Ints
    value: Floats  # empty if every value is 1
    width: int
    # If not empty, groups are short, and this says which score each of their weights feeds.
    position: Ints = np.empty(0, np.int32)


@inline
def value_at(rows: SparseRows, i: int) -> float:
    return rows.value[i] if len(rows.value) else 1.0


def values_of(rows: SparseRows) -> Floats:
    return rows.value if len(rows.value) else np.ones(len(rows.group))


def matrix_of(rows: SparseRows, n_groups: int) -> Any:
    """The rows as a SciPy matrix, with a column for each group."""
    shape = len(rows.start) - 1, n_groups
    return scipy.sparse.csr_array((values_of(rows), rows.group, rows.start), shape)


class Graphs(NamedTuple):
    """The `Adjacency` of each distinct graph, end to end."""

    node_start: Ints
    arc_start: Ints
    ends: Ints
    start: Ints
    split: Ints
    arcs: Ints
    order: Ints
    is_forest: Flags


class Batch(NamedTuple):
    k: int  # labels at every node
    pairs: Pairs  # what stands for a table
    group_start: Ints  # (groups + 1,) group j is weights[group_start[j]:group_start[j + 1]]
    tie: Ints  # (groups,) the symmetry that a group's table keeps
    unary_rows: SparseRows
    unary_start: Ints  # (samples + 1,) the rows that give a sample's node scores
    table_rows: SparseRows
    table_span: Ints  # (samples, 2) the rows that give its tables; samples may share them
    table: Ints  # (edges,) each edge's table, among those of its sample
    node_start: Ints  # (samples + 1,)
    edge_start: Ints  # (samples + 1,)
    graph: Ints  # (samples,) each one's place in `graphs`
    graphs: Graphs
    bans: Floats = np.empty(0)  # (k²,) 0 or -inf, added to every table; or empty
    allowed: Flags = np.empty(0, bool)  # (nodes × k,) arc-consistent with the bans; or empty


class Scores(NamedTuple):
    """Room for the scores of any one sample, and the parts of a `Layout` that all share."""

    unary: Floats
    pool: Floats
    label_steps: Ints  # 0, k, 2k, ...
    table_steps: Ints  # where each table starts in the pool
    ones: Floats


def new_batch(
    k: int,
    pairs: Pairs,
    group_start: Ints,
    tie: Ints,
    unary_rows: SparseRows,
    unary_start: Ints,
    table_rows: SparseRows,
    table_span: Ints,
    table: Ints,
    graphs: list[Graph],
) -> Batch:
    place, packed = pack_graphs(graphs)
    node_start = starts_of(np.diff(packed.node_start)[place])
    edge_start = starts_of(np.diff(packed.arc_start)[place] // 2)
    return Batch(
        k,
        pairs,
        group_start,
        tie,
        unary_rows,
        unary_start,
        table_rows,
        table_span,
        table,
        node_start,
        edge_start,
        place,
        packed,
    )


def pack_graphs(graphs: list[Graph]) -> tuple[Ints, Graphs]:
    numbers: dict[int, int] = {}
    place = np.array([numbers.setdefault(id(graph), len(numbers)) for graph in graphs], np.int64)
    distinct = [graphs[i]._adjacency for i in np.unique(place, return_index=True)[1]]
    ends, start, split, arcs, order, is_forest = zip(*distinct, strict=True)
    return place, Graphs(
        starts_of([len(nodes) for nodes in order]),
        starts_of([len(nodes) for nodes in ends]),
        *map(np.concatenate, (ends, start, split, arcs, order, [is_forest])),
    )


def graph_of(batch: Batch, g: int) -> Graph:
    """One of the batch's distinct graphs."""
    graphs = batch.graphs
    ends = graphs.ends[graphs.arc_start[g] : graphs.arc_start[g + 1]]
    return Graph(graphs.node_start[g + 1] - graphs.node_start[g], ends.reshape(-1, 2))


@inline
def count_tables(batch: Batch, n_rows: int) -> int:
    return n_rows * batch.table_rows.width // batch.pairs.given


def new_scores(batch: Batch) -> Scores:
    k, n, m = batch.k, np.diff(batch.node_start).max(), np.diff(batch.edge_start).max()
    n_tables, size = count_tables(batch, np.diff(batch.table_span).max()), batch.pairs.size
    return Scores(
        unary=np.zeros(n * k),
        pool=np.zeros(n_tables * size),
        label_steps=np.arange(max(n, 2 * m) + 1) * k,
        table_steps=np.arange(n_tables + 1) * size,
        ones=np.ones(m),
    )


def work_per_sample(batch: Batch) -> float:
    """Roughly what it takes to score and sweep an average sample once."""
    per_label = min(batch.k / 3, 12) if isinstance(batch.pairs, DistancePairs) else batch.k / 3
    work = batch.edge_start[-1] * (100 + batch.k * per_label)
    for rows in (batch.unary_rows, batch.table_rows):
        work += len(rows.group) * (2 + rows.width / 4)
    return 200 + float(work) / len(batch.graph)


def samples_per_call(batch: Batch) -> int:
    """Kernels cannot be interrupted, so one call covers about 10 ms of samples."""
    return int(np.ceil(1e7 / work_per_sample(batch)))


@inline
def adjacency_of(batch: Batch, i: int) -> Adjacency:
    graphs, g = batch.graphs, batch.graph[i]
    node, last_node = graphs.node_start[g], graphs.node_start[g + 1]
    arc, last_arc = graphs.arc_start[g], graphs.arc_start[g + 1]
    return Adjacency(
        graphs.ends[arc:last_arc],
        graphs.start[node + g : last_node + g + 1],
        graphs.split[node:last_node],
        graphs.arcs[arc:last_arc],
        graphs.order[node:last_node],
        graphs.is_forest[g],
    )


@inline
def layout_of(batch: Batch, i: int, scores: Scores) -> Layout:
    """Sample i, with whatever `scores` holds. Its pool is to be read through `batch.pairs`."""
    graph = adjacency_of(batch, i)
    n, n_arcs = len(graph.order), len(graph.ends)
    n_tables = count_tables(batch, batch.table_span[i, 1] - batch.table_span[i, 0])
    return Layout(
        graph,
        scores.label_steps[: n + 1],
        scores.label_steps[: n_arcs + 1],
        scores.unary[: n * batch.k],
        batch.table[batch.edge_start[i] : batch.edge_start[i + 1]],
        scores.ones[: n_arcs // 2],
        scores.table_steps[: n_tables + 1],
        scores.pool[: n_tables * batch.pairs.size],
    )


@kernel
def apply_rows(
    rows: SparseRows, first: int, last: int, starts: Ints, w: Floats, out: Floats
) -> None:
    """Write the scores of these rows to `out`. `starts` is the batch's `group_start`."""
    width = rows.width
    for r in range(first, last):
        at, entries = (r - first) * width, range(rows.start[r], rows.start[r + 1])
        if len(rows.position):
            fill(out, at, width, 0.0)
            for i in entries:
                for j in range(starts[rows.group[i]], starts[rows.group[i] + 1]):
                    out[at + rows.position[j]] += value_at(rows, i) * w[j]
            continue
        # Four sums at once share the work of reading the row, and hide each other's latency.
        for a in range(0, width, 4 * LANES):
            b, c, d = a + LANES, a + 2 * LANES, a + 3 * LANES
            sum_a = sum_b = sum_c = sum_d = splat(0.0)
            for i in entries:
                value, group = value_at(rows, i), starts[rows.group[i]]
                sum_a = multiply_add(value, load(w, group + a, width - a, 0.0), sum_a)
                if b < width:
                    sum_b = multiply_add(value, load(w, group + b, width - b, 0.0), sum_b)
                    sum_c = multiply_add(value, load(w, group + c, width - c, 0.0), sum_c)
                    sum_d = multiply_add(value, load(w, group + d, width - d, 0.0), sum_d)
            store(out, at + a, width - a, sum_a)
            store(out, at + b, width - b, sum_b)
            store(out, at + c, width - c, sum_c)
            store(out, at + d, width - d, sum_d)


@inline
def forbid(allowed: Flags, first: int, unary: Floats) -> None:
    """Give -inf to the labels that `allowed[first:]` rules out, if it is not empty."""
    for label in range(len(unary) if len(allowed) else 0):
        unary[label] = unary[label] if allowed[first + label] else -np.inf


@kernel
def score_nodes(batch: Batch, i: int, w: Floats, unary: Floats) -> None:
    first, last = batch.unary_start[i], batch.unary_start[i + 1]
    apply_rows(batch.unary_rows, first, last, batch.group_start, w, unary)
    size = (last - first) * batch.unary_rows.width
    forbid(batch.allowed, batch.node_start[i] * batch.k, unary[:size])


@kernel
def score_tables(batch: Batch, i: int, w: Floats, pool: Floats) -> None:
    first, last = batch.table_span[i, 0], batch.table_span[i, 1]
    apply_rows(batch.table_rows, first, last, batch.group_start, w, pool)
    size = len(batch.bans)
    # From the end, since a table that grows from a weight overwrites the later weights.
    for t in range(count_tables(batch, last - first) - 1 if size else -1, -1, -1):
        weight = pool[t]
        for j in range(len(batch.pairs.unit)):
            pool[t * size + j] = weight * batch.pairs.unit[j]
        add_scaled(pool, t * size, 1.0, batch.bans, 0, size)


@inline
def share_tables(batch: Batch, i: int, j: int) -> bool:
    span = batch.table_span
    return span[i, 0] == span[j, 0] and span[i, 1] == span[j, 1]


def problem_of(batch: Batch, i: int, graph: Graph, w: Floats) -> Problem:
    """Sample i as a `Problem` that owns its scores."""
    first, last = batch.table_span[i]
    unary = np.empty(graph.n_nodes * batch.k)
    pool = np.empty(count_tables(batch, last - first) * batch.pairs.size)
    score_nodes(batch, i, w, unary)
    score_tables(batch, i, w, pool)
    return problem_with(batch, i, graph, unary, pool)


def problem_with(batch: Batch, i: int, graph: Graph, unary: Floats, pool: Floats) -> Problem:
    """Sample i as a `Problem` with a copy of these scores."""
    k, pairs = batch.k, batch.pairs
    tables = pool if isinstance(pairs, DistancePairs) else pool.reshape(-1, k, k)
    table = batch.table[batch.edge_start[i] : batch.edge_start[i + 1]]
    given = tables[0] if len(tables) == 1 else tables[table]
    pairwise = term_of(pairs.penalty, given) if isinstance(pairs, DistancePairs) else given
    return Problem(graph, unary.reshape(-1, k), pairwise)
