"""Array types, and the conversions that guard the door."""

import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib import import_module
from itertools import pairwise
from numbers import Integral
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from maxsum.core.errors import InputError

Floats = NDArray[np.float64]
Ints = NDArray[np.signedinteger[Any]]
Flags = NDArray[np.bool_]

EPSILON = float(np.finfo(np.float64).eps)

_CACHE_LINE = 64
_Array = TypeVar("_Array", bound=NDArray[Any])


def on_host(values: Any) -> Any:
    """A PyTorch tensor as an array, whatever its device, and likewise those in a list.

    NumPy would refuse one that is on a GPU, asks for a gradient, or holds `bfloat16`.
    """
    if (torch := sys.modules.get("torch")) is None:
        return values
    if isinstance(values, torch.Tensor):
        # One that has no dense values is left for `as_floats` to refuse by name.
        with suppress(RuntimeError, TypeError):
            return (values.float() if values.dtype == torch.bfloat16 else values).numpy(force=True)
    if not isinstance(values, list | tuple):
        return values
    if not any(issubclass(kind, torch.Tensor) for kind in set(map(type, values))):
        return values
    return map_distinct(on_host, values)


def map_distinct(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    """An array that is listed several times is converted once, and so stays one array."""
    distinct = {id(item): item for item in items}
    converted = {key: function(item) for key, item in distinct.items()}
    return [converted[id(item)] for item in items]


def as_floats(values: Any, what: str) -> Floats:
    """Copy `values` into a C-ordered array of doubles."""
    try:
        array = np.asarray(on_host(values))
        if array.dtype.kind in "biufO":
            return np.array(array, dtype=np.float64, order="C")
        cause = f"its type is {array.dtype}"
    except (TypeError, ValueError, OverflowError, RuntimeError) as error:
        cause = str(error)
    raise InputError(f"{what} must be a rectangular array of real numbers ({cause})")


def as_integers(values: Any, what: str) -> Ints:
    """Copy `values` into a C-ordered array of integers. Whole floats are accepted."""
    if isinstance(values, np.ndarray) and values.dtype.kind == "i":
        return np.array(values, dtype=np.int64, order="C")
    array = as_floats(values, what)
    unfit = ~(np.abs(array) < 2.0**53) | (array != np.floor(array))
    if unfit.any():
        place = tuple(np.argwhere(unfit)[0].tolist())
        raise InputError(f"{what} must hold integers, but {what}{list(place)} is {array[place]}")
    return array.astype(np.int64)


def as_count(value: Any, what: str, least: int = 0) -> int:
    if type(value) is int and value >= least:
        return value
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{what} must be an integer of at least {least}, not {value!r}")
    return int(value)


def nearest_float(number: Any) -> float:
    """As `float`, but infinite for an integer that is too large."""
    try:
        return float(number)
    except OverflowError:
        return np.inf if number > 0 else -np.inf


def aligned_zeros(count: int, dtype: Any = float) -> Any:
    """Zeros that start on a cache line, so that no group of lanes straddles two."""
    size = np.dtype(dtype).itemsize
    spare = np.zeros(count + _CACHE_LINE // size, dtype)
    return spare[-spare.ctypes.data % _CACHE_LINE // size :][:count]


def first_true(flags: Any) -> int | None:
    """The first place at which a check has found something."""
    return int(np.argmax(flags)) if flags.any() else None


def starts_of(sizes: Any) -> Ints:
    """Where each piece starts when pieces of these sizes lie end to end, and then the total."""
    starts = np.zeros(len(sizes) + 1, dtype=np.int64)
    np.add.accumulate(sizes, dtype=np.int64, out=starts[1:])
    return starts


def ranges(firsts: Ints, sizes: Ints, step: int = 1) -> Ints:
    """`sizes[i]` numbers from `firsts[i]` on, for each i in turn."""
    starts = starts_of(sizes) * step
    places = (firsts - starts[:-1]).repeat(sizes)
    places += np.arange(0, starts[-1], step)
    return places


def pieces(starts: Ints, chosen: Ints) -> tuple[Ints, Ints]:
    """The starts of some pieces when they are laid end to end, and where each entry came from."""
    sizes = starts[chosen + 1] - starts[chosen]
    return starts_of(sizes), ranges(starts[chosen], sizes)


def split_at(flat: _Array, starts: Ints) -> list[_Array]:
    """As `np.split`, which takes ten times as long on many small pieces."""
    return [flat[first:last] for first, last in pairwise(starts.tolist())]  # type: ignore[misc]


def piece_at(starts: Ints, position: int) -> int:
    """The piece that holds a flat position."""
    return int(np.searchsorted(starts, position, side="right")) - 1


def read_only(array: _Array) -> _Array:
    """A view for users. Kernels keep the writable array: each kind would be compiled anew."""
    view = array.view()
    view.flags.writeable = False
    return view


def is_sparse(value: Any) -> bool:
    """Whether it is one of SciPy's sparse arrays, without the fifth of a second to import them."""
    return "scipy.sparse" in sys.modules and bool(import_module("scipy.sparse").issparse(value))
