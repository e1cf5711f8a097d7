"""The Viterbi algorithm on forests (max-product dynamic programming), in O(|E||Y|²)."""

import numpy as np

from maxsum.core.adjacency import spanning_forest
from maxsum.core.arrays import Floats, Ints
from maxsum.core.errors import InputError
from maxsum.core.graph import name_edge
from maxsum.core.layout import Layout, zero_phi
from maxsum.inference.messages.trws import decode, sweep_buffers_for, trws_sweep
from maxsum.inference.runtime.run import Run


def solve_tree(run: Run) -> None:
    layout = run.layout
    if not layout.graph.is_forest:
        edge = name_edge(layout.graph.ends.reshape(-1, 2), spanning_forest(layout.graph)[2])
        raise InputError(f'method "tree" needs a graph without cycles, but {edge} is on one')
    if run.stats.forbids:
        # A finite stand-in keeps φ finite, and only labellings that are forbidden pay it.
        layout = layout._replace(
            unary=np.maximum(layout.unary, -run.big_m),
            pool=np.where(layout.pool > -np.inf, layout.pool, -run.big_m),
        )
    labels, phi = maximise_forest(layout)
    run.offer_labels(labels)
    run.offer_phi(phi)


def maximise_forest(layout: Layout) -> tuple[Ints, Floats]:
    """The best labelling of a forest with finite scores, and the φ that proves it."""
    phi, work = zero_phi(layout), sweep_buffers_for(layout)
    labels = np.empty(len(layout.graph.order), np.int64)
    trws_sweep(layout, phi, True, work)
    decode(layout, phi, True, labels, work)
    return labels, phi
