"""A problem as the chains read it, and the chains' state.

Chains run at a *heat*, (β, hardness). Node scores are multiplied by β, and every other term becomes
max(β × its score, −hardness). So a finite hardness lets a chain pass through forbidden labellings.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from maxsum.core.arrays import Flags, Floats, Ints, starts_of
from maxsum.core.factors.assignment import Distinct
from maxsum.core.factors.base import Factor
from maxsum.core.factors.linear import Sum
from maxsum.core.factors.regular import Regular
from maxsum.core.factors.tables import ListedTable
from maxsum.core.kernels.jit import kernel
from maxsum.core.kernels.lanes import LANES
from maxsum.inference.elimination.factor_graph import FactorGraph
from maxsum.inference.sums.large.paths import Trellises, new_paths
from maxsum.inference.sums.mcmc.counters import PENALTY, Counters, new_counters

# The hardness of the true distribution. Multiples of a power of two add up without rounding.
HARD = 2.0**900
# How a Gibbs sweep treats a node: in a tree with others, on its own, or not at all.
JOINS, ALONE, HELD = range(3)
# Larger tables than this are kept in single precision, if their scores are small: the chains then
# wait half as long for memory, and the rounding is far below the sampling error.
_MOST_DOUBLES, _LARGEST_SINGLE = 1 << 17, 100.0
# A message across an edge takes k² steps, so nodes with more labels do not join trees.
_MOST_TREE_LABELS = 16
# Four rows of a small table are read, even if it has fewer.
_PADDING = 128


class PairLinks(NamedTuple):
    """The tables over two nodes, once from each end. Node v has those from start[v] on."""

    start: Ints
    other: Ints  # the node at the other end
    at: Ints  # rows[at + b × k:] has the scores of v's k labels, beside the other's label b
    weight: Floats
    span: Floats  # how far its scores lie apart
    rows: Any
    widest: Ints  # (n,) the most entries in one of a node's tables


class ChainModel(NamedTuple):
    factors: FactorGraph  # over the variables only, with no score above 0
    links: PairLinks
    wide_start: Ints  # node v is in the other tables wide[wide_start[v]:wide_start[v + 1]]
    wide: Ints
    counters: Counters
    paths: Trellises
    path_start: Ints  # likewise for the trellises that each node is in
    path: Ints
    role: Ints  # (n,) JOINS, ALONE or HELD
    is_pinned: Flags  # (n,) whether a hard factor never lets the node change on its own
    steepest: float  # the most that one term can take from a score


class State(NamedTuple):
    """Entry i of chain c is at i × LANES + c."""

    labels: Ints
    singles: Any  # the labels again, in single precision, which lanes can load
    totals: Floats  # of the counters


def new_model(factors: FactorGraph, large: Sequence[Factor], temperature: float) -> ChainModel:
    n, arity = len(factors.counts), factors.arity
    counted = [own for own in large if isinstance(own, Sum | Distinct)]
    counters = new_counters(counted, factors.label_start, temperature)
    paths = new_paths([own for own in large if isinstance(own, Regular | ListedTable)], temperature)
    links = _new_links(factors)
    wide = factors.slots[arity[factors.owner[factors.slots]] != 2]
    path = np.arange(len(paths.layer_start) - 1).repeat(np.diff(paths.layer_start))
    role = np.where(factors.counts > _MOST_TREE_LABELS, ALONE, JOINS).astype(np.int8)
    role[np.diff(counters.start[factors.label_start]) > 0] = ALONE
    role[np.add.reduceat(factors.unary > -np.inf, factors.label_start[:-1]) == 1] = HELD
    role[paths.node] = HELD
    is_pinned = np.zeros(n, bool)
    for own in counted:
        is_pinned[own.nodes] |= _pins(own)
    steepest = max(
        links.span.max(initial=0),
        -factors.pool.min(initial=0) * factors.weight[arity != 2].max() if len(wide) else 0.0,
        counters.rules[:, PENALTY].max(initial=0),
        np.inf if len(path) else 0.0,
    )
    return ChainModel(
        factors,
        links,
        starts_of(np.bincount(factors.scope[wide], minlength=n)),
        factors.owner[wide],
        counters,
        paths,
        starts_of(np.bincount(paths.node, minlength=n)),
        path[np.argsort(paths.node, kind="stable")],
        role,
        is_pinned,
        float(steepest),
    )


def _pins(factor: Sum | Distinct) -> Flags | bool:
    if isinstance(factor, Distinct):
        is_full = factor.except_label is None and len(factor.nodes) == factor.counts.max()
        return is_full and factor.penalty == np.inf
    differs = factor.terms[factor.starts[:-1]] != factor.terms[factor.starts[1:] - 1]
    is_equation = factor.penalty == np.inf and factor.at_least == factor.at_most
    return is_equation & (factor.counts == 2) & differs


def new_state(model: ChainModel, labels: Ints) -> State:
    """From a column of labels for each chain."""
    totals = np.zeros(LANES * len(model.counters.rules))
    flat = labels.astype(np.int32, order="C").reshape(-1)
    state = State(flat, flat.astype(np.float32), totals)
    if len(totals):
        _count(model.counters, model.factors.label_start, state)
    return state


def _new_links(factors: FactorGraph) -> PairLinks:
    start = np.empty(len(factors.counts) + 1, np.int64)
    size, n_entries = 2 * int(np.count_nonzero(factors.arity == 2)), len(factors.pool)
    is_single = n_entries > _MOST_DOUBLES and (
        factors.weight.max(initial=1) * factors.pool.min(initial=0, where=factors.pool > -np.inf)
        > -_LARGEST_SINGLE
    )
    rows = np.zeros(2 * n_entries + _PADDING, np.float32 if is_single else float)
    others, places = np.empty(size, np.int32), np.empty(size, np.int64)
    links = PairLinks(
        start, others, places, np.empty(size), np.empty(size), rows, 0 * factors.counts
    )
    tables, table = np.unique(factors.table_at, return_inverse=True)
    _fill_links(factors, table, np.full(2 * len(tables), -1), links)
    return links


@kernel
def _fill_links(factors: FactorGraph, table: Ints, first_link: Ints, links: PairLinks) -> None:
    """Each table is copied once for either end, when a link first needs it, so a node's rows lie
    together. `first_link` is that link."""
    i, size, starts = 0, 0, factors.label_start
    for v in range(len(links.start) - 1):
        links.start[v] = i
        for slot in factors.slots[factors.start[v] : factors.start[v + 1]]:
            f = factors.owner[slot]
            first = factors.scope_start[f]
            if factors.scope_start[f + 1] - first != 2:
                continue
            u, key = factors.scope[2 * first + 1 - slot], 2 * table[f] + slot - first
            k, theirs, known = starts[v + 1] - starts[v], starts[u + 1] - starts[u], first_link[key]
            if known < 0:
                scores, lowest = factors.pool[factors.table_at[f] :], 0.0
                across, along = (1, theirs) if slot == first else (k, 1)
                for b in range(theirs):
                    for a in range(k):
                        links.rows[size + b * k + a] = scores[b * across + a * along]
                        lowest = min(lowest, scores[b * across + a * along])
                links.at[i], links.span[i] = size, -lowest * factors.weight[f]
                first_link[key], size = i, size + k * theirs
            else:
                links.at[i] = links.at[known]
                links.span[i] = links.span[known] / links.weight[known] * factors.weight[f]
            links.other[i], links.weight[i] = u, factors.weight[f]
            links.widest[v], i = max(links.widest[v], k * theirs), i + 1
    links.start[-1] = i


@kernel
def _count(counters: Counters, label_start: Ints, state: State) -> None:
    for place, a in enumerate(state.labels):
        label = label_start[place // LANES] + a
        for entry in range(counters.start[label], counters.start[label + 1]):
            state.totals[counters.counter[entry] * LANES + place % LANES] += counters.term[entry]
