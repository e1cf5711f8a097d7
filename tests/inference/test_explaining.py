"""Names, violations, conflicts and distant labellings, against brute force."""

import pickle
import warnings
from dataclasses import replace

import numpy as np
import pytest
from support.factor_oracles import (
    FactorInstance,
    factor_table,
    random_factor,
    random_factor_instance,
)
from support.oracles import Instance, random_edges

import maxsum as ms
from maxsum.core.problem import packed
from maxsum.inference.explaining import changes, farkas, subsets


def constrained(seed):
    """Often infeasible, and sometimes by its nodes and edges alone."""
    rng = np.random.default_rng(seed)
    counts, rate = rng.integers(2, 4, 6).tolist(), rng.choice([0, 0.1, 0.4])

    def draw(*size, rate=0.0):
        return np.where(rng.random(size) < rate, -np.inf, rng.integers(4, size=size))

    edges = random_edges(rng, len(counts), "any")
    tables = [draw(counts[u], counts[v], rate=rate) for u, v in edges]
    factors = [replace(random_factor(rng, counts, draw), name=f"f{i}") for i in range(14)]
    return FactorInstance(
        Instance(edges, [draw(k, rate=rate / 2) for k in counts], tables), factors
    )


def can_hold(pairwise, factors):
    return FactorInstance(pairwise, factors).all_scores().max() > -np.inf


@pytest.mark.parametrize("seed", range(20))
def test_violations_follow_the_definitions(seed):
    instance, rng = constrained(seed), np.random.default_rng(seed)
    problem, (edges, unary, tables) = (
        pickle.loads(pickle.dumps(instance.problem)),
        instance.pairwise,
    )
    counts = problem.n_labels.tolist()
    units = [
        1.0 * (factor_table(own, counts) == -np.inf)
        if isinstance(own, ms.Table)
        else -factor_table(replace(own, penalty=1), counts)
        for own in instance.factors
    ]
    for y in rng.integers(counts, size=(10, len(counts))):
        expected = [
            (type(own), own.name, amount)
            for own, table in zip(instance.factors, units, strict=True)
            if (amount := table[*y[own.nodes]])
        ]
        names = [f"node {v}" for v, row in enumerate(unary) if row[y[v]] == -np.inf]
        for (u, v), table in zip(edges, tables, strict=True):
            names += [f"nodes {u} and {v}"] * bool(table[y[u], y[v]] == -np.inf)
        found = problem.violations(y)
        assert [(type(own), own.name, x) for own, x in found] == [
            *expected,
            *((ms.Table, name, 1) for name in names),
        ]
        assert all(own in problem.factors for own, _ in found[: len(expected)])


def test_a_count_comes_back_as_it_was_written():
    given = [ms.Count([2, 0], {0, 2}, at_most=1, penalty=0, name="few"), ms.Count(None, 1)]
    problem = ms.Problem(ms.Graph(3), np.eye(3), factors=given)
    few, other = problem.factors
    assert (few.nodes.tolist(), few.label, few.at_least, few.at_most) == ([2, 0], {0, 2}, 0, 1)
    assert (other.label, other.name, problem.violations([0, 0, 2])) == (1, None, [(few, 1)])


def test_messages_use_the_name(tmp_path):
    with pytest.raises(ms.InputError, match=r'factor 0 \(Count "cover"\): there is no node 5'):
        ms.Problem(ms.Graph(2), np.eye(2), factors=[ms.Count([5], 0, name="cover")])
    with pytest.raises(ms.InputError, match="factor 0: name must be a string, not 7"):
        ms.Problem(ms.Graph(2), np.eye(2), factors=[ms.Count([0], 0, name=7)])
    problem = ms.Problem(ms.Graph(20), np.eye(20), factors=[ms.AllDifferent(None, name="once")])
    with pytest.raises(ms.InputError, match=r'factor 0 \("once"\) has over'):
        ms.write(problem, tmp_path / "a.uai")


def test_verify_names_the_first_few_hard_violations():
    problem = ms.Problem(ms.Graph.chain(5), np.zeros((5, 2)))
    factors = [ms.Count(None, 1, at_least=3, penalty=1), *[ms.Count(None, 1, at_least=2)] * 3]
    banned = ms.Problem(problem.graph, problem.unary, factors=factors).condition({1: 1})
    cause = "it breaks factor {} (Count on nodes 0, 1, 2 and 2 more) by 2"
    assert ms.verify(banned, ms.solve(problem)).reason == (
        "the labelling is forbidden: node 1 may not have the label 0; "
        f"{cause.format(1)}; {cause.format(2)}; and 1 more"
    )


def nothing(*_):
    return None


MEANS = {
    "all": [],
    "no walk": ["_by_walking"],
    "no LP": ["_by_relaxing"],
    "solves alone": ["_by_walking", "_by_relaxing"],
}


@pytest.mark.parametrize("means", MEANS)
def test_a_conflict_cannot_hold_and_needs_every_member(means, monkeypatch):
    for name in MEANS[means]:
        monkeypatch.setattr(subsets.Subsets, name, nothing)
    seen = set()
    for seed in range(list(MEANS).index(means), 120, len(MEANS)):
        instance = constrained(seed)
        found, pairwise = ms.conflict(instance.problem), instance.pairwise
        assert (not found) == can_hold(*instance), seed
        if can_hold(pairwise, []):
            found = [instance.factors[int(own.name[1:])] for own in found]
            seen.add(min(len(found), 2))
        else:
            pairwise = Instance([], [np.zeros(len(row)) for row in pairwise.unary], [])
            seen.add("entries")
        assert not found or not can_hold(pairwise, found), seed
        assert all(can_hold(pairwise, [x for x in found if x is not own]) for own in found), seed
    assert seen == {0, 1, 2, "entries"}


