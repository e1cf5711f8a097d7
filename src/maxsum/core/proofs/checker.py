"""Follows a proof step by step, and finds the bound that it proves.

A proof is a tree, written depth first. Throughout, every labelling that scores above the target is
either within a branch that is still open, or scores at most `bound`.
"""

from typing import BinaryIO

import numpy as np

from maxsum.core.arrays import Floats, Ints, ranges
from maxsum.core.higher_order.assignment import Distinct
from maxsum.core.packed import PackedProblem
from maxsum.core.proofs import steps
from maxsum.core.proofs.leaves import leaf_bound
from maxsum.core.proofs.state import ProofState
from maxsum.core.proofs.steps import FalseProof, ProofStep

MOST_PROOF_ENTRIES = 1 << 26
_LARGEST_PHI = 1e280
# Sums of losses, which all have one sign, are out by less than this share.
_LESS = 1 - 1e-9


def n_pairs(problem: PackedProblem) -> int:
    return int(problem.n_labels[problem.graph.edges].prod(axis=1).sum())


def proved_bound(problem: PackedProblem, file: BinaryIO) -> float:
    """On every labelling's score, less the sum of all maxima. Raises `FalseProof`."""
    checker, number = Checker(problem, steps.read_target(file)), 0
    longest = len(checker.state.phi) + len(checker.state.label_node) + 1
    try:
        for step in steps.read_steps(file, longest):
            checker.take(step)
            number += 1
    except FalseProof as error:
        raise FalseProof(f"at step {number + 1}, {error}") from None
    if not checker.is_finished:
        raise FalseProof("it ends with a branch still open")
    return checker.bound


