"""The loss by either back end, and as a custom operator."""

from typing import Any

import torch
from torch import Tensor

from maxsum.core.distances import unit_table
from maxsum.torch.autograd import differentiable
from maxsum.torch.graphs import kernels
from maxsum.torch.graphs.call import TABLES, LossCall, penalty
from maxsum.torch.graphs.plain import PlainLoss
from maxsum.torch.memory import read_ids
from maxsum.torch.tensors import uses_kernels, working_type

_SCHEMA = """(Tensor unary, Tensor pairwise, Tensor labels, Tensor? mask, Tensor? node_weight,
Tensor? ids, Tensor? edges, SymInt[] sizes, bool is_listed, int distance, float limit,
str constraints, float margin, float smoothing, bool is_per_node, SymInt sweeps, bool is_summed,
str backend, SymInt memory, bool keeps) -> (Tensor, Tensor, Tensor)""".replace("\n", " ")


def _evaluate(*arguments: Any) -> tuple[Tensor, Tensor, Tensor]:
    call = LossCall._make(arguments)
    names = None if call.ids is None else read_ids(call.ids, len(call.unary))
    if uses_kernels(call.backend, call.unary) or not call.unary.shape[1]:
        return kernels.evaluate(call, names)
    with torch.autocast("cpu" if call.unary.is_meta else call.unary.device.type, enabled=False):
        return PlainLoss(call).evaluate(names)


def _plain_losses(*arguments: Any) -> Tensor:
    call = LossCall._make(arguments)
    if (distances := penalty(call)) is not None:
        # PyTorch's cumulative sums have no finite second derivative at a forbidden label.
        k = len(distances.profile)
        unit = call.pairwise.new_tensor(unit_table(distances).reshape(k, k))
        call = call._replace(pairwise=call.pairwise[..., None, None] * unit, distance=TABLES)
    return PlainLoss(call).differentiable_losses()


_LOSS = torch.library.custom_op("maxsum::graph_loss", _evaluate, mutates_args=(), schema=_SCHEMA)
losses = differentiable(_LOSS, _evaluate, _plain_losses)


@_LOSS.register_fake
def _(*arguments: Any) -> tuple[Tensor, ...]:
    call = LossCall._make(arguments)
    shapes = () if call.is_summed else call.unary.shape[:1], call.unary.shape, call.pairwise.shape
    return tuple(call.unary.new_empty(own, dtype=working_type(*call[:2])) for own in shapes)
