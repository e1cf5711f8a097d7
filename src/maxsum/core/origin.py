"""What a file says about a problem besides its pairwise scores."""

from typing import NamedTuple

import numpy as np

from maxsum.core.errors import InputError
from maxsum.core.factors import Factors

Names = tuple[str, ...]


class Origin(NamedTuple):
    node_names: Names | None = None
    label_names: tuple[Names | None, ...] | None = None
    higher: Factors | None = None  # the factor that each auxiliary node stands for
    has_costs: bool | None = None  # whether the file minimises; None without a file
    floor: float = -np.inf  # minus the file's bound: a total that is no higher is forbidden
    decimals: int | None = None  # the places that hold all scores, and a floor within reach
    is_projected: bool = False  # whether the file asks to count over only some of its variables

    def refuse_projection(self) -> None:
        if self.is_projected:
            raise InputError(
                'the file asks for a projected count, by "c p show" or "c ind", which maxsum '
                "cannot keep: remove those lines to take all of its variables"
            )

    @property
    def cutoff(self) -> float:
        """The floor, raised to midway between two totals so that rounding cannot cross it."""
        if self.decimals is None or abs(self.floor) * 10.0**self.decimals >= 2.0**52:
            return self.floor
        return self.floor + 0.5 * 10.0**-self.decimals
