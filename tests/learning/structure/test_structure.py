"""Learning the graph, and reading hard rules off a model."""

import itertools
import pickle

import numpy as np
import pytest
from sklearn.base import clone

import maxsum as ms

GRID = ms.Graph.grid(3, 3)
ROW, COLUMN = np.divmod(np.arange(16), 4)
ROOKS = ms.Graph.from_adjacency(np.triu((ROW[:, None] == ROW) | (COLUMN[:, None] == COLUMN), 1))


def pairs(graph):
    return {frozenset(edge) for edge in graph.edges.tolist()}


def drawn(graph, tables, count, rng):
    """Exact samples of a Markov network with random node scores."""
    n, k = graph.n_nodes, tables.shape[-1]
    everything = np.array(list(np.ndindex(*[k] * n)))
    scores = rng.normal(scale=0.3, size=(n, k))[range(n), everything].sum(axis=1)
    for (u, v), table in zip(graph.edges, tables, strict=True):
        scores += table[everything[:, u], everything[:, v]]
    return rng.choice(everything, count, p=np.exp(scores) / np.exp(scores).sum())


def blank(Y):
    return np.zeros_like(Y)


@pytest.fixture(scope="module")
def squares():
    """All 576 Latin squares of order 4, shuffled, and each with some cells as clues."""
    rules = ms.Problem(ROOKS, np.zeros((16, 4)), np.where(np.eye(4), -np.inf, 0))
    rng = np.random.default_rng(0)
    Y = rng.permutation(ms.solve_csp(rules, max_solutions=None).labellings) + 1
    return Y * (rng.random(Y.shape) < 0.4), Y


@pytest.fixture(scope="module")
def latin(squares):
    return ms.MaxSumClassifier("unknown").fit(squares[0][:100], squares[1][:100])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", ["spins", "potts", "any"])
def test_it_finds_the_edges_of_a_markov_network(kind, seed):
    rng = np.random.default_rng(seed)
    tables = {
        "spins": np.eye(2) * rng.choice([-1, 1], (12, 1, 1)),
        "potts": np.eye(3) * rng.uniform(0.7, 1.2, (12, 1, 1)),
        "any": np.array([rng.permutation(np.eye(3)) for _ in range(12)]),
    }[kind]
    Y = drawn(GRID, tables, 1000, rng)
    clf = ms.MaxSumClassifier("unknown", "pseudolikelihood").fit(blank(Y), Y)
    assert pairs(clf.graph_) >= pairs(GRID)
    assert clf.graph_.n_edges <= 13
    assert clf.pairwise_weights_.shape == (clf.graph_.n_edges, *tables.shape[1:])
    assert not clf.rules(blank(Y), Y).sentences()


def test_labels_that_only_features_connect_get_no_edge():
    rng = np.random.default_rng(0)
    X = np.repeat(rng.normal(size=(400, 1, 1)), 5, axis=1)
    Y = (2 * X[:, :, 0] + rng.logistic(size=(400, 5)) > 0).astype(int)
    assert ms.MaxSumClassifier("unknown").fit(X, Y).graph_.n_edges == 0
    assert ms.MaxSumClassifier("unknown").fit(0 * X, Y).graph_.n_edges >= 8


def test_constraints_that_imply_each_other_are_all_kept(latin):
    assert pairs(latin.graph_) == pairs(ROOKS)


def test_the_rules_allow_exactly_the_latin_squares(latin, squares):
    X, Y = squares
    rules = latin.rules(X[:100], Y[:100])
    empty, *puzzles = rules.problems([np.zeros(16, int), *X[100:110]])
    allowed = latin.classes_[ms.solve_csp(empty, max_solutions=None).labellings]
    assert sorted(allowed.tolist()) == sorted(Y.tolist())
    for clues, problem in zip(X[100:], puzzles, strict=False):
        fitting = ((clues == Y) | (clues == 0)).all(axis=1).sum()
        assert len(ms.solve_csp(problem, max_solutions=None).labellings) == fitting
    assert ms.solve(rules.problems([[1, 1] + [0] * 14])[0]).status == "infeasible"
    said = rules.sentences(noun="cell", names="abcdefghijklmnop")
    assert "cell a, cell b, cell c and cell d are all different" in said
    assert "a node with the input 3 always has the label 3" in str(rules).splitlines()
    assert len(rules.sentences()) == 8 + 4


def test_one_broken_example_is_the_end_of_a_rule(latin, squares):
    X, Y = squares[0][:100], squares[1][:100].copy()
    Y[0, 0] = Y[0, 1]
    assert "share" not in str(latin.rules(X, Y))


def test_a_few_examples_support_no_rule(latin, squares):
    assert "input" not in str(latin.rules(squares[0][:2], squares[1][:2]))


def test_a_samples_own_edges_are_added_to_the_learned_ones(squares):
    X, Y = squares[0][:120], squares[1][:120]
    rng, samples = np.random.default_rng(0), []
    for clues, answer in zip(X, Y, strict=True):
        signs = rng.choice(ms.Graph.grid(4, 4).edges, 4, replace=False)
        kinds = np.where(answer[signs[:, 0]] < answer[signs[:, 1]], "<", ">")
        samples.append(ms.Sample(clues, edges=signs, edge_features=kinds))
    clf = ms.MaxSumClassifier("unknown").fit(samples, Y)
    assert pairs(clf.graph_) == pairs(ROOKS)
    assert sorted(clf.rules(samples, Y).sentences()[-2:]) == [
        "on a sample's own edge of type '<', the first node is always less than the second",
        "on a sample's own edge of type '>', the first node is always greater than the second",
    ]
    (problem,), weights = clf.problems(samples[:1]), clf.pairwise_weights_by_name_
    edges = [(edge, edge) for edge in map(tuple, clf.graph_.edges.tolist())]
    edges += zip(samples[0].edge_features, samples[0].edges, strict=True)
    by_hand = sum(weights[name, Y[0, u], Y[0, v]] for name, (u, v) in edges)
    by_hand += clf.unary_weights_[X[0], Y[0] - 1].sum()
    assert problem.score(Y[0] - 1) == pytest.approx(by_hand)


