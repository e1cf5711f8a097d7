"""When the local search takes turns with the other methods, and what share of the work it gets."""

from collections.abc import Sequence

import numpy as np

from maxsum.core.factors.assignment import Distinct
from maxsum.core.factors.base import Factor
from maxsum.core.factors.linear import Sum
from maxsum.core.layout import Layout, most_labels
from maxsum.inference.assignment import tabu
from maxsum.inference.assignment.linear import must_all_differ
from maxsum.inference.assignment.local import ResourceSearch
from maxsum.inference.assignment.pairs import reading_work
from maxsum.inference.assignment.resources import choices_of, counted_resources, with_conflicts
from maxsum.inference.runtime.run import Run, Steps
from maxsum.inference.runtime.turns import Turns

# On a matching it does this much for each choice before the others start, since their first steps
# are long and find poor labellings.
_LEAD = 2e4
# With no edges a relaxation is usually close, so the others do this much first, and this much more
# for each factor.
_WAIT, _WAIT_PER_FACTOR = 1.2e8, 6e5
_SAMPLED_FACTORS = 32


def join_local_search(run: Run, factors: Sequence[Factor], turns: Turns) -> bool:
    """It joins if the factors are all sums and all-differents. With no factors, forbidden pairs
    must make resources of half the labels or more."""
    layout, has_edges = run.layout, len(run.layout.table) > 0
    if not (factors or run.stats.forbids) or run.is_over or _is_for_tabu(layout, factors):
        return False
    if not all(isinstance(own, Sum | Distinct) for own in factors):
        return False
    choices = choices_of(layout)
    if not run.budget.has_time_for(work := reading_work(layout, choices)):
        return False

    def later() -> Steps:
        yield from ResourceSearch(
            run, choices, *counted_resources(layout, choices, factors)
        ).steps()

    if not has_edges and counted_resources(layout, choices, factors[:_SAMPLED_FACTORS])[1]:
        turns.add(later(), 3.0, wait=_WAIT + _WAIT_PER_FACTOR * len(factors))
        return True
    resources, others = counted_resources(layout, choices, factors)
    resources = with_conflicts(layout, choices, resources)
    if not factors and 2 * np.count_nonzero(resources.used) < len(choices.node):
        return False
    lead = 0.0 if others else 3 * work + _LEAD * len(choices.node)
    steps = ResourceSearch(run, choices, resources, others).steps()
    turns.add(steps, 4.0 if others and has_edges else 3.0 if others else 2.0, wait=-lead)
    return True


def _is_for_tabu(layout: Layout, factors: Sequence[Factor]) -> bool:
    """The engine has tactics of its own for a small quadratic assignment."""
    if most_labels(layout) > tabu.MOST_LABELS or len(factors) > 1:
        return False
    if not factors:
        return must_all_differ(layout)
    (own,) = factors
    is_plain = isinstance(own, Distinct) and own.penalty == np.inf and own.except_label is None
    return is_plain and len(own.nodes) == len(layout.graph.order)
