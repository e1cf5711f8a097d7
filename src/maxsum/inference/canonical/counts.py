"""Counts in disguise, and the all-differents that counts make up."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from maxsum.core.arrays import Flags, Floats, Ints, starts_of
from maxsum.core.factors.assignment import Distinct
from maxsum.core.factors.base import Factor
from maxsum.core.factors.linear import Sum
from maxsum.core.factors.regular import Regular
from maxsum.core.factors.tables import DenseTable, ListedTable
from maxsum.core.system.metering import paced, spend

_MOST_TUPLES = 1 << 12


def as_count(factor: Factor, seen: dict[tuple[bytes, ...], Sum | None]) -> Factor:
    """The equal count, if it is a hard table or automaton that only counts. `seen` has the answers
    for those that were alike but for their nodes."""
    arrays: tuple[Ints | Floats, ...]
    if isinstance(factor, Regular) and factor.penalty == np.inf and not factor.has_weights:
        arrays = factor.counts, factor.first, factor.last, factor.transitions
    elif isinstance(factor, DenseTable | ListedTable) and factor.n_tuples <= _MOST_TUPLES:
        if factor.extent[0] < factor.extent[1]:
            return factor
        table = factor.in_full() if isinstance(factor, ListedTable) else factor
        arrays = factor.counts, table.scores
    else:
        return factor
    if (key := tuple(own.tobytes() for own in arrays)) not in seen:
        spend(1e5)
        seen[key] = _of_automaton(factor) if isinstance(factor, Regular) else _of_table(table)
    count = seen[key]
    return factor if count is None else replace(count, nodes=factor.nodes)


def _count(factor: Factor, terms: Ints, totals: Ints) -> Sum | None:
    """One that allows these totals, which ascend, if they leave no gap."""
    if not len(totals) or totals[-1] - totals[0] >= len(totals):
        return None
    return Sum(factor.nodes, factor.counts, terms, float(totals[0]), float(totals[-1]))


def _of_table(table: DenseTable) -> Sum | None:
    """A count tells only two classes of labels apart at each node: those like label 0, and the
    rest. The counted class is the one that makes the table symmetric."""
    if table.counts.min() < 2:
        return None
    is_allowed, classes = table.scores.reshape(table.counts) > -np.inf, []
    for axis, k in enumerate(table.counts.tolist()):
        slices = np.moveaxis(is_allowed, axis, 0).reshape(k, -1)
        classes.append((slices != slices[0]).any(axis=1).astype(np.int64))
    small = is_allowed[np.ix_(*([0, own.argmax()] for own in classes))]
    for axis in range(1, small.ndim):
        if (small != small.swapaxes(0, axis)).any():
            classes[axis] = 1 - classes[axis]
    totals = np.broadcast_to(sum(np.ix_(*classes)), is_allowed.shape)
    allowed = np.unique(totals[is_allowed])
    is_count = (np.isin(totals, allowed) == is_allowed).all()
    return _count(table, np.concatenate(classes), allowed) if is_count else None


def _of_automaton(factor: Regular) -> Sum | None:
    """In every state, the labels that are counted lead on together, and the others stay."""
    k, starts = int(factor.counts.max()), np.flatnonzero(factor.first > -np.inf)
    source, label, target = factor.transitions[factor.transitions[:, 1] < k].T
    moves = np.full((len(factor.first), k), -1)
    moves[source, label] = target
    if len(starts) != 1 or (moves[source, label] != target).any():
        return None
    state, totals = int(starts[0]), []
    is_counted = moves[state] != state
    for total in range(len(factor.nodes) + 1):
        onward = set(moves[state, is_counted].tolist())
        if len(onward) != 1 or (moves[state, ~is_counted] != state).any():
            return None
        totals += [total] * bool(factor.last[state] > -np.inf)
        if (state := onward.pop()) < 0:
            break
    terms = np.concatenate([is_counted[:own] for own in factor.counts.tolist()])
    return _count(factor, terms.astype(np.int64), np.array(totals))


def all_differents(
    sums: list[Sum], label_start: Ints, is_live: Flags
) -> tuple[list[Distinct], list[Sum]]:
    """Hard counts of at most one, for every label or all but one, become an all-different.

    They are grouped by their nodes. Where nodes have lists of candidates, each count has other
    nodes, so those that are left are tried as one group. Also returns the other sums.
    """
    groups: dict[bytes, list[tuple[int, Sum]]] = defaultdict(list)
    distinct: list[Distinct] = []
    kept: list[Sum] = []
    for own in sums:
        is_once = own.at_most == 1 and own.penalty == np.inf and own.counts[0] > 2
        if is_once and len(own.nodes) > 1 and (label := _only_label(own)) is not None:
            groups[own.nodes.tobytes()].append((label, own))
        else:
            kept.append(own)
    left: list[tuple[int, Sum]] = []
    for group in paced(groups.values()):
        if len(group) > 2 and (found := _all_different(group, label_start, is_live)):
            distinct.append(found)
        else:
            left += group
    found = _all_different(left, label_start, is_live) if len(left) > 2 else None
    if found:
        return [*distinct, found], kept
    return distinct, [*kept, *(own for _, own in left)]


def _only_label(own: Sum) -> int | None:
    """The label that it counts, if that is the same one at each node."""
    spend(1e4 + len(own.terms))
    at = np.flatnonzero(own.terms != 0)
    if len(at) != len(own.nodes) or (own.terms[at] != 1).any():
        return None
    labels = at - starts_of(own.counts)[:-1]
    return int(labels[0]) if (labels == labels[0]).all() else None


def _all_different(
    group: list[tuple[int, Sum]], label_start: Ints, is_live: Flags
) -> Distinct | None:
    nodes = np.flatnonzero(np.bincount(np.concatenate([own.nodes for _, own in group])))
    counts = label_start[nodes + 1] - label_start[nodes]
    if len({label for label, _ in group}) < len(group) or len(nodes) * counts.max() > 4 * len(
        is_live
    ):
        return None
    labels = np.arange(counts.max())
    is_taken = is_live.take(label_start[nodes, None] + labels, mode="clip")
    n_takers = (is_taken & (labels < counts[:, None])).sum(axis=0)
    is_covered = n_takers < 2
    for label, own in group:
        is_covered[label] = is_live[label_start[own.nodes] + label].sum() == n_takers[label]
    # "Exactly once" says no more, if there are only as many labels as nodes.
    is_tight = is_covered.all() and np.count_nonzero(n_takers) == len(nodes)
    says_more = any(own.at_least > 0 and not (is_tight and n_takers[label]) for label, own in group)
    spare = np.flatnonzero(~is_covered).tolist()
    is_counted = any(label in spare for label, _ in group)
    if len(spare) > 1 or is_counted or says_more or len(nodes) < 3:
        return None
    return Distinct(nodes, counts, np.inf, *spare)
