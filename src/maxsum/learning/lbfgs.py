"""Limited-memory BFGS, one evaluation at a time.

SciPy's L-BFGS-B spends several times a pass over the inequalities on its own bookkeeping, has
no preconditioner, and cannot hand back control between evaluations.
"""

from collections.abc import Callable, Iterator

import numpy as np

from maxsum.core.arrays import Floats
from maxsum.core.jit import kernel
from maxsum.core.vectors import add_scaled, dot

_MEMORY = 10
_SUFFICIENT_DECREASE = 1e-4
_MOST_HALVINGS = 40


def minimise(
    evaluate: Callable[[Floats], tuple[float, Floats]], x: Floats, scales: Floats
) -> Iterator[float]:
    """Descend on a smooth convex function, updating `x` in place.

    Yields the value at `x` after every evaluation, and returns when no step lowers it.
    `scales` is a guess at the diagonal of the inverse Hessian.
    """
    steps, changes = np.empty((2, _MEMORY, len(x)))
    curvatures, amounts = np.empty((2, _MEMORY))
    value, gradient = evaluate(x)
    yield value
    stored, stretch = 0, 1.0
    while True:
        direction = -gradient
        _apply_inverse(steps, changes, curvatures, stored, stretch, scales, amounts, direction)
        slope = _dot(gradient, direction)
        if not slope < 0:
            return
        length = 1.0
        for _ in range(_MOST_HALVINGS):
            trial = x + length * direction
            trial_value, trial_gradient = evaluate(trial)
            if trial_value < value + _SUFFICIENT_DECREASE * length * slope:
                break
            # The minimum of the parabola through what is known, kept within safe limits.
            parabola = -slope * length / (2 * (trial_value - value - slope * length) + 1e-300)
            length *= min(max(parabola, 0.1), 0.5)
            yield value
        else:
            return
        step, change = length * direction, trial_gradient - gradient
        if (curvature := _dot(step, change)) > 0:
            slot = stored % _MEMORY
            steps[slot], changes[slot], curvatures[slot] = step, change, curvature
            stored, stretch = stored + 1, curvature / _dot(change, change * scales)
        x[:], value, gradient = trial, trial_value, trial_gradient
        yield value


@kernel
def _dot(first: Floats, second: Floats) -> float:
    """BLAS would sum in an order that depends on its number of threads."""
    return dot(first, 0, second, 0, len(first))


@kernel
def _apply_inverse(
    steps: Floats,
    changes: Floats,
    curvatures: Floats,
    stored: int,
    stretch: float,
    scales: Floats,
    amounts: Floats,
    vector: Floats,
) -> None:
    """Multiply `vector` by the estimated inverse Hessian, with the two-loop recursion."""
    n, oldest = len(vector), max(stored - _MEMORY, 0)
    for age in range(stored - 1, oldest - 1, -1):
        i = age % _MEMORY
        amounts[i] = dot(steps[i], 0, vector, 0, n) / curvatures[i]
        add_scaled(vector, 0, -amounts[i], changes[i], 0, n)
    for j in range(n):
        vector[j] *= stretch * scales[j]
    for age in range(oldest, stored):
        i = age % _MEMORY
        undone = dot(changes[i], 0, vector, 0, n) / curvatures[i]
        add_scaled(vector, 0, amounts[i] - undone, steps[i], 0, n)
