import json
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.utils.estimator_checks import parametrize_with_checks

import maxsum as ms


def stochastic_steps(estimator):
    reason = "as with SGDClassifier, a weight and a repeated row give different steps"
    return {
        f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")
    }


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks([ms.MultiLabelClassifier()], expected_failed_checks=stochastic_steps)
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


def columns(n=120, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 4)) * (rng.random((n, 4)) < 0.8)
    return X, (X[:, :3] + rng.normal(size=(n, 3)) > 1).astype(np.int8)


@pytest.mark.parametrize(
    "shaped",
    [
        lambda Y: Y,
        lambda Y: Y > 0,
        lambda Y: Y[:, :1],
        lambda Y: np.array(["no", "yes"], object)[Y[:, 0]],
        lambda Y: np.array(list("abc"))[np.cumsum(Y[:, :2], axis=1)],
    ],
)
def test_a_saved_model_is_the_same_model(shaped, tmp_path):
    X, Y = columns()
    X, y = pd.DataFrame(X, columns=list("wxyz")), shaped(Y)
    model = ms.MultiLabelClassifier("chain", class_weight="balanced").fit(X, y)
    model.save(tmp_path / "model")
    copy = ms.load(tmp_path / "model")
    assert (type(copy), copy.get_params()) == (type(model), model.get_params())
    assert (copy.history_, repr(copy.classes_)) == (model.history_, repr(model.classes_))
    np.testing.assert_array_equal(copy.predict(X), model.predict(X), strict=True)
    with pytest.raises(ValueError, match="feature names should match"):
        copy.predict(X[list("xwyz")])


@pytest.mark.parametrize(
    "damage",
    [{"classes": [[0, 1]] * 2}, {"classes": [[0, 1, 2]] * 3}, {"type": "V9"}, {"target": "vector"}],
)
def test_columns_that_do_not_fit_the_weights_are_refused(damage, tmp_path):
    ms.MultiLabelClassifier().fit(*columns()).save(tmp_path / "model")
    with ZipFile(tmp_path / "model") as good, ZipFile(tmp_path / "bad", "w") as bad:
        header = json.loads(good.read("model.json"))
        header["parametrisation"]["columns"] |= damage
        for name in good.namelist():
            bad.writestr(name, json.dumps(header) if name == "model.json" else good.read(name))
    with pytest.raises(ms.InputError, match="damaged"):
        ms.load(tmp_path / "bad")


def test_the_commands_for_other_models_refuse_it(maxsum):
    ms.MultiLabelClassifier().fit(*columns()).save("model")
    for command in (["predict", "model", "-"], ["sudoku", "solve", "-", "--model", "model"]):
        code, _, message = maxsum(*command, stdin="0" * 81)
        assert code == 2
        assert message.count("\n") == 1
        assert "model" in message


def test_weights_move_the_predictions():
    X, Y = columns(400)

    def ones(fit_options=None, **options):
        return ms.MultiLabelClassifier(**options).fit(X, Y, **fit_options or {}).predict(X).sum(0)

    assert (ones(class_weight={1: 4}) > ones()).all()
    assert (ones(class_weight="balanced") > ones()).all()
    assert ones({"sample_weight": 1 + 9 * Y[:, 0]})[0] > ones()[0]
    with pytest.raises(ms.InputError, match="class_weight has 2"):
        ones(class_weight={2: 4})


def test_validation_keeps_the_best_epoch():
    held_out = columns(seed=1)
    model = ms.MultiLabelClassifier(tol=0, patience=2).fit(*columns(), validation=held_out)
    scores = [record["validation"] for record in model.history_]
    assert (model.stop_reason_, len(scores)) == ("early_stopping", np.argmax(scores) + 3)
    assert (model.predict(held_out[0]) == held_out[1]).mean() == max(scores)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_matrix])
def test_a_checkpoint_and_a_memory_budget_change_nothing(kind, tmp_path):
    (X, Y), path = columns(), tmp_path / "checkpoint"
    Y[:, 0] += Y[:, 1]

    def fit(epochs, **how):
        return ms.MultiLabelClassifier(max_epochs=epochs).fit(kind(X), Y, **how).weights_

    fit(2, checkpoint=path)
    assert (fit(5, checkpoint=path, resume=True) == fit(5)).all()
    np.testing.assert_allclose(fit(5, memory="2MB"), fit(5))


def test_a_fit_that_fails_leaves_the_old_model():
    X, Y = columns()
    model = ms.MultiLabelClassifier().fit(X, Y)
    before = model.predict(X)
    with pytest.raises(ms.InputError, match="the labels must have shape"):
        model.fit(X[:, :2], Y, validation=(X[:, :2], Y[:, :2]))
    assert (model.predict(X) == before).all()
