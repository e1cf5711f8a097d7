import itertools
import json
import pickle
import zipfile

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC

import maxsum as ms

TREE = [2, 2, -1, -1, 3, 4]  # a child may come before its parent
DAG = [[], [], [0, 1], [0], [2, 3], [1]]
ALL_ROWS = np.array(list(itertools.product((0, 1), repeat=6)))
WAYS = {"logistic": {}, "svc": {"node_model": SVC()}, "margin": {"unary_penalty": 1.0}}


def edges(hierarchy):
    return [(u, v) for v, own in enumerate(hierarchy) for u in np.ravel(own).tolist() if u >= 0]


def closed(Y, hierarchy):
    Y = Y.copy()
    for parent, child in edges(hierarchy) * 3:
        Y[:, parent] |= Y[:, child]
    return Y


def tagged(hierarchy, n=240):
    """Rows come from a few noisy prototypes, so some label sets repeat and others do not."""
    rng = np.random.default_rng(0)
    kinds = rng.integers(4, size=n)
    tags = np.eye(6, dtype=int)[[0, 1, 5, 3]][kinds] | np.eye(6, dtype=int)[[4, 3, 0, 2]][kinds]
    X = np.eye(4)[kinds] + rng.normal(scale=0.6, size=(n, 4))
    return X, closed(tags ^ (rng.random((n, 6)) < 0.04), hierarchy)


def paths(ends, hierarchy=TREE, n=240):
    rng = np.random.default_rng(0)
    last = np.eye(7, 6, dtype=int)[rng.choice(ends, n)]
    return last + rng.normal(scale=0.6, size=(n, 6)), closed(last, hierarchy)


def fitted(X, Y, hierarchy=TREE, **options):
    return ms.MultiLabelClassifier(hierarchy=hierarchy, verbose=False, **options).fit(X, Y)


def distinct(Y):
    return set(map(tuple, Y.tolist()))


def check_against_enumeration(model, X, is_possible):
    logs = np.array([model.log_likelihood(np.tile(x, (64, 1)), ALL_ROWS) for x in X])
    np.testing.assert_array_equal(logs > -np.inf, np.tile(is_possible, (len(X), 1)))
    np.testing.assert_allclose(np.exp(logs).sum(axis=1), 1)
    np.testing.assert_allclose(model.predict_proba(X), np.exp(logs) @ ALL_ROWS, atol=1e-9)
    np.testing.assert_array_equal(model.predict(X), ALL_ROWS[logs.argmax(axis=1)])
    np.testing.assert_array_equal(
        [own.labels for own in model.predict_results(X)], model.predict(X)
    )
    for problem, own in zip(model.calibrated_problems(X), logs, strict=True):
        scores = np.array([problem.score(y) for y in ALL_ROWS])
        np.testing.assert_allclose(scores - np.logaddexp.reduce(scores), own, atol=1e-8)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("hierarchy", [TREE, DAG], ids=["tree", "dag"])
def test_all_answers_are_those_of_one_distribution_that_keeps_the_hierarchy(hierarchy, way):
    X, Y = tagged(hierarchy)
    model = fitted(X, Y, hierarchy, **WAYS[way])
    assert sorted(map(tuple, model.graph_.edges.tolist())) == sorted(edges(hierarchy))
    assert hierarchy is DAG or (model.label_sets_ is None) == (way == "margin")
    check_against_enumeration(model, X[:4], (closed(ALL_ROWS, hierarchy) == ALL_ROWS).all(axis=1))


def test_the_best_row_need_not_be_a_listed_one():
    X, Y = tagged(TREE)
    model = fitted(X, Y)
    # Only the commonest set stays in the list, and the graph's best row is mostly the empty one.
    stored = model._model.notes["label_sets"]
    stored |= {"labels": [own for own in stored["labels"] if own[0] == 0], "counts": [9.0]}
    stored |= {"log_odds": -6.0, "trust": 0.1, "empty_score": -8.0}
    model._form.encoder.set_model = None
    model.weights_[2:13:2] -= 4
    assert model.predict(X[:8]).any(axis=1).all()
    assert distinct(model.predict(X[:8])) - distinct(model.label_sets_)
    check_against_enumeration(model, X[:8], (closed(ALL_ROWS, TREE) == ALL_ROWS).all(axis=1))


def test_a_tag_that_never_comes_without_a_child_is_not_predicted_so():
    # Each child alone is unlikely, so the graph's best row is the top tag with none of them.
    rng = np.random.default_rng(0)
    Y = (rng.random((900, 13)) < 0.2).astype(int)
    Y, parents = Y[Y[:, 1:].any(axis=1)], [-1] + [0] * 12
    Y[:, 0], X = 1, rng.normal(size=(len(Y), 2))
    Y[::20] = 0
    model = fitted(X, Y, parents)
    assert model._sets.unseen == [[1] + [0] * 12]
    assert not (model.predict(X).sum(axis=1) == 1).any()


