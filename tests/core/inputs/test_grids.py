"""`Graph.grid` against the pairs of pixels that are near each other."""

import itertools

import numpy as np
import pytest

import maxsum as ms

FLAT, SOLID = [(3, 4), (2, 2), (1, 3), (3, 1), (0, 2)], [(2, 3, 4), (1, 3, 2), (1, 1, 3), (2, 0, 2)]


@pytest.mark.parametrize(
    ("shape", "neighbours"),
    [*itertools.product(FLAT, [None, 4, 8]), *itertools.product(SOLID, [None, 6])],
)
def test_a_grid_joins_the_pixels_within_reach(shape, neighbours):
    pixels, reach = list(np.ndindex(shape)), 1.5 if neighbours == 8 else 1
    near = [
        [u, v]
        for (u, p), (v, q) in itertools.combinations(enumerate(pixels), 2)
        if np.linalg.norm(np.subtract(p, q)) <= reach
    ]
    graph = ms.Graph.grid(*shape, neighbours=neighbours)
    assert (graph.n_nodes, sorted(graph.edges.tolist())) == (len(pixels), near)


def test_edges_come_a_direction_at_a_time():
    along_axes = [[0, 1], [2, 3], [0, 2], [1, 3]]
    assert ms.Graph.grid(h=2, w=2).edges.tolist() == along_axes
    assert ms.Graph.grid(2, 2, neighbours=8).edges.tolist() == [*along_axes, [0, 3], [1, 2]]
    assert np.diff(ms.Graph.grid(2, 2, 2).edges).ravel().tolist() == [1] * 4 + [2] * 4 + [4] * 4


@pytest.mark.parametrize(("shape", "neighbours"), [((2, 2), 6), ((2, 2, 2), 8), ((1, 2), [4])])
def test_a_neighbourhood_must_suit_the_axes(shape, neighbours):
    with pytest.raises(ms.InputError, match="neighbours must be one of"):
        ms.Graph.grid(*shape, neighbours=neighbours)
