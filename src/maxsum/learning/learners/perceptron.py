"""The structured perceptron: where the oracle finds a rival ŷ, add Ψ(x, y) − Ψ(x, ŷ) to w.

A tie is not a win. Every wrong label therefore gets a tiny bonus before the oracle is asked, so
that it returns the true labelling only if that beats all others. Since only node scores change,
a forest stays a forest and supermodular tables stay supermodular.
"""

from collections.abc import Iterator
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from maxsum.core.arrays import Floats, Ints
from maxsum.core.kernels.jit import inline, kernel
from maxsum.core.kernels.lanes import LANES, if_greater, load, splat, total
from maxsum.core.problem import with_factors
from maxsum.core.system.seeds import make_rng
from maxsum.learning.batch.batch import (
    SparseRows,
    graph_of,
    problem_with,
    samples_per_call,
    score_nodes,
    score_tables,
)
from maxsum.learning.batch.examples import Examples, add_mistake_cost, example, truth_of
from maxsum.learning.batch.gradient import add_labelling, drain, gather_nodes, gather_tables
from maxsum.learning.batch.shard_group import per_shard
from maxsum.learning.decoding.forests import ForestSolver, is_forest, maximise, new_forest_solver
from maxsum.learning.decoding.oracle import solve_sample
from maxsum.learning.learners.base import (
    Learner,
    PartialFitState,
    Record,
    Setup,
    State,
)
from maxsum.learning.optim.adagrad import AdaGrad
from maxsum.learning.optim.mixing import mixed, own_generators
from maxsum.learning.optim.supermodular import make_supermodular

# As a share of the scores' norm: far above the tolerance of "optimal", and far below a margin.
_BONUS = 1e-7


class _PerceptronState(NamedTuple):
    w: Floats
    lag: Floats  # the average of the iterates is w − lag / visits
    visits: Floats  # (1,)
    constraints: SparseRows


class Perceptron(Learner):
    has_partial_fit, default_epochs = True, 100
    advice = (
        "The examples may not be separable, or the oracle could not prove its answers. "
        'Raise max_epochs, put the features on one scale, or use learner="margin" for noisy data.'
    )

    def __init__(self, setup: Setup) -> None:
        settings, self._constraints = setup.settings, setup.constraints()
        self._shards = setup.shards.convert(_PerceptronPass, self._constraints, settings.work_limit)
        self._rngs = own_generators(make_rng(settings.random_state), len(self._shards))
        self._iterates, self._average, self._n_seen = setup.start, settings.average, setup.n_seen

    def weights(self) -> Floats:
        w, lag, _, visits = self._iterates
        w = w - lag / max(visits[0], 1) if self._average else w.copy()
        make_supermodular(self._constraints, w, 0.0, w)
        return w

    def state(self) -> State:
        return self._iterates._asdict() | {f"rng{p}": rng for p, rng in enumerate(self._rngs)}

    def partial_fit_state(self) -> PartialFitState:
        return PartialFitState("perceptron", self._iterates, self._n_seen, None)

    def epochs(self, history: list[Record]) -> Iterator[Record]:
        while True:
            self._iterates, mistakes, doubts = self._epoch(self._iterates, learn=True)
            if not mistakes and doubts:
                self.ending = "stalled"
            elif not mistakes:
                returned = self._iterates._replace(w=self.weights())
                if self._average and any(self._epoch(returned, learn=False)[1:]):
                    # More epochs would only draw the average towards w, so skip ahead.
                    self._iterates.time[0] *= 4
                else:
                    self.ending = "converged"
            yield {"mistakes": mistakes}

    def _epoch(self, start: AdaGrad, learn: bool) -> tuple[AdaGrad, int, int]:
        parts = self._shards.each(_PerceptronPass.epoch, start, per_shard(self._rngs), learn)
        states, rngs, mistakes, doubts = map(list, zip(*parts, strict=True))
        self._rngs = rngs
        return mixed(states, recency=1), sum(mistakes), sum(doubts)