def test_the_best_row_may_lie_behind_several_that_are_lowered():
    X, Y = tagged(TREE)
    model, is_possible = fitted(X, Y), (closed(ALL_ROWS, TREE) == ALL_ROWS).all(axis=1)
    stored = model._model.notes["label_sets"]
    stored |= {"log_odds": -9.0, "trust": 0.0, "empty_score": -8.0}
    stored["unseen"] = ALL_ROWS[is_possible][:-2].tolist()
    assert distinct(model.predict(X[:6])) <= distinct(ALL_ROWS[is_possible][-2:])
    check_against_enumeration(model, X[:6], is_possible)
    stored["unseen"] = [[2] * 6]
    with pytest.raises(ValueError, match="label sets"):
        model.predict(X[:1])


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    ("seen", "possible"),
    [([0, 1, 5], [0, 1, 5]), ([0, 5, 4], range(6)), ([0, 5, 6], [0, 1, 5, 6])],
    ids=["to leaves", "stopping early", "empty"],
)
def test_rows_that_are_paths_give_paths(seen, possible, way):
    X, Y = paths(seen)
    model, expected = fitted(X, Y, **WAYS[way]), closed(np.eye(7, 6, dtype=int)[possible], TREE)
    assert distinct(model.label_sets_) == distinct(expected)
    assert distinct(model.predict(X)) >= distinct(Y)
    check_against_enumeration(model, X[:2], [tuple(y) in distinct(expected) for y in ALL_ROWS])


def test_in_a_dag_a_path_is_a_tag_with_all_its_ancestors():
    X, Y = paths([4, 5], DAG)
    assert distinct(fitted(X, Y, DAG).label_sets_) == {(1, 1, 1, 1, 1, 0), (0, 1, 0, 0, 0, 1)}


def test_tags_that_are_independent_given_their_parents_get_their_true_probabilities():
    rng = np.random.default_rng(0)
    X, parents = rng.normal(size=(2500, 12)), [-1] * 4 + [0, 1, 2, 3] * 2
    truth = 1 / (1 + np.exp(-2 * X))
    Y = rng.random(X.shape) < truth
    Y[:, 4:], truth[:, 4:] = Y[:, 4:] & Y[:, parents[4:]], truth[:, 4:] * truth[:, parents[4:]]
    model = fitted(X[:2000], Y[:2000], parents)
    assert model.label_sets_ is None
    assert np.abs(model.predict_proba(X[2000:]) - truth[2000:]).mean() < 0.025


@pytest.mark.parametrize("n_parents", [1, 2])
def test_it_is_no_worse_than_its_classifier_where_parents_only_sum_up_their_children(n_parents):
    rng = np.random.default_rng(0)
    parents = [rng.choice(3, n_parents, replace=False) if j > 2 else [] for j in range(18)]
    X = rng.normal(size=(1300, 8))
    Y = closed(1 * (X @ rng.normal(size=(8, 18)) + rng.normal(size=(1300, 18)) > 4), parents)
    alone = OneVsRestClassifier(LogisticRegression()).fit(X[:300], Y[:300])
    model = fitted(X[:300], Y[:300], parents, node_model=LogisticRegression())
    ours, theirs = (own.predict_proba(X[300:]).ravel() for own in (model, alone))
    assert log_loss(Y[300:].ravel(), ours) < log_loss(Y[300:].ravel(), theirs)


def test_constraints_hold_beside_it_whenever_they_are_set():
    (X, Y), rule = paths([0, 1, 5]), [ms.Count([2, 5], 1, at_most=1)]
    assert distinct(fitted(X, Y, constraints=rule).predict(X)) == distinct(Y)
    model = fitted(X, Y).set_params(constraints=[ms.Count([2], 1, at_most=0)])
    assert distinct(model.predict(X)) == {(0, 0, 0, 1, 1, 1)}
    with pytest.raises(ms.NoLabellingError, match="no path of the hierarchy"):
        model.set_params(constraints=[ms.Count(None, 1, at_most=1)]).predict(X)
    X, Y = tagged(TREE)
    model = fitted(X, Y).set_params(constraints=[ms.Count(None, 1, at_most=3)])
    is_closed = (closed(ALL_ROWS, TREE) == ALL_ROWS).all(axis=1)
    check_against_enumeration(model, X[:1], is_closed & (ALL_ROWS.sum(axis=1) <= 3))


@pytest.mark.parametrize("learner", ["perceptron", "pseudolikelihood"])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_other_learners_keep_it(learner):
    X, Y = tagged(TREE)
    model = fitted(X, Y, learner=learner, max_epochs=20)
    np.testing.assert_array_equal(closed(found := model.predict(X), TREE), found)
    assert (found == Y).mean() > 0.7
    assert model.unary_weights_.shape == (4, 6, 2)


