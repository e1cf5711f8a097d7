"""Sums in their lowest terms.

The nodes ascend, each node's least term is 0, the terms have no common divisor, and a limit that
cannot be broken is infinite. Of a sum and its negation, the one with fewer nonzero terms is kept.
So a count has the terms 0 and 1, however it was stated.
"""

from typing import NamedTuple

import numpy as np

from maxsum.core.arrays import Flags, Floats, Ints, starts_of
from maxsum.core.factors.linear import Sum
from maxsum.core.kernels.jit import inline, kernel
from maxsum.core.system.metering import spend

# A label that one sum rules out can rule out others. Solvers find what these rounds leave.
_MOST_ROUNDS = 3
# The terms are copied, so larger sums than this, taken together, are left as they are.
_MOST_TERMS = 1 << 25


class _FlatSums(NamedTuple):
    """End to end. Sum r has `arity[r]` of the slots from start[r], and its terms in their order."""

    start: Ints
    arity: Ints
    nodes: Ints
    term_start: Ints
    n_terms: Ints
    terms: Ints
    limits: Floats  # (sums, 2)
    penalty: Floats
    power: Ints
    reach: Ints  # the greatest sum
    lean: Ints  # positive if negating it would leave fewer terms, or else on a tie-break


def lowest_terms(sums: list[Sum], label_start: Ints, is_live: Flags) -> list[Sum]:
    """Equal sums, where `is_live` holds. The labels that they forbid are cleared in it."""
    for _ in range(_MOST_ROUNDS):
        size, n_live = sum(len(own.terms) for own in sums), is_live.sum()
        if not 0 < size <= _MOST_TERMS:
            break
        spend(1e5 + 15.0 * size + 6e3 * len(sums), at_once=True)
        flat = _end_to_end(sums, label_start, is_live)
        sums, has_merged = _merged(flat, np.diff(label_start))
        if is_live.sum() == n_live and not has_merged:
            break
    return sums


def _end_to_end(sums: list[Sum], label_start: Ints, is_live: Flags) -> _FlatSums:
    nodes, terms = np.concatenate([s.nodes for s in sums]), np.concatenate([s.terms for s in sums])
    start, own_start = (
        starts_of([len(s.nodes) for s in sums]),
        starts_of(np.diff(label_start)[nodes]),
    )
    order = np.argsort(np.arange(len(sums)).repeat(np.diff(start)) * len(label_start) + nodes)
    numbers = np.array([(s.at_least, s.at_most, s.penalty, s.power) for s in sums], float)
    arity, n_terms, reach, lean = np.zeros((4, len(sums)), np.int64)
    flat = _FlatSums(
        *(start, arity, nodes[order], own_start[start], n_terms, np.empty_like(terms)),
        *(numbers[:, :2].copy(), numbers[:, 2].copy(), numbers[:, 3].astype(np.int64), reach, lean),
    )
    _reduce(flat, terms, own_start[order], label_start, is_live)
    return flat


def _merged(flat: _FlatSums, counts: Ints) -> tuple[list[Sum], bool]:
    """Hard sums of the same terms become one. So do two soft ones with a limit each and the same
    penalty. Also says whether any did."""
    found: dict[tuple[bytes, bytes, float, int], list[list[float]]] = {}
    columns = flat.start, flat.arity, flat.term_start, flat.n_terms, flat.penalty, flat.power
    rows = zip(*(own.tolist() for own in (*columns, flat.limits)), strict=False)
    has_merged = False
    for first, arity, at, size, penalty, power, (low, high) in rows:
        if low == -np.inf and high == np.inf:
            continue
        nodes, terms = flat.nodes[first : first + arity], flat.terms[at : at + size]
        alike = found.setdefault((nodes.tobytes(), terms.tobytes(), penalty, power), [])
        for other in alike[:4]:
            both = max(low, other[0]), min(high, other[1])
            are_apart = min(low, other[0]) == -np.inf and max(high, other[1]) == np.inf
            if both[0] <= both[1] and (penalty == np.inf or are_apart):
                other[:], has_merged = both, True
                break
        else:
            alike.append([low, high])
    merged = []
    for (scope, numbers, penalty, power), alike in sorted(found.items(), key=_rank):
        nodes, terms = (np.frombuffer(bytearray(own), np.int64) for own in (scope, numbers))
        for low, high in sorted(alike):
            merged.append(Sum(nodes, counts[nodes], terms, low, high, penalty, power))
    return merged, has_merged


