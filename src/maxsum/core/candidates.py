"""A field whose nodes each have their own candidates, which the penalty compares by name.

It holds a code for each candidate, and no tables.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from maxsum.core.adjacency import Adjacency
from maxsum.core.arrays import EPSILON, Floats, Ints, starts_of
from maxsum.core.factors.listing import check_size
from maxsum.core.kernels.jit import inline, kernel
from maxsum.core.kernels.lanes import LANES, floor, greatest, if_greater, load, maximum, splat
from maxsum.core.layout import Layout
from maxsum.core.normalisation import ScoreStats

# The columns of `CandidateField.spans`.
LEAST, SECOND, MOST = range(3)


class CandidateField(NamedTuple):
    """g_e(a, b) = −weight_e × `apart`(the code of a, the code of b)"""

    graph: Adjacency
    label_start: Ints  # (n + 1,) as in a `Layout`
    code: Ints  # like `unary`: each candidate's place among the distinct names
    unary: Floats
    weight: Floats  # (m,) for solvers, finite and not negative
    number: Floats  # (names,) each name as a number; unused by Potts
    power: int  # 0 for Potts
    limit: float
    spans: Floats  # (m, 3) each edge's least, second least (or inf) and greatest `apart`
    has_whole_edges: bool


@inline
def apart(field: CandidateField, first: int, second: int) -> float:
    """The penalty of weight 1 between two codes."""
    if field.power == 0:
        return 1.0 if first != second else 0.0
    distance = abs(field.number[first] - field.number[second])
    return min(distance if field.power == 1 else distance * distance, field.limit)


def measured(field: CandidateField) -> CandidateField:
    """With `spans` and `has_whole_edges` filled in."""
    field = field._replace(spans=np.empty((len(field.weight), 3)))
    return field._replace(has_whole_edges=_measure(field, np.full(len(field.number), -1)))


def slot_starts(field: CandidateField) -> Ints:
    return starts_of(np.diff(field.label_start)[field.graph.ends])


def candidate_layout(field: CandidateField) -> Layout:
    """The general form. Edges share a table if their ends have the same two lists."""
    codes, numbers = field.code.tobytes(), dict[bytes, int]()
    bounds = pairwise((field.code.itemsize * field.label_start).tolist())
    lists = np.array([numbers.setdefault(codes[i:j], len(numbers)) for i, j in bounds], np.int64)
    ends, score = field.graph.ends.reshape(-1, 2), 0.0 - field.weight
    # Weights stay positive and finite: the sign, a zero or a ban goes into the table.
    level = np.where(np.isinf(score), score, np.sign(score))
    keys = (lists[ends[:, 0]] * len(numbers) + lists[ends[:, 1]]) * 4 + level.clip(-2).astype(int)
    _, users, table = np.unique(keys, return_index=True, return_inverse=True)
    table_start = starts_of(np.diff(field.label_start)[ends[users]].prod(axis=1))
    check_size(table_start[-1], "tables of the penalties between the nodes' candidates")
    pool = np.empty(table_start[-1])
    _fill_tables(field, users, level, pool)
    weight = np.where(np.isinf(score) | (score == 0), 1.0, np.abs(score))
    tables = table.astype(np.int32), weight, table_start, pool
    return Layout(field.graph, field.label_start, slot_starts(field), field.unary, *tables)


def survey_candidates(field: CandidateField) -> tuple[Floats, ScoreStats]:
    """Each node's maximum, and what `normalise` would have found."""
    peaks = np.empty(len(field.graph.order))
    depth, forbids, is_whole = survey_nodes(field.unary, field.label_start, peaks)
    # Two nodes with no name in common pay a penalty whatever they take.
    unavoidable = float((field.weight * field.spans[:, LEAST]).sum())
    depth, is_whole = depth + float(widths(field).sum()), is_whole and field.has_whole_edges
    rounding = 2 * EPSILON * (float(np.abs(peaks).sum()) + unavoidable)
    top = float(peaks.sum()) - unavoidable
    return peaks, ScoreStats(top, depth, rounding, forbids, is_whole)


