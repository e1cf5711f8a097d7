"""Arc consistency (AC-3 on bit sets), counting on all-different cliques, and undoing both."""

import numpy as np

from maxsum.core.adjacency import Adjacency
from maxsum.core.arrays import Floats
from maxsum.core.kernels.bits import count_bits, lowest_bit
from maxsum.core.kernels.jit import inline, kernel
from maxsum.core.layout import Layout, n_labels, n_slots, node_entry, pair_score
from maxsum.inference.csp.domains import QUEUE, TRAIL, WORK, ConstraintNetwork, has_label


@inline
def keep(net: ConstraintNetwork, v: int, word: int, bits: int, cause: int) -> None:
    """Keep only these bits in one word of v's domain."""
    place = v * net.words + word
    removed = net.domain[place] & ~bits
    if removed:
        net.domain[place] ^= removed
        net.size[v] -= count_bits(removed)
        entry = net.counters[TRAIL]
        net.trail[entry, 0], net.trail[entry, 1], net.trail[entry, 2] = place, removed, cause
        net.counters[TRAIL] += 1
        if not net.queued[v]:
            net.queued[v] = True
            net.queue[net.counters[QUEUE]] = v
            net.counters[QUEUE] += 1


@inline
def assign(net: ConstraintNetwork, v: int, a: int) -> None:
    for word in range(net.words):
        keep(net, v, word, 1 << (a & 63) if word == a >> 6 else 0, -1)


@inline
def remove(net: ConstraintNetwork, v: int, a: int) -> None:
    keep(net, v, a >> 6, ~(1 << (a & 63)), -1)


