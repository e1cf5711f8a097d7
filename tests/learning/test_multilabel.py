import numpy as np
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

import maxsum as ms


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks([ms.MultiLabelClassifier()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_edges_raise_the_exact_match():
    rng = np.random.default_rng(0)
    Y = np.eye(4, dtype=int)[rng.integers(4, size=1000)]
    X = Y + rng.normal(scale=0.5, size=Y.shape)
    alone, joint = (
        ms.MultiLabelClassifier(graph).fit(X[:500], Y[:500]) for graph in (ms.Graph(4), "complete")
    )
    assert joint.score(X[500:], Y[500:]) > alone.score(X[500:], Y[500:]) + 0.1
    assert {result.status for result in joint.predict_results(X[:20])} == {"optimal"}


@pytest.mark.parametrize("learner", ["margin", "ste", "perceptron"])
def test_columns_may_have_different_classes(learner):
    Y = np.array([["a", "x"], ["b", "x"], ["c", "y"]])
    assert (
        ms.MultiLabelClassifier(learner=learner, alpha=0.01).fit(np.eye(3), Y).predict(np.eye(3))
        == Y
    ).all()


def test_the_weights_give_the_scores():
    X = np.random.default_rng(0).normal(size=(30, 4)) * [1, 0, 1, 1]
    classifier = ms.MultiLabelClassifier().fit(X, (X[:, [0, 2, 3]] > 0).astype(int))
    unary = np.tensordot(X[0], classifier.unary_weights_, 1) + classifier.intercept_
    problem = ms.Problem(ms.Graph.complete(3), unary, classifier.pairwise_weights_)
    assert ms.solve(problem).score == pytest.approx(classifier.predict_results(X[:1])[0].score)
