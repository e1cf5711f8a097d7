"""The canonical form keeps every score, and is the same for equal statements."""

from itertools import combinations, product

import numpy as np
import pytest
from support.factor_oracles import FactorInstance, random_factor_instance
from support.oracles import Instance

import maxsum as ms
from maxsum.core.factors.assignment import Distinct
from maxsum.core.factors.linear import Sum
from maxsum.core.layout import chosen_entries
from maxsum.core.normalisation import normalised
from maxsum.core.problem import packed
from maxsum.inference.canonical.form import canonical
from maxsum.inference.canonical.packing import as_packing
from maxsum.inference.factors import one_form


def form_of(problem):
    own = packed(problem)
    return canonical(normalised(own.layout), own.factors)


def losses(layout, factors):
    """Of every labelling, with each factor counted from its top."""
    return [
        chosen_entries(layout, labels).sum()
        + sum(own.score(labels[own.nodes]) - own.extent[1] for own in factors)
        for labels in map(np.array, np.ndindex(*np.diff(layout.label_start)))
    ]


def assert_keeps_scores(problem):
    own = packed(problem)
    given = losses(normalised(own.layout), own.factors)
    np.testing.assert_allclose(losses(*form_of(problem)), given, rtol=1e-12)


def problem_of(factors, n=5, k=3):
    return ms.Problem(ms.Graph(n), np.random.default_rng(0).random((n, k)), factors=factors)


def described(factors):
    fields = ([getattr(own, name) for name in own.__match_args__] for own in factors)
    return [[np.asarray(value).tolist() for value in own] for own in fields]


def counter(label, low, high, k=3):
    moves = {(c, a): c + (a == label) for c in range(high + 1) for a in range(k)}
    del moves[high, label]
    return ms.Automaton(range(5), moves, accept=range(low, high + 1))


def test_random_factors_keep_their_scores():
    for seed in range(250):
        if np.prod((problem := random_factor_instance(seed).problem).n_labels) <= 300:
            assert_keeps_scores(problem)


def test_sums_on_the_same_terms_keep_their_scores():
    """They have divisors, shifts, signs and forbidden labels, so that they merge or conflict."""
    for seed in range(200):
        rng = np.random.default_rng(seed)
        terms, factors = rng.integers(rng.integers(2, 4), size=(4, 3)), []
        for _ in range(3):
            own = terms * rng.choice([-2, -1, 1, 3]) + rng.integers(-2, 3, (4, 1))
            limit = int(own[range(4), rng.integers(3, size=4)].sum() + rng.integers(2))
            sides = [["at_least"], ["at_most"], ["at_least", "at_most"]][
                rng.choice([0, 0, 1, 1, 2])
            ]
            order, penalty = rng.permutation(4), [None, 1.5, 3][rng.integers(3)]
            limits = dict.fromkeys(sides, limit)
            factors.append(ms.Linear(order, own[order], **limits, penalty=penalty))
        unary = np.where(rng.random((4, 3)) < 0.15, -np.inf, 0.0)
        assert_keeps_scores(ms.Problem(ms.Graph(4), unary, factors=factors))


def test_a_binary_programme_has_rows_in_place_of_edges():
    for seed in range(40):
        rng = np.random.default_rng(seed)
        graph, tables = ms.Graph.chain(5), np.where(rng.random((4, 2, 2)) < 0.25, -np.inf, 1.0)
        factors = [ms.Count(None, 1, at_least=2, at_most=3)]
        assert_keeps_scores(problem := ms.Problem(graph, np.eye(5, 2), tables, factors=factors))
        assert not len(form_of(problem)[0].table)


