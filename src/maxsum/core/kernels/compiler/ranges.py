"""Loops over a `range`, as a counter and a comparison. Numba divides to find their length."""

from typing import Any

from numba import types
from numba.core import cgutils

from maxsum.core.kernels.compiler.primitives import Code
from maxsum.core.kernels.compiler.records import WORD

RANGE = types.range_state64_type
ITERATOR = RANGE.iterator_type


def new_range(_: Any, *numbers: Any) -> Code | None:
    def emit(context: Any, builder: Any, *given: Any) -> Any:
        members = [WORD(0), *given, WORD(1)][len(given) > 1 :][:3]
        return _packed(context, builder, RANGE, members)

    is_whole = all(isinstance(number, types.Integer | types.Boolean) for number in numbers)
    return Code(RANGE(*[types.int64] * len(numbers)), emit) if is_whole else None


def begin(context: Any, builder: Any, state: Any) -> Any:
    start, stop, step = cgutils.unpack_tuple(builder, state, 3)
    with builder.goto_entry_block():
        counter = builder.alloca(WORD)
    builder.store(start, counter)
    return _packed(context, builder, ITERATOR, [counter, stop, step])


def advance(context: Any, builder: Any, iterator: Any, pair: Any) -> Any:
    """The pair of the next number, and whether it is in the range. A step of 0 gives none."""
    counter, stop, step = cgutils.unpack_tuple(builder, iterator, 3)
    number = builder.load(counter)
    builder.store(builder.add(number, step, flags=["nsw"]), counter)
    rising, falling = (
        builder.and_(builder.icmp_signed(op, WORD(0), step), builder.icmp_signed(op, number, stop))
        for op in "<>"
    )
    return _packed(context, builder, pair, [number, builder.or_(rising, falling)])


def _packed(context: Any, builder: Any, kind: Any, members: list[Any]) -> Any:
    value = context.get_value_type(kind)(None)
    for place, member in enumerate(members):
        value = builder.insert_value(value, member, place)
    return value
