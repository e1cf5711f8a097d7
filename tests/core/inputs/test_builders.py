import networkx as nx
import numpy as np
import pytest
from scipy import sparse

import maxsum as ms


def test_parents():
    assert ms.Graph.from_parents([2, -1, 1, 1, -1]).edges.tolist() == [[2, 0], [1, 2], [1, 3]]
    assert ms.is_acyclic(ms.Graph.from_parents(np.arange(1000) - 1))
    for parents, message in [
        ([1, 2, 1], "own ancestor"),
        ([0], "own ancestor"),
        ([-1, 5], "node 1 is 5"),
    ]:
        with pytest.raises(ms.InputError, match=message):
            ms.Graph.from_parents(parents)


@pytest.mark.parametrize("form", [np.array, sparse.csr_matrix, sparse.coo_array])
def test_adjacency(form):
    assert ms.Graph.from_adjacency(form([[1, 2, 0], [2, 0, 0], [0.5, 0, 0]])).edges.tolist() == [
        [0, 1],
        [0, 2],
    ]


def test_networkx():
    graph = nx.DiGraph([("b", "a"), ("c", "b")])
    graph.add_node("alone")
    assert ms.Graph.from_networkx(graph) == ms.Graph(4, [(0, 1), (2, 0)])


def test_nearest_neighbours():
    points = np.random.default_rng(0).normal(size=(30, 2))
    nearest = np.linalg.norm(points[:, None] - points, axis=2).argsort(axis=1)[:, 1:4]
    expected = sorted({tuple(sorted((u, v))) for u, row in enumerate(nearest) for v in row})
    assert list(map(tuple, ms.Graph.nearest_neighbours(points, 3).edges)) == expected
    assert ms.Graph.nearest_neighbours(np.zeros((3, 1)), 9) == ms.Graph.complete(3)
