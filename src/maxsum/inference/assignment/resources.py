"""The structure of a matching: each label uses at most one *resource*, which serves so many nodes.

It is read from counts, from all-differents or from forbidden pairs, whichever states it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from maxsum.core.arrays import Flags, Ints, ranges, starts_of
from maxsum.core.factors.assignment import Distinct
from maxsum.core.factors.base import Factor
from maxsum.core.factors.linear import Sum
from maxsum.core.kernels.jit import inline, kernel
from maxsum.core.kernels.union_find import find_root
from maxsum.core.layout import Layout, pair_score
from maxsum.core.system.metering import paced


class Choices(NamedTuple):
    """The labels that the nodes allow, numbered in turn."""

    start: Ints  # (n + 1,) node v has the choices from start[v] to start[v + 1]
    node: Ints
    label: Ints
    place: Ints  # in `unary`


class Resources(NamedTuple):
    """Every allowed labelling keeps to these limits. Resource 0 has none, and means "unused"."""

    used: Ints  # by each choice
    low: Ints  # the fewest nodes that each resource serves
    high: Ints


def choices_of(layout: Layout) -> Choices:
    place = np.flatnonzero(layout.unary > -np.inf)
    start = place.searchsorted(layout.label_start)
    node = np.arange(len(start) - 1).repeat(np.diff(start))
    return Choices(start, node, place - layout.label_start[node], place)


def counted_resources(
    layout: Layout, choices: Choices, factors: Sequence[Factor]
) -> tuple[Resources, list[Factor]]:
    """Hard counts that share no label become resources. Also returns the other factors."""
    n, is_live = len(choices.start) - 1, layout.unary > -np.inf
    used, low, high, others = np.zeros(len(is_live), np.int64), [0], [n], []
    for factor in paced(sorted(factors, key=lambda own: not isinstance(own, Distinct)), 2e4):
        if isinstance(factor, Distinct) and factor.penalty == np.inf:
            places, labels = limited_labels(layout, factor)
            if not used[places].any():
                used[places] = len(low) + labels
                low += [0] * factor.counts.max()
                high += [1] * factor.counts.max()
                continue
        elif isinstance(factor, Sum) and factor.penalty == np.inf:
            places, terms = nonzero_terms(layout, factor)
            places, terms = places[is_live[places]], terms[is_live[places]]
            if (terms == 1).all() and not used[places].any() and factor.at_most >= 0:
                used[places] = len(low)
                low.append(int(min(max(factor.at_least, 0), n + 1)))
                high.append(int(min(factor.at_most, n + 1)))
                continue
        others.append(factor)
    return Resources(used[choices.place], np.array(low), np.array(high)), others


def limited_labels(layout: Layout, factor: Distinct) -> tuple[Ints, Ints]:
    """The labels that may not repeat: their places in `unary`, and their numbers."""
    places = ranges(layout.label_start[factor.nodes], factor.counts)
    labels = ranges(0 * factor.counts, factor.counts)
    return places[labels != factor.except_label], labels[labels != factor.except_label]


def nonzero_terms(layout: Layout, factor: Sum) -> tuple[Ints, Ints]:
    """Their labels' places in `unary`, and the terms."""
    at = np.flatnonzero(factor.terms != 0)
    slot = factor.starts.searchsorted(at, "right") - 1
    return layout.label_start[factor.nodes[slot]] + at - factor.starts[slot], factor.terms[at]


def with_conflicts(layout: Layout, choices: Choices, resources: Resources) -> Resources:
    """Unused choices that all forbid each other share a further resource, which serves one node.

    Such cliques are sought among the components of all the forbidden pairs. If there are other
    forbidden pairs too, they are sought among those of equal labels.
    """
    size = len(choices.node)
    for equal_only in False, True:
        root, degree = np.arange(size), np.zeros(size, np.int64)
        if not _join_conflicts(layout, choices, resources.used == 0, equal_only, root, degree):
            continue
        members = np.bincount(root, minlength=size)
        is_clique = (members > 1) & (np.bincount(root, degree, size) == members * (members - 1))
        is_inside = is_clique[root]
        if 2 * is_inside.sum() > np.count_nonzero(degree):
            number = len(resources.low) + starts_of(is_clique)[root]
            ones = np.ones(is_clique.sum(), np.int64)
            return Resources(
                np.where(is_inside, number, resources.used),
                np.append(resources.low, 0 * ones),
                np.append(resources.high, ones),
            )
    return resources


@kernel
def _join_conflicts(
    layout: Layout, choices: Choices, is_free: Flags, equal_only: bool, root: Ints, degree: Ints
) -> bool:
    """Gives up at a choice that forbids two of one node, as most other problems soon have."""
    ends, start, label = layout.graph.ends, choices.start, choices.label
    for e in range(len(layout.table)):
        u, v = ends[2 * e], ends[2 * e + 1]
        first, last = start[v], start[v + 1]
        for i in range(start[u], start[u + 1]):
            if equal_only:
                while first < start[v + 1] and label[first] < label[i]:
                    first += 1
                last = first + int(first < start[v + 1] and label[first] == label[i])
            found = 0
            for j in range(first, last if is_free[i] else first):
                if pair_score(layout, 2 * e, label[i], label[j]) == -np.inf and is_free[j]:
                    root[find_root(root, i)] = find_root(root, j)
                    degree[i] += 1
                    degree[j] += 1
                    found += 1
            if found > 1:
                return False
    for i in range(len(root)):
        root[i] = find_root(root, i)
    return True


class Holders(NamedTuple):
    """A choice for each node, and the nodes that each resource then serves."""

    chosen: Ints
    load: Ints
    start: Ints  # resource r serves nodes[start[r]:][:load[r]]
    nodes: Ints
    position: Ints  # of each node in `nodes`


def new_holders(resources: Resources, chosen: Ints) -> Holders:
    n_resources, used = len(resources.low), resources.used[chosen]
    start = starts_of(np.bincount(resources.used, minlength=n_resources))
    load, order = np.bincount(used, minlength=n_resources), np.argsort(used, kind="stable")
    nodes, position = np.zeros(start[-1], np.int64), np.empty_like(chosen)
    position[order] = ranges(start[:-1], load)
    nodes[position] = np.arange(len(chosen))
    return Holders(chosen.copy(), load, start, nodes, position)


@inline
def reassign(holders: Holders, used: Ints, v: int, choice: int) -> None:
    old, new = used[holders.chosen[v]], used[choice]
    holders.load[old] -= 1
    last = holders.nodes[holders.start[old] + holders.load[old]]
    holders.nodes[holders.position[v]], holders.position[last] = last, holders.position[v]
    holders.position[v] = holders.start[new] + holders.load[new]
    holders.nodes[holders.position[v]], holders.chosen[v] = v, choice
    holders.load[new] += 1
