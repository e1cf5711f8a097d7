"""Which variable to decide next: a heap by how often each has been in recent conflicts (VSIDS)."""

from typing import NamedTuple

import numpy as np

from maxsum.core.arrays import Floats, Ints
from maxsum.core.kernels.jit import inline

_RESCALE_AT = 1e100


class Activity(NamedTuple):
    score: Floats
    step: Floats  # (1,) what a conflict adds. It grows, so that older ones fade
    heap: Ints
    place: Ints  # each variable's place in the heap, or -1
    size: Ints  # (1,)


def new_activity(n: int) -> Activity:
    heap, place = np.full((2, n), -1, np.int32)
    return Activity(np.zeros(n), np.ones(1), heap, place, np.zeros(1, np.int64))


@inline
def _rise(activity: Activity, x: int, i: int) -> None:
    heap = activity.heap
    while i and activity.score[heap[(i - 1) >> 1]] < activity.score[x]:
        heap[i] = heap[(i - 1) >> 1]
        activity.place[heap[i]], i = i, (i - 1) >> 1
    heap[i], activity.place[x] = x, i


@inline
def insert(activity: Activity, x: int) -> None:
    if activity.place[x] < 0:
        activity.size[0] += 1
        _rise(activity, x, activity.size[0] - 1)


@inline
def bump(activity: Activity, x: int) -> None:
    activity.score[x] += activity.step[0]
    if activity.score[x] > _RESCALE_AT:
        for other in range(len(activity.score)):
            activity.score[other] /= _RESCALE_AT
        activity.step[0] /= _RESCALE_AT
    if activity.place[x] >= 0:
        _rise(activity, x, activity.place[x])


@inline
def pop(activity: Activity) -> int:
    """The most active variable, or -1."""
    if not activity.size[0]:
        return -1
    activity.size[0] -= 1
    heap, size, score = activity.heap, activity.size[0], activity.score
    top, last, i = heap[0], heap[size], 0
    while 2 * i + 1 < size:
        child = 2 * i + 1 + (2 * i + 2 < size and score[heap[2 * i + 2]] > score[heap[2 * i + 1]])
        if score[heap[child]] <= score[last]:
            break
        heap[i] = heap[child]
        activity.place[heap[i]], i = i, child
    heap[i], activity.place[last], activity.place[top] = last, i, -1
    return int(top)
