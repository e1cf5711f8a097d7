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
from maxsum.core.jit import inline, kernel
from maxsum.learning.batch import Rows, samples_per_call, share_tables, work_per_sample
from maxsum.learning.conditioning import Conditioned
from maxsum.learning.descent import Descent, average, iterate_mass, settle, step
from maxsum.learning.examples import Examples
from maxsum.learning.forests import is_forest
from maxsum.learning.gradient import gather_nodes, gather_tables
from maxsum.learning.learner import Learner, Record
from maxsum.learning.loss import Desk, Duals, differentiate, new_desk, new_duals
from maxsum.learning.supermodular import restore

_LARGEST_BLOCK = 16
_STEPS_PER_EPOCH = 50
_FEWEST_STEPS = 300
_FEWEST_EPOCHS = 5
# Handing an example to a thread pays only if it takes this much work.
_LEAST_THREADED_WORK = 1e5


class _Visit(NamedTuple):
    """What stays the same through an epoch."""

    examples: Examples
    duals: Duals
    descent: Descent
    constraints: Rows
    plane: Floats  # see `step`
    block: int
    temperature: float
    smooth_forests: bool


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
        self._visit = _Visit(
            examples,
            new_duals(examples),
            start,
            constraints,
            plane,
            block,
            smoothing,
            smoothing > 0,
        )
        n_threads = min(n_threads, block) if work_per_sample(batch) > _LEAST_THREADED_WORK else 1
        self._desks = [new_desk(examples) for _ in range(n_threads if n_threads == 1 else block)]
        self._conditioned, self._rng, self._n_threads = conditioned, rng, n_threads
        self._gap_tol, self._best_plane = gap_tol, np.zeros_like(plane)
        self._least_progress = tol * examples.costs.sum() / n
        self._fewest_epochs = max(_FEWEST_EPOCHS, _FEWEST_STEPS * block // n)
        self.default_epochs = (40 if gap_tol is None else 400) * self._fewest_epochs

    def weights(self) -> Floats:
        w = average(self._visit.descent)
        restore(self._visit.constraints, w, 0.0, w)
        return self._conditioned.model_weights(w)

    def epochs(self) -> Iterator[Record]:
        batch = self._conditioned.batch
        n, objectives = len(batch.graph), list[float]()
        while True:
            visit = self._visit._replace(temperature=self._temperature())
            order = self._rng.permutation(n)
            loss = (
                self._in_turn(visit, order)
                if self._n_threads == 1
                else self._in_threads(visit, order)
            )
            objectives.append(loss / n + settle(visit.descent, batch))
            record = {"objective": objectives[-1]}
            if self._gap_tol is not None:
                primal, dual = self._primal(visit), self._dual(loss)
                record |= {"primal": primal, "dual": dual}
                has_converged = primal - dual <= self._gap_tol * primal
            else:
                has_converged = len(objectives) >= self._fewest_epochs and self._has_levelled(
                    objectives
                )
            self.ending = "converged" if has_converged else None
            yield record

    def _in_turn(self, visit: _Visit, order: Ints) -> float:
        stride = visit.block * -(-samples_per_call(visit.examples.batch) // visit.block)
        loss = 0.0
        for first in range(0, len(order), stride):
            loss = _visit_all(visit, order[first : first + stride], self._desks[0], loss)
        return loss

    def _in_threads(self, visit: _Visit, order: Ints) -> float:
        loss = 0.0
        with ThreadPoolExecutor(self._n_threads) as pool:
            for first in range(0, len(order), visit.block):
                jobs = list(zip(order[first : first + visit.block], self._desks, strict=False))
                losses = [
                    pool.submit(_loss, visit, i, visit.descent.w, False, desk) for i, desk in jobs
                ]
                for (i, desk), part in zip(jobs, losses, strict=True):
                    loss += part.result()
                    _gather(visit, i, desk)
                _step(visit, len(jobs))
        return loss

    def _temperature(self) -> float:
        """Unsmoothed sweeps end in ties on a graph with cycles, and an arbitrary choice among
        those is no gradient. So there, no smoothing means a temperature that falls to 0."""
        visit = self._visit
        if visit.smooth_forests or is_forest(visit.examples.batch).all():
            return visit.temperature
        return 0.5 / math.sqrt(1 + visit.descent.time[0] / visit.block)

    def _has_levelled(self, objectives: list[float]) -> bool:
        """Whether the last third of the epochs gained little. Ends are averaged against noise."""
        span = max(len(objectives) // 10, 1)
        earlier = objectives[: len(objectives) * 2 // 3]
        return abs(sum(earlier[-span:]) - sum(objectives[-span:])) < span * self._least_progress

    def _penalties(self) -> Floats:
        return np.repeat(self._conditioned.penalties, np.diff(self._conditioned.batch.group_start))

    def _primal(self, visit: _Visit) -> float:
        """The objective of the averaged weights, which no minimum can exceed."""
        w, desk, n = average(visit.descent), self._desks[0], len(visit.examples.importance)
        loss = sum(_loss(visit, i, w, False, desk) for i in range(n))
        desk.d_unary[:] = desk.d_pool[:] = 0.0
        return loss / n + float(self._penalties() @ w**2) / 2

    def _dual(self, loss: float) -> float:
        """A lower bound on the objective.

        An epoch's tangents add up to a plane below the mean loss, and so does any mixture of such
        planes. The penalty plus a plane has a minimum in closed form, and the mixture is chosen
        to raise it most.
        """
        plane, best = self._visit.plane, self._best_plane
        plane[-1] += loss
        change = plane / len(self._visit.examples.importance) - best
        scaled = change[:-1] / self._penalties()
        share = (change[-1] - scaled @ best[:-1]) / max(scaled @ change[:-1], 1e-300)
        best += np.clip(share, 0.0, 1.0) * change
        plane[:] = 0.0
        return float(best[-1] - best[:-1] ** 2 @ (0.5 / self._penalties()))


@inline
def _loss(visit: _Visit, i: int, w: Floats, has_tables: bool, desk: Desk) -> float:
    settings = visit.temperature, visit.smooth_forests, has_tables
    return differentiate(visit.examples, visit.duals, i, w, *settings, desk)


@inline
def _gather(visit: _Visit, i: int, desk: Desk) -> None:
    examples = visit.examples
    gather_nodes(examples.batch, i, desk.d_unary, examples.importance[i], examples.gradient)
    gather_tables(examples.batch, i, desk.d_pool, examples.importance[i], examples.gradient)


@inline
def _step(visit: _Visit, n_examples: int) -> None:
    descent, mass = visit.descent, iterate_mass(visit.descent)
    step(descent, visit.examples.batch, visit.examples.gradient, n_examples, visit.plane)
    restore(visit.constraints, descent.w, mass, descent.lag)


@kernel
def _visit_all(visit: _Visit, samples: Ints, desk: Desk, loss: float) -> float:
    """Take a step after each block of samples, and add their losses to `loss`."""
    for place, i in enumerate(samples):
        has_tables = place % visit.block > 0 and share_tables(
            visit.examples.batch, i, samples[place - 1]
        )
        loss += _loss(visit, i, visit.descent.w, has_tables, desk)
        _gather(visit, i, desk)
        if (place + 1) % visit.block == 0 or place + 1 == len(samples):
            _step(visit, place % visit.block + 1)
    return loss
