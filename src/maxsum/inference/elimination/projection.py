"""Smaller factor graphs with the same nodes and factors: labels dropped, or nodes averaged out."""

from typing import NamedTuple

import numpy as np

from maxsum.core.arrays import Flags, Floats, Ints, starts_of
from maxsum.core.kernels.jit import inline, kernel
from maxsum.inference.elimination.factor_graph import FactorGraph, new_factor_graph

_MOST_NEW_ENTRIES = 1 << 26
WORK_PER_ENTRY = 8


class View(NamedTuple):
    """How a graph's labels appear in a smaller one."""

    share: Floats  # like unary: 0 or 1 at a node that stays, and a distribution at one that goes
    number: Ints  # like unary: the label's number in the smaller graph
    counts: Ints  # (n,) the labels there. A node with one is in no scope
    digits: Ints  # scratch: a tuple of one factor


def view_of(factors: FactorGraph, share: Floats, is_kept: Flags) -> View:
    """`is_kept` marks labels. A node that keeps at most one is averaged out, by `share`."""
    before = starts_of(is_kept)
    first = before[factors.label_start]
    counts = np.maximum(np.diff(first), 1)
    number = (before[:-1] - first[:-1].repeat(factors.counts)) * is_kept
    return View(share, number, counts, np.zeros(factors.arity.max(initial=0), np.int64))


def changed_factors(factors: FactorGraph, view: View) -> Ints:
    is_changed = (view.counts < factors.counts) | (view.counts == 1)
    return np.flatnonzero(np.bincount(factors.owner, is_changed[factors.scope]))


def projected(factors: FactorGraph, view: View) -> FactorGraph:
    """Unchanged factors go on sharing their tables."""
    changed, stays = changed_factors(factors, view), view.counts[factors.scope] > 1
    arity = np.bincount(factors.owner[stays], minlength=len(factors.weight))
    tables = factors.table_at.copy(), factors.weight, factors.pool
    unary = np.empty(view.counts.sum())
    small = new_factor_graph(view.counts, unary, arity, factors.scope[stays], tables)
    starts = len(factors.pool) + starts_of(small.sizes[changed])
    small.table_at[changed] = starts[:-1]
    small = small._replace(pool=np.append(factors.pool, np.zeros(starts[-1] - starts[0])))
    project(factors, view, changed, small)
    return small


def consistent_view(factors: FactorGraph) -> View | None:
    """Without the labels that some table never allows beside those left (generalised arc
    consistency). That keeps every allowed labelling. `None` if a node loses all its labels."""
    is_live = factors.unary > -np.inf
    view = view_of(factors, is_live.astype(float), is_live)
    if factors.pool.min(initial=0) == -np.inf:
        n = len(factors.weight)
        scratch = np.arange(n), np.ones(n, bool), np.zeros(len(is_live), bool)
        _propagate(factors, view, *scratch)
        view = view_of(factors, view.share, view.share > 0)
    n_live = np.add.reduceat(view.share, factors.label_start[:-1])
    if not n_live.all():
        return None
    sizes = factors._replace(label_start=starts_of(view.counts)).sizes
    if sizes[changed_factors(factors, view)].sum() > _MOST_NEW_ENTRIES:
        # Shared tables would each get a copy, so only the nodes with no choice left go.
        stays = (n_live > 1).repeat(factors.counts)
        return view_of(factors, np.where(stays, 1.0, view.share), stays)
    return view


@inline
def table_size(factors: FactorGraph, f: int) -> int:
    size = 1
    for v in factors.scope[factors.scope_start[f] : factors.scope_start[f + 1]]:
        size *= factors.label_start[v + 1] - factors.label_start[v]
    return size


@inline
def next_tuple(factors: FactorGraph, f: int, digits: Ints) -> None:
    """After the last, the digits are all 0 again."""
    first = factors.scope_start[f]
    for i in range(factors.scope_start[f + 1] - first - 1, -1, -1):
        v = factors.scope[first + i]
        digits[i] += 1
        if digits[i] < factors.label_start[v + 1] - factors.label_start[v]:
            return
        digits[i] = 0


@inline
def locate(factors: FactorGraph, f: int, view: View, skipped: int) -> tuple[int, float]:
    """The current tuple's place in the smaller table, and its share, but for one slot's."""
    first, place, share = factors.scope_start[f], 0, 1.0
    for slot in range(first, factors.scope_start[f + 1]):
        v = factors.scope[slot]
        label = factors.label_start[v] + view.digits[slot - first]
        place = place * view.counts[v] + view.number[label]
        share *= 1.0 if slot == skipped else view.share[label]
    return place, share


@kernel
def project(factors: FactorGraph, view: View, changed: Ints, small: FactorGraph) -> None:
    """Fill in the node scores of `small`, and its tables for the factors in `changed`."""
    for label in range(len(small.unary)):
        small.unary[label] = 0.0
    for v in range(len(view.counts)):
        for label in range(factors.label_start[v], factors.label_start[v + 1]):
            if view.share[label] > 0:
                score = view.share[label] * factors.unary[label]
                small.unary[small.label_start[v] + view.number[label]] += score
    for f in changed:
        for entry in range(table_size(small, f)):
            small.pool[small.table_at[f] + entry] = 0.0
        for entry in range(table_size(factors, f)):
            place, share = locate(factors, f, view, -1)
            if share > 0:
                score = share * factors.pool[factors.table_at[f] + entry]
                small.pool[small.table_at[f] + place] += score
            next_tuple(factors, f, view.digits)


@kernel
def lift(
    factors: FactorGraph, view: View, small_start: Ints, small: Floats, start: Ints, out: Floats
) -> None:
    """The factors' marginals from those in the smaller graph, both laid out as in `Beliefs`."""
    for f in range(len(start) - 1):
        for entry in range(start[f], start[f + 1]):
            place, share = locate(factors, f, view, -1)
            has_table = share > 0 and small_start[f] < small_start[f + 1]
            out[entry] = share * small[small_start[f] + place] if has_table else share
            next_tuple(factors, f, view.digits)


@kernel
def _propagate(
    factors: FactorGraph, view: View, queue: Ints, is_waiting: Flags, is_supported: Flags
) -> None:
    head, n_waiting = 0, len(queue)
    while n_waiting:
        f, head, n_waiting = queue[head], (head + 1) % len(queue), n_waiting - 1
        scope = factors.scope[factors.scope_start[f] : factors.scope_start[f + 1]]
        for entry in range(table_size(factors, f)):
            is_allowed = factors.pool[factors.table_at[f] + entry] > -np.inf
            if is_allowed and locate(factors, f, view, -1)[1] > 0:
                for i, v in enumerate(scope):
                    is_supported[factors.label_start[v] + view.digits[i]] = True
            next_tuple(factors, f, view.digits)
        for v in scope:
            has_lost = False
            for label in range(factors.label_start[v], factors.label_start[v + 1]):
                has_lost |= view.share[label] > 0 and not is_supported[label]
                view.share[label] *= is_supported[label]
                is_supported[label] = False
            for i in range(factors.start[v], factors.start[v + 1] if has_lost else 0):
                other = factors.owner[factors.slots[i]]
                if not is_waiting[other]:
                    queue[(head + n_waiting) % len(queue)], is_waiting[other] = other, True
                    n_waiting += 1
        is_waiting[f] = False
