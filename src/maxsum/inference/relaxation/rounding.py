"""Good labellings from the θ-CSP, which allows the entries within θ of their factor's maximum."""

import itertools

import numpy as np

from maxsum.core.arrays import Floats, Ints
from maxsum.core.layout import chosen_entries, n_factors
from maxsum.inference.csp.backtracking import Backtracking
from maxsum.inference.csp.domains import (
    FINITE,
    ConstraintNetwork,
    build_network,
    building_work,
    restrict,
)
from maxsum.inference.messages.trws import icm_sweep, sweep_buffers_for
from maxsum.inference.runtime.run import Run

_ALLOWANCE = 3e6
_MOST_CLIMBS = 10
_MOST_BREAKS = 2
_MOST_SAMPLED = 20_000


def offer_after_icm(run: Run, labels: Ints) -> None:
    """Offer a labelling after improving it one node at a time."""
    run.offer_labels(labels)
    if run.is_proved:
        return
    labels, work = labels.copy(), sweep_buffers_for(run.layout)
    for _ in range(_MOST_CLIMBS):
        run.budget.spent += run.sweep_work
        if not icm_sweep(run.layout, labels, work) or run.budget.stop_reason:
            break
    run.offer_labels(labels)


def try_breaks(run: Run, allowance: float = _ALLOWANCE) -> None:
    """Try θ at the clear breaks in the scores as given, unless the best labelling is within it.

    A learned model is often hard constraints plus noise. Its relaxation says little, but its
    scores fall into clusters, and a θ between two of them recovers the constraints.
    """
    layout, n = run.layout, len(run.layout.graph.order)
    for thetas in itertools.product(
        [*_breaks(layout.unary), FINITE], [*_breaks(layout.pool), FINITE]
    ):
        worst = [FINITE, FINITE]
        if run.labels is not None:
            entries = chosen_entries(layout, run.labels)
            worst = [-entries[:n].min(initial=0), -entries[n:].min(initial=0)]
        if (thetas[0] < worst[0] or thetas[1] < worst[1]) and not run.is_over:
            unary = np.where(layout.unary < -thetas[0], -np.inf, 0.0)
            _offer_solution(run, build_network(layout._replace(unary=unary), thetas[1]), allowance)


def try_near_maxima(run: Run) -> None:
    """Try a growing θ under the best φ. The first try is step (B): only maximal entries."""
    count = n_factors(run.layout)
    widest = min(run.gap, run.depth)
    tight = 1e-10 * (max(-run.ceiling, 0.0) or widest) / count
    for theta in [tight, *(widest * np.geomspace(0.1 / count, 0.3, 5) if widest else [])]:
        if run.is_over:
            return
        network = build_network(run.layout, FINITE)
        restrict(network, run.layout, run.phi, theta)
        if _offer_solution(run, network):
            return


def _offer_solution(run: Run, network: ConstraintNetwork, allowance: float = _ALLOWANCE) -> bool:
    """Search for a short while, and say whether a solution came of it."""
    work = building_work(run.layout)
    run.budget.spent += work
    search = Backtracking(run.layout, network)
    for labels in search.solutions(run.budget, allowance + 10 * work):
        offer_after_icm(run, labels)
        return True
    return False


def _breaks(scores: Floats) -> list[float]:
    """Distances below the maximum after which the next is far greater, clearest first."""
    distances = np.unique(-scores[:: len(scores) // _MOST_SAMPLED | 1])
    distances = distances[distances < np.inf]
    clearance = distances[1:] - 1.5 * distances[:-1]
    clearest = np.argsort(-clearance, kind="stable")[:_MOST_BREAKS]
    # Among the smallest distances, a wide ratio is only chance.
    clearest = clearest[clearance[clearest] > 0.1 * distances[len(distances) // 2 :][:1]]
    return ((distances[clearest] + distances[clearest + 1]) / 2).tolist()
