"""Uneven margins, where one label takes most of the nodes.

With equal margins, new nodes of a rare label fall short of theirs far more often than others do.
"""

import numpy as np

from maxsum.learning.batch.examples import Examples
from maxsum.learning.batch.storage import Store
from maxsum.learning.tuning.choice import Choice


def with_margins(examples: Examples, choice: Choice, store: Store) -> Examples:
    if not choice.margin_shift:
        return examples
    costs, is_background = store.zeros(len(examples.costs)), examples.labels == choice.background
    np.multiply(examples.costs, 1 + choice.margin_shift, out=costs)
    np.multiply(examples.costs, 1 - choice.margin_shift, out=costs, where=is_background)
    return examples._replace(costs=costs)
