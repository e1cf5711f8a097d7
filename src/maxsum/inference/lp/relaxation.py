"""The LP relaxation, solved exactly by HiGHS."""

from typing import NamedTuple

import numpy as np

from maxsum.core.arrays import Floats
from maxsum.core.layout import Layout, factor_peaks, heaviest_labels, n_factors, unshared
from maxsum.inference.lp.highs import Simplex
from maxsum.inference.lp.polytope import local_polytope
from maxsum.inference.relaxation.dual import DualDescent
from maxsum.inference.relaxation.rounding import offer_after_icm, try_near_maxima
from maxsum.inference.runtime.budget import Budget
from maxsum.inference.runtime.run import Run, finish

_ITERATION_WORK = 50_000
# HiGHS heeds no limit while it takes in a model, which lasts about this long for each entry.
_SET_UP_SECONDS = 3e-6
# Huge penalties defeat HiGHS, so costs are capped. That is exact unless the optimum pays a cap.
_CAPS = (1e4, 1e8, 1e15)
_OPTIONS = {
    "solver": "simplex",
    "primal_feasibility_tolerance": 1e-9,
    "dual_feasibility_tolerance": 1e-10,
}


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
    """Maximise ⟨μ, scores⟩ over the local polytope."""
    if not len(scores):
        return Relaxed(np.empty(0), np.empty(0))
    unary, pool = np.split(scores, [len(layout.unary)])
    program = local_polytope(layout._replace(unary=unary, pool=pool))
    # The rows already keep μ below 1. Bounds that did so too would take a share of the multipliers.
    model = program.matrix(1.0)._replace(most=np.where(scores > -np.inf, np.inf, 0.0))
    simplex = Simplex(model, _OPTIONS | {"time_limit": max(budget.seconds_left, 0.0)})
    most_iterations = int(np.clip(budget.work_left / _ITERATION_WORK, 0, 2e9)) + 1
    budget.spent += _ITERATION_WORK * simplex.iterate(most_iterations, is_long=True)
    mu, dual = simplex.solution()
    return Relaxed(
        mu=np.clip(mu, 0.0, 1.0) + 0.0 if simplex.status == "kOptimal" else None,
        phi=None if dual is None else dual[program.slot_rows],
    )