def widths(field: CandidateField) -> Floats:
    """How far each edge's worst score lies below its best."""
    return field.weight * (field.spans[:, MOST] - field.spans[:, LEAST])


def evaluate_candidates(
    field: CandidateField, labels: Ints, peaks: Floats | None = None
) -> tuple[float, float, float]:
    """A labelling's score below the terms' maxima, its score, and its entries' total size."""
    places, distances = field.label_start[:-1] + labels, np.empty(len(field.weight))
    _fill_distances(field, field.code[places], distances)
    scores, penalty = field.unary[places], float((field.weight * distances).sum())
    value = -np.inf
    if peaks is not None and scores.min(initial=0) > -np.inf:
        value = (scores - peaks).sum() - (field.weight * (distances - field.spans[:, LEAST])).sum()
    return float(value), float(scores.sum()) - penalty, float(np.abs(scores).sum()) + penalty


@inline
def places_of(field: CandidateField, v: int) -> range:
    return range(field.label_start[v], field.label_start[v + 1])


@kernel
def survey_nodes(unary: Any, starts: Ints, peaks: Floats) -> tuple[float, bool, bool]:
    """Fills in `peaks`. Returns the sum of the nodes' ranges, whether a label is forbidden, and
    whether all scores are whole."""
    depth, lowest, fraction = 0.0, splat(-np.inf), splat(0.0)
    for v in range(len(peaks)):
        best = worst = splat(-np.inf)
        last = starts[v + 1]
        for i in range(starts[v], last, LANES):
            scores = load(unary, i, last - i, -np.inf)
            best, fraction = maximum(scores, best), maximum(scores - floor(scores), fraction)
            worst = maximum(if_greater(scores, -np.inf, 0.0 - scores, -np.inf), worst)
            lowest = maximum(0.0 - load(unary, i, last - i, 0.0), lowest)
        peaks[v] = greatest(best)
        depth += max(peaks[v] + greatest(worst), 0.0)
    return depth, greatest(lowest) == np.inf, greatest(fraction) == 0


@kernel
def _measure(field: CandidateField, last_seen_at: Ints) -> bool:
    ends, starts, is_whole = field.graph.ends, field.label_start, True
    for e in range(len(field.weight)):
        u, v, weight = ends[2 * e], ends[2 * e + 1], field.weight[e]
        least, second, most = np.inf, np.inf, 0.0
        if field.power == 0:
            shares = False
            for i in places_of(field, u):
                last_seen_at[field.code[i]] = e
            for j in places_of(field, v):
                shares |= last_seen_at[field.code[j]] == e
            has_choice = starts[u + 1] - starts[u] + starts[v + 1] - starts[v] > 2
            least, most = 0.0 if shares else 1.0, 1.0 if has_choice or not shares else 0.0
            second = most if least < most else np.inf
            is_whole &= weight * most % 1 == 0
        else:
            for i in places_of(field, u):
                for j in places_of(field, v):
                    distance = apart(field, field.code[i], field.code[j])
                    if distance != least:
                        least, second = min(least, distance), min(second, max(least, distance))
                    most, is_whole = max(most, distance), is_whole and weight * distance % 1 == 0
        field.spans[e, LEAST], field.spans[e, SECOND], field.spans[e, MOST] = least, second, most
    return is_whole


@kernel
def _fill_distances(field: CandidateField, taken: Ints, distances: Floats) -> None:
    ends = field.graph.ends
    for e in range(len(distances)):
        distances[e] = apart(field, taken[ends[2 * e]], taken[ends[2 * e + 1]])


@kernel
def _fill_tables(field: CandidateField, edges: Ints, level: Floats, pool: Floats) -> None:
    at = 0
    for e in edges:
        for i in places_of(field, field.graph.ends[2 * e]):
            for j in places_of(field, field.graph.ends[2 * e + 1]):
                distance = apart(field, field.code[i], field.code[j])
                pool[at] = level[e] * distance if distance > 0 else 0.0
                at += 1
