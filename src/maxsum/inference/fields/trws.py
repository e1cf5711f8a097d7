"""TRW-S on a field, with one message for each edge, on any number of threads.

Messages in single precision are rounded up, or the bound is raised by the most that rounding
could have taken from it. Either way it stays true.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from maxsum.core.arrays import EPSILON, Floats, Ints, aligned_zeros
from maxsum.core.fields import Field, weight_of
from maxsum.core.kernels.bits import lowest_bit
from maxsum.core.kernels.jit import inline, kernel
from maxsum.core.kernels.lanes import (
    LANES,
    SINGLES,
    bits_above,
    greatest,
    load,
    multiply_add,
)
from maxsum.core.system.threads import Mapper
from maxsum.inference.fields.node_updates import (
    SINGLE_ERROR,
    arcs_around,
    visit,
    visit_cross,
    visit_cross_in_singles,
)
from maxsum.inference.fields.schedule import is_cross, schedule, stretches
from maxsum.inference.fields.warm_flows import Received
from maxsum.inference.messages.distance_max import DistanceBuffers, new_distance_buffers, stride_of
from maxsum.inference.messages.transposed import padded

# In an image, the data of the pixel this far on is fetched early.
_LEAD = 64
_SAMPLED_NODES, _WIDEST_SINGLE_RATIO = 500, 1e4
_NO_PHI = np.empty(0)


class FieldSweeps:
    def __init__(self, field: Field, peaks: Floats) -> None:
        graph, self._stops = schedule(field.graph)
        self._field = field._replace(graph=graph)
        self._stretches = [stretches(graph, *ends) for ends in pairwise(self._stops)]
        self._peaks, self._forward = peaks, False
        m, widest = len(field.graph.ends) // 2, field.weight.max() * field.penalty.profile[-1]
        is_single = _suits_singles(field, peaks, widest)
        self._messages = aligned_zeros(m * padded(field.k), np.float32 if is_single else float)
        self._work = [new_distance_buffers(field.penalty) for _ in self._stops[1:]]
        tilt = field.k if field.penalty.power == 1 else field.penalty.profile[-1]
        self._rounding = (
            16 * EPSILON * m * field.weight.mean() * max(tilt, field.penalty.profile[-1])
        )
        if _uses_singles(field, self._messages, self._work[0]):
            total = m * field.weight.mean() * field.penalty.profile[-1]
            self._rounding += SINGLE_ERROR * min(len(peaks) * widest, 2 * total)
        reach = self._work[0].reach
        per_group = 2 if reach <= 1 else 9 if field.penalty.power == 1 else 5 + 1.5 * min(reach, 48)
        self.cost = 20_000 + (m + len(peaks) / 2) * (6 + per_group * padded(field.k) / LANES)
        self.is_between_sweeps = True

    def sweep(self, each: Mapper = map) -> tuple[float, float]:
        """One pass, in the other direction from the last. Returns the new bound, and how much of
        it is an allowance for rounding."""
        self.is_between_sweeps, self._forward = False, not self._forward
        bound, size = self._pass(each, self._messages, self._forward, _NO_PHI, self._work)
        self.is_between_sweeps = True
        allowance = 1e-13 * size + self._rounding
        return bound + allowance, allowance

    def decode(self, each: Mapper = map) -> Ints:
        """Walk back along the last sweep, giving each node its best label beside those fixed."""
        labels, forward = np.empty(len(self._peaks), np.int64), not self._forward

        def decode_block(i: int) -> None:
            first, last = self._stops[i : i + 2]
            _decode(self._field, self._messages, first, last, forward, self._work[i], labels)

        self._in_turn(each, decode_block, forward)
        return labels

    def phi(self) -> Floats:
        """The φ of one more sweep, whose energy is no higher than the last bound."""
        phi = np.zeros(len(self._field.graph.ends) * self._field.k)
        work = [new_distance_buffers(self._field.penalty)] * len(self._work)
        self._pass(map, self._messages.astype(float), not self._forward, phi, work)
        return phi

    def received(self) -> Received:
        """The messages as they stand. They change with the next sweep."""
        graph = self._field.graph
        rank = np.empty_like(graph.order)
        rank[graph.order] = np.arange(len(rank), dtype=rank.dtype)
        at_second = (rank[graph.ends[::2]] < rank[graph.ends[1::2]]) == self._forward
        return Received(self._messages.reshape(len(at_second), -1), at_second)

    def _in_turn(self, each: Mapper, take: Callable[[int], Any], forward: bool) -> list[Any]:
        separator = len(self._stops) - 2
        if forward:
            return [*each(take, range(separator)), take(separator)]
        return [take(separator), *each(take, range(separator))]

    def _pass(
        self, each: Mapper, messages: Any, forward: bool, phi: Floats, work: list[DistanceBuffers]
    ) -> tuple[float, float]:
        def sweep_block(i: int) -> tuple[float, float]:
            starts = self._stretches[i]
            return _sweep(self._field, self._peaks, messages, starts, forward, work[i], phi)

        bounds, sizes = zip(*self._in_turn(each, sweep_block, forward), strict=True)
        return sum(bounds), sum(sizes)


def _suits_singles(field: Field, peaks: Floats, widest: float) -> bool:
    """Not on a forest, where an exact sweep is a proof, nor if a penalty would drown the scores."""
    if field.unary.dtype != np.float32 or field.graph.is_forest or not 1e-20 < widest < 1e30:
        return False
    step = len(peaks) // _SAMPLED_NODES + 1
    losses = peaks[::step, None] - field.unary.reshape(-1, field.k)[::step]
    losses = losses[(losses > 0) & (losses < np.inf)]
    return not len(losses) or widest <= _WIDEST_SINGLE_RATIO * float(np.quantile(losses, 0.25))


@inline
def _uses_singles(field: Field, messages: Any, work: DistanceBuffers) -> bool:
    return (
        messages.itemsize == 4
        and not len(work.spreads)
        and stride_of(field.penalty, work) % SINGLES == 0
    )


@kernel
def _sweep(
    field: Field,
    peaks: Floats,
    messages: Any,
    starts: Ints,
    forward: bool,
    work: DistanceBuffers,
    phi: Floats,
) -> tuple[float, float]:
    """Returns some stretches' part of the bound, and the size of its terms. Fills `phi`, if any."""
    graph, way = field.graph, 1 if forward else -1
    bound = size = 0.0
    in_singles = _uses_singles(field, messages, work)
    for i in range(len(starts) - 1):
        stretch = i if forward else len(starts) - 2 - i
        v = graph.order[starts[stretch] if forward else starts[stretch + 1] - 1]
        offsets = range(0, way * (starts[stretch + 1] - starts[stretch]), way)
        if len(phi) or not is_cross(graph, v):
            for j in offsets:
                part = visit(field, peaks[v + j], messages, v + j, forward, work, phi)
                bound, size = bound + part, size + abs(part)
            continue
        behind, ahead = graph.split[v] - 1 - way, graph.split[v] - 1 + way
        left, up = graph.arcs[behind] >> 1, graph.arcs[behind + 1] >> 1
        right, down = graph.arcs[ahead] >> 1, graph.arcs[ahead + 1] >> 1
        for j in offsets:
            edges = left + j, up + j, right + j, down + j
            cross = field, peaks[v + j], messages, v + j, edges, way * _LEAD, work
            part = visit_cross_in_singles(*cross) if in_singles else visit_cross(*cross)
            bound, size = bound + part, size + abs(part)
    return bound, size


@kernel
def _decode(
    field: Field,
    messages: Any,
    first_step: int,
    last_step: int,
    forward: bool,
    work: DistanceBuffers,
    labels: Ints,
) -> None:
    """y_v = argmax_a [q_v(a) + the messages from ahead + g(a, y_u) for each u behind]"""
    graph, k, stride = field.graph, field.k, stride_of(field.penalty, work)
    for step in range(first_step, last_step):
        v = graph.order[step if forward else first_step + last_step - 1 - step]
        first, last, first_ahead, last_ahead = arcs_around(field, v, forward)
        top, label = -np.inf, 0
        for a in range(0, stride, LANES):
            scores = load(field.unary, v * k + a, k - a, -np.inf)
            for i in range(first, last):
                arc = graph.arcs[i]
                if first_ahead <= i < last_ahead:
                    scores += load(messages, (arc >> 1) * stride + a, LANES, 0.0)
                else:
                    row = load(work.penalties, stride + a - labels[graph.ends[arc ^ 1]], LANES, 0.0)
                    scores = multiply_add(weight_of(field, arc >> 1), row, scores)
            best = greatest(scores)
            label = a + lowest_bit(~bits_above(best, scores)) if best > top else label
            top = max(top, best)
        labels[v] = label
