"""The exact solver for any graph: good labellings first, then branch and bound."""

import numpy as np

from maxsum.core.layout import without_hopeless
from maxsum.inference.branching import EXHAUSTED, IMPROVED, explore, new_tree
from maxsum.inference.csp import Backtracking
from maxsum.inference.dual import descend
from maxsum.inference.network import FINITE, WORK, build_network, building_work, restrict
from maxsum.inference.run import RELATIVE_GAP, Run
from maxsum.inference.thresholds import offer_climbed, try_breaks, try_near_maxima

# Once the gap has shrunk this much, pruning it afresh is worth losing the tree.
_RESTART_GAIN = 4.0


def solve_search(run: Run) -> None:
    try_breaks(run)
    descend(run, least_progress=1e-2)
    if not run.is_over:
        try_near_maxima(run)
    if run.labels is None and not run.is_over:
        _find_any_labelling(run)
    ceiling = run.ceiling
    while not run.is_over:
        _branch_and_bound(run, ceiling)


def _find_any_labelling(run: Run) -> None:
    search = Backtracking(run.layout, build_network(run.layout, FINITE), run.layout.unary)
    for labels in search.solutions(run.budget):
        offer_climbed(run, labels)
        return
    if search.is_exhausted:
        run.offer_searched_bound(-np.inf)


def _target(run: Run) -> float:
    """Labellings up to this value do not count as better than the best one."""
    margin = run.tolerance if run.counts_whole_points else -0.1 * RELATIVE_GAP * run.value
    return run.value + margin


def _branch_and_bound(run: Run, ceiling: float) -> None:
    """Search to the end, to a limit, or until a restart pays. `ceiling` is `run.phi`'s."""
    gap = ceiling - run.value
    # An entry further below its factor's maximum than the gap is in no better labelling.
    layout = without_hopeless(run.layout, -run.value)
    network = build_network(layout, -run.value)
    restrict(network, run.layout, run.phi, gap)
    run.budget.spent += 2 * building_work(layout)
    # A φ that carries huge penalties would cost the search its precision.
    tree = new_tree(layout, np.clip(run.phi, 1e3 * run.value, -1e3 * run.value), run.ceiling)
    while not run.is_proved and (allowance := run.budget.next_slice()):
        outcome = explore(layout, network, tree, _target(run), allowance)
        run.budget.spent += network.counters[WORK] + 10_000
        if outcome == EXHAUSTED:
            run.offer_searched_bound(-np.inf)
        elif outcome == IMPROVED:
            offer_climbed(run, tree.labels)
            if _RESTART_GAIN * (ceiling - run.value) < gap:
                break
    open_bounds = tree.bounds[: tree.depth[0] + 1]
    run.offer_searched_bound(max(float(open_bounds.max()), _target(run)))
