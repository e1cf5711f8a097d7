"""Markov chains against brute force, move by move, and the errors that they report."""

import numpy as np
import pytest
from scipy.special import softmax

import maxsum as ms
from maxsum.core.problem import packed
from maxsum.inference.elimination.prepared import PreparedProblem
from maxsum.inference.probabilities import find_marginals
from maxsum.inference.runtime.budget import Budget
from maxsum.inference.sums import errors, schedule
from maxsum.inference.sums.approximation import Approximation
from maxsum.inference.sums.mcmc.chains import MarkovChains
from maxsum.inference.sums.mcmc.model import new_model
from maxsum.inference.sums.mcmc.starts import StartFinder
from maxsum.inference.sums.mcmc.sweeps import SweepPlan

RNG = np.random.default_rng(0)
GRID, RING = ms.Graph.grid(3, 3), ms.Graph(6, [(v, (v + 1) % 6) for v in range(6)])
RUNS = {(0, 0): 0, (0, 1): 1, (1, 1): 2, (2, 1): 2, (2, 0): 0, (0, 2): 0, (2, 2): 0}
ROWS = {tuple(row): RNG.normal() for row in RNG.integers(9, size=(30, 5)).tolist()}


def drawn(graph, k, *factors, strength=0.7, offset=0.0):
    tables = strength * RNG.normal(size=(graph.n_edges, k, k)) + offset
    return ms.Problem(graph, RNG.normal(size=(graph.n_nodes, k)), tables, factors=factors)


def underflowing():
    """The likely pairs of labels lie far below the best entry of each edge and of each node."""
    table = np.where(np.eye(2), 0.0, -900.0)
    unary = [[0, 400], [400.5, 0], [0, 0], [0, 0.3], [0, 0], [0, 0]]
    return ms.Problem(ms.Graph.chain(6), unary, table)


MODELS = {
    "small tables": drawn(GRID, 3),
    "rows": drawn(RING, 11),
    "trees": drawn(GRID, 3, strength=1.5),
    "trees of wide tables": drawn(RING, 7, strength=1.5),
    "trees that underflow": underflowing(),
    "forbidden pairs": drawn(GRID, 4, offset=np.diag([-np.inf] * 4)),
    "wide tables": drawn(RING, 3, ms.Table([0, 2, 4], RNG.normal(size=(3, 3, 3))), strength=1.5),
    "exact count": drawn(GRID, 2, ms.Count(None, 1, at_least=4, at_most=4)),
    "two counts": drawn(GRID, 3, ms.Count(None, 1, at_most=1), ms.Count(range(5), 0, at_least=3)),
    "soft count": drawn(GRID, 3, ms.Count(None, 2, at_least=6, penalty=1.0)),
    "budget": drawn(RING, 3, ms.Linear(None, RNG.integers(9, size=(6, 3)), at_most=18)),
    "permutation": drawn(RING, 6, ms.AllDifferent(None)),
    "free labels": drawn(RING, 7, ms.AllDifferent(None)),
    "soft all-different": drawn(RING, 5, ms.AllDifferent(None, penalty=1.5)),
    "automaton": drawn(GRID, 3, ms.Automaton(None, RUNS), ms.Count(None, 0, at_most=4)),
    "soft automaton": drawn(GRID, 3, ms.Automaton(None, RUNS, penalty=1.0)),
    "listed table": drawn(RING, 9, ms.Table(range(5), ROWS, default=-np.inf), strength=0.3),
    "an excepted label": drawn(RING, 5, ms.AllDifferent(None, except_label=1)),
    "softly, with one excepted": drawn(RING, 4, ms.AllDifferent(None, except_label=0, penalty=1.5)),
}


def chains_of(problem, seed=0):
    """With a wrong guess, which may slow the chains but must not bias them."""
    model, rng = PreparedProblem(packed(problem), room=0), np.random.default_rng(seed)
    factors, large = model.plain()[0], model.tabulated.large
    guess = softmax(rng.normal(size=problem.unary.shape), axis=1).ravel()
    starts = factors.table_starts(np.arange(len(factors.weight)) < problem.graph.n_edges)
    plan = SweepPlan(new_model(factors, large, 1.0), large, guess, starts)
    chains = MarkovChains(plan, Budget(None, None), rng)
    chains.start(1e7, None, lambda _: None)
    return chains, plan


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("is_tempered", [False, True], ids=["plain", "tempered"])
def test_every_move_keeps_the_distribution(name, is_tempered):
    exact, (chains, plan) = ms.marginals(MODELS[name]), chains_of(MODELS[name])
    assert exact.is_exact
    assert plan.has_trees or not name.startswith("trees")
    if is_tempered:
        chains._temper()
        assert len(chains._ladders[0].states) > 1
    chains.extend(max(3000 * chains._ladders[0].step_work, 2e7), False, 100)
    found = chains.estimate()
    assert np.abs(found.nodes - exact.nodes.ravel()).max() < 2 * found.error < 0.1
    assert np.abs(found.tables - exact.edges.ravel()).max() < 0.05
    assert all(MODELS[name].score(labels) > -np.inf for labels in chains.samples)


@pytest.fixture
def chains_alone(monkeypatch):
    monkeypatch.setattr(Approximation, "_chain_share", lambda *_: 1.0)
    monkeypatch.setattr(schedule, "conditioned", lambda *_: None)


@pytest.mark.usefixtures("chains_alone")
def test_tempering_weighs_two_modes_that_no_chain_can_cross():
    unary = np.zeros((24, 2))
    unary[0, 1] = 1.0
    found = ms.marginals(ms.Problem(ms.Graph.complete(24), unary, ms.Potts(1.0)), work_limit=6e8)
    assert np.abs(found.nodes[:, 1] - np.e / (1 + np.e)).max() < 2 * found.error < 0.2


