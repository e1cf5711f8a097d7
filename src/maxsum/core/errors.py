"""What maxsum raises and warns."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

_Value = TypeVar("_Value")


class Place(NamedTuple):
    """A sample, or some of its nodes or edges."""

    sample: int
    items: tuple[int, ...] = ()
    kind: str = "node"

    def __str__(self) -> str:
        if not self.items:
            return f"sample {self.sample}"
        plural = "s" * (len(self.items) > 1)
        return f"sample {self.sample}, {self.kind}{plural} {' and '.join(map(str, self.items))}"


class Located(Exception):
    """An error or a warning whose message may begin with a place among the user's samples."""

    _place: Place | None = None

    @property
    def sample(self) -> int | None:
        """The number of the sample that the message is about, or `None`."""
        return None if self._place is None else int(self._place.sample)


class InputError(Located, ValueError):
    """An argument or a file is not usable. The message names the cause and the place."""


class NoLabellingError(Located, RuntimeError):
    """No allowed labelling was found for a prediction, or neither one nor a `conflict`."""


class UnprovedWarning(UserWarning):
    """A labelling was not proved to be the best, or a conflict to be minimal."""


class UnseenInputWarning(Located, UserWarning):
    """A discrete input never occurred in training, so the model knows nothing about it."""


def located(
    place: Place | int, cause: str, kind: type[Located] = InputError, joint: str = ": "
) -> Any:
    """An error about a place, or about the sample of this number."""
    place = place if isinstance(place, Place) else Place(place)
    error = kind(f"{place}{joint}{cause}")
    error._place = place
    return error


def place_of(error: BaseException) -> tuple[Place, str] | None:
    """Where an error is, and the rest of its message."""
    if not isinstance(error, Located) or error._place is None:
        return None
    return error._place, str(error).removeprefix(str(error._place))


def renumber(error: BaseException, numbers: Any) -> None:
    """Make an error about sample i of some part name it as `numbers[i]`."""
    if isinstance(error, Located) and (found := place_of(error)):
        error._place = found[0]._replace(sample=numbers[found[0].sample])
        error.args = (f"{error._place}{found[1]}",)


def in_sample(i: int, function: Callable[..., _Value], *arguments: Any) -> _Value:
    """Call the function, and name sample i in any `InputError`."""
    try:
        return function(*arguments)
    except InputError as error:
        raise located(i, str(error)) from None
