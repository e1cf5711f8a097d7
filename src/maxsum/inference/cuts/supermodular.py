"""Supermodular problems, with any number of labels, by one minimum cut.

A node with k labels becomes a chain of k − 1 *steps*: step i is on the source's side when the
label is at least i. Each table is first reparametrised to be 0 along a staircase of its best
entries. What is left elsewhere is a sum of second differences, each of them a link between two
steps. Huge penalties then become capacities that no flow fills, and cancel against nothing.
The flow on an edge's links is the rest of the φ that proves the cut optimal.
"""

from typing import NamedTuple

import numpy as np

from maxsum.core.adjacency import build_adjacency
from maxsum.core.arrays import Floats, Ints
from maxsum.core.errors import InputError
from maxsum.core.graph import name_edge
from maxsum.core.kernels.jit import inline, kernel
from maxsum.core.layout import (
    Layout,
    most_labels,
    n_labels,
    n_slots,
    node_entry,
    pair_score,
    zero_phi,
)
from maxsum.core.properties import first_non_supermodular_edge
from maxsum.inference.cuts.maxflow import MaxFlow
from maxsum.inference.runtime.run import Run

_LINKS_PER_SLOT = 4


class _Links(NamedTuple):
    """With empty `ends` and `capacity`, links are only counted."""

    ends: Ints  # (2l,) steps
    capacity: Floats  # (2l,)
    edge_start: Ints  # (m + 1,) the links of edge e start here; those within nodes follow
    live: Ints  # (2, k) scratch: the rows and the columns of a table that allow something


def _counted_links(run: Run) -> _Links:
    edge_start = np.zeros(len(run.layout.table) + 1, np.int64)
    live = np.empty((2, most_labels(run.layout)), np.int64)
    links = _Links(np.empty(0, np.int32), np.empty(0), edge_start, live)
    _link_edges(run.layout, run.big_m, zero_phi(run.layout), links)
    return links


def has_dense_links(run: Run) -> bool:
    """Whether tables bend nearly everywhere, as a quadratic does. A cut is then very slow."""
    if run.is_proved or most_labels(run.layout) <= 2 * _LINKS_PER_SLOT:
        return False
    return bool(_counted_links(run).edge_start[-1] > _LINKS_PER_SLOT * run.layout.slot_start[-1])


