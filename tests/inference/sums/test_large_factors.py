"""Factors that are too large for tables: summed by their own structure, and sending messages."""

import itertools
import math

import numpy as np
import pytest
from scipy.special import expit, gammaln, logsumexp
from support.sum_soak import Truth

import maxsum as ms
from maxsum.core.problem import packed
from maxsum.inference.elimination import tabulation
from maxsum.inference.sums import schedule
from maxsum.inference.sums.approximation import Approximation
from maxsum.inference.sums.large import lone, totals
from maxsum.inference.sums.large.matching import BetheMatching

NO_THREE_ONES = {(0, 0): 0, (0, 1): 1, (1, 0): 0, (1, 1): 2, (2, 0): 0, (0, 2): 0, (2, 2): 1}


def brute_force(problem):
    counts = problem.n_labels.tolist()
    scores = [problem.score(y) for y in itertools.product(*map(range, counts))]
    return Truth(np.reshape(scores, counts))


def some_factor(rng, n, k):
    penalty, low = [None, 0.7, 30.0][rng.integers(3)], int(rng.integers(0, n))
    rows = {tuple(row): rng.normal() for row in rng.integers(k, size=(12, n)).tolist()}
    terms = rng.integers(-9, 9, (n, k)) * int(rng.choice([1, 7]))
    return [
        ms.Count(None, 1, at_least=low, at_most=low + int(rng.integers(2)), penalty=penalty),
        ms.Linear(None, terms, at_least=int(terms[:, 0].sum()), penalty=penalty),
        ms.Linear(None, terms, at_most=int(terms[:, 1].sum()), penalty=penalty),
        ms.Automaton(None, NO_THREE_ONES, penalty=penalty),
        ms.Table(range(n), rows, default=-np.inf if penalty is None else -penalty),
    ][rng.integers(5)]


@pytest.fixture
def without_tables(monkeypatch):
    monkeypatch.setattr(tabulation, "MOST_ADDED_ENTRIES", 0)
    monkeypatch.setattr(tabulation, "_LARGEST_FULL_TABLE", 0)


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.usefixtures("without_tables")
def test_a_lone_factor_matches_brute_force(seed):
    rng = np.random.default_rng(seed)
    unary = rng.choice([1, 10]) * rng.normal(size=(6, 3))
    unary[rng.integers(6), 2] = -np.inf
    problem = ms.Problem(ms.Graph(6), unary, factors=[some_factor(rng, 6, 3)])
    truth, found = brute_force(problem), ms.marginals(problem)
    assert found.is_exact
    truth.check(problem, found)
    truth.check_samples(ms.sample_labellings(problem, 2000))


@pytest.mark.parametrize("power", [0, 1, 2])
@pytest.mark.parametrize("penalty", [0.01, 3.0])
def test_each_kind_of_soft_limit_matches_the_binomial_sum(power, penalty):
    n, limit = 500, 100
    factor = totals.Sum(np.arange(n), np.full(n, 2), np.tile([0, 1], n), 0, limit, penalty, power)
    found = totals.sum_totals(factor, np.tile([0, 0.3], n), 0, np.random.default_rng(0))
    ones = np.arange(n + 1)
    logs = gammaln(n + 1) - gammaln(ones + 1) - gammaln(n - ones + 1) + 0.3 * ones
    logs -= penalty * (ones > limit) * np.maximum(ones - limit, 0.0) ** power
    assert found.log_partition == pytest.approx(logsumexp(logs), abs=1e-9)
    assert found.nodes[1::2] == pytest.approx(np.exp(logs - logsumexp(logs)) @ ones / n, abs=1e-11)


@pytest.mark.parametrize(("n", "wanted"), [(700, 350), (20_000, 10_000), (20_000, 3), (5000, 5000)])
def test_a_count_is_exact_at_any_size_however_unlikely(n, wanted):
    limits = [ms.Count(None, 1, at_least=wanted), ms.Count(None, 1, at_most=wanted)]
    problem = ms.Problem(ms.Graph(n), np.tile([0, 1], (n, 1)), factors=limits)
    found, samples = ms.marginals(problem), ms.sample_labellings(problem, 20)
    assert (found.is_exact, found.error, samples.is_exact) == (True, 0, True)
    assert found.log_partition == pytest.approx(math.log(math.comb(n, wanted)) + wanted, rel=1e-12)
    assert found.nodes[:, 1] == pytest.approx(wanted / n, abs=1e-12)
    assert (samples.sum(axis=1) == wanted).all()
    assert len(np.unique(samples, axis=0)) == (20 if wanted < n else 1)


