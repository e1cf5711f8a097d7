"""`label_image` with a map of weights, against brute force over pixels."""

import numpy as np
import pytest

import maxsum as ms

STEPS = {
    4: [(0, 1), (1, 0)],
    8: [(0, 1), (1, 0), (1, 1), (1, -1)],
    6: [(0, 0, 1), (0, 1, 0), (1, 0, 0)],
}
DISTANCE = abs(np.arange(3)[:, None] - np.arange(3))
BANNED = np.where(DISTANCE > 0, np.inf, 0)
UNEVEN = np.random.default_rng(0).random((3, 3))
PENALTIES = [
    (ms.TruncatedLinear(0.4), 0.4 * DISTANCE),
    (UNEVEN, UNEVEN),
    (ms.Potts(np.inf), BANNED),
    (BANNED, BANNED),
]


def all_costs(costs, table, steps, weights, mask):
    """An array with an axis for each pixel in the mask."""
    pixels = list(map(tuple, np.argwhere(mask)))
    label = dict(zip(pixels, np.indices([3] * len(pixels), sparse=True), strict=True))
    total = sum(costs[p][label[p]] for p in pixels)
    for p in pixels:
        for s, step in enumerate(steps):
            if (q := tuple(np.add(p, step))) in label:
                is_per_pixel = weights.shape == mask.shape
                if weight := (weights[p] + weights[q]) / 2 if is_per_pixel else weights[p][s]:
                    total = total + weight / np.linalg.norm(step) * table[label[p], label[q]]
    return total


@pytest.mark.parametrize(("shape", "neighbours"), [((2, 4), 4), ((3, 3), 8), ((2, 2, 2), 6)])
@pytest.mark.parametrize("seed", range(16))
def test_weighted_labels_have_the_least_cost(shape, neighbours, seed):
    rng, (pairwise, table) = np.random.default_rng(seed), PENALTIES[seed % 4]
    costs, mask = 2 * rng.random((*shape, 3)), rng.random(shape) < (0.8 if seed & 4 else 1)
    weights = np.maximum(rng.normal(size=(*shape, neighbours // 2) if seed & 8 else shape), 0)
    weights[~mask] = np.nan
    found = ms.label_image(
        costs, pairwise, neighbours=neighbours, weights=weights, mask=mask if seed & 4 else None
    )
    expected = all_costs(costs, table, STEPS[neighbours], weights, mask)
    assert expected[tuple(found.labels[mask])] == pytest.approx(expected.min())
    assert found.result.cost == pytest.approx(expected.min())


@pytest.mark.parametrize("method", ["cut", "expansion", "dual"])
def test_a_large_image_takes_weights_and_a_guide_together(method):
    rng = np.random.default_rng(0)
    costs, guide = rng.random((130, 130, 2)), rng.random((130, 130))
    weights = np.maximum(rng.normal(size=guide.shape), 0)
    found = ms.label_image(costs, ms.Potts(0.3), weights=weights, guide=guide, method=method)
    graph = ms.Graph.grid(130, 130)
    squares = np.diff(guide.ravel()[graph.edges])[:, 0] ** 2
    factors = weights.ravel()[graph.edges].mean(axis=1) * np.exp(-squares / (2 * squares.mean()))
    problem = ms.Problem.from_costs(graph, costs.reshape(-1, 2), ms.Potts(0.3 * factors))
    assert found.result.cost == pytest.approx(ms.solve(problem).cost)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (np.ones((3, 2)), r"shape \(2, 3\) for pixels, or \(2, 3, 2\) for edges, not \(3, 2\)"),
        ([[1, 1, 1], [1, 1, -1]], r"weights has -1.0 at pixel \(1, 2\)"),
        (np.full((2, 3, 2), np.inf), r"weights has inf at pixel \(0, 0\)"),
    ],
)
def test_bad_weights_are_named(weights, message):
    with pytest.raises(ms.InputError, match=message):
        ms.label_image(np.zeros((2, 3, 2)), weights=weights)
