"""Functions that are a few LLVM instructions. Each maps the types of a call to its `Code`."""

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils

from maxsum.core.kernels import bits
from maxsum.core.kernels.compiler import records


class Code(NamedTuple):
    signature: Any
    emit: Callable[..., Any]  # (context, builder, *arguments), cast to the signature's types


def call_llvm(builder: Any, name: str, returns: Any, *args: Any) -> Any:
    signature = ir.FunctionType(returns, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def widened(kind: Any) -> Any:
    """Arithmetic widens signed integers anyway, so one compiled piece serves them all."""
    kind = types.unliteral(kind)
    return types.int64 if isinstance(kind, types.Integer) and kind.signed else kind


def construct(cls: Any, _: Any, *members: Any) -> Code | None:
    record = records.Record(cls, tuple(map(widened, members)))

    def emit(context: Any, builder: Any, *values: Any) -> Any:
        made = records.allocate(builder, record.offsets[-1])
        for offset, member, value in zip(record.offsets, record.members, values, strict=False):
            records.write(context, builder, made, offset, member, value)
        return made

    return Code(record(*record.members), emit) if len(members) == len(cls._fields) else None


def _extreme(beats: Any, typing: Any, *operands: Any) -> Code | None:
    """As in Python, a later operand wins only if it is strictly better."""
    kind = typing.unify_types(*map(types.unliteral, operands))

    def emit(context: Any, builder: Any, *values: Any) -> Any:
        compare = context.get_function(beats, types.boolean(kind, kind))
        return reduce(lambda a, b: builder.select(compare(builder, (b, a)), b, a), values)

    is_scalar = isinstance(kind, types.Number | types.Boolean)
    return Code(kind(*[kind] * len(operands)), emit) if is_scalar else None


def _int(_: Any, number: Any) -> Code:
    kind = number if isinstance(number, types.Integer) else types.int64
    return Code(kind(kind), lambda _, __, value: value)


def _len(_: Any, sized: Any) -> Code:
    def emit(context: Any, builder: Any, value: Any) -> Any:
        if isinstance(sized, records.Record):
            return records.WORD(len(sized.members))
        if isinstance(sized, types.Array):
            return builder.extract_value(value, [records.SHAPE, 0])
        return context.get_function(len, signature)(builder, [value])

    return Code(signature := types.int64(sized), emit)


def _count_bits(_: Any, word: Any) -> Code:
    return Code(types.int64(types.int64), lambda _, builder, word: builder.ctpop(word))


def _lowest_bit(_: Any, word: Any) -> Code:
    signature = types.int64(types.int64)
    return Code(signature, lambda _, builder, word: builder.cttz(word, cgutils.false_bit))


def _prefetch(_: Any, array: Any, place: Any) -> Code:
    def emit(context: Any, builder: Any, values: Any, place: Any) -> Any:
        data = builder.extract_value(values, records.DATA)
        address = builder.bitcast(builder.gep(data, [place]), cgutils.voidptr_t)
        # For reading, into every level of the data cache.
        options = map(cgutils.int32_t, (0, 3, 1))
        call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), address, *options)
        return context.get_dummy_value()

    return Code(types.void(array, types.int64), emit)


# Numba compiles its own `max`, `min` and `int` as separate functions, by its whole pipeline.
PRIMITIVES: dict[Any, Callable[..., Code | None]] = {
    max: partial(_extreme, operator.gt),
    min: partial(_extreme, operator.lt),
    int: _int,
    len: _len,
    bits.count_bits: _count_bits,
    bits.lowest_bit: _lowest_bit,
    bits.prefetch: _prefetch,
}
