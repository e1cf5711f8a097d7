"""One contract for both back ends of `MaxSumLoss`: the plain one gives what the kernels give."""

import itertools

import numpy as np
import pytest

import maxsum as ms

torch = pytest.importorskip("torch")
from maxsum.torch import MaxSumLoss, threads  # noqa: E402

BACKENDS = "kernels", "torch"
N = 6
TREE = ms.Graph(N, [(1, 0), (1, 2), (4, 1), (5, 4)])
DENSE = ms.Graph(N, [*ms.Graph.complete(5).edges[::-1].tolist(), (5, 0), (2, 5), (1, 0)])
GRAPHS = {
    "chain": ("chain", N - 1),
    "tree": (TREE, 4),
    "dense": (DENSE, 13),
    "listed": ([DENSE, ms.Graph.complete(4), TREE], 13),
}
LABELS = torch.tensor([[0, 2, 1, 1, 0, 2], [2, -100, 0, 1, -1, 1], [1, 1, 2, 0, 0, 0]])
MASK = torch.tensor([[1, 1, 1, 1, 1, 0], [1, 1, 1, 0, 1, 1], [1, 1, 1, 1, 1, 1]]).bool()


def answers(backend, scores, term=None, options=None, **given):
    loss = MaxSumLoss(backend=backend, **(options or {}))
    value = loss(scores[0], term(scores[1]) if term else scores[1], LABELS, **given)
    slope = torch.arange(1.0, 1 + value.numel()).reshape(value.shape).to(value)
    return value, *torch.autograd.grad(value, scores, slope)


@pytest.mark.parametrize("name", GRAPHS)
@pytest.mark.parametrize("n_axes", [0, 1, 2])
@pytest.mark.parametrize(("mask", "reduction"), [(None, "mean"), (MASK, "none"), (MASK, "sum")])
@pytest.mark.parametrize("smoothing", [None, 0.7])
def test_values_and_gradients_agree_sweep_for_sweep(draw, name, n_axes, mask, reduction, smoothing):
    graph, m = GRAPHS[name]
    scores = draw(3, N, 3), draw(*(3, m)[2 - n_axes :], 3, 3)
    options = {"smoothing": smoothing, "reduction": reduction, "sweeps": 2}
    given = {"graph": graph, "mask": mask, "node_weight": draw(3, N).detach().abs()}
    torch.testing.assert_close(*(answers(own, scores, None, options, **given) for own in BACKENDS))


@pytest.mark.parametrize("name", ["chain", "tree"])
@pytest.mark.parametrize("term", [None, ms.Potts])
def test_the_hinge_agrees_on_forests(draw, name, term):
    graph, m = GRAPHS[name]
    scores, options = (draw(3, N, 3), draw(m) if term else draw(m, 3, 3)), {"smoothing": 0}
    found = (answers(own, scores, term, options, graph=graph, mask=MASK) for own in BACKENDS)
    torch.testing.assert_close(*found)


@pytest.mark.parametrize("name", GRAPHS)
@pytest.mark.parametrize("ban", [-1e9, -torch.inf])
def test_forbidden_scores_agree(draw, name, ban):
    unary, table = draw(3, N, 4).detach(), draw(4, 4).detach()
    table[3], unary[0, 2, 0], unary[1, 1, 2] = ban, ban, ban
    scores, given = (unary.requires_grad_(), table.requires_grad_()), {"graph": GRAPHS[name][0]}
    found = (
        answers(own, scores, None, {"sweeps": 150, "smoothing": 1}, **given) for own in BACKENDS
    )
    torch.testing.assert_close(*found, rtol=1e-4, atol=1e-4)


TERMS = {
    "potts": (ms.Potts, 1, 1),
    "short": (lambda w: ms.TruncatedLinear(w, 2.5), 1, 2.5),
    "long": (lambda w: ms.TruncatedLinear(w, 9.5), 1, 9.5),
    "linear": (ms.TruncatedLinear, 1, np.inf),
    "quadratic": (lambda w: ms.TruncatedQuadratic(w, 10), 2, 10),
}


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", TERMS)
@pytest.mark.parametrize("shape", [(), (13,), (3, 13)])
def test_a_distance_penalty_equals_its_table(draw, backend, name, shape):
    (term, power, limit), labels = TERMS[name], torch.arange(23.0).double()
    profile = ((labels[:, None] - labels).abs() ** power).clamp(max=limit)
    scores = draw(3, N, 23), (draw(*shape) / 4).detach().requires_grad_()
    expected = answers("kernels", scores, lambda w: -w[..., None, None] * profile, graph=DENSE)
    torch.testing.assert_close(answers(backend, scores, term, graph=DENSE), expected)


