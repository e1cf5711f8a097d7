"""The bound inside a search: TRW-S on what is still open.

Fixed nodes are folded into their neighbours, and an edge is left out once all its live entries
are 0. Each remaining edge keeps one message, which at rest points at its earlier node. A forward
pass gives a true bound whatever those messages are, so a search can reuse its parent's.
"""

from typing import NamedTuple

import numpy as np

from maxsum.core.arrays import Floats, Ints, starts_of
from maxsum.core.kernels.bits import lowest_bit
from maxsum.core.kernels.jit import inline, kernel
from maxsum.core.kernels.lanes import (
    LANES,
    bits_above,
    greatest,
    if_greater,
    load,
    maximum,
    multiply_add,
    splat,
    store,
)
from maxsum.core.layout import Layout, most_labels, n_labels, n_slots
from maxsum.inference.csp.domains import WORK, ConstraintNetwork, build_network
from maxsum.inference.csp.propagation import first_label, keep
from maxsum.inference.messages.transposed import TransposedTables, padded, transposed_tables

# The columns of `links`.
ARC, MESSAGE, TABLE, COLUMNS = range(4)


class OpenSubproblem(NamedTuple):
    """The open part of a normalised layout. Vectors are padded to whole lanes."""

    rows: TransposedTables
    free: Ints  # like a network's support: the labels across the edge that cost a slot nothing
    message_start: Ints  # (m + 1,)
    messages: Floats
    unary: Floats  # with the fixed neighbours' scores, and -inf for removed labels
    nodes: Ints  # the open nodes, in order
    link_start: Ints  # (2n + 1,) the i-th one's links back start at [2i], and on at [2i + 1]
    links: Ints  # (2m, 4)
    peak: Floats  # (n,) the i-th one's part of the bound
    belief: Floats  # like unary
    vector: Floats  # (k,) scratch
    status: Ints  # (n,) a fixed node's label, or -1


def new_subproblem(layout: Layout, phi: Floats) -> OpenSubproblem:
    n, sizes, rows = len(layout.graph.order), np.diff(layout.slot_start), transposed_tables(layout)
    message_start = starts_of(padded(np.maximum(sizes[::2], sizes[1::2])))
    messages = np.zeros(message_start[-1])
    _start_messages(layout, phi, message_start, messages)
    return OpenSubproblem(
        rows=rows,
        free=build_network(layout, 0.0, find_cliques=False).support,
        message_start=message_start,
        messages=messages,
        unary=np.empty(rows.node_start[-1]),
        nodes=np.empty(n, np.int64),
        link_start=np.zeros(2 * n + 1, np.int64),
        links=np.empty((len(sizes), 4), np.int64),
        peak=np.zeros(n),
        belief=np.empty(rows.node_start[-1]),
        vector=np.empty(most_labels(layout) + LANES),
        status=np.empty(n, np.int64),
    )


@kernel
def _start_messages(layout: Layout, phi: Floats, message_start: Ints, messages: Floats) -> None:
    graph = layout.graph
    for v in range(len(graph.order)):
        for arc in graph.arcs[graph.split[v] : graph.start[v + 1]]:
            for a in range(n_labels(layout, v)):
                messages[message_start[arc >> 1] + a] = -phi[layout.slot_start[arc] + a]


@inline
def _costs_anything(layout: Layout, net: ConstraintNetwork, free: Ints, arc: int) -> bool:
    u, v, words = layout.graph.ends[arc], layout.graph.ends[arc ^ 1], net.words
    for word in range(words):
        left = net.domain[u * words + word]
        while left:
            slot = layout.slot_start[arc] + 64 * word + lowest_bit(left)
            left &= left - 1
            for other in range(words):
                if net.domain[v * words + other] & ~free[slot * words + other]:
                    return True
    return False


