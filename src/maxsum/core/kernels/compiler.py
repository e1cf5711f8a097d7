"""Numba's compiler with one change: a computed array index is unsigned.

Otherwise every access pays for wrapping negative indices around, which costs our short loops
over index arrays up to half their time. So kernels count from the end only by a constant, as in
`array[-1]`.
"""

from typing import Any

from numba import types
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import register_pass
from numba.core.lowering import Lower
from numba.core.typed_passes import NativeLowering


def _unsigned(signature: Any) -> Any:
    array, index, *rest = signature.args
    if not isinstance(array, types.Array):
        return signature
    if isinstance(index, types.Integer):
        index = types.uintp
    elif isinstance(index, types.BaseTuple) and all(isinstance(i, types.Integer) for i in index):
        index = types.UniTuple(types.uintp, len(index))
    return signature.replace(args=(array, index, *rest))


class _Lower(Lower):  # type: ignore[misc]
    def lower_getitem(self, result: Any, expr: Any, value: Any, index: Any, signature: Any) -> Any:
        if expr.op == "getitem":
            signature = _unsigned(signature)
        return super().lower_getitem(result, expr, value, index, signature)

    def lower_setitem(self, target: Any, index: Any, value: Any, signature: Any) -> Any:
        is_constant = isinstance(self.typeof(index.name), types.Literal)
        return super().lower_setitem(
            target, index, value, signature if is_constant else _unsigned(signature)
        )


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(NativeLowering):  # type: ignore[misc]
    _name = "maxsum_lowering"
    lowering_class = _Lower


class Compiler(CompilerBase):  # type: ignore[misc]
    def define_pipelines(self) -> list[Any]:
        pipeline = DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [
            (_Lowering if step is NativeLowering else step, description)
            for step, description in pipeline.passes
        ]
        pipeline.finalize()
        return [pipeline]
