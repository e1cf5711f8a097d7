"""The settings that a fit chooses, as models and checkpoints store them."""

import sys
from collections.abc import Mapping
from dataclasses import replace
from operator import index
from typing import Any, NamedTuple

from maxsum.learning.features.neighbours import MOST_HOPS
from maxsum.learning.learners.base import LearnerSettings

FORMS = ("potts", "symmetric", "full")
PENALTIES = ("pairwise_penalty", "unary_penalty")


class Choice(NamedTuple):
    pairwise: str = "full"  # the form to which k × k tables are held
    unary_penalty: float = 1.0
    pairwise_penalty: float = 1.0
    background: int = -1  # the class that most nodes have, if there is one
    margin_shift: float = 0.0  # from that label's margin to those of the others
    temperature: float = 1.0  # of the probabilities, as `calibration.calibrate` gives it
    # Release 0.1 read a given `smoothing` as each chain's temperature, and its fits go on so.
    is_per_chain: bool = False
    edge_temperature: float | None = None  # `None` until both are calibrated
    hops: int = 0  # of the neighbours' mean features
    coupling: float | None = None  # the span of the table of `NodeWise`; `None` in joint training
    follows_trial: bool = False  # whether joint training starts from the weights of a trial
    is_assignment: bool = False  # whether the loss has no margin; see `margins.are_assignments`

    @classmethod
    def read(cls, stored: Mapping[str, Any]) -> "Choice":
        """From a file, which may be damaged."""
        values = (stored[name] for name in cls._fields[:6])
        form, *factors, background, shift, temperature = values
        at_edges = stored.get("edge_temperature")
        temperatures = [temperature] if at_edges is None else [temperature, at_edges]
        hops, coupling = index(stored.get("hops", 0)), stored.get("coupling")
        amounts = *factors, *temperatures, coupling or 0
        are_floats = all(0 <= x <= sys.float_info.max for x in amounts) and 0 <= hops <= MOST_HOPS
        if form not in FORMS or not are_floats or not 0 <= shift < 1 or not all(temperatures):
            raise ValueError("its chosen settings are not ours")
        unary, pairwise = map(float, factors)
        is_per_chain = bool(stored.get("is_per_chain", True))
        later = is_per_chain, at_edges, hops, coupling, bool(stored.get("follows_trial"))
        found = cls(form, unary, pairwise, index(background), shift, temperature, *later)
        return found._replace(is_assignment=bool(stored.get("is_assignment")))

    def under(self, settings: LearnerSettings) -> "Choice":
        """With the penalties that the user gave in place of the chosen ones."""
        given = {name: getattr(settings, name) for name in PENALTIES}
        return self._replace(**{name: x for name, x in given.items() if x is not None})

    def into(self, settings: LearnerSettings) -> LearnerSettings:
        names = *PENALTIES, "is_assignment"
        return replace(settings, **{name: getattr(self, name) for name in names})
