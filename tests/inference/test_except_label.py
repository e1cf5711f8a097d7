"""`AllDifferent(except_label=...)` by every route, against brute force."""

import itertools
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
import soak
from support import factor_soak, sum_soak
from support.factor_oracles import FactorInstance, check_against
from support.oracles import Instance

import maxsum as ms
from maxsum.core.problem import packed
from maxsum.inference.runtime.guesses import best_guess


def crowded(seed):
    """Often more nodes than labels, and two factors that share pairs but except other labels."""
    rng = np.random.default_rng(seed)
    counts = [4, *rng.integers(2, 5, 4).tolist()]
    unary = [np.where(rng.random(k) < 0.1, -np.inf, -1.0 * rng.integers(6, size=k)) for k in counts]
    factors = [
        ms.AllDifferent(nodes, except_label=label, penalty=[None, None, 2.0][rng.integers(3)])
        for nodes, label in [(range(5), int(rng.integers(4))), ([2, 0, 1], [None, 1][seed % 2])]
    ]
    return FactorInstance(Instance([], unary, []), factors[: rng.integers(1, 3)])


@pytest.mark.parametrize("seed", range(45))
def test_every_route_of_solving_and_summing(seed, monkeypatch):
    monkeypatch.setattr(factor_soak, "random_factor_instance", crowded)
    monkeypatch.setattr(sum_soak, "random_factor_instance", crowded)
    monkeypatch.setattr(sum_soak, "MOST_LABELLINGS", 0)
    factor_soak.check_factors(seed, soak.overridden, Counter())
    case = SimpleNamespace(instance=crowded(seed).pairwise)
    sum_soak.check_sums(seed, case, soak.overridden, Counter())


@pytest.mark.parametrize("seed", range(20))
def test_proofs_files_and_restating(seed, tmp_path):
    instance = crowded(seed)
    problem, scores = instance.problem, instance.all_scores()
    check_against(scores, proved := ms.certify(problem, ms.solve(problem)))
    assert ms.verify(problem, proved)
    copies = [ms.Problem(problem.graph, problem.unary, factors=problem.factors)]
    for suffix in "wcsp", "cfn":
        ms.write(problem, tmp_path / f"model.{suffix}")
        copies.append(ms.read(tmp_path / f"model.{suffix}"))
    for copy, labels in itertools.product(copies, [*np.ndindex(scores.shape)][::7]):
        assert copy.score(labels) == scores[labels]


def test_a_guess_takes_the_excepted_label_as_often_as_it_must():
    unary = np.array([[0, 2, 1]] * 5)
    problem = ms.Problem(ms.Graph(5), unary, factors=[ms.AllDifferent(None, except_label=0)])
    assert best_guess(packed(problem))[1] == 3


@pytest.mark.parametrize(
    ("label", "cause"), [(3, "there is no label 3"), (-1, "except_label"), ({0}, "except_label")]
)
def test_a_label_that_no_node_has_is_refused(label, cause):
    with pytest.raises(ms.InputError, match=rf"factor 0 \(AllDifferent\): {cause}"):
        ms.Problem(ms.Graph(2), np.eye(2, 3), factors=[ms.AllDifferent(None, except_label=label)])
