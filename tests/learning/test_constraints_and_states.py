"""Constraints, hidden states and sets of labels, as users meet them."""

import itertools
import pickle
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest
from sklearn.base import clone
from support.training import all_scores, noisy_chains

import maxsum as ms
from maxsum.tasks import sudoku

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
RULES = {
    "count": (ms.Count(None, {"a", "b"}, at_most=2), lambda y: y.count("c") >= 2),
    "different": (ms.AllDifferent([0, 1, 3]), lambda y: len({y[0], y[1], y[3]}) == 3),
    "different but for b": (
        ms.AllDifferent(None, except_label="b"),
        lambda y: y.count("a") < 2 and y.count("c") < 2,
    ),
    "table": (
        ms.Table([2, 0], {("a", "b"): -np.inf, ("c", "c"): -np.inf}, default=0),
        lambda y: y[2] + y[0] not in ("ab", "cc"),
    ),
    "linear": (ms.Linear([0, 1], [[0, 1, 2]] * 2, at_least=2), lambda y: y[0] + y[1] not in "aaba"),
    "automaton": (
        ms.Automaton(None, {(0, "a"): 0, (0, "b"): 1, (1, "c"): 1, (1, "b"): 1}),
        lambda y: "a" not in "".join(y).lstrip("a") and "".join(y).lstrip("a")[:1] != "c",
    ),
}


def test_a_name_is_used_in_messages_and_is_saved(tmp_path):
    rule = ms.AllDifferent(None, except_label="b", name="once")
    X, Y = obeying(RULES["different but for b"][1])
    model = ms.MaxSumClassifier(constraints=[rule]).fit(X, Y)
    model.save(tmp_path / "model")
    for copy in ms.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert (copy.constraints[0].name, copy.constraints[0].except_label) == ("once", "b")
        assert [own.name for own, _ in copy.problems(X[:1])[0].violations([0] * 4)] == ["once"]
    Y[3] = "a"
    with pytest.raises(ms.InputError, match=r'sample 3: .* constraint 0 \(AllDifferent "once"\)'):
        model.fit(X, Y)


def obeying(holds, n_samples=30):
    rng = np.random.default_rng(0)
    Y = rng.choice([y for y in itertools.product("abc", repeat=4) if holds(y)], n_samples)
    return (Y[..., None] == list("abc")) + rng.normal(size=(n_samples, 4, 3)), Y


@pytest.mark.parametrize("states", [None, {"b": 2}], ids=str)
@pytest.mark.parametrize("graph", [ms.Graph(4, []), "chain"], ids=str)
@pytest.mark.parametrize("name", RULES)
def test_every_answer_is_that_of_brute_force(name, graph, states):
    rule, holds = RULES[name]
    X, Y = obeying(holds)
    model = ms.MaxSumClassifier(graph, constraints=[rule], hidden_states=states).fit(X, Y)
    X = -X[:4]
    answers = model.problems(X), model.predict(X), model.predict_top(X, 5), model.predict_results(X)
    others = model.predict_marginals(X), model.predict_max_marginals(X), model.predict_states(X)
    for problem, labels, top, result, marginals, peaks, own in zip(*answers, *others, strict=True):
        best, mass = defaultdict(lambda: -np.inf), np.zeros((4, 3))
        for hidden, score in all_scores(problem).items():
            y = tuple(model.states_[list(hidden)])
            assert (score > -np.inf) == holds(y)
            best[y] = max(best[y], score)
            mass[range(4), np.searchsorted(model.classes_, y)] += np.exp(score / model.temperature_)
        ranked = sorted(best, key=best.get, reverse=True)[:5]
        assert [tuple(y) for y, _ in top] == ranked
        assert tuple(labels) == tuple(model.states_[own]) == ranked[0]
        assert (tuple(model.classes_[result.labels]), result.status) == (ranked[0], "optimal")
        assert peaks[0, 1] == pytest.approx(max(best[y] for y in best if y[0] == "b"))
        assert marginals == pytest.approx(mass / mass.sum(axis=1, keepdims=True), abs=1e-6)
        assert marginals.is_exact
        in_states = replace(result, labels=own)
        assert ms.verify(problem, ms.certify(problem, in_states)).verdict == "proved"


def test_a_result_in_its_states_is_verified_against_its_problem():
    X, Y = obeying(lambda y: True)
    model = ms.MaxSumClassifier(hidden_states=2).fit(X, Y)
    answers = model.problems(X[:5]), model.predict_results(X[:5]), model.predict_states(X[:5])
    for problem, result, states in zip(*answers, strict=True):
        assert ms.verify(problem, replace(result, labels=states)).verdict == "proved"
        assert ms.verify(problem, replace(result, labels=states ^ 1)).verdict == "rejected"


