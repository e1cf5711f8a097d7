"""A classifier on one large graph: the neighbours' means, and boosted trees by default."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

import maxsum as ms
from maxsum.learning.features.neighbours import with_means

pytestmark = pytest.mark.filterwarnings("ignore::maxsum.UnprovedWarning")
N, N_KNOWN = 1600, 1100
NAMES = ["a", "b"]


@cache
def network(rule):
    """The features, the edges, all the labels, and those that are known."""
    rng = np.random.default_rng(0)
    pairs, x = rng.integers(N, size=(2 * N, 2)), rng.normal(size=(N, 2))
    edges = np.unique(np.sort(pairs[pairs[:, 0] != pairs[:, 1]]), axis=0)
    means = with_means(x, edges, 1)[:, 2:]
    y = {"own": x[:, 0], "means": means.sum(axis=1), "size of means": np.abs(means[:, 0]) - 0.3}
    y = (y[rule] > 0) * 1
    return x, edges, y, [label if v < N_KNOWN else None for v, label in enumerate(y.tolist())]


@cache
def fitted(rule, **options):
    x, edges, _, known = network(rule)
    return ms.MaxSumClassifier(**options).fit([(x, edges)], [known])


def accuracy(model, rule, features=None):
    x, edges, y, _ = network(rule)
    (labels,) = model.predict([(x if features is None else features, edges)])
    assert np.array_equal(labels[:N_KNOWN], y[:N_KNOWN])
    return np.mean((labels == y)[N_KNOWN:])


def test_a_mean_leaves_out_missing_values():
    rows, edges = np.array([[1], [np.nan], [4], [np.nan]]), np.array([[0, 1], [1, 2]])
    np.testing.assert_array_equal(with_means(rows, edges, 1)[:, 1], [1, 2.5, 4, np.nan])


@pytest.mark.parametrize(
    "form",
    [
        np.asarray,
        sparse.csr_array,
        pd.DataFrame,
        lambda x: pd.DataFrame(x, index=np.arange(N)[::-1], columns=NAMES),
        lambda x: pl.DataFrame(x, schema=NAMES),
    ],
    ids=["dense", "sparse", "numbered", "indexed", "polars"],
)
def test_a_node_model_gets_the_means_where_they_help(form, tmp_path):
    x, edges, _, known = network("means")
    model = ms.MaxSumClassifier(node_model=LogisticRegression()).fit([(form(x), edges)], [known])
    model.save(tmp_path / "model")
    assert model.node_model_.n_features_in_ == 3 * model.n_features_in_ == 6
    assert accuracy(ms.load(tmp_path / "model"), "means", form(x)) > 0.95


def test_and_only_there():
    assert fitted("own", node_model=LogisticRegression()).node_model_.n_features_in_ == 2


def test_a_classifier_that_insists_on_its_columns_keeps_them():
    trees = HistGradientBoostingClassifier(max_iter=5, monotonic_cst=[1, 0])
    assert fitted("means", node_model=trees).node_model_.n_features_in_ == 2


def test_trees_are_chosen_where_linear_scores_fail(tmp_path):
    model, linear = fitted("size of means"), fitted("size of means", unary="linear")
    model.save(tmp_path / "model")
    for own in model, ms.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert accuracy(own, "size of means") > 0.95
    assert accuracy(linear, "size of means") < 0.7
    assert linear.skipped_["trees"].startswith("unary")


def test_linear_scores_stay_where_they_do_as_well():
    assert len(fitted("means").neighbour_weights_)
    assert not hasattr(fitted("means"), "node_model_")


def test_trees_read_what_linear_scores_would():
    x, edges, _, known = network("size of means")
    frame = pd.DataFrame(x, columns=NAMES).mask(np.arange(2 * N).reshape(N, 2) == 7)
    model = ms.MaxSumClassifier().fit([(frame, edges)], [known])
    for features in frame[NAMES[::-1]], frame.to_numpy(), frame.to_numpy().tolist():
        assert accuracy(model, "size of means", features) > 0.95
    for features in x.astype(np.float32), sparse.csr_array(x):
        assert accuracy(fitted("size of means"), "size of means", features) > 0.95


def test_a_node_model_takes_fractions_for_labels():
    x, edges, y, known = network("own")
    halves = [None if label is None else label + 0.5 for label in known]
    model = ms.MaxSumClassifier(node_model=LogisticRegression()).fit([(x, edges)], [halves])
    assert np.mean(model.predict([(x, edges)])[0] == y + 0.5) > 0.95


def test_learning_does_not_go_on_from_trees():
    x, edges, _, known = network("size of means")
    with pytest.raises(ms.InputError, match=r'trees cannot be combined.*unary="linear"'):
        pickle.loads(pickle.dumps(fitted("size of means"))).partial_fit([(x, edges)], [known])
    assert fitted("size of means", warm_start=True).skipped_["trees"].startswith("warm_start")
