"""What "optimal" means beside large penalties, large totals and HiGHS's tolerances."""

import itertools
import json
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from support.factor_oracles import FactorInstance
from support.oracles import Instance
from support.scale_soak import TICK, Exact, large_sum
from typer.testing import CliRunner

import maxsum as ms
from maxsum.cli.app import app
from maxsum.core.inputs import terms
from maxsum.core.penalties import Shrinking, find_shrinking, shrunk_problem
from maxsum.core.problem import as_problem, packed
from maxsum.core.proofs.steps import header, of_shrunk
from maxsum.inference import solve as solving
from maxsum.inference.lp import trust
from maxsum.inference.lp.branch_and_cut import solve_milp


def crowded(seed, penalty, is_whole):
    """Four nodes must share three labels, so every labelling pays the penalty."""
    rng, edges = np.random.default_rng(seed), ms.Graph.complete(6).edges.tolist()
    draw = (lambda *shape: rng.integers(10, size=shape) * 1.0) if is_whole else rng.random
    unary, tables = (draw(*own) if is_whole else draw(own) for own in [(6, 3), (15, 3, 3)])
    factors = [ms.AllDifferent([0, 1, 2, 3], penalty=penalty)]
    return FactorInstance(Instance(edges, list(unary), list(tables)), factors)


def exact_score(truth, labels):
    return truth.scores[tuple(labels)] * TICK


@pytest.mark.parametrize("method", ["auto", "milp"])
@pytest.mark.parametrize("is_whole", [False, True])
@pytest.mark.parametrize("penalty", [1e9, 1e12, 1e14, 1e18])
def test_a_penalty_that_must_be_paid_hides_no_ordinary_score(penalty, is_whole, method):
    for seed in range(4):
        instance = crowded(seed, penalty, is_whole)
        truth, result = Exact(instance), ms.solve(instance.problem, method)
        assert exact_score(truth, result.labels) == truth.optimum
        assert result.status == ("feasible" if is_whole and penalty > 2**53 else "optimal")
        truth.check(result, 1e-9)


@pytest.mark.parametrize(("penalty", "is_whole"), [(1e12, False), (1e14, True)])
def test_the_runner_up_is_not_proved_beside_such_a_penalty(penalty, is_whole):
    instance = crowded(0, penalty, is_whole)
    problem, truth = instance.problem, Exact(instance)
    labellings = sorted(itertools.product(range(3), repeat=6), key=truth.scores.__getitem__)
    second = next(own for own in labellings[::-1] if exact_score(truth, own) < truth.optimum)
    claim = replace(ms.solve(problem), labels=np.array(second))
    proved = ms.certify(problem, claim)
    assert proved.status == "feasible"
    assert ms.verify(problem, proved).verdict == "score only"
    assert ms.verify(problem, replace(proved, status="optimal")).verdict == "rejected"


@pytest.mark.parametrize(("penalty", "is_whole"), [(1e12, False), (1e18, False), (1e15, True)])
def test_the_best_is_certified_beside_such_a_penalty_and_no_other_by_its_proof(penalty, is_whole):
    instance = crowded(1, penalty, is_whole)
    problem, truth = instance.problem, Exact(instance)
    proved = ms.certify(problem, ms.solve(problem))
    assert proved.status == "optimal"
    assert ms.verify(problem, proved)
    for labels in sorted(itertools.product(range(3), repeat=6), key=truth.scores.__getitem__)[-9:]:
        score = problem.score(labels)
        claim = replace(proved, labels=np.array(labels), score=score, bound=score)
        assert bool(ms.verify(problem, claim)) == (exact_score(truth, labels) == truth.optimum)
    for loss, units in (0.0, (penalty,)), (penalty * 2, (0.7 * penalty,)), (np.nan, (np.nan,)):
        forged = replace(proved, proof=of_shrunk(header(0.0), Shrinking(loss, units)))
        assert "shrinking" in ms.verify(problem, forged).reason


@pytest.mark.parametrize("is_lean", [False, True])
def test_a_long_chain_keeps_its_labels_beside_a_paid_penalty(monkeypatch, is_lean):
    monkeypatch.setattr(terms, "_LEAST_FIELD_LABELS", 0 if is_lean else np.inf)
    unary, weights = np.random.default_rng(0).normal(size=(2000, 2)), np.full(1999, 0.7)
    unary[:2] = [[0, -np.inf], [-np.inf, 0]]
    plain = ms.solve(ms.Problem(ms.Graph.chain(2000), unary, ms.Potts(weights)))
    weights[0] = 1e17
    problem = ms.Problem(ms.Graph.chain(2000), unary, ms.Potts(weights))
    for result in ms.solve(problem), *ms.solve_many([problem]):
        assert result.status == "optimal"
        assert np.array_equal(result.labels, plain.labels)


