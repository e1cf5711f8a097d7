"""Tables of costs under a bound, as WCSP and CFN files list them."""

import warnings
from decimal import ROUND_FLOOR, Decimal, InvalidOperation, localcontext
from typing import NamedTuple, Protocol

import numpy as np

from maxsum.core.arrays import Floats, Ints, first_true, ranges, starts_of
from maxsum.core.factors import MOST_ENTRIES, Factors, Sparse, too_large
from maxsum.core.higher_order.base import Factor
from maxsum.core.inputs.terms import LARGEST_SCORE
from maxsum.core.origin import Origin
from maxsum.formats.assembly import Contents
from maxsum.formats.scopes import Scopes, is_index
from maxsum.formats.tokens import Tokens

DENSE = -1
_MOST_DECIMALS = 15
# From this many steps of the bound's last decimal place, sums of doubles may be a step out.
_LONG = 2.0**50
_EXACT_DIGITS = 600


class Listing(NamedTuple):
    """Where a file has each table, in tokens."""

    owner: Ints  # the function that defines it
    default: Ints  # the place of its default cost, or DENSE
    first: Ints  # the place of its first tuple, or first cost
    length: Ints  # the number of tuples, or costs


class Bound(NamedTuple):
    value: Decimal
    sign: int  # 1 if the file minimises, and -1 if it maximises
    is_whole: bool  # whether the format has only costs of 0, 1, 2 and so on


class Others(Protocol):
    """A file's functions that are not tables."""

    scores: list[float]  # all that they list
    gain: float  # the most that they can add to a total

    def factors(self, hard_from: float) -> tuple[Factor, ...]:
        """A penalty this high forbids."""


def exact(number: str) -> Decimal:
    try:
        return Decimal(number)
    except InvalidOperation:  # an exponent beyond even its range
        return Decimal(float(number))


def read_costs(
    tokens: Tokens, scopes: Scopes, table: Ints, listing: Listing, bound: Bound, others: Others
) -> Contents:
    """Scores for the costs. Those that are sure to take the total to the bound are forbidden."""
    _check_shared(tokens, scopes, listing.owner[table])
    arity, is_dense = scopes.arity[listing.owner], listing.default == DENSE
    _drop_unused_defaults(tokens, scopes, listing, bound.sign)
    with localcontext(prec=_EXACT_DIGITS, rounding=ROUND_FLOOR):
        _settle_long_costs(tokens, listing, arity, np.bincount(table), bound)
    sizes = np.where(is_dense | (arity < 3), scopes.sizes[listing.owner], 0)
    if (t := first_true(sizes.cumsum() > MOST_ENTRIES)) is not None:
        what = f"the tables up to {scopes.name(listing.owner[t])}"
        raise tokens.error(listing.first[t] - 1, too_large(sizes[: t + 1].sum(), what))
    lengths = sizes.astype(np.int64)
    table_start, defaults = starts_of(lengths), np.zeros(len(lengths))
    defaults[~is_dense] = _scores(tokens, listing.default[~is_dense], bound)
    pool = defaults.repeat(lengths)
    if is_dense.any():
        places = ranges(listing.first[is_dense], lengths[is_dense])
        pool[is_dense.repeat(lengths)] = _scores(tokens, places, bound)
    sparse = {}
    for width in set(arity[~is_dense].tolist()):
        members = (~is_dense & (arity == width)).nonzero()[0]
        columns, scores, places = _tuples(tokens, scopes, listing, members, bound)
        if width < 3:
            pool[table_start[members].repeat(listing.length[members]) + places] = scores
            continue
        tuples, starts = np.column_stack(columns), starts_of(listing.length[members]).tolist()
        for t, first, last in zip(members.tolist(), starts, starts[1:], strict=False):
            sparse[t] = _sorted(defaults[t], tuples[first:last], scores[first:last])
    factors = Factors(
        scopes.counts, scopes.start, scopes.variables, table, table_start, pool, sparse
    )
    return _under_bound(factors, bound, others)


def _check_shared(tokens: Tokens, scopes: Scopes, owner: Ints) -> None:
    users = (owner != np.arange(len(owner))).nonzero()[0]
    if len(users) == 0:
        return
    arity, counts = scopes.arity[users], scopes.counts[scopes.variables]
    misfits = users[arity != scopes.arity[owner[users]]]
    if len(misfits) == 0:
        here, there = (counts[ranges(scopes.start[f], arity)] for f in (users, owner[users]))
        misfits = users.repeat(arity)[here != there]
    if len(misfits):
        user = misfits[0]
        here, there = (scopes.shape(f).tolist() for f in (user, owner[user]))
        raise tokens.error(
            scopes.first[user],
            f"{scopes.name(user)} has domain sizes {here}, "
            f"but shares the table of {scopes.name(owner[user])}, which has {there}",
        )


