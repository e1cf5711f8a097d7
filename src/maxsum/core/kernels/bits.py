"""Single processor instructions, for use in kernels."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


def _count_bits(_: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, args: builder.ctpop(args[0])


def _lowest_bit(_: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, args: builder.cttz(
        args[0], cgutils.false_bit
    )


def _prefetch(_: Any, array: Any, place: Any) -> Any:
    """Start fetching a contiguous array's entry at this flat place into the cache."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(array)(context, builder, args[0]).data
        address = builder.bitcast(builder.gep(data, [args[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        # For reading, into every level of the data cache.
        builder.call(function, [address, *map(cgutils.int32_t, (0, 3, 1))])
        return context.get_dummy_value()

    return types.void(array, types.int64), lower


prefetch = intrinsic(_prefetch)
count_bits = intrinsic(_count_bits)
lowest_bit = intrinsic(_lowest_bit)
