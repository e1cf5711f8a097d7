"""Models that a user might write, and three equal ways of stating each."""

from itertools import combinations, product
from typing import NamedTuple

import numpy as np

import maxsum as ms


class Count(NamedTuple):
    nodes: list
    label: int
    low: int
    high: int


class Weighed(NamedTuple):
    nodes: list
    terms: np.ndarray  # (nodes, labels)
    low: int
    high: int


class Differ(NamedTuple):
    nodes: list
    labels: range  # those that may not repeat: all, or all but the last


class Model(NamedTuple):
    unary: np.ndarray
    tables: dict  # for pairs of nodes, the lower first
    rules: list


def random_pairs(rng, n, degree):
    pairs = np.sort(rng.integers(n, size=(n * degree // 2, 2)), axis=1).tolist()
    return sorted({(u, v) for u, v in pairs if u != v})


def matching(rng, n=None, n_candidates=None, may_skip=True):
    """Noisy points and their copies. Neighbours are rewarded for keeping their distance."""
    n = n or int(rng.integers(20, 50))
    points = rng.random((n, 2)) * np.sqrt(n)
    copies = points + rng.normal(0, 0.25, (n, 2))
    far, far_copies = (np.linalg.norm(own[:, None] - own, axis=2) for own in (points, copies))
    unary = np.full((n, n + may_skip), -np.inf)
    unary[:, n:], order = 0, rng.permutation(n)
    for v in range(n):
        own = np.append(v, rng.choice(n, n_candidates or 12, replace=False))
        unary[v, order[own]] = rng.random(len(own)) / 2
    back, tables = np.argsort(order), {}
    far_copies = far_copies[np.ix_(back, back)]
    near = {(min(u, v), max(u, v)) for u in range(n) for v in np.argsort(far[u])[1:5]}
    for u, v in near:
        tables[u, v] = np.zeros((n + may_skip,) * 2)
        tables[u, v][:n, :n] = np.maximum(1 - abs(far_copies - far[u, v]), 0)
    return Model(unary, dict(sorted(tables.items())), [Differ([*range(n)], range(n))])


def assignment(rng):
    """Jobs for different people, within two budgets."""
    n = int(rng.integers(15, 45))
    nodes, rules = [*range(n)], [Differ([*range(n)], range(n))]
    rules += [Weighed(nodes, rng.integers(1, 30, (n, n)), 0, 11 * n) for _ in range(2)]
    return Model(rng.integers(1, 100, (n, n)) * 1.0, {}, rules)


def machines(rng):
    """The generalised assignment problem, in which the valuable jobs are the heavy ones."""
    n, k = int(rng.integers(30, 100)), int(rng.integers(3, 8))
    sizes = rng.integers(5, 26, (n, k))
    limits = (0.8 * sizes.sum(axis=0) / k).astype(int)
    rules = [Weighed([*range(n)], sizes * (np.arange(k) == a), 0, limits[a]) for a in range(k)]
    return Model(1.0 * sizes + rng.integers(0, 20, (n, k)), {}, rules)


def grid(rng):
    """A smooth segmentation whose regions have given areas."""
    side, k = int(rng.integers(8, 20)), int(rng.integers(2, 4))
    n, edges = side**2, ms.Graph.grid(side, side).edges.tolist()
    areas = (rng.dirichlet([8] * k) * n).astype(int)
    rules = [Count([*range(n)], a, areas[a], areas[a] + 2 * (k - 2)) for a in range(1, k)]
    tables = {(u, v): np.eye(k) * rng.uniform(0.3, 1) for u, v in edges}
    return Model(rng.normal(size=(n, k)), tables, rules)


def subgraph(rng):
    """The heaviest subgraph of a given size."""
    n = int(rng.integers(40, 200))
    tables = {own: np.diag([0, 1.0 * rng.integers(1, 10)]) for own in random_pairs(rng, n, 8)}
    size = int(n * rng.uniform(0.15, 0.4))
    return Model(rng.integers(0, 5, (n, 2)) * [0, 1.0], tables, [Count([*range(n)], 1, 0, size)])


def packing(rng):
    """Bids for sets of goods, each of which is sold once."""
    n = int(rng.integers(60, 300))
    wants = rng.random((n // 2, n)) < rng.uniform(3, 5) / (n // 2)
    rules = [Count(np.flatnonzero(own).tolist(), 1, 0, 1) for own in wants if own.sum() > 1]
    prices = np.round((1 + wants.sum(axis=0)) * rng.uniform(8, 12, n))
    return Model(prices[:, None] * [0, 1], {}, rules)


def colouring(rng):
    """Neighbours differ, and each colour has only so many places."""
    n, k = int(rng.integers(30, 120)), int(rng.integers(4, 7))
    rules = [Differ([*own], range(k)) for own in random_pairs(rng, n, k)]
    rules += [Count([*range(n)], a, 0, n // k + 2) for a in range(k)]
    return Model(1.0 * rng.integers(0, 20, (n, k)) + 3 * np.arange(k), {}, rules)


def windows(rng):
    """A sequence in which each label is limited in every window, and one overall."""
    n, k = int(rng.integers(30, 150)), 3
    rules = [Count([*range(n)], 2, n // 5, n // 4)]
    for label, width, low, high in (0, 4, 1, 2), (1, 6, 0, 3), (2, 3, 0, 1):
        rules += [Count([*range(v, v + width)], label, low, high) for v in range(n - width + 1)]
    table = rng.random((k, k)) * 3
    return Model(rng.random((n, k)) * 10, {(v, v + 1): table for v in range(n - 1)}, rules)


def knapsacks(rng):
    """Several budgets, some items that exclude each other, and some that gain from each other."""
    n, m = int(rng.integers(30, 150)), int(rng.integers(1, 6))
    sizes = rng.integers(1, 60, (m, n))
    rules = [Weighed([*range(n)], own[:, None] * [0, 1], 0, own.sum() // 3) for own in sizes]
    rules += [Count(rng.choice(n, 3, replace=False).tolist(), 1, 0, 1) for _ in range(n // 8)]
    tables = {own: np.diag([0, 1.0 * rng.integers(20)]) for own in random_pairs(rng, n, 2)}
    return Model(
        (sizes.mean(axis=0) // 1 + rng.integers(0, 20, n))[:, None] * [0, 1], tables, rules
    )


def teams(rng):
    """Teams of one size, with friends together and a few people apart."""
    k, size = int(rng.integers(3, 8)), int(rng.integers(6, 14))
    n = k * size
    rules = [Count([*range(n)], a, size, size) for a in range(k)]
    rules += [Differ(rng.choice(n, 3, replace=False).tolist(), range(k)) for _ in range(k)]
    tables = {own: np.eye(k) * rng.integers(1, 10) for own in random_pairs(rng, n, 6)}
    return Model(1.0 * rng.integers(0, 4, (n, k)), tables, rules)


FAMILIES = (
    matching,
    assignment,
    machines,
    grid,
    subgraph,
    packing,
    colouring,
    windows,
    knapsacks,
    teams,
)


def _problem(unary, tables, factors):
    graph = ms.Graph(len(unary), [*tables])
    return ms.Problem(graph, unary, [*tables.values()] or None, factors=factors)


def _counts(rule):
    return [Count(rule.nodes, a, 0, 1) for a in rule.labels] if type(rule) is Differ else [rule]


def _plain(rule, k):
    if type(rule) is Differ:
        spare = {} if len(rule.labels) == k else {"except_label": k - 1}
        return ms.AllDifferent(rule.nodes, **spare)
    kind = ms.Count if type(rule) is Count else ms.Linear
    return kind(rule.nodes, rule[1], at_least=int(rule.low), at_most=int(rule.high))


def plain(model, rng):
    """Each rule as the factor that is made for it."""
    k = model.unary.shape[1]
    return _problem(model.unary, model.tables, [_plain(rule, k) for rule in model.rules])


def linear(model, rng):
    """Each limit as a `Linear` of its own, scaled, shifted and shuffled, and edges as tables."""
    k, factors = model.unary.shape[1], [ms.Table(*own) for own in model.tables.items()]
    for rule in (own for each in model.rules for own in _counts(each)):
        n = len(rule.nodes)
        terms = np.tile(np.arange(k) == rule.label, (n, 1)) if type(rule) is Count else rule.terms
        for limit, side in (rule.low, 1), (rule.high, -1):
            scale, shifts = int(rng.choice([-3, -1, 1, 2])), rng.integers(-2, 3, (n, 1))
            name, order = "at_least" if side * scale > 0 else "at_most", rng.permutation(n)
            limits = {name: int(scale * limit + shifts.sum())}
            nodes = np.array(rule.nodes)[order]
            factors.append(ms.Linear(nodes, (scale * terms + shifts)[order], **limits))
    return _problem(model.unary, {}, [factors[i] for i in rng.permutation(len(factors))])


def spelt_out(model, rng):
    """At most one as forbidden pairs, a short count as a table, and a long one as an automaton."""
    k, factors = model.unary.shape[1], []
    tables = {pair: table.copy() for pair, table in model.tables.items()}
    for rule in model.rules:
        if type(rule) is Differ or (type(rule) is Count and (rule.low, rule.high) == (0, 1)):
            labels = [*rule.labels] if type(rule) is Differ else rule.label
            for pair in combinations(sorted(rule.nodes), 2):
                tables.setdefault(pair, np.zeros((k, k)))[labels, labels] = -np.inf
        elif type(rule) is Weighed:
            factors.append(_plain(rule, k))
        elif len(rule.nodes) <= 6:
            words = product(range(k), repeat=len(rule.nodes))
            allowed = {own: 0.0 for own in words if rule.low <= own.count(rule.label) <= rule.high}
            factors.append(ms.Table(rule.nodes, allowed, default=-np.inf))
        else:
            moves = {(c, a): c + (a == rule.label) for c in range(rule.high + 1) for a in range(k)}
            del moves[rule.high, rule.label]
            factors.append(ms.Automaton(rule.nodes, moves, accept=range(rule.low, rule.high + 1)))
    return _problem(model.unary, tables, factors)


FORMS = plain, linear, spelt_out
