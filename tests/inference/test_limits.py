"""Limits hold while factors are set up, and what comes back at a limit is true.

Nothing here is timed: the clock counts function calls, which is where set-up spends its time.
"""

import math
import pickle
import sys
from contextlib import contextmanager

import numpy as np
import pytest
from scipy.special import logsumexp
from support.factor_oracles import check_against, random_factor_instance
from support.oracles import assert_verdict, frustrated_grid, hard_problem

import maxsum as ms
from maxsum.core.factors import regular
from maxsum.inference.proving import writer
from maxsum.inference.runtime import budget

N = 3000
NO_THREE_ONES = {(0, 0): 0, (1, 0): 0, (2, 0): 0, (0, 1): 1, (1, 1): 2}
KINDS = {
    "dense": lambda v, w: ms.Table(v[:3], np.r_[np.zeros(26), -(w or np.inf)].reshape(3, 3, 3)),
    "listed": lambda v, w: ms.Table(v, {(0,) * len(v): 0.0}, default=-(w or np.inf)),
    "different": lambda v, w: ms.AllDifferent(v if w else v[:3], penalty=w),
    "count": lambda v, w: ms.Count(v, 1, at_most=2, penalty=w),
    "linear": lambda v, w: ms.Linear(v, [[0, 2, 3]] * len(v), at_most=5, penalty=w),
    "automaton": lambda v, w: ms.Automaton(v, NO_THREE_ONES, penalty=w),
}
SHAPES = [(kind, "many") for kind in KINDS] + [(kind, "one") for kind in ("count", "automaton")]


def large(kind, shape, penalty=None, n=N):
    """The one count is split in two, since a forest under a single count needs no set-up."""
    whole = [range(n - 3), range(n - 3, n)] if kind == "count" else [range(n)]
    scopes = whole if shape == "one" else [range(v, v + 3) for v in range(n - 2)]
    unary = np.random.default_rng(0).normal(size=(n, 3))
    factors = [KINDS[kind](nodes, penalty) for nodes in scopes]
    return ms.Problem(ms.Graph.chain(n), unary, ms.Potts(0.5), factors=factors)


@pytest.fixture
def counted(monkeypatch):
    """Within it, each call takes ten microseconds."""

    @contextmanager
    def counting():
        calls = [0]

        def count(frame, event, argument):
            calls[0] += event in ("call", "c_call")

        with monkeypatch.context() as patch:
            patch.setattr(budget, "clock", lambda: calls[0] * 1e-5)
            sys.setprofile(count)
            try:
                yield calls
            finally:
                sys.setprofile(None)

    return counting


@pytest.mark.parametrize("limit", [{"time_limit": 0.1}, {"work_limit": 1e6}], ids=["time", "work"])
@pytest.mark.parametrize(("kind", "shape"), SHAPES)
def test_set_up_keeps_to_the_limit(kind, shape, limit, counted):
    is_soft = kind in ("different", "automaton") and shape == "many"
    stored, (reason,) = pickle.dumps(large(kind, shape, 0.7 if is_soft else None)), limit

    def run(call, *more):
        call(pickle.loads(stored), *more, **limit)  # compiling makes calls too
        problem = pickle.loads(stored)
        with counted() as calls:
            found = call(problem, *more, **limit)
        assert calls[0] < 25 * N  # the whole set-up makes over 50 for each node
        return found

    problem, result, sums = pickle.loads(stored), run(ms.solve), run(ms.marginals)
    assert (result.status, result.stop_reason) == ("feasible", reason)
    assert result.score == pytest.approx(problem.score(result.labels))
    assert (sums.is_exact, sums.stop_reason) == (False, reason)
    assert -np.inf < sums.lower <= sums.log_partition <= sums.upper < np.inf
    proved = run(ms.certify, result)
    assert (proved.status, proved.stop_reason) == ("feasible", reason)
    assert problem.score(run(ms.sample_labellings, 2)[1]) > -np.inf
    assert problem.score(run(ms.solve_csp).labellings[0]) > -np.inf