class Checker:
    def __init__(self, problem: PackedProblem, target: float) -> None:
        if not target < np.inf:
            raise FalseProof("its target is not a number")
        if n_pairs(problem) > MOST_PROOF_ENTRIES:
            raise FalseProof(
                f"a proof takes a problem of at most {MOST_PROOF_ENTRIES:,} pairs of labels"
            )
        self.state, self.target, self.bound, self.is_finished = (
            ProofState(problem),
            target,
            target,
            False,
        )
        # For each open split: the entries before it, and the labels of its first branch.
        self._open: list[tuple[int, Ints]] = []
        self._groups = [
            own.nodes
            for own in problem.factors
            if isinstance(own, Distinct) and own.penalty == np.inf
        ]
        self._room = 2 * len(problem.graph.edges) + len(self.state.counts)

    def take(self, step: ProofStep) -> None:
        kind, numbers, values = step
        if self.is_finished:
            raise FalseProof("it goes on after its last leaf")
        if kind == steps.PHI:
            self._set_phi(numbers, values)
        elif kind == steps.REDUCE and not len(numbers):
            while self._drop_hopeless() or self._count_labels():
                pass
        elif kind == steps.DISTINCT:
            self._add_group(self._nodes(numbers))
        elif kind == steps.SPLIT and len(numbers):
            self._split(int(self._nodes(numbers[:1])[0]), numbers[1:])
        elif kind == steps.CLOSE:
            order = self._nodes(numbers)
            self.close(leaf_bound(self.state, order[self.state.n_live[order] > 1]))
        else:
            raise FalseProof("a step is of no known kind")

    def close(self, bound: float) -> None:
        """Go on to the second branch of the latest split."""
        self.bound, self.is_finished = max(self.bound, bound), not self._open
        if self._open:
            n_entries, labels = self._open.pop()
            self.state.go_back(n_entries)
            self.state.remove_labels(labels)

    def _nodes(self, numbers: Ints) -> Ints:
        if numbers.max(initial=-1) >= len(self.state.counts) or len(np.unique(numbers)) < len(
            numbers
        ):
            raise FalseProof("a node does not exist, or is listed twice")
        return numbers

    def _set_phi(self, slots: Ints, values: Floats) -> None:
        if (
            slots.max(initial=-1) >= len(self.state.phi)
            or not (np.abs(values) <= _LARGEST_PHI).all()
        ):
            raise FalseProof("phi has a slot that does not exist, or a value that is too large")
        self.state.set_phi(slots, values)

    def _split(self, v: int, kept: Ints) -> None:
        state = self.state
        live = np.flatnonzero(state.is_live[state.label_start[v] : state.label_start[v + 1]])
        is_kept = np.isin(live, kept)
        if is_kept.all() or not is_kept.any():
            raise FalseProof(f"a split leaves node {v} no label on one side")
        self._open.append((state.n_entries, state.label_start[v] + live[is_kept]))
        state.depth += 1
        state.remove_labels(state.label_start[v] + live[~is_kept])

    def _drop_hopeless(self) -> bool:
        """Remove the labels and entries with which the energy is at most the target. Returns
        whether a label went."""
        state, energy = self.state, self.state.energy
        if energy.total <= self.target:
            return False
        least, labels = (self.target - energy.total) / _LESS, state.slot_label[: len(energy.slots)]
        losses = energy.nodes + np.bincount(labels, energy.slots, len(energy.nodes))
        is_kept = losses > least
        elsewhere = np.where(is_kept[labels], losses[labels], -np.inf) - np.where(
            is_kept[labels], energy.slots, 0.0
        )
        _, first, second = state.entries
        state.keep_entries(energy.entries + elsewhere[first] + elsewhere[second] > least)
        if len(hopeless := np.flatnonzero(state.is_live & ~is_kept)):
            state.remove_labels(hopeless)
        return len(hopeless) > 0

    def _add_group(self, nodes: Ints) -> None:
        state, edges, (_, first, second) = (
            self.state,
            self.state.problem.graph.edges,
            self.state.entries,
        )
        if self._open or len(nodes) < 2 or (room := self._room - len(nodes)) < 0:
            raise FalseProof(
                "a group of nodes is within a branch, is too small, or is one too many"
            )
        is_within = np.isin(edges[:, 0], nodes) & np.isin(edges[:, 1], nodes)
        number = state.slot_label - state.label_start[state.label_node[state.slot_label]]
        may_agree = is_within[state.slot_edge[first]] & (number[first] == number[second])
        if 2 * is_within.sum() < len(nodes) * (len(nodes) - 1) or may_agree.any():
            raise FalseProof("the nodes of a group need not all differ")
        self._groups, self._room = [*self._groups, nodes], room

    def _count_labels(self) -> bool:
        """In each group, a label that one node must take goes from the others. With as many labels
        as nodes, each must be taken; with fewer, no labelling is left. Returns whether one went."""
        state = self.state
        if not self._groups or state.energy.total <= self.target:
            return False
        members, sizes = np.concatenate(self._groups), np.array([*map(len, self._groups)])
        labels, widest = (
            ranges(state.label_start[members], state.counts[members]),
            state.counts[members].max(),
        )
        is_live = state.is_live[labels]
        group = np.arange(len(sizes)).repeat(sizes).repeat(state.counts[members])[is_live]
        labels, nodes = labels[is_live], state.label_node[labels[is_live]]
        keys, key, n_takers = np.unique(
            group * widest + labels - state.label_start[nodes],
            return_inverse=True,
            return_counts=True,
        )
        spare = (np.bincount(keys // widest, minlength=len(sizes)) - sizes)[group]
        is_fixed = state.n_live[nodes] == 1
        is_lost = (np.bincount(key, is_fixed)[key] > is_fixed) | (spare < 0)
        needed = np.zeros(len(state.label_node), bool)
        needed[labels[(spare == 0) & (n_takers[key] == 1)]] = True
        is_lost |= np.bincount(state.label_node, needed)[nodes] > needed[labels]
        if is_lost.any():
            state.remove_labels(labels[is_lost])
        return bool(is_lost.any())
