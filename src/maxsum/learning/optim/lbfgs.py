"""Limited-memory BFGS, one evaluation at a time, on unknowns that may be spread over machines.

A `Segment` holds some of the unknowns, and their share of every vector that the method keeps.
`Lbfgs` sees only inner products of those vectors, and gives each step as a combination of them.
SciPy's L-BFGS-B cannot be split so, has no preconditioner, and cannot hand back control.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from maxsum.core.arrays import Floats
from maxsum.core.kernels.jit import kernel
from maxsum.core.kernels.vectors import add_scaled, dot, fill
from maxsum.learning.batch.storage import IN_MEMORY, Store

# The vectors are steps, the changes in the gradient over them, and the gradient. One step is
# that on trial, so ten are remembered.
_SLOTS = 11
_GRADIENT = 2 * _SLOTS
N_VECTORS = _GRADIENT + 4
_SUFFICIENT_DECREASE = 1e-4
_MOST_HALVINGS = 40
_CACHED = 512


class LbfgsStep(NamedTuple):
    keep: bool  # whether the last trial becomes the point to step from
    slot: int
    mixture: Floats  # the step, as a combination of the vectors


class Segment:
    """Evaluate at `trial` after `move`, write the gradient to `slope`, and call `products`.

    `roots` are the square roots of a guess at the inverse Hessian's diagonal, or empty for 1.
    """

    def __init__(self, size: int, roots: Floats, store: Store = IN_MEMORY) -> None:
        self.rows = store.zeros(N_VECTORS * size).reshape(N_VECTORS, size)
        self.x, self.trial, self.slope = self.rows[_GRADIENT + 1 :]
        self._vectors, self._roots = self.rows[: _GRADIENT + 1], roots

    def point(self, keep: bool) -> Floats:
        return self.trial if keep else self.x

    def move(self, move: LbfgsStep) -> Floats:
        if move.keep:
            self.x[:], self._vectors[_GRADIENT] = self.trial, self.slope
        step = self._vectors[move.slot]
        _combine(self._vectors, move.mixture, step)
        np.add(self.x, step * self._roots if len(self._roots) else step, out=self.trial)
        return self.trial

    def products(self, move: LbfgsStep) -> Floats:
        """Of the gradient's change, and of the new gradient, with each vector and with itself."""
        if len(self._roots):
            self.slope *= self._roots
        change, out = self._vectors[_SLOTS + move.slot], np.zeros((2, _GRADIENT + 1))
        np.subtract(self.slope, self._vectors[_GRADIENT], out=change)
        _multiply(self._vectors[:_GRADIENT], change, self.slope, out)
        return out


@dataclass
class Lbfgs:
    """The method's own state. `value` is the objective at the best point so far."""

    value: float = np.inf
    keep: bool = False
    stored: int = 0
    halvings: int = 0
    length: float = 0.0
    slope: float = 0.0
    direction: Floats = field(default_factory=lambda: np.zeros(_GRADIENT + 1))
    with_gradient: Floats = field(default_factory=lambda: np.zeros(_GRADIENT + 1))
    with_changes: Floats = field(default_factory=lambda: np.zeros((_SLOTS, _GRADIENT)))

    def propose(self) -> LbfgsStep | None:
        """The next trial, or `None` if no step lowers the value."""
        if self.value < np.inf and (self.halvings == _MOST_HALVINGS or not self.slope < 0):
            return None
        return LbfgsStep(self.keep, self.stored % _SLOTS, self.length * self.direction)

    def observe(self, value: float, products: Floats) -> None:
        """Take the objective at the trial, and the sum of the segments' `products`."""
        gain, slot = self.value - value, self.stored % _SLOTS
        self.keep = bool(gain > -_SUFFICIENT_DECREASE * self.length * self.slope)
        if not self.keep:
            # The minimum of the parabola through what is known, kept within safe limits.
            fall = -self.slope * self.length
            self.length *= min(0.5, max(0.1, fall / (2 * (fall - gain) + 1e-300)))
            self.halvings += 1
            self.value = self.value if self.value < np.inf else value
            return
        if products[0, slot] > 0:
            self.with_changes[slot] = products[0, :_GRADIENT]
            self.with_changes[:, _SLOTS + slot] = products[0, _SLOTS:_GRADIENT]
            self.stored += 1
        self.value, self.length, self.halvings = float(value), 1.0, 0
        self.with_gradient[:] = products[1]
        self._aim()

    def _aim(self) -> None:
        """The two-loop recursion, on the coefficients of the vectors."""
        slots = [age % _SLOTS for age in range(max(self.stored - _SLOTS + 1, 0), self.stored)]
        known, mixture, amounts = self.with_changes, self.direction, {}
        mixture[:], mixture[_GRADIENT] = 0.0, -1.0
        for i in reversed(slots):
            along = mixture[_SLOTS:_GRADIENT] @ known[:, i] - self.with_gradient[i]
            amounts[i] = along / known[i, i]
            mixture[_SLOTS + i] = -amounts[i]
        for i in slots[-1:]:
            mixture *= known[i, i] / known[i, _SLOTS + i]
        for i in slots:
            along = (
                mixture[:_GRADIENT] @ known[i] + mixture[_GRADIENT] * self.with_gradient[_SLOTS + i]
            )
            mixture[i] = amounts[i] - along / known[i, i]
        self.slope = float(mixture @ self.with_gradient)


def minimise(
    evaluate: Callable[[Floats], tuple[float, Floats]], x: Floats, scales: Floats
) -> Iterator[float]:
    """Descend on a smooth convex function in one segment, updating `x` in place.

    Yields the value at `x` after every evaluation, and returns when no step lowers it.
    `scales` is a guess at the diagonal of the inverse Hessian.
    """
    search, segment = Lbfgs(), Segment(len(x), np.sqrt(scales))
    segment.x[:] = x
    while (move := search.propose()) is not None:
        value, segment.slope[:] = evaluate(segment.move(move))
        search.observe(value, segment.products(move))
        x[:] = segment.point(search.keep)
        yield search.value


@kernel
def _combine(vectors: Floats, mixture: Floats, out: Floats) -> None:
    for first in range(0, len(out), _CACHED):
        count = min(len(out) - first, _CACHED)
        fill(out, first, count, 0.0)
        for j in range(len(mixture)):
            if mixture[j]:
                add_scaled(out, first, mixture[j], vectors[j], first, count)


@kernel
def _multiply(vectors: Floats, change: Floats, slope: Floats, out: Floats) -> None:
    """BLAS would sum in an order that depends on its number of threads."""
    for first in range(0, len(slope), _CACHED):
        count = min(len(slope) - first, _CACHED)
        for j in range(len(vectors)):
            out[0, j] += dot(vectors[j], first, change, first, count)
            out[1, j] += dot(vectors[j], first, slope, first, count)
        out[1, len(vectors)] += dot(slope, first, slope, first, count)