@pytest.mark.parametrize("seed", range(40))
def test_the_answer_is_true_wherever_set_up_stops(seed, monkeypatch):
    monkeypatch.setattr(budget, "_FREE_SET_UP", 0.0)
    instance = random_factor_instance(seed)
    problem, scores = instance.problem, instance.all_scores()
    log_partition, best = logsumexp(scores), ms.solve(problem)
    slack = 1e-12 * abs(log_partition) if log_partition > -np.inf else 0.0
    for work in 0, 3e4, 3e5:
        check_against(scores, ms.solve(problem, work_limit=work))
        sums = ms.marginals(problem, work_limit=work)
        assert sums.lower - slack <= log_partition <= sums.upper + slack
        if not sums.is_infeasible:
            assert [own.sum() for own in (*sums.nodes, *sums.edges)] == pytest.approx(
                [1] * (scores.ndim + problem.graph.n_edges)
            )
        proved = ms.certify(problem, best, work_limit=work)
        check_against(scores, proved)
        assert_verdict(problem, proved)


def test_a_proof_that_the_clock_cuts_short_still_holds(counted):
    rng, graph = np.random.default_rng(0), ms.Graph.complete(30)
    factors = [ms.Count(range(v, v + 6), 1, at_most=2, penalty=0.9) for v in range(6)]
    problem = ms.Problem(graph, np.zeros((30, 4)), rng.normal(size=(435, 4, 4)), factors=factors)
    best, bounds = ms.solve(problem, work_limit=1e7), []
    ms.certify(problem, best, work_limit=1e8)
    for seconds in 0.0, 0.02, 0.1, 0.3, 1.0:
        with counted():
            proved = ms.certify(problem, best, time_limit=seconds)
        assert (proved.status, proved.stop_reason) == ("feasible", "time_limit")
        assert ms.verify(problem, proved).verdict == "score only"
        bounds.append(proved.bound)
    assert best.score <= bounds[-1] < bounds[0]


@pytest.mark.parametrize("kind", ["count", "automaton"])
def test_a_cached_trellis_does_not_stretch_the_work_limit(kind):
    problem = large(kind, "one", n=600)
    limits = 1e7, 6e7, 2e8

    def outcomes():
        return [(r.score, r.bound) for r in (ms.solve(problem, work_limit=w) for w in limits)]

    first = outcomes()
    assert first == outcomes()
    assert first[0] != first[-1]


def wide_automaton(n_states):
    rng = np.random.default_rng(1)
    arcs = [(s, a) for s in range(n_states) for a in range(4) if rng.random() < 0.8]
    automaton = ms.Automaton(None, {arc: int(rng.integers(n_states)) for arc in arcs})
    return ms.Problem(ms.Graph(200), rng.normal(size=(200, 4)), factors=[automaton])


def long_list():
    rng = np.random.default_rng(0)
    rows = dict.fromkeys(map(tuple, rng.integers(4, size=(10_000, 30)).tolist()), 0.0)
    factors = [ms.Table(None, rows, default=-np.inf)]
    return ms.Problem(ms.Graph.chain(30), rng.normal(size=(30, 4)), ms.Potts(0.5), factors=factors)


@pytest.mark.parametrize("make", [lambda: wide_automaton(200), long_list])
def test_a_programme_that_the_work_cannot_pay_for_is_not_convergence(make):
    result = ms.solve(problem := make(), "milp", work_limit=5e8)
    assert (result.status, result.stop_reason) == ("feasible", "work_limit")
    assert result.score == pytest.approx(problem.score(result.labels))


def test_a_wide_automaton_is_summed_within_the_work(counted):
    problem = wide_automaton(300)
    ms.marginals(problem, work_limit=3e8)
    with counted() as calls:
        sums = ms.marginals(problem, work_limit=3e8)
    assert calls[0] < 300_000
    assert sums.is_exact