@kernel
def gather_subproblem(
    layout: Layout, net: ConstraintNetwork, rest: OpenSubproblem
) -> tuple[int, float]:
    """List what is open. Returns the number of open nodes, and the value of all the rest."""
    graph, rows, status = layout.graph, rest.rows, rest.status
    for v in graph.order:
        status[v] = first_label(net, v) if net.size[v] == 1 else -1
    n_open, n_links, settled, work = 0, 0, 0.0, 0
    for v in graph.order:
        label, k, at = status[v], n_labels(layout, v), rows.node_start[v]
        work += 4 + graph.start[v + 1] - graph.start[v]
        if label >= 0:
            settled += layout.unary[layout.label_start[v] + label]
            for i in range(graph.start[v], graph.split[v]):
                arc = graph.arcs[i]
                there = status[graph.ends[arc ^ 1]]
                if there >= 0:
                    place = rows.start[arc ^ 1] + there * k + label
                    settled += layout.weight[arc >> 1] * rows.tables[place]
            continue
        for a in range(padded(k)):
            is_live = a < k and (net.domain[v * net.words + (a >> 6)] >> (a & 63)) & 1
            rest.unary[at + a] = layout.unary[layout.label_start[v] + a] if is_live else -np.inf
        rest.link_start[2 * n_open + 1] = n_links
        for i in range(graph.start[v], graph.start[v + 1]):
            arc = graph.arcs[i]
            there = status[graph.ends[arc ^ 1]]
            if there >= 0:
                for a in range(0, k, LANES):
                    row = load(rows.tables, rows.start[arc ^ 1] + there * k + a, LANES, 0.0)
                    old = load(rest.unary, at + a, LANES, 0.0)
                    new = multiply_add(layout.weight[arc >> 1], row, old)
                    store(rest.unary, at + a, LANES, new)
            elif _costs_anything(layout, net, rest.free, arc):
                link = rest.links[n_links]
                link[ARC], link[MESSAGE] = arc, rest.message_start[arc >> 1]
                link[TABLE], link[COLUMNS] = rows.start[arc], n_slots(layout, arc ^ 1)
                n_links += 1
                if i < graph.split[v]:
                    rest.link_start[2 * n_open + 1] = n_links
        work += 10 + k + 3 * (graph.start[v + 1] - graph.start[v])
        rest.nodes[n_open], rest.link_start[2 * n_open + 2] = v, n_links
        n_open += 1
    net.counters[WORK] += work
    return n_open, settled


@inline
def _send(net: ConstraintNetwork, rest: OpenSubproblem, v: int, link: Ints, weight: float) -> None:
    """message(b) = max over live a of g(a, b) + vector(a)"""
    columns, tables = link[COLUMNS], rest.rows.tables
    for b in range(0, columns, 2 * LANES):
        best = more = splat(-np.inf)
        for word in range(net.words):
            left = net.domain[v * net.words + word]
            while left:
                a = 64 * word + lowest_bit(left)
                left &= left - 1
                place, sent = link[TABLE] + a * columns + b, rest.vector[a]
                best = maximum(multiply_add(weight, load(tables, place, LANES, 0.0), sent), best)
                if b + LANES < columns:
                    row = load(tables, place + LANES, LANES, 0.0)
                    more = maximum(multiply_add(weight, row, sent), more)
        store(rest.messages, link[MESSAGE] + b, LANES, best)
        if b + LANES < columns:
            store(rest.messages, link[MESSAGE] + b + LANES, LANES, more)


@kernel
def pass_messages(
    layout: Layout,
    net: ConstraintNetwork,
    rest: OpenSubproblem,
    n_open: int,
    forward: bool,
    spare: float,
) -> float:
    """One pass. Returns the sum of the open nodes' peaks, or -inf once it has fallen by `spare`.

    If `spare` is finite, the messages must be those of a pass the other way, and every label
    that would make it fall so far is removed.
    """
    total, work = 0.0, 0
    for step in range(n_open):
        i = step if forward else n_open - 1 - step
        v = rest.nodes[i]
        k, at = n_labels(layout, v), rest.rows.node_start[v]
        first, split = rest.link_start[2 * i], rest.link_start[2 * i + 1]
        last = rest.link_start[2 * i + 2]
        best = splat(-np.inf)
        for a in range(0, k, LANES):
            entries = load(rest.unary, at + a, LANES, 0.0)
            for j in range(first, last):
                entries += load(rest.messages, rest.links[j, MESSAGE] + a, LANES, 0.0)
            store(rest.belief, at + a, LANES, entries)
            best = maximum(entries, best)
        peak = greatest(best)
        if spare < np.inf:
            spare += peak - rest.peak[i]
        if peak == -np.inf or spare <= 0:
            total = -np.inf
            break
        total, rest.peak[i] = total + peak, peak
        for a in range(0, k, LANES):
            entries = load(rest.belief, at + a, LANES, 0.0) - peak
            store(rest.belief, at + a, LANES, entries)
            doomed = bits_above(entries, -spare) ^ 255
            if net.domain[v * net.words + (a >> 6)] & (doomed << (a & 63)):
                keep(net, v, a >> 6, ~(doomed << (a & 63)), -1)
                scores = load(rest.unary, at + a, LANES, 0.0)
                store(rest.unary, at + a, LANES, if_greater(entries, -spare, scores, -np.inf))
        share = 1 / max(split - first, last - split, 1)
        for j in range(split, last) if forward else range(first, split):
            link = rest.links[j]
            for a in range(0, k, LANES):
                received = load(rest.messages, link[MESSAGE] + a, LANES, 0.0)
                sent = load(rest.belief, at + a, LANES, 0.0) * share - received
                store(rest.vector, a, LANES, sent)
            _send(net, rest, v, link, layout.weight[link[ARC] >> 1])
            work += 8 + (net.size[v] + 6) * (link[COLUMNS] + 7) // 12
        work += 15 + k
    net.counters[WORK] += work
    return total
