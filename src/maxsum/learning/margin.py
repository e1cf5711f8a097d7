"""The large-margin learner (LP-M3N): minimise λ/2 ‖w‖² + the mean of the losses in `loss`.

It steps after each block of examples. Blocks, and the order in which their gradients are added,
do not depend on the number of threads.
"""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from maxsum.core.arrays import Floats, Ints
from maxsum.core.jit import kernel
from maxsum.learning.batch import Batch, Rows, samples_per_call, share_tables, work_per_sample
from maxsum.learning.conditioning import Conditioned
from maxsum.learning.descent import Descent, average, iterate_mass, settle, step
from maxsum.learning.examples import Examples
from maxsum.learning.forests import ForestSolver, is_forest, new_forest_solver
from maxsum.learning.gradient import Gradient, gather_nodes, gather_tables
from maxsum.learning.learner import Learner, Record
from maxsum.learning.loss import Desk, Truths, differentiate, new_desk, new_truths
from maxsum.learning.supermodular import restore

_DIFFERENTIATE, _GATHER, _STEP = 1, 2, 4
_LARGEST_BLOCK = 16
_STEPS_PER_EPOCH = 50
_FEWEST_STEPS = 300
_FEWEST_EPOCHS = 5
# Handing an example to a thread pays only if it takes this much work.
_LEAST_THREADED_WORK = 1e5


class _Plan(NamedTuple):
    """What stays the same through an epoch."""

    batch: Batch
    truths: Truths
    gradient: Gradient
    descent: Descent
    constraints: Rows
    plane: Floats  # see `step`
    block: int
    temperature: float


