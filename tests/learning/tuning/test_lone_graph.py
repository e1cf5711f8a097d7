"""One partly labelled graph: the neighbours' features, the two stages and the known labels."""

import pickle
from functools import cache

import numpy as np
import pytest
from scipy import sparse
from sklearn.preprocessing import StandardScaler

import maxsum as ms
from maxsum.learning import training
from maxsum.learning.parametrisation.known_labels import check_known_labels

pytestmark = pytest.mark.filterwarnings("ignore::maxsum.UnprovedWarning")
N, N_KNOWN = 400, 120


@pytest.fixture(autouse=True)
def no_calibration(monkeypatch):
    monkeypatch.setattr(training, "calibrate", lambda *_: "it would take most of the time")


def random_edges(rng, count):
    pairs = rng.integers(N, size=(count, 2))
    return np.unique(np.sort(pairs[pairs[:, 0] != pairs[:, 1]]), axis=0)


def averaging(edges, n=N):
    links = np.eye(n)
    links[edges[:, 0], edges[:, 1]] = links[edges[:, 1], edges[:, 0]] = 1
    return links / links.sum(axis=1, keepdims=True)


@cache
def network(kind):
    """The features, the edges, all the labels, and those that are known."""
    rng = np.random.default_rng(0)
    edges, y = random_edges(rng, 700), np.arange(N) % 3
    if kind == "alike":
        edges = random_edges(rng, 1800)
        edges = edges[(y[edges[:, 0]] == y[edges[:, 1]]) | (rng.random(len(edges)) < 0.15)]
    x = 1.2 * np.eye(3)[y] + rng.normal(size=(N, 3))
    if kind == "by neighbours":
        x = np.eye(3)[rng.integers(3, size=N)]
        y = (averaging(edges) @ x - x / 8).argmax(axis=1)
    return x, edges, y, [label if v < N_KNOWN else None for v, label in enumerate(y.tolist())]


@cache
def fitted(kind):
    x, edges, _, known = network(kind)
    return ms.MaxSumClassifier().fit([(x, edges)], [known])


def accuracy(model, kind, features=None):
    x, edges, y, _ = network(kind)
    (labels,) = model.predict([(x if features is None else features, edges)])
    return np.mean((labels == y)[N_KNOWN:])


def test_edges_and_neighbours_that_carry_nothing_are_dropped():
    model = fitted("unrelated")
    assert model.neighbour_weights_.shape == (0, 3, 3)
    assert not model.pairwise_weights_.any()
    assert accuracy(model, "unrelated") > 0.62


def test_edges_between_like_labels_get_an_attracting_table():
    model = fitted("alike")
    assert (model.pairwise_weights_.argmax(axis=1) == [0, 1, 2]).all()
    assert accuracy(model, "alike") > accuracy(fitted("unrelated"), "unrelated") + 0.1


def test_the_attributes_give_the_scores_of_any_graph():
    model, rng = fitted("by neighbours"), np.random.default_rng(1)
    assert len(model.neighbour_weights_) == 2
    assert accuracy(model, "by neighbours") > 0.8
    X = [(rng.normal(size=(n, 3)), np.array([[0, 1], [2, 1], [2, 3]])) for n in (5, 4)]
    for (x, edges), problem in zip(X, model.problems(X), strict=True):
        mean, (near, far) = averaging(edges, len(x)), model.neighbour_weights_
        scores = x @ model.unary_weights_ + mean @ x @ near + mean @ mean @ x @ far
        np.testing.assert_allclose(problem.unary, scores + model.intercept_, atol=1e-9)


@pytest.mark.parametrize("form", ["sparse", "names", "inputs", "transformed", "with a constant"])
def test_every_kind_of_feature_has_its_neighbours_means(form):
    x, edges, _, known = network("by neighbours")
    features = {
        "sparse": sparse.csr_array(x),
        "names": [[f"colour {j}"] for j in x.argmax(axis=1)],
        "inputs": x.argmax(axis=1),
        "with a constant": np.column_stack([x + 0.1, np.full(N, 0.1)]),
    }.get(form, x)
    model = ms.MaxSumClassifier(transformer=StandardScaler() if form == "transformed" else None)
    model.fit([(features, edges)], [known])
    assert model.neighbour_weights_.shape[1:] == model.unary_weights_.shape
    assert np.abs(model.weights_).max() < 1e3
    assert accuracy(model, "by neighbours", features) > 0.8
    if form == "names":  # the second call of a sentence would take a short cut
        first, second = (model.predict([features[:30]])[0] for _ in range(2))
        assert (first == second).all()
    if form == "inputs":
        assert model.rules([(features, edges)], [known]).problems([(features, edges)])


def test_the_known_labels_hold_in_the_same_graph_only():
    (x, edges, y, known), model = network("alike"), fitted("alike")
    by_hand = ms.Sample(x, edges=edges, allowed=[None if a is None else [a] for a in known])
    same = [by_hand, (x, edges), (sparse.csr_array(x.astype(np.float32)), edges[::-1, ::-1])]
    others = [ms.Sample(x, edges=edges, allowed=[None] * N), (x[::-1], edges), (x, edges[1:])]
    holds = [(own == y)[:N_KNOWN].all() for own in model.predict(same + others)]
    assert holds == [True] * 3 + [False] * 3
    assert (model.predict_marginals(same[1:2])[0][:N_KNOWN].max(axis=1) == 1).all()


