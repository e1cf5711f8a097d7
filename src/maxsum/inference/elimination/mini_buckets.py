"""Mini-bucket elimination with moment matching (Dechter and Rish, 2003; Ihler et al., 2012).

A bucket whose table would be too large is split, and each part is maximised over the node by
itself. That can only raise the scores, so each table bounds the subproblem that it stands for.
"""

import math
from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from maxsum.core.arrays import Floats, Ints
from maxsum.core.kernels.jit import inline, kernel
from maxsum.core.kernels.lanes import LANES, load, maximum, store
from maxsum.core.kernels.vectors import fill, highest
from maxsum.core.layout import Layout
from maxsum.inference.runtime.budget import Budget

_BLOCK = 512
_PART_WORK = 60_000


class Term(NamedTuple):
    """A table in an array of all of them. The last node of its scope changes fastest."""

    scope: tuple[int, ...]
    start: int


class Part(NamedTuple):
    """Some terms of a node's bucket, and the table that is left of them without the node."""

    terms: list[Term]
    message: Term


class MiniBuckets:
    """Tables have at most `most` entries, unless one term is larger. The layout is unshared.

    Attributes:
        own: For each node, the edges to later nodes.
        parts: For each node, its mini-buckets. The first holds the node's scores.
    """

    def __init__(self, layout: Layout, order: Ints, most: float) -> None:
        self._layout, self.order = layout, order.tolist()
        self.counts: list[int] = np.diff(layout.label_start).tolist()
        position = np.argsort(order).tolist()
        self.own: list[list[Term]] = [[] for _ in order]
        for ends, start in zip(
            layout.graph.ends.reshape(-1, 2).tolist(), layout.table_start.tolist(), strict=False
        ):
            self.own[min(ends, key=position.__getitem__)].append(Term(tuple(ends), start))
        buckets = [terms.copy() for terms in self.own]
        self.parts: list[list[Part]] = [[] for _ in order]
        self.n_entries, self.work = len(layout.pool), 0.0
        for v in self.order:
            groups = self._split(v, buckets[v], most)
            for nodes, terms in groups:
                scope = tuple(sorted(nodes - {v}, key=position.__getitem__, reverse=True))
                self.parts[v].append(Part(terms, Term(scope, self.n_entries)))
                self.n_entries += (size := self._size(scope))
                self.work += (
                    _PART_WORK + size * self.counts[v] * (len(terms) + 2) * min(len(groups), 2) / 2
                )
                if scope:
                    buckets[scope[-1]].append(self.parts[v][-1].message)

    def _size(self, nodes: "set[int] | tuple[int, ...]") -> int:
        return math.prod(map(self.counts.__getitem__, nodes))

    def _split(self, v: int, terms: list[Term], most: float) -> list[tuple[set[int], list[Term]]]:
        """The largest term goes first, each to the part that it enlarges least."""
        groups: list[tuple[set[int], list[Term]]] = []
        for term in sorted(terms, key=lambda term: -self._size(term.scope)):
            best, least = None, math.inf
            for group in groups:
                growth = self._size(set(term.scope) - group[0])
                fits = growth == 1 or growth * self._size(group[0]) <= most * self.counts[v]
                if fits and growth < least:
                    best, least = group, growth
            if best is None:
                groups.append(best := (set(), []))
            best[0].update(term.scope)
            best[1].append(term)
        return groups or [({v}, [])]

    def steps_of(self, term: Term) -> dict[int, int]:
        steps, step = {}, 1
        for v in reversed(term.scope):
            steps[v], step = step, step * self.counts[v]
        return steps

    def fill(self, budget: Budget) -> Generator[None, None, Floats | None]:
        """Returns the array of all tables, or `None` at a limit."""
        layout, tables = self._layout, np.empty(self.n_entries)
        tables[: len(layout.pool)] = layout.pool
        for v in self.order:
            if budget.stop_reason:
                return None
            unary = layout.unary[layout.label_start[v] : layout.label_start[v + 1]]
            jobs = [self._job(v, part) for part in self.parts[v]]
            shifts = unary[None].copy()
            if len(jobs) > 1:
                # Each part is moved to the same maximum for each label.
                peaks = np.full((len(jobs), len(unary)), -np.inf)
                for job, own in zip(jobs, peaks, strict=True):
                    budget.spent += _maximise(tables, job, np.zeros(len(unary)), own)
                mean = (peaks.sum(axis=0) + unary) / len(jobs)
                shifts = mean - np.where(peaks > -np.inf, peaks, 0.0)
            for job, shift in zip(jobs, shifts, strict=True):
                budget.spent += _maximise(tables, job, shift, shift[:0]) + _PART_WORK
            yield
        return tables

    def _job(self, v: int, part: Part) -> "_Job":
        nodes = [v, *part.message.scope]
        rows = [[steps.get(u, 0) for u in nodes] for steps in map(self.steps_of, part.terms)]
        return _Job(
            counts=np.array([self.counts[u] for u in nodes]),
            steps=np.array(rows, np.int64).reshape(-1, len(nodes)),
            starts=np.array([*(term.start for term in part.terms), part.message.start]),
            places=np.empty((len(rows), _BLOCK), np.int32),
            firsts=np.empty(len(rows), np.int64),
            sums=np.empty(_BLOCK),
        )


class _Job(NamedTuple):
    counts: Ints  # of the node, and then of the message's scope
    steps: Ints  # for each term, from one label of each of those nodes to the next
    starts: Ints  # of the terms, and then of the message
    places: Ints  # for each term, where it has the entries of a block
    firsts: Ints  # and where that block starts
    sums: Floats


@inline
def _map_blocks(job: _Job) -> tuple[int, int]:
    """The last few nodes vary within a block. Returns the first of them, and the block's size."""
    split, block = len(job.counts), 1
    for t in range(len(job.firsts)):
        job.places[t, 0] = 0
    while split > 1 and block * job.counts[split - 1] <= _BLOCK:
        split -= 1
        for t in range(len(job.firsts)):
            for entry in range(block, block * job.counts[split]):
                job.places[t, entry] = job.places[t, entry - block] + job.steps[t, split]
        block *= job.counts[split]
    return split, block


@kernel
def _maximise(tables: Floats, job: _Job, shift: Floats, peaks: Floats) -> int:
    """Write the message, or if `peaks` has room, each label's maximum. Returns the work done."""
    (split, block), n_blocks, sums = _map_blocks(job), 1, job.sums
    for count in job.counts[1:split]:
        n_blocks *= count
    for number in range(n_blocks):
        rest, out = number, tables[job.starts[-1] + number * block :]
        for t in range(len(job.firsts)):
            job.firsts[t] = job.starts[t]
        for i in range(split - 1, 0, -1):
            rest, label = divmod(rest, job.counts[i])
            for t in range(len(job.firsts)):
                job.firsts[t] += label * job.steps[t, i]
        for a in range(job.counts[0]):
            fill(sums, 0, block, shift[a])
            for t in range(len(job.firsts)):
                source, places = tables[job.firsts[t] + a * job.steps[t, 0] :], job.places[t]
                for i in range(block):
                    sums[i] += source[places[i]]
            if len(peaks):
                peaks[a] = max(peaks[a], highest(sums, 0, block))
                continue
            for i in range(0, block, LANES):
                best = load(out, i, block - i if a else 0, -np.inf)
                store(out, i, block - i, maximum(load(sums, i, block - i, 0.0), best))
    return int(n_blocks * job.counts[0] * (20 + block * (len(job.firsts) + 1)))
