"""The max-product message across a distance penalty: a distance transform, in O(k).

    out(b) = max_a [vector(a) − weight × min(|a − b| ** power, limit)] − top

`top` is the vector's maximum, so a message lies between −weight × limit and 0. Vectors are padded
to whole lanes with -inf.
"""

from typing import Any, NamedTuple

import numpy as np

from maxsum.core.arrays import Floats, Ints, aligned_zeros
from maxsum.core.distances import Penalty, reach_of
from maxsum.core.kernels.jit import inline
from maxsum.core.kernels.lanes import (
    LANES,
    greatest,
    load,
    maxima_down,
    maxima_up,
    maximum,
    multiply_add,
    splat,
    store,
)
from maxsum.inference.messages.transposed import padded

# Up to this distance to the limit, trying every nearer label beats building an envelope.
_WIDEST_WINDOW = 48
_MOST_UNROLLED_LABELS = 32


class DistanceBuffers(NamedTuple):
    belief: Floats
    vector: Floats
    rising: Floats
    ramp: Floats  # 0, 1, 2, ...
    penalties: Floats  # −profile[|d|] at place d + padded k, so that any row is one load
    reach: int  # the first distance whose penalty is the greatest
    apex: Ints  # the parabolas of an envelope
    # A tuple's length is part of its type, so kernels are compiled with these two as constants.
    groups: tuple[int, ...]  # one for each group of lanes in a vector, or none if there are many
    spreads: tuple[int, ...]  # empty if all other labels cost the same


def new_distance_buffers(penalty: Penalty) -> DistanceBuffers:
    size = padded(len(penalty.profile))
    belief, vector, rising = aligned_zeros(3 * (size + 2 * LANES)).reshape(3, -1)
    distances = np.minimum(np.abs(np.arange(-size, size + 1)), len(penalty.profile) - 1)
    reach, apex = reach_of(penalty), np.empty(size, np.int64)
    ramp = np.arange(float(size))
    groups = (0,) * (size // LANES if size <= _MOST_UNROLLED_LABELS else 0)
    penalties = 0.0 - penalty.profile[distances]
    return DistanceBuffers(
        belief, vector, rising, ramp, penalties, reach, apex, groups, (0,) * (reach > 1)
    )


@inline
def stride_of(penalty: Penalty, work: DistanceBuffers) -> int:
    """The length of a padded vector."""
    return LANES * len(work.groups) if len(work.groups) else padded(len(penalty.profile))


@inline
def distance_transform(
    penalty: Penalty,
    work: DistanceBuffers,
    vector: Floats,
    weight: float,
    top: float,
    out: Any,
    at: int,
) -> None:
    """Write the message for `vector` to `out[at:]`, rounding up if that loses precision."""
    k, stride, floor = len(penalty.profile), stride_of(penalty, work), -weight * penalty.profile[-1]
    keep = 1.0 if out.itemsize == 8 else 1 - 2.0**-23
    if len(work.spreads) and weight > 0:
        if penalty.power == 1:
            _spread_linearly(stride, work, vector, weight, top)
        elif work.reach <= _WIDEST_WINDOW:
            _spread_in_window(k, work, vector, weight, top)
        else:
            _spread_by_envelope(k, work, vector, weight, top)
        top = 0.0
    for b in range(0, stride, LANES):
        store(out, at + b, LANES, maximum(load(vector, b, LANES, 0.0) - top, floor) * keep)


@inline
def _spread_linearly(
    stride: int, work: DistanceBuffers, vector: Floats, weight: float, top: float
) -> None:
    """Tilted by the slope, the best source on either side is a running maximum."""
    carried = splat(-np.inf)
    for a in range(0, stride, LANES):
        tilt = load(work.ramp, a, LANES, 0.0) * weight
        tilted = load(vector, a, LANES, 0.0) + tilt
        store(work.rising, a, LANES, maximum(maxima_up(tilted), carried) - tilt)
        carried = maximum(greatest(tilted), carried)
    carried = splat(-np.inf)
    for a in range(stride - LANES, -1, -LANES):
        tilt = load(work.ramp, a, LANES, 0.0) * weight
        tilted = load(vector, a, LANES, 0.0) - tilt
        falling = maximum(maxima_down(tilted), carried) + tilt
        store(vector, a, LANES, maximum(falling, load(work.rising, a, LANES, 0.0)) - top)
        carried = maximum(greatest(tilted), carried)


@inline
def _spread_in_window(
    k: int, work: DistanceBuffers, vector: Floats, weight: float, top: float
) -> None:
    for b in range(0, k, LANES):
        best = splat(-np.inf)
        for a in range(max(b - work.reach + 1, 0), min(b + LANES + work.reach - 1, k)):
            row = load(work.penalties, padded(k) + b - a, LANES, 0.0)
            best = maximum(multiply_add(weight, row, vector[a]), best)
        store(work.rising, b, LANES, best - top)
    for b in range(0, k, LANES):
        store(vector, b, LANES, load(work.rising, b, LANES, 0.0))


@inline
def _crossing(heights: Floats, weight: float, left: int, right: int) -> float:
    """Where the parabola with its apex at `right` overtakes the one at `left`."""
    return (left + right + (heights[left] - heights[right]) / (weight * (right - left))) / 2


@inline
def _spread_by_envelope(
    k: int, work: DistanceBuffers, vector: Floats, weight: float, top: float
) -> None:
    """The upper envelope of parabolas (Felzenszwalb and Huttenlocher, 2012)."""
    heights, apex, count = work.rising, work.apex, 0
    for a in range(k):
        heights[a] = vector[a] - top
        if heights[a] > -np.inf:
            while count > 1 and _crossing(heights, weight, apex[count - 1], a) <= _crossing(
                heights, weight, apex[count - 2], apex[count - 1]
            ):
                count -= 1
            apex[count] = a
            count += 1
    i = 0
    for b in range(k):
        while i + 1 < count and _crossing(heights, weight, apex[i], apex[i + 1]) < b:
            i += 1
        vector[b] = heights[apex[i]] - weight * (b - apex[i]) ** 2
