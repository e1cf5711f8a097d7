"""The passes of `margin` over one shard.

It steps after each block of examples. Blocks, and the order in which their gradients are added,
do not depend on the number of threads.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from maxsum.core.arrays import Floats, Ints
from maxsum.core.kernels.jit import kernel
from maxsum.learning.batch.batch import (
    Batch,
    SparseRows,
    samples_per_call,
    share_tables,
    work_per_sample,
)
from maxsum.learning.batch.examples import Examples
from maxsum.learning.batch.gradient import Gradient, gather_nodes, gather_tables
from maxsum.learning.batch.storage import Store
from maxsum.learning.decoding.forests import ForestSolver, new_forest_solver
from maxsum.learning.learners.base import State
from maxsum.learning.learners.margin_factors import (
    FactorTargets,
    for_another_thread,
    new_factor_targets,
)
from maxsum.learning.learners.margin_loss import (
    LossWorkspace,
    Targets,
    chains_per_node,
    differentiate,
    new_targets,
    new_workspace,
)
from maxsum.learning.optim.adagrad import (
    AdaGrad,
    Lasso,
    iterate_mass,
    new_adagrad,
    pay_penalties,
    step,
)
from maxsum.learning.optim.supermodular import make_supermodular

_DIFFERENTIATE, _GATHER, _STEP = 1, 2, 4
# Handing an example to a thread pays only if it takes this much work.
_LEAST_THREADED_WORK = 1e5
# In an assignment, raising one label's multiplier pushes its nodes onto other labels, so the
# multipliers need many rounds to catch up with the weights.
_ROUNDS_IN_ASSIGNMENT = 16


class PassSettings(NamedTuple):
    block: int
    is_smooth: bool
    is_per_node: bool  # whether the temperature is that of a node, and not of each chain through it
    has_plane: bool
    n_threads: int
    lasso: Lasso = Lasso()
    sweeps: int = 1
    is_assignment: bool = False


class Epoch(NamedTuple):
    adagrad: AdaGrad
    rng: np.random.Generator
    loss: float
    penalty: float
    plane: Floats
    slopes: Floats  # of the summed loss in the learned penalties


class _EpochInputs(NamedTuple):
    """What stays the same through an epoch."""

    batch: Batch
    targets: Targets
    gradient: Gradient
    adagrad: AdaGrad
    lasso: Lasso
    constraints: SparseRows
    plane: Floats  # see `step`
    block: int
    temperature: float


class MarginPass:
    def __init__(
        self, examples: Examples, constraints: SparseRows, settings: PassSettings, store: Store
    ) -> None:
        batch, block = examples.batch, settings.block
        targets, idle = new_targets(examples, store), new_adagrad(np.empty(0), 0)
        if settings.is_per_node:
            targets = targets._replace(dilution=chains_per_node(batch), sweeps=settings.sweeps)
        if settings.is_assignment:
            targets = targets._replace(costs=store.zeros(len(targets.costs)))
        plane = np.zeros((batch.group_start[-1] + 1) * settings.has_plane)
        self._plan = _EpochInputs(
            batch, targets, examples.gradient, idle, settings.lasso, constraints, plane, block, 0.0
        )
        is_large = work_per_sample(batch) > _LEAST_THREADED_WORK
        self._n_threads = min(settings.n_threads, block) if is_large else 1
        factors = (
            new_factor_targets(examples, targets.is_partial, store)
            if examples.constraints
            else None
        )
        if factors and settings.is_assignment:
            factors = factors._replace(rounds=_ROUNDS_IN_ASSIGNMENT)
        self._factors = factors
        self._workspaces = [
            (
                new_workspace(examples),
                None if settings.is_smooth else new_forest_solver(batch),
                factors and for_another_thread(factors),
            )
            for _ in range(1 if self._n_threads == 1 else block)
        ]

    def state(self) -> State:
        at_factors = {"factor_phi": self._factors.phi} if self._factors else {}
        return {"phi": self._plan.targets.phi} | at_factors

    def epoch(
        self, adagrad: AdaGrad, rng: np.random.Generator, temperature: float, penalties: Floats
    ) -> Epoch:
        if factors := self._factors:
            factors.penalties[:] = penalties
        plan = self._plan._replace(adagrad=adagrad, temperature=temperature)
        plan.plane[:] = 0.0
        order = rng.permutation(len(plan.batch.graph))
        if self._n_threads == 1:
            loss = self._in_turn(plan, order, adagrad.w, _DIFFERENTIATE | _GATHER | _STEP)
        else:
            loss = self._in_threads(plan, order, adagrad.w)
        penalty = pay_penalties(adagrad, plan.lasso, plan.batch)
        slopes = plan.targets.importance @ factors.slopes if factors else 0 * penalties
        return Epoch(adagrad, rng, loss, penalty, plan.plane, slopes)

    def loss(self, w: Floats, temperature: float) -> float:
        plan, workspace = self._plan._replace(temperature=temperature), self._workspaces[0][0]
        loss = self._in_turn(plan, np.arange(len(plan.batch.graph)), w, _DIFFERENTIATE)
        workspace.d_unary[:] = workspace.d_pool[:] = 0.0
        return loss

    def _in_turn(self, plan: _EpochInputs, order: Ints, w: Floats, stages: int) -> float:
        stride = plan.block * -(-samples_per_call(plan.batch) // plan.block)
        loss = 0.0
        for first in range(0, len(order), stride):
            loss = _visit(
                plan, order[first : first + stride], w, stages, loss, *self._workspaces[0]
            )
        return loss

    def _in_threads(self, plan: _EpochInputs, order: Ints, w: Floats) -> float:
        loss = 0.0
        with ThreadPoolExecutor(self._n_threads) as pool:
            for block in np.split(order, range(plan.block, len(order), plan.block)):
                jobs = list(zip(block[:, None], self._workspaces, strict=False))
                losses = [
                    pool.submit(_visit, plan, one, w, _DIFFERENTIATE, 0.0, *workspace)
                    for one, workspace in jobs
                ]
                for (one, workspace), part in zip(jobs, losses, strict=True):
                    loss += part.result()
                    _visit(plan, one, w, _GATHER, 0.0, *workspace)
                _visit(plan, block, w, _STEP, 0.0, *self._workspaces[0])
        return loss


@kernel
def _visit(
    plan: _EpochInputs,
    samples: Ints,
    w: Floats,
    stages: int,
    loss: float,
    workspace: LossWorkspace,
    forest: ForestSolver | None,
    factors: FactorTargets | None,
) -> float:
    """Run these stages on each sample, and add the samples' losses at `w` to `loss`."""
    batch, targets, gradient, adagrad = plan.batch, plan.targets, plan.gradient, plan.adagrad
    for place, i in enumerate(samples):
        if stages & _DIFFERENTIATE:
            last = samples[max(place - 1, 0)]
            has_tables = place % plan.block > 0 and share_tables(batch, i, last)
            has_tables &= targets.dilution[batch.graph[i]] == targets.dilution[batch.graph[last]]
            loss += differentiate(
                batch, targets, i, w, plan.temperature, forest, has_tables, workspace, factors
            )
        if stages & _GATHER:
            gather_nodes(batch, i, workspace.d_unary, targets.importance[i], gradient)
            gather_tables(batch, i, workspace.d_pool, targets.importance[i], gradient)
        if stages & _STEP and ((place + 1) % plan.block == 0 or place + 1 == len(samples)):
            mass = iterate_mass(adagrad)
            step(adagrad, plan.lasso, batch, gradient, place % plan.block + 1, plan.plane)
            make_supermodular(plan.constraints, adagrad.w, mass, adagrad.lag)
    return loss
