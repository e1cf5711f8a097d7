"""The parts of Numba that we replace, against plain Python."""

from itertools import product
from typing import NamedTuple

import numpy as np
import pytest

from maxsum.core.kernels.jit import by_type, inline, kernel
from maxsum.core.kernels.machine import TARGET


class Inner(NamedTuple):
    table: np.ndarray
    is_on: bool


class Outer(NamedTuple):
    scale: float
    inner: Inner
    values: np.ndarray
    nothing: None = None


@inline
def before(values, i):
    return values[i - 1]


@kernel
def around_the_start(values, i):
    values[i - 2] = 7.0
    return values[i - 1], before(values, i), values[-1]


def test_only_a_constant_counts_from_the_end():
    whole = np.arange(5.0)
    if TARGET.checks_bounds:
        with pytest.raises(IndexError):
            around_the_start(whole[2:], 0)
        return
    assert around_the_start(whole[2:], 0) == (1.0, 1.0, 4.0)
    assert whole.tolist() == [7, 1, 2, 3, 4]


@kernel
def loops_and_slices(values, start, stop, step):
    numbers = weighted = 0
    for i in range(start, stop, step):
        numbers = 3 * numbers + i
    for place, value in enumerate(values[start:stop]):
        weighted += (place + 1) * value
    sizes = len(range(start, stop)), len(values[start:]), len(values[:stop])
    return numbers, weighted, sizes, max(start, stop, step), min(start, 0.5), int(stop / 2), step**3


def test_ranges_and_slices_are_pythons():
    values = np.arange(10, 15, dtype=np.int32)
    for arguments in product(range(-7, 8), range(-7, 8), (-3, -1, 1, 2)):
        assert loops_and_slices(values, *arguments) == loops_and_slices.function(values, *arguments)


@inline
def shortened(outer, count):
    return Outer(outer.scale * 2, Inner(outer.inner.table, count > 1), outer.values[:count], None)


_entry = by_type({Inner: lambda inner: inner.table[1, 0], Outer: lambda outer: outer.values[-1]})


@kernel
def through_records(outer):
    total = 0.0
    for count in range(1, len(outer.values) + 1):
        short, whole = shortened(outer, count), shortened(outer, len(outer.values))
        total += short.scale * _entry(short) + short.inner.is_on * _entry(short.inner)
        total += len(whole.values)
    return total, outer.inner.is_on


def test_each_kind_of_argument_gets_its_own_code():
    table, values = np.arange(12.0).reshape(3, 4), np.arange(1.0, 7.0)
    frozen, unaligned = values.copy(), np.zeros(49, np.uint8)[1:].view(float)
    frozen.flags.writeable, unaligned[:] = False, values
    vectors = [values, values[::2], values[::-1], values.astype(np.int32), frozen, unaligned]
    arguments = [Outer(0.5, Inner(table, True), vector) for vector in vectors]
    arguments += [Outer(np.int32(3), Inner(table.T, np.False_), values)]
    for outer in arguments * 2:
        assert through_records(outer) == through_records.function(outer)


@kernel
def fill(values, number):
    values[0] = number


def test_what_no_kernel_can_take_is_refused():
    values = np.zeros(2)
    fill(values, 1)
    with pytest.raises(OverflowError):
        fill(values, 2**63)
    for unfit in ([0.0], values.astype(">f8"), values.astype(object)):
        with pytest.raises(TypeError, match="a kernel takes arrays, numbers and tuples"):
            fill(unfit, 1)
    values.flags.writeable = False
    with pytest.raises(Exception, match="readonly"):
        fill(values, 2)
    assert values.tolist() == [1, 0]


@kernel
def carries_a_record(outer):
    last = shortened(outer, 1)
    for count in range(2):
        last = shortened(last, count)
    return last.scale


@inline
def in_a_pair(outer):
    return shortened(outer, 1), 0


@kernel
def unpacks_a_record(outer):
    return in_a_pair(outer)[0].scale


@pytest.mark.parametrize(
    ("unsound", "rule"), [(carries_a_record, "assigned once"), (unpacks_a_record, "on its own")]
)
def test_a_named_tuple_may_not_outlive_its_fields(unsound, rule):
    with pytest.raises(TypeError, match=rule):
        unsound(Outer(1.0, Inner(np.eye(2), True), np.ones(2)))
