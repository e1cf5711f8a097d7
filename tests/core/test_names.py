"""Names for nodes and labels: how they are read, and that everything keeps them."""

import itertools
import pickle
from collections import Counter

import numpy as np
import pytest
import soak
from support.name_soak import check_names

import maxsum as ms
from maxsum.core.inputs import terms
from maxsum.core.problem import packed

NODES, LISTS = ["p", "q", "r"], [["a", "b"], ["c", "b", "a"], ["b", "c"]]
UNARY = [[2, 0], [0, 1, 0], [0, 1]]


def small(factors=(), nodes=NODES, lists=LISTS, pairwise=ms.Potts(2)):  # noqa: B008
    names = {"node_names": nodes, "label_names": lists}
    return ms.Problem(ms.Graph.complete(3), UNARY, pairwise, factors=factors, **names)


def every_score(problem):
    return [problem.score(y) for y in itertools.product(*map(range, problem.n_labels))]


def test_names_against_brute_force():
    tally = Counter()
    for seed in range(1000, 1060):
        check_names(seed, soak.Roughener, soak.overridden, tally)
    assert all(tally["names", route, "optimal"] for route in ("lean", "tabled", "factors"))


def test_potts_compares_names_and_labels_stay_positions():
    result = ms.solve(problem := small())
    assert (result.labels.tolist(), result.score) == ([1, 1, 0], 1)
    assert problem.named(result.labels) == {"p": "b", "q": "b", "r": "b"}
    assert small(nodes=None, lists=None).named([1, 2, 0]) == {0: 1, 1: 2, 2: 0}


@pytest.mark.parametrize("form", [list, tuple, np.array, lambda names: np.tile(names, (2, 1))])
def test_one_list_for_all_gives_distances_between_its_numbers(form):
    names = form([10, 0, 4])
    problem = ms.Problem.from_costs(
        ms.Graph.chain(2), np.zeros((2, 3)), ms.TruncatedLinear(1, 8), label_names=names
    )
    assert problem.label_names == ((10, 0, 4),) * 2
    assert type(problem.named([0, 0])[0]) is int
    assert problem.table(0).tolist() == [[0, -8, -6], [-8, 0, -4], [-6, -4, 0]]


def test_where_names_are_numbers_a_number_is_a_name(monkeypatch):
    problem = small(nodes=[2, 0, 5], lists=[[1, 0], [2, 1, 0], [7, "none"]])
    held = problem.condition({2: 0, 0: {2, 1}, 5: "none"})
    assert [np.isfinite(row).tolist() for row in held.unary] == [[0, 1], [1, 1, 0], [0, 1]]
    with pytest.raises(ms.InputError, match=r"node 5 has no label named 0.*not a position"):
        problem.condition({5: 0})
    with pytest.raises(ms.InputError, match=r"no node is named 1.*not a position"):
        problem.condition({1: 0})
    # Its own questions go by position, even where no elimination answers them.
    monkeypatch.setattr("maxsum.inference.queries.k_best._eliminated", lambda *given: None)
    assert [*map(max, ms.max_marginals(problem))] == pytest.approx([ms.solve(problem).score] * 3)


