"""The soak's problems whose numbers range from 1e-9 to 1e18, judged in exact arithmetic."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
from support.factor_oracles import FactorInstance, factor_table, random_factor
from support.oracles import EPSILON, Instance, assert_verdict, random_edges

import maxsum as ms
from maxsum.core.inputs import terms
from maxsum.inference.factors import one_form, solve

# Every double that is drawn here is a whole number of these.
TICK = Fraction(1, 2**200)
METHODS = (
    "auto",
    "auto",
    "search",
    "search",
    "milp",
    "milp",
    "tree",
    "cut",
    "dual",
    "lp",
    "expansion",
)
PROVING = "auto", "search", "tree", "cut"


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def in_ticks(scores):
    """Python's integers, with 0 for what is forbidden."""
    finite = np.where(np.asarray(scores) > -np.inf, scores, 0.0)
    return np.vectorize(int, [object])(np.ldexp(finite, 200))


class Exact:
    """Every labelling's score, with no rounding."""

    def __init__(self, instance):
        (edges, unary, tables), factors = instance
        counts = [len(row) for row in unary]
        listed = [([v], row, 1.0) for v, row in enumerate(unary)]
        listed += [(edge, table, 1.0) for edge, table in zip(edges, tables, strict=True)]
        for factor in factors:
            if getattr(factor, "penalty", None) is None:
                listed.append((factor.nodes, factor_table(factor, counts), 1.0))
            else:
                units = factor_table(replace(factor, penalty=1.0), counts)
                listed.append((factor.nodes, units, factor.penalty))
        grid, self.is_whole = np.indices(counts, sparse=True), True
        self.scores, self.sizes = np.zeros(counts, object), np.zeros(counts)
        self.n_terms = sum(len(nodes) for nodes, _, _ in listed)
        for nodes, table, weight in listed:
            places = tuple(grid[v] for v in nodes)
            self.scores = self.scores + (in_ticks(table) * in_ticks(weight).item() >> 200)[places]
            is_allowed = table > -np.inf
            top = max(table.max(), 0)
            size = np.where(is_allowed, weight * np.abs(np.nan_to_num(table, neginf=0)), np.inf)
            self.sizes = self.sizes + size[places] + weight * top
            self.is_whole &= bool((table == np.floor(table)).all() and weight % 1 == 0)
        allowed = self.scores[self.sizes < np.inf]
        self.optimum = max(allowed) * TICK if len(allowed) else -np.inf

    def check(self, result, ordinary):
        """Real scores may be out by `ordinary`, and by the rounding of a sum of doubles."""
        assert result.status != "infeasible" or self.optimum == -np.inf, "false infeasible"
        if result.labels is None:
            assert result.status == "infeasible" or result.bound >= self.optimum, "false bound"
            return
        score, size = self.scores[tuple(result.labels)] * TICK, self.sizes[tuple(result.labels)]
        assert size < np.inf, "forbidden labelling"
        error = 0 if self.is_whole and size < 2**53 else 4 * EPSILON * size
        assert abs(Fraction(result.score) - score) <= error, "wrong score"
        allowed = 0 if self.is_whole else ordinary + (self.n_terms + 16) * EPSILON * size
        if result.status == "optimal":
            assert self.optimum - score <= allowed, "false optimal"
        assert self.optimum - Fraction(result.bound) <= allowed * (result.status == "optimal"), (
            "false bound"
        )


class Numbers:
    """Ordinary scores of one scale, and penalties far above it."""

    def __init__(self, rng, family):
        self._rng, self._family, self.is_whole = rng, family, rng.random() < 0.5
        self.scale = (
            1.0 if self.is_whole or family == "sums" else 10.0 ** pick(rng, 0, 0, -9, -4, 3)
        )
        lowest = round(np.log10(self.scale)) + 6
        self._tiers = 10.0 ** rng.integers(lowest, min(lowest + 13, 19), pick(rng, 1, 1, 2))

    def _number(self, low, high):
        number = 10 ** self._rng.uniform(max(low, 0) if self.is_whole else low, high)
        return float(round(number)) if self.is_whole else number

    def ordinary(self, *shape):
        scale = self._number(-9, 18) if self._family == "any scale" else self.scale
        if self.is_whole:
            return scale * self._rng.integers(-9, 10, shape)
        return scale * self._rng.normal(size=shape)

    def penalty(self):
        if self._family == "round":
            return pick(self._rng, *self._tiers) * pick(self._rng, 1, 1, 2, 3)
        if self._family == "sums":
            return pick(self._rng, 1.0, 1.0, 1e3, 1e6, self._number(-9, 9), None)
        return self._number(np.log10(self.scale) + 3, 18)

    def scores(self, *shape, rate=0.4):
        is_penalised = (self._rng.random(shape) < rate) & (self._family != "sums")
        return self.ordinary(*shape) - is_penalised * (self.penalty() or 0)