CONSTRAINTS = {
    "count": [ms.Count(None, 1, at_most=2)],
    "soft count": [ms.Count(None, 0, at_most=1, penalty=0.5)],
    "different": [ms.AllDifferent([0, 2])],
    "automaton": [
        ms.Automaton(
            [0, 1, 2],
            {(0, 0): 1, (0, 1): 0, (0, 2): 0, (1, 1): 0, (1, 2): 0},
            start=0,
            accept=[0, 1],
        )
    ],
    "table": [ms.Table([0, 2, 3], {(0, 1, 1): -0.5, (1, 1, 1): -np.inf})],
}


def hinges(loss, unary, table):
    ys = np.array([*itertools.product(range(3), repeat=N)])
    for problem, truth in zip(loss.problems(unary, table), LABELS.numpy(), strict=True):
        scores, wrong = np.array([*map(problem.score, ys)]), ((ys != truth) & (truth >= 0)).sum(1)
        yield (scores + wrong).max() - scores[wrong == 0].max()


@pytest.mark.parametrize("name", CONSTRAINTS)
def test_constraints_settle_at_the_same_bound_on_the_hinge(draw, name):
    scores, values = (draw(3, N, 3) + torch.tensor([0, 2, 0]), draw(3, 3)), []
    for backend in BACKENDS:
        options = {"constraints": CONSTRAINTS[name], "sweeps": 150, "reduction": "none"}
        values.append(answers(backend, scores, None, options))
    torch.testing.assert_close(*values, rtol=0, atol=0.05)
    torch.testing.assert_close(values[0][0], values[1][0], rtol=0, atol=0.01)
    loss = MaxSumLoss(**options)
    assert (values[1][0].detach().numpy() >= np.array([*hinges(loss, *scores)]))[[0, 2]].all()
    assert not torch.allclose(
        values[1][0], answers("torch", scores, None, {"reduction": "none"})[0]
    )
    for problem, labels in zip(loss.problems(*scores), loss.decode(*scores), strict=True):
        assert problem.score(labels) == pytest.approx(ms.solve(problem).score)


