"""Breaking the symmetry of problems such as colouring and max-cut, whose labels are all alike."""

import numpy as np

from maxsum.core.layout import most_labels
from maxsum.inference.presolve.reduction import Reduced, reduce_problem
from maxsum.inference.runtime.run import Run


def has_interchangeable_labels(run: Run) -> bool:
    """Whether scores depend only on which neighbours share a label."""
    layout, k = run.layout, most_labels(run.layout)
    if k < 2 or layout.unary.any() or len(layout.unary) != k * len(run.best):
        return False
    if (np.diff(layout.table_start) != k * k).any():
        return False
    tables = layout.pool.reshape(-1, k * k)
    return np.array_equal(tables, np.where(np.eye(k).ravel(), tables[:, :1], tables[:, 1:2]))


def without_symmetry(run: Run) -> Reduced:
    """Labels can be renamed in the order in which some nodes first use them. Then the i-th of those
    nodes has one of the first i labels. They are well connected, so that this prunes early."""
    graph, k = run.layout.graph, most_labels(run.layout)
    degrees = np.diff(graph.start)
    merit, chosen = degrees / (degrees.max() + 1), []
    alive = np.ones((len(degrees), k), dtype=bool)
    for i in range(min(k - 1, len(degrees))):
        chosen.append(v := int(merit.argmax()))
        alive[v, i + 1 :], merit[v] = False, -np.inf
        merit[graph.ends[graph.arcs[graph.start[v] : graph.start[v + 1]] ^ 1]] += 1
    renamed = np.argsort(list(dict.fromkeys([*run.best[chosen].tolist(), *range(k)])))
    return reduce_problem(run.layout, alive.ravel(), renamed[run.best], run.modest_phi)