def solve_cut(run: Run) -> None:
    edge = first_non_supermodular_edge(run.given)
    if edge >= 0:
        raise InputError(
            f'method "cut" needs supermodular tables, but that of '
            f"{name_edge(run.given.graph.ends.reshape(-1, 2), edge)} is not supermodular"
        )
    if run.is_proved:
        return
    layout, phi = run.layout, zero_phi(run.layout)
    n = len(layout.graph.order)
    n_steps = len(layout.unary) - n
    _, _, edge_start, live = _counted_links(run)
    n_arcs = 2 * (edge_start[-1] + np.maximum(np.diff(layout.label_start) - 2, 0).sum())
    links = _Links(np.empty(n_arcs, np.int32), np.empty(n_arcs), edge_start, live)
    _link_edges(layout, run.big_m, phi, links)
    excess, flow = np.zeros(n_steps), np.zeros(n_arcs // 2)
    finite = layout._replace(unary=np.maximum(layout.unary, -run.big_m))
    _link_nodes(finite, phi, links, excess)
    network = MaxFlow(build_adjacency(n_steps, links.ends), links.capacity)
    network.excess[:] = excess

    is_source_side = network.push(flow, run.budget, band=n_steps)
    _add_flow(layout, links, flow, phi)
    climbed = np.concatenate([[0], np.cumsum(is_source_side)])
    run.offer_labels(np.diff(climbed[layout.label_start - np.arange(n + 1)]))
    run.offer_phi(phi)


@inline
def _step(layout: Layout, v: int, label: int) -> int:
    return layout.label_start[v] - v + label - 1


@inline
def _put(links: _Links, link: int, tail: int, head: int, along: float, against: float) -> None:
    if len(links.ends):
        links.ends[2 * link], links.ends[2 * link + 1] = tail, head
        links.capacity[2 * link], links.capacity[2 * link + 1] = along, against


@inline
def _list_live(layout: Layout, arc: int, live: Ints) -> int:
    count = 0
    for here in range(n_slots(layout, arc)):
        for there in range(n_slots(layout, arc ^ 1)):
            if pair_score(layout, arc, here, there) > -np.inf:
                live[count] = here
                count += 1
                break
    return count


@inline
def _fill_dead(phi: Floats, live: Ints, big_m: float) -> None:
    """A label that the table always forbids pays the big M at its node."""
    i = 0
    for label in range(len(phi)):
        if i < len(live) and label == live[i]:
            i += 1
        else:
            phi[label] = phi[live[max(i - 1, 0)]] + big_m


@inline
def _cell(layout: Layout, e: int, a: int, above: int, b: int, left: int) -> tuple[float, ...]:
    """The four corners, in reading order."""
    return (
        pair_score(layout, 2 * e, above, left),
        pair_score(layout, 2 * e, above, b),
        pair_score(layout, 2 * e, a, left),
        pair_score(layout, 2 * e, a, b),
    )


@kernel
def _link_edges(layout: Layout, big_m: float, phi: Floats, links: _Links) -> None:
    """Walk down each table's staircase, setting φ so that its entries become 0. Each 2 × 2 cell
    then gives a link of capacity g(above, left) + g(a, b) − g(above, b) − g(a, left)."""
    link = 0
    for e in range(len(layout.table)):
        u, v = layout.graph.ends[2 * e], layout.graph.ends[2 * e + 1]
        rows = links.live[0][: _list_live(layout, 2 * e, links.live[0])]
        columns = links.live[1][: _list_live(layout, 2 * e + 1, links.live[1])]
        phi_u = phi[layout.slot_start[2 * e] : layout.slot_start[2 * e + 1]]
        phi_v = phi[layout.slot_start[2 * e + 1] : layout.slot_start[2 * e + 2]]
        phi_u[rows[0]], phi_v[columns[0]] = 0.0, -pair_score(layout, 2 * e, rows[0], columns[0])
        j = 0  # the staircase's column in the row above
        for i in range(1, len(rows) + 1):
            above, a = rows[i - 1], rows[min(i, len(rows) - 1)]
            is_diagonal = False
            while j + 1 < len(columns):
                _, right, down, across = _cell(layout, e, a, above, columns[j + 1], columns[j])
                if i < len(rows) and right <= max(down, across):
                    is_diagonal = across >= down
                    break
                j += 1
                phi_v[columns[j]] = -right - phi_u[above]
            if i == len(rows):
                break
            if not is_diagonal:
                phi_u[a] = -pair_score(layout, 2 * e, a, columns[j]) - phi_v[columns[j]]
            for c in range(1, len(columns)):
                corner, right, down, across = _cell(layout, e, a, above, columns[c], columns[c - 1])
                if is_diagonal and c == j + 1:
                    # Any rise from right − across to corner − down keeps both links open.
                    rise = min(max(right - across, 0.0), corner - down)
                    phi_u[a] = phi_u[above] + rise
                    phi_v[columns[c]] = -across - phi_u[a]
                    along, against = corner - down - rise, across - right + rise
                else:
                    outer = down if c <= j else right
                    bend = big_m if outer == -np.inf else (corner - down) + (across - right)
                    along, against = (bend, 0.0) if c <= j else (0.0, bend)
                if along > 0 or against > 0:
                    tail, head = _step(layout, u, a), _step(layout, v, columns[c])
                    along = min(max(along, 0.0), big_m)
                    _put(links, link, tail, head, along, min(max(against, 0.0), big_m))
                    link += 1
            j += is_diagonal
        _fill_dead(phi_u, rows, big_m)
        _fill_dead(phi_v, columns, big_m)
        links.edge_start[e + 1] = link


@kernel
def _link_nodes(layout: Layout, phi: Floats, links: _Links, excess: Floats) -> None:
    """Cutting a node's chain after step a costs what label a loses under φ."""
    link = links.edge_start[-1]
    for v in range(len(layout.graph.order)):
        k, peak = n_labels(layout, v), -np.inf
        for a in range(k):
            peak = max(peak, node_entry(layout, phi, v, a))
        for a in range(k if k > 1 else 0):
            loss = peak - node_entry(layout, phi, v, a)
            if a == 0:
                excess[_step(layout, v, 1)] += loss
            elif a == k - 1:
                excess[_step(layout, v, a)] -= loss
            else:
                _put(links, link, _step(layout, v, a), _step(layout, v, a + 1), loss, np.inf)
                link += 1


@kernel
def _add_flow(layout: Layout, links: _Links, flow: Floats, phi: Floats) -> None:
    """A link's flow moves score between the labels above its two steps."""
    for e in range(len(layout.table)):
        for link in range(links.edge_start[e], links.edge_start[e + 1]):
            for side in range(2 if flow[link] else 0):
                arc = 2 * e + side
                first = links.ends[2 * link + side] - _step(layout, layout.graph.ends[arc], 0)
                for slot in range(layout.slot_start[arc] + first, layout.slot_start[arc + 1]):
                    phi[slot] += -flow[link] if side else flow[link]
