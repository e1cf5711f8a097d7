"""Matchings and capacities: the transportation solver and the local search, against brute force."""

from itertools import combinations

import numpy as np
import pytest
from support.factor_oracles import FactorInstance, check_against
from support.oracles import Instance

import maxsum as ms
from maxsum.core.problem import packed
from maxsum.inference.assignment import resources
from maxsum.inference.assignment.joining import join_local_search
from maxsum.inference.factors.run import FactorRun
from maxsum.inference.runtime.budget import Budget
from maxsum.inference.runtime.turns import Turns


def searched(problem):
    """The local search's result, with no other method to cover for it."""
    run = FactorRun(own := packed(problem), Budget(None, 5e6))
    join_local_search(run, own.factors, turns := Turns(run))
    turns.take()
    return run.result(own)


def with_capacities(rng, n_edges=0):
    unary = np.where(rng.random((6, 4)) < 0.25, -np.inf, rng.normal(size=(6, 4)))
    edges = [*map(tuple, rng.permutation([*combinations(range(6), 2)])[:n_edges])]
    tables = np.where(rng.random((n_edges, 4, 4)) < 0.04, -np.inf, rng.normal(size=(n_edges, 4, 4)))
    lows = rng.integers(3, size=rng.integers(2, 5)).tolist()
    factors = [
        ms.Count(range(6), a, at_least=low, at_most=low + int(rng.integers(2)))
        for a, low in enumerate(lows)
    ]
    return FactorInstance(Instance(edges, list(unary), list(tables)), factors)


def test_capacities_alone_are_solved_exactly():
    results = []
    for seed in range(150):
        instance = with_capacities(np.random.default_rng(seed))
        results.append(searched(instance.problem))
        check_against(instance.all_scores(), results[-1])
    assert {own.status for own in results} == {"optimal", "infeasible"}


def test_the_search_is_sound_and_nearly_always_finds_the_optimum():
    n_missed = 0
    for seed in range(60):
        rng = np.random.default_rng(seed)
        instance = with_capacities(rng, 8)
        terms, penalty = rng.integers(5, size=(6, 4)).tolist(), [None, 0.5][seed % 2]
        others = [ms.Linear(range(6), terms, at_most=12, penalty=penalty), ms.AllDifferent([0, 1])]
        instance.factors.extend(others[: seed % 3])
        check_against(scores := instance.all_scores(), result := searched(instance.problem))
        n_missed += result.score < scores.max() - 1e-9
    assert n_missed <= 3


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_forbidden_pairs_give_the_resources(is_shuffled):
    """Labels are positions in lists of candidates, or else equal labels clash, as do two others."""
    rng, n = np.random.default_rng(0), 8
    points = np.array([rng.permutation(n) if is_shuffled else range(n) for _ in range(n)])
    graph = ms.Graph.complete(n)
    tables = [np.where(points[u, :, None] == points[v], -np.inf, 0.0) for u, v in graph.edges]
    if not is_shuffled:
        tables[0][0, 1] = -np.inf
    layout = packed(ms.Problem(graph, np.zeros((n, n)), tables)).layout
    choices = resources.choices_of(layout)
    none, _ = resources.counted_resources(layout, choices, [])
    used = resources.with_conflicts(layout, choices, none).used
    assert ((used[:, None] == used) == (points.ravel()[:, None] == points.ravel())).all()
