"""What every kind of factor can do."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from maxsum.core.arrays import Flags, Floats, Ints, split_at, starts_of
from maxsum.core.factors.trellis import Layer


@dataclass(frozen=True, eq=False)
class Factor(ABC):
    """Checked against its problem. This is plain NumPy, since `verify` relies on it."""

    nodes: Ints  # distinct, and at least one
    counts: Ints  # the number of labels of each
    # Keyword-only fields say how it was written. Those in `__match_args__` say how it scores.
    name: str | None = field(default=None, kw_only=True)
    # In a problem with names, the statement that it comes from. Several factors may share one.
    stated: Any = field(default=None, kw_only=True, repr=False)

    @property
    def n_tuples(self) -> int:
        """Counted up to 2^53 only. The whole product would take quadratic time."""
        return int(min(math.prod(self.counts.tolist(), start=1.0), 2**53))

    @abstractmethod
    def score(self, labels: Ints) -> float:
        """`labels` has one for each of `nodes`."""

    def violation(self, labels: Ints) -> float:
        """The units by which these labels break it. A table has one for a forbidden tuple."""
        return int(self.score(labels) == -np.inf)

    @abstractmethod
    def peak(self, phi: list[Floats]) -> float:
        """max_y f(y) + Σ_v φ_v(y_v), where φ is finite, or -inf to leave a label out."""

    def peak_among(self, phi: Floats, is_allowed: Flags) -> float:
        """`peak`, for arrays that have each label of each node in turn."""
        return self.peak(split_at(np.where(is_allowed, phi, -np.inf), starts_of(self.counts)))

    @property
    @abstractmethod
    def extent(self) -> tuple[float, float]:
        """Two finite numbers between which every allowed score lies."""

    @property
    @abstractmethod
    def is_whole(self) -> bool:
        """Whether all its scores are integers."""

    @abstractmethod
    def trellis(self, most_arcs: float) -> list[Layer] | None:
        """`None` if it would take more arcs."""

    @abstractmethod
    def relabelled(self, meaning: Ints) -> "list[Factor]":
        """The same scores, where label a of the i-th node stands for `meaning[i, a]`."""

    @abstractmethod
    def hard_part(self) -> "Factor | None":
        """The factor that forbids the same tuples and scores the rest 0, or `None` if none."""