def test_large_whole_scores_with_no_common_unit_are_solved_exactly():
    rng, edges = np.random.default_rng(0), ms.Graph.complete(5).edges.tolist()
    tables = rng.integers(10**14, size=(10, 3, 3)) * -1.0
    instance = FactorInstance(Instance(edges, list(np.zeros((5, 3))), list(tables)), [])
    result = ms.solve(instance.problem)
    assert (result.status, result.score) == ("optimal", Exact(instance).optimum)


def test_a_total_that_a_double_would_round_is_given_exactly(tmp_path):
    path, total = tmp_path / "large.wcnf", 16_000_000_000_000_005
    path.write_text("8000000000000001 1 0\n8000000000000004 2 0\nh -1 0\nh -2 0\n")
    problem = ms.read(path)
    result = ms.solve(problem)
    assert (result.status, result.cost, problem.score([0, 0])) == ("feasible", total, -total)
    assert Fraction(result.bound) >= -total
    assert ms.certify(problem, result).cost == total
    assert str(total) in CliRunner().invoke(app, ["solve", str(path)]).stdout
    assert (
        json.loads(CliRunner().invoke(app, ["solve", str(path), "--json"]).stdout)["cost"] == total
    )


def test_verify_rejects_a_large_whole_score_that_is_out_by_one():
    problem = ms.Problem(ms.Graph(1), [[-3e15, -np.inf]])
    assert ms.verify(problem, replace(ms.solve(problem), score=1 - 3e15)).verdict == "rejected"


def test_verify_does_not_reject_a_right_answer_for_the_rounding_in_its_phi():
    chain = ms.Problem(ms.Graph.chain(2), [[0.3, 0.1], [0.2, 0.6]], [[0.5, -1e15], [0.1, 0.2]])
    result = ms.solve(chain)
    shifted = replace(result, phi=result.phi + np.array([[1e14], [-1e14]]))
    assert ms.verify(chain, shifted).verdict == "score only"


@pytest.mark.parametrize("seed", range(20))
def test_shrinking_keeps_the_order_of_all_labellings(seed):
    rng, edges = np.random.default_rng(seed), [(0, 1), (1, 2), (0, 2)]
    tiers = np.array([1, 1e4, 3e8, 7e13])

    def draw(*shape):
        return -1.0 * rng.integers(4, size=(*shape, 4)) @ tiers

    factors = [ms.Count([0, 1, 2], 1, at_least=2, penalty=6e8 + 1), ms.Table([0, 2], draw(3, 3))]
    problem = ms.Problem(ms.Graph(3, edges), draw(3, 3), draw(3, 3, 3), factors=factors)
    finer = as_problem(shrunk_problem(packed(problem), find_shrinking(packed(problem), 1e16)))
    labellings = list(itertools.product(range(3), repeat=3))
    before, after = (np.array([*map(own.score, labellings)]) for own in (problem, finer))
    assert np.array_equal(np.sign(before[:, None] - before), np.sign(after[:, None] - after))
    assert np.ptp(after) < 1e-2 * np.ptp(before)


def test_a_unit_that_does_not_outweigh_its_remainders_is_refused():
    problem = packed(ms.Problem(ms.Graph(3), [[0, -10], [0, -3], [0, -3]]))
    assert shrunk_problem(problem, Shrinking(100.0, (10.0,))) is None


def soft_sums(seed):
    rng = np.random.default_rng(seed)
    unary = rng.integers(100, size=(6, 3)) * 1.0
    return FactorInstance(
        Instance([], list(unary), []), [large_sum(rng, [3] * 6, p) for p in (1e6, 1.0)]
    )


def n_false_bounds(seeds):
    instances = map(soft_sums, seeds)
    return sum(
        ms.solve(own.problem, "milp", work_limit=1e8).bound < Exact(own).optimum
        for own in instances
    )


def test_highs_gives_no_false_bound_on_soft_sums_of_different_scales(monkeypatch):
    assert n_false_bounds(range(60)) == 0
    monkeypatch.setattr(trust, "_LEAST_COST", 1e-300)
    monkeypatch.setattr(trust, "_SAFE_PRICE", 0)
    assert n_false_bounds(range(60)) > 0, "these problems no longer mislead HiGHS"