class _PerceptronPass:
    """The perceptron's passes over one shard."""

    def __init__(
        self, examples: Examples, constraints: SparseRows, work_limit: float | None
    ) -> None:
        self._examples, self._constraints, self._work_limit = examples, constraints, work_limit
        self._solver, self._is_forest = new_forest_solver(examples.batch), is_forest(examples.batch)
        if constraints_of := examples.constraints:
            is_free = np.array([not own for own in constraints_of.sets])
            self._is_forest = self._is_forest & is_free[constraints_of.set_of]
        self._graph_of = lru_cache(maxsize=1)(partial(graph_of, examples.batch))

    def epoch(
        self, adagrad: AdaGrad, rng: np.random.Generator, learn: bool
    ) -> tuple[AdaGrad, np.random.Generator, int, int]:
        """Also counts the examples that have a rival, and those for which that is left open."""
        state = _PerceptronState(adagrad.w, adagrad.lag, adagrad.time, self._constraints)
        order = rng.permutation(len(self._is_forest))
        step = samples_per_call(self._examples.batch) if self._is_forest.all() else 1
        mistakes = doubts = 0
        for first in range(0, len(order), step):
            samples = order[first : first + step]
            is_plain = bool(self._is_forest[samples[0]])
            is_proved = is_plain or self._ask_oracle(samples[0], state.w)
            found = _visit(self._examples, samples, self._solver, state, learn, is_plain)
            mistakes, doubts = mistakes + found, doubts + (not found and not is_proved)
        return adagrad, rng, mistakes, doubts

    def _ask_oracle(self, i: int, w: Floats) -> bool:
        """Leave the rival of a sample with cycles in the solver, and say if it is proved best."""
        batch, scores = self._examples.batch, self._examples.scores
        n_labels, pool_size = _score_with_bonus(self._examples, i, w)
        unary, pool = scores.unary[:n_labels], scores.pool[:pool_size]
        problem = problem_with(batch, i, self._graph_of(batch.graph[i]), unary, pool)
        problem = with_factors(problem, self._examples.constraints.factors(i))
        truth = truth_of(self._examples, i)
        result = solve_sample(problem, self._work_limit)
        rival = result.labels if result.score >= problem.score(truth) else None
        self._solver.labels[: len(truth)] = truth if rival is None else rival
        return result.status == "optimal"


@kernel
def _score_with_bonus(examples: Examples, i: int, w: Floats) -> tuple[int, int]:
    """Fill the examples' buffers for sample i. Returns how much of `unary` and `pool` it takes."""
    batch, layout, truth = examples.batch, example(examples, i), truth_of(examples, i)
    score_nodes(batch, i, w, layout.unary)
    score_tables(batch, i, w, layout.pool)
    squares = _finite_squares(layout.unary) + _finite_squares(layout.pool) * batch.pairs.span**2
    bonus = _BONUS * np.sqrt(squares * (len(truth) + len(layout.table))) if squares else 1.0
    add_mistake_cost(layout, truth, examples.costs, bonus)
    return len(layout.unary), len(layout.pool)


@inline
def _finite_squares(scores: Floats) -> float:
    squares = splat(0.0)
    for i in range(0, len(scores), LANES):
        some = load(scores, i, len(scores) - i, 0.0)
        squares += if_greater(some, -np.inf, some * some, 0.0)
    return total(squares)


@inline
def _differ(first: Ints, second: Ints) -> bool:
    for v in range(len(first)):  # noqa: SIM110
        if first[v] != second[v]:
            return True
    return False


@kernel
def _visit(
    examples: Examples,
    samples: Ints,
    solver: ForestSolver,
    state: _PerceptronState,
    learn: bool,
    is_plain: bool,
) -> int:
    """Returns the number of mistakes. Unless samples are plain forests, `solver` has the rival."""
    batch, gradient, pairs, mistakes = examples.batch, examples.gradient, examples.batch.pairs, 0
    for i in samples:
        layout, truth = example(examples, i), truth_of(examples, i)
        if is_plain:
            _score_with_bonus(examples, i, state.w)
            maximise(pairs, layout, solver)
        if _differ(truth, solver.labels):
            mistakes += 1
            if learn:
                add_labelling(pairs, layout, truth, 1.0, gradient.unary, gradient.pool)
                add_labelling(pairs, layout, solver.labels, -1.0, gradient.unary, gradient.pool)
                gather_nodes(batch, i, gradient.unary, examples.importance[i], gradient)
                gather_tables(batch, i, gradient.pool, examples.importance[i], gradient)
                drain(batch, gradient, 1.0, state.w, state.visits[0], state.lag)
                make_supermodular(state.constraints, state.w, state.visits[0], state.lag)
        state.visits[0] += learn
    return mistakes
