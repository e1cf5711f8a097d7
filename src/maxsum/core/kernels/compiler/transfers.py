"""Loading and storing the first `count` lanes, in the way that suits the processor."""

from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from maxsum.core.kernels import lanes
from maxsum.core.kernels.compiler.primitives import Code, call_llvm
from maxsum.core.kernels.compiler.records import DATA, SIZE, WORD
from maxsum.core.kernels.compiler.simd import OF_DOUBLES, OF_SINGLES, LanesType, as_lanes, spread

_INT32 = ir.IntType(32)


def _address(context: Any, builder: Any, array: Any, start: Any, count: Any, width: int) -> Any:
    if context.enable_boundscheck:
        used = builder.select(builder.icmp_signed("<", count, WORD(width)), count, WORD(width))
        with builder.if_then(builder.icmp_signed(">", used, WORD(0))):
            for index in (start, builder.add(start, builder.sub(used, WORD(1)))):
                cgutils.do_boundscheck(context, builder, index, builder.extract_value(array, SIZE))
    data = builder.extract_value(array, DATA)
    stored = ir.VectorType(data.type.pointee, width)
    return builder.bitcast(builder.gep(data, [start]), stored.as_pointer())


def _mask(builder: Any, count: Any, width: int) -> Any:
    places = ir.VectorType(WORD, width)(list(range(width)))
    return builder.icmp_signed("<", places, spread(builder, count, width))


def _converted(builder: Any, vector: Any, wanted: Any) -> Any:
    if vector.type == wanted:
        return vector
    return (builder.fpext if wanted.element == ir.DoubleType() else builder.fptrunc)(vector, wanted)


def _is_vector(array: Any) -> bool:
    return bool(isinstance(array.dtype, types.Float) and array.ndim == 1 and array.layout == "C")


def _load(kind: LanesType, _: Any, array: Any, __: Any, ___: Any, fill: Any) -> Code | None:
    def emit(context: Any, builder: Any, values: Any, start: Any, count: Any, filler: Any) -> Any:
        width, bits = kind.vector.count, array.dtype.bitwidth
        address = _address(context, builder, values, start, count, width)
        stored = address.type.pointee
        rest = _converted(builder, as_lanes(context, builder, fill, filler, kind), stored)
        window = address, _INT32(bits // 8), _mask(builder, count, width)
        loaded = call_llvm(builder, f"llvm.masked.load.v{width}f{bits}.p0", stored, *window, rest)
        return _converted(builder, loaded, kind.vector)

    return Code(kind(array, types.int64, types.int64, fill), emit) if _is_vector(array) else None


def _store(_: Any, array: Any, __: Any, ___: Any, kind: Any) -> Code | None:
    def emit(context: Any, builder: Any, values: Any, start: Any, count: Any, vector: Any) -> Any:
        width, bits = kind.vector.count, array.dtype.bitwidth
        address = _address(context, builder, values, start, count, width)
        vector = _converted(builder, vector, address.type.pointee)
        window = address, _INT32(bits // 8), _mask(builder, count, width)
        call_llvm(builder, f"llvm.masked.store.v{width}f{bits}.p0", ir.VoidType(), vector, *window)
        return context.get_dummy_value()

    is_sound = _is_vector(array) and array.mutable
    return Code(types.void(array, types.int64, types.int64, kind), emit) if is_sound else None


TRANSFERS = {
    lanes.load: partial(_load, OF_DOUBLES),
    lanes.load_singles: partial(_load, OF_SINGLES),
    lanes.store: _store,
}
