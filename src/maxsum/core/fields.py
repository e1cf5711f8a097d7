"""The lean form of a large problem whose edges all have one kind of distance penalty.

It has no tables and no offsets, and keeps single-precision scores as they came. Where nodes have
their own lists of labels, the lean form is a `CandidateField`, and the functions here take either.
"""

from typing import Any, NamedTuple

import numpy as np

from maxsum.core.adjacency import Adjacency
from maxsum.core.arrays import EPSILON, Floats, Ints
from maxsum.core.candidates import (
    CandidateField,
    candidate_layout,
    evaluate_candidates,
    survey_candidates,
    survey_nodes,
)
from maxsum.core.distances import Penalty, unit_table
from maxsum.core.errors import InputError
from maxsum.core.kernels.jit import inline, kernel
from maxsum.core.layout import Layout
from maxsum.core.normalisation import ScoreStats

# The table of this many labels takes 2 GiB.
MOST_TABLED_LABELS = 1 << 14
_BLOCK = 1024


class Field(NamedTuple):
    """g_e(a, b) = −weight_e × penalty.profile[|a − b|]"""

    graph: Adjacency
    k: int
    unary: Any  # (n × k,) in single or double precision
    weight: Floats  # (m,), or (1,) if all edges have the same; finite, and not negative
    penalty: Penalty


Lean = Field | CandidateField


@inline
def weight_of(field: Field, e: int) -> float:
    return field.weight[min(e, len(field.weight) - 1)]


def as_layout(field: Lean) -> Layout:
    """The general form, in which the edges share one table, and those of weight 0 another."""
    if isinstance(field, CandidateField):
        return candidate_layout(field)
    k, m = field.k, len(field.graph.ends) // 2
    if k > MOST_TABLED_LABELS:
        raise InputError(
            f"this needs a table of all pairs of labels, and {k:,} are too many for one"
        )
    weight = np.broadcast_to(field.weight, m)
    pool = unit_table(field.penalty)
    pool = pool if weight.all() else np.append(pool, np.zeros(k * k))
    return Layout(
        graph=field.graph,
        label_start=np.arange(0, len(field.unary) + 1, k),
        slot_start=np.arange(0, 2 * m * k + 1, k),
        unary=field.unary.astype(float, copy=False),
        table=(weight == 0).astype(np.int32),
        weight=np.where(weight == 0, 1.0, weight),
        table_start=np.arange(0, len(pool) + 1, k * k),
        pool=pool,
    )


def is_convex(field: Field) -> bool:
    """Whether the field is supermodular."""
    return not field.weight.any() or bool((np.diff(field.penalty.profile, 2) >= 0).all())


def survey(field: Lean) -> tuple[Floats, ScoreStats]:
    """Each node's maximum, and what `normalise` would have found."""
    if isinstance(field, CandidateField):
        return survey_candidates(field)
    peaks = np.empty(len(field.graph.order))
    starts = np.arange(0, len(field.unary) + 1, field.k)
    depth, forbids, is_whole = survey_nodes(field.unary, starts, peaks)
    weight, m = field.weight, len(field.graph.ends) // 2
    depth += weight.mean() * m * field.penalty.profile[-1]
    # Every other penalty is a whole multiple of the first.
    is_whole = is_whole and not any((weight * field.penalty.profile[i] % 1).any() for i in (1, -1))
    rounding = 2 * EPSILON * float(np.abs(peaks).sum())
    return peaks, ScoreStats(float(peaks.sum()), float(depth), rounding, forbids, is_whole)


def evaluate(field: Lean, labels: Ints, peaks: Floats | None = None) -> tuple[float, float, float]:
    """A labelling's score below the nodes' `peaks`, its score, and its entries' total size."""
    if isinstance(field, CandidateField):
        return evaluate_candidates(field, labels, peaks)
    sums = np.zeros((4, len(field.graph.ends) // _BLOCK + len(labels) // _BLOCK + 1))
    _evaluate(field, labels, np.empty(0) if peaks is None else peaks, sums)
    below, nodes, sizes, penalty = sums.sum(axis=1).tolist()
    return below - penalty, nodes - penalty, sizes + penalty


@kernel
def _evaluate(field: Field, labels: Ints, peaks: Floats, sums: Floats) -> None:
    """Sums are taken a block at a time, so that millions of terms lose no precision."""
    ends, n, m = field.graph.ends, len(labels), len(field.graph.ends) // 2
    for block in range(0, n, _BLOCK):
        below = scores = sizes = 0.0
        for v in range(block, min(block + _BLOCK, n)):
            score = np.float64(field.unary[v * field.k + labels[v]])
            below += score - peaks[v] if len(peaks) else 0.0
            scores, sizes = scores + score, sizes + abs(score)
        i = block // _BLOCK
        sums[0, i], sums[1, i], sums[2, i] = below, scores, sizes
    for block in range(0, m, _BLOCK):
        penalty = 0.0
        for e in range(block, min(block + _BLOCK, m)):
            distance = abs(labels[ends[2 * e]] - labels[ends[2 * e + 1]])
            penalty += weight_of(field, e) * field.penalty.profile[distance]
        sums[3, block // _BLOCK] = penalty