def _drop_unused_defaults(tokens: Tokens, scopes: Scopes, listing: Listing, sign: int) -> None:
    """Where toulbar2 lists every tuple, it may leave a negative default, even in WCSP."""
    sizes = scopes.sizes[listing.owner]
    full = ((listing.default != DENSE) & (listing.length >= sizes)).nonzero()[0]
    for t in full[sign * tokens.values[listing.default[full]] < 0]:
        width = scopes.arity[listing.owner[t]] + 1
        rows = tokens.values[listing.first[t] :][: listing.length[t] * width].reshape(-1, width)
        if width == 1 or len(np.unique(rows[:, :-1], axis=0)) == sizes[t]:
            tokens.values[listing.default[t]] = sign * np.inf


def _settle_long_costs(
    tokens: Tokens, listing: Listing, arity: Ints, uses: Ints, bound: Bound
) -> None:
    """Hold the costs that are too long for doubles against the bound, in exact arithmetic.

    toulbar2 writes a hard constraint as about 5e17, less what it has moved to other functions.
    """
    long = _LONG * 10.0 ** min(int(bound.value.as_tuple().exponent), 0)
    if not (tokens.values >= long).any() and not (tokens.values <= -long).any():
        return
    places, tables = _cost_places(listing, arity)
    costs = bound.sign * tokens.values[places]
    is_long = (np.abs(costs) >= long) & (costs < np.inf)
    if not is_long.any() or not (costs > -np.inf).all():  # the latter is reported by `_scores`
        return
    minima, spread = _minima(tokens, places, tables, costs, bound.sign), np.zeros(len(uses))
    least = np.array([minima.get(t, 0) for t in range(len(uses))], float)
    np.maximum.at(spread, tables, np.where(np.abs(costs) < long, costs - least[tables], 0.0))
    ordinary = float(spread @ uses)  # the most that the other costs can add to their minima
    limit = bound.sign * bound.value
    slack = limit - sum(cost * int(uses[t]) for t, cost in minima.items())
    places, is_forbidden, doubts = places[is_long], {}, []
    entries = list(zip(tables[is_long].tolist(), tokens.raw(places), strict=True))
    for place, (t, text) in zip(places.tolist(), entries, strict=True):
        if (t, text) in is_forbidden:
            continue
        cost, is_held = bound.sign * exact(text.decode()), _is_held(text.decode())
        shortfall = slack - (cost - minima[t])
        is_forbidden[t, text] = shortfall <= 0 or (not is_held and cost >= limit)
        if is_held or is_forbidden[t, text]:
            continue
        if shortfall <= ordinary * (1 + 1e-9):
            is_forbidden[t, text] = True
            doubts.append((limit - shortfall, place))
        elif abs(cost) >= 2**53:
            raise tokens.error(
                place,
                f"the cost {text.decode()} is within the file's bound, but a double cannot hold "
                "it exactly: divide the costs by a common factor, or tighten the bound",
            )
    tokens.values[places[[is_forbidden[entry] for entry in entries]]] = bound.sign * np.inf
    if doubts:
        total, place = min(doubts)
        cause = (
            f"costs such as {tokens.text(place)} all but reach the bound, and a double cannot hold "
            f"them, so they forbid: no total better than {bound.sign * total} is lost"
        )
        warnings.warn(str(tokens.error(place, cause)), stacklevel=6)


def _minima(
    tokens: Tokens, places: Ints, tables: Ints, costs: Floats, sign: int
) -> dict[int, Decimal]:
    """The least cost of each table that has a finite one, as it is written."""
    least = np.full(tables.max() + 1, np.inf)
    np.minimum.at(least, tables, costs)
    is_least = (costs == least[tables]) & (costs < np.inf)
    minima: dict[int, Decimal] = {}
    for t, text in set(zip(tables[is_least].tolist(), tokens.raw(places[is_least]), strict=True)):
        cost = sign * exact(text.decode())
        minima[t] = min(cost, minima.get(t, cost))
    return minima


def _cost_places(listing: Listing, arity: Ints) -> tuple[Ints, Ints]:
    """The place of every cost, and its table."""
    is_sparse, tables = listing.default != DENSE, np.arange(len(arity))
    width, owners = np.where(is_sparse, arity + 1, 1), tables.repeat(listing.length)
    rows = ranges(np.ones_like(tables), listing.length)
    places = listing.first[owners] + rows * width[owners] - 1
    return np.append(places, listing.default[is_sparse]), np.append(owners, tables[is_sparse])


def _is_held(number: str) -> bool:
    """Whether a double is this number, or below 2^53 prints as it."""
    nearest = float(number)
    return exact(number) in (nearest, Decimal(repr(nearest)) if abs(nearest) < 2**53 else None)


def _scores(tokens: Tokens, places: Ints, bound: Bound) -> Floats:
    costs = tokens.values[places]
    scores = 0.0 - costs if bound.sign > 0 else costs
    if bound.is_whole:
        is_usable, what = (costs >= 0) & (costs == np.floor(costs)), "a whole cost of at least 0"
    else:
        is_usable = (np.abs(scores) <= LARGEST_SCORE) | (scores == -np.inf)
        what = f"a cost within ±{LARGEST_SCORE}"
    if not is_usable.all():
        raise tokens.expected(places[is_usable.argmin()], what)
    return scores


