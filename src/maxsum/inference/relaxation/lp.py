"""The LP relaxation, solved exactly by HiGHS."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from maxsum.core.arrays import Floats, Ints, starts_of
from maxsum.core.layout import (
    Layout,
    factor_peaks,
    heaviest_labels,
    n_factors,
    slot_labels,
    unshared,
)
from maxsum.inference.milp.highs import new_highs, run_in_this_thread
from maxsum.inference.relaxation.dual import DualDescent
from maxsum.inference.relaxation.rounding import offer_after_icm, try_near_maxima
from maxsum.inference.runtime.budget import Budget
from maxsum.inference.runtime.run import Run, finish

_ITERATION_WORK = 50_000
# HiGHS heeds no limit while it takes in a model, which lasts about this long for each entry.
_SET_UP_SECONDS = 3e-6
# Huge penalties defeat HiGHS, so costs are capped. That is exact unless the optimum pays a cap.
_CAPS = (1e4, 1e8, 1e15)


class Relaxed(NamedTuple):
    """`mu` lists the nodes' entries and then the edges'. It is `None` short of an optimum."""

    mu: Floats | None
    phi: Floats | None


def solve_lp(run: Run) -> None:
    if run.is_proved:
        return
    # Sweeps give the scale that HiGHS's tolerances need, and something to return at a limit.
    swept = Run(run.given, run.budget)
    finish(DualDescent(swept).descend(least_progress=1e-1))
    if swept.labels is not None:
        run.offer_labels(swept.labels)
    layout, scale = unshared(run.layout), np.inf
    while lp_scale(run) < 1e-3 * scale:
        scale = lp_scale(run)
        mu, phi = relax(layout, run.budget, scale)
        if phi is not None:
            run.offer_phi(phi)
        if mu is not None:
            run.mu = mu
            offer_after_icm(run, heaviest_labels(layout.label_start, mu[: len(layout.unary)]))
        elif run.labels is None:
            _offer_ray(run, layout)
        if not run.is_over:
            try_near_maxima(run)
    if run.budget.stop_reason:
        run.offer_phi(swept.phi)


def lp_scale(run: Run) -> float:
    """What the best labelling loses at an average factor, which huge penalties do not move."""
    if -np.inf < run.value < 0:
        return -run.value / n_factors(run.layout)
    distances = -np.concatenate([run.layout.unary, run.layout.pool])
    distances = distances[(distances > 0) & (distances < np.inf)]
    if not len(distances):
        return 1.0
    return float(distances.min() if run.value == 0 else np.median(distances))


def _offer_ray(run: Run, layout: Layout) -> None:
    """HiGHS's "infeasible" is only a hint, so look for a φ that proves it.

    If every μ must put some mass on forbidden entries, the φ that shows it lowers the energy
    without end as it is scaled up.
    """
    penalised = layout._replace(
        unary=-np.isinf(layout.unary).astype(float), pool=-np.isinf(layout.pool).astype(float)
    )
    phi = relax(penalised, run.budget, 1.0).phi
    if phi is not None and (slope := factor_peaks(penalised, phi).sum()) < -1e-9:
        run.offer_phi(phi * (run.big_m / -slope))


def relax(layout: Layout, budget: Budget, scale: float) -> Relaxed:
    """Solve the relaxation of an unshared layout, raising the cap on costs if that is needed."""
    scores = np.concatenate([layout.unary, layout.pool])
    phi = None
    for cap in _CAPS:
        if budget.seconds_left < _SET_UP_SECONDS * len(scores):
            budget.halt("time_limit")
        if budget.stop_reason:
            break
        is_capped = (scores < -cap * scale) & (scores > -np.inf)
        mu, dual = _solve(layout, np.where(is_capped, -cap, scores / scale), budget)
        phi = phi if dual is None else scale * dual
        if mu is None or not (mu[is_capped] > 1e-12).any():
            return Relaxed(mu, phi)
    return Relaxed(None, phi)


def _solve(layout: Layout, scores: Floats, budget: Budget) -> Relaxed:
    """Maximise ⟨μ, scores⟩ over the local polytope.

    There is a row for each slot, Σ_b μ_uv(a, b) − μ_u(a) = 0, whose multiplier is φ_uv(a), and
    then a row for each node, Σ_a μ_v(a) = 1.
    """
    n, n_slots = len(layout.graph.order), int(layout.slot_start[-1])
    if n == 0:
        return Relaxed(np.empty(0), np.empty(0))
    import highspy

    allowed = scores > -np.inf
    model = highspy.HighsLp()
    model.num_col_, model.num_row_ = len(scores), n_slots + n
    model.col_cost_ = np.where(allowed, -scores, 0.0)
    model.col_lower_ = np.zeros(len(scores))
    model.col_upper_ = np.where(allowed, np.inf, 0.0)
    model.row_lower_ = model.row_upper_ = np.repeat([0.0, 1.0], [n_slots, n])
    model.a_matrix_.start_, model.a_matrix_.index_, model.a_matrix_.value_ = _columns(layout)

    options = {
        "solver": "simplex",
        "primal_feasibility_tolerance": 1e-9,
        "dual_feasibility_tolerance": 1e-10,
        "time_limit": max(budget.seconds_left, 0.0),
        "simplex_iteration_limit": int(np.clip(budget.work_left / _ITERATION_WORK, 0, 2e9)) + 1,
    }
    highs = new_highs(model, options)
    _run_interruptibly(highs)
    budget.spent += _ITERATION_WORK * max(highs.getInfo().simplex_iteration_count, 0)
    solution = highs.getSolution()
    is_solved = highs.getModelStatus() == highspy.HighsModelStatus.kOptimal
    return Relaxed(
        mu=np.clip(solution.col_value, 0.0, 1.0) + 0.0 if is_solved else None,
        phi=np.array(solution.row_dual[:n_slots]) if solution.dual_valid else None,
    )


def _columns(layout: Layout) -> tuple[Ints, Ints, Floats]:
    """The constraint matrix in compressed columns."""
    n_slots, n_labels = layout.slot_start[-1], len(layout.unary)
    node = np.repeat(np.arange(len(layout.graph.order)), np.diff(layout.label_start))
    edge = np.repeat(np.arange(len(layout.table)), np.diff(layout.table_start))
    entry = np.arange(len(layout.pool))
    a, b = np.divmod(entry - layout.table_start[edge], np.diff(layout.slot_start)[2 * edge + 1])
    rows = [np.arange(n_slots), n_slots + node]
    rows += [layout.slot_start[2 * edge] + a, layout.slot_start[2 * edge + 1] + b]
    columns = np.concatenate([slot_labels(layout), np.arange(n_labels), *[n_labels + entry] * 2])
    order = np.argsort(columns, kind="stable")
    values = np.where(order < n_slots, -1.0, 1.0)
    return starts_of(np.bincount(columns)), np.concatenate(rows)[order], values


def _run_interruptibly(highs: Any) -> None:
    """Python sees Ctrl-C only while it runs, so HiGHS gets a thread of its own."""
    highs.HandleUserInterrupt = True
    with ThreadPoolExecutor(1) as pool:
        try:
            pool.submit(run_in_this_thread, highs).result()
        except KeyboardInterrupt:
            highs.cancelSolve()
            raise
