"""Expansion moves on a field of candidates. The network of a move has only nodes that have α."""

from typing import NamedTuple

import numpy as np

from maxsum.core.adjacency import Adjacency
from maxsum.core.arrays import Flags, Floats, Ints
from maxsum.core.candidates import CandidateField, apart
from maxsum.core.kernels.jit import kernel
from maxsum.inference.cuts.expansion import cycle_through, link_capacities
from maxsum.inference.cuts.maxflow import MaxFlow
from maxsum.inference.runtime.incumbent import Incumbent


class _MoveNetwork(NamedTuple):
    """Room for the largest move. Its *members* are the nodes that might gain from α."""

    labels: Ints  # (n,) the labelling so far,
    taken: Ints  # (n,) its codes
    scores: Floats  # (n,) and its node scores
    pull: Floats  # (n,) the sum of the weights of each node's edges
    member: Ints  # (n,) each node's number in the network, or -1
    link: Ints  # (m,) each edge's, if both of its ends are members
    node: Ints  # each member's node,
    position: Ints  # and the position of α in its list
    graph: Adjacency
    residual: Floats
    excess: Floats


def expand_candidates(
    run: Incumbent, field: CandidateField, nodes: Ints, least_gain: float = 0.0
) -> None:
    """Move until no name helps, or a cycle of moves gains less than this share of the loss.

    It needs an allowed labelling to start from. Node v of `field` is node `nodes[v]` of the run.
    """
    if run.labels is None or run.is_over:
        return
    n, m, k = len(run.best), len(field.weight), len(field.number)
    first = np.zeros(k + 2, np.int64)
    holders, positions = np.empty((2, len(field.code)), np.int32)
    _group_by_code(field, first, holders, positions)
    places, (ends, arcs) = field.label_start[:-1] + run.best[nodes], np.empty((2, 2 * m), np.int32)
    start, (node, position) = np.empty(n + 1, np.int64), np.empty((2, n), np.int32)
    net = _MoveNetwork(
        run.best[nodes],
        field.code[places],
        field.unary[places],
        np.bincount(field.graph.ends, field.weight.repeat(2), n).astype(float),
        np.full(n, -1, np.int32),
        np.empty(m, np.int32),
        node,
        position,
        Adjacency(ends, start, start, arcs, node, False),
        np.empty(2 * m),
        np.empty(n),
    )
    run.budget.spent += 5 * len(field.code)
    work_per_node = 4 + 8 * m / n

    def move(number: int) -> float:
        alpha = number % k
        own = slice(first[alpha], first[alpha + 1])
        size, n_links = _link(field, net, alpha, holders[own], positions[own])
        run.budget.spent += 20_000 + work_per_node * (own.stop - own.start + 2 * size)
        if not size:
            return 0.0
        graph = Adjacency(ends[: 2 * n_links], start, start, arcs, node[:size], False)
        network = MaxFlow(graph, net.residual[: 2 * n_links])
        network.excess[:] = net.excess[:size]
        takes = network.push(np.zeros(n_links), run.budget, wakes_sinks=False)
        return _take_if_better(field, net, alpha, takes)

    rank = np.empty_like(nodes)
    rank[nodes] = np.arange(n)
    cycle_through(run, lambda: net.labels[rank], k, move, least_gain=least_gain)


@kernel
def _group_by_code(field: CandidateField, first: Ints, holders: Ints, positions: Ints) -> None:
    """A counting sort, after which code c has the places from `first[c]` to `first[c + 1]`."""
    for code in field.code:
        first[code + 2] += 1
    for i in range(2, len(first)):
        first[i] += first[i - 1]
    for v in range(len(field.graph.order)):
        for a in range(field.label_start[v + 1] - field.label_start[v]):
            code = field.code[field.label_start[v] + a]
            holders[first[code + 1]], positions[first[code + 1]] = v, a
            first[code + 1] += 1


@kernel
def _link(
    field: CandidateField, net: _MoveNetwork, alpha: int, holders: Ints, positions: Ints
) -> tuple[int, int]:
    """Build the network of a move. Returns its numbers of members and links.

    A node stays out if α loses more at the node than all of its edges could save.
    """
    graph, taken, size = field.graph, net.taken, 0
    for i in range(len(holders)):
        v = holders[i]
        if taken[v] == alpha:
            continue
        gain = field.unary[field.label_start[v] + positions[i]] - net.scores[v]
        saving = net.pull[v]
        if field.power:
            saving, to_alpha = 0.0, apart(field, taken[v], alpha)
            for arc in graph.arcs[graph.start[v] : graph.start[v + 1]]:
                now = apart(field, taken[v], taken[graph.ends[arc ^ 1]])
                saving += field.weight[arc >> 1] * max(now, to_alpha)
        if gain + saving > 0:
            net.member[v], net.node[size], net.position[size] = size, v, positions[i]
            net.excess[size] = gain
            size += 1
    n_links = n_arcs = 0
    for i in range(size):
        v = net.node[i]
        net.graph.start[i] = n_arcs
        for arc in graph.arcs[graph.start[v] : graph.start[v + 1]]:
            e, u = arc >> 1, graph.ends[arc ^ 1]
            j, weight = net.member[u], field.weight[e]
            neither = -weight * apart(field, taken[v], taken[u])
            first = -weight * apart(field, alpha, taken[u])
            if j < 0:
                net.excess[i] += first - neither
                continue
            if j > i:
                second = -weight * apart(field, taken[v], alpha)
                along, against, each = link_capacities(neither, first, second, 0.0)
                net.graph.ends[2 * n_links], net.graph.ends[2 * n_links + 1] = i, j
                # If one capacity is negative, a first flow along the other makes it 0.
                sent = min(max(0.0, -against), along)
                net.residual[2 * n_links] = along - sent
                net.residual[2 * n_links + 1] = against + sent
                net.excess[i] += each - sent
                net.excess[j] += each + sent
                net.link[e] = n_links
                n_links += 1
            net.graph.arcs[n_arcs] = 2 * net.link[e] + (j < i)
            n_arcs += 1
    net.graph.start[size] = n_arcs
    return size, n_links


@kernel
def _take_if_better(field: CandidateField, net: _MoveNetwork, alpha: int, takes: Flags) -> float:
    """Returns f(after the move) − f(before), and makes the move if that is positive."""
    graph, taken, gain = field.graph, net.taken, 0.0
    for i in range(len(takes)):
        if takes[i]:
            v = net.node[i]
            gain += field.unary[field.label_start[v] + net.position[i]] - net.scores[v]
            for arc in graph.arcs[graph.start[v] : graph.start[v + 1]]:
                u = graph.ends[arc ^ 1]
                before = apart(field, taken[v], taken[u])
                moves_too = net.member[u] >= 0 and takes[net.member[u]]
                saved = before / 2 if moves_too else before - apart(field, alpha, taken[u])
                gain += field.weight[arc >> 1] * saved
    for i in range(len(takes)):
        v = net.node[i]
        net.member[v] = -1
        if takes[i] and gain > 0:
            net.labels[v], taken[v] = net.position[i], alpha
            net.scores[v] = field.unary[field.label_start[v] + net.position[i]]
    return gain
