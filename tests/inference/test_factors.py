"""Larger factors and global constraints, through everything that takes a problem."""

import itertools
import pickle
import tracemalloc

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from support.factor_oracles import (
    FactorInstance,
    check_against,
    factor_table,
    random_factor_instance,
)
from support.oracles import Instance

import maxsum as ms

SEEDS = range(40)


def without_edges(unary, *factors):
    return ms.Problem(ms.Graph(len(unary), []), unary, factors=factors)


@pytest.mark.parametrize("seed", SEEDS)
def test_scores_follow_the_definitions(seed):
    instance, rng = random_factor_instance(seed), np.random.default_rng(seed)
    scores, problem = instance.all_scores(), pickle.loads(pickle.dumps(instance.problem))
    for labels in rng.integers(scores.shape, size=(30, scores.ndim)):
        assert problem.score(labels) == pytest.approx(scores[tuple(labels)], rel=1e-9, abs=1e-18)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_energy_adds_each_factors_maximum(seed):
    instance, rng = random_factor_instance(seed), np.random.default_rng(seed)
    counts = [len(row) for row in instance.pairwise.unary]
    for factor in instance.factors:
        phi = [rng.normal(size=counts[v]) for v in factor.nodes]
        expected = (factor_table(factor, counts) + sum(np.ix_(*phi))).max() - sum(map(min, phi))
        problem = without_edges([*map(np.zeros, counts)], factor)
        assert ms.energy(problem, [phi]) == pytest.approx(expected)


@pytest.mark.parametrize("seed", SEEDS)
def test_evidence_batches_and_the_k_best_keep_the_factors(seed):
    instance = random_factor_instance(seed)
    scores, problem = instance.all_scores(), instance.problem
    whole, observed = ms.solve_many([problem, problem.condition({0: 0})])
    check_against(scores, whole)
    check_against(scores[:1], observed)
    expected = np.sort(scores[scores > -np.inf])[::-1][:4]
    assert [score for _, score in ms.best_labellings(problem, 4)] == pytest.approx(expected)


def test_in_costs_a_table_holds_costs_and_a_penalty_is_still_paid():
    factors = [ms.Table([0, 1], {(0, 0): 5}, default=1), ms.AllDifferent([0, 1], penalty=2)]
    problem = ms.Problem.from_costs(ms.Graph(2, []), np.zeros((2, 2)), factors=factors)
    assert [problem.score(labels) for labels in ([0, 0], [0, 1], [1, 1])] == [-7, -1, -3]


def test_a_start_that_breaks_a_constraint_is_not_returned():
    problem = without_edges(np.eye(2)[[0, 0]], ms.AllDifferent([0, 1]))
    assert ms.solve(problem, start=[0, 0]).score == 1
    assert ms.solve(problem, start=[1, 0], work_limit=0).score == 1


def test_verify_rejects_a_labelling_that_breaks_a_constraint():
    unary = np.eye(2)[[0, 0]]
    report = ms.verify(
        without_edges(unary, ms.AllDifferent([0, 1])), ms.solve(without_edges(unary))
    )
    cause = "it breaks factor 0 (AllDifferent on nodes 0 and 1) by 1"
    assert (report.verdict, report.reason) == ("rejected", f"the labelling is forbidden: {cause}")


@pytest.mark.parametrize(
    ("factor", "cause"),
    [
        ("all different", "factor 0 must be a maxsum.Table, .* not str"),
        (ms.AllDifferent([0, 3]), r"factor 0 \(AllDifferent\): there is no node 3"),
        (ms.AllDifferent([0, 1, 0]), "node 0 is listed twice"),
        (ms.AllDifferent([True, False]), "node numbers"),
        (ms.AllDifferent([0, 1], penalty=-1), "penalty must be"),
        (ms.Table([0, 1], np.zeros((2, 3))), r"shape \(2, 2\), not \(2, 3\)"),
        (ms.Table([0, 1], np.full((2, 2), np.nan)), "not nan"),
        (ms.Table([0, 1], np.zeros((2, 2)), default=1), "default has no effect"),
        (ms.Table([0, 1], {(0, 2): 1}), "node 1 has labels 0 to 1"),
        (ms.Table([0, 1], {(0,): 1}), "a label for each of 2 nodes"),
        (ms.Count([0, 1], 2, at_most=1), "there is no label 2"),
        (ms.Count([0, 1], 1, at_least=2, at_most=1), "more than at_most"),
        (ms.Linear([0, 1], np.eye(2)), "limits nothing"),
        (ms.Linear([0, 1], np.eye(2) / 2, at_most=1), "must hold integers"),
        (ms.Linear([0, 1], np.eye(2), at_most=0.5), "at_most must be a whole number"),
        (ms.Linear([0, 1], [[1], [1, 2]], at_most=1), "each of the 2 labels of node 0"),
        (ms.Table([0], {((0, 1),): 1}), r"factor 0 \(Table\)"),
        (ms.Linear([0, 1], np.array(3), at_most=1), r"factor 0 \(Linear\)"),
        (ms.Automaton([0, 1], {(1, 0): 1}), "start has the state 0"),
        (ms.Automaton([0, 1], {(0, 0): 0}, accept=[7]), "accept has the state 7"),
    ],
)
def test_a_bad_factor_is_named(factor, cause):
    with pytest.raises(ms.InputError, match=cause):
        without_edges(np.zeros((3, 2)), factor)


