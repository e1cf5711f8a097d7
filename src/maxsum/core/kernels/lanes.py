"""Eight doubles as one value in a kernel.

Label counts are small and known only at run time, and LLVM's loop vectoriser leaves such
loops to their scalar remainder. So the inner loops step through a vector `LANES` entries at a
time, and mask the last step. LLVM maps the lanes to whatever registers the processor has.
Lanes support + - * / with each other and with numbers.

Arrays may hold singles or doubles. `load_singles` gives sixteen singles instead, on which only
arithmetic, `maximum`, `greatest` and `store` work.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from maxsum.core.kernels.jit import inline

LANES, SINGLES = 8, 16
Lanes = Any

_INT32, _INT64 = ir.IntType(32), ir.IntType(64)
_DOUBLES = ir.VectorType(ir.DoubleType(), LANES)
_INTEGERS = ir.VectorType(_INT64, LANES)


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, element: Any, vector: Any) -> None:
        self.element, self.vector = element, vector
        super().__init__(name=f"Lanes({element})")


_lanes = _LanesType(types.float64, _DOUBLES)
_singles = _LanesType(types.float32, ir.VectorType(ir.FloatType(), SINGLES))


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, numba_type.vector)


def _call(builder: Any, name: str, returns: Any, *args: Any) -> Any:
    signature = ir.FunctionType(returns, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def _shuffle(builder: Any, vector: Any, places: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT32, len(places))(places))


def _spread(builder: Any, scalar: Any, count: int) -> Any:
    vector = ir.VectorType(scalar.type, count)(ir.Undefined)
    return _shuffle(builder, builder.insert_element(vector, scalar, _INT32(0)), [0] * count)


def _kind(*operands: Any) -> Any:
    return _singles if _singles in operands else _lanes


def _operand(context: Any, builder: Any, numba_type: Any, value: Any, kind: Any) -> Any:
    if numba_type == kind:
        return value
    scalar = context.cast(builder, value, numba_type, kind.element)
    return _spread(builder, scalar, kind.vector.count)


def _lowering(emit: Callable[..., Any]) -> Callable[..., Any]:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs, kind = zip(signature.args, args, strict=True), _kind(*signature.args)
        return emit(builder, *(_operand(context, builder, *pair, kind) for pair in pairs))

    return lower


def _operation(emit: Callable[..., Any], returns: Callable[[Any], Any] = lambda kind: kind) -> Any:
    """Make `emit(builder, *vectors)` callable in kernels, on lanes or on numbers."""

    def typed(*operands: Any) -> Any:
        return returns(_kind(*operands))(*operands), _lowering(emit)

    typers = [
        lambda _, a: typed(a),
        lambda _, a, b: typed(a, b),
        lambda _, a, b, c: typed(a, b, c),
        lambda _, a, b, c, d: typed(a, b, c, d),
    ]
    return intrinsic(typers[emit.__code__.co_argcount - 2])


def _arithmetic(instruction: str, *functions: Any) -> None:
    lower = _lowering(lambda builder, a, b: getattr(builder, instruction)(a, b))
    for function in functions:
        type_callable(function)(
            lambda _: lambda a, b: _kind(a, b) if _kind(a, b) in (a, b) else None
        )
        for operands in [
            (_LanesType, _LanesType),
            (_LanesType, types.Number),
            (types.Number, _LanesType),
        ]:
            lower_builtin(function, *operands)(lower)


_arithmetic("fadd", operator.add, operator.iadd)
_arithmetic("fsub", operator.sub, operator.isub)
_arithmetic("fmul", operator.mul, operator.imul)
_arithmetic("fdiv", operator.truediv)


def _if_greater(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), then, otherwise)


def _maximum(builder: Any, a: Any, b: Any) -> Any:
    return _if_greater(builder, a, b, a, b)


def _fold(builder: Any, vector: Any, combine: Callable[..., Any]) -> Any:
    """Combine lanes pairwise, in an order that is the same on every processor."""
    count = vector.type.count
    for distance in (8, 4, 2, 1)[count == LANES :]:
        partners = _shuffle(builder, vector, [lane ^ distance for lane in range(count)])
        vector = combine(builder, vector, partners)
    return builder.extract_element(vector, _INT32(0))


def _running_maxima(builder: Any, vector: Any, direction: int) -> Any:
    for distance in (1, 2, 4):
        places = [min(max(lane - direction * distance, 0), LANES - 1) for lane in range(LANES)]
        vector = _maximum(builder, vector, _shuffle(builder, vector, places))
    return vector


def _bits_above(builder: Any, a: Any, b: Any) -> Any:
    return builder.zext(builder.bitcast(builder.fcmp_ordered(">", a, b), ir.IntType(LANES)), _INT64)


def _power_of_two(builder: Any, exponents: Any) -> Any:
    # Adding 2^52 leaves the biased exponent in the low bits.
    biased = builder.fadd(exponents, _DOUBLES([2.0**52 + 1023] * LANES))
    bits = builder.shl(builder.bitcast(biased, _INTEGERS), _INTEGERS([52] * LANES))
    return builder.bitcast(bits, _DOUBLES)


def _binary_exponent(builder: Any, values: Any) -> Any:
    biased = builder.lshr(builder.bitcast(values, _INTEGERS), _INTEGERS([52] * LANES))
    narrow = builder.trunc(biased, ir.VectorType(_INT32, LANES))
    return builder.fsub(builder.sitofp(narrow, _DOUBLES), _DOUBLES([1023.0] * LANES))


splat = _operation(lambda builder, a: a)
maximum = _operation(_maximum)
if_greater = _operation(_if_greater)  # (a, b, x, y): x where a > b, and y elsewhere
bits_above = _operation(_bits_above, lambda _: types.int64)  # (a, b): bit i says a > b in lane i
multiply_add = _operation(lambda ir_, a, b, c: _call(ir_, "llvm.fmuladd.v8f64", _DOUBLES, a, b, c))
maxima_up = _operation(lambda builder, a: _running_maxima(builder, a, 1))  # of lanes 0 to i
maxima_down = _operation(lambda builder, a: _running_maxima(builder, a, -1))  # of lanes i to 7
floor = _operation(lambda builder, a: _call(builder, "llvm.floor.v8f64", _DOUBLES, a))
greatest = _operation(lambda builder, a: _fold(builder, a, _maximum), lambda kind: kind.element)
total = _operation(
    lambda builder, a: _fold(builder, a, ir.IRBuilder.fadd), lambda kind: kind.element
)
power_of_two = _operation(_power_of_two)  # of whole numbers from -1022 to 1023
binary_exponent = _operation(_binary_exponent)  # floor(log2) of positive normal numbers


def _window(context: Any, builder: Any, signature: Any, args: Any, width: int) -> tuple[Any, ...]:
    """The address of `array[start]`, its alignment, and the mask of the first `count` lanes."""
    array = context.make_array(signature.args[0])(context, builder, args[0])
    start, count = (context.cast(builder, args[i], signature.args[i], types.int64) for i in (1, 2))
    if context.enable_boundscheck:
        used = builder.select(builder.icmp_signed("<", count, _INT64(width)), count, _INT64(width))
        with builder.if_then(builder.icmp_signed(">", used, _INT64(0))):
            for index in (start, builder.add(start, builder.sub(used, _INT64(1)))):
                cgutils.do_boundscheck(context, builder, index, array.nitems)
    places = ir.VectorType(_INT64, width)(list(range(width)))
    mask = builder.icmp_signed("<", places, _spread(builder, count, width))
    stored = ir.VectorType(array.data.type.pointee, width)
    address = builder.bitcast(builder.gep(array.data, [start]), stored.as_pointer())
    return stored, address, _INT32(signature.args[0].dtype.bitwidth // 8), mask


def _converted(builder: Any, vector: Any, wanted: Any) -> Any:
    if vector.type == wanted:
        return vector
    return (builder.fpext if wanted.element == ir.DoubleType() else builder.fptrunc)(vector, wanted)


def _is_vector(array: Any) -> bool:
    return bool(isinstance(array.dtype, types.Float) and array.ndim == 1 and array.layout == "C")


def _loader(kind: Any) -> Any:
    def typer(_: Any, array: Any, start: Any, count: Any, fill: Any) -> Any:
        """`array[start:]` in the first `count` lanes, and `fill` in the rest."""

        def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            stored, *window = _window(context, builder, signature, args, kind.vector.count)
            rest = _converted(builder, _operand(context, builder, fill, args[3], kind), stored)
            name = f"llvm.masked.load.v{stored.count}f{array.dtype.bitwidth}.p0"
            return _converted(builder, _call(builder, name, stored, *window, rest), kind.vector)

        return (kind(array, start, count, fill), lower) if _is_vector(array) else None

    return intrinsic(typer)


def _store(_: Any, array: Any, start: Any, count: Any, lanes: Any) -> Any:
    """Write the first `count` lanes to `array[start:]`."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        stored, *window = _window(context, builder, signature, args, lanes.vector.count)
        name = f"llvm.masked.store.v{stored.count}f{array.dtype.bitwidth}.p0"
        _call(builder, name, ir.VoidType(), _converted(builder, args[3], stored), *window)
        return context.get_dummy_value()

    return (types.void(array, start, count, lanes), lower) if _is_vector(array) else None


load, load_singles, store = _loader(_lanes), _loader(_singles), intrinsic(_store)


@inline
def raised(values: Lanes, share: float) -> Lanes:
    """Each value plus a share of its own magnitude. Infinities stay as they are."""
    return maximum(values * (1 + share), values * (1 - share))
