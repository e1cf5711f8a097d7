"""An allowed labelling near a forbidden one."""

from collections.abc import Callable

import numpy as np

from maxsum.core.arrays import Flags, Ints, starts_of
from maxsum.core.factors.bulk import split_bulk
from maxsum.core.layout import chosen_entries
from maxsum.core.packed import PackedProblem
from maxsum.core.problem import Problem, as_problem
from maxsum.core.result import Result
from maxsum.core.system.metering import spend
from maxsum.inference.runtime.budget import Budget

# Each attempt gets this much work, or this share of what is left.
_MOST_WORK, _SHARE = 2e8, 0.2


def repaired(
    problem: PackedProblem, labels: Ints, budget: Budget, solve: Callable[[Problem, Budget], Result]
) -> Ints | None:
    """The best labelling that changes only the nodes of the broken terms, if that is allowed.

    Otherwise their neighbours under hard terms may change too, and so on. It gives up once that
    would free most of the nodes, since the solve proper then does the same.
    """
    n, layout = problem.n_variables, problem.layout
    entries = np.append(chosen_entries(layout, labels), problem.factor_entries(labels))
    nodes, start, may_forbid = _terms(problem)
    is_open, is_free, hops = entries == -np.inf, np.zeros(n, bool), 1

    def touched() -> Flags:
        return np.asarray(np.logical_or.reduceat(is_free[nodes], start[:-1]))

    while not budget.stop_reason:
        before = is_free.sum()
        for _ in range(hops):
            spend(10.0 * len(nodes))
            is_free[nodes[is_open.repeat(np.diff(start))]] = True
            is_open = touched() & may_forbid
        if is_free.sum() == before or (before and 2 * is_free.sum() > n):
            break
        is_allowed = is_free.repeat(problem.n_labels)
        is_allowed[layout.label_start[:-1] + labels] = True
        factors, is_needed = problem.factors, touched()[len(entries) - len(problem.factors) :]
        if split_bulk(factors)[0] is None:
            factors = tuple(factors[i] for i in np.flatnonzero(is_needed).tolist())
        scores = layout._replace(unary=np.where(is_allowed, layout.unary, -np.inf))
        with budget.portion(_MOST_WORK, _SHARE) as own:
            found = solve(as_problem(PackedProblem(problem.graph, scores, factors=factors)), own)
        if found.labels is not None:
            return found.labels
        hops += hops * bool(before)
    return None


def _terms(problem: PackedProblem) -> tuple[Ints, Ints, Flags]:
    """The nodes of each node's, edge's and factor's term; where each term's start; and whether it
    may forbid anything."""
    n, layout, (tables, others) = problem.n_variables, problem.layout, split_bulk(problem.factors)
    forbids = np.minimum.reduceat(layout.pool, layout.table_start[:-1]) == -np.inf
    scope, arity = (tables.scope, tables.arity) if tables else np.empty((2, 0), np.int64)
    nodes = np.concatenate([np.arange(n), layout.graph.ends, scope, *(own.nodes for own in others)])
    sizes = np.repeat([1, 2], [n, len(layout.table)]), arity, [len(own.nodes) for own in others]
    is_hard = [getattr(own, "penalty", np.inf) == np.inf for own in others]
    flags = np.zeros(n), forbids[layout.table], np.ones(len(arity)), is_hard
    return nodes, starts_of(np.concatenate(sizes).astype(np.int64)), np.concatenate(flags) > 0
