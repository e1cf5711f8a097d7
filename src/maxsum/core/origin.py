"""What is known of a problem besides its scores: its names, and what its file says."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from maxsum.core.errors import InputError
from maxsum.core.factors.listing import Tables
from maxsum.core.names import Names


class Origin(NamedTuple):
    node_names: Names | None = None
    label_names: Sequence[Names | None] | None = None  # a file's tuples, or `LabelLists`
    higher: Tables | None = None  # set only in a pickle, which keeps the file's tables here
    has_costs: bool | None = None  # whether the file minimises; None without a file
    floor: float = -np.inf  # minus the file's bound: a total that is no higher is forbidden.
    # It is an int where a double would round it.
    decimals: int | None = None  # the places that hold all scores, and a floor within reach
    is_projected: bool = False  # whether the file asks to count over only some of its variables

    def refuse_projection(self) -> None:
        if self.is_projected:
            raise InputError(
                'the file asks for a projected count, by "c p show" or "c ind", which maxsum '
                "cannot keep: remove those lines to take all of its variables"
            )

    def allows(self, total: float) -> bool:
        exact = total if isinstance(total, int) else float(total)
        return exact > (self.floor if isinstance(self.floor, int) else self.cutoff)

    @property
    def cutoff(self) -> float:
        """The floor, raised to midway between two totals so that rounding cannot cross it."""
        if isinstance(self.floor, int):
            nearest = float(self.floor)
            return nearest if nearest <= self.floor else math.nextafter(nearest, -math.inf)
        if self.decimals is None or abs(self.floor) * 10.0**self.decimals >= 2.0**52:
            return self.floor
        return self.floor + 0.5 * 10.0**-self.decimals
