"""The k best labellings, and max-marginals: the best score with each label forced."""

import heapq
import itertools
from collections.abc import Callable

import numpy as np

from maxsum.core.arrays import Floats, Ints
from maxsum.core.layout import zero_phi
from maxsum.core.problem import Problem, as_problem, packed
from maxsum.core.result import Result
from maxsum.inference.messages.trws import sweep_buffers_for, trws_sweep

Solver = Callable[[Problem], Result]


def best_labellings(
    problem: Problem, count: int, solve: Solver, of_states: Ints | None = None
) -> list[tuple[Ints, float]]:
    """Up to `count` distinct labellings with their scores, best first, by Lawler's method.

    The labellings other than y split into n parts: those that first differ from y at node v.
    Each part is a problem with some labels forbidden, so each labelling costs up to n solves.
    Given the class of each label, `of_states`, they are of classes, scored by their best states.
    """
    starts, order = packed(problem).layout.label_start, itertools.count()
    parts: list[tuple[float, int, Ints, Floats]] = []

    def add_part(unary: Floats) -> None:
        result = solve(as_problem(packed(problem).with_unary(unary)))
        if result.labels is not None:
            heapq.heappush(parts, (-result.score, next(order), result.labels, unary))

    add_part(packed(problem).layout.unary)
    found: list[tuple[Ints, float]] = []
    while parts:
        loss, _, labels, unary = heapq.heappop(parts)
        found.append((labels if of_states is None else of_states[labels], 0.0 - loss))
        if len(found) == count:
            break
        agreeing = unary.copy()
        for v, label in enumerate(labels):
            own = agreeing[starts[v] : starts[v + 1]]
            classes = np.arange(len(own)) if of_states is None else of_states
            is_same = classes == classes[label]
            if (own[~is_same] > -np.inf).any():
                differing = agreeing.copy()
                differing[starts[v] : starts[v + 1]][is_same] = -np.inf
                add_part(differing)
                # Only the best few parts can still matter, and each holds a copy of the scores.
                parts[:] = heapq.nsmallest(count - len(found), parts)
            own[~is_same] = -np.inf
    # A solve that a limit ends can be beaten by one of its own parts.
    return sorted(found, key=lambda item: -item[1])


def max_marginals(problem: Problem, solve: Solver) -> Floats:
    """For each label of each node, the best score of a labelling that has it.

    All nodes have the same number of labels, and the problem is arc-consistent. A forest takes
    two sweeps, and any other graph a solve for each label.
    """
    layout, best = packed(problem).layout, solve(problem)
    scores = np.full(problem.unary.shape, -np.inf)
    if best.labels is None or not scores.size:
        return scores
    if layout.graph.is_forest and not packed(problem).factors:
        phi, work = zero_phi(layout), sweep_buffers_for(layout)._replace(pushes_all=True)
        for forward in (True, False):
            trws_sweep(layout, phi, forward, work)
        rise = work.rise.reshape(scores.shape)
        return rise - rise.max(axis=1, keepdims=True) + best.score
    scores[np.arange(len(scores)), best.labels] = best.score
    for v, a in np.argwhere((scores == -np.inf) & (problem.unary > -np.inf)):
        scores[v, a] = solve(problem.condition({v: a})).score
    return scores
