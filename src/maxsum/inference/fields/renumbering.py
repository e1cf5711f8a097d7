"""A field of candidates with its nodes numbered breadth first.

Where neighbours have distant numbers, as in a mesh whose faces come in no order, every step of a
sweep misses the cache, and a message travels only a few edges in each sweep.
"""

from typing import NamedTuple

import numpy as np

from maxsum.core.adjacency import build_adjacency, spanning_forest
from maxsum.core.arrays import Ints, starts_of
from maxsum.core.candidates import CandidateField, places_of
from maxsum.core.kernels.jit import kernel

# The copy is made only if it brings neighbours this many times closer.
_LEAST_GAIN = 4


class RenumberedField(NamedTuple):
    field: CandidateField
    nodes: Ints  # the given number of each of its nodes,
    edges: Ints  # and of each of its edges

    def as_given(self, labels: Ints) -> Ints:
        given = np.empty_like(labels)
        given[self.nodes] = labels
        return given


def renumbered(field: CandidateField) -> RenumberedField:
    nodes, given = spanning_forest(field.graph)[0], field.graph.ends.reshape(-1, 2)
    rank = np.empty_like(nodes)
    rank[nodes] = np.arange(len(nodes))
    ends = rank[given]
    if _LEAST_GAIN * _spread(ends) > _spread(given):
        return RenumberedField(field, np.arange(len(nodes)), np.arange(len(ends)))
    edges = np.argsort(np.minimum(ends[:, 0], ends[:, 1]), kind="stable")
    label_start = starts_of(np.diff(field.label_start)[nodes])
    copy = field._replace(
        graph=build_adjacency(len(nodes), ends[edges].reshape(-1)),
        label_start=label_start,
        code=np.empty_like(field.code),
        unary=np.empty_like(field.unary),
        weight=field.weight[edges],
        spans=field.spans[edges],
    )
    _copy_candidates(field, nodes, copy)
    return RenumberedField(copy, nodes, edges)


@kernel
def _copy_candidates(field: CandidateField, nodes: Ints, copy: CandidateField) -> None:
    at = 0
    for v in nodes:
        for i in places_of(field, v):
            copy.code[at], copy.unary[at] = field.code[i], field.unary[i]
            at += 1


def _spread(ends: Ints) -> float:
    return float(np.abs(ends[:, 0] - ends[:, 1]).mean())
