"""What is left of a problem at one node of a proof, and its energy under φ.

Every node, edge and factor is counted from its own maximum, so no score is above 0. Each number is
first raised by more than its rounding can take away, so every bound here is true.
"""

from typing import NamedTuple

import numpy as np

from maxsum.core.arrays import EPSILON, Flags, Floats, Ints, ranges, starts_of
from maxsum.core.packed import PackedProblem

_LIVE = np.iinfo(np.int64).max
_SMALLER = 1 - 4 * EPSILON


class Energy(NamedTuple):
    """The sum of all maxima under φ, and how far each label and entry lies below its own."""

    total: float
    nodes: Floats  # for each label; -inf if it is removed
    slots: Floats  # for each slot of an edge, its best entry's
    entries: Floats
    factor_peaks: list[float]


class ProofState:
    """An *entry* is an allowed pair of labels on an edge, given by its two slots. A *slot* is a
    place in φ: a label at one end of an edge, or at one node of a factor."""

    def __init__(self, problem: PackedProblem) -> None:
        self.problem, data, self.counts = problem, problem.layout, problem.n_labels
        self.label_start, self.slot_start, ends = (
            data.label_start,
            data.slot_start,
            problem.graph.edges.ravel(),
        )
        self.label_node = np.arange(len(self.counts)).repeat(self.counts)
        self.slot_edge = np.arange(len(ends)).repeat(self.counts[ends]) // 2
        self.slot_label = np.concatenate(
            [ranges(self.label_start[ends], self.counts[ends]), *problem.factor_labels]
        )
        self.factor_start = self.slot_start[-1] + starts_of([*map(len, problem.factor_labels)])
        self.phi = np.zeros(len(self.slot_label))
        self._degree = np.bincount(self.slot_label, minlength=len(data.unary))

        self._unary = _from_tops(data.unary, self.label_start)
        self._removed_at = np.where(self._unary > -np.inf, _LIVE, -1)
        rows, columns = self.counts[problem.graph.edges.T]
        scores = data.pool[ranges(data.table_start[data.table], rows * columns)]
        scores = _from_tops(scores * data.weight.repeat(rows * columns), starts_of(rows * columns))
        row_slots, widths = ranges(self.slot_start[:-1:2], rows), columns.repeat(rows)
        slots = row_slots.repeat(widths), ranges(self.slot_start[1::2].repeat(rows), widths)
        self._entries, self.n_entries = (scores, *slots), len(scores)
        self.depth = 0
        self._energy: Energy | None = None
        self.keep_entries(scores > -np.inf)

    @property
    def is_live(self) -> Flags:
        return self._removed_at == _LIVE

    @property
    def n_live(self) -> Ints:
        return np.bincount(self.label_node[self.is_live], minlength=len(self.counts))

    @property
    def entries(self) -> tuple[Floats, Ints, Ints]:
        """The scores and the slots of those that are left."""
        scores, first, second = self._entries
        return scores[: self.n_entries], first[: self.n_entries], second[: self.n_entries]

    def set_phi(self, slots: Ints, values: Floats) -> None:
        self.phi[slots], self._energy = values, None

    def remove_labels(self, labels: Ints) -> None:
        self._removed_at[labels], self._energy = (
            np.minimum(self._removed_at[labels], self.depth),
            None,
        )

    def keep_entries(self, is_kept: Flags) -> None:
        """The others move behind them, where `go_back` finds them again."""
        if (n_kept := int(np.count_nonzero(is_kept))) < self.n_entries:
            holes, fillers = (
                np.flatnonzero(~is_kept[:n_kept]),
                n_kept + np.flatnonzero(is_kept[n_kept:]),
            )
            for column in self._entries:
                column[holes], column[fillers] = column[fillers], column[holes]
            self.n_entries, self._energy = n_kept, None

    def go_back(self, n_entries: int) -> None:
        """Undo what was removed at this depth."""
        self._removed_at[self._removed_at >= self.depth] = _LIVE
        self.depth, self.n_entries, self._energy = self.depth - 1, n_entries, None

    @property
    def energy(self) -> Energy:
        if self._energy is None:
            self._energy = self._measure()
        return self._energy

    def factor_phi(self, i: int) -> Floats:
        """Raised for rounding, and -inf at the labels that are removed."""
        slots, arity = slice(*self.factor_start[i : i + 2]), len(self.problem.factors[i].nodes)
        raised = self.phi[slots] + 2 * (arity + 1) * EPSILON * np.abs(self.phi[slots])
        return np.where(self._removed_at[self.slot_label[slots]] == _LIVE, raised, -np.inf)

    def _measure(self) -> Energy:
        is_live, size, (scores, first, second) = self.is_live, np.abs(self.phi), self.entries
        taken, taken_size = (
            np.bincount(self.slot_label, own, len(is_live)) for own in (self.phi, size)
        )
        nodes = np.where(
            is_live, self._unary - taken + (self._degree + 2) * EPSILON * taken_size, -np.inf
        )
        moved = np.where(is_live[self.slot_label], self.phi + 4 * EPSILON * size, -np.inf)
        entries, slots = (
            scores + moved[first] + moved[second],
            np.full(self.slot_start[-1], -np.inf),
        )
        np.maximum.at(slots, first, entries)
        np.maximum.at(slots, second, entries)
        at_nodes = np.maximum.reduceat(nodes, self.label_start[:-1])
        at_edges, at_factors = np.maximum.reduceat(slots, self.slot_start[:-1:2]), []
        for i, factor in enumerate(
            self.problem.factors if at_nodes.min(initial=0) > -np.inf else ()
        ):
            phi = self.factor_phi(i)
            at_factors.append(factor.peak_among(phi, phi > -np.inf) - factor.extent[1])
        peaks = np.concatenate([at_nodes, at_edges, at_factors])
        if peaks.min(initial=0) == -np.inf:
            return Energy(-np.inf, nodes, slots, entries, at_factors)
        total = float(peaks.sum() + 64 * EPSILON * np.abs(peaks).sum())
        at_slots = at_edges[self.slot_edge]
        return Energy(
            total,
            nodes - at_nodes[self.label_node],
            slots - at_slots,
            entries - at_slots[first],
            at_factors,
        )


def _from_tops(scores: Floats, starts: Ints) -> Floats:
    tops = np.maximum.reduceat(scores, starts[:-1])
    return (scores - np.where(tops > -np.inf, tops, 0.0).repeat(np.diff(starts))) * _SMALLER
