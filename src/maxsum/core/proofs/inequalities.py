"""Inequalities that every labelling meets, confirmed from the graph and listed term by term."""

import numpy as np

from maxsum.core.arrays import Ints, ranges, starts_of
from maxsum.core.proofs.state import ProofState
from maxsum.core.proofs.steps import FalseProof

MOST_TERMS = 1 << 23


def add_cliques(state: ProofState, numbers: Ints) -> None:
    """If s of a clique's labels are taken, then s − s(s − 1)/2 ≤ 1."""
    sizes, row, labels = _lists(numbers, len(state.label_node))
    _check_room(state, sizes @ sizes.astype(float))
    if (np.diff(row * len(state.label_node) + labels) <= 0).any():
        raise FalseProof("the labels of a clique do not ascend")
    own, nodes = np.arange(len(labels)).repeat(sizes[row]), state.label_node[labels]
    other, n = ranges(starts_of(sizes)[row], sizes[row]), len(state.counts)
    keys, wanted = state.edges @ [n, 1], nodes[own] * n + nodes[other]
    is_edge = np.isin(wanted, keys)
    if 2 * is_edge.sum() + (nodes[own] == nodes[other]).sum() < len(own):
        raise FalseProof("two nodes of a clique have no edge")
    own, other, order = own[is_edge], other[is_edge], keys.argsort()
    edge = order[keys[order].searchsorted(wanted[is_edge])]
    number = labels - state.label_start[nodes]
    places = state.pair_start[edge] + number[own] * state.counts[nodes[other]] + number[other]
    is_left = state.is_left[places]
    row = np.append(row, row[own[is_left]])
    terms = np.append(labels, len(state.label_node) + places[is_left])
    state.add_inequalities(np.bincount(row), terms[row.argsort(kind="stable")], 1.0)


def add_cycles(state: ProofState, numbers: Ints) -> None:
    """A closed walk changes sides an even number of times, so one of its literals holds."""
    n, m, is_live = len(state.counts), len(state.edges), state.is_live
    sizes, row, literals = _lists(numbers, 2 * (m + n))
    ends = np.concatenate([state.edges, np.column_stack([np.arange(n), np.full(n, n)])])
    _, degrees = np.unique(row[:, None] * (n + 1) + ends[literals >> 1], return_counts=True)
    if (degrees % 2).any() or not (np.bincount(row, literals & 1) % 2).all():
        raise FalseProof("a cycle is not closed, or is not odd")
    side = is_live.cumsum() - starts_of(state.n_live)[state.label_node] > 1
    _, first, second, places = state.entries
    agree = side[state.slot_label[first]] == side[state.slot_label[second]]
    literal = np.append(2 * (m + state.label_node) + ~side, 2 * state.slot_edge[first] + agree)
    terms = np.append(np.arange(len(side)), len(side) + places)[literal.argsort(kind="stable")]
    counts = np.bincount(literal, minlength=2 * (m + n))
    _check_room(state, counts[literals].sum() + len(sizes))
    terms = terms[ranges(starts_of(counts)[literals], counts[literals])]
    state.add_inequalities(np.bincount(row, counts[literals]).astype(np.int64), terms, -1.0)


def _lists(numbers: Ints, limit: int) -> tuple[Ints, Ints, Ints]:
    """From their count, their sizes and their members: the sizes, each member's list, and it."""
    sizes, members = np.split(numbers[1:], [numbers[:1].sum()])
    if not len(sizes) or not sizes.all() or sizes.sum() != len(members) or members.max() >= limit:
        raise FalseProof("a list is empty, has the wrong size, or names what does not exist")
    return sizes, np.arange(len(sizes)).repeat(sizes), members


def _check_room(state: ProofState, more: float) -> None:
    if len(state.inequalities.terms) + len(state.multipliers) + more > MOST_TERMS:
        raise FalseProof(f"its inequalities have more than {MOST_TERMS:,} terms")
