"""The large-margin learner (LP-M3N). It minimises λ/2 ‖w‖² + mean L_i, where

    L_i(w) = min over φ of  Σ_v max_a [q^φ_v(a) + (a ≠ y_v)] + Σ_uv max g^φ_uv  −  f(y).

Each visit to an example improves its φ by sweeps, and then steps w along the gradient. On a
forest two sweeps find the best φ; elsewhere φ is kept from one epoch to the next.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from maxsum.core.arrays import Floats, Ints, starts_of
from maxsum.core.jit import kernel
from maxsum.core.vectors import add_scaled, fill
from maxsum.inference.smooth import Smoother, exponentiate_tables, new_smoother, smooth_sweep
from maxsum.learning.batch import samples_per_call, score_nodes, score_tables, share_tables
from maxsum.learning.conditioning import condition
from maxsum.learning.descent import Descent, average, new_descent, settle, step
from maxsum.learning.examples import Examples, add_mistake_cost, example
from maxsum.learning.forests import ForestSolver, is_forest, maximise, new_forest_solver
from maxsum.learning.gradient import add_labelling, gather_nodes, gather_tables
from maxsum.learning.learner import Learner, Record

_LARGEST_BLOCK = 16
_STEPS_PER_EPOCH = 100
_FEWEST_STEPS = 300
_FEWEST_EPOCHS = 5


class _Workspace(NamedTuple):
    phi: Floats  # the φ of every example with cycles, and then room for that of any forest
    phi_start: Ints  # (samples,)
    forest: ForestSolver
    smoother: Smoother


class Margin(Learner):
    advice = "Raise max_epochs or tol, or raise alpha, which makes the objective easier."

    def __init__(
        self,
        examples: Examples,
        rng: np.random.Generator,
        *,
        alpha: float | None,
        smoothing: float,
        tol: float,
    ) -> None:
        self._conditioned = batch, rates, penalties, _ = condition(examples.batch, alpha)
        self._examples = examples._replace(batch=batch)
        self._descent = new_descent(batch, rates, penalties)
        self._work = _new_workspace(self._examples)
        self._smoothing, self._rng = smoothing, rng
        n = len(batch.graph)
        self._block = min(max(n // _STEPS_PER_EPOCH, 1), _LARGEST_BLOCK)
        self._least_progress = tol * batch.node_start[-1] / n
        self._fewest_epochs = max(_FEWEST_EPOCHS, _FEWEST_STEPS * self._block // n)
        self.default_epochs = 40 * self._fewest_epochs

    def weights(self) -> Floats:
        return self._conditioned.model_weights(average(self._descent))

    def epochs(self) -> Iterator[Record]:
        batch, block = self._examples.batch, self._block
        n, stride = len(batch.graph), block * -(-samples_per_call(batch) // block)
        objectives: list[float] = []
        while True:
            order, loss = self._rng.permutation(n), 0.0
            temperature = self._temperature(steps=len(objectives) * n / block)
            for first in range(0, n, stride):
                samples = order[first : first + stride]
                loss += _visit(
                    self._examples,
                    self._work,
                    self._descent,
                    samples,
                    block,
                    temperature,
                    self._smoothing > 0,
                )
            objectives.append(loss / n + settle(self._descent, batch))
            if len(objectives) >= self._fewest_epochs and self._has_levelled(objectives):
                self.ending = "converged"
            yield {"objective": objectives[-1]}

    def _temperature(self, steps: float) -> float:
        """Unsmoothed sweeps end in ties on a graph with cycles, and an arbitrary choice among
        those is no gradient. So there, no smoothing means a temperature that falls to 0."""
        if self._smoothing or is_forest(self._examples.batch).all():
            return self._smoothing
        return 0.5 / math.sqrt(1 + steps)

    def _has_levelled(self, objectives: list[float]) -> bool:
        """Whether the last third of the epochs gained little. Ends are averaged against noise."""
        span = max(len(objectives) // 10, 1)
        earlier = objectives[: len(objectives) * 2 // 3]
        return abs(sum(earlier[-span:]) - sum(objectives[-span:])) < span * self._least_progress


def _new_workspace(examples: Examples) -> _Workspace:
    batch, scores = examples.batch, examples.scores
    is_acyclic = is_forest(batch)
    sizes = 2 * batch.k * np.diff(batch.edge_start)
    starts = starts_of(np.where(is_acyclic, 0, sizes))
    return _Workspace(
        phi=np.zeros(starts[-1] + sizes[is_acyclic].max(initial=0)),
        phi_start=np.where(is_acyclic, starts[-1], starts[:-1]),
        forest=new_forest_solver(batch),
        smoother=new_smoother(
            len(scores.unary), len(scores.table_steps), len(scores.pool), batch.k
        ),
    )


@kernel
def _visit(
    examples: Examples,
    work: _Workspace,
    descent: Descent,
    samples: Ints,
    block: int,
    temperature: float,
    smooth_forests: bool,
) -> float:
    """Take a step after each block of samples, and return the sum of their losses."""
    batch, gradient, smoother = examples.batch, examples.gradient, work.smoother
    loss, heat, tables_are_stale = 0.0, temperature, True
    for place, i in enumerate(samples):
        layout, truth = example(examples, i)
        if tables_are_stale:
            score_tables(batch, i, descent.w, examples.scores)
            if temperature:
                heat = exponentiate_tables(layout, temperature, smoother)
        score_nodes(batch, i, descent.w, examples.scores)
        loss -= add_labelling(layout, truth, -1.0, gradient)
        add_mistake_cost(layout, truth, 1.0)
        if smooth_forests or not layout.graph.is_forest:
            phi = work.phi[work.phi_start[i] :][: layout.slot_start[-1]]
            if layout.graph.is_forest:
                fill(phi, 0, len(phi), 0.0)
            for forward in (True, False):
                bound = smooth_sweep(layout, phi, forward, heat, not forward, smoother)
            loss += bound
            add_scaled(gradient.unary, 0, 1.0, smoother.node_mu, 0, len(layout.unary))
        else:
            maximise(layout, work.forest)
            loss += add_labelling(layout, work.forest.labels, 1.0, gradient)
        gather_nodes(batch, i, gradient)

        ends_block = (place + 1) % block == 0 or place + 1 == len(samples)
        tables_are_stale = ends_block or not share_tables(batch, i, samples[place + 1])
        if tables_are_stale:
            for entry in range(len(layout.pool) if temperature else 0):
                gradient.pool[entry] += smoother.pair_mu[entry] * smoother.powers[entry]
                smoother.pair_mu[entry] = 0.0
            gather_tables(batch, i, gradient)
        if ends_block:
            step(descent, batch, gradient, place % block + 1)
    return loss
