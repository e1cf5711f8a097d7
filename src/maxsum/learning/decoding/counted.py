"""The best labellings of forests under constraints, for the samples that need no search.

Most break no constraint in any case, and most of the rest break one limit of one count.
"""

import numpy as np

from maxsum.core.arrays import Flags, Floats, Ints, split_at, starts_of
from maxsum.core.factors.base import Factor
from maxsum.core.factors.linear import Sum
from maxsum.core.kernels.jit import kernel
from maxsum.inference.elimination.counted_tree import Counter, maximise_counted, new_counter
from maxsum.learning.batch.batch import Batch, Scores, layout_of, new_scores, samples_per_call
from maxsum.learning.batch.constraints import SampleConstraints
from maxsum.learning.decoding.forests import ForestSolver, is_forest, new_forest_solver, with_tables
from maxsum.learning.decoding.loop import score_sample
from maxsum.learning.decoding.oracle import costs_nothing, parts_of


def settle_forests(
    batch: Batch, w: Floats, constraints: SampleConstraints, penalties: list[float], labels: Ints
) -> Flags:
    """Change `labels`, the best ones without constraints, and say which samples are then solved."""
    is_done = is_forest(batch)
    if not constraints or not len(forests := np.flatnonzero(is_done)):
        return is_done
    set_of, sizes = constraints.set_of[forests], np.diff(batch.node_start)
    by_set = split_at(forests[np.argsort(set_of, kind="stable")], starts_of(np.bincount(set_of)))
    room, step = (new_scores(batch), new_forest_solver(batch)), samples_per_call(batch)
    for samples in filter(len, by_set):
        parts = [
            part for own in constraints.factors(samples[0], penalties) for part in parts_of(own)
        ]
        is_broken = _broken(parts, labels, batch.node_start[samples])
        is_done[samples] = ~is_broken.any(axis=0)
        for i in np.flatnonzero(is_broken.any(axis=1)).tolist():
            own, part = samples[is_broken.argmax(axis=0) == i], parts[i]
            if not len(own := own[~is_done[own]]) or not isinstance(part, Sum):
                continue
            label_start = batch.k * np.arange(sizes[own].max() + 1)
            if (counter := new_counter(part, label_start, batch.k)) is not None:
                count = max(step // len(counter.final), 1)
                for some in np.split(own, range(count, len(own), count)):
                    _label_samples(batch, some, w, *room, counter, labels, is_done)
                others = _broken(parts[:i] + parts[i + 1 :], labels, batch.node_start[own])
                is_done[own] &= ~others.any(axis=0)
    return is_done


def _broken(factors: list[Factor], labels: Ints, firsts: Ints) -> Flags:
    """(factors, samples): whether it costs anything. `firsts` are the samples' first nodes."""
    found = np.empty((len(factors), len(firsts)), bool)
    for row, own in zip(found, factors, strict=True):
        if isinstance(own, Sum):
            chosen = own.starts[:-1] + labels[firsts[:, None] + own.nodes]
            row[:] = own.distance(own.terms[chosen].sum(axis=1)) > 0
        else:
            row[:] = [not costs_nothing((own,), labels[first:]) for first in firsts.tolist()]
    return found


@kernel
def _label_samples(
    batch: Batch,
    samples: Ints,
    w: Floats,
    scores: Scores,
    solver: ForestSolver,
    counter: Counter,
    labels: Ints,
    is_allowed: Flags,
) -> None:
    for place, i in enumerate(samples):
        score_sample(batch, i, samples[place - 1] if place else -1, w, scores)
        layout = with_tables(batch.pairs, layout_of(batch, i, scores), solver)
        own = labels[batch.node_start[i] : batch.node_start[i + 1]]
        is_allowed[i] = maximise_counted(layout, counter, own)
