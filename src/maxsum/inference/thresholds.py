"""Good labellings from the θ-CSP, which allows the entries within θ of their factor's maximum."""

import itertools

import numpy as np

from maxsum.core.arrays import Floats, Ints
from maxsum.inference.csp import Backtracking
from maxsum.inference.network import FINITE, Network, build_network, building_work, restrict
from maxsum.inference.run import Run
from maxsum.inference.sweep import climb, sweep_work, sweeper_for

_ALLOWANCE = 3e6
_MOST_CLIMBS = 10
_MOST_BREAKS = 2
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
    layout = run.layout
    solved = FINITE, FINITE
    for thetas in itertools.product(_breaks(layout.unary), _breaks(layout.pool)):
        is_tighter = thetas != solved and thetas[0] <= solved[0] and thetas[1] <= solved[1]
        if is_tighter and not run.is_over:
            unary = np.where(layout.unary < -thetas[0], -np.inf, 0.0)
            if _offer_solution(run, build_network(layout._replace(unary=unary), thetas[1])):
                solved = thetas


def try_near_maxima(run: Run) -> None:
    """Try a growing θ under the best φ. The first try is step (B): only maximal entries."""
    n_factors = run.problem.graph.n_nodes + run.problem.graph.n_edges
    widest = min(run.gap, run.depth)
    tight = 1e-10 * (max(-run.ceiling, 0.0) or widest) / n_factors
    for theta in [tight, *(widest * np.geomspace(0.1 / n_factors, 0.3, 5) if widest else [])]:
        if run.is_over:
            return
        network = build_network(run.layout, FINITE)
        restrict(network, run.layout, run.phi, theta)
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


def _breaks(scores: Floats) -> list[float]:
    """Distances below the maximum after which the next is far greater, clearest first."""
    distances = np.unique(-scores[:_MOST_SAMPLED])
    distances = distances[distances < np.inf]
    widest = np.argsort(-np.diff(distances), kind="stable")[:_MOST_BREAKS]
    below, above = distances[widest], distances[widest + 1]
    return ((below + above) / 2)[above > 1.5 * below].tolist() or [FINITE]
