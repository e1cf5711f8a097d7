"""Each pair of features gives a good model or is refused by name, as the manual's table says."""

from functools import cache
from itertools import combinations, product
from zipfile import ZipFile

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from support.combinations import FEATURES, LEARNERS, MARK, PAGE, is_refused, tables
from support.training import noisy_chains

import maxsum as ms
from maxsum.learning import plan
from maxsum.learning.tuning import held_out

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
N_NODES, N_TRAINING = 6, 100
OPTIONS = LEARNERS | {
    "constraints": {"constraints": [ms.Count(None, 0, at_least=1)]},
    plan.LEARNED_PENALTY: {"constraints": [ms.Count(None, 1, at_most=3, penalty="learn")]},
    "hidden_states": {"hidden_states": 2},
    plan.UNKNOWN_GRAPH: {"graph": "unknown"},
    plan.DISTANCE: {"pairwise": "potts"},
    "supermodular": {"supermodular": True},
    "seen_pairs_only": {"seen_pairs_only": True},
    "transformer": {"transformer": StandardScaler()},
    "node_model": {"node_model": LogisticRegression()},
    "class_weight": {"class_weight": {1: 1.5}},
    plan.F1: {"class_weight": "f1"},
    "l1": {"l1": 0.1},
    "gap_tol": {"gap_tol": 0.1},
    "time_limit": {"time_limit": 1e6},
}
PAIRS = [*product(LEARNERS, FEATURES), *combinations(FEATURES, 2)]
PAIRS.remove(("class_weight", plan.F1))  # two values of one option
# A cluster's fits are compared with those of one machine in `shards/test_cluster.py`.
WORKING = [pair for pair in PAIRS if not is_refused(*pair) and "client" not in pair]


@cache
def sticky(noise):
    """Chains whose labels seldom change. Each has a 0 somewhere."""
    rng = np.random.default_rng(0)
    Y = np.cumsum(rng.random((5 * N_TRAINING, N_NODES)) < [0.5, *[0.1] * 5], axis=1) % 2
    Y = Y[Y.min(axis=1) == 0]
    return np.eye(2)[Y] + rng.normal(scale=noise, size=(*Y.shape, 2)), Y


def joint(x):
    return ms.JointFeatures(
        ms.Graph.chain(N_NODES), 2, lambda v, a: [x[v, a], a, 0], lambda u, v, a, b: [0, 0, a == b]
    )


def accuracy(names, noise):
    X, Y = sticky(noise)
    options = {"max_epochs": 200} if LEARNERS.keys() & set(names) else {}
    for own in (OPTIONS.get(name, {}) for name in names):
        rules = (options.get("constraints") or []) + own.get("constraints", [])
        options |= own | {"constraints": rules or None}
    X = list(map(joint, X)) if "JointFeatures" in names else list(X)
    model, training = ms.MaxSumClassifier(**options), (X[:N_TRAINING], Y[:N_TRAINING])
    if "partial_fit" in names:
        for _ in range(8):
            model.partial_fit(*training)
    else:
        memory, client = "50MB" if "memory" in names else None, "client" in names or None
        model.fit(*training, memory=memory, client=client)
    return model.score(X[N_TRAINING:], Y[N_TRAINING:])


def is_callable(pair):
    """`partial_fit` has no arguments for `memory` and `client`."""
    return "partial_fit" not in pair or not {"memory", "client"} & set(pair)


def test_the_manual_has_the_plan_s_tables():
    assert PAGE.read_text().split(MARK)[1] == f"\n{tables()}"


@pytest.mark.parametrize("pair", [*filter(is_callable, WORKING)], ids=" + ".join)
def test_a_pair_that_works_gives_a_good_model(pair):
    if "ste" in pair[0] or "perceptron" in pair[0]:  # which are for data without noise
        assert accuracy(pair, noise=0.1) > 0.99
    else:
        X, Y = sticky(0.8)
        odds = np.diff(X[N_TRAINING:])[..., 0] / 0.8**2 + np.log(Y.mean() / (1 - Y.mean()))
        best_without_edges = np.mean((odds > 0) == Y[N_TRAINING:])
        assert accuracy(pair, noise=0.8) > best_without_edges + 0.015


