"""Decimal text to the nearest double, inside a kernel."""

import numpy as np
from numpy.typing import NDArray

from maxsum.core.arrays import Floats
from maxsum.core.kernels.jit import inline

Bytes = NDArray[np.uint8]

_PLUS, _MINUS, _POINT, _ZERO, _NINE, _E = b"+-.09e"
_LEAST_EXPONENT, _MOST_EXPONENT = -280, 22
_FULL = 10**17


def _power_of_ten(exponent: int) -> tuple[float, float]:
    """The nearest double, and what that leaves over."""
    above, below = 10 ** max(exponent, 0), 10 ** max(-exponent, 0)
    top, bottom = (above / below).as_integer_ratio()
    return above / below, (above * bottom - top * below) / (below * bottom)


POWERS_OF_TEN = np.array([_power_of_ten(e) for e in range(_LEAST_EXPONENT, _MOST_EXPONENT + 1)])


@inline
def parse_number(data: Bytes, at: int, powers: Floats) -> tuple[float, int]:
    """The number that starts here, and its end. NaN means that there is none.

    An infinity leaves the number to Python: it is tiny, at least 2^53, or all but a tie.
    """
    size = len(data)
    sign = 1.0
    if at < size and (data[at] == _MINUS or data[at] == _PLUS):
        sign = -1.0 if data[at] == _MINUS else 1.0
        at += 1
    digits = n_digits = n_dropped = 0
    point = -1
    while at < size:
        if _ZERO <= data[at] <= _NINE:
            if digits < _FULL:
                digits = 10 * digits + (data[at] - _ZERO)
            else:
                n_dropped += 1
            n_digits += 1
        elif data[at] == _POINT and point < 0:
            point = n_digits
        else:
            break
        at += 1
    if n_digits == 0:
        return np.nan, at
    exponent = n_dropped if point < 0 else n_dropped + point - n_digits
    if at + 1 < size and data[at] | 32 == _E:
        direction = -1 if data[at + 1] == _MINUS else 1
        at += 2 if data[at + 1] == _MINUS or data[at + 1] == _PLUS else 1
        first, written = at, 0
        while at < size and _ZERO <= data[at] <= _NINE:
            written = min(10 * written + (data[at] - _ZERO), _FULL)
            at += 1
        if at == first:
            return np.nan, at
        exponent += direction * written
    if not _LEAST_EXPONENT <= exponent <= _MOST_EXPONENT:
        return np.inf, at
    value = _scaled(digits, exponent, n_dropped > 0, powers)
    return (sign * value if value < 2.0**53 else np.inf), at


@inline
def _scaled(digits: int, exponent: int, is_cut_short: bool, powers: Floats) -> float:
    """digits × 10^exponent, correctly rounded, or inf if that is in doubt."""
    high, row = float(digits), exponent - _LEAST_EXPONENT
    if digits < 2**53 and abs(exponent) <= _MOST_EXPONENT:
        # Both operands are exact, so one operation rounds correctly.
        if exponent < 0:
            return high / powers[-exponent - _LEAST_EXPONENT, 0]
        return high * powers[row, 0]
    # Dekker's exact product, then the terms that the two nearest doubles leave out.
    product = high * powers[row, 0]
    (a, b), (c, d) = _halves(high), _halves(powers[row, 0])
    rest = ((a * c - product) + a * d + b * c) + b * d
    rest += high * powers[row, 1] + (digits - int(high)) * powers[row, 0]
    doubt = 1e-24 * product
    lower, upper = rest - doubt, rest + doubt + (powers[row, 0] if is_cut_short else 0.0)
    return product + lower if product + lower == product + upper else np.inf


@inline
def _halves(value: float) -> tuple[float, float]:
    spread = (2.0**27 + 1) * value
    high = spread - (spread - value)
    return high, value - high
