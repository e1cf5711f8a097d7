"""Many tables over any number of variables, laid end to end."""

from typing import NamedTuple

import numpy as np

from maxsum.core.arrays import Flags, Floats, Ints, ranges, starts_of
from maxsum.core.errors import InputError

# A few bytes of a file can promise any amount of memory. This many doubles are 1 GiB.
MOST_ENTRIES = 1 << 27


class Sparse(NamedTuple):
    """A table given by its exceptions."""

    default: float
    tuples: Ints  # (t, arity) distinct, in lexicographic order
    scores: Floats  # (t,)


class Tables(NamedTuple):
    counts: Ints  # (n,) the number of labels of each variable
    scope_start: Ints  # (f + 1,) factor i is over scope[scope_start[i]:scope_start[i + 1]]
    scope: Ints
    table: Ints  # (f,) each factor's table
    table_start: Ints  # (tables + 1,) table t is pool[table_start[t]:], last variable fastest
    pool: Floats
    sparse: dict[int, Sparse]  # the tables that take no room in `pool`

    @property
    def arity(self) -> Ints:
        return self.scope_start[1:] - self.scope_start[:-1]

    def variables(self, factor: int) -> Ints:
        return self.scope[self.scope_start[factor] : self.scope_start[factor + 1]]

    @property
    def users(self) -> Ints:
        """For each table, one factor that has it."""
        users = np.empty(len(self.table_start) - 1, np.int64)
        users[self.table] = np.arange(len(self.table))
        return users

    @property
    def is_sparse(self) -> Flags:
        """For each factor."""
        return (self.table_start[1:] == self.table_start[:-1])[self.table]

    def hard_part(self) -> "Tables":
        """They forbid the same tuples, and score the rest 0."""
        sparse = {
            t: Sparse(float(hardened(own.default)), own.tuples, hardened(own.scores))
            for t, own in self.sparse.items()
        }
        return self._replace(pool=hardened(self.pool), sparse=sparse)

    def only(self, chosen: Ints) -> "Tables":
        """These factors, with just the tables that they use."""
        is_used = np.zeros(len(self.table_start) - 1, dtype=bool)
        is_used[self.table[chosen]] = True
        number = is_used.cumsum() - 1
        table_start, pool = ascending_pieces(self.table_start, self.pool, is_used.nonzero()[0])
        arity = self.arity[chosen]
        scope = self.scope[ranges(self.scope_start[chosen], arity)]
        sparse = {int(number[t]): table for t, table in self.sparse.items() if is_used[t]}
        table = number[self.table[chosen]]
        return Tables(self.counts, starts_of(arity), scope, table, table_start, pool, sparse)


def hardened(scores: Floats | float) -> Floats:
    return np.where(scores > -np.inf, 0.0, -np.inf)


def ascending_pieces(starts: Ints, flat: Floats, chosen: Ints) -> tuple[Ints, Floats]:
    """The starts and the entries of some pieces of a flat array, given in ascending order."""
    sizes = starts[1:] - starts[:-1]
    kept = starts_of(sizes[chosen])
    if len(chosen) == 0 or starts[chosen[-1] + 1] - starts[chosen[0]] == kept[-1]:
        first = starts[chosen[0]] if len(chosen) else 0
        return kept, flat[first : first + kept[-1]]
    is_chosen = np.zeros(len(sizes), dtype=bool)
    is_chosen[chosen] = True
    return kept, flat[is_chosen.repeat(sizes)]


def check_size(entries: float, what: str) -> None:
    if entries > MOST_ENTRIES:
        raise InputError(too_large(entries, what))


def too_large(entries: float, what: str) -> str:
    count = f"{int(entries):,}" if entries < 1e15 else "over 10^15"
    return f"{what} would need {count} entries, and the limit is {MOST_ENTRIES:,}"
