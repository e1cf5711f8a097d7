"""The front door of sums: marginals, log Z and samples."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from maxsum.core.arrays import Floats, Ints, as_count, split_at, starts_of
from maxsum.core.errors import NoLabellingError
from maxsum.core.factors import check_size
from maxsum.core.kernels.jit import clock
from maxsum.core.problem import Problem, checked, packed
from maxsum.core.result import Marginals, MarkedArray, StopReason
from maxsum.core.system.seeds import Seed, make_rng
from maxsum.inference.elimination.prepared import Infeasible, PreparedProblem
from maxsum.inference.runtime.budget import Budget
from maxsum.inference.solve import check_callback, solve_within
from maxsum.inference.sums.run import Summation
from maxsum.inference.sums.schedule import sum_up

_MOST_EDGE_ENTRIES = 1 << 24


def marginals(
    problem: Problem,
    *,
    time_limit: float | None = None,
    work_limit: float | None = None,
    callback: Callable[[Marginals], bool | None] | None = None,
) -> Marginals:
    """The marginals of p(y) = exp f(y) / Z, and log Z: exact if the limits allow, or with bounds.

    At a limit, or on Ctrl-C, the result holds the best estimate so far and true bounds on log Z.

    Args:
        problem: The scores, as logarithms. For evidence, use `problem.condition`.
        time_limit: In seconds, compiling aside.
        work_limit: In counted units of about a nanosecond, so that the result is repeatable.
            If neither limit is given, it is about ten seconds' worth, or more for a large problem.
        callback: Gets a `Marginals` whenever a bound or the estimate changes, and may return
            `True` to stop.
    """
    check_callback(callback)
    return find_marginals(checked(problem), Budget(time_limit, work_limit), callback)


def find_marginals(
    problem: Problem,
    budget: Budget,
    callback: Callable[[Marginals], bool | None] | None = None,
    largest_table: float = np.inf,
) -> Marginals:
    packed(problem).origin.refuse_projection()
    shapes = _edge_shapes(problem)
    try:
        run = Summation(PreparedProblem(packed(problem)), budget, has_edges=shapes is not None)
    except Infeasible:
        return _result(problem, shapes, None, budget, "proved")

    def watch() -> None:
        if callback and callback(_result(problem, shapes, run, budget, "running")):
            budget.halt("interrupted")

    run.on_progress = watch
    try:
        sum_up(run, partial(solve_within, problem, "auto"), largest_table=largest_table)
    except KeyboardInterrupt:
        budget.halt("interrupted")
    reason = "proved" if run.is_exact else "converged" if run.has_met else budget.stop_reason
    return _result(problem, shapes, run, budget, reason or "converged")


def sample_labellings(
    problem: Problem,
    n: int,
    *,
    random_state: Seed = 0,
    time_limit: float | None = None,
    work_limit: float | None = None,
) -> MarkedArray:
    """Labellings drawn from p(y) = exp f(y) / Z, as an (n, nodes) array with `is_exact`.

    Exact samples are independent. The others come from importance sampling and Gibbs sweeps: they
    are all allowed, but biased and dependent. `NoLabellingError` if none exists, or is found.

    Args:
        problem: The scores, as logarithms.
        n: How many.
        random_state: A seed or a generator, or `None` for fresh samples each time.
        time_limit: As in `marginals`. Drawing exact samples from finished tables is not limited.
        work_limit: As in `marginals`.
    """
    own, n = packed(checked(problem)), as_count(n, "n")
    own.origin.refuse_projection()
    check_size(n * own.n_variables, f"{n:,} samples")
    budget, rng = Budget(time_limit, work_limit), make_rng(random_state)
    try:
        run = Summation(PreparedProblem(own), budget, n_samples=max(n, 1), rng=rng)
    except Infeasible:
        raise NoLabellingError("no allowed labelling exists") from None
    sum_up(run, partial(solve_within, problem, "auto"))
    if run.upper == -np.inf:
        raise NoLabellingError("no allowed labelling exists")
    if run.samples is None:
        raise NoLabellingError("no allowed labelling was found within the limit")
    return MarkedArray._of(run.model.labels(run.samples[:n]), run.is_exact)


def _edge_shapes(problem: Problem) -> Ints | None:
    edges = problem.graph.edges
    shapes = problem.n_labels[edges[edges[:, 1] < problem.n_variables]]
    return shapes if shapes.prod(axis=1).sum() <= _MOST_EDGE_ENTRIES else None


def _result(
    problem: Problem, shapes: Ints | None, run: Summation | None, budget: Budget, reason: StopReason
) -> Marginals:
    counts, edges = problem.n_labels[: problem.n_variables], None
    if run is None or run.upper == -np.inf:
        figures, nodes = [-np.inf] * 3, np.full(counts.sum(), np.nan)
        edges = None if shapes is None else np.full(shapes.prod(axis=1).sum(), np.nan)
    else:
        sums, model, slack = run.estimate, run.model, 0.0 if run.is_exact else run.model.rounding
        figures = [sums.log_partition, run.lower - slack, run.upper + slack]
        figures, nodes = [x + model.offset for x in figures], model.nodes(sums.nodes, 0.0)
        edges = None if shapes is None else model.edges(run.start, sums.edges)
    return Marginals(
        log_partition=float(figures[0]),
        lower=float(figures[1]),
        upper=float(figures[2]),
        is_exact=run is None or run.is_exact,
        stop_reason=reason,
        seconds=clock() - budget.began,
        nodes=per_variable(counts, nodes),
        edges=None if shapes is None or edges is None else _per_edge(counts, shapes, edges),
    )


def per_variable(counts: Ints, flat: Floats) -> Any:
    if counts.min(initial=counts.max(initial=0)) == (k := counts.max(initial=0)):
        return flat.reshape(len(counts), k)
    return split_at(flat, starts_of(counts))


def _per_edge(counts: Ints, shapes: Ints, flat: Floats) -> Any:
    if counts.min(initial=counts.max(initial=0)) == (k := counts.max(initial=0)):
        return flat.reshape(len(shapes), k, k)
    tables = split_at(flat, starts_of(shapes.prod(axis=1)))
    return [table.reshape(shape) for table, shape in zip(tables, shapes.tolist(), strict=True)]
