"""Choosing the *blocks*: disjoint sets of nodes, each with the terms inside it in one trellis.

In a roster a block is one person's row. The terms that are left, such as each day's cover, *link*
the blocks.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from maxsum.core.arrays import Flags, Ints, pieces, starts_of
from maxsum.core.factors.assignment import Distinct
from maxsum.core.factors.base import Factor
from maxsum.core.factors.linear import Sum
from maxsum.core.factors.regular import Regular
from maxsum.core.factors.tables import DenseTable, ListedTable
from maxsum.core.kernels.jit import kernel
from maxsum.core.layout import Layout
from maxsum.core.system.metering import paced, spend
from maxsum.inference.pricing.product import Arcs, joined
from maxsum.inference.pricing.terms import Term, in_order

# The arcs that joining may give to all the blocks together; and to each node of a block, according
# to whether its seed needs a trellis.
_MOST_ARCS, _MOST_ARCS_PER_NODE, _FEW_ARCS_PER_NODE = 1 << 23, 1 << 13, 1 << 11
# Those of a seed that needs one. A table needs one if its list has so many entries, and only one
# in so many of its tuples.
_MOST_OWN_ARCS, _LONG_LIST, _SPARSE = 1 << 25, 1024, 64
_FACTOR_WORK, _FEWEST_NODES, _MOST_FAILURES = 1e4, 4, 4
# Each term that spans a layer multiplies its states, so more than this many are not tried.
_MOST_OPEN_TERMS, _MOST_OPEN_EDGES = 24, 3
# Each join reads all the layers, so this is the most for terms times nodes.
_MOST_JOINED = 1 << 20


class Block(NamedTuple):
    nodes: Ints
    layers: list[Arcs]  # blocks that have the same terms share this list


class Decomposition(NamedTuple):
    blocks: list[Block]
    factors: list[Factor]  # those that link
    is_linking: Flags  # for each edge


def decompose(layout: Layout, factors: Sequence[Factor]) -> Decomposition:
    """Scores are counted as in a `FactorRun`, whose `layout` this takes."""
    spend(_FACTOR_WORK * len(factors), at_once=True)
    scopes, n = _TermsAtNodes(layout, factors), len(layout.graph.order)
    is_joined, is_owned = np.zeros(scopes.count, bool), np.zeros(n, bool)
    blocks, made, n_failures = [], dict[Any, list[Arcs] | None](), 0
    for seed in paced(scopes.seeds(), 1e4):
        nodes, is_needed = factors[seed].nodes, needs_trellis(factors[seed])
        if is_owned[nodes].any() or (n_failures >= _MOST_FAILURES and not is_needed):
            continue
        nodes = np.sort(nodes) if isinstance(factors[seed], Sum) else nodes
        room = min(_MOST_ARCS / n, _MOST_ARCS_PER_NODE if is_needed else _FEW_ARCS_PER_NODE)
        room = _MOST_ARCS / n if is_needed and len(nodes) == n else room  # it is priced but once
        terms = in_order(nodes, seed, scopes.inside(nodes, is_needed))
        layers, taken = _join(terms, is_needed, room * len(nodes), made) if terms else (None, [])
        if layers is None:
            n_failures += 1
            continue
        blocks.append(Block(nodes, layers))
        is_owned[nodes], is_joined[taken] = True, True
    if not any(map(needs_trellis, factors)) and 2 * is_owned.sum() < n:
        blocks, is_joined[:] = [], False
    linking = [own for own, is_in in zip(factors, is_joined.tolist(), strict=False) if not is_in]
    return Decomposition(blocks, linking, ~is_joined[len(factors) :])


def needs_trellis(factor: Factor) -> bool:
    """Whether it would take many columns of the LP, and is no table that could be written out."""
    if type(factor) is ListedTable and factor.tuples.size > _LONG_LIST:
        return factor.n_tuples > _SPARSE * len(factor.tuples)
    return type(factor) is Regular


def _join(
    terms: list[Term], is_needed: bool, most_arcs: float, made: dict[Any, list[Arcs] | None]
) -> tuple[list[Arcs] | None, list[int]]:
    """The trellis of the first term, which has all the nodes, and of as many others as fit; and
    their numbers. Unless it `is_needed`, all must fit: a few would say little more than LP rows.

    `made` keeps each product, since the blocks of a problem are often much alike.
    """
    (seed, *others), n_failures = terms, 0
    if (key := seed.key) not in made:
        own = seed.arcs(_MOST_OWN_ARCS if is_needed else most_arcs)
        made[key] = [*own.values()] if own else None
    if (whole := made[key]) is None:
        return None, []
    taken, counts = list(seed.numbers), seed.parts[0].counts.tolist()
    # Terms that add no states, as beside a list of tuples, always fit.
    most_arcs = max(most_arcs, sum(len(arcs.label) for arcs in whole))
    for term in paced(others[: 8 + _MOST_JOINED // len(whole)], 100.0 * len(whole)):
        if (key := (id(whole), term.key)) not in made:
            own = term.arcs(most_arcs)
            made[key] = joined(whole, counts, own, most_arcs) if own else None
        if (layers := made[key]) is not None:
            whole = layers
            taken += term.numbers
        elif not is_needed:
            return None, []
        elif (n_failures := n_failures + 1) == _MOST_FAILURES:
            break
    return whole, taken


class _TermsAtNodes:
    """The nodes of the factors and then of the edges, and the terms at each node."""

    def __init__(self, layout: Layout, factors: Sequence[Factor]) -> None:
        self._layout, self._factors, m = layout, factors, len(layout.table)
        self.count = len(factors) + m
        spend(1e5 + 100.0 * m, at_once=True)
        self._nodes = np.concatenate([*(own.nodes for own in factors), layout.graph.ends])
        self._sizes = np.append([len(own.nodes) for own in factors], np.full(m, 2)).astype(np.int64)
        order = np.argsort(self._nodes, kind="stable")
        self._at_node = np.arange(self.count).repeat(self._sizes)[order]
        self._node_start = starts_of(np.bincount(self._nodes, minlength=len(layout.graph.order)))

    def seeds(self) -> list[int]:
        """The factors whose nodes may become a block: those with the most inside them first."""
        factors, n_inside = self._factors, np.zeros(len(self._factors), np.int64)
        work = float(np.diff(self._node_start)[self._nodes].sum())
        spend(4 * work, at_once=True)
        scopes = starts_of(self._sizes), self._nodes, self._node_start, self._at_node
        _count_inside(*scopes, np.zeros(self.count, np.int64), n_inside)
        is_worth = (n_inside > 0) & (self._sizes[: len(factors)] >= _FEWEST_NODES)
        ranked = [
            (not needs_trellis(own), -n_inside[i], -len(own.nodes), i)
            for i, own in enumerate(factors)
            if needs_trellis(own) or (is_worth[i] and not isinstance(own, Distinct))
        ]
        return [own[-1] for own in sorted(ranked)]

    def inside(self, nodes: Ints, is_needed: bool) -> dict[int, Factor]:
        """The terms that have no other nodes, or none if they are too many to be worth trying."""
        at_nodes, places = pieces(self._node_start, nodes)
        order = np.argsort(self._at_node[places], kind="stable")
        numbers, first, hits = np.unique(self._at_node[places[order]], True, return_counts=True)
        along = np.arange(len(nodes)).repeat(np.diff(at_nodes))[order]
        is_inside = hits == self._sizes[numbers]
        numbers, spans = numbers[is_inside], (along[first + hits - 1] - along[first])[is_inside]
        widths = np.array([spans.sum(), spans[numbers >= len(self._factors)].sum()]) / len(nodes)
        if not is_needed and (widths > [_MOST_OPEN_TERMS, _MOST_OPEN_EDGES]).any():
            return {}
        return {number: self._term(number) for number in paced(numbers.tolist(), 2e4)}

    def _term(self, number: int) -> Factor:
        if (e := number - len(self._factors)) < 0:
            return self._factors[number]
        layout = self._layout
        first, last = layout.table_start[layout.table[e] :][:2]
        nodes, counts = layout.graph.ends[2 * e :][:2], np.diff(layout.slot_start[2 * e :][:3])
        return DenseTable(nodes, counts, layout.weight[e] * layout.pool[first:last])


@kernel
def _count_inside(
    start: Ints, nodes: Ints, node_start: Ints, at_node: Ints, hits: Ints, n_inside: Ints
) -> None:
    """For each factor, the terms that have some of its nodes and no others."""
    for f in range(len(n_inside)):
        for step in 1, -1:
            for v in nodes[start[f] : start[f + 1]]:
                for term in at_node[node_start[v] : node_start[v + 1]]:
                    hits[term] += step
                    size = start[term + 1] - start[term]
                    n_inside[f] += hits[term] == size and size < start[f + 1] - start[f]
