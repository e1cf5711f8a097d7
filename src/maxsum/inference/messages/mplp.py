"""MPLP++ (Tourani et al., ECCV 2018): descent on the energy one edge at a time.

An edge takes all that its two nodes hold, and gives back as much as it can, half to each. Sweeps
share a node among all its edges, so on dense graphs this moves much faster. Dead labels are as in
`trws`.
"""

import numpy as np

from maxsum.core.arrays import Floats
from maxsum.core.kernels.jit import inline, kernel
from maxsum.core.kernels.lanes import LANES, if_greater, load, store
from maxsum.core.kernels.vectors import add_scaled
from maxsum.core.layout import Layout, n_labels, n_slots
from maxsum.inference.messages.trws import SweepBuffers, gather_belief, pull


@inline
def _move(layout: Layout, phi: Floats, arc: int, beliefs: Floats, sign: float) -> None:
    label = layout.label_start[layout.graph.ends[arc]]
    add_scaled(beliefs, label, sign, phi, layout.slot_start[arc], n_slots(layout, arc))


@inline
def _take(layout: Layout, phi: Floats, arc: int, beliefs: Floats, share: float) -> None:
    """Move the arc's φ this share of the way to the node's belief without the edge."""
    k, slot = n_slots(layout, arc), layout.slot_start[arc]
    for a in range(0, k, LANES):
        belief = load(beliefs, layout.label_start[layout.graph.ends[arc]] + a, k - a, 0.0)
        old = load(phi, slot + a, k - a, 0.0)
        store(phi, slot + a, k - a, if_greater(belief, -np.inf, old + (belief - old) * share, old))


@kernel
def mplp_pass(layout: Layout, phi: Floats, forward: bool, work: SweepBuffers) -> float:
    """One pass over the edges, with three messages for each. Returns the new bound."""
    beliefs, m, bound = work.rise, len(layout.table), 0.0
    for v in range(len(work.peak)):
        peak = gather_belief(layout, phi, v, work.belief)
        for a in range(n_labels(layout, v)):
            beliefs[layout.label_start[v] + a] = work.belief[a] - peak
    for step in range(m):
        arc = 2 * step if forward else 2 * (m - step) - 1
        for end in range(2):
            _move(layout, phi, arc ^ end, beliefs, 1.0)
        _take(layout, phi, arc ^ 1, beliefs, 1.0)
        for turn in range(3):
            pull(layout, phi, arc ^ (turn & 1), work)
            if turn == 0:
                _take(layout, phi, arc, beliefs, 0.5)
        for end in range(2):
            _move(layout, phi, arc ^ end, beliefs, -1.0)
    for v in range(len(work.peak)):
        work.peak[v] = gather_belief(layout, phi, v, work.belief)
        bound += work.peak[v]
    return bound
