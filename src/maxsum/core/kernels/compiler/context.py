"""Numba's two contexts, with only what kernels use, and a memory for what they resolve."""

from copy import copy
from importlib import import_module
from typing import Any

from numba import types
from numba.core import callconv, cpu, typing
from numba.extending import models, register_model

from maxsum.core.kernels.compiler.records import Record
from maxsum.core.kernels.machine import TARGET

# Numba registers its instructions as these modules are imported.
_BUILT_IN = "builtins", "iterators", "numbers", "rangeobj", "slicing", "tupleobj"


class Callee(types.Callable, types.Dummy):  # type: ignore[misc]
    """The type of a function whose signatures and code come from `resolve`, and not from Numba."""

    def __init__(self, function: Any) -> None:
        self.function = function
        super().__init__(getattr(function, "__qualname__", "piece"))

    @property
    def key(self) -> Any:
        return self.function

    def get_call_type(self, context: Any, args: Any, keywords: Any) -> Any:
        found = None if keywords else context.resolve(self.function, args)
        return found and found.signature

    def get_call_signatures(self) -> Any:
        return [], True

    def get_impl_key(self, signature: Any) -> Any:
        return self.function


register_model(Callee)(models.OpaqueModel)


class TypingContext(typing.Context):  # type: ignore[misc]
    def __init__(self, is_callee: Any, resolve: Any) -> None:
        self._is_callee, self.resolve = is_callee, resolve
        self._signatures: dict[Any, Any] = {}
        super().__init__()

    def install_registry(self, registry: Any) -> None:
        """Without the overloaded methods, which would load all of Numba and start its allocator."""
        plain = copy(registry)
        plain.attributes = [own for own in registry.attributes if not hasattr(own, "metadata")]
        super().install_registry(plain)

    def resolve_value_type(self, value: Any) -> Any:
        return Callee(value) if self._is_callee(value) else super().resolve_value_type(value)

    def resolve_getattr(self, owner: Any, name: str) -> Any:
        if isinstance(owner, Record):
            return dict(zip(owner.cls._fields, owner.members, strict=True)).get(name)
        return super().resolve_getattr(owner, name)

    def resolve_function_type(self, function: Any, args: Any, keywords: Any) -> Any:
        """Inference asks about each operator again in each round, and the search is slow."""
        if isinstance(function, str):  # a subscript by a constant, which may be a slice
            return super().resolve_function_type(function, args, keywords)
        key = function, tuple(args), tuple(dict(keywords).items())
        if key not in self._signatures:
            self._signatures[key] = super().resolve_function_type(function, args, keywords)
        return self._signatures[key]


class TargetContext(cpu.CPUContext):  # type: ignore[misc]
    allow_dynamic_globals = False

    def __init__(self, typing_context: TypingContext) -> None:
        super().__init__(typing_context)
        self.enable_boundscheck = TARGET.checks_bounds
        self._sizes: dict[Any, int] = {}
        self.error_model = callconv.create_error_model("numpy", self)
        super().refresh()

    def refresh(self) -> None:
        """Numba would search its registries again whenever a lookup fails, as many do."""

    def load_additional_registries(self) -> None:
        for name in _BUILT_IN:
            import_module(f"numba.cpython.{name}")
        import_module("numba.np.arrayobj")
        for name in ("cpython.mathimpl", "np.npyimpl"):
            self.install_registry(import_module(f"numba.{name}").registry)

    def get_abi_sizeof(self, kind: Any) -> int:
        """Asking LLVM means waiting until it has finished with the kernel in hand."""
        if kind not in self._sizes:
            self._sizes[kind] = super().get_abi_sizeof(kind)
        return self._sizes[kind]

    def declare_function(self, module: Any, descriptor: Any) -> Any:
        """No array overlaps a record, and LLVM needs to know it to keep fields in registers."""
        function = super().declare_function(module, descriptor)
        for name, kind in zip(descriptor.args, descriptor.argtypes, strict=True):
            if isinstance(kind, Record) and not descriptor.inline:
                (argument,) = (own for own in function.args if own.name.split(".")[1:2] == [name])
                argument.attributes.update(function.args[0].attributes)  # no alias, not captured
                argument.attributes.dereferenceable = 8 * kind.offsets[-1]
        return function
