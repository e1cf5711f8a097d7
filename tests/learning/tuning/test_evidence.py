"""The statistics behind the defaults, against their definitions."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp
from sklearn.metrics import mutual_info_score

import maxsum as ms
from maxsum.learning.tuning import evidence, label_graph


def test_the_gain_is_that_of_a_negative_binomial_over_a_poisson():
    counts = np.random.default_rng(0).poisson(20 * np.eye(4) + 2, size=(2, 4, 4)).astype(float)
    shares = (counts.sum(axis=(0, 1)) + counts.sum(axis=(0, 2))) / (2 * counts.sum())
    means = counts.sum(axis=(1, 2))[:, None, None] * np.outer(shares, shares)
    best = max(
        stats.nbinom.logpmf(counts, r, r / (r + means)).sum() for r in 1 / evidence._VARIANCES
    )
    expected = best - stats.poisson.logpmf(counts, means).sum()
    assert evidence.weigh_forms(counts)["full"].gain == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(5))
def test_the_kept_edges_are_those_whose_mutual_information_pays_for_them(seed):
    rng, graph = np.random.default_rng(seed), ms.Graph.complete(7)
    labels = rng.integers([2, 2, 2, 3, 3, 4, 1], size=(200, 7))
    for column in range(1, 6):
        labels[:, column] = np.where(
            rng.random(200) < 0.3, labels[:, column - 1], labels[:, column]
        )
    freedom = labels.max(axis=0)
    expected = [
        e
        for e, (u, v) in enumerate(graph.edges)
        if 200 * mutual_info_score(labels[:, u], labels[:, v])
        > freedom[u] * freedom[v] * np.log(200) / 2 + 1
    ]
    assert expected
    assert label_graph.dependent_edges(graph, labels, np.ones(200)).tolist() == expected


def test_many_dependent_columns_get_a_spanning_tree():
    rng, graph = np.random.default_rng(0), ms.Graph.complete(30)
    labels = rng.integers(2, size=(300, 1)) ^ (rng.random((300, 30)) < 0.1)
    kept = label_graph.dependent_edges(graph, labels, np.ones(300))
    assert len(kept) == 29
    assert ms.Graph(30, graph.edges[kept])._adjacency.is_forest


def test_multilabel_probabilities_are_the_marginals_of_its_weights(tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 3))
    y = (X[:, [0, 0, 1, 2]] + rng.normal(size=(300, 4)) > 0) * 1
    ms.MultiLabelClassifier().fit(X, y).save(tmp_path / "model")
    model = ms.load(tmp_path / "model")
    assert model.graph_.edges.tolist() == [[0, 1]]
    assert model.pairwise_weights_.any(axis=(1, 2)).tolist() == [True, *[False] * 5]

    labellings = np.array(list(np.ndindex(2, 2, 2, 2)))
    unary = np.tensordot(X[0], model.unary_weights_, 1) + model.intercept_
    problem = ms.Problem(ms.Graph.complete(4), unary, model.pairwise_weights_)
    scores = np.array([problem.score(labels) for labels in labellings]) / model.temperature_
    expected = np.exp(scores - logsumexp(scores)) @ labellings
    assert model.predict_proba(X)[0] == pytest.approx(expected)
    assert model.decision_function(X)[0] == pytest.approx(np.log(expected / (1 - expected)))
    confidence = np.maximum(model.predict_proba(X), 1 - model.predict_proba(X)).mean()
    assert confidence == pytest.approx((model.predict(X) == y).mean(), abs=0.06)
