"""Problems whose nodes have their own named candidates, against brute force over the names."""

import itertools
import math
import pickle

import numpy as np
from support.oracles import BruteForce, Instance, assert_verdict, random_edges

import maxsum as ms
from maxsum.core.inputs import terms
from maxsum.core.problem import packed
from maxsum.inference.fields import renumbering

NUMBERS, WORDS = [3, 0, 1, 7, 2, -4, 40], ["a", "b", "c", "d", "e"]


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def draw_lists(rng, n, pool, most=4):
    def one():
        return [pool[i] for i in rng.permutation(len(pool))[: rng.integers(1, most + 1)]]

    return [one()] * n if rng.random() < 0.15 else [one() for _ in range(n)]


def penalty_table(term, weight, first, second):
    """From the documented formulas."""

    def score(a, b):
        if a == b:
            return 0.0
        if isinstance(term, ms.Potts):
            return -weight
        power = 2 if isinstance(term, ms.TruncatedQuadratic) else 1
        return -weight * min(abs(a - b) ** power, term.limit)

    return np.array([[score(a, b) for b in second] for a in first])


def check_names(seed, roughener, overridden, tally):
    check_penalty(np.random.default_rng([seed, 0]), roughener, overridden, tally)
    check_factors(np.random.default_rng([seed, 1]), tally)


def check_penalty(rng, roughener, overridden, tally):
    n, shape, is_lean = rng.integers(2, 8), pick(rng, "any", "any", "forest"), rng.random() < 0.7
    edges = random_edges(rng, n, shape) or [(0, 1)]
    edges += [edges[0][::-1]] * (rng.random() < 0.2)
    change, digits = roughener(rng), pick(rng, 0, 9)
    kind = pick(rng, ms.Potts, ms.Potts, ms.TruncatedLinear, ms.TruncatedQuadratic)
    pool = pick(rng, NUMBERS, NUMBERS[:4], WORDS if kind is ms.Potts else [0.5, 2, -1.25, 3])
    lists = draw_lists(rng, n, pool)
    unary = [2 * rng.normal(size=len(own)).round(digits) for own in lists]
    unary = [
        change(row) for row in [np.where(rng.random(len(q)) < 0.05, -np.inf, q) for q in unary]
    ]
    weights = change.scale * rng.normal(size=len(edges)).round(digits)
    if is_lean:
        weights = np.abs(weights)
    else:
        weights[rng.random(len(edges)) < 0.15] = np.inf
    term = kind(weights) if kind is ms.Potts else kind(weights, pick(rng, 0.5, 3, math.inf))
    # A pair that is listed twice has its weights added before they are multiplied.
    totals = {}
    for edge, weight in zip(edges, weights, strict=True):
        totals[frozenset(edge)] = totals.get(frozenset(edge), 0.0) + weight
    pairs = [tuple(pair) for pair in totals]
    tables = [penalty_table(term, totals[frozenset((u, v))], lists[u], lists[v]) for u, v in pairs]
    truth = BruteForce(Instance(pairs, unary, tables))
    with overridden([(terms, "_LEAST_FIELD_LABELS", 0)] if is_lean else []):
        problem = ms.Problem(ms.Graph(n, edges), unary, term, label_names=lists)
    method = pick(rng, "auto", "auto", "search", "expansion", "dual", "lp")
    options = {"work_limit": 10 ** rng.uniform(4, 6.5)} if rng.random() < 0.3 else {}
    with overridden([(renumbering, "_LEAST_GAIN", pick(rng, 0, 4))]):
        result = ms.solve(problem, method, callback=truth.check, **options)
    truth.check(result)
    assert_verdict(problem, result)
    if method in ("auto", "search") and not options and not truth.may_stay_open:
        assert result.status in ("optimal", "infeasible"), "no proof"
    tally["names", "lean" if packed(problem).lean else "tabled", result.status] += 1


