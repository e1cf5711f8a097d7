"""The shards of a training set, wherever they are.

Each shard is one object. It goes from a `Source` to `Examples` to a learner's pass over them, and
the driver only ever sends it functions to run. A fit on one machine has one shard.
"""

from collections.abc import Callable, Iterable
from copy import deepcopy
from functools import partial
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar, cast

Shard = TypeVar("Shard")
_Value = TypeVar("_Value")
_Arguments = ParamSpec("_Arguments")
# A function of a shard, and what each shard is to be given after itself.
Call = tuple[Callable[..., Any], tuple[Any, ...]]


class _PerShard(list[Any]):
    pass


def per_shard(values: Iterable[_Value]) -> _Value:
    """A positional argument that has a value for each shard. Its type is what a shard receives."""
    return cast(_Value, _PerShard(values))


def own_arguments(arguments: tuple[Any, ...], shard: int) -> list[Any]:
    return [value[shard] if isinstance(value, _PerShard) else value for value in arguments]


class ShardGroup(Generic[Shard]):
    """Shards in this process. A subclass keeps them elsewhere by overriding `_ask`."""

    may_rebuild = False  # whether a shard can be lost, and put through its steps again

    def __init__(self, members: list[Shard]) -> None:
        self._members: list[Any] = members

    def __len__(self) -> int:
        return len(self._members)

    def convert(
        self,
        function: Callable[Concatenate[Shard, _Arguments], _Value],
        *arguments: _Arguments.args,
        **named: _Arguments.kwargs,
    ) -> "ShardGroup[_Value]":
        """Replace each shard by `function(shard, ...)`, which must be repeatable.

        It happens in place, so that the old shards are freed. Go on with the group it returns.
        """
        self._ask(range(len(self)), (partial(function, **named), arguments), keep=True)
        return cast("ShardGroup[_Value]", self)

    def each(
        self,
        function: Callable[Concatenate[Shard, _Arguments], _Value],
        *arguments: _Arguments.args,
        **named: _Arguments.kwargs,
    ) -> list[_Value]:
        """A lone shard gets the arguments themselves, and may change them. Others get copies."""
        return self._ask(range(len(self)), (partial(function, **named), arguments), keep=False)

    def one(
        self,
        shard: int,
        function: Callable[Concatenate[Shard, _Arguments], _Value],
        *arguments: _Arguments.args,
        **named: _Arguments.kwargs,
    ) -> _Value:
        call = partial(function, **named), arguments
        return self._ask(range(shard, shard + 1), call, keep=False)[0]

    def local(self) -> Shard:
        """The only shard, for work that cannot be split."""
        (member,) = self._members
        return member

    def close(self) -> None:
        self._members = []

    def _ask(self, shards: range, call: Call, keep: bool) -> list[Any]:
        """If `keep`, the values take the place of the shards."""
        (function, arguments), values = call, []
        for p in shards:
            own = own_arguments(arguments, p)
            values.append(function(self._members[p], *(deepcopy(own) if len(self) > 1 else own)))
        if keep:
            self._members = values
        return values