def test_counts_for_each_label_keep_their_scores():
    """Some are an all-different, and some fall just short of one."""
    kinds = set()
    for seed in range(120):
        rng = np.random.default_rng(seed)
        unary = np.where(rng.random((4, 4)) < 0.15, -np.inf, 0.0)
        factors = [
            ms.Count(rng.permutation(4)[int(rng.random() < 0.1) :], a, at_least=low, at_most=1)
            for a, low in enumerate((rng.random(4) < 0.2).astype(int).tolist())
            if rng.random() < 0.85
        ]
        assert_keeps_scores(problem := ms.Problem(ms.Graph(4), unary, factors=factors))
        kinds |= {(type(f), getattr(f, "except_label", None) is None) for f in form_of(problem)[1]}
    assert kinds == {(Sum, True), (Distinct, True), (Distinct, False)}


@pytest.mark.parametrize("label", [0, 2])
def test_equal_statements_of_a_count_get_one_form(label):
    words = [own for own in product(range(3), repeat=5) if 1 <= own.count(label) <= 3]
    terms = np.tile(np.arange(3) == label, (5, 1))
    statements = [
        [ms.Count(None, label, at_least=1, at_most=3)],
        [ms.Count([4, 2, 0, 1, 3], label, at_most=3), ms.Count(None, label, at_least=1)],
        [ms.Count(None, {0, 1, 2} - {label}, at_least=2, at_most=4), ms.Count(None, 1, at_most=5)],
        [ms.Linear(None, 7 - 4 * terms, at_least=22, at_most=33)],
        [ms.Table(range(5), dict.fromkeys(words, 2.0), default=-np.inf)],
        [counter(label, 1, 3)],
    ]
    count = [[*range(5)], [3] * 5, terms.ravel().tolist(), 1, 3, np.inf, 1]
    for factors in statements:
        assert_keeps_scores(problem := problem_of(factors))
        assert described(form_of(problem)[1]) == [count]


@pytest.mark.parametrize("spare", [None, 1])
def test_counts_and_all_differents_get_one_form(spare):
    counts = [ms.Count(None, a, at_most=1) for a in range(5) if a != spare]
    twice = [ms.AllDifferent(nodes, except_label=spare) for nodes in ([3, 1, 0, 2], None)]
    one, other = (described(form_of(problem_of(own, 4, 5))[1]) for own in (counts, twice))
    assert one == other == [[[0, 1, 2, 3], [5] * 4, np.inf, spare]]


def test_small_factors_and_forbidden_labels_move_into_the_layout():
    factors = [ms.Table([1], [0, 1, 2]), ms.AllDifferent([3, 0]), ms.Count(None, 2, at_most=0)]
    assert_keeps_scores(problem := problem_of(factors))
    layout, left = form_of(problem)
    assert not left
    assert layout.graph.ends.tolist() == [0, 3]
    assert (layout.unary[2::3] == -np.inf).all()


def test_a_packing_gets_one_form_and_its_optimum(monkeypatch):
    monkeypatch.setattr(one_form, "advance", lambda *_: None)
    for seed in range(15):
        rng = np.random.default_rng(seed)
        sets, unary = [sorted(rng.permutation(6)[:3]) for _ in range(3)], rng.random((7, 2))
        sets.append([sets[0][0], 6])
        pairs = sorted({pair for own in sets for pair in combinations(own, 2)})
        counts = [ms.Count(own, 1, at_most=1) for own in sets]
        counted = FactorInstance(Instance([], list(unary), []), counts)
        paired = ms.Problem(ms.Graph(7, pairs), unary, np.diag([0, -np.inf]))
        assert_keeps_scores(counted.problem)
        _, cliques = as_packing(normalised(packed(paired).layout), ())
        assert described(cliques) == described(form_of(counted.problem)[1])
        result = ms.solve(paired)
        assert (result.status, result.score) == (
            "optimal",
            pytest.approx(counted.all_scores().max()),
        )


@pytest.mark.parametrize("arity", [2, 3])
def test_a_large_problem_still_gets_a_certificate_for_its_own_factors(arity):
    rng = np.random.default_rng(0)
    firsts = rng.permutation(100) * (arity - 1)
    factors = [ms.Table(v + np.arange(arity), rng.random([3] * arity)) for v in firsts]
    result = ms.solve(problem := problem_of(factors, 201))
    assert result.phi is not None
    assert ms.verify(problem, result)
