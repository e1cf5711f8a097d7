"""What a fit produces, and all that prediction needs."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from maxsum._compat import old_names
from maxsum.core.arrays import Floats
from maxsum.learning.features.vocabulary import Vocabulary
from maxsum.learning.learners.base import Ending, Record
from maxsum.learning.optim.adagrad import AdaGrad
from maxsum.learning.optim.centring import Centring
from maxsum.learning.parametrisation.linear import Parametrisation

__getattr__ = old_names(__name__)


class PartialFitState(NamedTuple):
    """What `partial_fit` carries from one call to the next. It is not saved."""

    learner: str
    adagrad: AdaGrad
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
    momentum: PartialFitState | None = None
