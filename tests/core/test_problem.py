import itertools
import pickle

import numpy as np
import pytest
from support.oracles import random_instance

import maxsum as ms
from maxsum.core.problem import packed

PAIR = ms.Graph.chain(2)
ZEROS = np.zeros((2, 2))


def test_builders_list_edges_in_the_documented_order():
    assert ms.Graph.chain(3).edges.tolist() == [[0, 1], [1, 2]]
    assert ms.Graph.grid(2, 2).edges.tolist() == [[0, 1], [2, 3], [0, 2], [1, 3]]
    assert ms.Graph.complete(3).edges.tolist() == [[0, 1], [0, 2], [1, 2]]
    assert ms.Graph.chain(0).n_edges == ms.Graph.grid(0, 4).n_nodes == 0


@pytest.mark.parametrize(
    ("edges", "message"),
    [
        ([(0, 1), (2, 2)], r"edge 1 \(2, 2\) joins a node to itself"),
        ([(0, -1)], r"edge 0 \(0, -1\) names a node"),
        ([(0, 1), (1, 3)], r"edge 1 \(1, 3\) names a node"),
        ([(0, 2**32 + 1)], "names a node"),
        ([(0, 1.5)], r"edges\[0, 1\] is 1.5"),
        ([(0, 1, 2)], r"shape \(m, 2\)"),
        ([("a", "b")], "real numbers"),
    ],
)
def test_bad_edges_are_named(edges, message):
    with pytest.raises(ms.InputError, match=message):
        ms.Graph(3, edges)


@pytest.mark.parametrize(
    ("unary", "pairwise", "message"),
    [
        ([[0, 0], [0, np.nan]], ZEROS, "node 1, label 1, is NaN"),
        ([[np.inf, 0], [0, 0]], ZEROS, r"node 0, label 0, is \+inf"),
        (ZEROS, [[0, 0], [np.nan, 0]], r"edge 0 \(0, 1\), entry \(1, 0\), is NaN"),
        (ZEROS, [[[0, np.inf], [0, 0]]], r"edge 0 \(0, 1\), entry \(0, 1\), is \+inf"),
        (ZEROS, np.zeros((2, 3)), r"edge 0 \(0, 1\) needs a table of shape \(2, 2\)"),
        (ZEROS, np.zeros((3, 2, 2)), "3 tables, but the graph has 1 edges"),
        (np.zeros((3, 2)), ZEROS, "3 rows, but the graph has 2 nodes"),
        ([[0, 0], []], ZEROS, "node 1 has no labels"),
        ([0, 0], ZEROS, r"shape \(nodes, labels\)"),
        (ZEROS, ms.Potts(np.nan), "Potts weight is NaN"),
        (ZEROS, ms.Potts([1, 2]), "one for each of the 1 edges"),
        (ZEROS + 1j, ZEROS, "real numbers"),
    ],
)
def test_bad_scores_are_named(unary, pairwise, message):
    with pytest.raises(ms.InputError, match=message):
        ms.Problem(PAIR, unary, pairwise)


@pytest.mark.parametrize("seed", range(20))
def test_score_is_the_sum_of_the_entries(seed):
    instance = random_instance(seed, most_nodes=4)
    problem, scores = instance.problem, instance.all_scores()
    for labels in np.ndindex(scores.shape):
        assert problem.score(labels) == pytest.approx(scores[labels])


@pytest.mark.parametrize("labels", [[0], [0, 2], [-1, 0], [0, 0.5]])
def test_score_checks_its_labels(labels):
    with pytest.raises(ms.InputError):
        ms.Problem(PAIR, ZEROS, ZEROS).score(labels)


def test_potts_is_a_penalty_for_scores_and_for_costs():
    graph, weights = ms.Graph.chain(5), np.array([2.0, -3.0, 0.0, np.inf])
    unary = [np.zeros(k) for k in (2, 3, 2, 3, 3)]
    for build in (ms.Problem, ms.Problem.from_costs):
        problem = build(graph, unary, ms.Potts(weights))
        for labels in itertools.product(*map(range, problem.n_labels)):
            assert problem.score(labels) == -weights[np.diff(labels) != 0].sum()


def test_penalties_are_equal_if_their_kinds_and_numbers_are():
    distinct = [ms.Potts(), ms.Potts(2), ms.Potts([1, 2]), ms.Potts([1, 1])]
    distinct += [ms.TruncatedLinear(), ms.TruncatedLinear(limit=3), ms.TruncatedQuadratic()]
    for i, penalty in enumerate(pickle.loads(pickle.dumps(distinct))):
        assert [j for j, other in enumerate(distinct) if penalty == other] == [i]
    assert {ms.TruncatedLinear([1, 2], 3)} == {ms.TruncatedLinear(np.array([1.0, 2.0]), 3.0)}
    assert ms.Potts() != "potts"


def test_costs_are_minimised():
    result = ms.solve(ms.Problem.from_costs(PAIR, [[1, 5], [4, 2]], [[0, np.inf], [1, 0]]))
    assert (result.labels.tolist(), result.cost, result.score) == ([0, 0], 5, -5)


def test_shared_tables_are_stored_once():
    graph, table = ms.Graph.grid(20, 20), np.eye(5)
    for pairwise in (table, [table] * graph.n_edges, ms.Potts(np.arange(1, graph.n_edges + 1))):
        assert packed(ms.Problem(graph, np.zeros((400, 5)), pairwise)).layout.pool.size == 25


def test_a_problem_owns_its_arrays():
    unary, table, edges = np.zeros((2, 2)), np.eye(2), np.array([[0, 1]])
    problem = ms.Problem(ms.Graph(2, edges), unary, table)
    unary[:], table[:], edges[:] = 9, 9, 9
    assert problem.score([0, 0]) == 1
    for array in (problem.unary, problem.graph.edges):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 1


def test_condition_and_with_unary_leave_the_original_alone():
    problem = ms.Problem(PAIR, [[1, 0], [0, 0]], np.eye(2))
    assert ms.solve(problem.condition({1: 1})).score == 1
    assert ms.solve(problem.with_unary([[0, 0], [0, 7]])).score == 8
    assert ms.solve(problem).score == 2
    for evidence in ({2: 0}, {-1: 0}, {0: 2}):
        with pytest.raises(ms.InputError, match="node"):
            problem.condition(evidence)
    with pytest.raises(ms.InputError, match="its labels have no names"):
        problem.condition({0: "blue"})
    with pytest.raises(ms.InputError, match="node 0 has 2 labels"):
        problem.with_unary(np.zeros((2, 3)))


def test_problems_pickle():
    problem = random_instance(3, forbidden=0).problem
    assert ms.solve(pickle.loads(pickle.dumps(problem))).score == ms.solve(problem).score