class Margin(Learner):
    advice = "Raise max_epochs or tol, or raise alpha, which makes the objective easier."

    def __init__(
        self,
        examples: Examples,
        start: Descent,
        constraints: Rows,
        rng: np.random.Generator,
        *,
        conditioned: Conditioned,
        smoothing: float,
        tol: float,
        gap_tol: float | None,
        n_threads: int,
    ) -> None:
        batch, n = conditioned.batch, len(conditioned.batch.graph)
        examples = examples._replace(batch=batch)
        block = min(max(n // _STEPS_PER_EPOCH, 1), _LARGEST_BLOCK)
        plane = np.zeros(0 if gap_tol is None else len(start.w) + 1)
        self._plan = _Plan(
            batch,
            new_truths(examples),
            examples.gradient,
            start,
            constraints,
            plane,
            block,
            smoothing,
        )
        n_threads = min(n_threads, block) if work_per_sample(batch) > _LEAST_THREADED_WORK else 1
        self._desks = [
            (new_desk(examples), None if smoothing else new_forest_solver(batch))
            for _ in range(n_threads if n_threads == 1 else block)
        ]
        self._conditioned, self._rng, self._n_threads = conditioned, rng, n_threads
        self._gap_tol, self._best_plane = gap_tol, np.zeros_like(plane)
        self._least_progress = tol * examples.costs.sum() / n
        self._fewest_epochs = max(_FEWEST_EPOCHS, _FEWEST_STEPS * block // n)
        self.default_epochs = (40 if gap_tol is None else 400) * self._fewest_epochs

    def weights(self) -> Floats:
        w = average(self._plan.descent)
        restore(self._plan.constraints, w, 0.0, w)
        return self._conditioned.model_weights(w)

    def epochs(self) -> Iterator[Record]:
        batch = self._conditioned.batch
        n, objectives = len(batch.graph), list[float]()
        while True:
            plan = self._plan._replace(temperature=self._temperature())
            order, w = self._rng.permutation(n), plan.descent.w
            if self._n_threads == 1:
                loss = self._in_turn(plan, order, w, _DIFFERENTIATE | _GATHER | _STEP)
            else:
                loss = self._in_threads(plan, order, w)
            objectives.append(loss / n + settle(plan.descent, batch))
            record = {"objective": objectives[-1]}
            if self._gap_tol is not None:
                primal, dual = self._primal(plan), self._dual(loss)
                record |= {"primal": primal, "dual": dual}
                has_converged = primal - dual <= self._gap_tol * primal
            else:
                has_converged = len(objectives) >= self._fewest_epochs and self._has_levelled(
                    objectives
                )
            self.ending = "converged" if has_converged else None
            yield record

    def _in_turn(self, plan: _Plan, order: Ints, w: Floats, stages: int) -> float:
        stride = plan.block * -(-samples_per_call(plan.batch) // plan.block)
        loss = 0.0
        for first in range(0, len(order), stride):
            loss = _visit(plan, order[first : first + stride], w, stages, loss, *self._desks[0])
        return loss

    def _in_threads(self, plan: _Plan, order: Ints, w: Floats) -> float:
        loss = 0.0
        with ThreadPoolExecutor(self._n_threads) as pool:
            for block in np.split(order, range(plan.block, len(order), plan.block)):
                jobs = list(zip(block[:, None], self._desks, strict=False))
                losses = [
                    pool.submit(_visit, plan, one, w, _DIFFERENTIATE, 0.0, *desk)
                    for one, desk in jobs
                ]
                for (one, desk), part in zip(jobs, losses, strict=True):
                    loss += part.result()
                    _visit(plan, one, w, _GATHER, 0.0, *desk)
                _visit(plan, block, w, _STEP, 0.0, *self._desks[0])
        return loss

    def _temperature(self) -> float:
        """Unsmoothed sweeps end in ties on a graph with cycles, and an arbitrary choice among
        those is no gradient. So there, no smoothing means a temperature that falls to 0."""
        plan = self._plan
        if plan.temperature or is_forest(plan.batch).all():
            return plan.temperature
        return 0.5 / math.sqrt(1 + plan.descent.time[0] / plan.block)

    def _has_levelled(self, objectives: list[float]) -> bool:
        """Whether the last third of the epochs gained little. Ends are averaged against noise."""
        span = max(len(objectives) // 10, 1)
        earlier = objectives[: len(objectives) * 2 // 3]
        return abs(sum(earlier[-span:]) - sum(objectives[-span:])) < span * self._least_progress

    def _primal(self, plan: _Plan) -> float:
        """The objective of the averaged weights, which no minimum can exceed."""
        w, desk, n = average(plan.descent), self._desks[0][0], len(plan.batch.graph)
        loss = self._in_turn(plan, np.arange(n), w, _DIFFERENTIATE)
        desk.d_unary[:] = desk.d_pool[:] = 0.0
        return loss / n + float(self._conditioned.penalty_per_weight() @ w**2) / 2

    def _dual(self, loss: float) -> float:
        """A lower bound on the objective.

        An epoch's tangents add up to a plane below the mean loss, and so does any mixture of such
        planes. The penalty plus a plane has a minimum in closed form, and the mixture is chosen
        to raise it most.
        """
        plane, best = self._plan.plane, self._best_plane
        plane[-1] += loss
        change = plane / len(self._plan.batch.graph) - best
        scaled = change[:-1] / self._conditioned.penalty_per_weight()
        share = (change[-1] - scaled @ best[:-1]) / max(scaled @ change[:-1], 1e-300)
        best += np.clip(share, 0.0, 1.0) * change
        plane[:] = 0.0
        return float(best[-1] - best[:-1] ** 2 @ (0.5 / self._conditioned.penalty_per_weight()))


@kernel
def _visit(
    plan: _Plan,
    samples: Ints,
    w: Floats,
    stages: int,
    loss: float,
    desk: Desk,
    forest: ForestSolver | None,
) -> float:
    """Run these stages on each sample, and add the samples' losses at `w` to `loss`."""
    batch, truths, gradient, descent = plan.batch, plan.truths, plan.gradient, plan.descent
    for place, i in enumerate(samples):
        if stages & _DIFFERENTIATE:
            has_tables = place % plan.block > 0 and share_tables(batch, i, samples[place - 1])
            loss += differentiate(batch, truths, i, w, plan.temperature, forest, has_tables, desk)
        if stages & _GATHER:
            gather_nodes(batch, i, desk.d_unary, truths.importance[i], gradient)
            gather_tables(batch, i, desk.d_pool, truths.importance[i], gradient)
        if stages & _STEP and ((place + 1) % plan.block == 0 or place + 1 == len(samples)):
            mass = iterate_mass(descent)
            step(descent, batch, gradient, place % plan.block + 1, plan.plane)
            restore(plan.constraints, descent.w, mass, descent.lag)
    return loss