def _tuples(
    tokens: Tokens, scopes: Scopes, listing: Listing, members: Ints, bound: Bound
) -> tuple[list[Ints], Floats, Ints]:
    """For sparse tables of one arity: the labels, the scores, and places in a dense table."""
    owners, lengths = listing.owner[members], listing.length[members]
    width = int(scopes.arity[owners[0]])
    rows = ranges(listing.first[members], lengths, step=width + 1)
    columns, places = [], np.zeros(len(rows), np.int64)
    for column in range(width):
        counts = scopes.counts[scopes.variables[scopes.start[owners] + column]].repeat(lengths)
        labels = tokens.values[column:][rows]
        if (i := first_true(~is_index(labels, counts))) is not None:
            function = scopes.name(owners.repeat(lengths)[i])
            what = f"a value from 0 to {counts[i] - 1} in a tuple of {function}"
            raise tokens.expected(rows[i] + column, what)
        columns.append(labels.astype(np.int64))
        if width < 3:
            places = places * counts + columns[-1] if column else columns[-1]
    return columns, _scores(tokens, rows + width, bound), places


def _sorted(default: float, tuples: Ints, scores: Floats) -> Sparse:
    """Of a tuple that is listed twice, the last listing counts."""
    order = np.lexsort(tuples.T[::-1])
    tuples, is_last = tuples[order], np.ones(len(order), dtype=bool)
    is_last[:-1] = (tuples[1:] != tuples[:-1]).any(axis=1)
    return Sparse(float(default), tuples[is_last], scores[order[is_last]])


def _under_bound(factors: Factors, bound: Bound, others: Others) -> Contents:
    floor = -bound.sign * float(bound.value)
    if Decimal(-bound.sign * floor) != bound.value and abs(floor) >= 2.0**53:
        # The nearest double may be an allowed cost.
        floor = float(np.nextafter(floor, -np.inf))
    decimals = 0 if bound.is_whole else _decimals_under(factors, floor, others.scores)
    origin = Origin(has_costs=bound.sign > 0, floor=floor, decimals=decimals)
    # Negative costs elsewhere can make up for a cost that reaches the bound.
    gains = np.zeros(len(factors.table_start) - 1)
    if not bound.is_whole:
        gains = np.maximum(table_extremes(factors, np.maximum), 0.0)
    gain = gains[factors.table].sum() + others.gain
    limits = origin.cutoff - (gain - gains)
    pool, sizes = factors.pool, factors.table_start[1:] - factors.table_start[:-1]
    pool[pool <= (limits.repeat(sizes) if gain else origin.cutoff)] = -np.inf
    for t, (default, tuples, scores) in factors.sparse.items():
        scores[scores <= limits[t]] = -np.inf
        factors.sparse[t] = Sparse(default if default > limits[t] else -np.inf, tuples, scores)
    return Contents(factors, origin, others.factors(gain - origin.cutoff))


def _decimals_under(factors: Factors, floor: float, others: list[float]) -> int | None:
    """The floor counts only if a total can come near it."""
    scores = all_scores(factors)
    if others:
        return decimals_of(np.concatenate([scores, others, [floor] * (floor > -_LONG)]))
    lowest = scores.min(initial=0.0, where=scores > -np.inf) * len(factors.table)
    return decimals_of(scores if floor < 2 * lowest - 1 else np.append(scores, floor))


def all_scores(factors: Factors) -> Floats:
    listed = [np.append(table.scores, table.default) for table in factors.sparse.values()]
    return np.concatenate([factors.pool, *listed]) if listed else factors.pool


def table_extremes(factors: Factors, reduction: np.ufunc) -> Floats:
    """Each table's greatest or least allowed score, or 0 if it allows nothing."""
    blank = -np.inf if reduction is np.maximum else np.inf
    starts, extremes = factors.table_start, np.zeros(len(factors.table_start) - 1)
    is_dense = starts[1:] > starts[:-1]
    pool = np.where(factors.pool > -np.inf, factors.pool, blank)
    extremes[is_dense] = reduction.reduceat(pool, starts[:-1][is_dense])
    for t, table in factors.sparse.items():
        scores = np.append(table.scores, table.default)
        extremes[t] = reduction.reduce(scores[scores > -np.inf], initial=blank)
    return np.where(np.isfinite(extremes), extremes, 0.0)


def decimals_of(scores: Floats) -> int | None:
    """The fewest decimal places that hold all the scores, if doubles can count in such steps."""
    largest = np.abs(scores[np.isfinite(scores)]).max(initial=0.0)
    for decimals in range(_MOST_DECIMALS + 1):
        if decimals and largest * 10.0**decimals >= 2.0**50:
            break
        # A sample rules most of the candidates out cheaply.
        if all((part.round(decimals) == part).all() for part in (scores[::64], scores)):
            return decimals
    return None
