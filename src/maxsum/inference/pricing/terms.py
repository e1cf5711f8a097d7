"""The factors and edges inside a block, in the form and the order in which they are joined."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from maxsum.core.arrays import Ints, pieces
from maxsum.core.factors.base import Factor
from maxsum.core.factors.linear import Sum
from maxsum.core.factors.regular import Regular
from maxsum.core.factors.tables import DenseTable, ListedTable
from maxsum.core.system.metering import paced
from maxsum.inference.pricing.product import Arcs, of_tables, spelt_out


class Term(NamedTuple):
    """A factor, an edge or a chain of edges, with its nodes numbered by their places in a block."""

    numbers: list[int]  # of what it stands for; the edges come after the factors
    parts: list[Any]  # factors, with ascending nodes
    top: float  # from which the scores count

    @property
    def key(self) -> tuple[Any, ...]:
        """Terms with the same key have the same arcs."""
        values = (getattr(own, name) for own in self.parts for name in own.__match_args__)
        return type(self.parts[0]), self.top, *(np.asarray(own).tobytes() for own in values)

    def arcs(self, most: float) -> dict[int, Arcs] | None:
        """By their nodes. `None` if they would be more."""
        first, nodes = self.parts[0], np.unique([own.nodes for own in self.parts]).tolist()
        found: list[Arcs] | None
        if _is_pair(first):
            found = of_tables(
                [own.scores.reshape(own.counts) - own.extent[1] for own in self.parts]
            )
        else:
            found = (layers := first.trellis(most)) and spelt_out(layers, self.top, most)
        return dict(zip(nodes, found, strict=True)) if found else None


def in_order(nodes: Ints, seed: int, inside: dict[int, Factor]) -> list[Term]:
    """The seed, which has all these nodes, and then what else can be joined to it."""
    place = dict(zip(nodes.tolist(), range(len(nodes)), strict=True))
    terms = [
        Term([number], [own], own.extent[1])
        for number, factor in paced(inside.items(), 5e4)
        for own in _on_places(factor, place)
    ]
    terms.sort(key=lambda term: (term.numbers != [seed], _rank(term.parts[0])))
    return _chained(_folded(terms)) if terms and terms[0].numbers == [seed] else []


def _is_pair(factor: Factor) -> bool:
    return isinstance(factor, DenseTable) and len(factor.nodes) == 2


def _on_places(factor: Factor, place: dict[int, int]) -> Iterator[Factor]:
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


def _rank(factor: Factor) -> tuple[float, ...]:
    """Automata come first, and then short terms, which add few states. Of equally long sums, that
    one comes first which labels drawn at random would miss by the most standard deviations."""
    span = float(factor.nodes[-1] - factor.nodes[0])
    if not isinstance(factor, Sum):
        return 0.0 if isinstance(factor, Regular) else span, -np.inf, factor.nodes[0]
    means = np.add.reduceat(factor.terms, factor.starts[:-1]) / factor.counts
    squares = np.add.reduceat(factor.terms.astype(float) ** 2, factor.starts[:-1]) / factor.counts
    spread = np.sqrt(max((squares - means**2).sum(), 1e-9))
    return span, min(means.sum() - factor.at_least, factor.at_most - means.sum()) / spread


def _folded(terms: list[Term]) -> list[Term]:
    """If the seed lists all that it allows, tables are simply added to the scores of its rows."""
    (numbers, (seed,), top), others = terms[0], []
    if not isinstance(seed, ListedTable) or seed.default > -np.inf:
        return terms
    scores = seed.scores - top
    for term in paced(terms[1:], 20.0 * len(scores)):
        if isinstance(own := term.parts[0], DenseTable):
            scores = scores + (own.scores - term.top)[seed.tuples[:, own.nodes] @ own.strides]
            numbers += term.numbers
        else:
            others.append(term)
    return [Term(numbers, [replace(seed, scores=scores)], 0.0), *others]


def _chained(terms: list[Term]) -> list[Term]:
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
