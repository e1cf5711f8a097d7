"""The relaxation by block-coordinate sweeps.

Sweeps give a true bound but can stall above the LP's optimum, so a gap that they leave does not
show that the relaxation is loose.
"""

import numpy as np

from maxsum.core.layout import zero_phi
from maxsum.inference.network import FINITE, build_network, building_work
from maxsum.inference.propagation import bury_removed, mask_unary, propagate
from maxsum.inference.run import Run
from maxsum.inference.sweep import decode, sweep, sweep_work, sweeper_for
from maxsum.inference.thresholds import offer_climbed, try_near_maxima

_SWEEPS_PER_ROUNDING = 10
_MOST_ROUNDS = 1000


def solve_dual(run: Run) -> None:
    descend(run, least_progress=1e-4)
    if not run.is_over:
        try_near_maxima(run)


def descend(run: Run, least_progress: float) -> None:
    """Sweep until a round closes less than this share of the gap.

    Each round ends by decoding, which finds the maximiser whenever test (A) would.
    """
    if run.is_proved:
        return
    layout, network = run.layout, None
    if min(layout.unary.min(initial=0), layout.pool.min(initial=0)) == -np.inf:
        network = build_network(layout, FINITE, find_cliques=False)
        run.budget.spent += building_work(layout)
        if not propagate(layout, network):
            run.offer_searched_bound(-np.inf)
            return
        layout = layout._replace(unary=np.empty_like(layout.unary))
        mask_unary(run.layout, network, layout.unary)

    phi, work, cost = zero_phi(layout), sweeper_for(layout), sweep_work(layout)
    labels = np.empty(len(layout.graph.order), np.int64)
    bound, forward = 0.0, False
    for round_number in range(_MOST_ROUNDS):
        before = bound
        # An odd count, so that roundings alternate in direction.
        for _ in range(_SWEEPS_PER_ROUNDING + 1 if round_number else 1):
            forward = not forward
            bound = sweep(layout, phi, forward, work)
            run.budget.spent += cost
            if run.budget.stop_reason:
                break
        decode(layout, phi, forward, labels, work)
        offer_climbed(run, labels)
        gap = bound - run.value if run.labels is not None else abs(bound)
        has_stalled = round_number > 0 and before - bound <= least_progress * gap
        is_closed = bound - run.value <= run.tolerance or bound < -run.barrier
        if has_stalled or is_closed or run.budget.stop_reason:
            break
    if network is not None:
        bury_removed(run.layout, network, work.peak, phi)
    run.offer_phi(phi)