def test_a_bound_from_highs_is_named_so_on_a_large_potts_problem(monkeypatch):
    monkeypatch.setattr(terms, "_LEAST_FIELD_LABELS", 0)
    problem = ms.Problem(ms.Graph.complete(3), -50.0 * np.eye(3), ms.Potts(10))
    assert packed(problem).field is not None
    monkeypatch.setitem(solving._SOLVERS, "search", solve_milp)
    assert ms.solve(problem, "search").method == "milp"


@pytest.mark.parametrize("method", ["auto", "search", "dual", "lp", "milp"])
def test_a_problem_with_no_nodes_is_solved_by_every_general_method(method):
    assert ms.solve(ms.Problem(ms.Graph(0), np.zeros((0, 2))), method).status == "optimal"


def test_weights_in_two_tiers_are_solved_and_proved_exactly(tmp_path):
    heavy = 10**14
    (path := tmp_path / "tiers.wcnf").write_text(
        f"{heavy} 1 0\n{heavy} -1 2 0\n{heavy} -2 0\n3 1 0\n5 -2 0\n"
    )
    proved = ms.certify(problem := ms.read(path), ms.solve(problem))
    assert (proved.cost, ms.verify(problem, proved).verdict) == (heavy, "proved")


def image_with_one_heavy_edge(penalty):
    unary = np.random.default_rng(0).uniform(0, 6, size=(1600, 4))
    unary[:2] = np.where(np.eye(4)[:2], 0, -np.inf)
    weights = np.ones(ms.Graph.grid(40, 40).n_edges)
    weights[(ms.Graph.grid(40, 40).edges == [0, 1]).all(axis=1)] = penalty
    return ms.Problem(ms.Graph.grid(40, 40), unary, ms.Potts(weights))


@pytest.mark.parametrize("limit", [{"gap": 1e-6}, {"work_limit": 1e6}, {}])
def test_a_large_problem_gives_a_penalty_no_more_room_than_a_small_one(limit):
    plain, problem = image_with_one_heavy_edge(1.0), image_with_one_heavy_edge(1e15)
    best, result = ms.solve(plain), ms.solve(problem, **limit)
    shortfall = best.score - plain.score(result.labels)
    assert result.bound >= problem.score(best.labels)
    assert result.status == "feasible" or shortfall < 1e-6
    assert limit or result.status == "optimal"
    assert shortfall < 10 or not ms.verify(problem, replace(result, status="optimal"))


def test_weights_that_fade_away_are_not_taken_for_a_scale_of_their_own():
    rng, graph = np.random.default_rng(0), ms.Graph.grid(8, 8)
    weights = 10 * np.exp(-30 * rng.random(graph.n_edges))
    problem = ms.Problem(graph, rng.normal(size=(64, 3)), ms.Potts(weights))
    assert ms.solve(problem, "milp").status == "optimal"


@pytest.mark.parametrize("is_whole", [False, True])
def test_the_best_labellings_are_ranked_beside_a_paid_penalty(is_whole):
    instance = crowded(2, 1e18, is_whole)
    truth, found = Exact(instance), ms.best_labellings(instance.problem, 5)
    expected = sorted(truth.scores.ravel(), reverse=True)[:5]
    assert [truth.scores[tuple(labels)] for labels, _ in found] == expected


def test_a_total_at_a_bound_that_no_double_holds_is_forbidden(tmp_path):
    for bound, is_allowed in (12000000000000021, False), (12000000000000022, True):
        costs = "1 0 6000000000000010 0\n1 1 6000000000000011 0\n"
        (path := tmp_path / "tight.wcsp").write_text(f"tight 2 1 2 {bound}\n1 1\n{costs}")
        assert (ms.solve(ms.read(path)).labels is not None) == is_allowed


def test_a_relaxation_is_not_called_tight_where_a_penalty_hides_the_gap():
    unary = [[0, -np.inf], [-np.inf, 0], [0.3, 0.1]]
    problem = ms.Problem(ms.Graph.chain(3), unary, ms.Potts([4e15, 0.1]))
    assert ms.has_trivial_equivalent(problem).answer == "unknown"


def test_a_bound_allows_for_the_rounding_of_huge_offsets():
    for seed in range(200):
        rng = np.random.default_rng(seed)
        unary = np.round(10 ** rng.uniform(15, 18, size=(12, 1)) * [1, 0.999])
        result = ms.solve(ms.Problem(ms.Graph(12), unary))
        assert Fraction(result.bound) >= result.score == sum(map(int, unary[:, 0]))