def test_an_edge_is_turned_to_match_its_kind():
    rng = np.random.default_rng(0)
    ordered = np.array(list(itertools.combinations(range(5), 2)))
    Y = rng.choice(ordered, (300, 4)).reshape(300, 8)[:, [0, 1, 3, 2, 4, 5, 7, 6]]
    clf = ms.MaxSumClassifier("unknown").fit(blank(Y), Y)
    said = clf.rules(blank(Y), Y).sentences()
    assert len(said) == 4
    for low, high in [(0, 1), (3, 2), (4, 5), (7, 6)]:
        less, greater = (
            "node {} is always less than node {}",
            "node {} is always greater than node {}",
        )
        assert less.format(low, high) in said or greater.format(high, low) in said


def test_rules_of_a_given_graph_name_their_pairs():
    Y = np.random.default_rng(0).choice(["B", "I", "O"], (300, 6))
    Y[:, 1:][(Y[:, :-1] == "O") & (Y[:, 1:] == "I")] = "B"
    X = np.zeros(Y.shape, int)
    assert ms.MaxSumClassifier().fit(X, Y).rules(X, Y).sentences() == [
        "on an edge, the first node and the second never have the labels ('O', 'I')"
    ]


def test_candidates_and_sparsity_limit_the_edges(squares):
    X, Y = squares[0][:100], squares[1][:100]
    chain = ms.MaxSumClassifier("unknown", candidates=ms.Graph.chain(16)).fit(X, Y)
    assert pairs(chain.graph_) == pairs(ms.Graph.chain(16)) & pairs(ROOKS)
    assert ms.MaxSumClassifier("unknown", sparsity=10).fit(X, Y).graph_.n_edges == 0


@pytest.mark.parametrize("options", [{"pairwise": "symmetric"}, {"table_per_edge": True}])
def test_other_options_and_hidden_labels_apply_to_the_learned_graph(squares, options):
    X, Y = squares[0][:200], squares[1][:200]
    partial = np.where(np.random.default_rng(0).random(Y.shape) < 0.1, None, Y)
    clf = ms.MaxSumClassifier("unknown", "pseudolikelihood", **options).fit(X, partial)
    tables = clf.pairwise_weights_
    assert pairs(clf.graph_) == pairs(ROOKS)
    assert np.allclose(tables, tables.swapaxes(1, 2)) == ("pairwise" in options)
    assert np.allclose(tables, tables[0]) == ("pairwise" in options)


def test_it_survives_saving_pickling_cloning_and_a_warm_start(latin, squares, tmp_path):
    X, Y = squares[0][:100], squares[1][:100]
    latin.save(tmp_path / "model")
    warm = ms.load(tmp_path / "model").set_params(warm_start=True).fit(X[:3], Y[:3])
    assert warm.graph_ == latin.graph_
    for twin in (
        ms.load(tmp_path / "model"),
        pickle.loads(pickle.dumps(latin)),
        clone(latin).fit(X, Y),
    ):
        assert twin.graph_ == latin.graph_
        assert twin.problems(X[:1])[0].score(Y[0] - 1) == latin.problems(X[:1])[0].score(Y[0] - 1)


@pytest.mark.parametrize(("X", "Y"), [([[0]], [[1]]), ([[0, 0]], [[1, 1]]), ([[0, 1]], [[1, 2]])])
def test_tiny_data_gives_no_edges(X, Y):
    clf = ms.MaxSumClassifier("unknown").fit(X, Y)
    assert clf.graph_.n_edges == 0
    assert clf.predict(X)[0].tolist() == Y[0]
    assert clf.rules(X, Y).sentences() == []


def test_bad_input_is_named(latin):
    with pytest.raises(ms.InputError, match="sample 1: it has 3 nodes, but sample 0 has 2"):
        ms.MaxSumClassifier("unknown").fit([[0, 0], [0, 0, 0]], [[0, 1], [0, 1, 1]])
    with pytest.raises(
        ms.InputError, match="sample 0: it has 2 nodes, but the learned graph has 16"
    ):
        latin.predict([[0, 0]])
    with pytest.raises(ms.InputError, match="sample 0: it has edges of its own"):
        latin.predict([ms.Sample([0] * 16, edges=[(0, 1)])])
    with pytest.raises(ms.InputError, match='need graph="unknown"'):
        ms.MaxSumClassifier(candidates=GRID).fit([[0]], [[0]])
    with pytest.raises(ms.InputError, match="give fewer pairs as candidates"):
        ms.MaxSumClassifier("unknown").fit([[0] * 10_000], [[0, 1] * 5000])
    X = [ms.Sample([0, 0], edge_features=[[0.5]])]
    with pytest.raises(ms.InputError, match="not feature vectors"):
        ms.MaxSumClassifier().fit(X, [[0, 1]]).rules(X, [[0, 1]])


def test_a_learned_graph_can_be_drawn(latin):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    edges, nodes = ms.plot.graph(latin.graph_, np.column_stack([COLUMN, ROW])).collections
    ends = np.array([curve[[0, -1]] for curve in edges.get_segments()])
    assert ends @ [1, 4] == pytest.approx(latin.graph_.edges)
    assert len(nodes.get_offsets()) == 16
    pyplot.close("all")
