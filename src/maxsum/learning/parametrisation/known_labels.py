"""The labels of one partly labelled training graph, which hold again when that graph is predicted.

The graph is recognised by a checksum of its edges and of its nodes' features, so it may come in
another form: sparse or dense, in single precision, or with its edges in another order.
"""

from collections.abc import Mapping
from operator import index
from typing import Any

import numpy as np
import scipy

from maxsum.core.arrays import Flags, Ints
from maxsum.core.graph import Graph
from maxsum.learning.batch.batch import SparseRows, values_of
from maxsum.learning.features.encoder import count_rows
from maxsum.learning.features.transformed import Transformed
from maxsum.learning.inputs.samples import Samples
from maxsum.learning.parametrisation.linear import Factored

# As a model's notes store them.
KnownLabels = Mapping[str, Any]


def remember(form: Factored, samples: Samples, truth: Ints) -> KnownLabels:
    """`samples` has one sample, and `truth` the class of each node, or a negative number."""
    (graph,), nodes = samples.graphs, np.flatnonzero(truth >= 0)
    return {
        "n_nodes": graph.n_nodes,
        "edges": _edge_checksum(graph),
        "features": _feature_checksums(form, samples)[0],
        "nodes": nodes.tolist(),
        "classes": truth[nodes].tolist(),
    }


def with_known_labels(
    samples: Samples, form: Factored, known: KnownLabels, n_classes: int, is_asked: Flags | None
) -> Samples:
    """The labels become `allowed` in each sample that is the training graph and has none yet.

    Nodes that a score `is_asked` about keep all labels, so that no score is told its answers.
    """
    alike = [
        i
        for i, graph in enumerate(samples.graphs)
        if samples.allowed[i] is None
        and graph.n_nodes == known["n_nodes"]
        and _edge_checksum(graph) == known["edges"]
    ]
    checksums, allowed = _feature_checksums(form, samples) if alike else [], list(samples.allowed)
    for i in (i for i in alike if checksums[i] == known["features"]):
        allowed[i] = mask = np.ones((known["n_nodes"], n_classes), bool)
        mask[known["nodes"]] = np.eye(n_classes, dtype=bool)[known["classes"]]
        if is_asked is not None:
            mask[is_asked[samples.node_start[i] : samples.node_start[i + 1]]] = True
    return samples._replace(allowed=allowed)


def check_known_labels(known: KnownLabels, n_classes: int) -> None:
    """Raises `ValueError` or `TypeError` if those of a file are damaged."""
    n_nodes, *_ = (index(known[name]) for name in ("n_nodes", "edges", "features"))
    if not 0 <= known.get("edge_weight", 1.0) <= 1 or n_nodes < 1:
        raise ValueError("the weight of its edges, or the size of its graph, is out of range")
    for node, label in zip(known["nodes"], known["classes"], strict=True):
        if type(node) is not int or type(label) is not int:
            raise TypeError("its known labels are not numbered")
        if not (0 <= node < n_nodes and 0 <= label < n_classes):
            raise ValueError("a known label is out of range")


def _edge_checksum(graph: Graph) -> int:
    return int(_hashes(*np.sort(graph.edges, axis=1).T).sum())


def _feature_checksums(form: Factored, samples: Samples) -> list[int]:
    """A fitted model's output can jump when its input is rounded, so the input is what counts."""
    if isinstance(form.encoder, Transformed):
        inputs = [
            form.encoder.numbers(own) if count_rows(own) else None for own in samples.features
        ]
        if any(own is not None for own in inputs):
            entries = (scipy.sparse.coo_array((0, 0) if own is None else own) for own in inputs)
            return [int(_entry_hashes(own.row, own.col, own.data).sum()) for own in entries]
    rows = SparseRows(*form.own_rows(samples), 0)
    places = np.arange(len(rows.start) - 1) - samples.node_start[:-1].repeat(
        np.diff(samples.node_start)
    )
    hashes = _entry_hashes(np.repeat(places, np.diff(rows.start)), rows.group, values_of(rows))
    return [int(own.sum()) for own in np.split(hashes, rows.start[samples.node_start[1:-1]])]


def _entry_hashes(rows: Ints, columns: Ints, values: Any) -> Any:
    with np.errstate(over="ignore"):
        return _hashes(rows, columns, values.astype(np.float32).view(np.uint32))


def _hashes(*columns: Any) -> Any:
    """One for each row. Their sum, which wraps round, does not depend on their order."""
    hashes = np.ones(len(columns[0]), np.uint64)
    for column in columns:
        hashes = (hashes + column.astype(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(29)
    return hashes