def test_at_a_limit_a_conflict_claims_nothing_false():
    seen = set()
    for seed in range(60):
        instance = constrained(seed)
        if not can_hold(instance.pairwise, []):
            continue
        with warnings.catch_warnings(record=True) as doubts:
            warnings.simplefilter("always")
            try:
                found = ms.conflict(instance.problem, work_limit=[0, 1.5e6, 2e6, 3e6][seed % 4])
            except ms.NoLabellingError:
                seen.add("unknown")
                continue
        found = [instance.factors[int(own.name[1:])] for own in found]
        assert not can_hold(instance.pairwise, found) if found else can_hold(*instance)
        for own in () if doubts else found:
            assert can_hold(instance.pairwise, [x for x in found if x is not own])
        seen |= {own.category for own in doubts}
    assert seen == {"unknown", ms.UnprovedWarning}


def test_a_wrong_ray_or_labelling_is_not_believed(monkeypatch):
    rng = np.random.default_rng(0)
    monkeypatch.setattr(farkas.Simplex, "status", "kInfeasible")
    monkeypatch.setattr(
        farkas.Simplex, "ray", lambda self: rng.normal(size=self._highs.getNumRow())
    )
    monkeypatch.setattr(subsets.Breakout, "search", lambda *_: np.zeros(3, np.int64))
    monkeypatch.setattr(subsets.Subsets, "_by_solving", lambda *_: subsets.Verdict())
    problem = ms.Problem(ms.Graph(3), np.eye(3), factors=[ms.AllDifferent(None)])
    for _ in range(20):
        with pytest.raises(ms.NoLabellingError):
            ms.conflict(problem)


def test_counting_conflicts_need_no_solve(monkeypatch):
    """Twelve people work at most one of two days, and the days need thirteen between them."""
    monkeypatch.setattr(subsets.Subsets, "_by_solving", None)
    cells, once = np.arange(36).reshape(12, 3), {(0, 0): 0, (0, 1): 1, (1, 0): 1}
    factors = [ms.Automaton(row[:2], once) for row in cells]
    factors += [ms.Count(cells[:, day], 1, at_least=6 + day) for day in range(3)]
    problem = ms.Problem(ms.Graph(36), np.zeros((36, 2)), factors=factors)
    assert ms.conflict(problem) == list(problem.factors[:14])


def test_problems_with_nothing_to_blame_or_no_choice():
    assert ms.conflict(ms.Problem(ms.Graph(0), np.zeros((0, 2)))) == []
    assert ms.conflict(ms.Problem(ms.Graph.grid(3, 3), np.eye(9, 2), ms.Potts(1))) == []
    stuck = ms.Problem(ms.Graph(2), [[0, -np.inf], [-np.inf, -np.inf]])
    assert [own.name for own in ms.conflict(stuck)] == ["node 1"]


@pytest.mark.parametrize("seed", range(10))
def test_the_walk_knows_which_changes_keep_a_factor(seed):
    instance, rng = constrained(seed), np.random.default_rng(seed)
    counts = [len(row) for row in instance.pairwise.unary]
    own = packed(ms.Problem(ms.Graph(6), [*map(np.zeros, counts)], factors=instance.factors))
    hard = [part for factor in own.factors if (part := factor.hard_part())]
    table, labels = changes.new_changes(own.layout, hard), rng.integers(counts)
    for f, factor in enumerate(hard):
        changes.fill_changes(table, f, labels)
        for use, v in enumerate(factor.nodes, table.start[f]):
            for a in range(counts[v]):
                changed = np.where(factor.nodes == v, a, labels[factor.nodes])
                assert (table.after[table.slot[use] + a] == 0) == (factor.score(changed) == 0)


@pytest.mark.parametrize("seed", range(30))
def test_each_labelling_is_the_best_that_is_far_from_the_earlier_ones(seed):
    instance, distance = random_factor_instance(seed), 2 + seed % 3
    scores = instance.all_scores()
    grid, found = (
        np.indices(scores.shape),
        ms.best_labellings(instance.problem, 4, min_distance=distance),
    )
    for labels, score in found:
        assert score == pytest.approx(scores.max(), rel=1e-9, abs=1e-15)
        assert score == pytest.approx(scores[*labels], rel=1e-9, abs=1e-15)
        scores = np.where((labels != grid.T).T.sum(axis=0) >= distance, scores, -np.inf)
    assert len(found) == 4 or scores.max() == -np.inf


def test_labellings_stay_apart_at_a_limit():
    rng, graph = np.random.default_rng(0), ms.Graph.complete(30)
    problem = ms.Problem(graph, rng.normal(size=(30, 4)), rng.normal(size=(graph.n_edges, 4, 4)))
    with pytest.warns(ms.UnprovedWarning, match="work_limit"):
        found = ms.best_labellings(problem, 3, min_distance=10, work_limit=1e8)
    labels = np.array([own for own, _ in found])
    assert len(found) == 3
    assert ((labels[:, None] != labels).sum(axis=2) + 10 * np.eye(3) >= 10).all()
    with pytest.raises(ms.InputError, match="min_distance"):
        ms.best_labellings(problem, 3, min_distance=0)
