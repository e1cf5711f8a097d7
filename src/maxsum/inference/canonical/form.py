"""The canonical form of a problem with factors. It has the same nodes and labels."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from maxsum.core.factors.assignment import Distinct
from maxsum.core.factors.base import Factor
from maxsum.core.factors.linear import Sum
from maxsum.core.factors.regular import Regular
from maxsum.core.layout import Layout
from maxsum.core.system.metering import paced
from maxsum.inference.canonical.counts import as_count, with_all_differents
from maxsum.inference.canonical.folding import folded, is_foldable
from maxsum.inference.canonical.packing import as_packing
from maxsum.inference.canonical.sums import lowest_terms


def canonical(layout: Layout, factors: Sequence[Factor]) -> tuple[Layout, list[Factor]]:
    """Of a normalised layout. With each factor counted from its top, before and after, every
    labelling keeps its score."""
    seen: dict[tuple[bytes, ...], Sum | None] = {}
    layout = folded(layout, [own for own in factors if is_foldable(own)])
    larger = [as_count(own, seen) for own in paced(factors, 2e3) if not is_foldable(own)]
    others = [_in_order(own) for own in larger if not isinstance(own, Sum)]
    # Sequences with the same rules share one trellis, but not if each one's sums leave out the
    # labels that it forbids.
    is_live = (layout.unary > -np.inf) | any(isinstance(own, Regular) for own in others)
    sums = [own for own in larger if isinstance(own, Sum)]
    sums = lowest_terms(sums, layout.label_start, is_live)
    layout = layout._replace(unary=np.where(is_live, layout.unary, -np.inf))
    layout = folded(layout, [own for own in sums if is_foldable(own)])
    sums = [own for own in sums if not is_foldable(own)]
    if not others and (packing := as_packing(layout, sums)):
        return packing
    others += with_all_differents(sums, layout.label_start, is_live)
    return layout, _ordered(others)


def _in_order(factor: Factor) -> Factor:
    if not isinstance(factor, Distinct):
        return factor
    if (np.diff(order := np.argsort(factor.nodes)) == 1).all():
        return factor
    return replace(factor, nodes=factor.nodes[order], counts=factor.counts[order])


def _ordered(factors: list[Factor]) -> list[Factor]:
    """By kind and then by nodes, with each hard all-different once. Sums are in order already."""
    sums = [own for own in factors if isinstance(own, Sum)]
    hard = [own for own in factors if isinstance(own, Distinct) and own.penalty == np.inf]
    others = [own for own in factors if not isinstance(own, Sum)]
    repeats = set(hard) - set(
        {(own.nodes.tobytes(), own.except_label): own for own in hard}.values()
    )
    others = [own for own in others if own not in repeats]
    return [*sorted(others, key=lambda own: (type(own).__name__, own.nodes.tolist())), *sums]
