"""Hard constraints as bit sets: the labels and pairs within θ of their factor's maximum."""

from typing import NamedTuple

import numpy as np

from maxsum.core.arrays import Flags, Floats, Ints
from maxsum.core.kernels.bits import count_bits
from maxsum.core.kernels.jit import inline, kernel
from maxsum.core.layout import (
    Layout,
    edge_entry,
    factor_peaks,
    most_labels,
    n_labels,
    n_slots,
    node_entry,
    pair_score,
)

FINITE = float(np.finfo(np.float64).max)  # the θ that rules out only what is forbidden
TRAIL, QUEUE, WORK = range(3)
# Finding cliques takes a matrix over the nodes.
_MOST_NODES_FOR_CLIQUES = 2048


class ConstraintNetwork(NamedTuple):
    """A set of labels is `words` 64-bit words, and label a is bit a % 64 of word a // 64."""

    words: int
    domain: Ints  # (n × words,) the labels that each node may still take
    size: Ints  # (n,) how many those are
    support: Ints  # (slots × words,) the labels across the edge that a slot's label allows
    support_start: Ints  # (2m,) an arc's first slot there; arcs may share slots
    reach: Ints  # (2m,) an arc can remove nothing while its node has more labels than this
    node_reach: Ints  # (n,) the greatest reach of a node's arcs
    clique_start: Ints  # (c + 1,) groups of nodes whose labels must all differ
    clique_nodes: Ints
    queue: Ints  # (n,) a stack of the nodes whose changes have not been passed on
    queued: Flags  # (n,)
    trail: Ints  # (labels, 3) each removal's word, its bits, and the arc that caused it or -1
    conflicts: Floats  # (n,) how often a node has taken part in a dead end
    counters: Ints  # the lengths of the trail and the queue, and the work done


def new_network(
    n: int, n_arcs: int, n_all_labels: int, words: int, support: Ints, support_start: Ints
) -> ConstraintNetwork:
    """With empty domains, and no cliques."""
    return ConstraintNetwork(
        words=words,
        domain=np.zeros(n * words, np.int64),
        size=np.zeros(n, np.int64),
        support=support,
        support_start=support_start,
        reach=np.zeros(n_arcs, np.int32),
        node_reach=np.zeros(n, np.int32),
        clique_start=np.zeros(1, np.int64),
        clique_nodes=np.empty(0, np.int64),
        queue=np.empty(n, np.int64),
        queued=np.empty(n, np.bool_),
        trail=np.empty((n_all_labels, 3), np.int64),
        conflicts=np.ones(n),
        counters=np.zeros(3, np.int64),
    )