def _rank(item: tuple[tuple[bytes, bytes, float, int], object]) -> tuple[object, ...]:
    """By the first node, and then in any fixed order."""
    return int.from_bytes(item[0][0][:8], "little"), item[0]


@inline
def _gcd(a: int, b: int) -> int:
    while b:
        a, b = b, a % b
    return a


@inline
def _shift(flat: _FlatSums, r: int, given: Ints, origin: Ints, starts: Ints, is_live: Flags) -> int:
    """Copy the terms of the nodes that matter, from their least. Returns the common divisor."""
    at, divisor, first = flat.term_start[r], 0, flat.start[r]
    for slot in range(first, flat.start[r + 1]):
        v = flat.nodes[slot]
        k, least, most, n_least, n_most = starts[v + 1] - starts[v], 1 << 62, -(1 << 62), 0, 0
        for a in range(k):
            if is_live[starts[v] + a]:
                least, most = (
                    min(least, given[origin[slot] + a]),
                    max(most, given[origin[slot] + a]),
                )
        if least > most:
            least = most = 0
        flat.limits[r, 0] -= least
        flat.limits[r, 1] -= least
        # A sum keeps one node, even if it is a constant.
        if least == most and (flat.arity[r] or slot < flat.start[r + 1] - 1):
            continue
        for a in range(k):
            term = given[origin[slot] + a] - least if is_live[starts[v] + a] else 0
            flat.terms[at + a] = term
            if is_live[starts[v] + a]:
                n_least, n_most = n_least + int(term == 0), n_most + int(term == most - least)
                divisor = _gcd(divisor, term) if term and divisor != 1 else divisor
                if not flat.arity[r] and not flat.lean[r] and least < most:
                    flat.lean[r] = int(2 * term > most - least) - int(2 * term < most - least)
        flat.lean[r] += 2 * (n_most - n_least)
        flat.nodes[first + flat.arity[r]], flat.reach[r] = v, flat.reach[r] + most - least
        flat.arity[r], at = flat.arity[r] + 1, at + k
    flat.n_terms[r] = at - flat.term_start[r]
    return max(divisor, 1)


@kernel
def _reduce(flat: _FlatSums, given: Ints, origin: Ints, starts: Ints, is_live: Flags) -> None:
    for r in range(len(flat.arity)):
        divisor = _shift(flat, r, given, origin, starts, is_live)
        reach, is_hard = flat.reach[r], flat.penalty[r] == np.inf
        low, high = flat.limits[r, 0], flat.limits[r, 1]
        low, high = low if low > 0 else -np.inf, high if high < reach else np.inf
        least, most = np.ceil(low / divisor), np.floor(high / divisor)
        is_even = least * divisor == low and most * divisor == high
        if is_hard and least > most:
            least, most = reach // divisor + 1.0, np.inf
        elif not (is_hard or is_even):
            least, most, divisor = low, high, 1
        reach //= divisor
        flat.penalty[r] *= 1 if is_hard or not flat.power[r] else divisor
        flat.penalty[r] *= divisor if not is_hard and flat.power[r] == 2 else 1
        flat.power[r] = 1 if is_hard else flat.power[r]
        at, negates = flat.term_start[r], flat.lean[r] > 0
        for v in flat.nodes[flat.start[r] : flat.start[r] + flat.arity[r]]:
            k, top = starts[v + 1] - starts[v], 0
            for a in range(k):
                if divisor > 1:
                    flat.terms[at + a] //= divisor
                top = max(top, flat.terms[at + a])
            for a in range(k):
                term = flat.terms[at + a]
                if negates and is_live[starts[v] + a]:
                    flat.terms[at + a] = top - term
                if is_hard and (term > most or reach - top + term < least):
                    is_live[starts[v] + a] = False
            at += k
        flat.limits[r, 0] = reach - most if negates else least
        flat.limits[r, 1] = reach - least if negates else most
