"""The arithmetic of `lanes.py`, as LLVM's vector instructions."""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from maxsum.core.kernels import lanes
from maxsum.core.kernels.compiler.primitives import Code, call_llvm
from maxsum.core.kernels.lanes import LANES, SINGLES

_INT32, _INT64 = ir.IntType(32), ir.IntType(64)
_DOUBLES = ir.VectorType(ir.DoubleType(), LANES)
_INTEGERS = ir.VectorType(_INT64, LANES)
_MULTIPLY_ADD = "llvm.fmuladd.v8f64"


class LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, element: Any, vector: Any) -> None:
        self.element, self.vector = element, vector
        super().__init__(name=f"Lanes({element})")


OF_DOUBLES = LanesType(types.float64, _DOUBLES)
OF_SINGLES = LanesType(types.float32, ir.VectorType(ir.FloatType(), SINGLES))


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, numba_type.vector)


def shuffle(builder: Any, vector: Any, places: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT32, len(places))(places))


def spread(builder: Any, scalar: Any, count: int) -> Any:
    vector = ir.VectorType(scalar.type, count)
    first = builder.insert_element(vector(ir.Undefined), scalar, _INT32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT32, count)(None))


def as_lanes(context: Any, builder: Any, numba_type: Any, value: Any, kind: LanesType) -> Any:
    if numba_type == kind:
        return value
    scalar = context.cast(builder, value, numba_type, kind.element)
    return spread(builder, scalar, kind.vector.count)


def _kind(*operands: Any) -> LanesType:
    return OF_SINGLES if OF_SINGLES in operands else OF_DOUBLES


def _operation(emit: Callable[..., Any], returns: Callable[[Any], Any] = lambda kind: kind) -> Any:
    """Make `emit(builder, *vectors)` callable in kernels, on lanes or on numbers."""

    def code(_: Any, *operands: Any) -> Code:
        def lower(context: Any, builder: Any, *values: Any) -> Any:
            pairs = zip(operands, values, strict=True)
            return emit(builder, *(as_lanes(context, builder, *pair, kind) for pair in pairs))

        kind = _kind(*operands)
        return Code(returns(kind)(*operands), lower)

    return code


def _arithmetic(instruction: str, *functions: Any) -> None:
    code = _operation(getattr(ir.IRBuilder, instruction))

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return code(None, *signature.args).emit(context, builder, *args)

    for function in functions:
        type_callable(function)(
            lambda _: lambda a, b: _kind(a, b) if _kind(a, b) in (a, b) else None
        )
        for operands in [
            (LanesType, LanesType),
            (LanesType, types.Number),
            (types.Number, LanesType),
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
        partners = shuffle(builder, vector, [lane ^ distance for lane in range(count)])
        vector = combine(builder, vector, partners)
    return builder.extract_element(vector, _INT32(0))


def _running_maxima(builder: Any, vector: Any, direction: int) -> Any:
    for distance in (1, 2, 4):
        places = [min(max(lane - direction * distance, 0), LANES - 1) for lane in range(LANES)]
        vector = _maximum(builder, vector, shuffle(builder, vector, places))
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


def _polynomial(_: Any, x: Any, coefficients: Any) -> Code:
    def emit(context: Any, builder: Any, lanes: Any, numbers: Any) -> Any:
        terms = [spread(builder, own, LANES) for own in cgutils.unpack_tuple(builder, numbers)]
        return reduce(lambda a, b: call_llvm(builder, _MULTIPLY_ADD, _DOUBLES, a, lanes, b), terms)

    return Code(OF_DOUBLES(OF_DOUBLES, types.UniTuple(types.float64, len(coefficients))), emit)


def _intrinsic(name: str) -> Any:
    return _operation(lambda builder, *args: call_llvm(builder, name, _DOUBLES, *args))


def _reduction(combine: Callable[..., Any]) -> Any:
    return _operation(lambda builder, a: _fold(builder, a, combine), lambda kind: kind.element)


OPERATIONS = {
    lanes.splat: _operation(lambda builder, a: a),
    lanes.maximum: _operation(_maximum),
    lanes.if_greater: _operation(_if_greater),
    lanes.bits_above: _operation(_bits_above, lambda _: types.int64),
    lanes.multiply_add: _intrinsic(_MULTIPLY_ADD),
    lanes.polynomial: _polynomial,
    lanes.maxima_up: _operation(lambda builder, a: _running_maxima(builder, a, 1)),
    lanes.maxima_down: _operation(lambda builder, a: _running_maxima(builder, a, -1)),
    lanes.floor: _intrinsic("llvm.floor.v8f64"),
    lanes.greatest: _reduction(_maximum),
    lanes.total: _reduction(ir.IRBuilder.fadd),
    lanes.power_of_two: _operation(_power_of_two),
    lanes.binary_exponent: _operation(_binary_exponent),
}
