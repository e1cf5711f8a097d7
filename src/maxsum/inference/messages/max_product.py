"""The max-product message: the inner loop of Viterbi, dual sweeps, search and learning."""

import numpy as np

from maxsum.core.arrays import Floats
from maxsum.core.kernels.jit import inline
from maxsum.core.kernels.lanes import LANES, greatest, load, maximum, multiply_add, splat, store
from maxsum.core.layout import Layout, n_slots


@inline
def max_product(layout: Layout, arc: int, vector: Floats, out: Floats) -> None:
    """out[here] = max over there of g(here, there) + vector[there], in O(k²).

    `here` is a label of the arc's node, and `there` a label at the edge's other end.
    """
    pool, weight = layout.pool, layout.weight[arc >> 1]
    first = layout.table_start[layout.table[arc >> 1]]
    rows, columns = n_slots(layout, arc & ~1), n_slots(layout, arc | 1)
    if arc & 1:
        for b in range(0, columns, LANES):
            best = splat(-np.inf)
            for a in range(rows):
                row = load(pool, first + a * columns + b, columns - b, 0.0)
                best = maximum(multiply_add(weight, row, vector[a]), best)
            store(out, b, columns - b, best)
    else:
        for a in range(rows):
            best = splat(-np.inf)
            for b in range(0, columns, LANES):
                row = load(pool, first + a * columns + b, columns - b, 0.0)
                added = load(vector, b, columns - b, -np.inf)
                best = maximum(multiply_add(weight, row, added), best)
            out[a] = greatest(best)


def message_work(layout: Layout) -> float:
    """The work of one message on every edge."""
    sizes = np.diff(layout.slot_start)
    # Tables that outgrow the cache come at the speed of memory.
    per_step = 0.6 if layout.pool.nbytes < 1 << 22 else 2.5
    # So does the φ of a large dense graph, which a sweep reads out of order.
    is_scattered = len(sizes) > max(1 << 19, 64 * len(layout.graph.order))
    return float(
        ((75 if is_scattered else 25) + per_step * sizes[::2] * -(-sizes[1::2] // LANES)).sum()
    )
