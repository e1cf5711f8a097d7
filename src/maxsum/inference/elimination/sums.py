"""Exact node marginals, by sum-product on a bucket tree."""

from typing import Any

import numpy as np

from maxsum.core.arrays import Floats, split_at
from maxsum.core.layout import Layout
from maxsum.inference.elimination.ordering import plan_elimination

_Table = tuple[list[int], Floats]  # a scope of positions in rising order, and logarithms


def exact_marginals(layout: Layout, temperature: float, most_entries: float) -> Floats | None:
    """For each label; NaN if no labelling is allowed. `None` if the tables would be too large."""
    plan = plan_elimination(layout)
    if plan.entries.sum() > most_entries or plan.work.sum() == np.inf:
        return None
    unary = split_at(layout.unary / temperature, layout.label_start)
    buckets: list[list[_Table]] = [[([p], unary[v])] for p, v in enumerate(plan.order.tolist())]
    for e, (u, v) in enumerate(layout.graph.ends.reshape(-1, 2).tolist()):
        table = layout.pool[layout.table_start[layout.table[e]] :][: len(unary[u]) * len(unary[v])]
        table = table.reshape(len(unary[u]), -1) * (layout.weight[e] / temperature)
        p, q = plan.position[[u, v]].tolist()
        buckets[min(p, q)].append(([p, q], table) if p < q else ([q, p], table.T))
    given_rest: list[_Table] = []
    with np.errstate(invalid="ignore", divide="ignore"):
        for bucket in buckets:
            scope = sorted({p for own, _ in bucket for p in own})
            joint = sum(_spread(own, scope) for own in bucket)
            message = np.logaddexp.reduce(joint, axis=0)
            is_impossible = (message == -np.inf) & (len(scope) > 1)
            given_rest.append((scope, np.exp(joint - np.where(is_impossible, 0, message))))
            if len(scope) > 1:
                buckets[scope[1]].append((scope[1:], message))
    # Backwards, each table p(node | rest of its scope) becomes the joint law of its scope.
    for scope, law in reversed(given_rest):
        if len(scope) > 1:
            wider, above = given_rest[scope[1]]
            law *= above.sum(axis=tuple(i for i, p in enumerate(wider) if p not in scope))
    laws = (given_rest[p][1] for p in plan.position.tolist())
    return np.concatenate([law.reshape(len(law), -1).sum(axis=1) for law in laws])


def _spread(table: _Table, scope: list[int]) -> Any:
    return table[1][tuple(slice(None) if p in table[0] else None for p in scope)]
