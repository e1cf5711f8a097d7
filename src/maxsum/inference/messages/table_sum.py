"""The sum-product message across a table, whose exponentials are stored."""

from typing import NamedTuple

import numpy as np

from maxsum.core.arrays import Flags, Floats
from maxsum.core.kernels.exponential import LEAST_EXPONENT, exp
from maxsum.core.kernels.lanes import LANES, load, multiply_add, splat, store
from maxsum.core.kernels.vectors import add_scaled, dot, fill, highest
from maxsum.core.layout import Layout

# A sum this far above the terms that `exp` drops has lost nothing that a double could hold.
SAFE_MARGIN = 30.0
_LEAST_SUM = float(np.exp(LEAST_EXPONENT + SAFE_MARGIN))


class ExpTables(NamedTuple):
    """Tables as factors of a probability, and the sums from which their gradient is made."""

    powers: Floats  # like pool: exp((g − top) / τ)
    transposed: Floats  # the same, with each table transposed
    top: Floats  # (tables,) each table's maximum
    ratios: Floats  # like pool: summed edge marginals, each over its entry of `powers`
    marginals: Floats  # like pool: those that came from the log domain, where `powers` may be 0
    has_marginals: Flags  # (1,)


def new_exp_tables(n_tables: int, pool_size: int) -> ExpTables:
    powers, transposed, ratios, marginals = (np.zeros(pool_size) for _ in range(4))
    return ExpTables(powers, transposed, np.empty(n_tables), ratios, marginals, np.zeros(1, bool))


def prepare(tables: ExpTables, layout: Layout, k: int, beta: float) -> None:
    for t in range(len(layout.table_start) - 1):
        first, size = layout.table_start[t], k * k
        tables.top[t] = top = highest(layout.pool, first, size)
        for i in range(0, size, LANES):
            below = load(layout.pool, first + i, size - i, 0.0) - top
            store(tables.powers, first + i, size - i, exp(below * beta))
        for a in range(k):
            for b in range(k):
                tables.transposed[first + b * k + a] = tables.powers[first + a * k + b]


def multiply(
    tables: ExpTables, layout: Layout, arc: int, beta: float, sent: Floats, pulled: Floats
) -> tuple[float, float]:
    t, k = layout.table[arc >> 1], len(sent)
    first, powers = layout.table_start[t], tables.powers if arc & 1 else tables.transposed
    for b in range(0, k, LANES):
        sums = splat(0.0)
        for a in range(k):
            sums = multiply_add(sent[a], load(powers, first + a * k + b, k - b, 0.0), sums)
        store(pulled, b, k - b, sums)
    return tables.top[t], _LEAST_SUM


def collect(
    tables: ExpTables, layout: Layout, arc: int, sent: Floats, pulled: Floats, own: Floats
) -> None:
    first, k = layout.table_start[layout.table[arc >> 1]], len(sent)
    scale = 1 / dot(own, 0, pulled, 0, k)
    by_row, by_column = (sent, own) if arc & 1 else (own, sent)
    for b in range(0, k, LANES):
        column = load(by_column, b, k - b, 0.0) * scale
        for a in range(k):
            place = first + a * k + b
            sums = multiply_add(by_row[a], column, load(tables.ratios, place, k - b, 0.0))
            store(tables.ratios, place, k - b, sums)


def scores(
    tables: ExpTables, layout: Layout, arc: int, k: int, spare: Floats
) -> tuple[Floats, float]:
    table = layout.pool[layout.table_start[layout.table[arc >> 1]] :]
    for a in range(0 if arc & 1 else k):
        for b in range(k):
            spare[a * k + b] = table[b * k + a]
    return table if arc & 1 else spare, 1.0


def collect_marginals(tables: ExpTables, layout: Layout, arc: int, k: int, mu: Floats) -> None:
    first = layout.table_start[layout.table[arc >> 1]]
    down, across = (k, 1) if arc & 1 else (1, k)
    for a in range(k):
        for b in range(k):
            tables.marginals[first + a * down + b * across] += mu[a * k + b]
    tables.has_marginals[0] = True


def drain(tables: ExpTables, size: int, scale: float, out: Floats) -> None:
    for i in range(0, size, LANES):
        mu = load(tables.ratios, i, size - i, 0.0) * load(tables.powers, i, size - i, 0.0)
        store(out, i, size - i, multiply_add(scale, mu, load(out, i, size - i, 0.0)))
        store(tables.ratios, i, size - i, splat(0.0))
    if tables.has_marginals[0]:
        add_scaled(out, 0, scale, tables.marginals, 0, size)
        fill(tables.marginals, 0, size, 0.0)
        tables.has_marginals[0] = False