def test_a_memory_budget_leaves_it_to_the_learner():
    X, Y = tagged(TREE)
    model = ms.MultiLabelClassifier(hierarchy=TREE, verbose=False).fit(X, Y, memory="200MB")
    np.testing.assert_array_equal(closed(found := model.predict(X), TREE), found)
    assert model.intercept_.shape == (6, 2)


@pytest.mark.parametrize("way", WAYS)
def test_it_is_saved_and_pickled(way, tmp_path):
    X, Y = paths([0, 1, 4, 5])
    X[::7, 1] = np.nan
    model = fitted(X, 2 * Y - 1, np.array(TREE), **WAYS[way])
    model.save(tmp_path / "model")
    assert json.loads(zipfile.ZipFile(tmp_path / "model").read("model.json"))["version"] == 3
    for twin in ms.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(twin.predict_proba(X), model.predict_proba(X))
        np.testing.assert_array_equal(clone(twin).fit(X, 2 * Y - 1).predict(X), model.predict(X))


@pytest.mark.parametrize("damage", [{"labels": [[0, 6, 1]]}, {"weights": [1.0]}, {"counts": []}])
def test_damaged_label_sets_are_refused(damage, tmp_path):
    fitted(*paths([0, 1, 5]), **WAYS["margin"]).save(tmp_path / "model")
    with zipfile.ZipFile(tmp_path / "model") as old, zipfile.ZipFile(tmp_path / "new", "w") as new:
        header = json.loads(old.read("model.json"))
        header["notes"]["label_sets"] |= damage
        for name in old.namelist():
            new.writestr(name, json.dumps(header) if name == "model.json" else old.read(name))
    with pytest.raises(ms.InputError, match="label sets"):
        ms.load(tmp_path / "new")


def test_calibrate_moves_the_probabilities_to_new_rows():
    X, Y = paths([0, 1, 5])
    model, shuffled = fitted(X, Y), np.random.default_rng(0).permutation(Y)
    assert model.log_likelihood(X, shuffled).mean() < -1.5
    assert model.calibrate(X, shuffled).log_likelihood(X, shuffled).mean() > -np.log(3) - 0.01


def test_sparse_rows_and_weights():
    X, Y = paths([0, 1, 5])
    Y[0] = 1  # which is no path, but does not count
    model = ms.MultiLabelClassifier(hierarchy=TREE)
    model.fit(sparse.csr_array(X), Y, sample_weight=(np.arange(240) > 0) * (1 + 29 * Y[:, 0]))
    assert len(model.label_sets_) == 3
    assert model.predict_proba(X)[:, 0].mean() > Y[:, 0].mean() + 0.1


@pytest.mark.parametrize("n", [1, 2, 12])
def test_few_rows_will_do(n):
    X, Y = tagged(TREE, n)
    np.testing.assert_array_equal(closed(found := fitted(X, Y).predict(X), TREE), found)


@pytest.mark.parametrize(
    ("hierarchy", "message"),
    [
        (TREE[:5], "y has 6 columns, but hierarchy has 5 items"),
        ([2, 2, -1, 5, 3, 4], "a cycle, through the columns 3 → 4 → 5 → 3"),
        ([2, 2, 2, -1, 3, 4], "a cycle, through the columns 2 → 2"),
        ([2, 2, -1, -1, 3, 6], r"hierarchy\[5\] has the parent 6, but the columns are 0 to 5"),
        ([2, 2, -1, -2, 3, 4], r"hierarchy\[3\] has the parent -2"),
        ([2, 2, None, -1, 3, 4], r"hierarchy\[2\] has None"),
        ([2, "c", -1, -1, 3, 4], r"hierarchy\[1\] has 'c'"),
        (np.eye(6, dtype=bool), r"hierarchy\[0\] has .*True"),
        ({0: 2}, "hierarchy must be a list"),
        (3, "hierarchy must be a list"),
    ],
)
def test_bad_hierarchies_are_refused(hierarchy, message):
    with pytest.raises(ms.InputError, match=message):
        fitted(*tagged(TREE), hierarchy)


def test_labels_and_options_that_do_not_suit_it_are_refused():
    X, Y = tagged(TREE)
    with pytest.raises(ms.InputError, match="a matrix of 0 and 1"):
        fitted(X, Y * 2)
    for options in {"graph": "chain"}, {"pairwise": "potts"}:
        with pytest.raises(ms.InputError, match="cannot be combined with graph or pairwise"):
            fitted(X, Y, **options)
    Y[[7, 9]] = [0, 1, 0, 0, 0, 0]
    with pytest.raises(ms.InputError, match=r"row 7 .* 'b' but not its parent, column 'c' \(2 of"):
        fitted(X, pd.DataFrame(Y, columns=list("abcdef")))