@pytest.mark.parametrize(
    "factor",
    [
        ms.Count(None, 1, at_least=1234, at_most=1234),
        ms.Linear(None, [[5, 0, 7]] * N, at_least=6 * N, at_most=6 * N + 9),
        ms.Automaton(None, {(0, 2): 1, (1, 0): 0, (1, 1): 0}),
    ],
)
def test_a_labelling_is_found_where_no_single_label_will_do(factor):
    problem = ms.Problem(ms.Graph(N), np.random.default_rng(0).random((N, 3)), factors=[factor])
    assert problem.score(ms.solve(problem, work_limit=0).labels) > -np.inf


def test_size_limits_say_so(monkeypatch):
    monkeypatch.setattr(regular, "_MOST_ARCS", 100)
    problem = large("automaton", "one", n=50)
    result = ms.solve(problem)
    assert (result.status, result.stop_reason) == ("feasible", "size_limit")
    assert ms.marginals(problem).stop_reason == "size_limit"
    proved = ms.certify(problem, result)
    assert (proved.stop_reason, ms.verify(problem, proved).verdict) == ("size_limit", "score only")
    monkeypatch.setattr(writer, "MOST_PROOF_BYTES", 100)
    problem = hard_problem()
    assert ms.certify(problem, ms.solve(problem, work_limit=1e6)).stop_reason == "size_limit"


@pytest.mark.parametrize("penalty", [None, 1.0])
def test_all_different_on_very_many_nodes_takes_no_square_matrix(penalty):
    factors = [ms.AllDifferent(None, penalty=penalty)]
    problem = ms.Problem(ms.Graph(100_000), np.zeros((100_000, 2)), factors=factors)
    result = ms.solve(problem, work_limit=1e8)
    assert result.status == ("feasible" if penalty else "infeasible")
    assert ms.verify(problem, result).verdict == ("score only" if penalty else "proved")


def test_a_ranking_keeps_to_its_limit_and_says_so(counted):
    unary = np.random.default_rng(0).normal(size=(1600, 2))
    problem = ms.Problem(ms.Graph.grid(40, 40), unary, ms.Potts(0.5))
    best = ms.solve(problem)
    for limit in {"work_limit": 3e7}, {"time_limit": 0.3}, {"work_limit": 2e7}:
        is_warm = limit != {"work_limit": 3e7}
        with pytest.warns(ms.UnprovedWarning, match=next(iter(limit))), counted() as calls:
            found = ms.best_labellings(problem, 3, **limit)
        assert calls[0] < 50_000 or not is_warm  # a solve for each node makes a million
        assert len({labels.tobytes() for labels, _ in found}) == 3
        scores = [score for _, score in found]
        assert scores == pytest.approx([problem.score(labels) for labels, _ in found])
        assert scores == sorted(scores, reverse=True)
        assert scores[0] == pytest.approx(best.score)
        # The best change of a single node is among those tried.
        flips = (best.labels ^ (np.arange(1600) == v) for v in range(1600))
        assert scores[1] >= max(map(problem.score, flips)) - 1e-9


def test_max_marginals_that_a_limit_leaves_open_are_nan():
    unary = np.random.default_rng(0).normal(size=(1600, 2))
    problem = ms.Problem(ms.Graph.grid(40, 40), unary, ms.Potts(0.5))
    with pytest.warns(ms.UnprovedWarning, match="work_limit"):
        scores = ms.max_marginals(problem, work_limit=3e7)
    assert np.nanmax(scores, axis=1) == pytest.approx(ms.solve(problem).score)
    assert np.isnan(scores).any()
    assert not np.isinf(scores).any()


@pytest.mark.parametrize("call", [lambda p: ms.best_labellings(p, 2), ms.max_marginals])
def test_without_a_limit_a_ranking_is_proved_or_refused(call, monkeypatch):
    monkeypatch.setattr("maxsum.inference.ranking.DEFAULT_WORK", 1e6)
    with pytest.raises(ms.InputError, match="time_limit or work_limit"):
        call(hard_problem())


def test_a_generous_limit_changes_no_ranking():
    problem = frustrated_grid(4)
    expected = [score for _, score in ms.best_labellings(problem, 5)]
    for limit in {"time_limit": 1e6}, {"work_limit": math.inf}:
        assert [score for _, score in ms.best_labellings(problem, 5, **limit)] == expected