def large_sum(rng, counts, penalty):
    """Its terms are of any size, or nearly multiples of one number, which misleads HiGHS most."""
    largest = 10 ** int(rng.integers(1, 13))
    shape = len(counts), counts[0]
    drawn = pick(rng, rng.integers(largest, size=shape), largest * rng.integers(3, size=shape))
    drawn += rng.integers(4, size=shape)
    low = int(sum(map(rng.choice, drawn)) + pick(rng, 0, 0, 1, largest // 7))
    high = low + pick(rng, 0, 3, largest // 25, largest)
    low, high = pick(rng, (low, high), (low, None), (None, high))
    return ms.Linear(
        range(len(counts)), drawn.tolist(), at_least=low, at_most=high, penalty=penalty
    )


def draw(rng, method):
    """The instance, its problem, the settings that make it lean, and its numbers."""
    family = pick(
        rng, "round", "round", "uneven", "any scale", *["sums"] * (3 if method == "milp" else 1)
    )
    has_factors = method in ("auto", "search", "milp") and (family == "sums" or rng.random() < 0.5)
    family = "uneven" if family == "sums" and not has_factors else family
    numbers = Numbers(rng, family)
    n, k = pick(rng, (7, 3), (6, 3), (5, 4), (9, 2), (3, 3))
    k = 2 if method == "cut" else k
    edges = random_edges(rng, n, "forest" if method == "tree" else "any")
    edges = edges[: pick(rng, 0, n) if family == "sums" else None]
    unary = [numbers.scores(k) for _ in range(n)]
    tables, factors = [numbers.scores(k, k, rate=0.6) for _ in edges], []
    if edges and not has_factors and (method in ("cut", "expansion") or rng.random() < 0.2):
        weights = np.abs(numbers.scores(len(edges)))
        tables = list(weights[:, None, None] * (np.eye(k) - 1))
        pairwise = ms.Potts(weights)
    else:
        pairwise = tables
    for _ in range(rng.integers(1, 5) if has_factors else 0):
        if family == "sums":
            factors.append(large_sum(rng, [k] * n, numbers.penalty()))
        elif rng.random() < 0.3:
            factors.append(ms.AllDifferent(range(min(k + 1, n)), penalty=numbers.penalty()))
        else:
            factors.append(random_factor(rng, [k] * n, numbers.scores))
            if not isinstance(factors[-1], ms.Table) and rng.random() < 0.8:
                factors[-1] = replace(factors[-1], penalty=numbers.penalty())
    return FactorInstance(Instance(edges, unary, tables), factors), pairwise, family, numbers


def check_scales(seed, overridden, engine_settings, tally):
    rng, method = np.random.default_rng(seed), METHODS[seed % len(METHODS)]
    instance, pairwise, family, numbers = draw(rng, method)
    (edges, unary, _), factors = instance
    with overridden([(terms, "_LEAST_FIELD_LABELS", 0)] * (seed % 2)):
        problem = ms.Problem(ms.Graph(len(unary), edges), unary, pairwise, factors=factors)
    truth, seen = Exact(instance), []
    # A millionth of one ordinary score for each term, however large the penalties are.
    ordinary = 1e-6 * truth.n_terms * numbers.scale
    if family == "any scale":
        spans = sorted(np.ptp(row) for row in unary)
        ordinary = 1e-6 * truth.n_terms * spans[len(spans) // 2]
    limit = 10 ** rng.uniform(4, 7) if rng.random() < 0.15 else None
    settings = pick(rng, [], engine_settings, [(solve, "_HEAD_START", 0)])
    with overridden([*settings, *[(one_form, "_TINY_LABELS", 0)] * (seed % 4 > 0)]):
        result = ms.solve(problem, method, work_limit=limit, callback=pick(rng, None, seen.append))
    together = ms.solve_many([problem] * 2)[:1] if method == "auto" else []
    tally["scales", family, result.status] += 1
    tally["scales", method, result.status] += 1
    for each in [*seen, *together, result]:
        truth.check(each, ordinary)
    for each in [*together, result]:
        assert_verdict(problem, each)
    if result.labels is not None and not limit and method in PROVING and family == "round":
        shortfall = truth.optimum - truth.scores[tuple(result.labels)] * TICK
        tally["scales", "beside round penalties", "short" if shortfall > ordinary else "best"] += 1
    if result.labels is not None and seed % 3 == 0:
        _check_proofs(problem, truth, result, ordinary, tally)


def _check_proofs(problem, truth, result, ordinary, tally):
    """The runner-up is the labelling that a loose checker would most readily take for the best."""
    is_rival = (truth.sizes < np.inf) & (truth.scores < truth.optimum / TICK)
    rivals = sorted(map(tuple, np.argwhere(is_rival)), key=truth.scores.__getitem__)
    for labels in result.labels, *rivals[-1:]:
        score = problem.score(labels)
        claim = replace(result, status="optimal", labels=np.array(labels), score=score, bound=score)
        if ms.verify(problem, claim):
            truth.check(claim, ordinary)
        proved = ms.certify(problem, claim, work_limit=2e7)
        truth.check(proved, ordinary)
        report = ms.verify(problem, proved)
        tally["scales", "certify", report.verdict] += 1
        assert report.verdict == ("proved" if proved.status == "optimal" else "score only"), report