def everything():
    X, Y = obeying(RULES["count"][1])
    samples = [
        ms.Sample(x, constraints=[ms.AllDifferent([0, 1])]) if y[0] != y[1] else x
        for x, y in zip(X, Y, strict=True)
    ]
    soft = ms.Automaton(None, RULES["automaton"][0].transitions, penalty="learn")
    rules = [RULES["count"][0], soft, ms.Table([0, 1], {("a", "a"): -1}, default=0)]
    Y = [[{y[0], "c"}, None, *y[2:]] if i % 4 == 0 else y for i, y in enumerate(Y)]
    return ms.MaxSumClassifier(constraints=rules, hidden_states=[1, 2, 2]), samples, Y


def scores(model, X):
    return [result.score for result in model.predict_results(X)]


def test_they_are_stored_with_the_model(tmp_path):
    model, X, Y = everything()
    model.fit(X, Y).save(tmp_path / "model")
    for twin in ms.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert scores(twin, X) == scores(model, X)
        assert twin.penalties_ == model.penalties_
        assert twin.states_.tolist() == list("abbcc")
        assert np.array_equal(clone(twin).fit(X, Y).weights_, model.weights_)


@pytest.mark.parametrize("memory", [None, "1MB"])
@pytest.mark.parametrize("learner", ["margin", "ste", "perceptron"])
def test_a_resumed_fit_is_the_same_fit(learner, memory, tmp_path):
    (model, X, Y), path = everything(), tmp_path / "checkpoint"
    if learner != "margin":
        model = ms.MaxSumClassifier(learner=learner, constraints=model.constraints[:1])
        Y = obeying(RULES["count"][1])[1]
    straight = clone(model).set_params(max_epochs=6).fit(X, Y, memory=memory)
    model.set_params(max_epochs=2).fit(X, Y, memory=memory, checkpoint=path)
    model.set_params(max_epochs=6).fit(X, Y, memory=memory, checkpoint=path, resume=True)
    assert np.array_equal(model.weights_, straight.weights_)
    assert model.penalties_ == straight.penalties_
    with pytest.raises(ms.InputError, match="constraints"):
        model.set_params(constraints=None).fit(X, Y, memory=memory, checkpoint=path, resume=True)


def test_columns_are_constrained_by_their_values(tmp_path):
    X = np.random.default_rng(0).normal(size=(200, 4))
    Y = np.where(X.max(axis=1, keepdims=True) == X, 7, 3)
    model = ms.MultiLabelClassifier(constraints=[ms.Count(None, 7, at_least=1, at_most=1)])
    model.fit(X, Y).save(tmp_path / "model")
    assert ((ms.load(tmp_path / "model").predict(-abs(X)) == 7).sum(axis=1) == 1).all()
    assert model.score(X, Y) > 0.9
    assert sum(own[:, 1] for own in model.predict_proba(X)) == pytest.approx(1, abs=0.01)


def test_hidden_states_learn_what_no_linear_score_can():
    X = np.random.default_rng(0).normal(size=(200, 5, 2))
    Y = (X[..., 0] * X[..., 1] > 0) * 1
    assert ms.MaxSumClassifier().fit(X[:100], Y[:100]).score(X[100:], Y[100:]) < 0.65
    model = ms.MaxSumClassifier(hidden_states=3).fit(X[:100], Y[:100])
    assert model.score(X[100:], Y[100:]) > 0.9
    assert np.array_equal(clone(model).fit(X[:100], Y[:100]).weights_, model.weights_)


def test_sets_teach_labels_that_are_never_given_alone():
    (X, Y), rng = noisy_chains(0, 300), np.random.default_rng(0)
    sets = [[{a, (a + rng.integers(1, 3)) % 3} for a in y.tolist()] for y in Y]
    model, told = ms.MaxSumClassifier().fit(X, sets), ms.MaxSumClassifier().fit(X, Y)
    assert model.classes_.tolist() == [0, 1, 2]
    assert model.score(X, sets) > model.score(X, Y) > told.score(X, Y) - 0.03


def test_sudoku_has_27_rules_of_all_different():
    X, Y = zip(*(sudoku.generate(random_state=seed) for seed in range(2)), strict=True)
    said = sudoku.learn(X, Y).rules(X, Y).sentences(noun="cell")
    units = [line for line in said if "input" not in line]
    assert len(units) == 27
    assert units[0].endswith("cell 6, cell 7 and cell 8 are all different")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"constraints": [ms.AllDifferent(None)]}, "sample 1: its labels break constraint 0"),
        ({"constraints": [ms.Count(None, "z")]}, "constraint 0.*'z'"),
        ({"constraints": [ms.Count([5], "a")]}, "sample 0: constraint 0.*5"),
        ({"constraints": [len]}, "constraint 0 must be a maxsum.Table"),
        ({"constraints": ms.AllDifferent(None)}, "constraints must be a list"),
        ({"constraints": [ms.Count(None, "a", penalty="learn")], "learner": "ste"}, "margin"),
        ({"constraints": [ms.Count(None, "a")], "gap_tol": 0.1}, "gap_tol"),
        ({"hidden_states": 2, "learner": "ste"}, "margin"),
        ({"hidden_states": [1, 2, 3]}, "3 numbers, for 2 classes"),
        ({"hidden_states": {"z": 2}}, "'z'"),
        ({"hidden_states": 0}, "hidden_states"),
        ({"hidden_states": 2, "pairwise": "potts"}, "distance penalty"),
    ],
)
def test_a_fault_is_named(options, message):
    with pytest.raises(ms.InputError, match=message):
        ms.MaxSumClassifier(**options).fit([[0, 1], [1, 1]], [["a", "b"], ["b", "b"]])


