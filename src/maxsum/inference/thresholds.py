"""Good labellings from the θ-CSP, which allows the entries within θ of their factor's maximum."""

import numpy as np

from maxsum.core.arrays import Floats, Ints
from maxsum.core.layout import Layout, factor_peaks
from maxsum.inference.csp import Backtracking
from maxsum.inference.network import FINITE, Network, build_network, building_work, restrict
from maxsum.inference.run import Run
from maxsum.inference.sweep import climb, sweep_work, sweeper_for

_ALLOWANCE = 3e6
_MOST_CLIMBS = 10
_MOST_BREAKS = 3
_MOST_SAMPLED = 100_000


def offer_climbed(run: Run, labels: Ints) -> None:
    """Offer a labelling after improving it one node at a time."""
    run.offer_labels(labels)
    if run.is_proved:
        return
    labels, work = labels.copy(), sweeper_for(run.layout)
    for _ in range(_MOST_CLIMBS):
        run.budget.spent += sweep_work(run.layout)
        if not climb(run.layout, labels, work) or run.budget.stop_reason:
            break
    run.offer_labels(labels)


def try_breaks(run: Run) -> None:
    """Try θ at the clear breaks in the scores as given.

    A learned model is often hard constraints plus noise. Its relaxation says little, but its
    scores fall into clusters, and a θ between two of them recovers the constraints.
    """
    for theta in _breaks(run.layout):
        if run.is_over or _offer_solution(run, build_network(run.layout, theta)):
            return


def try_near_maxima(run: Run) -> None:
    """Try a growing θ under the best φ. The first try is step (B): only maximal entries."""
    phi = np.zeros(run.layout.slot_start[-1]) if run.phi is None else run.phi
    n_factors = len(factor_peaks(run.layout, phi))
    widest = min(run.gap, run.depth)
    tight = 1e-10 * (max(-run.ceiling, 0.0) or widest) / n_factors
    for theta in [tight, *(widest * np.geomspace(0.1 / n_factors, 0.3, 5) if widest else [])]:
        if run.is_over:
            return
        network = build_network(run.layout, FINITE)
        restrict(network, run.layout, phi, theta)
        if _offer_solution(run, network):
            return


def _offer_solution(run: Run, network: Network) -> bool:
    """Search for a short while, and say whether a solution came of it."""
    work = building_work(run.layout)
    run.budget.spent += work
    search = Backtracking(run.layout, network, run.layout.unary)
    for labels in search.solutions(run.budget, _ALLOWANCE + 10 * work):
        offer_climbed(run, labels)
        return True
    return False


def _breaks(layout: Layout) -> Floats:
    """Distances below the maximum after which the next one is far greater, in rising order."""
    samples = [values[: _MOST_SAMPLED] for values in (layout.unary, layout.pool)]
    distances = np.unique(-np.concatenate(samples))
    distances = distances[distances < np.inf]
    if len(distances) < 2:
        return np.empty(0)
    # The offset keeps tiny distances, whose ratios mean nothing, from counting as breaks.
    ratios = distances[1:] / (distances[:-1] + np.median(distances) + 1e-3 * distances[1:])
    jumps = ratios * (1 - distances[:-1] / distances[1:])
    chosen = np.sort(np.argsort(-jumps, kind="stable")[:_MOST_BREAKS])
    return distances[chosen[distances[chosen + 1] > 1.5 * distances[chosen]]]
