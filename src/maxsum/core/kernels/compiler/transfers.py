"""Loading and storing the first `count` lanes, in the way that suits the processor."""

from functools import cache, partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from maxsum.core.kernels import lanes
from maxsum.core.kernels.compiler import backend
from maxsum.core.kernels.compiler.primitives import Code, call_llvm
from maxsum.core.kernels.compiler.records import DATA, SIZE, WORD
from maxsum.core.kernels.compiler.simd import (
    OF_DOUBLES,
    OF_SINGLES,
    LanesType,
    as_lanes,
    shuffle,
    spread,
)

_INT32 = ir.IntType(32)
_PAGE = 4096  # the least that any system has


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


def _size(vector: Any) -> int:
    """Of one lane, in bytes."""
    return 8 if vector.element == ir.DoubleType() else 4


def _masked_load(builder: Any, address: Any, count: Any, rest: Any) -> Any:
    width, size = rest.type.count, _size(rest.type)
    window = address, _INT32(size), _mask(builder, count, width)
    return call_llvm(builder, f"llvm.masked.load.v{width}f{8 * size}.p0", rest.type, *window, rest)


def _masked_store(builder: Any, address: Any, count: Any, vector: Any) -> None:
    width, size = vector.type.count, _size(vector.type)
    window = address, _INT32(size), _mask(builder, count, width)
    call_llvm(builder, f"llvm.masked.store.v{width}f{8 * size}.p0", ir.VoidType(), vector, *window)


def _full_load_or(tail: Any, builder: Any, address: Any, count: Any, rest: Any) -> Any:
    with builder.if_else(builder.icmp_signed(">=", count, WORD(rest.type.count))) as (full, part):
        with full:
            whole = builder.load(address, align=_size(rest.type)), builder.block
        with part:
            some = tail(builder, address, count, rest), builder.block
    loaded = builder.phi(rest.type)
    for incoming in whole, some:
        loaded.add_incoming(*incoming)
    return loaded


def _full_store_or_halves(builder: Any, address: Any, count: Any, vector: Any) -> None:
    with builder.if_else(builder.icmp_signed(">=", count, WORD(vector.type.count))) as (full, part):
        with full:
            builder.store(vector, address, align=_size(vector.type))
        with part:
            _store_in_halves(builder, address, count, vector)


def _overread(builder: Any, address: Any, count: Any, rest: Any) -> Any:
    """Load all the lanes, and replace those past `count`. Memory can be read a page at a time,
    so this is safe unless they cross into the next page. Then the lanes that count are copied."""
    width, size = rest.type.count, _size(rest.type)
    with builder.goto_entry_block():
        spare = builder.alloca(rest.type)
    source = builder.select(builder.icmp_signed(">", count, WORD(0)), address, spare)
    in_page = builder.and_(builder.ptrtoint(address, WORD), WORD(_PAGE - 1))
    before = builder.block
    with builder.if_then(builder.icmp_unsigned(">", in_page, WORD(_PAGE - width * size)), False):
        used = call_llvm(builder, "llvm.smax.i64", WORD, count, WORD(0))
        used = call_llvm(builder, "llvm.smin.i64", WORD, used, WORD(width))
        cgutils.raw_memcpy(builder, spare, address, used, size)
        copying = builder.block
    safe = builder.phi(address.type)
    safe.add_incoming(source, before)
    safe.add_incoming(spare, copying)
    return builder.select(_mask(builder, count, width), builder.load(safe, align=size), rest)


def _store_in_halves(builder: Any, address: Any, count: Any, vector: Any) -> None:
    """Fewer than all the lanes: the first half if it is needed whole, and so on with the rest."""
    size, half = _size(vector.type), vector.type.count // 2
    with builder.if_then(builder.icmp_signed(">", count, WORD(0))):
        first = builder.bitcast(address, vector.type.element.as_pointer())
        while half:
            low, high = (shuffle(builder, vector, list(range(i, i + half))) for i in (0, half))
            taken = builder.and_(count, WORD(half))
            is_taken = builder.icmp_signed("!=", taken, WORD(0))
            with builder.if_then(is_taken):
                builder.store(low, builder.bitcast(first, low.type.as_pointer()), align=size)
            first, vector = builder.gep(first, [taken]), builder.select(is_taken, high, low)
            half //= 2


# How to load and to store, by the kind of masks that the processor has. Masks in vectors are slow
# to store through, and without any LLVM would branch for each lane.
_WAYS: dict[str, tuple[Any, Any]] = {
    "registers": (_masked_load, _masked_store),
    "vectors": (partial(_full_load_or, _masked_load), _full_store_or_halves),
    "none": (partial(_full_load_or, _overread), _full_store_or_halves),
}


@cache
def _masks() -> str:
    """AVX-512 has them in registers, and AVX in vectors. A processor's name may imply either."""
    module, vector = backend.Module(), OF_DOUBLES.vector
    function = ir.Function(module, ir.FunctionType(vector, [vector.as_pointer(), WORD]), "probe")
    builder, (address, count) = ir.IRBuilder(function.append_basic_block()), function.args
    builder.ret(_masked_load(builder, address, count, vector(None)))
    text = backend.assembly(module.symbols())
    return "registers" if "{%k" in text else "vectors" if "vmaskmov" in text else "none"


def _converted(builder: Any, vector: Any, wanted: Any) -> Any:
    if vector.type == wanted:
        return vector
    return (builder.fpext if wanted.element == ir.DoubleType() else builder.fptrunc)(vector, wanted)


def _is_vector(array: Any) -> bool:
    return bool(isinstance(array.dtype, types.Float) and array.ndim == 1 and array.layout == "C")


def _load(kind: LanesType, _: Any, array: Any, __: Any, ___: Any, fill: Any) -> Code | None:
    def emit(context: Any, builder: Any, values: Any, start: Any, count: Any, filler: Any) -> Any:
        address = _address(context, builder, values, start, count, kind.vector.count)
        stored = address.type.pointee
        rest = _converted(builder, as_lanes(context, builder, fill, filler, kind), stored)
        return _converted(builder, _WAYS[_masks()][0](builder, address, count, rest), kind.vector)

    return Code(kind(array, types.int64, types.int64, fill), emit) if _is_vector(array) else None


def _store(_: Any, array: Any, __: Any, ___: Any, kind: Any) -> Code | None:
    def emit(context: Any, builder: Any, values: Any, start: Any, count: Any, vector: Any) -> Any:
        address = _address(context, builder, values, start, count, kind.vector.count)
        vector = _converted(builder, vector, address.type.pointee)
        _WAYS[_masks()][1](builder, address, count, vector)
        return context.get_dummy_value()

    is_sound = _is_vector(array) and array.mutable
    return Code(types.void(array, types.int64, types.int64, kind), emit) if is_sound else None


TRANSFERS = {
    lanes.load: partial(_load, OF_DOUBLES),
    lanes.load_singles: partial(_load, OF_SINGLES),
    lanes.store: _store,
}
