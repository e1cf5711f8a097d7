"""The instructions and calls behind `objects.py`."""

from functools import partial
from typing import Any

from llvmlite import ir
from numba import types

from maxsum.core.kernels import objects
from maxsum.core.kernels.compiler.primitives import Code, call_llvm
from maxsum.core.kernels.compiler.records import DATA, WORD


def _foreign(name: str, returns: Any, _: Any, *args: Any) -> Code:
    """Each argument is an address or an integer, which are passed alike."""

    def emit(context: Any, builder: Any, *words: Any) -> Any:
        kind = ir.VoidType() if returns == types.void else context.get_value_type(returns)
        result = call_llvm(builder, name, kind, *words)
        return context.get_dummy_value() if returns == types.void else result

    return Code(returns(*[types.int64] * len(args)), emit)


def _read(kind: Any, _: Any, address: Any) -> Code:
    def emit(context: Any, builder: Any, word: Any) -> Any:
        return builder.load(builder.inttoptr(word, context.get_value_type(kind).as_pointer()))

    return Code(kind(types.int64), emit)


def _address_of(_: Any, array: Any) -> Code:
    def emit(context: Any, builder: Any, values: Any) -> Any:
        return builder.ptrtoint(builder.extract_value(values, DATA), WORD)

    return Code(types.int64(array), emit)


CPYTHON = {
    objects.address_of: _address_of,
    objects.word_at: partial(_read, types.int64),
    objects.byte_at: partial(_read, types.uint8),
    objects.take_gil: partial(_foreign, "PyGILState_Ensure", types.int32),
    objects.release_gil: partial(_foreign, "PyGILState_Release", types.void),
    objects.list_size: partial(_foreign, "PyList_Size", types.int64),
    objects.list_item: partial(_foreign, "PyList_GetItem", types.int64),
    objects.dict_next: partial(_foreign, "PyDict_Next", types.int32),
    objects.as_utf8: partial(_foreign, "PyUnicode_AsUTF8AndSize", types.int64),
    objects.as_double: partial(_foreign, "PyFloat_AsDouble", types.float64),
    objects.has_error: partial(_foreign, "PyErr_Occurred", types.int64),
    objects.clear_error: partial(_foreign, "PyErr_Clear", types.void),
}
