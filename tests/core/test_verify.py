from dataclasses import replace

import numpy as np
import pytest

import maxsum as ms

CHAIN = ms.Problem(ms.Graph.chain(3), [[0.5, 0], [0, 0.25], [0, 1.5]], ms.Potts(0.75))
TRIANGLE = ms.Problem(ms.Graph.complete(3), np.zeros((3, 2)), 1 - np.eye(2))


def test_a_certificate_proves_the_result():
    report = ms.verify(CHAIN, ms.solve(CHAIN))
    assert report
    assert report.verdict == "proved"


@pytest.mark.parametrize(
    "forgery",
    [
        {"score": 9.0, "bound": 9.0},
        {"score": np.nan},
        {"bound": 0.0},
        {"labels": np.array([0, 0, 0]), "score": 0.5, "bound": 0.5},
        {"labels": np.array([0, 0, 2])},
        {"labels": np.array([0, 0])},
        {"labels": None},
        {"phi": np.zeros((2, 2, 2))},
        {"phi": np.zeros((2, 2, 3))},
        {"phi": np.full((2, 2, 2), np.nan)},
        {"phi": "phi"},
        {"status": "infeasible"},
        {"status": "feasible", "phi": np.zeros((2, 2, 2))},
    ],
)
def test_forgeries_are_rejected(forgery):
    report = ms.verify(CHAIN, replace(ms.solve(CHAIN), **forgery))
    assert report.verdict == "rejected"
    assert not report


def test_a_huge_phi_cannot_round_a_gap_away():
    phi = np.tile([[1e18], [-1e18]], (2, 1, 2))
    wrong = replace(ms.solve(CHAIN), labels=np.zeros(3, int), score=0.5, bound=0.5, phi=phi)
    assert ms.verify(CHAIN, wrong).verdict == "rejected"


def test_a_finished_search_rests_on_the_solvers_word():
    report = ms.verify(TRIANGLE, ms.solve(TRIANGLE))
    assert report.verdict == "score only"
    assert "solver's word" in report.reason
    assert not report


@pytest.mark.parametrize("method", ["tree", "cut", "lp"])
def test_infeasibility_can_have_a_certificate(method):
    problem = ms.Problem(ms.Graph.chain(4), np.ones((4, 2)), ms.Potts(np.inf))
    problem = problem.condition({0: 0, 3: 1})
    result = ms.solve(problem, method)
    assert result.status == "infeasible"
    assert ms.verify(problem, result)