def test_where_names_are_strings_a_number_is_a_position():
    assert every_score(small().condition({1: [0, 2]})) == every_score(
        small().condition({"q": {"c", "a"}})
    )
    plain = ms.Problem(ms.Graph(2), np.zeros((2, 3))).condition({1: {0, 1}})
    assert np.isfinite(plain.unary).tolist() == [[1, 1, 1], [1, 1, 0]]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: small(nodes="pqr"), "node_names must be a list, not str"),
        (lambda: small(nodes=["p", "q"]), "2 names, but the graph has 3"),
        (lambda: small(nodes=["p", "q", "p"]), "node_names has 'p' twice"),
        (lambda: small(lists=LISTS[:2]), "2 lists, but the graph has 3"),
        (lambda: small(lists=["a", "b"]), "2 names, but the unary of node 'q' has 3"),
        (lambda: small(lists=[*LISTS[:2], ["b"]]), "node 'r' has 1 names"),
        (lambda: small(lists=[*LISTS[:2], [1, 1.0]]), "node 'r' has 1.0 twice"),
        (lambda: small(lists=[*LISTS[:2], [1, np.nan]]), "node 'r' must hold.*not nan"),
        (lambda: small(lists=[*LISTS[:2], [1, [2]]]), "node 'r' must hold strings or numbers"),
        (lambda: small(lists=[*LISTS[:2], {"a", "b"}]), "node 'r' must be a list, not set"),
        (lambda: small(pairwise=ms.TruncatedLinear()), "must be numbers.*not 'a'"),
        (lambda: small([ms.Count(None, 0)]), r"factor 0 \(Count\).*different lists"),
        (lambda: small([ms.Count(None, "z")]), "no label is named 'z'"),
        (lambda: small([ms.AllDifferent(["p", "s"])]), "no node is named 's'"),
        (lambda: small([ms.AllDifferent(["p", 0])]), "node p is listed twice"),
        (lambda: small([ms.AllDifferent(["p"])], nodes=None), "has no node_names"),
        (lambda: small().condition({"p": "c"}), "'p' has no label named 'c'.*'a', 'b'"),
        (lambda: small().condition({"p": set()}), "leaves node 'p' no label"),
        (lambda: small().condition({"p": 0, 0: 1}), "by name and by position"),
        (lambda: small().named(None), "found no labelling"),
    ],
)
def test_bad_names_are_refused_with_their_place(make, message):
    with pytest.raises(ms.InputError, match=message):
        make()


def test_violations_and_messages_use_the_names():
    problem = small([ms.AllDifferent(None), ms.Count(["p"], "b", at_most=0, name="no b")])
    problem = problem.condition({"r": "c"})
    (differ, repeats), (count, _), (ban, _) = problem.violations([1, 1, 0])
    assert (differ, count, repeats, differ.nodes) == (*problem.factors, 2, NODES)
    assert (ban.nodes, [*ban.scores], ban.name) == (["r"], [("b",)], "node r")
    reason = ms.verify(problem, ms.solve(small())).reason
    assert "node r may not have the label b" in reason
    assert 'factor 1 (Count "no b")' in reason
    assert repr(problem).endswith("2 factors)")


CHAIN = ms.Automaton(None, {(0, "a"): 1, (1, "b"): 0, (0, "c"): 0, (1, "c"): 1})


@pytest.mark.parametrize("kind", ["lean", "tabled", "factors"])
def test_every_question_takes_named_candidates(kind, monkeypatch, tmp_path):
    if kind == "lean":
        monkeypatch.setattr(terms, "_LEAST_FIELD_LABELS", 0)
    problem = small([ms.AllDifferent(None), CHAIN] if kind == "factors" else [])
    assert bool(packed(problem).lean) == (kind == "lean")
    scores, result = np.array(every_score(problem)), ms.solve(problem)
    assert ms.verify(problem, ms.certify(problem, result))
    assert ms.marginals(problem).log_partition == pytest.approx(np.logaddexp.reduce(scores))
    assert [score for _, score in ms.best_labellings(problem, 2)] == sorted(scores)[:-3:-1]
    assert ms.solve_many([problem])[0].score == pickle.loads(pickle.dumps(result)).score
    ms.write(problem, tmp_path / "p.cfn")
    copies = ms.read(tmp_path / "p.cfn"), pickle.loads(pickle.dumps(problem))
    for copy in (*copies, problem.with_unary(UNARY)):
        assert every_score(copy) == scores.tolist()
        assert (copy.node_names, copy.label_names) == (tuple(NODES), tuple(map(tuple, LISTS)))
        held = copy.condition(copy.named(result.labels))
        assert ms.solve(held).labels.tolist() == result.labels.tolist()


