"""An allowed labelling for a solve that a limit has stopped before it found one."""

from collections.abc import Iterator

import numpy as np

from maxsum.core.arrays import Floats, Ints, ranges, starts_of
from maxsum.core.factors.assignment import Distinct
from maxsum.core.factors.base import Factor
from maxsum.core.factors.linear import Sum
from maxsum.core.factors.regular import Regular
from maxsum.core.factors.tables import ListedTable
from maxsum.core.layout import heaviest_labels, n_factors
from maxsum.core.packed import PackedProblem
from maxsum.core.problem import as_problem
from maxsum.inference.runtime.budget import Budget

# It comes after the limit, so it gets about a twentieth of a second.
GUESSING_WORK = 5e7
_MOST_CONSTANTS, _MOST_MENDED = 4, 64


def scoring_work(problem: PackedProblem) -> float:
    return 3e4 + 10 * n_factors(problem.layout) + (problem.stacks.work if problem.factors else 0)


def prepare_to_guess(problem: PackedProblem, budget: Budget) -> None:
    """Stack the factors before the deadline, and keep time back if one scoring is slow."""
    if problem.factors and budget.seconds_left < np.inf:
        problem.stacks.extents  # noqa: B018
        budget.keep_back(1e-9 * max(problem.stacks.work - GUESSING_WORK, 0))


def best_guess(problem: PackedProblem) -> tuple[Ints | None, float]:
    """The best of a few plain labellings of the variables, and its score."""
    best, top, scorer = None, -np.inf, as_problem(problem)
    for n_tried, labels in enumerate(_guesses(problem)):
        if n_tried * scoring_work(problem) > GUESSING_WORK * (1 if best is not None else 3):
            break
        if (score := scorer.score(labels)) > top:
            best, top = labels, score
    return best, top


def _guesses(problem: PackedProblem) -> Iterator[Ints]:
    """Each node's best label, one label everywhere, the labels in turn, and then the first of
    these with the factors that it breaks mended one after another."""
    n, starts, unary = problem.n_variables, problem.layout.label_start, problem.layout.unary
    counts, favourites = problem.n_labels[:n], heaviest_labels(starts, unary)[:n].astype(np.int64)
    yield favourites
    constants = (np.full(n, label) for label in range(min(counts.max(initial=0), _MOST_CONSTANTS)))
    for pattern in *constants, np.arange(n):
        labels = pattern % counts
        yield np.where(unary[starts[:n] + labels] > -np.inf, labels, favourites)
    if problem.factors:
        labels, work = favourites.copy(), 2 * GUESSING_WORK
        broken = np.flatnonzero(problem.factor_entries(labels) == -np.inf)
        for factor in [problem.factors[i] for i in broken[:_MOST_MENDED]]:
            if (work := work - _mending_work(factor)) > 0:
                scores = unary[ranges(starts[factor.nodes], factor.counts)]
                labels[factor.nodes] = _mended(factor, labels[factor.nodes], scores)
        yield labels


def _mending_work(factor: Factor) -> float:
    if isinstance(factor, Regular):
        return len(factor.nodes) * (1e4 + 10.0 * len(factor.scores))
    if isinstance(factor, Distinct):
        return 5e3 * len(factor.nodes)
    return 5.0 * factor.tuples.size if isinstance(factor, ListedTable) else 100 * len(factor.nodes)


def _mended(factor: Factor, labels: Ints, unary: Floats) -> Ints:
    """Labels that the factor allows, if a greedy choice by the node scores finds some."""
    starts = starts_of(factor.counts)
    if isinstance(factor, ListedTable) and factor.scores.max(initial=-np.inf) > -np.inf:
        best: Ints = factor.tuples[
            (factor.scores + unary[starts[:-1] + factor.tuples].sum(1)).argmax()
        ]
        return best
    if isinstance(factor, Sum):
        return _within_limits(factor, labels, unary)
    if isinstance(factor, Regular):
        return _accepted(factor, labels, unary)
    if isinstance(factor, Distinct):
        taken, once_taken = np.zeros(factor.counts.max()), np.where(factor.is_limited, -np.inf, 0.0)
        for i, count in enumerate(factor.counts.tolist()):
            labels[i] = (unary[starts[i] : starts[i + 1]] + taken[:count]).argmax()
            taken[labels[i]] = once_taken[labels[i]]
    return labels


def _within_limits(factor: Sum, labels: Ints, unary: Floats) -> Ints:
    """The nodes that lose least by it take their most helpful label, until the sum is in range."""
    firsts = factor.starts[:-1]
    total = factor.terms[firsts + labels].sum()
    sign = 1.0 if total < factor.at_least else -1.0
    others = heaviest_labels(factor.starts, np.where(unary > -np.inf, sign * factor.terms, -np.inf))
    gains = sign * (factor.terms[firsts + others] - factor.terms[firsts + labels])
    useful = np.flatnonzero(gains > 0)
    losses = unary[(firsts + labels)[useful]] - unary[(firsts + others)[useful]]
    order = useful[np.argsort(losses / gains[useful], kind="stable")]
    moved = order[: gains[order].cumsum().searchsorted(factor.distance(total)) + 1]
    labels[moved] = others[moved]
    return labels


def _accepted(factor: Regular, labels: Ints, unary: Floats) -> Ints:
    """Each node takes its best label among those from which the word can still be finished."""
    (source, reads, target), starts = factor.transitions.T, starts_of(factor.counts)
    can_finish, usable = factor.last > -np.inf, []
    for first, count in zip(starts[-2::-1].tolist(), factor.counts[::-1].tolist(), strict=True):
        arcs = np.flatnonzero(can_finish[target] & (reads < count))
        usable.append(arcs := arcs[unary[first + reads[arcs]] > -np.inf])
        can_finish = np.bincount(source[arcs], minlength=len(can_finish)) > 0
    if (can_start := can_finish & (factor.first > -np.inf)).any():
        state = can_start.argmax()
        for i, arcs in enumerate(reversed(usable)):
            leaving = arcs[source[arcs] == state]
            arc = leaving[unary[starts[i] + reads[leaving]].argmax()]
            labels[i], state = reads[arc], target[arc]
    return labels
