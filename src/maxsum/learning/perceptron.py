"""The structured perceptron: where the oracle finds a rival ŷ, add Ψ(x, y) − Ψ(x, ŷ) to w.

A tie is not a win. Every wrong label therefore gets a tiny bonus before the oracle is asked, so
that it returns the true labelling only if that beats all others. Since only node scores change,
a forest stays a forest and supermodular tables stay supermodular.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from maxsum.core.arrays import Floats, Ints
from maxsum.core.graph import Graph
from maxsum.core.jit import inline, kernel
from maxsum.core.layout import Layout
from maxsum.core.vectors import dot
from maxsum.learning.batch import Rows, problem_of, samples_per_call, score_nodes, score_tables
from maxsum.learning.examples import Examples, add_mistake_cost, example
from maxsum.learning.forests import ForestSolver, is_forest, maximise, new_forest_solver
from maxsum.learning.gradient import add_labelling, drain, gather_nodes, gather_tables
from maxsum.learning.learner import Learner, Record
from maxsum.learning.oracle import solve_sample
from maxsum.learning.supermodular import NO_CONSTRAINTS, restore, supermodular_constraints

# As a share of the scores' norm: far above the tolerance of "optimal", and far below a margin.
_BONUS = 1e-7


class _State(NamedTuple):
    w: Floats
    lag: Floats  # the average of the iterates is w − lag / visits
    visits: Floats  # (1,)
    constraints: Rows


class Perceptron(Learner):
    default_epochs = 100
    advice = (
        "The examples may not be separable, or the oracle could not prove its answers. "
        'Raise max_epochs, put the features on one scale, or use learner="margin" for noisy data.'
    )

    def __init__(
        self,
        examples: Examples,
        graphs: list[Graph],
        rng: np.random.Generator,
        *,
        average: bool,
        supermodular: bool,
        work_limit: float | None,
    ) -> None:
        batch = examples.batch
        self._examples, self._graphs, self._rng = examples, graphs, rng
        self._average, self._work_limit = average, work_limit
        constraints = supermodular_constraints(batch) if supermodular else NO_CONSTRAINTS
        w, lag = np.zeros((2, batch.group_start[-1]))
        self._state = _State(w, lag, np.zeros(1), constraints)
        self._solver, self._is_forest = new_forest_solver(batch), is_forest(batch)

    def weights(self) -> Floats:
        w, lag, visits, constraints = self._state
        w = w - lag / max(visits[0], 1) if self._average else w.copy()
        restore(constraints, w, 0.0, w)
        return w

    def epochs(self) -> Iterator[Record]:
        while True:
            mistakes, doubts = self._epoch(self._state, learn=True)
            if not mistakes and doubts:
                self.ending = "stalled"
            elif not mistakes:
                if self._average and self._epoch(
                    self._state._replace(w=self.weights()), learn=False
                ) != (0, 0):
                    # More epochs would only draw the average towards w, so skip ahead.
                    self._state.visits[0] *= 4
                else:
                    self.ending = "converged"
            yield {"mistakes": mistakes}

    def _epoch(self, state: _State, learn: bool) -> tuple[int, int]:
        """Counts the examples that have a rival, and those for which that is left open."""
        order = self._rng.permutation(len(self._graphs))
        step = samples_per_call(self._examples.batch) if self._is_forest.all() else 1
        mistakes = doubts = 0
        for first in range(0, len(order), step):
            samples = order[first : first + step]
            is_proved = self._is_forest[samples[0]] or self._ask_oracle(samples[0], state.w)
            found = _visit(self._examples, samples, self._solver, state, learn)
            mistakes, doubts = mistakes + found, doubts + (not found and not is_proved)
        return mistakes, doubts

    def _ask_oracle(self, i: int, w: Floats) -> bool:
        """Leave the rival of a sample with cycles in the solver, and say if it is proved best."""
        batch = self._examples.batch
        problem = problem_of(batch, i, self._graphs[i], w)
        truth = self._examples.labels[batch.node_start[i] : batch.node_start[i + 1]]
        _add_bonus(problem._layout, truth)
        result = solve_sample(problem, self._work_limit)
        rival = result.labels if result.score >= problem.score(truth) else None
        self._solver.labels[: len(truth)] = truth if rival is None else rival
        return result.status == "optimal"


@kernel
def _add_bonus(layout: Layout, truth: Ints) -> None:
    unary, pool = layout.unary, layout.pool
    squares = dot(unary, 0, unary, 0, len(unary)) + dot(pool, 0, pool, 0, len(pool))
    add_mistake_cost(
        layout,
        truth,
        _BONUS * np.sqrt(squares * (len(truth) + len(layout.table))) if squares else 1.0,
    )


@inline
def _differ(first: Ints, second: Ints) -> bool:
    for v in range(len(first)):  # noqa: SIM110
        if first[v] != second[v]:
            return True
    return False


@kernel
def _visit(
    examples: Examples, samples: Ints, solver: ForestSolver, state: _State, learn: bool
) -> int:
    """Returns the number of mistakes. A sample with cycles must have its rival in `solver`."""
    batch, gradient, mistakes = examples.batch, examples.gradient, 0
    for i in samples:
        layout, truth = example(examples, i)
        if layout.graph.is_forest:
            score_nodes(batch, i, state.w, examples.scores)
            score_tables(batch, i, state.w, examples.scores)
            _add_bonus(layout, truth)
            maximise(layout, solver)
        if _differ(truth, solver.labels):
            mistakes += 1
            if learn:
                add_labelling(layout, truth, 1.0, gradient)
                add_labelling(layout, solver.labels, -1.0, gradient)
                gather_nodes(batch, i, gradient)
                gather_tables(batch, i, gradient)
                drain(batch, gradient, 1.0, state.w, state.visits[0], state.lag)
                restore(state.constraints, state.w, state.visits[0], state.lag)
        state.visits[0] += learn
    return mistakes
