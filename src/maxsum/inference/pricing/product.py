"""Joining terms into one trellis, whose paths are the tuples that all of them allow."""

from typing import NamedTuple

import numpy as np

from maxsum.core.arrays import Floats, Ints, ranges, starts_of
from maxsum.core.factors.trellis import ANY_LABEL, ARC_WORK, LAYER_WORK, Layer
from maxsum.core.system.metering import paced, spend


class Arcs(NamedTuple):
    """A `Layer` with an arc for each label, in the order of their sources and then labels."""

    source: Ints
    label: Ints
    target: Ints
    scores: Floats
    n_sources: int


def no_limits(count: int, n_states: int = 1) -> Arcs:
    """Any label keeps the state."""
    source, label = np.divmod(np.arange(n_states * count), count)
    return Arcs(source, label, source, np.zeros(len(source)), n_states)


def spelt_out(layers: list[Layer], top: float, most_arcs: float) -> list[Arcs] | None:
    """With scores counted from `top`. `None` if that takes more arcs."""
    found, n_states = [], 1
    for group, source, reads, target, scores in layers:
        # `ANY_LABEL` indexes the last piece, which has all the labels.
        members = np.append(np.argsort(group, kind="stable"), np.arange(len(group)))
        start = starts_of([*np.bincount(group), len(group)])
        sizes = np.diff(start)[reads]
        if (most_arcs := most_arcs - sizes.sum()) < 0:
            return None
        spend(LAYER_WORK + ARC_WORK * sizes.sum())
        arcs, label = (
            np.arange(len(reads)).repeat(sizes),
            members[ranges(start[:ANY_LABEL][reads], sizes)],
        )
        order = np.argsort(source[arcs] * len(group) + label, kind="stable")
        arcs, label = arcs[order], label[order]
        found.append(Arcs(source[arcs], label, target[arcs], scores[arcs] - top, n_states))
        n_states, top = int(target.max(initial=0)) + 1, 0.0
    return found


def of_tables(tables: list[Floats]) -> list[Arcs]:
    """Of a chain of edges. The state after a node is its label."""
    labels = np.arange(len(tables[0]))
    layers = [Arcs(0 * labels, labels, labels, np.zeros(len(labels)), 1)]
    for table in paced(tables, LAYER_WORK):
        a, b = np.nonzero(table > -np.inf)
        layers.append(Arcs(a, b, b, table[a, b], len(table)))
    return [*layers[:-1], layers[-1]._replace(target=0 * layers[-1].target)]


def joined(
    whole: list[Arcs], counts: list[int], term: dict[int, Arcs], most_arcs: float
) -> list[Arcs] | None:
    """The product with a term that has arcs at some of the layers, or `None` if it is too large.

    A state is a pair of states, so only the layers from the term's first to its last change.
    """
    first, last, result = min(term), max(term), list(whole)
    most_arcs -= sum(len(arcs.label) for arcs in (*whole[:first], *whole[last + 1 :]))
    ours, theirs = np.arange(whole[first].n_sources), np.zeros(whole[first].n_sources, np.int64)
    width, widths, is_cut = 1, [term[i].n_sources for i in sorted(term, reverse=True)[:-1]], False
    for i in range(first, last + 1):
        own, other, k = whole[i], term.get(i) or no_limits(counts[i], width), counts[i]
        source, arcs = _leaving(own.source, own.n_sources, ours)
        wanted = theirs[source] * k + own.label[arcs]
        if len(arcs) > most_arcs:
            return None
        pairs, matches = _leaving(other.source * k + other.label, width * k, wanted)
        spend(2 * LAYER_WORK + ARC_WORK * (len(arcs) + len(pairs)))
        most_arcs, is_cut = most_arcs - len(pairs), is_cut or len(pairs) != len(arcs)
        source, arcs, n_sources = source[pairs], arcs[pairs], len(ours)
        target, scores = own.target[arcs], own.scores[arcs] + other.scores[matches]
        if i < last:
            width = widths.pop() if i in term else width
            states, target = _numbered(target * width + other.target[matches])
            ours, theirs = np.divmod(states, width)
        result[i] = Arcs(source, own.label[arcs], target, scores, n_sources)
    return _trimmed(result, first, last) if is_cut else result


def _leaving(keys: Ints, n_keys: int, wanted: Ints) -> tuple[Ints, Ints]:
    """Each pair of a place in `wanted` and a place in the ascending `keys` that agree."""
    counts = np.bincount(keys, minlength=n_keys)
    sizes = counts[wanted]
    return np.arange(len(wanted)).repeat(sizes), ranges(starts_of(counts)[wanted], sizes)


def _numbered(keys: Ints) -> tuple[Ints, Ints]:
    """The distinct keys, and each key's place among them. Flags are quicker than a sort."""
    if keys.max(initial=0) > 64 * len(keys):
        return np.unique(keys, return_inverse=True)
    is_used = np.bincount(keys) > 0
    return np.flatnonzero(is_used), (is_used.cumsum() - 1)[keys]


def _trimmed(layers: list[Arcs], first: int, last: int) -> list[Arcs]:
    """Without the states after layer `first`, up to layer `last`, that lead nowhere."""
    for i in range(last, first, -1):
        own, before = layers[i], layers[i - 1]
        is_live = np.bincount(own.source, minlength=own.n_sources) > 0
        number, kept = is_live.cumsum() - 1, is_live[before.target]
        layers[i] = own._replace(source=number[own.source], n_sources=int(is_live.sum()))
        arcs = before.source[kept], before.label[kept], number[before.target[kept]]
        layers[i - 1] = Arcs(*arcs, before.scores[kept], before.n_sources)
    return layers
