"""What a fit produces, and all that prediction needs."""

from dataclasses import dataclass

from maxsum.core.arrays import Floats
from maxsum.learning.learner import Ending, Record
from maxsum.learning.parametrisation import Parametrisation
from maxsum.learning.vocabulary import Vocabulary


@dataclass(frozen=True)
class Model:
    classes: Vocabulary
    parametrisation: Parametrisation
    weights: Floats
    ending: Ending
    history: list[Record]
