"""Weaker edges for a graph that has fewer known labels than the training graph had.

Known labels anchor each class. Without them, tables that served well can make one class
everywhere the best labelling: a *flood*.
"""

import numpy as np

from maxsum.core.arrays import Floats, Ints, pieces, ranges, starts_of
from maxsum.inference.solve import solve
from maxsum.learning.batch.batch import Batch, graph_of, problem_of, values_of, work_per_sample
from maxsum.learning.parametrisation.known_labels import KnownLabels

# The predicted labels keep this share of the lead over a flood that the node scores give them.
_LEAST_LEAD, _SWEEPS = 0.25, 8


def safe_edge_weight(batch: Batch, w: Floats, truth: Ints) -> float:
    """The greatest factor on the tables, up to 1, at which the training graph would not flood."""
    problem, nodes = problem_of(batch, 0, graph_of(batch, 0), w), np.flatnonzero(truth >= 0)
    anchored = problem.condition(dict(zip(nodes.tolist(), truth[nodes].tolist(), strict=True)))
    if (labels := solve(anchored, work_limit=_SWEEPS * work_per_sample(batch)).labels) is None:
        return 1.0
    floods = np.array([problem.score(np.full(len(labels), label)) for label in range(batch.k)])
    at_nodes = problem.unary[np.arange(len(labels)), labels].sum() - problem.unary.sum(axis=0)
    at_edges = problem.score(labels) - floods - at_nodes
    weights = (1 - _LEAST_LEAD) * at_nodes[at_edges < 0] / -at_edges[at_edges < 0]
    return max(float(weights.min(initial=1.0)), 0.0)


def with_safe_edges(batch: Batch, known: KnownLabels) -> Batch:
    """Each sample's factor rises from the safe one to 1, with its share of known labels."""
    if (least := known.get("edge_weight", 1.0)) == 1:
        return batch
    is_known = np.zeros(batch.node_start[-1], bool)
    if len(batch.allowed):
        is_known = batch.allowed.reshape(-1, batch.k).sum(axis=1) == 1
    shares = np.diff(starts_of(is_known)[batch.node_start]) / np.diff(batch.node_start).clip(1)
    factors = np.interp(shares, [0, len(known["nodes"]) / known["n_nodes"]], [least, 1])
    rows, (first, last) = batch.table_rows, batch.table_span.T
    start, entries = pieces(rows.start, ranges(first, last - first))
    spans = starts_of(last - first)
    value = values_of(rows)[entries] * factors.repeat(np.diff(start[spans]))
    return batch._replace(
        table_rows=rows._replace(start=start, group=rows.group[entries], value=value),
        table_span=np.column_stack([spans[:-1], spans[1:]]),
    )
