"""TRW-S on a field of candidates, with one message for each edge.

A message has an entry for each candidate of the node that it was last sent to. Under Potts it
takes O(k) work for k candidates at each end, and under the other penalties O(k²).
"""

from typing import NamedTuple

import numpy as np

from maxsum.core.adjacency import arcs_of
from maxsum.core.arrays import EPSILON, Floats, Ints, starts_of
from maxsum.core.candidates import LEAST, MOST, CandidateField, apart, slot_starts, widths
from maxsum.core.kernels.jit import inline, kernel
from maxsum.core.kernels.lanes import LANES, greatest, load, maximum, splat, store
from maxsum.core.system.threads import Mapper
from maxsum.inference.fields.renumbering import renumbered

_NO_PHI, _NO_SLOTS = np.empty(0), np.empty(0, np.int64)


class _CandidateBuffers(NamedTuple):
    messages: Floats
    start: Ints  # (m + 1,) edge e owns messages[start[e]:start[e + 1]]
    belief: Floats  # over one node's candidates, and spare lanes
    sent: Floats  # (names,) by code; -inf between visits, and for what the node lacks


class CandidateSweeps:
    """As `FieldSweeps`, but on one thread."""

    def __init__(self, given: CandidateField, peaks: Floats) -> None:
        self._given, self.own = given, renumbered(given)
        self._field = field = self.own.field
        self._peaks, self._forward = peaks[self.own.nodes], False
        counts = np.diff(field.label_start)
        first, second = counts[field.graph.ends[::2]], counts[field.graph.ends[1::2]]
        start = starts_of(np.maximum(first, second))
        sent = np.full(len(field.number), -np.inf)
        self._work = _CandidateBuffers(
            np.zeros(start[-1]), start, np.empty(counts.max() + LANES), sent
        )
        self._rounding = 16 * EPSILON * float(widths(field).sum())
        pairs = 2 * float(first @ second) if field.power else 0.0
        self.cost = 20_000 + 20 * len(first) + 3.0 * start[-1] + 2 * len(field.unary) + pairs
        self.is_between_sweeps = True

    def sweep(self, each: Mapper = map) -> tuple[float, float]:
        """One pass, in the other direction from the last. Returns the new bound, and how much of
        it is an allowance for rounding."""
        self.is_between_sweeps, self._forward = False, not self._forward
        parts = np.empty(len(self._peaks))
        _sweep(self._field, self._peaks, self._work, self._forward, parts, _NO_PHI, _NO_SLOTS)
        self.is_between_sweeps = True
        allowance = 1e-13 * float(np.abs(parts).sum()) + self._rounding
        return float(parts.sum()) + allowance, allowance

    def decode(self, each: Mapper = map) -> Ints:
        """Walk back along the last sweep, giving each node its best label beside those fixed."""
        labels = np.empty(len(self._peaks), np.int64)
        _decode(self._field, self._peaks, self._work, not self._forward, labels)
        return self.own.as_given(labels)

    def phi(self) -> Floats:
        """The φ of one more sweep, whose energy is no higher than the last bound."""
        slots, parts = slot_starts(self._given), np.empty(len(self._peaks))
        phi, work = np.zeros(slots[-1]), self._work._replace(messages=self._work.messages.copy())
        slots = slots[arcs_of(self.own.edges)]
        _sweep(self._field, self._peaks, work, not self._forward, parts, phi, slots)
        return phi


@inline
def _arcs_ahead(field: CandidateField, v: int, forward: bool) -> tuple[int, int]:
    first, split, last = field.graph.start[v], field.graph.split[v], field.graph.start[v + 1]
    return (split, last) if forward else (first, split)


@kernel
def _sweep(
    field: CandidateField,
    peaks: Floats,
    work: _CandidateBuffers,
    forward: bool,
    parts: Floats,
    phi: Floats,
    slot_start: Ints,
) -> None:
    """Fills in each node's part of the bound, and `phi`, if any. The update is that of `visit`."""
    graph, n, starts = field.graph, len(peaks), field.label_start
    messages, belief, sent = work.messages, work.belief, work.sent
    for step in range(n):
        v = graph.order[step if forward else n - 1 - step]
        own, k, peak = starts[v], starts[v + 1] - starts[v], peaks[v]
        highest = splat(-np.inf)
        for a in range(0, k, LANES):
            entries = load(field.unary, own + a, k - a, -np.inf) - peak
            for i in range(graph.start[v], graph.start[v + 1]):
                entries += load(messages, work.start[graph.arcs[i] >> 1] + a, k - a, 0.0)
            store(belief, a, LANES, entries)
            highest = maximum(entries, highest)
        first, last = _arcs_ahead(field, v, forward)
        ahead, behind = last - first, graph.start[v + 1] - graph.start[v] - (last - first)
        chains = 1 if graph.is_forest and forward else max(ahead, behind, 1)
        share = 1 / chains
        part = (1 - ahead * share) * greatest(highest) if ahead < chains else 0.0
        for i in range(first, last):
            arc, top = graph.arcs[i], -np.inf
            e, u = arc >> 1, graph.ends[arc ^ 1]
            at, weight, least = work.start[e], field.weight[e], field.spans[e, LEAST]
            other, other_k = starts[u], starts[u + 1] - starts[u]
            for a in range(k):
                entry = belief[a] * share - messages[at + a]
                sent[field.code[own + a]], top = entry, max(top, entry)
            floor = -weight * (field.spans[e, MOST] - least)
            if field.power == 0:
                for b in range(other_k):
                    messages[at + b] = max(sent[field.code[other + b]] - top, floor)
            else:
                for b in range(other_k):
                    best, there = floor, field.code[other + b]
                    for here in field.code[own : own + k]:
                        penalty = weight * (apart(field, here, there) - least)
                        best = max(best, sent[here] - top - penalty)
                    messages[at + b] = best
            if len(phi):
                for a in range(k):
                    phi[slot_start[arc] + a] = max(sent[field.code[own + a]], top + floor)
                for b in range(other_k):
                    phi[slot_start[arc ^ 1] + b] = -messages[at + b]
            part += top
        for a in range(k if ahead else 0):
            sent[field.code[own + a]] = -np.inf
        parts[v] = part


@kernel
def _decode(
    field: CandidateField, peaks: Floats, work: _CandidateBuffers, forward: bool, labels: Ints
) -> None:
    """y_v = argmax_a [q_v(a) + the messages from ahead + g(a, y_u) for each u behind]"""
    graph, n, starts, scores = field.graph, len(labels), field.label_start, work.belief
    for step in range(n):
        v = graph.order[step if forward else n - 1 - step]
        own, k = starts[v], starts[v + 1] - starts[v]
        first, last = _arcs_ahead(field, v, forward)
        for a in range(k):
            scores[a] = field.unary[own + a] - peaks[v]
        for i in range(graph.start[v], graph.start[v + 1]):
            e, u = graph.arcs[i] >> 1, graph.ends[graph.arcs[i] ^ 1]
            if first <= i < last:
                for a in range(k):
                    scores[a] += work.messages[work.start[e] + a]
            else:
                fixed, least = field.code[starts[u] + labels[u]], field.spans[e, LEAST]
                for a in range(k):
                    scores[a] -= field.weight[e] * (
                        apart(field, field.code[own + a], fixed) - least
                    )
        label = 0
        for a in range(k):
            label = a if scores[a] > scores[label] else label
        labels[v] = label
