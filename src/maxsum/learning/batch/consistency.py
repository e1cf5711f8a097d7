"""Arc consistency on each sample of a batch, by the solvers' own propagation."""

import numpy as np

from maxsum.core.arrays import Flags, Ints
from maxsum.core.kernels.bits import count_bits
from maxsum.core.kernels.jit import kernel
from maxsum.inference.csp.domains import QUEUE, TRAIL, ConstraintNetwork, has_label, new_network
from maxsum.inference.csp.propagation import propagate
from maxsum.learning.batch.batch import Batch, adjacency_of


def make_arc_consistent(batch: Batch, is_open: Flags, table: Ints, allowed: Flags) -> None:
    """Drop from `allowed`, (nodes, k), each label with no allowed partner across some edge.

    `is_open`, (tables, k, k), has the pairs that are allowed, and `table` says which of those each
    edge takes; if it is empty, all take the first. A sample with no labelling loses every label.
    """
    k, words = batch.k, -(-batch.k // 64)
    n, n_arcs = int(np.diff(batch.node_start).max()), 2 * int(np.diff(batch.edge_start).max())
    by_side = np.stack([is_open, is_open.mT], axis=1)
    support = np.zeros((*by_side.shape[:3], 8 * words), np.uint8)
    support[..., : -(-k // 8)] = np.packbits(by_side, axis=3, bitorder="little")
    reach = k - by_side.sum(axis=2).min(axis=2).reshape(-1)
    sets, starts = support.view("<i8").reshape(-1), np.empty(n_arcs, np.int64)
    network = new_network(n, n_arcs, n * k, words, sets, starts)
    _propagate_each(batch, network, table.astype(np.int64, copy=False), reach, allowed)


@kernel
def _propagate_each(
    batch: Batch, net: ConstraintNetwork, table: Ints, reach: Ints, allowed: Flags
) -> None:
    k = batch.k
    for i in range(len(batch.graph)):
        graph, first = adjacency_of(batch, i), batch.node_start[i]
        for v in range(len(graph.order)):
            net.size[v] = net.node_reach[v] = 0
            for word in range(net.words):
                bits = 0
                for a in range(64 * word, min(64 * word + 64, k)):
                    bits |= allowed[first + v, a] << (a & 63)
                net.domain[v * net.words + word] = bits
                net.size[v] += count_bits(bits)
            net.queue[v], net.queued[v] = v, True
        for arc, v in enumerate(graph.ends):
            side = 2 * (table[batch.edge_start[i] + (arc >> 1)] if len(table) else 0) + (arc & 1)
            net.support_start[arc], net.reach[arc] = side * k, reach[side]
            net.node_reach[v] = max(net.node_reach[v], reach[side])
        net.counters[QUEUE], net.counters[TRAIL] = len(graph.order), 0
        is_feasible = propagate(graph, net)
        for v in range(len(graph.order) if net.counters[TRAIL] or not is_feasible else 0):
            for a in range(k):
                allowed[first + v, a] = is_feasible and has_label(net, v, a)
