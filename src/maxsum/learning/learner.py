"""What the estimator asks of a learner."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import ClassVar, Literal

from maxsum.core.arrays import Floats

Record = dict[str, float]
Ending = Literal["converged", "early_stopping", "stalled", "max_epochs", "interrupted"]


class Learner(ABC):
    """A learner runs one epoch at a time, and has a usable model at every moment."""

    ending: Ending | None = None  # set by `epochs` if it stops by itself
    default_epochs: int
    advice: ClassVar[str]  # what to tell the user if it does not converge

    @abstractmethod
    def epochs(self) -> Iterator[Record]:
        """Learn, yielding the figures of each pass over the examples."""

    @abstractmethod
    def weights(self) -> Floats:
        """The model so far."""

    def phi(self) -> Floats | None:
        """Every example's φ, end to end, if they are certificates of this learner."""
        return None