def test_a_budget_of_large_costs_matches_the_knapsack_recursion():
    rng = np.random.default_rng(0)
    costs, gains = rng.integers(1000, 10_000, 40), rng.normal(size=40)
    room = int(costs.sum() / 5)

    def within(items, room):
        mass = np.append(1.0, np.zeros(room))
        for cost, gain in zip(costs[items], gains[items], strict=True):
            mass = mass * expit(-gain) + expit(gain) * np.append(np.zeros(cost), mass)[: room + 1]
        return mass.sum()

    budget = ms.Linear(None, np.outer(costs, [0, 1]), at_most=room)
    found = ms.marginals(ms.Problem(ms.Graph(40), np.outer(gains, [0, 1]), factors=[budget]))
    first = expit(gains[0]) * within(slice(1, None), room - costs[0]) / within(slice(None), room)
    assert (found.is_exact, found.nodes[0, 1]) == (True, pytest.approx(first))


def test_a_few_large_terms_are_summed_tuple_by_tuple(monkeypatch):
    monkeypatch.setattr(lone, "sum_totals", None)
    rng = np.random.default_rng(0)
    budget = ms.Linear(None, rng.integers(10**7, size=(6, 3)), at_most=25 * 10**6)
    problem = ms.Problem(ms.Graph(6), rng.normal(size=(6, 3)), factors=[budget])
    found = ms.marginals(problem, work_limit=3e7)
    assert found.is_exact
    brute_force(problem).check(problem, found)


@pytest.mark.parametrize(
    "factors",
    [
        [ms.Count(None, 1, at_least=1001), ms.Count(None, 1, at_most=1000)],
        [ms.Linear(None, [[0, 2]] * 2000, at_least=1001, at_most=1001)],
    ],
)
def test_limits_that_no_total_meets_are_infeasible_at_any_size(factors):
    problem = ms.Problem(ms.Graph(2000), np.zeros((2000, 2)), factors=factors)
    assert ms.marginals(problem).is_infeasible


def test_lone_factors_and_the_rest_make_one_answer():
    rng = np.random.default_rng(0)
    factors = [
        ms.Count([0, 1, 2], 1, at_least=2),
        ms.Table([3, 4, 5], rng.normal(size=(2, 2, 2))),
        ms.Automaton([8, 6, 7], {(0, 0): 0, (0, 1): 1, (1, 0): 0}),
    ]
    problem = ms.Problem(ms.Graph(9, [(3, 4)]), rng.normal(size=(9, 2)), np.eye(2), factors=factors)
    truth, found = brute_force(problem), ms.marginals(problem)
    assert found.is_exact
    assert [table is None for table in found.factors] == [True, False, True]
    truth.check(problem, found)
    truth.check_samples(ms.sample_labellings(problem, 3000))


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.usefixtures("without_tables")
def test_messages_are_exact_where_the_factor_closes_no_cycle(seed, monkeypatch):
    monkeypatch.setattr(Approximation, "improve", lambda *_: None)
    rng = np.random.default_rng(seed)
    factor = some_factor(rng, 4, 3)
    if isinstance(factor, ms.Linear):
        factor = ms.Linear(None, rng.integers(9, size=(4, 3)), at_most=15)
    nodes = type(factor)(**vars(factor) | {"nodes": range(4)})
    graph, tables = ms.Graph(6, [(0, 4), (2, 5)]), rng.normal(size=(2, 3, 3))
    problem = ms.Problem(graph, rng.normal(size=(6, 3)), tables, factors=[nodes])
    truth, found = brute_force(problem), ms.marginals(problem)
    assert (found.is_exact, found.error) == (False, 1)
    assert truth.worst_error(found) < 1e-5
    assert found.log_partition == pytest.approx(truth.log_partition, abs=1e-5)


@pytest.mark.parametrize("penalty", [np.inf, 1.5])
def test_the_bethe_permanent_is_exact_with_one_limited_label(penalty):
    """The nodes and that label then form a star, which is a tree."""
    unary = np.random.default_rng(0).normal(size=(5, 2))
    factor = ms.AllDifferent(None, except_label=1, penalty=penalty)
    problem = ms.Problem(ms.Graph(5), unary, factors=[factor])
    found, truth = BetheMatching(*packed(problem).factors)(unary.ravel()), ms.marginals(problem)
    assert found.log_partition == pytest.approx(truth.log_partition)
    assert found.nodes == pytest.approx(truth.nodes.ravel())


@pytest.mark.parametrize("penalty", [None, 1.5])
def test_an_assignment_of_hundreds_needs_no_tables(penalty, monkeypatch):
    monkeypatch.setattr(schedule, "eliminate_sums", None)
    factor = ms.AllDifferent(None, penalty=penalty)
    unary = np.kron(np.eye(20), np.ones((3, 3))) * 3
    found = ms.marginals(ms.Problem(ms.Graph(60), unary, factors=[factor]), work_limit=5e8)
    assert found.error < 0.15
    assert found.nodes.sum(axis=0) == pytest.approx(1, abs=0.1)
    assert found.nodes[unary > 0] == pytest.approx(found.nodes[unary > 0].mean(), abs=0.03)
