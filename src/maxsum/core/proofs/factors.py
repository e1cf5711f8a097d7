"""A factor's greatest entry under φ, counted from the top of its extent and raised for rounding."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from maxsum.core.arrays import EPSILON, Floats, split_at, starts_of
from maxsum.core.factors.assignment import Distinct
from maxsum.core.factors.base import Factor
from maxsum.core.factors.linear import MOST_ARCS, Sum
from maxsum.core.factors.listing import MOST_ENTRIES
from maxsum.core.factors.regular import Regular
from maxsum.core.factors.tables import DenseTable, ListedTable
from maxsum.core.factors.trellis import Layer, best_path
from maxsum.core.system.metering import metered_cache, paced, spend


def raised(factor: Factor, phi: Floats) -> Floats:
    return phi * (1 + np.sign(phi) * 2 * (len(factor.nodes) + 1) * EPSILON)


def factor_bound(factor: Factor, phi: Floats) -> float:
    """`phi` has been `raised`. It is -inf at labels that are left out, and each node keeps one."""
    vectors, top = split_at(phi, starts_of(factor.counts)), factor.extent[1]
    # A large score would absorb a small φ, so tables are moved first.
    if isinstance(factor, DenseTable):
        peak = replace(factor, scores=factor.scores - top).peak(vectors)
    elif isinstance(factor, ListedTable):
        moved = replace(factor, scores=factor.scores - top, default=factor.default - top)
        peak = moved.peak(vectors)
    elif isinstance(factor, Distinct):
        peak = _by_prices(factor, vectors)
    elif isinstance(factor, Sum):
        layers = factor.narrow_trellis or _wide(factor).trellis
        peak = best_path(layers, vectors) if layers else _by_slope(factor, phi)
    else:
        peak = factor.peak(vectors) - top + 2 * EPSILON * hidden_size(factor)
    return peak * (1 + float(np.sign(peak)) * (len(vectors) + 2) * EPSILON)


def hidden_size(factor: Factor) -> float:
    """An automaton's score is itself a sum, which is out by at most this many roundings of 1."""
    if not (isinstance(factor, Regular) and factor.has_weights):
        return 0.0
    positive = sum(layer.scores.max(initial=0) for layer in factor.layers)
    return (len(factor.nodes) + 2) * (abs(factor.extent[1]) + float(positive))


def _by_prices(factor: Distinct, vectors: list[Floats]) -> float:
    """Any prices of at least 0 on the labels give a bound, so the assignment needs no trust."""
    n, k = len(vectors), int(factor.counts.max())
    if n > k and factor.penalty == np.inf and factor.except_label is None:
        return -np.inf
    if n * (n + k) > MOST_ENTRIES:  # prices of 0
        return float(sum(map(np.max, paced(vectors))))
    gains, columns = factor.assignment(vectors)
    if columns is None:
        return -np.inf
    rivalry, prices = gains - gains[np.arange(len(gains)), columns, None], np.zeros(gains.shape[1])
    for _ in paced(columns):
        before, prices = prices, np.maximum(prices, (rivalry + prices[columns, None]).max(axis=0))
        if (prices == before).all():
            break
    terms = np.append((gains - prices).max(axis=1), prices)
    return float(terms.sum() + 2 * (len(gains) + 2) * EPSILON * np.abs(terms).sum())


class _Wide:
    def __init__(self, factor: Sum) -> None:
        self._factor = factor

    @metered_cache
    def trellis(self) -> list[Layer] | None:
        return self._factor.trellis(MOST_ARCS)


# These trellises are large, so only the latest few are kept.
_wide = lru_cache(maxsize=8)(_Wide)


def _by_slope(factor: Sum, phi: Floats) -> float:
    """Where the partial sums are too many: the best of the sums within reach, or a line over the
    scores that passes through a limit."""
    starts, terms, is_left = factor.starts[:-1], factor.terms, phi > -np.inf
    low = np.minimum.reduceat(np.where(is_left, terms, np.inf), starts).sum()
    high = np.maximum.reduceat(np.where(is_left, terms, -np.inf), starts).sum()
    nearest = np.clip(np.clip(low, factor.at_least, factor.at_most), low, high)
    bound = float(np.maximum.reduceat(phi, starts).sum() + factor.score_at(nearest))
    steepest = min(2 * np.ptp(phi[is_left]), factor.penalty, 1e285) if factor.power else 0.0
    for sign, limit in (1, factor.at_most), (-1, factor.at_least):
        below, above = 0.0, steepest if np.isfinite(limit) else 0.0
        while above - below > max(EPSILON * above, 1e-30 * steepest):
            spend(0.0)
            slope = (below + above) / 2
            gains = phi - sign * slope * terms + 2 * len(starts) * EPSILON * slope * np.abs(terms)
            peaks = np.maximum.reduceat(gains, starts)
            line = peaks.sum() + slope * (sign * limit + 2 * len(starts) * EPSILON * abs(limit))
            taken = np.where(gains == peaks.repeat(factor.counts), sign * terms, np.inf)
            is_over = np.minimum.reduceat(taken, starts).sum() > sign * limit
            bound, below, above = min(bound, line), *((slope, above) if is_over else (below, slope))
    return bound
