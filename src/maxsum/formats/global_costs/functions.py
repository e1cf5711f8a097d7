"""All the global cost functions of a file, held together to the limit on size."""

from collections.abc import Callable
from dataclasses import replace
from decimal import Decimal

import numpy as np

from maxsum.core.arrays import starts_of
from maxsum.core.factors.base import Factor
from maxsum.core.factors.listing import MOST_ENTRIES, Tables, too_large
from maxsum.formats.global_costs.arguments import Arguments
from maxsum.formats.global_costs.blueprints import Blueprint
from maxsum.formats.global_costs.readers import READERS
from maxsum.formats.tables import with_tables

# Building a factor takes this many more arrays over its labels, for a moment.
_SPARE_ARRAYS = 3


class GlobalFunctions:
    """Each is read twice: what counts as hard is known only once the whole file has been read."""

    def __init__(self) -> None:
        self._found: list[tuple[Callable[[Arguments], Blueprint], Arguments]] = []
        self._names: list[str | None] = []
        self._rewarding: list[Blueprint] = []
        self._entries = 0
        self.scores: list[float] = []

    def skim(self, keyword: str, given: Arguments, name: str | None = None) -> None:
        """Check one, and leave `given` after its arguments."""
        if keyword not in READERS:
            raise given.refusal("is not supported")
        if not len(given.nodes):
            raise given.refusal("has no variables")
        blueprint = self._counted(READERS[keyword](given), given)
        self._found.append((READERS[keyword], given))
        self._names.append(name)
        self.scores += [0.0, *given.scores]
        # Moved costs are no gain: toulbar2 takes no more from a constraint than it has to pay.
        if keyword == "wregular" and max(given.scores, default=0) > 0:
            self._rewarding.append(blueprint)

    def gain(self) -> float:
        """The most that they can add to a score."""
        return sum(
            max(own.extent[1], 0.0) for blueprint in self._rewarding for own in blueprint.build()
        )

    def added_to(
        self, tables: Tables, hard_from: float, slack: Decimal
    ) -> tuple[Tables, tuple[Factor, ...]]:
        """The file's tables with the moved costs, and the factors. `Arguments` has the rest."""
        self._entries, blueprints, scopes, pieces = 0, [], [], []
        for read, given in self._found:
            given.at, given.hard_from, given.slack = given.first, hard_from, slack
            blueprints.append(self._counted(read(given), given))
        for blueprint, (_, given) in zip(blueprints, self._found, strict=True):
            if blueprint.moved:
                scopes += [*given.nodes[:, None], given.nodes[:0]]
                pieces += np.split(blueprint.moved.by_label(), starts_of(given.counts)[1:-1])
                pieces.append(np.array([blueprint.moved.constant]))
        factors = tuple(
            factor if name is None else replace(factor, name=name)
            for blueprint, name in zip(blueprints, self._names, strict=True)
            for factor in blueprint.build()
        )
        return with_tables(tables, scopes, pieces, {}), factors

    def _counted(self, blueprint: Blueprint, given: Arguments) -> Blueprint:
        n_labels = int(given.counts.sum())
        self._entries += blueprint.entries + n_labels * bool(blueprint.moved)
        if (needed := self._entries + _SPARE_ARRAYS * n_labels) > MOST_ENTRIES:
            cause = too_large(needed, "is too large: the global functions up to it")
            raise given.refusal(f"{cause}. Give them fewer variables or smaller domains")
        return blueprint