@pytest.mark.parametrize("pair", [pair for pair in PAIRS if is_refused(*pair)], ids=" + ".join)
def test_a_pair_that_is_refused_is_named(pair):
    with pytest.raises(ms.InputError) as caught:
        accuracy(pair, noise=0.8)
    names = [name.removeprefix("learner=") for name in pair]
    if "partial_fit" in pair and pair[0] in LEARNERS:
        names = ["needs all its examples at once"]
    assert all(name in str(caught.value) for name in names)


def skipped(model):
    return model.skipped_


def test_the_model_keeps_what_was_skipped_and_why(tmp_path):
    X, Y = noisy_chains(0)
    assert skipped(ms.MaxSumClassifier().fit(X[:30], Y[:30])) == {}
    assert skipped(ms.MaxSumClassifier().fit(X[:5], Y[:5])) == dict.fromkeys(
        ["search", "calibration"], "too little data to hold any out"
    )
    ms.MaxSumClassifier(constraints=[ms.Count([0], 0)]).fit(X[:30], Y[:30]).save(tmp_path / "model")
    assert skipped(ms.load(tmp_path / "model")) == {
        "cutting": "constraints: a constraint may span the pieces"
    }


@pytest.mark.parametrize(
    "options",
    [
        {"hidden_states": 2},
        {"constraints": [ms.Count(None, 0, at_least=1)]},
        {"constraints": [ms.Count(None, 1, at_most=3, penalty="learn")]},
    ],
    ids=["states", "hard", "learned"],
)
def test_states_and_constraints_are_in_the_trials(options, monkeypatch):
    (X, Y), trials, fit = sticky(0.8), [], held_out.Trials.fit

    def spy(self, *arguments, **changes):
        found = fit(self, *arguments, **changes)
        trials.append((self.examples.batch.k, bool(self.examples.constraints), found.penalties))
        return found

    monkeypatch.setattr(held_out.Trials, "fit", spy)
    model = ms.MaxSumClassifier(**options).fit(X[:30], Y[:30])
    expected = len(model.states_), "constraints" in options, len(model.penalties_)
    assert {(k, is_constrained, len(own)) for k, is_constrained, own in trials} == {expected}


def test_hidden_states_gain_by_the_search():
    rng = np.random.default_rng(0)
    Y = rng.integers(8, size=(430, 5))
    X = 0.4 * rng.normal(size=(8, 30))[Y] + rng.normal(size=(*Y.shape, 30))
    tuned, plain = (
        ms.MaxSumClassifier(hidden_states=2, unary_penalty=own, pairwise_penalty=own)
        .fit(X[:30], Y[:30])
        .score(X[30:], Y[30:])
        for own in (None, 1)
    )
    assert tuned > plain + 0.01


def test_a_rule_that_the_labels_often_break_learns_a_small_penalty():
    model = ms.MaxSumClassifier(pairwise="potts", **OPTIONS[plan.LEARNED_PENALTY])
    assert model.fit(*sticky(0.8)).penalties_[0] < 1


def test_hidden_states_keep_a_table_symmetric():
    model = ms.MaxSumClassifier(hidden_states=2, pairwise="symmetric").fit(*noisy_chains(0))
    assert np.allclose(model.pairwise_weights_, model.pairwise_weights_.T)


def test_edges_that_spoil_a_constrained_fit_are_warned_of():
    rng = np.random.default_rng(0)
    y = np.eye(40, dtype=int)[rng.integers(40, size=150)]
    options = {"pairwise": "full", "unary_penalty": 1, "pairwise_penalty": 1, "smoothing": 30}
    model = ms.MultiLabelClassifier(constraints=[ms.Count(None, 1, at_most=20)], **options)
    with pytest.warns(ConvergenceWarning, match="the edges make this fit worse"):
        model.fit(y + rng.normal(scale=0.1, size=y.shape), y)


