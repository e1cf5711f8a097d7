"""The LP relaxation, solved exactly by HiGHS."""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import highspy
import numpy as np

from maxsum.core.arrays import Floats, Ints, starts_of
from maxsum.core.layout import Layout, factor_peaks, slot_labels, unshared
from maxsum.inference.budget import Budget
from maxsum.inference.run import Run
from maxsum.inference.thresholds import offer_climbed, try_near_maxima

_ITERATION_WORK = 50_000
_LARGEST_COST = 1e15
# Huge penalties can defeat HiGHS. Capping them changes nothing unless the optimum pays one.
_SAFE_COST = 1e7


class Relaxed(NamedTuple):
    """`mu` lists the nodes' entries and then the edges'. It is `None` short of an optimum."""

    mu: Floats | None
    phi: Floats | None


def solve_lp(run: Run) -> None:
    if run.is_proved:
        return
    layout = unshared(run.layout)
    scale = typical_distance(layout)
    mu, phi = relax(layout, run.budget, scale)
    if mu is None and not run.is_over:
        _offer_ray(run, layout)
    if mu is None and not run.is_over:
        mu, phi = relax(layout, run.budget, scale, _SAFE_COST)
    if phi is not None:
        run.offer_phi(phi)
    if mu is not None:
        nodes, edges = np.split(mu, [len(layout.unary)])
        run.mu = run.problem._per_node(nodes), run.problem._per_edge(edges)
        offer_climbed(run, heaviest_labels(layout, nodes))
    if not run.is_over:
        try_near_maxima(run)


def heaviest_labels(layout: Layout, node_mu: Floats) -> Ints:
    starts = layout.label_start
    heaviest = np.repeat(np.maximum.reduceat(node_mu, starts[:-1]), np.diff(starts))
    places = np.flatnonzero(node_mu == heaviest)
    return places[np.searchsorted(places, starts[:-1])] - starts[:-1]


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
        run.offer_phi(phi * (run.barrier / -slope))


def typical_distance(layout: Layout) -> float:
    """A scale for a levelled layout's scores that huge penalties do not move."""
    distances = np.unique(-np.concatenate([layout.unary, layout.pool]))
    distances = distances[(distances > 0) & (distances < np.inf)]
    return float(distances[len(distances) // 4]) if len(distances) else 1.0


def relax(layout: Layout, budget: Budget, scale: float, cap: float = _LARGEST_COST) -> Relaxed:
    """Maximise ⟨μ, scores⟩ over the local polytope of an unshared layout, in units of `scale`.

    There is a row for each slot, Σ_b μ_uv(a, b) − μ_u(a) = 0, whose multiplier is φ_uv(a), and
    then a row for each node, Σ_a μ_v(a) = 1.
    """
    n, n_slots = len(layout.graph.order), int(layout.slot_start[-1])
    if n == 0:
        return Relaxed(np.empty(0), np.empty(0))
    scores = np.concatenate([layout.unary, layout.pool])
    allowed = scores > -np.inf
    model = highspy.HighsLp()
    model.num_col_, model.num_row_ = len(scores), n_slots + n
    model.col_cost_ = np.where(allowed, np.minimum(-scores / scale, cap), 0.0)
    model.col_lower_ = np.zeros(len(scores))
    model.col_upper_ = np.where(allowed, np.inf, 0.0)
    model.row_lower_ = model.row_upper_ = np.repeat([0.0, 1.0], [n_slots, n])
    model.a_matrix_.start_, model.a_matrix_.index_, model.a_matrix_.value_ = _columns(layout)

    highs = highspy.Highs()
    options = {
        "output_flag": False,
        "solver": "simplex",
        "primal_feasibility_tolerance": 1e-9,
        "dual_feasibility_tolerance": 1e-10,
        "time_limit": max(budget.seconds_left, 0.0),
        "simplex_iteration_limit": int(np.clip(budget.work_left / _ITERATION_WORK, 0, 2e9)) + 1,
    }
    for name, value in options.items():
        highs.setOptionValue(name, value)
    highs.passModel(model)
    _run_interruptibly(highs)
    budget.spent += _ITERATION_WORK * max(highs.getInfo().simplex_iteration_count, 0)
    solution = highs.getSolution()
    is_solved = highs.getModelStatus() == highspy.HighsModelStatus.kOptimal
    mu = np.clip(solution.col_value, 0.0, 1.0) + 0.0
    return Relaxed(
        mu=mu if is_solved and not (mu[allowed & (scores < -cap * scale)] > 1e-12).any() else None,
        phi=scale * np.array(solution.row_dual[:n_slots]) if solution.dual_valid else None,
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


def _run_interruptibly(highs: highspy.Highs) -> None:
    """Python sees Ctrl-C only while it runs, so HiGHS gets a thread of its own."""
    highs.HandleUserInterrupt = True
    with ThreadPoolExecutor(1) as pool:
        try:
            pool.submit(highs.run).result()
        except KeyboardInterrupt:
            highs.cancelSolve()
            raise