def test_what_cannot_take_factors_says_so():
    problem = without_edges(np.zeros((3, 3)), ms.AllDifferent(range(3)))
    for method in "tree", "cut", "expansion":
        with pytest.raises(ms.InputError, match=f'method "{method}" cannot take'):
            ms.solve(problem, method)
    questions = ms.is_acyclic, ms.is_supermodular, ms.is_trivial, ms.is_strictly_trivial
    equivalents = ms.has_trivial_equivalent, ms.has_strictly_trivial_equivalent
    others = lambda own: ms.reparametrise(own, []), lambda own: ms.are_equivalent(own, own)
    for function in *questions, *equivalents, *others:
        with pytest.raises(ms.InputError, match="takes only pairwise problems"):
            function(problem)


@pytest.mark.parametrize("size", [10**7, 10**9, 10**12, 10**14])
@pytest.mark.parametrize("seed", range(12))
def test_huge_terms_that_nearly_tie_do_not_mislead_highs(size, seed):
    rng, factors = np.random.default_rng(seed), []
    for _ in range(2):
        weights = size * rng.integers(-1, 3, 7) + rng.integers(50, size=7)
        limit, terms = weights @ rng.integers(2, size=7), np.c_[0 * weights, weights].tolist()
        limits = [{"at_most": limit - 1}, {"at_least": limit, "at_most": limit}][rng.integers(2)]
        factors.append(
            ms.Linear(range(7), terms, **limits, penalty=[None, 3 / size, 0.1][seed % 3])
        )
    instance = FactorInstance(Instance([], list(rng.normal(size=(7, 2))), []), factors)
    result, best = ms.solve(instance.problem, "milp"), instance.all_scores().max()
    assert (result.stop_reason, result.score) == ("proved", pytest.approx(best))


def test_a_large_soft_assignment_is_proved_at_once():
    unary = np.random.default_rng(0).integers(100, size=(70, 70))
    problem = without_edges(unary, ms.AllDifferent(range(70), penalty=3))
    result = ms.solve(problem)
    assert (result.status, result.score) == ("optimal", ms.solve(problem, "milp").score)


def large_cases():
    """A problem, its optimum, and the numbers that describe it."""
    rng = np.random.default_rng(0)
    square, gains = rng.random((400, 400)), rng.normal(size=1000)
    best = square[linear_sum_assignment(square, maximize=True)].sum()
    yield without_edges(square, ms.AllDifferent(range(400))), best, square.size
    unary, count = np.c_[0 * gains, gains], ms.Count(range(1000), 1, at_least=300, at_most=300)
    yield without_edges(unary, count), np.sort(gains)[-300:].sum(), 4000
    table = rng.normal(size=[2] * 18)
    yield without_edges(np.zeros((18, 2)), ms.Table(range(18), table)), table.max(), table.size
    best = tuple(1 * (gains > 0))
    second = np.maximum(gains, 0).sum() - np.abs(gains).min()
    yield without_edges(unary, ms.Table(range(1000), {best: -np.inf})), second, 4000


@pytest.mark.parametrize("number", range(4))
def test_large_factors_take_memory_in_proportion(number):
    problem, optimum, size = next(itertools.islice(large_cases(), number, None))
    ms.solve(problem)  # so that compiling and importing are not counted
    tracemalloc.start()
    result = ms.solve(problem)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (result.status, result.score) == ("optimal", pytest.approx(optimum))
    assert peak < 200 * size + 2e7
