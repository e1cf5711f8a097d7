"""The shards of a training set, wherever they are.

Each shard is one object. It goes from a `Source` to `Examples` to a learner's pass over them, and
the driver only ever sends it functions to run. A fit on one machine has a crew of one.
"""

from collections.abc import Callable
from copy import deepcopy
from typing import Any, TypeVar

_Value = TypeVar("_Value")


class Each(list[Any]):
    """An argument that has a value for each shard."""


def own_arguments(arguments: tuple[Any, ...], shard: int) -> list[Any]:
    return [value[shard] if isinstance(value, Each) else value for value in arguments]


class ShardGroup:
    """Shards in this process."""

    may_rebuild = False  # whether a shard can be lost, and put through its steps again

    def __init__(self, members: list[Any]) -> None:
        self._members = members

    def __len__(self) -> int:
        return len(self._members)

    def become(self, function: Callable[..., Any], *arguments: Any) -> None:
        """Replace each shard by `function(shard, *arguments)`, which must be repeatable."""
        self._members = self.each(function, *arguments)

    def each(self, function: Callable[..., _Value], *arguments: Any) -> list[_Value]:
        """A lone shard gets the arguments themselves, and may change them. Others get copies."""
        return [self.one(p, function, *own_arguments(arguments, p)) for p in range(len(self))]

    def one(self, shard: int, function: Callable[..., _Value], *arguments: Any) -> _Value:
        return function(
            self._members[shard], *(deepcopy(arguments) if len(self) > 1 else arguments)
        )

    def local(self) -> Any:
        """The only shard, for work that cannot be split."""
        (member,) = self._members
        return member

    def close(self) -> None:
        self._members = []
