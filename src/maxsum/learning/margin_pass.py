"""The passes of `margin` over one shard.

It steps after each block of examples. Blocks, and the order in which their gradients are added,
do not depend on the number of threads.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from maxsum.core.arrays import Floats, Ints
from maxsum.core.jit import kernel
from maxsum.learning.batch import Batch, Rows, samples_per_call, share_tables, work_per_sample
from maxsum.learning.descent import Descent, fresh_descent, iterate_mass, settle, step
from maxsum.learning.examples import Examples
from maxsum.learning.forests import ForestSolver, new_forest_solver
from maxsum.learning.gradient import Gradient, gather_nodes, gather_tables
from maxsum.learning.learner import State
from maxsum.learning.loss import Desk, Truths, differentiate, new_desk, new_truths
from maxsum.learning.storage import Store
from maxsum.learning.supermodular import restore

_DIFFERENTIATE, _GATHER, _STEP = 1, 2, 4
# Handing an example to a thread pays only if it takes this much work.
_LEAST_THREADED_WORK = 1e5


class Settings(NamedTuple):
    block: int
    is_smooth: bool
    has_plane: bool
    n_threads: int


class Epoch(NamedTuple):
    descent: Descent
    rng: np.random.Generator
    loss: float
    penalty: float
    plane: Floats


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


class MarginPass:
    def __init__(
        self, examples: Examples, constraints: Rows, settings: Settings, store: Store
    ) -> None:
        batch, block = examples.batch, settings.block
        truths, idle = new_truths(examples, store), fresh_descent(np.empty(0), 0)
        plane = np.zeros((batch.group_start[-1] + 1) * settings.has_plane)
        self._plan = _Plan(batch, truths, examples.gradient, idle, constraints, plane, block, 0.0)
        is_large = work_per_sample(batch) > _LEAST_THREADED_WORK
        self._n_threads = min(settings.n_threads, block) if is_large else 1
        self._desks = [
            (new_desk(examples), None if settings.is_smooth else new_forest_solver(batch))
            for _ in range(1 if self._n_threads == 1 else block)
        ]

    def state(self) -> State:
        return {"phi": self._plan.truths.phi}

    def epoch(self, descent: Descent, rng: np.random.Generator, temperature: float) -> Epoch:
        plan = self._plan._replace(descent=descent, temperature=temperature)
        plan.plane[:] = 0.0
        order = rng.permutation(len(plan.batch.graph))
        if self._n_threads == 1:
            loss = self._in_turn(plan, order, descent.w, _DIFFERENTIATE | _GATHER | _STEP)
        else:
            loss = self._in_threads(plan, order, descent.w)
        return Epoch(descent, rng, loss, settle(descent, plan.batch), plan.plane)

    def loss(self, w: Floats, temperature: float) -> float:
        plan, desk = self._plan._replace(temperature=temperature), self._desks[0][0]
        loss = self._in_turn(plan, np.arange(len(plan.batch.graph)), w, _DIFFERENTIATE)
        desk.d_unary[:] = desk.d_pool[:] = 0.0
        return loss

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
