"""A training set as every learner sees it."""

from typing import NamedTuple

import numpy as np

from maxsum.core.arrays import Flags, Floats, Ints
from maxsum.core.kernels.jit import inline
from maxsum.core.kernels.lanes import LANES, load, store
from maxsum.core.layout import Layout, n_labels
from maxsum.learning.batch.batch import Batch, Scores, SparseRows, graph_of, layout_of, new_scores
from maxsum.learning.batch.constraints import SampleConstraints
from maxsum.learning.batch.gradient import Gradient, new_gradient
from maxsum.learning.batch.shard_group import ShardGroup

# In a graph with so many nodes, the nodes are the items to learn from.
LARGE_GRAPH = 1000


class Examples(NamedTuple):
    batch: Batch
    labels: Ints  # (nodes,) the true labellings, end to end; negative if unknown or ambiguous
    costs: Floats  # (nodes,) of a mistake
    importance: Floats  # (samples,) their weights, with a mean of 1 over all shards
    completions: Flags  # like `batch.allowed`, but given the labels; empty if all are known
    scores: Scores
    gradient: Gradient
    constraints: SampleConstraints = SampleConstraints()


def new_examples(
    batch: Batch,
    labels: Ints,
    costs: Floats | None = None,
    importance: Floats | None = None,
    completions: Flags | None = None,
) -> Examples:
    scores = new_scores(batch)
    return Examples(
        batch,
        labels,
        np.ones(len(labels)) if costs is None else costs,
        np.ones(len(batch.graph)) if importance is None else importance,
        np.empty(0, bool) if completions is None else completions,
        scores,
        new_gradient(batch, scores.unary, scores.pool),
    )


def with_batch(examples: Examples, batch: Batch) -> Examples:
    """The same labels, for a batch that needs buffers of other sizes."""
    return new_examples(
        batch, examples.labels, examples.costs, examples.importance, examples.completions
    )._replace(constraints=examples.constraints)


def with_unary_rows(examples: Examples, rows: SparseRows) -> Examples:
    return examples._replace(batch=examples.batch._replace(unary_rows=rows))


class Summary(NamedTuple):
    """What the driver knows of the examples."""

    n_samples: int
    n_nodes: int
    cost: float  # of a mistake at every node
    n_edges: int
    n_cyclic: int  # distinct graphs with cycles, and shards with constraints


def summarise(shards: ShardGroup[Examples]) -> Summary:
    return Summary(*map(sum, zip(*shards.each(_summary), strict=True)))


def _summary(examples: Examples) -> Summary:
    batch = examples.batch
    n_cyclic = int(np.count_nonzero(~batch.graphs.is_forest)) + bool(examples.constraints)
    return Summary(
        len(batch.graph),
        len(examples.labels),
        examples.costs.sum(),
        int(batch.edge_start[-1]),
        n_cyclic,
    )


def split_phi(batch: Batch, phi: Floats) -> list[Floats]:
    """Each sample's φ, for the edges of its `Problem`, in which repeated pairs are merged."""
    parts = np.split(phi.reshape(-1, 2, batch.k), batch.edge_start[1:-1])
    graphs = [graph_of(batch, g) for g in range(len(batch.graphs.is_forest))]
    for i, graph in enumerate(graphs[g] for g in batch.graph):
        if graph._merged is not None:
            simple, home = graph._merged
            is_reversed = graph.edges[:, 0] != simple.edges[home, 0]
            aligned = np.where(is_reversed[:, None, None], parts[i][:, ::-1], parts[i])
            parts[i] = np.zeros((simple.n_edges, 2, batch.k))
            np.add.at(parts[i], home, aligned)
    return parts


@inline
def example(examples: Examples, i: int) -> Layout:
    """Sample i, with whatever scores the buffers hold."""
    return layout_of(examples.batch, i, examples.scores)


@inline
def truth_of(examples: Examples, i: int) -> Ints:
    return examples.labels[examples.batch.node_start[i] : examples.batch.node_start[i + 1]]


@inline
def slots_of(batch: Batch, i: int) -> slice:
    """Sample i's part of an array that holds every sample's φ."""
    return slice(2 * batch.k * batch.edge_start[i], 2 * batch.k * batch.edge_start[i + 1])


@inline
def add_mistake_cost(layout: Layout, truth: Ints, costs: Floats, scale: float) -> None:
    for v in range(len(truth)):
        if truth[v] < 0:
            continue
        cost, first, k = scale * costs[v], layout.label_start[v], n_labels(layout, v)
        kept = layout.unary[first + truth[v]]
        for a in range(0, k, LANES):
            store(layout.unary, first + a, k - a, load(layout.unary, first + a, k - a, 0.0) + cost)
        layout.unary[first + truth[v]] = kept
