"""Refuting hard factors by their linear relaxation, which also says which of them are to blame.

HiGHS only suggests multipliers p for the rows low ≤ A x ≤ high. Every solution has
p · A x ≥ p · limits, so there is none if no x within its bounds reaches that (Farkas's lemma).
The factors whose rows have no multiplier play no part in the proof.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from maxsum.core.arrays import EPSILON, Flags, Floats, Ints, ranges, starts_of
from maxsum.core.factors.base import Factor
from maxsum.core.factors.linear import Sum
from maxsum.core.layout import Layout
from maxsum.core.system.metering import paced
from maxsum.inference.lp.factors import add_factors
from maxsum.inference.lp.highs import Simplex
from maxsum.inference.lp.matrix import Matrix
from maxsum.inference.lp.polytope import compact_polytope
from maxsum.inference.lp.program import Program
from maxsum.inference.runtime.budget import Budget

_OPTIONS = {"presolve": "off", "solver": "simplex"}
_STEP_WORK = 2e7


class FeasibilityLP:
    """One LP serves for any subset of its factors: the others' rows lose their limits."""

    def __init__(self, layout: Layout, factors: Sequence[Factor], budget: Budget) -> None:
        program, self._budget = compact_polytope(layout), budget
        self._first = program.n_rows  # the rows before it are those of the nodes and edges
        self._owners = _add_alike_at_once(factors, layout, program)
        self._matrix = matrix = program.matrix(0.0)
        self._simplex, self._size = Simplex(matrix, _OPTIONS), len(matrix.rows) + len(matrix.costs)
        budget.spent += 1e6 + 300 * self._size

    def core(self, is_kept: Flags, work: float) -> Ints | None:
        """The numbers of some kept factors that cannot hold together, if this work shows any."""
        simplex, budget, matrix = self._simplex, self._budget, self._matrix
        is_held = np.append(np.ones(self._first, bool), is_kept[self._owners])
        low, high = np.where(is_held, matrix.low, -np.inf), np.where(is_held, matrix.high, np.inf)
        simplex.limit_rows(low, high)
        until, each = budget.spent + work, 3000 + 1.0 * self._size
        while budget.spent < until and not budget.stop_reason:
            budget.spent += 3e5 + each * (50 + simplex.iterate(int(_STEP_WORK / each) + 50))
            if simplex.status != "kIterationLimit":
                break
        if simplex.status != "kInfeasible" or (ray := simplex.ray()) is None:
            return None
        ray[np.isinf(np.where(ray > 0, low, high))] = 0.0
        ray[np.abs(ray) < 1e-9 * np.abs(ray).max()] = 0.0
        return np.unique(self._owners[ray[self._first :] != 0]) if _refutes(matrix, ray) else None


def _add_alike_at_once(factors: Sequence[Factor], layout: Layout, program: Program) -> Ints:
    """As `add_factors`. Writing an automaton out takes far longer than copying its rows."""
    sums = np.flatnonzero([isinstance(own, Sum) for own in factors])
    owners = [sums[add_factors([factors[i] for i in sums.tolist()], program)]] if len(sums) else []
    groups = defaultdict(list)
    for i, factor in paced(enumerate(factors), 5e3):
        if not isinstance(factor, Sum):
            fields = (getattr(factor, name) for name in factor.__match_args__ if name != "nodes")
            key = (x.tobytes() if isinstance(x, np.ndarray) else x for x in fields)
            groups[type(factor), *key].append(i)
    for numbers in groups.values():
        # In a programme of one factor alone, the first n rows and k columns are its nodes'.
        counts, size = factors[numbers[0]].counts, len(numbers)
        n, k = len(counts), counts.sum()
        alone = layout._replace(label_start=starts_of(counts), unary=np.zeros(k))
        model = Program(alone._replace(slot_start=starts_of([])))
        add_factors([replace(factors[numbers[0]], nodes=np.arange(n))], model)
        own, nodes = model.matrix(0.0), np.concatenate([factors[i].nodes for i in numbers])
        labels = ranges(program.label_start[nodes], np.tile(counts, size))
        most = np.tile(own.most[k:], size)
        added = program.add_columns(np.zeros(len(most)), most)
        columns = np.hstack([labels.reshape(size, k), added.reshape(size, -1)])
        low, high = np.tile(own.low[n:], size), np.tile(own.high[n:], size)
        rows, is_own = program.add_rows(len(low), low, high).reshape(size, -1), own.rows >= n
        places = rows[:, own.rows[is_own] - n], columns[:, own.columns[is_own]]
        program.add_entries(*places, own.values[is_own])
        owners.append(np.repeat(numbers, rows.shape[1]))
    return np.concatenate(owners)


def _refutes(matrix: Matrix, ray: Floats) -> bool:
    limits = np.where(ray > 0, matrix.low, np.where(ray < 0, matrix.high, 0.0))
    columns, products = matrix.columns, matrix.values * ray[matrix.rows]
    reach = np.bincount(columns, products, len(matrix.most)).clip(min=0) @ matrix.most
    size = np.abs(products) @ matrix.most[columns] + np.abs(ray) @ np.abs(limits)
    n_additions = len(products) + len(ray) + len(matrix.most)
    return bool(reach + n_additions * EPSILON * size < ray @ limits)