def build_network(layout: Layout, theta: float, find_cliques: bool = True) -> ConstraintNetwork:
    """The constraints of a normalised layout: entries below −θ are ruled out."""
    n, words, slots = len(layout.graph.order), -(-most_labels(layout) // 64), layout.slot_start
    support = np.zeros(slots[-1] * words, np.int64)
    network = new_network(n, len(layout.graph.ends), len(layout.unary), words, support, slots)
    _allow(layout, theta, network)
    _survey(layout, network)
    if not find_cliques or words > 1 or n > _MOST_NODES_FOR_CLIQUES:
        return network
    m = len(layout.table)
    start, nodes = np.zeros(m + 1, np.int64), np.empty(2 * m + n, np.int64)
    found = _find_cliques(layout, network, np.zeros((n, n), np.int8), start, nodes)
    return network._replace(clique_start=start[: found + 1], clique_nodes=nodes)


def restrict(network: ConstraintNetwork, layout: Layout, phi: Floats, theta: float) -> None:
    """Also rule out entries more than θ below their factor's maximum under φ. Not undoable."""
    _disallow(layout, phi, factor_peaks(layout, phi) - theta, network)
    _survey(layout, network)


def building_work(layout: Layout) -> float:
    sizes = np.diff(layout.slot_start)
    return 2.0 * float(sizes[::2] @ sizes[1::2]) + 10.0 * len(layout.unary) + 50_000


@inline
def has_label(net: ConstraintNetwork, v: int, a: int) -> bool:
    return (net.domain[v * net.words + (a >> 6)] >> (a & 63)) & 1 == 1


@inline
def _set_bit(bits: Ints, first_word: int, a: int, value: bool) -> None:
    word = first_word + (a >> 6)
    bits[word] = bits[word] & ~(1 << (a & 63)) | (value << (a & 63))


@inline
def _set_pair(
    layout: Layout, net: ConstraintNetwork, e: int, a: int, b: int, allowed: bool
) -> None:
    _set_bit(net.support, (layout.slot_start[2 * e] + a) * net.words, b, allowed)
    _set_bit(net.support, (layout.slot_start[2 * e + 1] + b) * net.words, a, allowed)


@kernel
def _allow(layout: Layout, theta: float, net: ConstraintNetwork) -> None:
    """Set the bit of each label and pair whose entry is at least −θ."""
    for v in range(len(net.size)):
        for a in range(n_labels(layout, v)):
            allowed = layout.unary[layout.label_start[v] + a] >= -theta
            _set_bit(net.domain, v * net.words, a, allowed)
    for e in range(len(layout.table)):
        first, last = layout.slot_start[2 * e] * net.words, layout.slot_start[2 * e + 2] * net.words
        has_same_table = e > 0 and layout.table[e] == layout.table[e - 1]
        if has_same_table and layout.weight[e] == layout.weight[e - 1]:
            for word in range(first, last):
                net.support[word] = net.support[word - (last - first)]
            continue
        for a in range(n_slots(layout, 2 * e)):
            for b in range(n_slots(layout, 2 * e + 1)):
                _set_pair(layout, net, e, a, b, pair_score(layout, 2 * e, a, b) >= -theta)


@kernel
def _disallow(layout: Layout, phi: Floats, least: Floats, net: ConstraintNetwork) -> None:
    """Clear the bit of each label and pair whose entry under φ is below its factor's `least`."""
    n = len(net.size)
    for v in range(n):
        for a in range(n_labels(layout, v)):
            if node_entry(layout, phi, v, a) < least[v]:
                _set_bit(net.domain, v * net.words, a, False)
    for e in range(len(layout.table)):
        for a in range(n_slots(layout, 2 * e)):
            if not has_label(net, layout.graph.ends[2 * e], a):
                continue
            for b in range(n_slots(layout, 2 * e + 1)):
                is_live = has_label(net, layout.graph.ends[2 * e + 1], b)
                if is_live and edge_entry(layout, phi, e, a, b) < least[n + e]:
                    _set_pair(layout, net, e, a, b, False)


@inline
def _count(bits: Ints, first_word: int, words: int) -> int:
    count = 0
    for word in range(first_word, first_word + words):
        count += count_bits(bits[word])
    return count


@kernel
def _survey(layout: Layout, net: ConstraintNetwork) -> None:
    """Work out sizes and reaches from the bits, and queue every node."""
    for v in range(len(net.size)):
        net.size[v] = _count(net.domain, v * net.words, net.words)
        net.queue[v], net.queued[v] = v, True
    net.counters[QUEUE] = len(net.size)
    for arc in range(len(net.reach)):
        fewest = k = n_slots(layout, arc)
        for slot in range(layout.slot_start[arc ^ 1], layout.slot_start[(arc ^ 1) + 1]):
            fewest = min(fewest, _count(net.support, slot * net.words, net.words))
        net.reach[arc] = k - fewest
        v = layout.graph.ends[arc]
        net.node_reach[v] = max(net.node_reach[v], k - fewest)


@kernel
def _find_cliques(
    layout: Layout, net: ConstraintNetwork, differ: Ints, start: Ints, nodes: Ints
) -> int:
    """Greedily cover the edges that forbid equal labels, keeping the cliques that are short of
    labels. `differ` marks such an edge with 1, and with 2 once it is covered."""
    graph, m = layout.graph, len(layout.table)
    for e in range(m):
        equal = 0
        for a in range(n_slots(layout, 2 * e)):
            equal |= (net.support[layout.slot_start[2 * e] + a] >> a) & 1
        u, v = graph.ends[2 * e], graph.ends[2 * e + 1]
        differ[u, v] = differ[v, u] = 1 - equal
    found = 0
    for e in range(m):
        u, v, first = graph.ends[2 * e], graph.ends[2 * e + 1], start[found]
        if differ[u, v] != 1 or first > 2 * m:
            continue
        nodes[first], nodes[first + 1], last = u, v, first + 2
        for i in range(graph.start[u], graph.start[u + 1]):
            candidate, fits = graph.ends[graph.arcs[i] ^ 1], True
            for j in range(first, last):
                fits &= differ[candidate, nodes[j]] != 0
            if fits:
                nodes[last] = candidate
                last += 1
        labels = 0
        for i in range(first, last):
            labels |= net.domain[nodes[i]]
            for j in range(first, last):
                differ[nodes[i], nodes[j]] = 2 * (i != j)
        if last - first >= max(count_bits(labels) - 1, 3):
            found += 1
            start[found] = last
    return found
