"""Node marginals of a problem with factors, from its encoding.

They come from elimination where that is affordable, and otherwise from belief propagation.
"""

import numpy as np

from maxsum.core.arrays import Floats
from maxsum.core.errors import InputError
from maxsum.core.higher_order.assignment import Distinct
from maxsum.core.higher_order.regular import Regular
from maxsum.core.kernels.jit import kernel
from maxsum.core.layout import Layout, most_labels, n_labels, zero_phi
from maxsum.core.normalisation import normalised
from maxsum.core.packed import PackedProblem
from maxsum.inference.csp.domains import FINITE, build_network
from maxsum.inference.csp.propagation import mask_unary, propagate
from maxsum.inference.elimination.sums import exact_marginals
from maxsum.inference.factors.encoding import Encoding
from maxsum.inference.messages.log_sum_product import log_pull_all, push_shares
from maxsum.inference.messages.transposed import TransposedTables, transposed_tables
from maxsum.inference.messages.trws import arc_ranges, node_at

_MOST_SWEEPS, _SETTLED = 200, 1e-5
_MOST_ENTRIES = 300_000


def factor_marginals(problem: PackedProblem, temperature: float) -> tuple[Floats, bool] | None:
    """For each label, and whether they are exact. `None` if nothing is seen to be allowed."""
    # Edges that forbid equal labels would not notice that the labels are used up.
    parts = [
        part
        for own in problem.factors
        for part in (own.as_sums() if isinstance(own, Distinct) else [own])
    ]
    encoding = Encoding(normalised(problem.layout), parts)
    if encoding.left_out:
        size = len(encoding.left_out[0].nodes)
        raise InputError(f"a constraint on {size} nodes has too many states for marginals")
    layout, network = encoding.layout, build_network(encoding.layout, FINITE, find_cliques=False)
    if not propagate(layout.graph, network):
        return None
    mask_unary(layout, network, layout.unary)
    # A word that can be mended in several ways is counted once for each.
    is_counted_once = not any(isinstance(own, Regular) and own.penalty < np.inf for own in parts)
    size, is_forest = len(problem.layout.unary), layout.graph.is_forest
    if not is_forest and (exact := exact_marginals(layout, temperature, _MOST_ENTRIES)) is not None:
        return None if np.isnan(exact).any() else (exact[:size], is_counted_once)
    rows, phi, vector = transposed_tables(layout), zero_phi(layout), np.empty(most_labels(layout))
    mu, before = np.zeros((2, len(layout.unary)))
    for _ in range(1 if is_forest else _MOST_SWEEPS):
        _sweep_both_ways(layout, rows, phi, temperature, vector, mu)
        if np.abs(mu - before)[:size].max(initial=0) < _SETTLED:
            break
        before[:] = mu
    return mu[:size], is_forest and is_counted_once


@kernel
def _sweep_both_ways(
    layout: Layout,
    rows: TransposedTables,
    phi: Floats,
    temperature: float,
    vector: Floats,
    mu: Floats,
) -> None:
    for forward in (True, False):
        for step in range(len(layout.graph.order)):
            v = node_at(layout, step, forward)
            behind, ahead = arc_ranges(layout, v, forward)
            log_pull_all(layout, rows, phi, behind, temperature, vector)
            own = mu[layout.label_start[v] : layout.label_start[v] + n_labels(layout, v)]
            push_shares(layout, phi, v, ahead, 1, temperature, vector, own, 0.0)
