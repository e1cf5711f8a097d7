"""What a fit produces, and all that prediction needs."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from maxsum.core.arrays import Floats
from maxsum.learning.centring import Centring
from maxsum.learning.descent import Descent
from maxsum.learning.learner import Ending, Record
from maxsum.learning.parametrisation import Parametrisation
from maxsum.learning.vocabulary import Vocabulary


class Momentum(NamedTuple):
    """What `partial_fit` carries from one call to the next. It is not saved."""

    learner: str
    descent: Descent
    n_seen: float
    centring: Centring | None


@dataclass(frozen=True)
class Model:
    classes: Vocabulary
    parametrisation: Parametrisation
    weights: Floats
    ending: Ending
    history: list[Record]
    temperature: float = 1.0
    # As JSON: what shaped it, and a task's settings.
    notes: dict[str, Any] = field(default_factory=dict)
    momentum: Momentum | None = None
