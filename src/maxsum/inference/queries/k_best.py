"""The k best labellings, and max-marginals: the best score with each label forced.

Both take one elimination if `work` allows it, and otherwise many solves. A solver may raise
`LimitReached`, which halts `budget` and leaves what has been found.
"""

import heapq
import itertools
from collections.abc import Callable

import numpy as np

from maxsum.core.arrays import Floats, Ints, piece_at
from maxsum.core.evidence import conditioned
from maxsum.core.factors.bulk import split_bulk
from maxsum.core.problem import Problem, as_problem, packed
from maxsum.core.result import Result
from maxsum.core.system.metering import LimitReached, spend
from maxsum.inference.elimination.beliefs import find_beliefs
from maxsum.inference.elimination.blocks import new_bucket
from maxsum.inference.elimination.buckets import fill_tables, new_tree, root_entries
from maxsum.inference.elimination.ordering import MOST_ENTRIES, plan_elimination
from maxsum.inference.elimination.prepared import Infeasible, PreparedProblem
from maxsum.inference.pricing.blocks import needs_trellis
from maxsum.inference.queries.diverse import distant_labellings
from maxsum.inference.queries.nilsson import Eliminated, new_ranking, rank_labellings
from maxsum.inference.runtime.budget import Budget
from maxsum.inference.runtime.guesses import scoring_work

Solver = Callable[[Problem], Result]
_STEPS_PER_CALL, _FIRST_ROOM = 50_000, 100


def best_labellings(
    problem: Problem,
    count: int,
    solve: Solver,
    work: float,
    of_states: Ints | None = None,
    budget: Budget | None = None,
) -> list[tuple[Ints, float]]:
    """Up to `count` distinct labellings with their scores, best first.

    Given the class of each label, `of_states`, they are of classes, scored by their best states.
    """
    budget = budget or Budget(None, None)
    try:
        found = _eliminated(problem, work, budget) if of_states is None else None
    except Infeasible:
        return []
    scored: list[tuple[Ints, float]] = []
    others = split_bulk(packed(problem).factors)[1]
    if (
        found is None
        and of_states is None
        and count < problem.n_variables
        and any(map(needs_trellis, others))
    ):
        # Each solve builds the trellises anew, so one for each labelling beats one for each node.
        with budget.metering():
            scored.extend(distant_labellings(problem, count, 1, lambda own, _: solve(own)))
        return sorted(scored, key=lambda item: -item[1])
    if found is None:
        return _by_solving(problem, count, solve, of_states, budget)
    model, source, _ = found
    n, done, stop = len(model.factors.counts), 0, 0
    ranking, each = new_ranking(0, n), 100 * n + scoring_work(packed(problem))
    with budget.metering():
        while done == stop < count:
            if done == len(ranking.losses):
                # Far fewer may exist than were asked for, so the room grows only as it is needed.
                ranking, done = new_ranking(min(max(8 * done, _FIRST_ROOM), count), n), 0
            stop = min(done + _STEPS_PER_CALL // (n + 1) + 1, len(ranking.losses))
            done = rank_labellings(source, n, done, stop, ranking)
            for labels in model.labels(ranking.labels[len(scored) : done]):
                spend(each if scored else 0.0)
                scored.append((labels, problem.score(labels)))
    return sorted((item for item in scored if item[1] > -np.inf), key=lambda item: -item[1])


def max_marginals(
    problem: Problem, solve: Solver, work: float, budget: Budget | None = None
) -> Floats:
    """For each label of each variable, the best score of a labelling that has it, or NaN if none
    was found or ruled out."""
    budget = budget or Budget(None, None)
    starts = packed(problem).layout.label_start
    scores = np.full(starts[-1], -np.inf)
    try:
        found = _eliminated(problem, work, budget)
    except Infeasible:
        return scores
    if found is not None:
        model, (tree, bucket), best = found
        positions, no_factors = (
            np.arange(len(tree.plan.order)),
            np.zeros_like(tree.factors.scope_start),
        )
        if (beliefs := find_beliefs(tree, positions, bucket, no_factors, budget)) is None:
            raise LimitReached(budget.ending)
        scores = model.nodes(beliefs.nodes, -np.inf) + best
        return np.where(scores > model.cutoff, scores + model.offset, -np.inf)
    if (result := solve(problem)).status == "infeasible":
        return scores
    scores[packed(problem).layout.unary > -np.inf] = np.nan
    if result.labels is None:
        return scores
    scores[starts[:-1] + result.labels] = result.score
    with budget.metering():
        for label in np.flatnonzero(np.isnan(scores)).tolist():
            v = piece_at(starts, label)
            forced = conditioned(packed(problem), np.array([v]), np.array([label - starts[v]]))
            if (result := solve(as_problem(forced))).status != "unknown":
                scores[label] = result.score
    return scores


def _eliminated(
    problem: Problem, work: float, budget: Budget
) -> tuple[PreparedProblem, Eliminated, float] | None:
    """With the best score. A forest always qualifies, though `budget` may stop it."""
    model = PreparedProblem(packed(problem))
    factors, plan = model.factors, plan_elimination(model.factors)
    is_affordable = plan.work.sum() <= work + 200 * len(plan.order) + 2 * factors.sizes.sum()
    if model.left_out or not is_affordable or plan.entries.sum() > MOST_ENTRIES:
        return None
    tree, positions = new_tree(factors, plan, np.arange(len(plan.work)), 0.0)
    if fill_tables(tree, positions, bucket := new_bucket(factors, plan), budget) < len(positions):
        raise LimitReached(budget.ending)
    if (best := float(tree.arena[root_entries(tree, positions)].sum())) == -np.inf:
        raise Infeasible
    return model, Eliminated(tree, bucket), best + factors.constant


def _by_solving(
    problem: Problem, count: int, solve: Solver, of_states: Ints | None, budget: Budget
) -> list[tuple[Ints, float]]:
    """By Lawler's method.

    The labellings other than y split into n parts: those that first differ from y at node v.
    Each part is a problem with some labels forbidden, so each labelling costs up to n solves.
    """
    starts, order = packed(problem).layout.label_start, itertools.count()
    parts: list[tuple[float, int, Ints, Floats]] = []

    def add_part(unary: Floats) -> None:
        result = solve(as_problem(packed(problem).with_unary(unary)))
        if result.labels is not None:
            heapq.heappush(parts, (-result.score, next(order), result.labels, unary))

    def split(labels: Ints, agreeing: Floats) -> None:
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

    add_part(packed(problem).layout.unary)
    found: list[tuple[Ints, float]] = []
    while parts and len(found) < count:
        loss, _, labels, unary = heapq.heappop(parts)
        found.append((labels if of_states is None else of_states[labels], 0.0 - loss))
        if len(found) < count and not budget.is_halted:
            with budget.metering():
                split(labels, unary.copy())
    # A solve that a limit ends can be beaten by one of its own parts.
    return sorted(found, key=lambda item: -item[1])
