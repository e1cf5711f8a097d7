"""The rows and columns for a layout's edges.

An edge with scores gets the local polytope: a column for each pair. One that only forbids needs no
columns. If each label at one end allows a single one at the other, it is a set of equations, and
otherwise it is covered by cliques of conflicts, which bound far better than their pairs do.
"""

import numpy as np

from maxsum.core.arrays import ranges
from maxsum.core.layout import Layout, slot_labels, unshared
from maxsum.inference.csp.conflicts import MOST_LABELS, cover_by_cliques
from maxsum.inference.milp.program import Program

_CLIQUE_LABELS_PER_CONFLICT = 8


def pairwise_program(normalised: Layout) -> Program:
    layout = unshared(normalised)
    program, m = Program(layout), len(layout.table)
    if not m:
        return program
    sizes, labels = np.diff(layout.slot_start), slot_labels(layout)
    edge = np.arange(m).repeat(np.diff(layout.table_start))
    a, b = np.divmod(np.arange(len(edge)) - layout.table_start[edge], sizes[2 * edge + 1])
    slots = np.array([layout.slot_start[2 * edge] + a, layout.slot_start[2 * edge + 1] + b])
    is_live = (layout.unary[labels[slots]] > -np.inf).all(axis=0)
    is_allowed = is_live & (layout.pool > -np.inf)
    n_conflicts = int((is_live & ~is_allowed).sum())
    edge, slots, scores = edge[is_allowed], slots[:, is_allowed], layout.pool[is_allowed]

    has_columns = np.bincount(edge, scores < 0, m) > 0
    partners = np.bincount(slots.ravel(), minlength=len(labels))
    is_function = np.maximum.reduceat(partners, layout.slot_start[:-1]).reshape(m, 2) <= 1
    is_function[:, 1] &= ~is_function[:, 0]
    is_function[has_columns] = False
    needs_cliques, cliques = ~has_columns & ~is_function.any(axis=1), None
    if n_conflicts and len(layout.unary) <= MOST_LABELS:
        room = _CLIQUE_LABELS_PER_CONFLICT * n_conflicts + len(layout.unary)
        cliques = cover_by_cliques(layout, needs_cliques, room)
    if cliques is None:
        has_columns |= needs_cliques
    else:
        start, members = cliques
        program.cliques = (rows := program.add_rows(len(start) - 1, 0, 1)), start, members
        program.add_entries(rows.repeat(np.diff(start)), members, 1)

    # A label is the sum of its pairs. Where one end is a function, its labels stand for them.
    arcs = np.flatnonzero(has_columns[:, None] | is_function[:, ::-1])
    own, row = ranges(layout.slot_start[arcs], sizes[arcs]), program.slot_rows
    row[own] = program.add_rows(len(own), 0, 0)
    program.add_entries(row[own], labels[own], -1)
    has_column = has_columns[edge]
    program.add_entries(row[slots[:, has_column]], program.add_columns(scores[has_column]), 1)
    for side in 0, 1:
        pairs = slots[:, is_function[edge, side]]
        program.add_entries(row[pairs[1 - side]], labels[pairs[side]], 1)
    return program
