import numpy as np
import pytest
from scipy import sparse

import maxsum as ms
from maxsum.learning.batch.consistency import make_arc_consistent
from maxsum.learning.inputs.samples import read_samples
from maxsum.learning.parametrisation.linear import Joint


def fixed_point(graph, is_open, allowed):
    for _ in range(allowed.size):
        before = allowed.sum()
        for (u, v), pairs in zip(graph.edges, is_open, strict=True):
            allowed[v] &= pairs[allowed[u]].any(axis=0)
            allowed[u] &= pairs[:, allowed[v]].any(axis=1)
        if allowed.sum() == before:
            break
    return allowed & allowed.any(axis=1).all()


@pytest.mark.parametrize("k", [3, 64, 70])
def test_each_sample_gets_its_own_fixed_point(k):
    rng = np.random.default_rng(k)
    graphs = [
        ms.Graph.chain(6),
        ms.Graph(0),
        ms.Graph(3, [(2, 0), (0, 2)]),
        ms.Graph.complete(4),
    ] * 10
    X = [ms.JointFeatures(g, k, sparse.eye(g.n_nodes * k, 1), sparse.eye(k * k, 1)) for g in graphs]
    batch = Joint(k, 1).batch(read_samples(X, "chain"))
    is_open, table = rng.random((5, k, k)) < 2 / k, rng.integers(5, size=batch.edge_start[-1])
    allowed = rng.random((batch.node_start[-1], k)) < 0.7
    own_tables = np.split(is_open[table], batch.edge_start[1:-1])
    expected = list(
        map(fixed_point, graphs, own_tables, np.split(allowed.copy(), batch.node_start[1:-1]))
    )
    make_arc_consistent(batch, is_open, table, allowed)
    assert (allowed == np.vstack(expected)).all()
    assert {own.any() for own in expected if len(own)} == {True, False}
