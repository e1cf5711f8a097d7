"""`decode` and `marginals` of `MaxSumLoss` on each back end, against every labelling."""

import itertools

import numpy as np
import pytest

import maxsum as ms

torch = pytest.importorskip("torch")
from maxsum.torch import MaxSumLoss  # noqa: E402
from maxsum.torch.graphs import decoding  # noqa: E402

pytestmark = pytest.mark.parametrize("backend", ["kernels", "triton"])
N, K = 5, 3
FOREST = ms.Graph(N, [(1, 0), (1, 2), (4, 1)])
LOOPY = ms.Graph(N, [(0, 1), (2, 1), (0, 2), (2, 3), (4, 3), (1, 4), (0, 3)])
TRIANGLE = ms.Graph.complete(3)
MASK = torch.tensor([[1, 1, 1, 1, 1], [1, 1, 0, 1, 1]]).bool()


def every_labelling(problem):
    ys = np.array([*itertools.product(*map(range, problem.n_labels))])
    return ys, np.array([*map(problem.score, ys)])


def scores_for(draw, graph, term):
    unary, tables = draw(2, N, K).detach(), draw(2, graph.n_edges, K, K).detach()
    unary[0, 1, 0] = tables[0, 0, 1] = tables[1, 2, 0, 0] = -torch.inf
    return unary, term(draw(graph.n_edges).detach()) if term else tables


@pytest.mark.parametrize("graph", [FOREST, LOOPY])
@pytest.mark.parametrize("term", [None, ms.Potts, ms.TruncatedQuadratic])
def test_decode_finds_the_best_labelling(draw, backend, graph, term):
    scores, loss = scores_for(draw, graph, term), MaxSumLoss(graph, backend=backend)
    found = loss.decode(*scores, mask=MASK)
    for labels, is_real, problem in zip(
        found, MASK, loss.problems(*scores, mask=MASK), strict=True
    ):
        assert problem.score(labels[is_real]) == pytest.approx(every_labelling(problem)[1].max())
    assert (found[~MASK] == -1).all()


@pytest.mark.parametrize("term", [None, ms.Potts])
def test_on_a_forest_the_marginals_are_exact(draw, backend, term):
    scores, loss = (
        scores_for(draw, FOREST, term),
        MaxSumLoss(FOREST, smoothing=0.7, backend=backend),
    )
    found = loss.marginals(*scores, mask=MASK)
    for own, is_real, problem in zip(found, MASK, loss.problems(*scores, mask=MASK), strict=True):
        ys, totals = every_labelling(problem)
        shares = torch.tensor(totals / 0.7).softmax(0).numpy()
        np.testing.assert_allclose(own[is_real], np.tensordot(shares, np.eye(K)[ys], 1), atol=1e-12)
    assert not found[~MASK].any()


def test_with_cycles_the_marginals_are_the_gradient_of_the_bound(draw, backend):
    unary, table, labels = draw(2, N, K), draw(K, K), torch.ones(2, N)
    (slope,) = torch.autograd.grad(
        MaxSumLoss(LOOPY, margin=0, sweeps=2, reduction="sum")(unary, table, labels), unary
    )
    found = MaxSumLoss(LOOPY, sweeps=2, backend=backend).marginals(unary, table)
    torch.testing.assert_close(found, slope + torch.eye(K)[1])
    assert not found.requires_grad


def test_decode_adds_up_singles_in_double_precision(backend, monkeypatch):
    """Node 0 pays 2²⁰ on one edge whatever it takes, and gains 0.01 by label 1 on the other."""
    if backend == "triton":
        monkeypatch.delattr(decoding, "_solve")  # the sweeps prove it alone
    graph = ms.Graph(3, [(0, 1), (0, 2), (1, 2)])
    unary, tables = torch.tensor([[[0, 0], [1, 0], [1, 0]]]).log(), torch.zeros(3, 2, 2)
    unary[0, 0], tables[0], tables[1, 1] = 0, -(2.0**20), 0.01
    assert MaxSumLoss(graph, backend=backend).decode(unary, tables).tolist() == [[1, 0, 0]]


def test_a_tiny_marginal_keeps_its_digits(backend):
    unary, loss = (
        torch.tensor([[[-40.0, 0, -40]]]).double(),
        MaxSumLoss(smoothing=1, backend=backend),
    )
    torch.testing.assert_close(loss.marginals(unary, torch.zeros(3, 3)).log(), unary)


def test_questions_are_constants_to_torch_func(draw, backend):
    loss, unary, table = MaxSumLoss(FOREST, backend=backend), draw(1, N, K).detach(), draw(K, K)

    def constant(own):
        return loss.marginals(own, table) + loss.decode(own, table)[..., None]

    torch.testing.assert_close(
        torch.func.grad(lambda own: (own * constant(own)).sum())(unary), constant(unary)
    )


def test_questions_without_an_answer_are_named(draw, backend):
    loss, differ = MaxSumLoss(backend=backend), torch.zeros(2, 2).fill_diagonal_(-torch.inf)
    with pytest.raises(ms.NoLabellingError, match="sample 1"):
        loss.decode(draw(2, 3, 2), differ, graph=[ms.Graph.chain(3), TRIANGLE])
    with pytest.raises(ms.NoLabellingError):
        loss.marginals(torch.eye(2)[[0, 0]].log()[None], differ)
    with pytest.raises(ms.InputError, match=r"unary\[1, 0, 0\] is nan"):
        loss.decode(torch.tensor([0, torch.nan]).reshape(2, 1, 1), torch.zeros(1, 1))
    with pytest.raises(ms.InputError, match="smoothing above 0"):
        MaxSumLoss(smoothing=0, backend=backend).marginals(draw(1, 2, 2), differ)


def test_the_solver_gets_what_the_sweeps_leave_open(backend, monkeypatch):
    """Three nodes that attract are proved at once. Three that repel have a gap."""
    unary, weights = torch.zeros(3, 3, 2), torch.tensor([[1.0], [-1], [-1]]).expand(3, 3).clone()
    unary[0, :, 0], asked, solve = 1, [], decoding._solve
    monkeypatch.setattr(
        decoding, "_solve", lambda call, *rest: asked.append(len(call.unary)) or solve(call, *rest)
    )
    found = MaxSumLoss(TRIANGLE, backend=backend).decode(unary, ms.Potts(weights))
    assert asked == [2 if backend == "triton" else 3]
    assert [len(set(own)) for own in found.tolist()] == [1, 2, 2]


def test_a_large_example_that_is_nearly_closed_says_its_gap(backend, monkeypatch, recwarn):
    """Three nodes that repel leave a gap of 1, and two that cannot agree make the cost 2,001."""
    monkeypatch.setattr(decoding, "_MOST_SOLVED_SCORES", 0)
    graph, unary = ms.Graph(N, [*TRIANGLE.edges, (3, 4)]), torch.zeros(1, N, 2)
    unary[0, 3:] = torch.eye(2).log()
    loss, penalty = MaxSumLoss(graph, backend=backend), ms.Potts(torch.tensor([-1, -1, -1, 2e3]))
    (problem,) = loss.problems(unary, penalty)
    assert problem.score(loss.decode(unary, penalty, work_limit=1e8)[0]) == -1998
    assert not recwarn.list
    assert problem.score(loss.decode(unary, penalty)[0]) == -1998
    assert ["gap is 1." in str(own.message) for own in recwarn] == [True] * (backend == "triton")
