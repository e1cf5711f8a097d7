"""Dead-end elimination (DEE) and pruning by the bound: labels that the optimum does not need.

Those of the best labelling are always kept.
"""

import numpy as np

from maxsum.core.arrays import EPSILON, Flags, Floats, Ints
from maxsum.core.kernels.jit import inline, kernel
from maxsum.core.kernels.lanes import LANES, load, raised, store
from maxsum.core.layout import Layout, factor_peaks, n_labels, n_slots, pair_score
from maxsum.inference.messages.max_product import max_product, message_work
from maxsum.inference.messages.trws import SweepBuffers, sweep_buffers_for
from maxsum.inference.presolve.reduction import reduced_entries
from maxsum.inference.runtime.run import Run

_PADDING = 8 * EPSILON
_MOST_PASSES = 4
_MOST_ENTRIES = 1 << 22
# With this few labels, each is compared with all the others, not just the best labelling's.
_FEW = 6


def needed_labels(run: Run) -> Flags:
    """Rule out the labels that the bound condemns, and then those that another dominates."""
    layout, labels, peaks = run.layout, run.best, factor_peaks(run.layout, run.phi, _PADDING)
    bounds = np.empty_like(layout.unary)
    _bound_labels(layout, run.phi, peaks, sweep_buffers_for(layout), bounds)
    rounding = 64 * EPSILON * np.abs(peaks).sum()
    alive = bounds + (peaks.sum() + rounding) > run.target
    alive[layout.label_start[:-1] + labels] = True
    run.budget.spent += 3 * message_work(layout) + 50_000
    for _ in range(_MOST_PASSES):
        entries, before = reduced_entries(layout, alive), alive.sum()
        if entries > _MOST_ENTRIES:
            break
        _drop_dominated(layout, labels, alive)
        run.budget.spent += 6 * entries + 20 * len(layout.table) + 20_000
        if alive.sum() > 0.97 * before:
            break
    return alive


@kernel
def _bound_labels(
    layout: Layout, phi: Floats, peaks: Floats, work: SweepBuffers, out: Floats
) -> None:
    """How far below the energy a label puts its node and that node's edges, at the least."""
    graph, n = layout.graph, len(layout.graph.order)
    for v in range(n):
        k, first = n_labels(layout, v), layout.label_start[v]
        for a in range(k):
            work.belief[a] = layout.unary[first + a] - peaks[v]
        for i in range(graph.start[v], graph.start[v + 1]):
            arc = graph.arcs[i]
            count, slot = n_slots(layout, arc ^ 1), layout.slot_start[arc ^ 1]
            for b in range(0, count, LANES):
                store(work.vector, b, LANES, raised(load(phi, slot + b, count - b, 0.0), _PADDING))
            max_product(layout, arc, work.vector, work.pulled)
            for a in range(0, k, LANES):
                best = raised(load(work.pulled, a, k - a, 0.0), _PADDING) - peaks[n + (arc >> 1)]
                so_far = raised(load(work.belief, a, k - a, 0.0), _PADDING)
                store(work.belief, a, LANES, so_far + best)
        for a in range(k):
            out[first + a] = work.belief[a]


@inline
def _is_dominated(layout: Layout, alive: Flags, v: int, a: int, rival: int) -> bool:
    """Goldstein's test: whatever the neighbours take, the rival scores at least as much as a."""
    graph, first = layout.graph, layout.label_start[v]
    lead = layout.unary[first + a] - layout.unary[first + rival]
    for i in range(graph.start[v], graph.start[v + 1]):
        arc, most = graph.arcs[i], -np.inf
        other = layout.label_start[graph.ends[arc ^ 1]]
        for b in range(n_slots(layout, arc ^ 1)):
            score = pair_score(layout, arc, a, b)
            if alive[other + b] and score > -np.inf:
                most = max(most, score - pair_score(layout, arc, rival, b))
        if most == -np.inf:
            return True
        lead += most
    return lead <= 0


@kernel
def _drop_dominated(layout: Layout, labels: Ints, alive: Flags) -> None:
    """Rivals must be live, so that of two equal labels one stays."""
    for v in range(len(labels)):
        k, first, count = n_labels(layout, v), layout.label_start[v], 0
        for a in range(k):
            count += alive[first + a]
        rivals = range(k) if count <= _FEW else range(labels[v], labels[v] + 1)
        for a in range(k):
            for rival in rivals:
                if a != rival and a != labels[v] and alive[first + a] and alive[first + rival]:
                    alive[first + a] = not _is_dominated(layout, alive, v, a, rival)