def draw_factor(rng, nodes, lists, pool):
    """A factor, and the units by which a word of its nodes' names breaks it, or else its score."""
    penalty, kind = pick(rng, None, None, 1.5), rng.integers(4)
    if kind == 0:
        spared = pick(rng, None, pick(rng, *pool))

        def repeats(word):
            kept = [name for name in word if name != spared]
            return len(kept) - len(set(kept))

        return ms.AllDifferent(nodes, except_label=spared, penalty=penalty), repeats
    if kind == 1:
        counted, low = {pick(rng, *pool), pick(rng, *pool)}, int(rng.integers(2))

        def excess(word):
            count = sum(name in counted for name in word)
            return max(low - count, count - 1, 0)

        return ms.Count(nodes, counted, at_least=low, at_most=1, penalty=penalty), excess
    if kind == 2:
        moves = {(s, a): int(rng.integers(2)) for s in (0, 1) for a in pool if rng.random() < 0.7}
        moves[0, pool[0]] = 1

        def is_accepted(word):
            state = 0
            for name in word:
                state = moves.get((state, name))
            return state == 1

        words = [*filter(is_accepted, itertools.product(*lists))]

        def changes(word):
            return min((sum(map(lambda a, b: a != b, word, w)) for w in words), default=math.inf)

        return ms.Automaton(nodes, moves, accept=[1], penalty=penalty), changes
    listed = {tuple(pick(rng, *own, pool[0]) for own in lists): rng.normal() for _ in range(5)}
    default = pick(rng, 0.0, -math.inf)
    return ms.Table(nodes, listed, default=default), lambda word: listed.get(word, default)


def factor_score(factor, measure, word):
    if isinstance(factor, ms.Table):
        return measure(word)
    units = measure(word)
    return -units * (factor.penalty or math.inf) if units else 0.0


def check_factors(rng, tally):
    n = int(rng.integers(2, 5))
    lists = draw_lists(rng, n, pick(rng, NUMBERS[:4], WORDS[:4]), 3)
    pool = list(dict.fromkeys(itertools.chain(*lists)))
    node_names = pick(rng, None, WORDS[:n], NUMBERS[:n])
    called = node_names or range(n)
    scopes = [rng.permutation(n)[: rng.integers(1, n + 1)] for _ in range(rng.integers(1, 4))]
    drawn = [
        draw_factor(rng, [called[v] for v in scope], [lists[v] for v in scope], pool)
        for scope in scopes
    ]
    unary, graph = [rng.normal(size=len(own)) for own in lists], ms.Graph.chain(n)
    names = {"node_names": node_names, "label_names": lists}
    first = ms.Problem(graph, unary, ms.Potts(0.5), factors=[own for own, _ in drawn], **names)
    problem = ms.Problem(graph, unary, ms.Potts(0.5), factors=first.factors, **names)
    problem = pickle.loads(pickle.dumps(pick(rng, first, problem)))
    assert [*map(type, problem.factors)] == [type(own) for own, _ in drawn]
    scores, allowed_by = {}, []
    for labels in itertools.product(*(range(len(own)) for own in lists)):
        word = [own[a] for own, a in zip(lists, labels, strict=True)]
        parts = [tuple(word[v] for v in scope) for scope in scopes]
        at_factors = [factor_score(*own, part) for own, part in zip(drawn, parts, strict=True)]
        scores[labels] = sum(row[a] for row, a in zip(unary, labels, strict=True)) + sum(at_factors)
        scores[labels] -= 0.5 * sum(a != b for a, b in itertools.pairwise(word))
        allowed_by.append({i for i, score in enumerate(at_factors) if score > -math.inf})
        assert np.isclose(problem.score(labels), scores[labels]), "wrong score"
        broken = dict(problem.violations(labels))
        for stated, (own, measure), part in zip(problem.factors, drawn, parts, strict=True):
            units = measure(part) == -math.inf if isinstance(own, ms.Table) else measure(part)
            assert broken.get(stated, 0) == units, "wrong violation"
    best, result = max(scores.values()), ms.solve(problem)
    assert result.status == ("optimal" if best > -math.inf else "infeasible"), "no proof"
    assert np.isclose(result.score, best), "false optimal"
    assert ms.verify(problem, result).verdict != "rejected"
    if best == -math.inf:
        core = {problem.factors.index(own) for own in ms.conflict(problem)}
        assert not any(core <= kept for kept in allowed_by), "false conflict"
        assert all(any(core - {i} <= kept for kept in allowed_by) for i in core), "not minimal"
    tally["names", "factors", result.status] += 1
