"""Uneven margins, where one label takes most of the nodes, and no margin for assignments.

With equal margins, new nodes of a rare label fall short of theirs far more often than others do.
"""

import numpy as np

from maxsum.core.arrays import Ints
from maxsum.core.factors.assignment import Distinct
from maxsum.core.factors.linear import Sum
from maxsum.learning.batch.constraints import Constraint
from maxsum.learning.batch.examples import Examples
from maxsum.learning.batch.storage import Store
from maxsum.learning.tuning.choice import Choice
from maxsum.learning.tuning.judging import true_classes


def with_margins(examples: Examples, choice: Choice, store: Store, of_states: Ints) -> Examples:
    if not choice.margin_shift:
        return examples
    costs = store.zeros(len(examples.costs))
    is_background = true_classes(examples, of_states) == choice.background
    np.multiply(examples.costs, 1 + choice.margin_shift, out=costs)
    np.multiply(examples.costs, 1 - choice.margin_shift, out=costs, where=is_background)
    return examples._replace(costs=costs)


def are_assignments(examples: Examples) -> bool:
    """Whether the samples have no edges, and all their nodes compete for labels.

    Some rival assignment nearly always ties with the true one, so hardly any sample can have a
    margin for each wrong node, and asking for one biases the weights. Without it, the smoothed
    loss is a bound on the negative log-likelihood. Uneven costs and soft constraints are stated in
    units of the margin, so they keep it.
    """
    batch, constraints, costs = examples.batch, examples.constraints, examples.costs
    if not constraints or batch.edge_start[-1] or examples.labels.min(initial=0) < 0:
        return False
    n_competing = np.array([*map(_n_competing, constraints.sets)])[constraints.set_of]
    is_covered = np.array_equal(n_competing, np.diff(batch.node_start))
    return is_covered and bool(costs.min(initial=np.inf) == costs.max(initial=0.0))


def _n_competing(constraints: list[Constraint]) -> int:
    """The nodes under `AllDifferent`; or -1, unless all the constraints are hard limits."""
    factors = [own.factor for own in constraints]
    if not all(isinstance(own, Distinct | Sum) and own.penalty == np.inf for own in factors):
        return -1
    return len({v for own in factors if isinstance(own, Distinct) for v in own.nodes.tolist()})
