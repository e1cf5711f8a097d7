"""A slice of the soak, proof that it can fail, and what it has found."""

import numpy as np
import pytest
import soak
from support import scale_soak
from support.factor_soak import ROUTES
from support.oracles import BruteForce, random_instance
from support.sum_soak import OUTCOMES

import maxsum as ms
from maxsum.core import precision
from maxsum.core.layout import factor_peaks
from maxsum.core.problem import packed
from maxsum.inference.relaxation import dual
from maxsum.inference.runtime import incumbent, run
from maxsum.inference.runtime.budget import Budget
from maxsum.inference.search import hbfs
from maxsum.inference.sums import mean_field, mini_buckets

SEEDS = range(600)


def test_a_slice_of_the_soak_finds_nothing_and_reaches_everything():
    failures, tally = soak.soak(SEEDS)
    assert not failures
    for method in (*soak.METHODS, "solve_many"):
        assert tally["method", method, "optimal"], method
    for family in soak.FAMILIES:
        assert tally["family", family, "optimal"], family
    for route in ROUTES:
        assert tally["factors", route, "optimal"], route
    for route, outcome in OUTCOMES.items():
        assert tally["sums", route, outcome], route
    for name in (*scale_soak.METHODS, "round", "uneven", "any scale", "sums"):
        assert tally["scales", name, "optimal"], name
    for route in "lean", "tabled", "factors":
        assert tally["names", route, "optimal"], route
    assert tally["scales", "certify", "proved"]
    assert not tally["scales", "beside round penalties", "short"]
    assert tally["method", "search", "infeasible"]
    assert tally["method", "solve_csp", "infeasible"]
    assert len({name for group, name, _ in tally if group == "tactic"}) == 13


FAULTS = {
    "a tolerance that penalties widen": (precision, "ORDINARY_STEPS", np.inf),
    "any proof trusted": (incumbent.Incumbent, "is_optimal", lambda own, _: own.is_proved),
    "branches forgotten": (hbfs.HybridBestFirst, "_bound", lambda self: -np.inf),
    "a false dead end": (dual, "propagate", lambda layout, network: False),
    "too much entropy": (mean_field, "entropies", lambda shares, starts: np.ones(len(starts))),
    "shifts that do not cancel": (
        mini_buckets.MiniBuckets,
        "_summed",
        lambda self, values: 1.0 + 0 * self._n_copies,
    ),
    "too low an energy": (run, "factor_peaks", lambda *given, padding: 1.1 * factor_peaks(*given)),
}


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("a tolerance that penalties widen", "false optimal"),
        ("any proof trusted", "false optimal"),
        ("branches forgotten", "false optimal"),
        ("a false dead end", "false infeasible"),
        ("too low an energy", "bound below the optimum"),
        ("too much entropy", "false lower bound"),
        ("shifts that do not cancel", "false upper bound"),
    ],
)
def test_the_soak_catches_a_planted_fault(monkeypatch, fault, message):
    monkeypatch.setattr(*FAULTS[fault])
    assert any(message in failure for seed in range(2000) for failure in soak.soak([seed])[0])


def test_a_relative_tolerance_proves_nothing_of_large_whole_scores():
    problem = ms.Problem(ms.Graph.chain(2), [[0, 0], [0, -1]], -(2.0**48) * np.eye(2))
    own = run.Run(packed(problem).layout, Budget(None, None))
    own.offer_labels(np.array([1, 1]))
    own.offer_searched_bound(own.value + 1)
    assert own.is_proved
    assert own.result(packed(problem)).status == "feasible"


def test_dual_is_watched_by_the_rule_for_whole_scores():
    """Its stopping rule is relative, and above 1e9 that is more than a whole point."""
    for seed in range(40):
        rng = np.random.default_rng(seed)
        instance = random_instance(seed, ties=True, forbidden=0).mapped(
            lambda scores, rng=rng: 1e10 * scores + rng.integers(3, size=scores.shape)
        )
        truth = BruteForce(instance)
        truth.check(ms.solve(instance.problem, "dual", callback=truth.check))


@pytest.mark.parametrize("graph", [ms.Graph.chain(256), ms.Graph.grid(2, 128)])
def test_solve_many_adds_up_a_score_as_precisely_as_solve(graph):
    problem = ms.Problem(graph, np.tile([0.1, 0.0], (256, 1)), 0.1 * np.eye(2))
    for result in ms.solve_many([problem] * 2):
        assert ms.verify(problem, result).verdict == "proved"


def test_cut_proves_its_answer_beside_both_offsets_and_huge_penalties():
    """These tables are supermodular only up to the rounding of their offsets."""
    for seed in range(60):
        instance = random_instance(seed, "supermodular", ties=True, forbidden=0.3)
        problem = instance.mapped(lambda scores: np.maximum(1e-3 * scores + 1e6, -1e15)).problem
        if ms.is_supermodular(problem):
            result = ms.solve(problem, "cut")
            assert result.status == "optimal", seed
            # Where a huge penalty is paid, no φ in doubles can show the small differences.
            assert result.score < -1e14 or ms.verify(problem, result), seed


@pytest.mark.parametrize("graph", [ms.Graph.chain(4), ms.Graph.complete(4)])
def test_solve_many_leaves_the_status_to_the_incumbent(monkeypatch, graph):
    problem = ms.Problem(graph, np.random.default_rng(0).normal(size=(4, 3)), np.eye(3))
    assert ms.solve_many([problem])[0].status == "optimal"
    monkeypatch.setattr(incumbent.Incumbent, "is_proved", False)
    assert ms.solve_many([problem], work_limit=1e6)[0].status == "feasible"
