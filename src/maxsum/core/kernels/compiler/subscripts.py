"""Entries and slices of arrays, in fewer instructions than Numba takes.

A computed index is unsigned. Otherwise every access pays for wrapping negative indices around,
which costs our short loops over index arrays up to half their time. So kernels count from the end
only by a constant, as in `array[-1]`, or in a slice.
"""

from typing import Any

from numba import types
from numba.core import cgutils

from maxsum.core.kernels.compiler.primitives import call_llvm
from maxsum.core.kernels.compiler.records import DATA, SHAPE, STRIDES, WORD, new_array


def is_entry(kind: Any, index: Any) -> bool:
    axes = _axes(index)
    is_whole = all(isinstance(axis, types.Integer) for axis in axes)
    return isinstance(kind, types.Array) and len(axes) == kind.ndim and is_whole


def is_plain_slice(kind: Any, index: Any) -> bool:
    is_vector = isinstance(kind, types.Array) and (kind.ndim, kind.layout) == (1, "C")
    return is_vector and index == types.slice2_type


def _axes(index: Any) -> list[Any]:
    return list(index) if isinstance(index, types.BaseTuple) else [index]


def address_of(context: Any, builder: Any, kind: Any, index: Any, array: Any, value: Any) -> Any:
    axes, offset = _axes(index), None
    for axis, place in enumerate(
        [value] if index in axes else cgutils.unpack_tuple(builder, value)
    ):
        place = context.cast(builder, place, axes[axis], types.int64)
        if getattr(axes[axis], "literal_value", 0) < 0:
            place = builder.add(place, builder.extract_value(array, [SHAPE, axis]))
        if context.enable_boundscheck:
            length = builder.extract_value(array, [SHAPE, axis])
            cgutils.do_boundscheck(context, builder, place, length)
        if kind.layout != "C":
            place = builder.mul(place, builder.extract_value(array, [STRIDES, axis]))
        elif offset:
            offset = builder.mul(offset, builder.extract_value(array, [SHAPE, axis]))
        offset = builder.add(offset, place) if offset else place
    data = builder.extract_value(array, DATA)
    if kind.layout != "C":
        return cgutils.pointer_add(builder, data, offset)
    return builder.gep(data, [offset], inbounds=True)


def sliced(context: Any, builder: Any, kind: Any, array: Any, ends: Any) -> Any:
    """As in Python, the ends may be negative or beyond the array."""
    length = builder.extract_value(array, [SHAPE, 0])

    def end(member: int, least: Any) -> Any:
        given = builder.extract_value(ends, member)
        is_negative = builder.icmp_signed("<", given, WORD(0))
        place = builder.select(is_negative, builder.add(given, length), given)
        place = call_llvm(builder, "llvm.smin.i64", WORD, place, length)
        return call_llvm(builder, "llvm.smax.i64", WORD, place, least)

    start = end(0, WORD(0))
    data = builder.gep(builder.extract_value(array, DATA), [start])
    return new_array(context, builder, kind, data, [builder.sub(end(1, start), start)], [])
