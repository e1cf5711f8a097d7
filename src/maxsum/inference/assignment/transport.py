"""The best choices by their own scores, within the resources' limits: a transportation problem.

Successive shortest paths solve it. Each node starts with its best choice, and each path moves one
node too many from a resource towards one that has room. The graph's vertices are the resources,
and a sink to which each resource sends as many nodes as its limits allow.
"""

from typing import NamedTuple

import numpy as np

from maxsum.core.arrays import Floats, Ints
from maxsum.core.kernels.jit import inline, kernel
from maxsum.core.layout import heaviest_labels
from maxsum.inference.assignment.resources import (
    Choices,
    Holders,
    Resources,
    new_holders,
    reassign,
)
from maxsum.inference.runtime.budget import Budget


class _Flow(NamedTuple):
    sent: Ints  # from each resource to the sink
    excess: Ints  # for each vertex, like the rest
    price: Floats
    distance: Floats  # inf between two searches
    before: Ints
    through: Ints  # the choice by which a path came
    reached: Ints  # those whose distance is final come first


def transport(
    choices: Choices, resources: Resources, scores: Floats, budget: Budget
) -> Ints | None:
    """A choice for each node. `None` if the limits cannot be kept, or if the budget has ended."""
    holders = new_holders(resources, choices.start[:-1] + heaviest_labels(choices.start, scores))
    sent = holders.load.clip(resources.low, resources.high)
    excess = np.append(holders.load - sent, sent.sum() - len(holders.chosen))
    size = len(excess)
    flow = _Flow(sent, excess, np.zeros(size), np.full(size, np.inf), *np.zeros((3, size), int))
    budget.spent += 1e5 + 10 * len(scores)
    while excess.any():
        allowance = budget.next_slice()
        if (
            not allowance
            or (work := _drain(choices, resources, scores, holders, flow, allowance)) < 0
        ):
            return None
        budget.spent += work
    return holders.chosen


@inline
def _relax(flow: _Flow, here: int, there: int, cost: float, choice: int, n_reached: int) -> int:
    # Rounding could make a reduced cost negative, and so reopen a vertex.
    distance = flow.distance[here] + max(cost + flow.price[there] - flow.price[here], 0.0)
    if distance < flow.distance[there]:
        if flow.distance[there] == np.inf:
            flow.reached[n_reached] = there
            n_reached += 1
        flow.distance[there], flow.before[there], flow.through[there] = distance, here, choice
    return n_reached


@kernel
def _drain(
    choices: Choices,
    resources: Resources,
    scores: Floats,
    holders: Holders,
    flow: _Flow,
    allowance: int,
) -> int:
    """Returns the work done, or -1 if an excess has nowhere to go."""
    sink, distance, reached, work = len(flow.sent), flow.distance, flow.reached, 0
    for source in range(sink + 1):
        while flow.excess[source] > 0 and work < allowance:
            distance[source], reached[0], n_final, n_reached, here = 0.0, source, 1, 1, source
            while flow.excess[here] >= 0:
                if here == sink:
                    for r in range(sink):
                        if flow.sent[r] > resources.low[r]:
                            n_reached = _relax(flow, sink, r, 0.0, 0, n_reached)
                    work += 3 * sink
                else:
                    if flow.sent[here] < resources.high[here]:
                        n_reached = _relax(flow, here, sink, 0.0, 0, n_reached)
                    first = holders.start[here]
                    for v in holders.nodes[first : first + holders.load[here]]:
                        own = scores[holders.chosen[v]]
                        for i in range(choices.start[v], choices.start[v + 1]):
                            there = resources.used[i]
                            n_reached = _relax(flow, here, there, own - scores[i], i, n_reached)
                        work += 5 + 3 * (choices.start[v + 1] - choices.start[v])
                if n_final == n_reached:
                    return -1
                nearest, least = n_final, np.inf
                for place in range(n_final, n_reached):
                    r = reached[place]
                    if distance[r] < least or (distance[r] == least and flow.excess[r] < 0):
                        nearest, least = place, distance[r]
                here = reached[nearest]
                reached[nearest], reached[n_final] = reached[n_final], here
                n_final, work = n_final + 1, work + 20 + 2 * (n_reached - n_final)
            length = distance[here]
            for r in reached[:n_reached]:
                flow.price[r] += max(length - distance[r], 0.0)
                distance[r] = np.inf
            flow.excess[source] -= 1
            flow.excess[here] += 1
            while here != source:
                before, choice = flow.before[here], flow.through[here]
                if here == sink:
                    flow.sent[before] += 1
                elif before == sink:
                    flow.sent[here] -= 1
                else:
                    reassign(holders, resources.used, choices.node[choice], choice)
                here = before
    return work