@pytest.mark.usefixtures("chains_alone")
def test_chains_that_cooling_cannot_start_are_started_by_a_search(monkeypatch):
    monkeypatch.setattr(StartFinder, "find", lambda *_: [])
    found = ms.marginals(problem := MODELS["forbidden pairs"], work_limit=6e8)
    monkeypatch.undo()
    assert np.abs(found.nodes - ms.marginals(problem).nodes).max() < 2 * found.error < 0.05


@pytest.mark.usefixtures("chains_alone")
def test_chains_that_stay_apart_report_a_large_error(monkeypatch):
    monkeypatch.setattr(MarkovChains, "_temper", lambda _: None)
    problem = ms.Problem(ms.Graph.complete(24), np.zeros((24, 2)), ms.Potts(1.0))
    assert ms.marginals(problem, work_limit=1e8).error > 0.5


@pytest.mark.usefixtures("chains_alone")
def test_samples_have_the_right_mean_score_and_differ():
    problem = drawn(ms.Graph.grid(6, 6), 3)
    samples = ms.sample_labellings(problem, 1000, work_limit=1e8)
    scores = np.array([problem.score(labels) for labels in samples])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(schedule, "conditioned", lambda factors, plan, *_: plan)
        exact = ms.marginals(problem)
    tables = [problem.table(e) for e in range(problem.graph.n_edges)]
    mean = (exact.nodes * problem.unary).sum() + (exact.edges * tables).sum()
    assert (samples.is_exact, exact.is_exact, len(np.unique(samples, axis=0))) == (
        False,
        True,
        1000,
    )
    assert scores.mean() == pytest.approx(mean, abs=4 * scores.std() / np.sqrt(1000))


def hub():
    """The hub's own score favours label 1, which leaves its 60 neighbours far fewer labellings."""
    table = np.array([[0, 0, 0, 0], [0, -3, -3, -3], [0] * 4, [0] * 4])
    gain = 60 * np.log(4 / (1 + 3 * np.exp(-3))) - 3
    unary = np.vstack([[0, gain, -np.inf, -np.inf], np.zeros((60, 4))])
    return ms.Problem(ms.Graph(61, [(0, v) for v in range(1, 61)]), unary, table)


def heavy_item():
    """The best labelling spends the whole budget on one item, but the many others weigh more."""
    costs, unary = np.tile([0, 1], (120, 1)), np.zeros((120, 2))
    costs[0, 1], unary[0, 1] = 30, 61
    return ms.Problem(ms.Graph(120), unary, factors=[ms.Linear(None, costs, at_most=30)])


@pytest.mark.parametrize("problem", [hub(), heavy_item()], ids=["hub", "heavy item"])
def test_a_mode_of_many_labellings_is_not_missed_in_silence(problem, monkeypatch):
    exact = ms.marginals(problem)
    monkeypatch.setattr(Approximation, "_chain_share", lambda *_: 1.0)
    found = find_marginals(problem, Budget(None, 5e7), None, 4)
    assert exact.nodes[0, 0] > 0.8
    assert abs(found.nodes[0, 0] - exact.nodes[0, 0]) < 2 * found.error


def test_threads_change_nothing(monkeypatch):
    forks, forked = [], MarkovChains._may_fork
    monkeypatch.setattr(
        MarkovChains, "_may_fork", lambda *given: forks.append(forked(*given)) or forks[-1]
    )
    problem = drawn(ms.Graph.complete(50), 3, strength=0.1)
    one, two = (ms.marginals(problem, work_limit=4e8, n_jobs=n) for n in (1, 2))
    assert any(forks)
    assert (one.error, one.log_partition) == (two.error, two.log_partition)
    assert np.array_equal(one.nodes, two.nodes)


def test_the_reported_error_covers_the_true_one():
    ratios = []
    for strength in np.geomspace(0.3, 3, 20):
        problem = drawn(ms.Graph.grid(6, 6), 2, strength=strength)
        found, exact = find_marginals(problem, Budget(None, 3e7), None, 4), ms.marginals(problem)
        ratios.append(np.abs(found.nodes - exact.nodes).max() / found.error)
    assert np.count_nonzero(np.array(ratios) > 2) <= 1
    assert np.median(ratios) > 0.25


def test_the_error_of_independent_groups_is_that_of_their_mean():
    first = 0.5 + 0.04 * np.random.default_rng(0).normal(size=(1000, 1, 8))
    groups = np.hstack([first, 1 - first]).ravel()
    found = errors.from_groups(groups, np.ones(8), np.arange(0, 2001, 2), np.zeros(0))
    assert found.nodes[::2] == pytest.approx(first.mean(axis=2).ravel())
    assert found.error == pytest.approx(np.abs(found.nodes - 0.5).max(), rel=0.35)
    uneven = errors.from_groups(groups, 10.0 ** np.arange(8), np.arange(0, 2001, 2), np.zeros(0))
    assert uneven.error == 1


@pytest.mark.parametrize("penalty", [ms.Potts(0.8), ms.TruncatedLinear(0.3, 5)])
def test_a_distance_penalty_on_a_chain_is_exact_without_tables(penalty, monkeypatch):
    unary = RNG.normal(size=(300, 300))
    problem = ms.Problem(ms.Graph.chain(300), unary, penalty)
    expected = ms.marginals(ms.Problem(problem.graph, unary, problem.table(0)))
    monkeypatch.setattr(schedule, "eliminate_sums", None)
    found = ms.marginals(problem)
    assert (found.is_exact, found.log_partition) == (True, pytest.approx(expected.log_partition))
    assert found.nodes == pytest.approx(expected.nodes, abs=1e-9)