@pytest.mark.parametrize("backend", BACKENDS)
class TestEither:
    def test_ids_carry_phi_from_call_to_call(self, draw, backend):
        scores, options = (
            (draw(3, N, 3), draw(3, 3)),
            {"constraints": CONSTRAINTS["count"], "backend": backend},
        )
        for extra in options, {"backend": backend}:
            loss = MaxSumLoss(DENSE, sweeps=1, **extra)
            values = [loss(*scores, LABELS, ids=["a", 1, 2]).item() for _ in range(30)]
            assert values[0] == loss(*scores, LABELS).item() != values[1]
            assert values[-1] == pytest.approx(
                MaxSumLoss(DENSE, sweeps=30, **extra)(*scores, LABELS).item(), abs=0.02
            )

    @pytest.mark.parametrize("term", [None, ms.Potts])
    def test_second_derivatives_are_right_on_forests(self, draw, backend, term):
        loss, scores = (
            MaxSumLoss(TREE, backend=backend),
            (draw(3, N, 3), draw(4) if term else draw(3, 3)),
        )
        assert torch.autograd.gradgradcheck(
            lambda u, p: loss(u, term(p) if term else p, LABELS, mask=MASK), scores
        )

    def test_the_degree_does_not_set_the_temperature(self, backend):
        def per_node(n, **options):
            loss = MaxSumLoss(ms.Graph.complete(n), margin=0, sweeps=20, backend=backend, **options)
            return loss(torch.zeros(1, n, 2), torch.zeros(2, 2), torch.zeros(1, n)).item() / n

        assert per_node(30) < 2 * per_node(4)
        assert per_node(30, smoothing=0.3) > 5 * per_node(4, smoothing=0.3)

    @pytest.mark.parametrize(
        ("change", "message"),
        [
            ({"labels": LABELS + 1}, "from 0 to 2"),
            ({"mask": MASK * 2}, "true or false"),
            ({"unary": torch.full((3, N, 3), torch.nan)}, "finite or -inf"),
            ({"pairwise": torch.eye(3).log()}, "forbid"),
            ({"pairwise": ms.Potts(torch.inf)}, "finite"),
            ({"pairwise": ms.Potts(torch.ones(2))}, "weight must be one number"),
            ({"node_weight": -torch.ones(3, N)}, "at least 0"),
        ],
    )
    def test_bad_values_are_refused(self, draw, backend, change, message):
        given = {"unary": draw(3, N, 3), "pairwise": draw(3, 3), "labels": LABELS} | change
        with pytest.raises(ms.InputError, match=message):
            MaxSumLoss(backend=backend)(**given)

    def test_labels_that_break_a_constraint_are_refused(self, draw, backend):
        loss = MaxSumLoss(constraints=[ms.Count(None, 0, at_most=1)], backend=backend)
        with pytest.raises(ms.InputError, match="constraint"):
            loss(draw(3, N, 3), draw(3, 3), LABELS)

    def test_constraints_with_unknown_and_missing_nodes(self, draw, backend):
        loss = MaxSumLoss(constraints=[ms.Count(None, 1, at_least=1, at_most=1)], backend=backend)
        assert loss(draw(1, 3, 2), draw(2, 2), [[0, 0, 0]], mask=[[0, 0, 0]]) == 0
        with pytest.raises(ms.InputError, match="constraint"):
            loss(draw(1, 3, 2), draw(2, 2), [[-1, 1, 1]])

    def test_a_count_settles_on_a_chain(self, backend):
        torch.manual_seed(0)
        unary, table = torch.randn(2, 9, 3)[:1, :6].requires_grad_(), torch.randn(3, 3)
        loss = MaxSumLoss(sweeps=150, constraints=[ms.Count(None, 0, at_least=5)], backend=backend)
        (slope,) = torch.autograd.grad(loss(unary, table, [[1, 0, 0, 0, 0, 0]]), unary)
        assert abs(slope[..., 0].sum()) < 0.02

    def test_a_label_that_is_ruled_out_gets_no_gradient_on_any_edge(self, backend):
        unary, tables = torch.zeros(1, 4, 2), torch.zeros(4, 2, 2)
        unary[0, 0, 1], tables[0, 1, 0] = 5, -torch.inf
        loss = MaxSumLoss(ms.Graph.grid(2, 2), sweeps=1, backend=backend)
        loss(unary, tables.requires_grad_(), [[-1, 0, 0, 0]]).backward()
        assert tables.grad[2].flatten().tolist() == pytest.approx([-1, 0, 0, 1], abs=0.01)

    def test_scores_may_change_or_be_frozen_before_backward(self, draw, backend):
        loss, unary, table = MaxSumLoss(backend=backend), 1 * draw(3, N, 3), draw(3, 3)
        with torch.inference_mode():
            frozen = 1 * unary
        values = loss(unary, table, LABELS), loss(frozen, table, LABELS)
        unary[..., 0] = -1e4
        torch.testing.assert_close(*(torch.autograd.grad(own, table) for own in values))

    def test_a_graph_without_edges_will_do(self, draw, backend):
        unary, truth = draw(3, N, 3), LABELS.abs() % 3
        loss = MaxSumLoss(ms.Graph(N), margin=0, smoothing=1, reduction="sum", backend=backend)
        expected = torch.nn.functional.cross_entropy(unary.mT, truth, reduction="sum")
        torch.testing.assert_close(loss(unary, draw(3, 3), truth), expected)


def test_node_weights_without_a_margin_are_refused(draw):
    with pytest.raises(ms.InputError, match="needs a margin"):
        MaxSumLoss(margin=0)(draw(3, N, 3), draw(3, 3), LABELS, node_weight=torch.ones(3, N))


def test_an_assigned_smoothing_means_what_a_given_one_does(draw):
    loss, batch = MaxSumLoss(DENSE), (draw(3, N, 3), draw(3, 3), LABELS)
    default = loss(*batch)
    loss.smoothing *= 2
    assert loss(*batch) == MaxSumLoss(DENSE, smoothing=0.6)(*batch)
    loss.smoothing = None
    loss.load_state_dict({"_extra_state": {}})
    assert loss(*batch) == default


def test_threads_change_nothing(draw, monkeypatch):
    scores, found = (draw(3, N, 3), draw(3, 3)), []
    whole = answers("kernels", scores, graph=DENSE)
    monkeypatch.setattr(threads, "_LEAST_WORK", 1)
    for n_threads in 1, 3:
        monkeypatch.setattr(torch, "get_num_threads", lambda n=n_threads: n)
        found.append(answers("kernels", scores, graph=DENSE))
    torch.testing.assert_close(*found, rtol=0, atol=0)
    torch.testing.assert_close(found[0], whole)
