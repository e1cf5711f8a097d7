"""Evidence: the labels that some nodes are held to."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from maxsum.core.arrays import Ints, as_integers, first_true, starts_of
from maxsum.core.errors import InputError
from maxsum.core.packed import PackedProblem

_SEVERAL = set, frozenset, list, tuple, range


def read_evidence_pairs(problem: PackedProblem, evidence: Any) -> tuple[Ints, Ints]:
    """The positions of each node and label that `evidence` allows."""
    if not isinstance(evidence, Mapping):
        raise InputError(f"evidence must map nodes to labels, not be {type(evidence).__name__}")
    naming, n = problem.naming, problem.n_variables
    nodes = as_integers([naming.node(node) for node in evidence], "the nodes of the evidence")
    if nodes.ndim != 1:
        raise InputError("each key of the evidence must be one node")
    if (i := first_true((nodes < 0) | (nodes >= n))) is not None:
        raise InputError(f"there is no node {nodes[i]}: the graph has {n} nodes")
    allowed: dict[int, list[Any]] = {}
    for v, given in zip(nodes.tolist(), evidence.values(), strict=True):
        given = given.tolist() if isinstance(given, np.ndarray) else given
        if v in allowed:
            raise InputError(f"evidence has node {naming.node_name(v)!r} by name and by position")
        allowed[v] = [
            naming.label(v, a) for a in (given if isinstance(given, _SEVERAL) else [given])
        ]
        if not allowed[v]:
            raise InputError(f"evidence leaves node {naming.node_name(v)!r} no label")
    labels = as_integers([a for own in allowed.values() for a in own], "the labels of the evidence")
    if labels.ndim != 1:
        raise InputError("evidence must give each node a label, or a flat set of labels")
    nodes = nodes.repeat([len(own) for own in allowed.values()]) if allowed else nodes
    problem.check_labels(nodes, labels)
    return nodes, labels


def conditioned(problem: PackedProblem, nodes: Ints, labels: Ints) -> PackedProblem:
    """Each of `nodes` keeps only the labels that are listed with it. Nothing is checked."""
    observed = np.zeros(problem.graph.n_nodes, dtype=bool)
    observed[nodes] = True
    forbidden = np.repeat(observed, problem.n_labels)
    forbidden[starts_of(problem.n_labels)[nodes] + labels] = False
    return problem.with_unary(np.where(forbidden, -np.inf, problem.scores.unary))
