"""The textbook perceptron on the inequalities of `ste_loss`.

A thin margin takes a hundred million steps. So a step touches only the weights of its own
inequality, and scores are computed one node or edge at a time.
"""

from collections.abc import Callable

import numpy as np

from maxsum.core.arrays import Floats, Ints
from maxsum.core.kernels.jit import inline, kernel
from maxsum.core.kernels.lanes import (
    LANES,
    Lanes,
    greatest,
    if_greater,
    load,
    maximum,
    multiply_add,
    splat,
)
from maxsum.learning.batch.batch import (
    Batch,
    SparseRows,
    adjacency_of,
    apply_rows,
    forbid,
    value_at,
)
from maxsum.learning.batch.examples import Examples, slots_of
from maxsum.learning.batch.gradient import ANTISYMMETRIC, FREE
from maxsum.learning.learners.ste_keyed import KeyedTable, mend_keyed_edges, write_table

_LANE_NUMBERS = np.arange(LANES, dtype=float)


def perceptron_pass(
    examples: Examples, slices: list[tuple[int, int]], keyed: KeyedTable, w: Floats, phi: Floats
) -> Callable[[float], int]:
    """A function that makes one pass, given the slack to exceed, and counts its steps.

    At each node and edge, it adds the coefficients of the worst inequality if that one fails.
    """
    batch = examples.batch
    scores = np.zeros(max(batch.unary_rows.width, batch.k**2))
    fixed = batch, examples.labels, keyed, scores, w, phi

    def one_pass(least: float) -> int:
        steps = 0
        for first, last in slices:
            steps += _mend_samples(*fixed, first, last, least)
        return steps

    return one_pass


@inline
def _add_to_score(
    batch: Batch, rows: SparseRows, r: int, place: int, amount: float, w: Floats
) -> None:
    """Add to w `amount` times the gradient of one score, counted from the start of row r."""
    if place >= rows.width:
        r, place = r + place // rows.width, place % rows.width
    for i in range(rows.start[r], rows.start[r + 1]):
        group, change = rows.group[i], amount * value_at(rows, i)
        first = batch.group_start[group]
        if len(rows.position):
            for j in range(first, batch.group_start[group + 1]):
                w[j] += change if rows.position[j] == place else 0.0
        elif batch.tie[group] == FREE:
            w[first + place] += change
        else:
            mirror = place % batch.k * batch.k + place // batch.k
            w[first + place] += change / 2
            w[first + mirror] += change / (-2 if batch.tie[group] == ANTISYMMETRIC else 2)


@inline
def _numbers_from(first: int) -> Lanes:
    return load(_LANE_NUMBERS, 0, LANES, 0.0) + first


@inline
def _unless_at(numbers: Lanes, number: int, usual: Lanes, instead: Lanes) -> Lanes:
    return if_greater((numbers - number) * (numbers - number), 0.0, usual, instead)


@inline
def _merge(best: Lanes, places: Lanes, other: Lanes, other_places: Lanes) -> tuple[Lanes, Lanes]:
    """The greater in each lane, and its place. Of equals, the earlier."""
    earlier = if_greater(places, other_places, other_places, places)
    places = if_greater(best, other, places, if_greater(other, best, other_places, earlier))
    return maximum(other, best), places


@inline
def _first_best(best: Lanes, places: Lanes) -> int:
    return int(-greatest(if_greater(greatest(best), best, -np.inf, 0.0 - places)))


