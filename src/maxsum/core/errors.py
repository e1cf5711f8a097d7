"""What maxsum raises and warns."""

from collections.abc import Callable
from typing import Any, TypeVar

_Value = TypeVar("_Value")


class InputError(ValueError):
    """An argument or a file is not usable. The message names the cause and the place."""


class NoLabellingError(RuntimeError):
    """A prediction was asked for, and no allowed labelling was found."""


class UnprovedWarning(UserWarning):
    """A prediction is the best labelling found, but was not proved optimal."""


class UnseenInputWarning(UserWarning):
    """A discrete input never occurred in training, so the model knows nothing about it."""


def in_sample(i: int, function: Callable[..., _Value], *arguments: Any) -> _Value:
    """Call the function, and name sample i in any `InputError`."""
    try:
        return function(*arguments)
    except InputError as error:
        raise InputError(f"sample {i}: {error}") from None
