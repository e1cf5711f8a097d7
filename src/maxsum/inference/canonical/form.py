"""The canonical form of a problem with factors. It has the same nodes and labels."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from maxsum.core.factors.assignment import Distinct
from maxsum.core.factors.base import Factor
from maxsum.core.factors.linear import Sum
from maxsum.core.factors.regular import Regular
from maxsum.core.layout import Layout, is_binary
from maxsum.core.system.metering import paced, spend
from maxsum.inference.canonical.counts import all_differents, as_count
from maxsum.inference.canonical.folding import folded, is_foldable
from maxsum.inference.canonical.packing import as_packing, only_forbids, pair_counts, without_edges
from maxsum.inference.canonical.sums import lowest_terms

# With more edges than this, making a row of each would take longer than it is likely to save.
_MOST_PAIR_ROWS = 1 << 15


def canonical(layout: Layout, factors: Sequence[Factor]) -> tuple[Layout, list[Factor]]:
    """Of a normalised layout. With each factor counted from its top, before and after, every
    labelling keeps its score."""
    spend(1e4 * len(factors), at_once=True)
    seen: dict[tuple[bytes, ...], Sum | None] = {}
    sums = [own for own in factors if isinstance(own, Sum)]
    rest = [own for own in factors if not isinstance(own, Sum)]
    layout = folded(layout, [own for own in rest if is_foldable(own)])
    rest = [as_count(own, seen) for own in paced(rest) if not is_foldable(own)]
    sums += [own for own in rest if isinstance(own, Sum)]
    # Sequences with the same rules share one trellis, but not if each one's sums leave out the
    # labels that it forbids.
    is_live = (layout.unary > -np.inf) | any(isinstance(own, Regular) for own in rest)
    # This is sought twice, since the many long counts of a large assignment are slow to reduce.
    found, sums = all_differents(sums, layout.label_start, is_live)
    sums = lowest_terms(sums, layout.label_start, is_live)
    found_later, sums = all_differents(sums, layout.label_start, is_live)
    rest = [*(own for own in rest if not isinstance(own, Sum)), *found, *found_later]
    if keeps_pairs := not rest and _is_programme(layout, sums):
        if len(layout.table):
            sums = lowest_terms([*sums, *pair_counts(layout)], layout.label_start, is_live)
        layout = without_edges(layout)
    is_small = [len(own.nodes) <= 2 - keeps_pairs and is_foldable(own) for own in sums]
    layout = layout._replace(unary=np.where(is_live, layout.unary, -np.inf))
    layout = folded(layout, [*compress(sums, is_small)])
    sums = [own for own, is_folded in zip(sums, is_small, strict=True) if not is_folded]
    if not rest and (packing := as_packing(layout, sums)):
        return packing
    return layout, [*_ordered([*map(_in_order, rest)]), *sums]


def _is_programme(layout: Layout, sums: list[Sum]) -> bool:
    """Whether it is a 0-1 linear programme with rows of several nodes. Its forbidden pairs are then
    rows too, since edges would draw work to methods that do poorly on it."""
    if not (is_binary(layout) and only_forbids(layout) and len(layout.table) <= _MOST_PAIR_ROWS):
        return False
    is_hard = (own.penalty == np.inf for own in sums if len(own.nodes) == 2)
    return all(is_hard) and any(len(own.nodes) > 2 for own in sums)


def _in_order(factor: Factor) -> Factor:
    if not isinstance(factor, Distinct):
        return factor
    if (np.diff(order := np.argsort(factor.nodes)) == 1).all():
        return factor
    return replace(factor, nodes=factor.nodes[order], counts=factor.counts[order])


def _ordered(factors: list[Factor]) -> list[Factor]:
    """By kind and then by nodes, with each hard all-different once."""
    hard = [own for own in factors if isinstance(own, Distinct) and own.penalty == np.inf]
    once = {(own.nodes.tobytes(), own.except_label): own for own in hard}
    repeats = set(hard) - set(once.values())
    kept = [own for own in factors if own not in repeats]
    return sorted(kept, key=lambda own: (type(own).__name__, own.nodes.tolist()))
