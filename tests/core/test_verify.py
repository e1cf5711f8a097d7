from dataclasses import replace

import numpy as np
import pytest

import maxsum as ms
from maxsum.core import layout
from maxsum.core import problem as problem_module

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


def test_a_fault_in_the_solvers_scoring_proves_nothing(monkeypatch):
    chain = ms.Problem(ms.Graph.chain(3), [[2, 0], [2, 0], [2, 0]], ms.Potts(1))
    honest, choose = ms.solve(chain), layout.choose_entries

    def faulty(scores, labels, entries):
        choose(scores, labels, entries)
        entries[:3] += 100

    monkeypatch.setattr(layout, "choose_entries", faulty)
    inflated = replace(honest, score=chain.score(honest.labels), bound=306.0)
    assert inflated.score == 306
    assert ms.verify(chain, inflated).reason == "the labelling scores 6.0, not 306.0"
    assert ms.verify(chain, honest)


def test_nor_does_one_in_the_scoring_of_an_image(monkeypatch):
    image = ms.Problem(ms.Graph.chain(3), np.eye(3, 65), ms.Potts(0.25))
    honest = ms.solve(image)
    monkeypatch.setattr(problem_module, "evaluate", lambda *given: (0.0, 306.0, 306.0))
    inflated = replace(honest, score=image.score(honest.labels), bound=306.0)
    assert ms.verify(image, inflated).reason == "the labelling scores 2.5, not 306.0"


def test_the_rounding_of_a_large_image_is_allowed_for():
    image = ms.Problem(ms.Graph.grid(128, 128), np.tile([0.1, 0.0], (128**2, 1)), ms.Potts(0.3))
    assert ms.verify(image, ms.solve(image))
