"""The kinds of argument that a kernel takes. It has machine code for each combination."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

# Bits of an array's flags, from NumPy's C interface.
CONTIGUOUS, ALIGNED, WRITABLE = 0x1, 0x100, 0x400
FLAGS = CONTIGUOUS | ALIGNED | WRITABLE


class Opaque:
    """An object that a tuple may carry past kernels, which see `None`."""


# What counts as each kind of scalar. Flags come first, since a `bool` is also an `int`.
SCALARS: dict[str, tuple[type, ...]] = {
    "none": (type(None),),
    "opaque": (Opaque,),
    "boolean": (bool, np.bool_),
    "int64": (int, np.integer),
    "float64": (float, np.floating),
}


class ArrayKind(NamedTuple):
    dtype: np.dtype[Any]
    ndim: int
    flags: int


class TupleKind(NamedTuple):
    cls: type
    fields: tuple[str, ...]
    kinds: tuple["Kind", ...]


Kind = str | ArrayKind | TupleKind


def kind_of(value: Any) -> Kind:
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf" and value.dtype.isnative:
        return ArrayKind(value.dtype, value.ndim, value.flags.num & FLAGS)
    if isinstance(value, tuple):
        return TupleKind(type(value), getattr(value, "_fields", ()), tuple(map(kind_of, value)))
    for name, classes in SCALARS.items():
        if isinstance(value, classes):
            return name
    raise TypeError(f"a kernel takes arrays, numbers and tuples of them, not {value!r}")


def expectations(kinds: tuple[Kind, ...]) -> Iterator[Any]:
    """What machine code compares its arguments with, in the order in which it reads them."""
    for kind in kinds:
        if isinstance(kind, str):
            yield SCALARS[kind]
        elif isinstance(kind, ArrayKind):
            yield from (np.ndarray, kind.dtype)
        else:
            yield from (kind.cls, *expectations(kind.kinds))
