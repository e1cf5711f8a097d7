"""Numba's lowering to LLVM, with records, and with less code for the commonest steps."""

import operator
from functools import reduce
from typing import Any

from numba import types
from numba.core import cgutils
from numba.core import ir as numba_ir
from numba.core.analysis import compute_cfg_from_blocks
from numba.core.lowering import Lower

from maxsum.core.kernels.compiler import ranges, records, subscripts
from maxsum.core.kernels.compiler.backend import LOOP_OPTIONS
from maxsum.core.kernels.compiler.context import Callee
from maxsum.core.kernels.compiler.records import Record


class Lowering(Lower):  # type: ignore[misc]
    def pre_lower(self) -> None:
        if isinstance(returns := self.fndesc.restype, types.BaseTuple) and _holds_record(returns):
            raise TypeError(f"{self.func_ir.loc}: a named tuple must be returned on its own")
        super().pre_lower()

    def lower_block(self, block: Any) -> None:
        for statement in block.body:
            self.loc = statement.loc
            if isinstance(statement, numba_ir.Assign):
                name = statement.target.name
                self.storevar(self.lower_assign(self.typeof(name), statement), name)
            else:
                self.lower_inst(statement)
        if id(block) in self._loop_ends:
            self.builder.block.terminator.set_metadata("llvm.loop", LOOP_OPTIONS)

    def _find_singly_assigned_variable(self) -> None:
        """A variable needs no place on the stack if its one definition precedes all its uses."""
        dominators = compute_cfg_from_blocks(self.blocks).dominators()
        self._loop_ends = [
            id(block)
            for label, block in self.blocks.items()
            if dominators[label].intersection(block.terminator.get_targets())
        ]
        defined: dict[str, int] = {}
        self._on_stack, self._values = set[str](), dict[str, Any]()
        for label, block in self.blocks.items():
            for statement in block.body:
                is_assignment = isinstance(statement, numba_ir.Assign)
                for variable in _read_by(statement.value if is_assignment else statement):
                    if defined.get(variable.name) not in dominators[label]:
                        self._on_stack.add(variable.name)
                if is_assignment:
                    if statement.target.name in defined:
                        self._on_stack.add(statement.target.name)
                    defined[statement.target.name] = label

    def storevar(self, value: Any, name: str, argidx: int | None = None) -> None:
        if name in self._on_stack:
            self.builder.store(value, self.getvar(name))
        else:
            self._values[name] = value

    def loadvar(self, name: str) -> Any:
        return (
            self.builder.load(self.getvar(name)) if name in self._on_stack else self._values[name]
        )

    def getvar(self, name: str) -> Any:
        if name not in self.varmap:
            # It could outlive the turn of a loop, whose next turn writes over the same fields.
            if _holds_record(kind := self.typeof(name)):
                raise TypeError(f"{self.loc}: a named tuple must be assigned once, before its uses")
            self.varmap[name] = cgutils.alloca_once(self.builder, self.context.get_value_type(kind))
        return self.varmap[name]

    def lower_call(self, result: Any, expr: Any) -> Any:
        callee, signature = self.typeof(expr.func.name), self.fndesc.calltypes[expr]
        if not isinstance(callee, Callee):
            return super().lower_call(result, expr)
        args = self.fold_call_args(callee, signature, expr.args, expr.vararg, expr.kws)
        code = self.context.typing_context.resolve(callee.function, signature.args)
        value = code.emit(self.context, self.builder, *args)
        return self.context.cast(self.builder, value, signature.return_type, result)

    def lower_binop(self, result: Any, expr: Any, operation: Any) -> Any:
        if operation is operator.pow:
            return self._power(result, expr)
        typing, given = self.context.typing_context, self.fndesc.calltypes[expr]
        function = typing.resolve_value_type(operation)
        signature = typing.resolve_function_type(function, given.args, {})
        args = list(map(self._cast_var, (expr.lhs, expr.rhs), given.args))
        value = self.context.get_function(function, signature)(self.builder, args)
        return self.context.cast(self.builder, value, given.return_type, result)

    def _power(self, result: Any, expr: Any) -> Any:
        if (exponent := getattr(self.typeof(expr.rhs.name), "literal_value", 0)) < 1:
            raise TypeError(f"{self.loc}: an exponent must be a positive integer constant")
        times = self.builder.fmul if isinstance(result, types.Float) else self.builder.mul
        return reduce(times, [self._cast_var(expr.lhs, result)] * exponent)

    def lower_expr(self, result: Any, expr: Any) -> Any:
        if expr.op not in ("getattr", "getitem", "static_getitem", "getiter", "iternext"):
            return super().lower_expr(result, expr)
        tools, kind = (self.context, self.builder), self.typeof(expr.value.name)
        if expr.op == "getattr" and isinstance(kind, Record):
            place, record = kind.cls._fields.index(expr.attr), self.loadvar(expr.value.name)
            value = records.read(*tools, record, kind.offsets[place], kind.members[place])
            return self.context.cast(self.builder, value, kind.members[place], result)
        if expr.op == "getiter" and kind == ranges.RANGE:
            return ranges.begin(*tools, self.loadvar(expr.value.name))
        if expr.op == "iternext" and kind == ranges.ITERATOR:
            return ranges.advance(*tools, self.loadvar(expr.value.name), result)
        if expr.op.endswith("getitem") and isinstance(kind, types.Array):
            index = expr.index if expr.op == "getitem" else expr.index_var
            if (value := self._subscript(expr.value, index, result)) is not None:
                return value
        return super().lower_expr(result, expr)

    def _subscript(self, array: Any, index: Any, result: Any) -> Any:
        tools, kind = (self.context, self.builder), self.typeof(array.name)
        if subscripts.is_plain_slice(kind, self.typeof(index.name)):
            return subscripts.sliced(*tools, result, *map(self.loadvar, (array.name, index.name)))
        if (address := self._address(array, index)) is None:
            return None
        entry = self.context.unpack_value(self.builder, kind.dtype, address, _alignment(kind))
        return self.context.cast(self.builder, entry, kind.dtype, result)

    def lower_setitem(self, target: Any, index: Any, value: Any, signature: Any) -> Any:
        if (address := self._address(target, index)) is None:
            return super().lower_setitem(target, index, value, signature)
        kind = self.typeof(target.name)
        entry = self._cast_var(value, kind.dtype)
        return self.context.pack_value(self.builder, kind.dtype, entry, address, _alignment(kind))

    def _address(self, array: Any, index: Any) -> Any:
        """Of one entry of an array, or `None` if the subscript is anything else."""
        names = array.name, index.name
        if not subscripts.is_entry(*(kinds := list(map(self.typeof, names)))):
            return None
        return subscripts.address_of(self.context, self.builder, *kinds, *map(self.loadvar, names))


def _alignment(array: Any) -> int | None:
    return None if array.aligned else 1


def _read_by(node: Any) -> list[Any]:
    if isinstance(node, numba_ir.Var):
        return [node]
    return node.list_vars() if isinstance(node, numba_ir.Inst) else []


def _holds_record(kind: Any) -> bool:
    is_tuple = isinstance(kind, types.BaseTuple)
    return any(map(_holds_record, kind)) if is_tuple else isinstance(kind, Record)