def test_no_score_is_told_its_answers():
    (x, edges, y, known), model = network("alike"), fitted("alike")
    free = ms.Sample(x, edges=edges, allowed=[None] * N)
    assert model.score([(x, edges)], [known]) == model.score([free], [known]) < 1
    held = [None] * N_KNOWN + y[N_KNOWN:].tolist()
    assert model.score([(x, edges)], [held]) == pytest.approx(accuracy(model, "alike"))
    one = [known[0], *[None] * (N - 1)]
    assert model.log_likelihood([(x, edges)], [one]) < 0


def test_a_stored_model_keeps_its_neighbours_and_its_labels(tmp_path):
    (x, edges, _, _), model = network("by neighbours"), fitted("by neighbours")
    model.save(tmp_path / "model")
    for twin in ms.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert (twin.neighbour_weights_ == model.neighbour_weights_).all()
        assert np.array_equal(*(own.problems([(x, edges)])[0].unary for own in (model, twin)))


@pytest.mark.parametrize("damage", [{"nodes": [-1]}, {"classes": [3]}, {"nodes": [0, 1]}])
def test_damaged_known_labels_are_refused(damage):
    known = {"n_nodes": 5, "edges": 1, "features": 1, "nodes": [4], "classes": [2]}
    check_known_labels(known, 3)
    with pytest.raises(ValueError, match=r"out of range|shorter"):
        check_known_labels(known | damage, 3)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("options", [{}, {"pairwise_penalty": 1}], ids=["stages", "joint"])
def test_a_resumed_fit_ends_as_a_whole_one(options, tmp_path):
    x, edges, y, known = network("by neighbours")
    held = [None] * N_KNOWN + y[N_KNOWN:].tolist()
    data, more = ([(x, edges)], [known]), {"validation": ([(x, edges)], [held])}
    whole = ms.MaxSumClassifier(max_epochs=4, **options).fit(*data, **more)
    for epochs in 2, 4:
        model = ms.MaxSumClassifier(max_epochs=epochs, **options)
        model.fit(*data, checkpoint=tmp_path / "state", resume=True, **more)
    assert len(model.neighbour_weights_) == 2
    assert (model.weights_ == whole.weights_).all()
    best = max(record["validation"] for record in model.history_)
    assert best == pytest.approx(accuracy(model, "by neighbours"))


def test_learning_goes_on_from_a_model_with_neighbours():
    x, edges, y, known = network("by neighbours")
    model = pickle.loads(pickle.dumps(fitted("by neighbours"))).set_params(warm_start=True)
    with pytest.raises(ms.InputError, match="neighbours' features cannot be combined with memory"):
        model.fit([(x, edges)], [known], memory="100MB")
    assert accuracy(model.fit([(x, edges)], [known]), "by neighbours") > 0.8
    for _ in range(2):
        model.partial_fit([(x, edges)] * 2, [y] * 2)
    assert len(model.neighbour_weights_) == 2
    assert accuracy(model, "by neighbours") > 0.7


def test_the_model_says_why_nothing_was_compared():
    x, edges, _, known = network("alike")
    model = ms.MaxSumClassifier(l1=0.1, unary_penalty=1, tol=1).fit([(x, edges)], [known])
    assert model.skipped_["comparison"] == "l1: that needs joint training"
    assert accuracy(model, "alike") > 0.75


def test_an_image_with_few_labels_learns_from_its_other_pixels():
    rng = np.random.default_rng(0)
    truth = np.kron(rng.integers(4, size=(4, 4)), np.ones((9, 9), int))
    image = np.eye(4)[truth] + rng.normal(size=(36, 36, 4))
    is_known = rng.random(truth.shape) < 0.08
    model = ms.MaxSumClassifier(ignore_label=-1).fit([image], [np.where(is_known, truth, -1)])
    assert model._model.choice.follows_trial
    assert np.mean((model.predict([image])[0] == truth)[~is_known]) > 0.9


def test_one_class_does_not_flood_a_graph_with_no_known_labels():
    rng = np.random.default_rng(0)
    edges, y = random_edges(rng, 4000), np.arange(N) % 3
    edges = edges[(y[edges[:, 0]] == y[edges[:, 1]]) | (rng.random(len(edges)) < 0.12)]
    x = 1.2 * np.eye(3)[y] + rng.normal(size=(N, 3))
    known = [label if v % 2 else None for v, label in enumerate(y.tolist())]
    model = ms.MaxSumClassifier().fit([(x, edges)], [known])
    same, other = model.predict([(x, edges), (x, edges[1:])])
    assert np.mean(same == y) > 0.97
    assert np.mean(other == y) > 0.97
    model._fitted.notes["known"]["edge_weight"] = 1.0
    assert np.mean(model.predict([(x, edges[1:])])[0] == y) < 0.5


def test_a_fit_refuses_known_labels_in_allowed():
    x, edges, _, known = network("alike")
    sample = ms.Sample(x, edges=edges, allowed=[None if own is None else [own] for own in known])
    with pytest.raises(ms.InputError, match="give known labels in y alone"):
        ms.MaxSumClassifier().fit([sample], [known])
