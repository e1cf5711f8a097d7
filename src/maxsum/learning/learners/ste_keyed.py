"""The edge steps of `ste_perceptron`, where all edges share one table of whole numbers.

Unit steps keep that table and φ whole, so the fraction is free to hold an entry's place. Its *key*
is g(a, b) − (a k + b) × tick, with the second term under ½. One maximum over keys then gives an
edge's worst inequality and, of several, the first. The steps are those of the general pass.
"""

from typing import NamedTuple

import numpy as np

from maxsum.core.arrays import Floats, Ints
from maxsum.core.kernels.jit import inline, kernel
from maxsum.core.kernels.lanes import LANES, Lanes, greatest, load, maximum, splat
from maxsum.learning.batch.batch import Batch
from maxsum.learning.batch.gradient import FREE

# Within these, a key and two entries of φ add up exactly, with room to grow.
_MOST_LABELS, _LARGEST = 256, 2.0**30
_PIECE = 1 << 14


class KeyedTable(NamedTuple):
    """Keys lie in strips of `LANES` columns. Leftover columns are transposed, to fill the lanes.

    The arrays by place are padded to a power of two, so that any bits name an entry.
    """

    start: int  # of the table, in the weights
    keys: Floats
    home: Ints  # by place, where the entry is in `keys`
    row: Ints  # by place
    column: Ints  # by place


NO_KEYS = KeyedTable(0, np.empty(0), *np.empty((3, 0), np.int64))


def keyed_table(batch: Batch, w: Floats, phi: Floats) -> KeyedTable:
    """`NO_KEYS` unless the model allows keys. Nothing else may then change the table."""
    k, rows = batch.k, batch.table_rows
    is_plain = not (len(rows.value) or len(batch.bans) or len(batch.pairs.unit))
    is_one_group = rows.width == k * k and np.array_equal(rows.start, [0, 1])
    if not (is_plain and is_one_group and batch.tie[rows.group[0]] == FREE and k <= _MOST_LABELS):
        return NO_KEYS
    start = int(batch.group_start[rows.group[0]])
    table = w[start : start + k * k]
    if not (_is_whole(table) and _is_whole(phi)):
        return NO_KEYS
    size, whole = 1 << (k * k - 1).bit_length(), k - k % LANES
    a, b = np.divmod(np.arange(size, dtype=np.int64) % (k * k), k)
    in_strip = (b - b % LANES) * k + a * LANES + b % LANES
    leftover = whole * k + (a - a % LANES) * (k - whole) + (b - whole) * LANES + a % LANES
    home = np.where(b < whole, in_strip, leftover)
    room = np.full((home.max() // LANES + 2) * LANES, -np.inf)
    keys = room[-room.ctypes.data // room.itemsize % LANES :]  # no load straddles cache lines
    keys[home[: k * k]] = table - np.arange(k * k) / (2 * size)
    return KeyedTable(start, keys, home, a, b)


def _is_whole(values: Floats) -> bool:
    pieces = (values[i : i + _PIECE] for i in range(0, len(values), _PIECE))
    return all(np.array_equal(x, np.clip(np.rint(x), -_LARGEST, _LARGEST)) for x in pieces)


@inline
def _strip_maxima(keys: Floats, at: int, phi: Floats, first: int, n_rows: int) -> Lanes:
    best = splat(-np.inf)
    for i in range(n_rows):
        best = maximum(load(keys, at + i * LANES, LANES, 0.0) + phi[first + i], best)
    return best


@inline
def _best_keys(table: KeyedTable, k: int, phi: Floats, u: int) -> Lanes:
    """Of g^φ on the edge whose φ starts at `u`."""
    best, v, whole = splat(-np.inf), u + k, k & -LANES
    for b in range(0, whole, LANES):
        columns = _strip_maxima(table.keys, b * k, phi, u, k)
        best = maximum(columns + load(phi, v + b, LANES, 0.0), best)
    for a in range(0, k, LANES):
        rows = _strip_maxima(table.keys, whole * k + a * (k - whole), phi, v + whole, k - whole)
        best = maximum(rows + load(phi, u + a, k - a, 0.0), best)
    return best


@inline
def _place_of(table: KeyedTable, best: Lanes) -> int:
    size = len(table.home)
    return -int(greatest(best) * (2 * size)) & (size - 1)


@inline
def _add_to_phi(table: KeyedTable, k: int, place: int, amount: float, phi: Floats, u: int) -> None:
    phi[u + table.row[place]] += amount
    phi[u + k + table.column[place]] += amount


@inline
def _move_on(table: KeyedTable, truth: int, next_truth: int, sign: float) -> None:
    """Raise the true pair by 1, and pass its handicap to the next. A sign of −1 undoes that."""
    table.keys[table.home[truth]] += 1.5 * sign
    table.keys[table.home[next_truth]] -= 0.5 * sign


@kernel
def mend_keyed_edges(table: KeyedTable, k: int, ends: Ints, y: Ints, phi: Floats) -> int:
    """The true pair competes with a handicap of ½, so it loses ties. If it wins, its step cancels.

    An edge's rival is lowered only after the next edge's search, which then need not wait for
    this one. That matters only if the next search finds the same entry, and it is then redone.
    """
    steps, place, m = 0, -1, len(ends) // 2
    if not m:
        return 0
    coming = y[ends[0]] * k + y[ends[1]]
    table.keys[table.home[coming]] -= 0.5
    for e in range(m):
        u, f = 2 * e * k, min(e + 1, m - 1)
        truth, coming = coming, y[ends[2 * f]] * k + y[ends[2 * f + 1]]
        best = _best_keys(table, k, phi, u)
        _move_on(table, truth, coming, 1.0)
        if e:
            table.keys[table.home[place]] -= 1
            _add_to_phi(table, k, place, -1.0, phi, u - 2 * k)
        earlier, place = place, _place_of(table, best)
        if place == earlier:
            _move_on(table, truth, coming, -1.0)
            place = _place_of(table, _best_keys(table, k, phi, u))
            _move_on(table, truth, coming, 1.0)
        _add_to_phi(table, k, truth, 1.0, phi, u)
        steps += place != truth
    table.keys[table.home[coming]] += 0.5
    table.keys[table.home[place]] -= 1
    _add_to_phi(table, k, place, -1.0, phi, 2 * (m - 1) * k)
    return steps


@inline
def write_table(table: KeyedTable, k: int, w: Floats) -> None:
    for place in range(k * k):
        w[table.start + place] = table.keys[table.home[place]] + place / (2 * len(table.home))
