"""Marginals for a search, which asks about the same samples at many temperatures."""

from functools import cached_property

import numpy as np

from maxsum.core.arrays import Flags, Floats, Ints
from maxsum.core.errors import InputError, NoLabellingError, in_sample, located
from maxsum.core.factors.assignment import Distinct
from maxsum.inference.runtime.budget import Budget
from maxsum.inference.summing import Summing
from maxsum.inference.sums.run import Aim
from maxsum.learning.decoding.assignments import assignment_marginals
from maxsum.learning.decoding.elimination import SampleShape, affordable_plan
from maxsum.learning.decoding.marginals import marginals
from maxsum.learning.decoding.query import Query
from maxsum.learning.decoding.questions import node_marginals

_EXACT_WORK = 3e6
# The errors of single nodes average out in a loss over many, so sampling can stop early.
_ERROR, _SWEEPS = 0.15, 40
# A large sample has more nodes for them to average out over.
_FEWEST_SWEEPS, _MOST_WORK = 20, 4e8
# Of one sweep of the sampler, for each label of each node and edge.
_WORK_PER_LABEL = 20
# For a sample however small, and for one whose constraints must first be made into tables.
_LEAST_WORK, _LEAST_UNDER_CONSTRAINTS, _WORK_PER_FACTOR_NODE = 1e7, 1e8, 1e5
# Propagation is too sure of a smaller assignment, which is also quick to sum exactly.
_FEWEST_PROPAGATED = 8


class RoughMarginals:
    """As `node_marginals`, with far less work for a sample that cannot be summed exactly."""

    def __init__(self, query: Query) -> None:
        self._query = query

    def __call__(self, w: Floats, temperature: float) -> Floats:
        query, batch = self._query, self._query.batch
        if self._are_narrow:
            return node_marginals(query, w, temperature)[0]
        is_easy = self._are_easy
        rows = marginals(batch, w, temperature, query.n_threads, np.flatnonzero(is_easy))
        for factor, samples in self._assignments:
            nodes = batch.node_start[samples, None] + factor.nodes
            rows[nodes] = assignment_marginals(rows[nodes], factor.is_limited)
        for i in np.flatnonzero(~is_easy).tolist():
            rows[batch.node_start[i] : batch.node_start[i + 1]] = self._summed(i, w, temperature)
        return query.by_class(rows, np.add)

    @property
    def sampling_work(self) -> float:
        """The most that one call spends on samples that it cannot sum exactly."""
        hard = [] if self._are_narrow else np.flatnonzero(~self._are_easy).tolist()
        return sum(map(self._work_for, hard))

    @cached_property
    def _assignments(self) -> list[tuple[Distinct, Ints]]:
        """Each large, hard `AllDifferent` that is all that ties some samples' nodes, with those."""
        constraints, found = self._query.constraints, []
        is_bare = np.diff(self._query.batch.edge_start) == 0
        for number, own in enumerate(constraints.sets):
            factor = own[0].factor if len(own) == 1 else None
            if not isinstance(factor, Distinct) or factor.penalty < np.inf:
                continue
            if len(factor.nodes) >= _FEWEST_PROPAGATED:
                found.append((factor, np.flatnonzero(is_bare & (constraints.set_of == number))))
        return [(factor, samples) for factor, samples in found if len(samples)]

    @cached_property
    def _are_easy(self) -> Flags:
        is_easy = self._query.free_forests()
        for _, samples in self._assignments:
            is_easy[samples] = True
        return is_easy

    def _work_for(self, i: int) -> float:
        graph, k = self._query.graphs[i], self._query.batch.k
        least = _LEAST_UNDER_CONSTRAINTS if self._query.constraints else _LEAST_WORK
        least += _WORK_PER_FACTOR_NODE * sum(
            len(own.nodes) for own in self._query.constraints.factors(i, self._query.penalties)
        )
        sweep = _WORK_PER_LABEL * k * (graph.n_nodes + graph.n_edges)
        return max(min(_SWEEPS * sweep, _MOST_WORK), _FEWEST_SWEEPS * sweep, least)

    @cached_property
    def _are_narrow(self) -> bool:
        query = self._query
        cyclic = {query.batch.graph[i]: i for i in np.flatnonzero(~query.free_forests())}
        graphs = (query.graphs[i]._simple._adjacency for i in cyclic.values())
        shapes = (SampleShape(g, query.batch.k * np.arange(len(g.order) + 1)) for g in graphs)
        work = min(query.exact_work, _EXACT_WORK)
        return not query.constrained() and all(affordable_plan(own, work) for own in shapes)

    def _summed(self, i: int, w: Floats, temperature: float) -> Floats:
        aim, budget = Aim(error=_ERROR, exact_work=_EXACT_WORK), Budget(None, self._work_for(i))
        summing = Summing(self._query.problem(i, w), budget, aim, temperature)
        in_sample(i, summing.run)
        if budget.is_halted:
            raise located(i, "its constraints are too large to calibrate under", InputError)
        if summing.is_infeasible:
            raise located(i, "no allowed labelling exists", NoLabellingError)
        return summing.found().nodes.reshape(-1, self._query.batch.k)