def test_a_sample_s_own_constraints_are_named_and_kept():
    sample = ms.Sample([1, 1], constraints=[ms.AllDifferent([0, 1])])
    with pytest.raises(ms.InputError, match="sample 1: its labels break its own constraint 0"):
        ms.MaxSumClassifier().fit([[0, 1], sample], [["a", "b"], ["b", "b"]])
    model = ms.MaxSumClassifier().fit([[0, 1], [1, 1]], [["a", "b"], ["b", "b"]])
    assert [*map(sorted, model.predict([sample, [1, 1]]))] == [["a", "b"], ["b", "b"]]
    with pytest.raises(ms.NoLabellingError, match="sample 0: no allowed labelling"):
        model.predict([ms.Sample([1, 1, 1], constraints=[ms.AllDifferent(None)])])


@pytest.mark.parametrize(
    "rule",
    [
        ms.Automaton(None, {(0, "a"): 1, (1, "b"): 2}),
        ms.Table([0], [-np.inf] * 3),
        ms.Table([0, 1], {("a", "a"): 0}, default=-np.inf),
        ms.AllDifferent(None),
        ms.Count(None, "b", at_most=0),
        ms.Count(None, "a", at_least=3),
    ],
    ids=str,
)
def test_partial_labels_must_leave_a_way_to_keep_each_constraint(rule):
    with pytest.raises(ms.InputError, match=r"sample 0: no labelling .* keeps constraint 0"):
        ms.MaxSumClassifier(constraints=[rule]).fit([[0] * 4], [[None, "b", "c", "a"]])


def test_no_constraint_is_lost_or_mistaken_for_another(tmp_path):
    X, Y = obeying(RULES["count"][1])
    rules = [ms.Table([0], np.ma.array([0, 0, 0], mask=[1, 0, 1]))]
    model = ms.MaxSumClassifier(constraints=[ms.Count(None, "a", at_most=1, penalty="learn")])
    assert not model.fit(X, Y).predict([np.zeros((0, 3))])[0].size
    with pytest.raises(ms.InputError, match="sample 0: constraints must be a list, not generator"):
        model.predict([ms.Sample(X[0], constraints=(rule for rule in rules))])
    with pytest.raises(ms.InputError, match="have changed"):
        model.set_params(constraints=[ms.Count(None, "b", at_most=1, penalty="learn")]).predict(X)
    model.set_params(constraints=rules).save(tmp_path / "model")
    assert {y[0] for y in ms.load(tmp_path / "model").predict(X)} == {"b"}
    assert ms.solve(model.rules(X, Y).problems(X[:1])[0]).labels[0] == 1


def test_states_are_split_in_a_stream_too():
    X, Y = noisy_chains(0)
    weights = ms.MaxSumClassifier(hidden_states=2).partial_fit(X, Y).unary_weights_
    assert not np.allclose(weights[:, 0], weights[:, 1])


def test_a_hidden_node_ties_the_nodes_around_it():
    rng, star = np.random.default_rng(0), ms.Graph(5, [(v, 4) for v in range(4)])
    groups, allowed = rng.integers(2, size=200).tolist(), [{0, 1}] * 4 + [{2}]
    X = [ms.Sample(np.append(a + rng.normal(size=4), 0)[:, None], allowed=allowed) for a in groups]
    Y = [[a] * 4 + [2] for a in groups]
    plain, model = (ms.MaxSumClassifier(star, hidden_states=n) for n in (None, {2: 2}))
    assert model.fit(X, Y).score(X, Y) > plain.fit(X, Y).score(X, Y) + 0.05


@pytest.mark.parametrize("pairwise", ["full", "potts"])
@pytest.mark.parametrize(
    "rules",
    [
        [ms.Count(None, 1, at_least=2, at_most=3)],
        [ms.Count(None, 1, at_most=1, penalty=0.4), ms.Count([0, 1, 2], 0, at_least=2)],
        [ms.AllDifferent([0, 2]), ms.Linear([1, 3], [[0, 2, 6], [4, 2, 0]], at_least=7)],
    ],
    ids=["a count", "two", "a sum beside another"],
)
def test_predictions_under_sums_are_the_best_labellings(rules, pairwise):
    rng = np.random.default_rng(0)
    Y = [rng.integers(3, size=rng.integers(4, 8)) for _ in range(40)]
    X = [np.eye(3)[y] + rng.normal(size=(len(y), 3)) for y in Y]
    model = ms.MaxSumClassifier(pairwise=pairwise).fit(X, Y).set_params(constraints=rules)
    for problem, labels in zip(model.problems(X), model.predict(X), strict=True):
        assert problem.score(labels) == pytest.approx(ms.solve(problem, "milp").score)
