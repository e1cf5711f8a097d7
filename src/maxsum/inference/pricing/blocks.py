"""Choosing the *blocks*: disjoint sets of nodes, each with the terms inside it in one trellis.

In a roster a block is one person's row. The terms that are left, such as each day's cover, *link*
the blocks.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np

from maxsum.core.arrays import Flags, Ints, pieces, starts_of
from maxsum.core.factors.base import Factor
from maxsum.core.factors.linear import Sum
from maxsum.core.factors.regular import Regular
from maxsum.core.factors.tables import DenseTable, ListedTable
from maxsum.core.kernels.jit import kernel
from maxsum.core.layout import Layout
from maxsum.core.system.metering import paced, spend
from maxsum.inference.pricing.product import Arcs, joined, of_tables, spelt_out

# The arcs that joining may add to all the blocks together, and to each node of a block.
_MOST_ARCS, _MOST_ARCS_PER_NODE, _FEW_ARCS = 1 << 23, 1 << 13, 1 << 11
# Those of a factor that is of no use to the other methods unless it has a trellis.
_MOST_OWN_ARCS = 1 << 25
_FACTOR_WORK = 1e4
_FEWEST_NODES, _MOST_FAILURES, _LONG_LIST = 4, 4, 1024
_MOST_OPEN_TERMS, _MOST_OPEN_EDGES, _MOST_JOINED = 24, 3, 1 << 20


class Block(NamedTuple):
    nodes: Ints
    layers: list[Arcs]  # blocks that have the same terms share this list


class Decomposition(NamedTuple):
    blocks: list[Block]
    factors: list[Factor]  # those that link
    is_linking: Flags  # for each edge


class _Term(NamedTuple):
    """A factor, an edge or a chain of edges, with its nodes numbered by their places in a block."""

    numbers: list[int]  # the edges come after the factors
    parts: list[Factor]  # with ascending nodes
    top: float | None = None  # from which its scores count, if not that of its extent

    @property
    def key(self) -> tuple[Any, ...]:
        fields = (getattr(own, name) for own in self.parts for name in own.__match_args__)
        return type(self.parts[0]), self.top, *(np.asarray(own).tobytes() for own in fields)

    def arcs(self, most_arcs: float) -> dict[int, Arcs] | None:
        own, parts = self.parts[0], cast(list[DenseTable], self.parts)
        if _is_pair(own):
            nodes = [own.nodes[0], *(part.nodes[1] for part in parts)]
            tables = [part.scores.reshape(part.counts) - part.extent[1] for part in parts]
            return dict(zip(map(int, nodes), of_tables(tables), strict=True))
        layers = own.trellis(most_arcs)
        found = layers and spelt_out(
            layers, own.extent[1] if self.top is None else self.top, most_arcs
        )
        return dict(zip(own.nodes.tolist(), found, strict=True)) if found else None


def decompose(layout: Layout, factors: Sequence[Factor]) -> Decomposition:
    """Scores are counted as in a `FactorRun`, whose `layout` this takes."""
    spend(_FACTOR_WORK * len(factors), at_once=True)
    scopes, n = _Scopes(layout, factors), len(layout.graph.order)
    is_joined, is_owned = np.zeros(scopes.count, bool), np.zeros(n, bool)
    blocks, made, n_failures = [], dict[Any, list[Arcs] | None](), 0
    for seed in paced(scopes.seeds(), 1e4):
        nodes, is_needed = factors[seed].nodes, needs_trellis(factors[seed])
        if is_owned[nodes].any() or (n_failures >= _MOST_FAILURES and not is_needed):
            continue
        nodes = np.sort(nodes) if isinstance(factors[seed], Sum) else nodes
        most_arcs = len(nodes) * min(
            _MOST_ARCS / n, _MOST_ARCS_PER_NODE if is_needed else _FEW_ARCS
        )
        terms = scopes.terms(seed, nodes, is_needed)
        layers, taken = _join(terms, is_needed, most_arcs, made) if terms else (None, [])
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
    """Whether it would take many columns of the LP."""
    is_long_list = isinstance(factor, ListedTable) and factor.tuples.size > _LONG_LIST
    return isinstance(factor, Regular) or is_long_list


def _is_pair(factor: Factor) -> bool:
    return isinstance(factor, DenseTable) and len(factor.nodes) == 2


def _join(
    terms: list[_Term], is_needed: bool, most_arcs: float, made: dict[Any, list[Arcs] | None]
) -> tuple[list[Arcs] | None, list[int]]:
    """The trellis of the first term, which has all the nodes, and of as many others as fit; and
    their numbers. Unless it `is_needed`, all must fit: a few would say little more than LP rows.

    `made` keeps each product, since the blocks of a problem are often much alike.
    """
    (seed, *others), n_failures = _folded(terms), 0
    if (key := seed.key) not in made:
        own = seed.arcs(_MOST_OWN_ARCS if is_needed else most_arcs)
        made[key] = [*own.values()] if own else None
    if (whole := made[key]) is None:
        return None, []
    taken, counts = list(seed.numbers), seed.parts[0].counts.tolist()
    # Terms that add no states, as beside a list of tuples, always fit.
    most_arcs = max(most_arcs, sum(len(arcs.label) for arcs in whole))
    for term in paced(others, 100.0 * len(whole)):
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


class _Scopes:
    """The nodes of the factors and then of the edges, and the terms at each node."""

    def __init__(self, layout: Layout, factors: Sequence[Factor]) -> None:
        self._layout, self._factors, m = layout, factors, len(layout.table)
        self.count = len(factors) + m
        spend(1e5 + 100.0 * m, at_once=True)
        self._nodes = np.concatenate([*(own.nodes for own in factors), layout.graph.ends])
        self._sizes = np.append([len(own.nodes) for own in factors], np.full(m, 2)).astype(np.int64)
        self._at_node = np.arange(self.count).repeat(self._sizes)[
            np.argsort(self._nodes, kind="stable")
        ]
        self._node_start = starts_of(np.bincount(self._nodes, minlength=len(layout.graph.order)))

    def seeds(self) -> list[int]:
        """The factors whose nodes may become a block, the most promising first."""
        factors, n_inside = self._factors, np.zeros(len(self._factors), np.int64)
        work = float(np.diff(self._node_start)[self._nodes].sum())
        spend(4 * work, at_once=True)
        scopes = starts_of(self._sizes), self._nodes, self._node_start, self._at_node
        _count_inside(*scopes, np.zeros(self.count, np.int64), n_inside)
        is_worth = (n_inside > 0) & (self._sizes[: len(factors)] >= _FEWEST_NODES)
        seeds = [i for i, own in enumerate(factors) if is_worth[i] or needs_trellis(own)]
        seeds = [
            i for i in seeds if isinstance(factors[i], Regular | Sum | ListedTable | DenseTable)
        ]
        return sorted(
            seeds, key=lambda i: (not needs_trellis(factors[i]), -n_inside[i], -self._sizes[i])
        )

    def terms(self, seed: int, nodes: Ints, is_needed: bool) -> list[_Term]:
        """Those within the nodes: the seed, and then the others in the order for joining. There
        are none if a block that is not needed is plainly too wide."""
        at_nodes, places = pieces(self._node_start, nodes)
        order = np.argsort(self._at_node[places], kind="stable")
        numbers, first, hits = np.unique(self._at_node[places[order]], True, return_counts=True)
        along = np.arange(len(nodes)).repeat(np.diff(at_nodes))[order]
        is_inside = hits == self._sizes[numbers]
        numbers, spans = numbers[is_inside], (along[first + hits - 1] - along[first])[is_inside]
        # Each term that is open at a layer multiplies its states.
        widths = np.array([spans.sum(), spans[numbers >= len(self._factors)].sum()]) / len(nodes)
        if not is_needed and (widths > [_MOST_OPEN_TERMS, _MOST_OPEN_EDGES]).any():
            return []
        place = dict(zip(nodes.tolist(), range(len(nodes)), strict=True))
        terms = [
            _Term([number], [factor])
            for number in paced(numbers.tolist(), 5e4)
            for factor in _in_order(self._term(number), place)
        ]
        terms.sort(key=lambda term: (term.numbers != [seed], _rank(term.parts[0])))
        return (
            _chained(terms)[: _MOST_JOINED // len(nodes) + 8] if terms[0].numbers == [seed] else []
        )

    def _term(self, number: int) -> Factor:
        if (e := number - len(self._factors)) < 0:
            return self._factors[number]
        layout = self._layout
        first, last = layout.table_start[layout.table[e] :][:2]
        nodes, counts = layout.graph.ends[2 * e :][:2], np.diff(layout.slot_start[2 * e :][:3])
        return DenseTable(nodes, counts, layout.weight[e] * layout.pool[first:last])


def _folded(terms: list[_Term]) -> list[_Term]:
    """If the first lists all that it allows, tables are added to the scores of its rows."""
    (numbers, (seed,), _), *others = terms
    if not isinstance(seed, ListedTable) or seed.default > -np.inf:
        return terms
    scores, tables = (
        seed.scores - seed.extent[1],
        [t for t in others if type(t.parts[0]) is DenseTable],
    )
    for own in paced([part for term in tables for part in term.parts], 20.0 * len(scores)):
        assert isinstance(own, DenseTable)
        scores = scores + (own.scores - own.extent[1])[seed.tuples[:, own.nodes] @ own.strides]
    numbers = numbers + [number for term in tables for number in term.numbers]
    first = _Term(numbers, [replace(seed, scores=scores)], top=0.0)
    return [first, *(term for term in others if type(term.parts[0]) is not DenseTable)]


def _chained(terms: list[_Term]) -> list[_Term]:
    """Pairs of neighbouring nodes that follow each other are joined in one step."""
    chained = terms[:2]
    for term in terms[2:]:
        (own,), last = term.parts, chained[-1].parts[-1]
        if _is_pair(own) and _is_pair(last) and last.nodes[1] == own.nodes[0] == own.nodes[1] - 1:
            chained[-1].numbers.extend(term.numbers)
            chained[-1].parts.append(own)
        else:
            chained.append(term)
    return chained


def _in_order(factor: Factor, place: dict[int, int]) -> Iterator[Factor]:
    """The factor on its nodes' places, in ascending order, if its kind allows that."""
    nodes = np.array([place[v] for v in factor.nodes.tolist()])
    order = np.argsort(nodes)
    own: Any = replace(factor, nodes=nodes[order], counts=factor.counts[order])
    if isinstance(factor, Sum):
        yield replace(own, terms=factor.terms[pieces(factor.starts, order)[1]])
    elif isinstance(factor, ListedTable):
        rows = np.lexsort(factor.tuples[:, order].T[::-1])
        yield replace(own, tuples=factor.tuples[rows][:, order], scores=factor.scores[rows])
    elif isinstance(factor, DenseTable) and len(nodes) <= 32:  # NumPy limits an array's axes
        yield replace(own, scores=factor.scores.reshape(factor.counts).transpose(order).ravel())
    elif isinstance(factor, Regular) and (np.diff(nodes) > 0).all():
        yield own


def _rank(factor: Factor) -> tuple[float, float]:
    """Short terms come first, since they add few states. Of the sums, those come first that labels
    drawn at random would miss by the most standard deviations."""
    span = float(factor.nodes[-1] - factor.nodes[0])
    if not isinstance(factor, Sum):
        return 0.0 if isinstance(factor, Regular) else span, float(factor.nodes[0]) - 1e12
    means = np.add.reduceat(factor.terms, factor.starts[:-1]) / factor.counts
    squares = np.add.reduceat(factor.terms.astype(float) ** 2, factor.starts[:-1]) / factor.counts
    spread = np.sqrt(max((squares - means**2).sum(), 1e-9))
    return span, float(min(means.sum() - factor.at_least, factor.at_most - means.sum()) / spread)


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