@inline
def undo(net: ConstraintNetwork, mark: int) -> None:
    """Give back every label removed since the trail had length `mark`."""
    for entry in range(mark, net.counters[TRAIL]):
        place, removed = net.trail[entry, 0], net.trail[entry, 1]
        net.domain[place] |= removed
        net.size[place if net.words == 1 else place // net.words] += count_bits(removed)
    net.counters[TRAIL] = mark


@inline
def first_label(net: ConstraintNetwork, v: int) -> int:
    for word in range(net.words):
        if net.domain[v * net.words + word]:
            return 64 * word + lowest_bit(net.domain[v * net.words + word])
    return -1


@inline
def best_label(layout: Layout, net: ConstraintNetwork, v: int, scores: Floats, first: int) -> int:
    """Of the labels that v has left, the best by `scores[first + label]`."""
    best = first_label(net, v)
    for a in range(best + 1, n_labels(layout, v)):
        if has_label(net, v, a) and scores[first + a] > scores[first + best]:
            best = a
    return best


@inline
def _revise(graph: Adjacency, net: ConstraintNetwork, arc: int) -> None:
    """Remove the labels across the edge that no label of the arc's node allows."""
    u, v, words = graph.ends[arc], graph.ends[arc ^ 1], net.words
    for target in range(words):
        unsupported = net.domain[v * words + target]
        for word in range(words):
            left = net.domain[u * words + word]
            while left and unsupported:
                a = lowest_bit(left)
                left ^= 1 << a
                slot = net.support_start[arc] + 64 * word + a
                unsupported &= ~net.support[slot * words + target]
                net.counters[WORK] += 2
        keep(net, v, target, ~unsupported, arc ^ 1)


@inline
def _count_clique(net: ConstraintNetwork, first: int, last: int) -> bool:
    """Nodes that all differ need as many labels as there are nodes. With no label to spare,
    one that fits a single node belongs to it."""
    once = twice = 0
    for i in range(first, last):
        twice |= once & net.domain[net.clique_nodes[i]]
        once |= net.domain[net.clique_nodes[i]]
    if count_bits(once) != last - first:
        return count_bits(once) > last - first
    for i in range(first, last):
        v = net.clique_nodes[i]
        own = net.domain[v] & ~twice
        if count_bits(own) > 1:
            return False
        if own:
            keep(net, v, 0, own, -1)
    return True


@inline
def drop_queue(net: ConstraintNetwork) -> None:
    for i in range(net.counters[QUEUE]):
        net.queued[net.queue[i]] = False
    net.counters[QUEUE] = 0


@inline
def _fail(net: ConstraintNetwork, v: int) -> bool:
    net.conflicts[v] += 1
    drop_queue(net)
    return False


@kernel
def propagate(graph: Adjacency, net: ConstraintNetwork) -> bool:
    """Remove labels until nothing more follows. False if that leaves no solution."""
    counters = net.counters
    while counters[QUEUE]:
        while counters[QUEUE]:
            counters[QUEUE] -= 1
            u = net.queue[counters[QUEUE]]
            net.queued[u] = False
            counters[WORK] += 5
            if net.size[u] == 0:
                return _fail(net, u)
            if net.size[u] > net.node_reach[u]:
                continue
            counters[WORK] += 5 * (graph.start[u + 1] - graph.start[u])
            for i in range(graph.start[u], graph.start[u + 1]):
                arc = graph.arcs[i]
                if net.size[u] <= net.reach[arc]:
                    _revise(graph, net, arc)
                    if net.size[graph.ends[arc ^ 1]] == 0:
                        net.conflicts[u] += 1
                        return _fail(net, graph.ends[arc ^ 1])
        counters[WORK] += 2 * net.clique_start[-1]
        for c in range(len(net.clique_start) - 1):
            first, last = net.clique_start[c], net.clique_start[c + 1]
            if not _count_clique(net, first, last):
                for i in range(first + 1, last):
                    net.conflicts[net.clique_nodes[i]] += 1
                return _fail(net, net.clique_nodes[first])
    return True


@kernel
def mask_unary(layout: Layout, net: ConstraintNetwork, out: Floats) -> None:
    """Write the layout's unary scores to `out`, with -inf for the labels that are removed."""
    for v in range(len(net.size)):
        for a in range(n_labels(layout, v)):
            label = layout.label_start[v] + a
            out[label] = layout.unary[label] if has_label(net, v, a) else -np.inf


@inline
def _sink_rows(layout: Layout, phi: Floats, v: int, a: int, spared: int) -> None:
    """Lower φ until label a has only negative entries on v's edges, the arc `spared` aside."""
    graph = layout.graph
    for i in range(graph.start[v], graph.start[v + 1]):
        arc, top = graph.arcs[i], 0.0
        for b in range(n_slots(layout, arc ^ 1)):
            top = max(top, pair_score(layout, arc, a, b) + phi[layout.slot_start[arc ^ 1] + b])
        if arc != spared:
            phi[layout.slot_start[arc] + a] = -top * (1 + 1e-6)


@kernel
def extend_to_removed(layout: Layout, net: ConstraintNetwork, peaks: Floats, phi: Floats) -> None:
    """Extend a swept φ to the dead labels, so that it bounds the problem as it was given.

    Sweeps leave every edge's maximum at 0 and node v's at `peaks[v]`, over live labels. A label
    that an arc removed has no live partner there, so that arc can absorb any amount. Its
    partners died earlier, and make up for that amount later, as the trail is walked backwards.
    """
    for entry in range(net.counters[TRAIL] - 1, -1, -1):
        v, word = divmod(net.trail[entry, 0], net.words)
        removed, cause = net.trail[entry, 1], net.trail[entry, 2]
        while removed:
            a = 64 * word + lowest_bit(removed)
            removed ^= 1 << (a & 63)
            _sink_rows(layout, phi, v, a, cause)
            excess = node_entry(layout, phi, v, a) - peaks[v]
            phi[layout.slot_start[cause] + a] += max(excess, 0.0) * (1 + 1e-6)
    for v in range(len(net.size)):
        for a in range(n_labels(layout, v)):
            if layout.unary[layout.label_start[v] + a] == -np.inf:
                _sink_rows(layout, phi, v, a, -1)