def test_cfn_holds_numbers_as_text(tmp_path):
    problem = small(nodes=[2, 0, 1], lists=[[1, 0], [-2.5, 1, 0], [0, 1]])
    ms.write(problem, path := tmp_path / "p.cfn")
    assert ms.read(path).named([0, 0, 0]) == {"2": "1", "0": "-2.5", "1": "0"}
    assert every_score(ms.read(path)) == every_score(problem)
    with pytest.raises(ms.InputError, match="cannot tell the number 1 from the string '1'"):
        ms.write(small(nodes=[1, "1", 2]), path)


@pytest.mark.parametrize("term", [ms.Potts(1), ms.TruncatedLinear(0.5, 3)])
def test_many_candidates_need_no_tables_and_do_as_well_as_padding(term, monkeypatch):
    rng, graph = np.random.default_rng(0), ms.Graph.grid(70, 70)
    lists = [v % 70 // 10 + rng.permutation(12)[: rng.integers(6, 10)] for v in range(4900)]
    unary, padded = [2 * rng.random(len(own)) for own in lists], np.full((4900, 18), -np.inf)
    for row, own, scores in zip(padded, lists, unary, strict=True):
        row[own] = scores
    plain = ms.Problem(graph, padded, term)
    expected = ms.solve(plain, "expansion")
    problem = ms.Problem(graph, unary, term, label_names=lists)
    with monkeypatch.context() as patch:
        patch.delattr("maxsum.core.fields.candidate_layout")
        result = ms.solve(problem, "expansion")
        assert problem.violations(result.labels) == []
        assert plain.score([*problem.named(result.labels).values()]) == pytest.approx(result.score)
    assert result.bound >= expected.score
    assert result.bound - result.score < 1.2 * (expected.bound - expected.score)
    assert ms.energy(problem, result.phi) <= result.bound


def test_cfn_keeps_a_count_over_nodes_that_are_numbered_from_one(tmp_path):
    once = [ms.Count(None, 1, at_most=1)]
    problem = ms.Problem(ms.Graph(2), [[0, 5], [0, 1]], factors=once, node_names=[1, 2])
    ms.write(problem, tmp_path / "p.cfn")
    again = ms.read(tmp_path / "p.cfn")
    for labels in itertools.product(range(2), repeat=2):
        assert again.score(labels) == problem.score(labels)


def test_cfn_refuses_a_bracket_for_a_name(tmp_path):
    with pytest.raises(ms.InputError, match="from a bracket"):
        ms.write(ms.Problem(ms.Graph(1), [[0, 1]], label_names=["[", "]"]), tmp_path / "p.cfn")


def test_a_conflict_of_nodes_and_edges_is_in_names():
    unary, names = [[-np.inf, 0], [-np.inf, 0], [0, 0]], [2, 1, 0]
    table = [[0, 0], [0, -np.inf]]
    found = ms.conflict(ms.Problem(ms.Graph(3, [(0, 1)]), unary, table, node_names=names))
    assert sorted(own.nodes for own in found) == [[1], [2], [2, 1]]


def test_errors_speak_of_nodes_by_name():
    misfit = [ms.Table([1, 0], {(0, 7): 1})]
    with pytest.raises(ms.InputError, match="node 0 has labels 0 to 2"):
        ms.Problem(ms.Graph(2), [[0, 1], [0, 1, 2]], factors=misfit, node_names=[1, 0])
    with pytest.raises(ms.InputError, match="by position"):
        ms.Problem(ms.Graph(2), [[0, 1], [1, np.nan]], node_names=[1, 0])
    with pytest.raises(ms.InputError, match="and not names"):
        ms.solve(small(), start=["a", "b", "c"])


def test_a_count_takes_a_tuple_of_names():
    assert small([ms.Count(None, ("a", "c"), at_most=0)]).score([0, 1, 0]) == -np.inf
