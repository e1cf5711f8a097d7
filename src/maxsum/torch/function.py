"""The `margin` learner's loss on a whole batch, and its place in autograd."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from maxsum.core.arrays import Floats
from maxsum.core.kernels.jit import kernel
from maxsum.learning.batch.batch import Batch, share_tables
from maxsum.learning.batch.examples import Examples
from maxsum.learning.decoding.forests import ForestSolver, new_forest_solver
from maxsum.learning.learners.margin_loss import (
    LossWorkspace,
    Targets,
    differentiate,
    new_workspace,
)


def evaluate(
    examples: Examples, targets: Targets, w: Floats, smoothing: float
) -> tuple[Floats, Floats]:
    """Each example's loss, and the gradient of their sum in `w`."""
    batch = examples.batch
    losses, gradient = np.empty(len(batch.graph)), np.zeros_like(w)
    forest = None if smoothing else new_forest_solver(batch)
    _evaluate(batch, targets, w, smoothing, forest, new_workspace(examples), losses, gradient)
    return losses, gradient


@kernel
def _evaluate(
    batch: Batch,
    targets: Targets,
    w: Floats,
    temperature: float,
    forest: ForestSolver | None,
    workspace: LossWorkspace,
    losses: Floats,
    gradient: Floats,
) -> None:
    for i in range(len(losses)):
        # The scores are the weights, so their gradient can go straight to its place.
        d_unary = gradient[batch.group_start[batch.node_start[i]] :]
        d_pool = gradient[batch.group_start[batch.node_start[-1] + batch.table_span[i, 0]] :]
        own = LossWorkspace(
            workspace.scores, workspace.sum_product, workspace.phi, workspace.spare, d_unary, d_pool
        )
        has_tables = i > 0 and share_tables(batch, i, i - 1)
        losses[i] = differentiate(batch, targets, i, w, temperature, forest, has_tables, own, None)


class Differentiated(torch.autograd.Function):
    """A loss whose gradients came with its value.

    The loss is one number, or one for each example if both gradients start with the batch axis.
    """

    @staticmethod
    def forward(
        ctx: Any, unary: Tensor, pairwise: Tensor, loss: Floats, gradients: tuple[Floats, Floats]
    ) -> Tensor:
        ctx.gradients = gradients
        ctx.kinds = [(scores.dtype, scores.device) for scores in (unary, pairwise)]
        dtype = torch.promote_types(unary.dtype, pairwise.dtype)
        return torch.as_tensor(loss).to(dtype).to(unary.device)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, slope: Tensor) -> tuple[Tensor | None, ...]:
        # Scaled before it is rounded, or a gradient scaler could not save small half floats.
        scale, found = slope.cpu().double(), []
        for gradient, (dtype, device) in zip(ctx.gradients, ctx.kinds, strict=True):
            by_example = scale.reshape(-1, *[1] * (gradient.ndim - 1))
            found.append((torch.from_numpy(gradient) * by_example).to(dtype).to(device))
        return *found, None, None
