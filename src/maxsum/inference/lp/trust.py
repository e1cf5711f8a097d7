"""How far HiGHS's bound can be trusted.

Its tolerances are absolute. It takes a cost, or a row's price, below 1e-7 for 0, so its bound may
be false by that much for each unit that a column or a row can move. A row's price is about a cost
over one of the row's coefficients, so large coefficients beside small costs are unsafe.
"""

import numpy as np

from maxsum.inference.lp.matrix import Matrix

# The loss is scaled to about this size.
SCALED_LOSS = 2.0**21
# A hundred times HiGHS's loosest tolerance.
_LEAST_MARGIN = 1e-4
_DUAL_TOLERANCE, _LEAST_COST, _SAFE_PRICE = 1e-7, 1e-5, 1e-4


def waive_tiny_costs(model: Matrix) -> float:
    """Make them 0. None is negative, so bounds stay true. Returns the most that is given away."""
    is_tiny = (model.costs > 0) & (model.costs < _LEAST_COST)
    waived = float(model.costs[is_tiny] @ model.most[is_tiny])
    model.costs[is_tiny] = 0.0
    return waived


def margin_of(model: Matrix, whole_point: float | None) -> float:
    """By how much to widen its bounds. `whole_point` is the cost of 1, if all scores are whole."""
    costs, sizes, starts = model.costs, np.abs(model.values), model.start
    if not costs.any():
        return _LEAST_MARGIN
    largest = np.maximum.reduceat(np.append(sizes, 1.0), starts[:-1])
    prices = (costs / largest)[(costs > 0) & (largest > 1)]
    if whole_point or not len(prices):
        prices = (whole_point or np.quantile(costs[costs > 0], 0.9)) / largest.max()
    if np.quantile(prices, 0.25) >= _SAFE_PRICE:
        return _LEAST_MARGIN
    reach = np.minimum(model.most, SCALED_LOSS / np.maximum(costs, _LEAST_COST))
    moves = sizes @ reach.repeat(np.diff(starts))
    return _LEAST_MARGIN + _DUAL_TOLERANCE * float(moves)
