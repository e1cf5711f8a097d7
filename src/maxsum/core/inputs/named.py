"""Node and edge scores whose nodes or labels have names, checked and packed."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from maxsum.core.arrays import Floats
from maxsum.core.candidates import CandidateField, candidate_layout, measured, widths
from maxsum.core.distances import Distance, Potts
from maxsum.core.errors import InputError
from maxsum.core.fields import Field
from maxsum.core.graph import Graph
from maxsum.core.inputs.terms import (
    LARGEST_SCORE,
    is_worth_a_field,
    pack_scores,
    pack_unary,
    penalty_weights,
)
from maxsum.core.layout import Layout
from maxsum.core.names import LabelLists, Naming, as_label_lists, shown

# Beyond this, two whole names may be one double.
_LARGEST_NAME = 2**53


def pack_named(
    graph: Graph,
    unary: Any,
    pairwise: Any,
    sign: float,
    label_names: Any,
    nodes: Naming,
    may_be_lean: bool,
) -> tuple[CandidateField | Field | Layout, LabelLists | None]:
    """Tables go by position, and so does a penalty where names and positions agree."""
    with _by_position():
        if label_names is None:
            return pack_scores(graph, unary, pairwise, sign, may_be_lean), None
        label_start, values = pack_unary(unary, graph.n_nodes, sign)
    counts = np.diff(label_start)
    lists = as_label_lists(label_names, counts, nodes)
    number = _as_numbers(lists, pairwise) if isinstance(pairwise, Distance) else None
    if number is None or not graph.n_edges or (lists.is_shared and _has_unit_steps(number)):
        with _by_position():
            return pack_scores(graph, unary, pairwise, sign, may_be_lean), lists
    weight = np.broadcast_to(penalty_weights(pairwise, graph), graph.n_edges).copy()
    if graph._merged:
        weight = np.bincount(graph._merged[1], weight).astype(float)
    code = np.tile(lists.code, len(counts)) if lists.is_shared else lists.code
    penalty = number, pairwise._power, float(getattr(pairwise, "limit", 1.0))
    field = CandidateField(
        graph._simple._adjacency,
        label_start,
        code,
        values,
        weight,
        *penalty,
        np.empty((0, 3)),
        False,
    )
    is_large = may_be_lean and is_worth_a_field(len(values), counts.max())
    if is_large and weight.min() >= 0 and weight.max() <= LARGEST_SCORE:
        field = measured(field)
        if widths(field).max() <= LARGEST_SCORE:
            return field, lists
    return candidate_layout(field), lists


@contextmanager
def _by_position() -> Iterator[None]:
    """An error about the arrays numbers their entries, which could be taken for names."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{error} (nodes and labels go by position here)") from None


def _as_numbers(lists: LabelLists, term: Distance) -> Floats:
    """Potts only asks whether names differ, so their codes will do."""
    if isinstance(term, Potts):
        return np.arange(float(len(lists.names)))
    for name in lists.names:
        if isinstance(name, str) or abs(name) > _LARGEST_NAME:
            raise InputError(
                f"{type(term).__name__} measures the distance between label names, "
                f"so they must be numbers within ±2^53, not {shown(name)}"
            )
    return np.array(lists.names, dtype=float)


def _has_unit_steps(number: Floats) -> bool:
    return set(np.diff(number).tolist()) in ({1.0}, {-1.0}, set())
