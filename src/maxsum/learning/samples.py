"""The inputs of a classifier, in every form that it accepts."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from maxsum.core.errors import InputError
from maxsum.core.graph import Graph
from maxsum.learning.joint import JointFeatures
from maxsum.learning.vocabulary import Sequences

NAMED_GRAPHS = {"chain": Graph.chain, "complete": Graph.complete}


@dataclass(frozen=True, eq=False)
class Sample:
    """One input of a classifier.

    Args:
        features: A matrix with a row for each node, dense or sparse, or a sequence with a
            discrete input for each node.
        edges: Its own graph, as a `Graph` or an (m, 2) array. It overrides the classifier's.
    """

    features: Any
    _: KW_ONLY
    edges: Graph | ArrayLike | None = None


@contextmanager
def in_sample(i: int) -> Iterator[None]:
    """Name the sample in any error about it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"sample {i}: {error}") from None


def as_list(items: Any, what: str) -> list[Any]:
    if isinstance(items, str | Mapping) or sparse.issparse(items) or not np.iterable(items):
        raise InputError(
            f"{what} must be a list with an item for each sample, not {type(items).__name__}"
        )
    return list(items)


def read_samples(X: Any, graph: Graph | str) -> tuple[list[Any], list[Graph]]:
    """Each sample's features, not yet checked, and its graph."""
    features, graphs = [], []
    own_graphs: dict[tuple[int, int], Graph] = {}
    for i, sample in enumerate(as_list(X, "X")):
        with in_sample(i):
            nodes, edges = _unpack(sample)
            n = _count_nodes(nodes)
            if edges is None:
                edges = graph if isinstance(graph, Graph) else _named_graph(graph, n)
            elif not isinstance(edges, Graph):
                if (id(edges), n) not in own_graphs:
                    own_graphs[id(edges), n] = Graph(n, edges)
                edges = own_graphs[id(edges), n]
            if edges.n_nodes != n:
                raise InputError(
                    f"it has features for {n} nodes, but its graph has {edges.n_nodes}"
                )
        features.append(nodes)
        graphs.append(edges)
    return features, graphs


def _unpack(sample: Any) -> tuple[Any, Any]:
    if isinstance(sample, Sample):
        return sample.features, sample.edges
    if isinstance(sample, JointFeatures):
        return sample, sample.graph
    is_pair = isinstance(sample, tuple) and len(sample) == 2
    if is_pair and (isinstance(sample[1], Graph) or _is_edge_list(sample[1])):
        return sample
    return sample, None


def _is_edge_list(item: Any) -> bool:
    if isinstance(item, np.ndarray):
        return item.ndim == 2 or item.size == 0
    return isinstance(item, list) and (not item or isinstance(item[0], list | tuple | np.ndarray))


def _count_nodes(features: Any) -> int:
    if isinstance(features, JointFeatures):
        return features.graph.n_nodes
    try:
        return features.shape[0] if sparse.issparse(features) else len(features)
    except TypeError:
        raise InputError(
            f"it is {features!r}, not features for each of its nodes. X is a list of samples, "
            "so a single sample goes in a list of its own"
        ) from None


@lru_cache(maxsize=256)
def _named_graph(name: str, n: int) -> Graph:
    return NAMED_GRAPHS[name](n)


def read_labels(Y: Any, graphs: list[Graph]) -> Sequences:
    sequences = as_list(Y, "Y")
    if len(sequences) != len(graphs):
        raise InputError(f"X has {len(graphs)} samples, but Y has {len(sequences)}")
    labels = Sequences(sequences, "label")
    for i, (graph, sequence) in enumerate(zip(graphs, sequences, strict=True)):
        if graph.n_nodes != len(sequence):
            raise InputError(
                f"sample {i}: it has {graph.n_nodes} nodes, but {len(sequence)} labels"
            )
    return labels
