"""What every way of reading features provides."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np

from maxsum.core.arrays import Floats, Ints, as_floats, is_sparse
from maxsum.core.graph import Graph
from maxsum.learning.features.keys import Chunk


class Encoder(ABC):
    """Reads the features of nodes, or of edges: a row for each."""

    @abstractmethod
    def chunks(self, samples: list[Any], grow: bool) -> Iterator[Chunk]:
        """The rows of all samples, a few at a time. `grow` lets new names in."""

    def node_chunks(self, samples: list[Any], graphs: list[Graph], grow: bool) -> Iterator[Chunk]:
        """`chunks`, for an encoder that may also read a node's neighbours."""
        return self.chunks(samples, grow)

    @abstractmethod
    def names(self, keys: list[int]) -> list[Any]:
        """What users call these features."""

    @property
    def n_input_columns(self) -> int | None:
        """How many columns the features have, if they come as a table."""
        return None

    def absorb(self, other: Any, keys: Ints) -> Ints:
        """Take in the names that a twin has met, and return this one's keys for the twin's."""
        return keys

    def with_only(self, keys: Ints) -> tuple["Encoder", Ints]:
        """An encoder that need know no other features, and its keys for these."""
        return self, keys

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """The constructor's arguments, which model files and pickles store."""


def count_rows(features: Any) -> int:
    return features.shape[0] if is_sparse(features) else len(features)


def runs(samples: list[Any], most_rows: float) -> Iterator[range]:
    """Consecutive samples, about this many rows at a time."""
    first = rows = 0
    for i, sample in enumerate(samples):
        rows += count_rows(sample)
        if rows >= most_rows or i + 1 == len(samples):
            yield range(first, i + 1)
            first, rows = i + 1, 0


def masked_as_nan(values: Any) -> Any:
    """A masked array, or a list of masked rows, with NaN in place of the values that it hides."""
    if isinstance(values, list | tuple) and np.ma.MaskedArray in map(type, values):
        return list(map(masked_as_nan, values))
    if isinstance(values, np.ma.MaskedArray) and values.mask.any():
        numbers = values if values.dtype.kind in "biuf" else values.astype(object)
        return np.where(values.mask, np.nan, numbers.data)
    return values


def as_numbers(values: Any, what: str) -> Floats:
    return as_floats(masked_as_nan(values), what)