def test_a_learned_graph_takes_constraints_in_a_warm_start():
    (X, Y), rule = sticky(0.8), ms.Count(None, 0, at_least=1)
    model = ms.MaxSumClassifier("unknown", warm_start=True)
    with pytest.raises(ms.InputError, match='"unknown" cannot be combined with constraints'):
        model.fit([ms.Sample(x, constraints=[rule]) for x in X], Y)
    assert model.fit(X, Y).set_params(constraints=[rule]).fit(X, Y).score(X, Y) > 0.88


def test_class_weights_count_in_the_choice_of_edges():
    """Nodes 0 and 1 agree only among the labels 2 and 3, which the weights say hardly matter."""
    rng = np.random.default_rng(0)
    Y = rng.integers(4, size=(400, 3))
    Y[:, 1] = np.where((Y[:, :2] >= 2).all(axis=1), Y[:, 0], Y[:, 1])

    def edges(weights):
        model = ms.MaxSumClassifier("unknown", class_weight=weights).fit(0 * Y, Y)
        return np.sort(model.graph_.edges).tolist()

    assert edges(None) == edges(dict.fromkeys(range(4), 50)) == [[0, 1]]
    assert edges({2: 0, 3: 0}) == []


@pytest.mark.parametrize(
    ("labels", "class_weight", "is_uneven"),
    [
        (["O", "B-PER"], None, True),
        (["O", "B-PER"], {}, False),
        (["O", "N"], None, False),
        (["I", "B"], None, False),
        (["other", "person"], "f1", True),
    ],
)
def test_margins_follow_the_metric(labels, class_weight, is_uneven):
    rng = np.random.default_rng(0)
    Y = (rng.random((300, 5)) < 0.1) * 1
    X, Y = rng.normal(size=(*Y.shape, 30)) + Y[..., None] / 3, np.take(labels, Y)
    found = [
        np.sum(np.array(model.fit(X[:40], Y[:40]).predict(X[40:])) == labels[1])
        for model in (ms.MaxSumClassifier(class_weight=own) for own in ({}, class_weight))
    ]
    assert found[1] > found[0] if is_uneven else found[1] == found[0]


def test_a_number_for_smoothing_means_what_the_default_does():
    X, Y = sticky(0.8)
    default, same, warmer = (
        ms.MaxSumClassifier("complete", smoothing=own, tol=1e-3).fit(X, Y)
        for own in (None, 0.3, 1.2)  # about four chains meet at a node
    )
    assert default.smoothing_ == 0.3
    near, far = (np.linalg.norm(own.weights_ - default.weights_) for own in (same, warmer))
    assert near < far / 4


@pytest.mark.parametrize("goes_on", ["warm_start", "resume"])
def test_a_fit_of_the_last_release_goes_on_at_its_own_temperature(goes_on, tmp_path):
    """It is made from one of today's, by taking out the field that the release lacked."""
    (X, Y), path = sticky(0.8), tmp_path / "file"
    ring = ms.Graph(N_NODES, [(v, (v + 1) % N_NODES) for v in range(N_NODES)])  # two chains meet
    model = ms.MaxSumClassifier(ring, smoothing=0.4, max_epochs=2)
    if goes_on == "resume":
        model.fit(X, Y, checkpoint=path)
    else:
        model.fit(X, Y).save(path)
    with ZipFile(path) as new, ZipFile(tmp_path / "old", "w") as old:
        for name in new.namelist():
            content = new.read(name).replace(b', "is_per_chain": false', b"")
            content = content.replace(b'"smoothing": "0.4"', b'"smoothing": "0.2"')
            old.writestr(name, content.replace(b'"smoothing": 0.4', b'"smoothing": 0.2'))

    def weights(file, smoothing):
        if goes_on == "warm_start":
            return ms.load(file).set_params(warm_start=True).fit(X, Y).fit(X, Y).weights_
        model.set_params(smoothing=smoothing, max_epochs=4)
        return model.fit(X, Y, checkpoint=file, resume=True).weights_

    assert np.array_equal(weights(tmp_path / "old", 0.2), weights(path, 0.4))
