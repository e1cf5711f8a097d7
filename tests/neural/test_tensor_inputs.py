"""`Problem` and `label_image` take tensors that NumPy would refuse."""

import numpy as np
import pytest

import maxsum as ms

torch = pytest.importorskip("torch")
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def tensor(array):
    """Small whole numbers are exact in `bfloat16`."""
    return torch.tensor(array, dtype=torch.bfloat16, device=DEVICE, requires_grad=True)


@pytest.mark.parametrize("form", ["table", "tables", "lists", "penalty"])
def test_a_problem_takes_tensors(form):
    rng, graph = np.random.default_rng(0), ms.Graph.complete(4)
    unary, tables = rng.integers(9, size=(4, 3)), rng.integers(9, size=(6, 3, 3))

    def solved(kind):
        given = {
            "table": (kind(unary), kind(tables[0])),
            "tables": (kind(unary), kind(tables)),
            "lists": ([*map(kind, unary)], [*map(kind, tables)]),
            "penalty": (kind(unary), ms.Potts(kind(tables[:, 0, 0]))),
        }[form]
        problem = ms.Problem(ms.Graph(4, kind(graph.edges)), *given).with_unary(kind(2 * unary))
        return ms.solve(problem).score, problem.score(kind([0, 1, 2, 0]))

    assert solved(tensor) == solved(np.array)


def test_a_tensor_without_dense_values_is_refused_by_name():
    for unary in torch.eye(2).to_sparse(), torch.empty(2, 2, device="meta"):
        with pytest.raises(ms.InputError, match="unary must be"):
            ms.Problem(ms.Graph(2), unary)


def test_label_image_takes_tensors():
    rng = np.random.default_rng(0)
    costs, scribbles = rng.integers(9, size=(4, 5, 3)), np.full((4, 5), -1)
    scribbles[0, 0] = 2
    images = {
        "guide": costs,
        "weights": costs[..., 0],
        "mask": costs[..., 1],
        "scribbles": scribbles,
    }

    def labelled(kind):
        options = {name: kind(own) for name, own in images.items()}
        return ms.label_image(kind(costs), ms.Potts(kind(2)), **options).labels.tolist()

    assert labelled(tensor) == labelled(np.array)
