"""What the estimator asks of a learner."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar, Literal

from maxsum.core.arrays import Floats

Record = dict[str, float]
Ending = Literal["converged", "early_stopping", "stalled", "max_epochs", "interrupted"]
# Arrays, generators, and dataclasses of arrays and numbers. A checkpoint is restored into them.
State = dict[str, Any]


class Learner(ABC):
    """A learner runs one epoch at a time, and has a usable model at every moment.

    It holds the weights and decides when to stop. The passes over the examples, and φ, belong to
    an object of its own in each shard.
    """

    ending: Ending | None = None  # set by `epochs` if it stops by itself
    default_epochs: int
    advice: ClassVar[str]  # what to tell the user if it does not converge
    reads: ClassVar[tuple[str, ...]] = ()  # the figures of earlier epochs that `epochs` looks at

    @abstractmethod
    def epochs(self, history: list[Record]) -> Iterator[Record]:
        """Learn, yielding the figures of each pass. The caller adds them to `history`."""

    @abstractmethod
    def weights(self) -> Floats:
        """The model so far."""

    @abstractmethod
    def state(self) -> State:
        """All that changes from one epoch to the next, the history and the shards aside."""

    def phi(self) -> list[Floats] | None:
        """The φ of each example in the first shard, if they are certificates of this learner."""
        return None
