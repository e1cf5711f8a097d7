"""Named tuples in kernels: a pointer to their fields, one word after another.

Numba passes a tuple by value, with seven words for each array in it, so that a call on a `Batch`
takes hundreds of instructions to write and then to optimise away.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import models, register_model

from maxsum.core.kernels.signatures import ALIGNED, CONTIGUOUS, WRITABLE, ArrayKind, Kind

WORD = ir.IntType(64)
# The members of Numba's own form of an array.
SIZE, ITEM_SIZE, DATA, SHAPE, STRIDES = range(2, 7)


class Record(types.Type):  # type: ignore[misc]
    def __init__(self, cls: Any, members: tuple[Any, ...]) -> None:
        self.cls, self.members = cls, members
        self.offsets = [0]
        for member in members:
            self.offsets.append(self.offsets[-1] + words_in(member))
        super().__init__(f"{cls.__name__}_{hash(self.key) % (1 << 64):x}")

    @property
    def key(self) -> Any:
        return self.cls, self.members


@register_model(Record)
class _RecordModel(models.PrimitiveModel):  # type: ignore[misc]
    """A record that a function returns is copied to the caller's frame."""

    def __init__(self, manager: Any, record: Record) -> None:
        super().__init__(manager, record, WORD.as_pointer())
        self._copy = ir.LiteralStructType(_words(manager, record))

    def get_return_type(self) -> Any:
        return self._copy

    def as_return(self, builder: Any, value: Any) -> Any:
        return builder.load(builder.bitcast(value, self._copy.as_pointer()))

    def from_return(self, builder: Any, value: Any) -> Any:
        record = allocate(builder, self.fe_type.offsets[-1])
        builder.store(value, builder.bitcast(record, self._copy.as_pointer()))
        return record


def type_of(kind: Kind) -> Any:
    if isinstance(kind, str):
        return types.none if kind == "opaque" else getattr(types, kind)
    if isinstance(kind, ArrayKind):
        return types.Array(
            types.boolean if kind.dtype == bool else getattr(types, kind.dtype.name),
            kind.ndim,
            "C" if kind.flags & CONTIGUOUS else "A",
            readonly=not kind.flags & WRITABLE,
            aligned=bool(kind.flags & ALIGNED),
        )
    return Record(kind.cls, tuple(map(type_of, kind.kinds)))


def words_in(member: Any) -> int:
    """An array is its address, its shape, and its strides unless it is contiguous."""
    if isinstance(member, types.Array):
        return 1 + member.ndim * (1 + (member.layout != "C"))
    return member.offsets[-1] if isinstance(member, Record) else 1


def _words(manager: Any, member: Any) -> list[Any]:
    if isinstance(member, Record):
        return [word for inner in member.members for word in _words(manager, inner)]
    if isinstance(member, types.Array):
        return [manager[member].get_value_type().elements[DATA], *[WORD] * (words_in(member) - 1)]
    return [WORD if member == types.boolean else manager[member].get_value_type()]


def allocate(builder: Any, words: int) -> Any:
    with builder.goto_entry_block():
        room = builder.alloca(ir.ArrayType(WORD, words))
        return builder.bitcast(room, WORD.as_pointer())


def word_at(builder: Any, record: Any, offset: int, kind: Any = WORD) -> Any:
    address = builder.gep(record, [WORD(offset)], inbounds=True) if offset else record
    return builder.bitcast(address, kind.as_pointer())


def read(context: Any, builder: Any, record: Any, offset: int, member: Any) -> Any:
    if isinstance(member, Record):
        return word_at(builder, record, offset)
    kinds = enumerate(_words(context.data_model_manager, member), offset)
    first, *rest = [builder.load(word_at(builder, record, *kind)) for kind in kinds]
    if isinstance(member, types.Array):
        return new_array(context, builder, member, first, rest[: member.ndim], rest[member.ndim :])
    return builder.trunc(first, ir.IntType(1)) if member == types.boolean else first


def write(context: Any, builder: Any, record: Any, offset: int, member: Any, value: Any) -> None:
    words = [builder.zext(value, WORD) if member == types.boolean else value]
    if isinstance(member, Record):
        kinds = enumerate(_words(context.data_model_manager, member))
        words = [builder.load(word_at(builder, value, *kind)) for kind in kinds]
    elif isinstance(member, types.Array):
        places = [DATA, *([part, axis] for part in (SHAPE, STRIDES) for axis in range(member.ndim))]
        words = [builder.extract_value(value, place) for place in places[: words_in(member)]]
    for place, word in enumerate(words, offset):
        builder.store(word, word_at(builder, record, place, word.type))


def new_array(
    context: Any, builder: Any, kind: Any, data: Any, shape: list[Any], strides: list[Any]
) -> Any:
    """Without `strides`, the array is contiguous."""
    item_size, size = WORD(max(getattr(kind.dtype, "bitwidth", 8), 8) // 8), shape[-1]
    contiguous = [item_size]
    for length in shape[-2::-1]:
        contiguous.insert(0, builder.mul(size, item_size))
        size = builder.mul(size, length)
    members: list[tuple[Any, Any]] = [(SIZE, size), (ITEM_SIZE, item_size), (DATA, data)]
    members += [([SHAPE, axis], length) for axis, length in enumerate(shape)]
    members += [([STRIDES, axis], step) for axis, step in enumerate(strides or contiguous)]
    array = context.get_value_type(kind)(None)
    for place, value in members:
        array = builder.insert_value(array, value, place)
    return array
