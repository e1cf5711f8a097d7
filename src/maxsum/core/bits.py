"""Single instructions on 64-bit words, for use in kernels."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


def _count_bits(_: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, args: builder.ctpop(args[0])


def _lowest_bit(_: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda _, ir, __, args: ir.cttz(args[0], cgutils.false_bit)


count_bits = intrinsic(_count_bits)
lowest_bit = intrinsic(_lowest_bit)
