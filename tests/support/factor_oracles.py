"""Seeded random problems with factors, scored from the factors' documented definitions."""

import itertools
import math
from collections import Counter
from typing import NamedTuple

import numpy as np
from support.oracles import Instance, random_edges

import maxsum as ms


def _paid(units, penalty):
    if units == math.inf or (units and penalty is None):
        return -math.inf
    return -units * penalty if units else 0.0


def _outside(total, factor):
    low = -math.inf if factor.at_least is None else factor.at_least
    high = math.inf if factor.at_most is None else factor.at_most
    return max(low - total, total - high, 0)


def _accepts(automaton, word):
    state = automaton.start
    for label in word:
        if (state, label) not in automaton.transitions:
            return False
        state = automaton.transitions[state, label]
    return automaton.accept is None or state in automaton.accept


def factor_table(factor, counts):
    """The score of every tuple."""
    shape = [counts[v] for v in factor.nodes]
    tuples = list(itertools.product(*map(range, shape)))
    if isinstance(factor, ms.Table):
        if not isinstance(factor.scores, dict):
            return factor.scores
        return np.reshape([factor.scores.get(own, factor.default) for own in tuples], shape)
    if isinstance(factor, ms.AllDifferent):
        uses = (Counter(a for a in own if a != factor.except_label) for own in tuples)
        units = [sum(times - 1 for times in own.values()) for own in uses]
    elif isinstance(factor, ms.Count):
        units = [_outside(own.count(factor.label), factor) for own in tuples]
    elif isinstance(factor, ms.Linear):
        units = [_outside(sum(map(list.__getitem__, factor.terms, own)), factor) for own in tuples]
    else:
        words = np.array([own for own in tuples if _accepts(factor, own)]).reshape(-1, len(shape))
        units = [min((words != own).sum(axis=1), default=math.inf) for own in tuples]
    return np.reshape([_paid(each, factor.penalty) for each in units], shape)


class FactorInstance(NamedTuple):
    pairwise: Instance
    factors: list

    @property
    def problem(self):
        edges, unary, tables = self.pairwise
        return ms.Problem(ms.Graph(len(unary), edges), unary, tables, factors=self.factors)

    def all_scores(self):
        counts = [len(row) for row in self.pairwise.unary]
        grid, scores = np.indices(counts, sparse=True), self.pairwise.all_scores()
        for factor in self.factors:
            scores = scores + factor_table(factor, counts)[tuple(grid[v] for v in factor.nodes)]
        return scores


def random_factor(rng, counts, draw):
    nodes = rng.permutation(len(counts))[: rng.integers(1, min(len(counts), 5) + 1)].tolist()
    shape, kind = [counts[v] for v in nodes], rng.integers(6)
    penalty = None if rng.random() < 0.5 else abs(float(draw()))

    def scores(*size):
        return np.where(rng.random(size) < 0.15, -np.inf, draw(*size))

    if kind == 0:
        return ms.Table(nodes, scores(*shape))
    if kind == 1:
        listed = {(*rng.integers(shape).tolist(),): scores() for _ in range(rng.integers(9))}
        return ms.Table(nodes, listed, default=float(scores()))
    if kind == 2:
        n, (side,) = max(shape) + rng.integers(2), rng.spawn(1)
        if side.random() < 0.5:
            return ms.AllDifferent(nodes[:n], penalty=penalty)
        return ms.AllDifferent(nodes, except_label=int(side.integers(max(shape))), penalty=penalty)
    if kind == 3:
        low, high = sorted(rng.integers(len(nodes) + 1, size=2).tolist())
        limits = {"at_least": low * (rng.random() < 0.6), "at_most": [high, None][rng.integers(2)]}
        return ms.Count(nodes, rng.integers(max(shape)), **limits, penalty=penalty)
    if kind == 4:
        terms = [rng.integers(-4, 7, count).tolist() for count in shape]
        low, high = sorted(sum(map(rng.choice, terms)) + rng.integers(-1, 2) for _ in range(2))
        low, high = [(low, high), (None, high), (low, None), (low, low)][rng.integers(4)]
        return ms.Linear(nodes, terms, at_least=low, at_most=high, penalty=penalty)
    pairs = [pair for pair in itertools.product("abc", range(max(shape))) if rng.random() < 0.75]
    transitions = {pair: "abc"[rng.integers(3)] for pair in [("a", 0), *pairs]}
    accept = None if rng.random() < 0.3 else list(transitions.values())[: rng.integers(1, 3)]
    return ms.Automaton(nodes, transitions, start="a", accept=accept, penalty=penalty)


def random_factor_instance(seed, has_costs=False):
    """With `has_costs`, all scores are whole and none is above 0."""
    rng = np.random.default_rng(seed)
    is_whole, scale = rng.random() < 0.5, 10.0 ** rng.choice([0, 0, 0, -6, 6])
    counts = rng.integers(1 if rng.random() < 0.2 else 2, 5, rng.integers(1, 7)).tolist()

    def draw(*size):
        if has_costs:
            return 0.0 - rng.integers(6, size=size)
        return scale * (rng.integers(-3, 4, size) if is_whole else rng.normal(size=size))

    edges = [pair for pair in random_edges(rng, len(counts), "any") if rng.random() < 0.6]
    unary = [np.where(rng.random(count) < 0.04, -np.inf, draw(count)) for count in counts]
    pairwise = Instance(edges, unary, [draw(counts[u], counts[v]) for u, v in edges])
    return FactorInstance(
        pairwise, [random_factor(rng, counts, draw) for _ in range(rng.integers(1, 5))]
    )


def check_against(scores, result):
    """Fail if the result says anything false about a problem with these scores."""
    best = scores.max()
    noise = 1e-9 * np.abs(scores[scores > -np.inf]).max(initial=0) + 1e-14
    assert result.bound >= best - noise, "bound below the optimum"
    assert result.status != "infeasible" or best == -np.inf, "false infeasible"
    if result.labels is not None:
        assert abs(scores[tuple(result.labels)] - result.score) <= noise, "wrong score"
        assert result.status != "optimal" or result.score >= best - noise, "false optimal"
