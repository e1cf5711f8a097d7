"""The best labelling of a forest under one count or sum: Viterbi with a running total.

A subtree has a table with its best score for each label of its top node and each total. Subtrees
join their parents one by one, in O(n k² c + n k c²) for c totals, or less while they are small.
"""

import math
from typing import NamedTuple

import numpy as np

from maxsum.core.arrays import Floats, Ints, ranges
from maxsum.core.factors.linear import Sum
from maxsum.core.kernels.jit import inline, kernel
from maxsum.core.layout import Layout, most_labels, n_labels, pair_score
from maxsum.inference.runtime.run import Run

# It cannot be paused, so it takes no more than this.
_MOST_WORK = 1e8


class Counter(NamedTuple):
    """A sum, and room to solve under it. The roots are the children of one more node."""

    steps: Ints  # what each label adds to the total, at least 0
    final: Floats  # (c,) the score of each total; the last stands for all higher ones too
    table: Floats  # (n + 3, k, c), of which the last two are scratch
    width: Ints  # (n + 1,) how many totals each table has so far; then the total that it must meet
    own_label: Ints  # (n, k, c) by its parent's label and its own total
    own_total: Ints  # (n, k, c) by its parent's label and their joint total, like the next
    parent_total: Ints


def new_counter(factor: Sum, label_start: Ints, k: int) -> Counter | None:
    """`None` if there are too many totals."""
    lowest, n = np.minimum.reduceat(factor.terms, factor.starts[:-1]), len(label_start) - 1
    terms, (least, greatest) = factor.terms - lowest.repeat(factor.counts), factor.reach
    unit = int(np.gcd.reduce(terms)) or 1
    # From this total on, the score no longer changes.
    if factor.at_most >= greatest:
        last = np.clip(factor.at_least, least, greatest)
    else:
        last = max(factor.at_most + 1, least) if factor.penalty == np.inf else greatest
    if counting_work(n, k, c := math.ceil((last - least) / unit) + 1) > _MOST_WORK:
        return None
    steps = np.zeros(label_start[-1], np.int64)
    steps[ranges(label_start[factor.nodes], factor.counts)] = np.minimum(terms // unit, c - 1)
    final, width = factor.score_at(least + unit * np.arange(c)), np.empty(n + 1, np.int64)
    return Counter(steps, final, np.empty((n + 3, k, c)), width, *np.empty((3, n, k, c), np.int32))


def counting_work(n: int, k: int, c: int) -> float:
    return n * (20.0 + k * c * (2 * k + 10))


def solve_counted_tree(run: Run, factor: Sum) -> None:
    """For a run whose only factor this is. It does nothing if the totals are too many."""
    layout, k = run.layout, most_labels(run.layout)
    if (counter := new_counter(factor, layout.label_start, k)) is None:
        return
    labels = np.zeros(len(layout.graph.order), np.int64)
    # Where steps are large, even small subtrees have many totals.
    work = counting_work(len(labels), k, len(counter.final)) * max(counter.steps.max(), 1)
    if work <= min(_MOST_WORK, run.budget.work_left) and run.budget.has_time_for(work):
        run.budget.spent += work
        if maximise_counted(layout, counter, labels):
            run.offer_labels(labels)
        run.offer_searched_bound(-np.inf)


@kernel
def maximise_counted(layout: Layout, counter: Counter, labels: Ints) -> bool:
    """Returns whether any labelling is allowed."""
    graph, n, table, width = layout.graph, len(layout.graph.order), counter.table, counter.width
    for v in range(n + 1):
        width[v] = 1
        for a in range(n_labels(layout, v) if v < n else 1):
            step = counter.steps[layout.label_start[v] + a] if v < n else 0
            for total in range(len(counter.final)):
                table[v, a, total] = -np.inf
            table[v, a, step] = layout.unary[layout.label_start[v] + a] if v < n else 0.0
            width[v] = max(width[v], step + 1)
    for v in graph.order:
        _join(layout, counter, v)
    best, width[n] = -np.inf, 0
    for total in range(len(counter.final)):
        score = table[n, 0, total] + counter.final[total]
        if score > best:
            best, width[n] = score, total
    for i in range(n if best > -np.inf else 0):
        v = graph.order[n - 1 - i]
        parent = _parent(layout, v)
        a, joint = labels[parent] if parent < n else 0, width[parent]
        width[v], width[parent] = counter.own_total[v, a, joint], counter.parent_total[v, a, joint]
        labels[v] = counter.own_label[v, a, width[v]]
    return best > -np.inf


@inline
def _parent(layout: Layout, v: int) -> int:
    graph = layout.graph
    if graph.split[v] == graph.start[v + 1]:
        return len(graph.order)
    parent: int = graph.ends[graph.arcs[graph.split[v]] ^ 1]
    return parent


@inline
def _join(layout: Layout, counter: Counter, v: int) -> None:
    graph, n, table, width = layout.graph, len(layout.graph.order), counter.table, counter.width
    parent, last = _parent(layout, v), len(counter.final) - 1
    joint_width = min(width[parent] + width[v] - 1, last + 1)
    for a in range(n_labels(layout, parent) if parent < n else 1):
        for total in range(joint_width):
            table[n + 1, 0, total] = table[n + 2, 0, total] = -np.inf
        for b in range(n_labels(layout, v)):
            pair = pair_score(layout, graph.arcs[graph.split[v]], b, a) if parent < n else 0.0
            for total in range(width[v]):
                score = pair + table[v, b, total]
                if score > table[n + 1, 0, total]:
                    table[n + 1, 0, total], counter.own_label[v, a, total] = score, b
        for before in range(width[parent]):
            for total in range(width[v] if table[parent, a, before] > -np.inf else 0):
                joint = min(before + total, last)
                score = table[parent, a, before] + table[n + 1, 0, total]
                if score > table[n + 2, 0, joint]:
                    table[n + 2, 0, joint] = score
                    counter.own_total[v, a, joint], counter.parent_total[v, a, joint] = (
                        total,
                        before,
                    )
        for total in range(joint_width):
            table[parent, a, total] = table[n + 2, 0, total]
    width[parent] = joint_width