@inline
def _mend_nodes(
    batch: Batch, i: int, y: Ints, least: float, scores: Floats, w: Floats, phi: Floats
) -> int:
    rows, k, graph, steps = batch.unary_rows, batch.k, adjacency_of(batch, i), 0
    # Such rows are summed in registers, since storing part of a vector is slow.
    is_direct = rows.width >= k and not len(rows.position) and not len(batch.allowed)
    for v in range(len(y)):
        r, at = (v, 0) if rows.width == k else (v * k // rows.width, v * k % rows.width)
        r, arcs = batch.unary_start[i] + r, graph.arcs[graph.start[v] : graph.start[v + 1]]
        if not is_direct:
            apply_rows(rows, r, r - (at + k) // -rows.width, batch.group_start, w, scores)
            forbid(batch.allowed, (batch.node_start[i] + v) * k, scores[at : at + k])
        best, places, own = splat(-np.inf), splat(0.0), splat(-np.inf)
        for a in range(0, k, LANES):
            entries, labels = load(scores, at + a, k - a, -np.inf), _numbers_from(a)
            if is_direct:
                entries = if_greater(k, labels, 0.0, -np.inf)
                for j in range(rows.start[r], rows.start[r + 1]):
                    weights = load(w, batch.group_start[rows.group[j]] + at + a, k - a, 0.0)
                    entries = multiply_add(value_at(rows, j), weights, entries)
            for j in range(len(arcs)):
                entries -= load(phi, arcs[j] * k + a, k - a, 0.0)
            own = _unless_at(labels, y[v], own, entries)
            entries = _unless_at(labels, y[v], entries, splat(-np.inf))
            best, places = maximum(entries, best), if_greater(entries, best, labels, places)
        if greatest(best) < greatest(own) - least:
            continue
        truth, rival, steps = y[v], _first_best(best, places), steps + 1
        for j in range(len(arcs)):
            phi[arcs[j] * k + truth] -= 1
            phi[arcs[j] * k + rival] += 1
        _add_to_score(batch, rows, r, at + truth, 1.0, w)
        _add_to_score(batch, rows, r, at + rival, -1.0, w)
    return steps


@inline
def _score_table(batch: Batch, r: int, n_rows: int, w: Floats, out: Floats) -> None:
    apply_rows(batch.table_rows, r, r + n_rows, batch.group_start, w, out)
    weight, unit = out[0], batch.pairs.unit
    for j in range(len(unit)):
        out[j] = weight * unit[j]
    for j in range(len(batch.bans)):
        out[j] += batch.bans[j]


@inline
def _best_rivals(table: Floats, k: int, y_u: int, y_v: int, phi: Floats) -> tuple[Lanes, Lanes]:
    """The best of g^φ(a, b) in each lane, the true pair aside, and their places a k + b."""
    best, places = splat(-np.inf), splat(0.0)
    # The true row sits out the inner loop, which then needs no test.
    kept, phi[y_u] = phi[y_u], -np.inf
    for b in range(0, k, LANES):
        top, starts, start, columns = splat(-np.inf), splat(0.0), splat(0.0), _numbers_from(b)
        for a in range(k):
            entries = load(table, a * k + b, k - b, 0.0) + phi[a]
            top, starts = maximum(entries, top), if_greater(entries, top, start, starts)
            start += k
        entries = load(table, y_u * k + b, k - b, 0.0) + kept
        entries = _unless_at(columns, y_v, entries, splat(-np.inf))
        top, starts = _merge(top, starts, entries, splat(y_u * k))
        best, places = _merge(
            best, places, top + load(phi, k + b, k - b, -np.inf), starts + columns
        )
    phi[y_u] = kept
    return best, places


@inline
def _mend_edges(
    batch: Batch, i: int, y: Ints, least: float, scores: Floats, w: Floats, phi: Floats
) -> int:
    rows, k, unit, ends = batch.table_rows, batch.k, batch.pairs.unit, adjacency_of(batch, i).ends
    n_rows, scored, steps = batch.pairs.given // rows.width, -1, 0
    is_plain = rows.width == k * k and not (len(rows.value) or len(batch.bans) or len(unit))
    for e in range(len(ends) // 2):
        r, table = batch.table_span[i, 0] + batch.table[batch.edge_start[i] + e] * n_rows, scores
        if is_plain and rows.start[r + 1] == rows.start[r] + 1:
            table = w[batch.group_start[rows.group[rows.start[r]]] :]
        elif r != scored:
            _score_table(batch, r, n_rows, w, scores)
            scored = r
        y_u, y_v, own = y[ends[2 * e]], y[ends[2 * e + 1]], phi[2 * e * k :]
        truth = y_u * k + y_v
        best, places = _best_rivals(table, k, y_u, y_v, own)
        if greatest(best) < table[truth] + own[y_u] + own[k + y_v] - least:
            continue
        rival, scored, steps = _first_best(best, places), -1, steps + 1
        own[y_u] += 1
        own[k + y_v] += 1
        own[rival // k] -= 1
        own[k + rival % k] -= 1
        if len(unit):
            _add_to_score(batch, rows, r, 0, unit[truth] - unit[rival], w)
        else:
            _add_to_score(batch, rows, r, truth, 1.0, w)
            _add_to_score(batch, rows, r, rival, -1.0, w)
    return steps


@kernel
def _mend_samples(
    batch: Batch,
    labels: Ints,
    keyed: KeyedTable,
    scores: Floats,
    w: Floats,
    phi: Floats,
    first: int,
    last: int,
    least: float,
) -> int:
    steps = 0
    for i in range(first, last):
        y, own = labels[batch.node_start[i] : batch.node_start[i + 1]], phi[slots_of(batch, i)]
        steps += _mend_nodes(batch, i, y, least, scores, w, own)
        if len(keyed.keys):
            steps += mend_keyed_edges(keyed, batch.k, adjacency_of(batch, i).ends, y, own)
        else:
            steps += _mend_edges(batch, i, y, least, scores, w, own)
    if len(keyed.keys):
        write_table(keyed, batch.k, w)
    return steps
