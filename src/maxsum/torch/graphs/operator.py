"""The loss by any back end, and as a custom operator."""

from typing import Any

import torch
from torch import Tensor

from maxsum.torch.autograd import (
    Evaluated,
    by_autograd,
    differentiable,
    new_operator,
    untransformed,
)
from maxsum.torch.backends import is_free_to_copy, may_fuse
from maxsum.torch.graphs import kernels, plain
from maxsum.torch.graphs.call import POTTS, LossCall
from maxsum.torch.memory import read_ids
from maxsum.torch.tensors import working_type

_SCHEMA = """(Tensor unary, Tensor pairwise, Tensor? labels, Tensor? mask, Tensor? node_weight,
Tensor? ids, Tensor? edges, SymInt[] sizes, bool is_listed, int distance, float limit,
str constraints, float margin, float smoothing, bool is_per_node, SymInt sweeps, bool is_summed,
str backend, SymInt memory, bool keeps) -> (Tensor, Tensor, Tensor)""".replace("\n", " ")
# In seconds, on the CPU of a machine with an H100: what a call takes beyond one on the GPU, a
# score's way there and back, a message, and each of its terms.
_CALL, _COPY, _MESSAGE, _TERM = 1.5e-3, 1e-8, 1.5e-7, 2.7e-10


def fused_plan(call: LossCall) -> Any:
    """The plan of Triton's sweeps, or `None` if the call is for the CPU's kernels.

    A GPU takes a wavefront at a time, so the CPU wins on a few graphs that are deep and narrow.
    """
    if not may_fuse(call.backend, call.unary) or call.constraints or not call.unary.shape[1]:
        return None
    from maxsum.torch.fused.graphs import plan_of

    plan, (size, _, k) = plan_of(call), call.unary.shape
    n_sweeps = 2 * call.sweeps if plan.has_cycles else 2
    terms = k if call.distance == POTTS else k * k
    n_messages = -(-size // torch.get_num_threads()) * n_sweeps * plan.ends.shape[1]
    on_host = _CALL + call.unary.numel() * _COPY + n_messages * (_MESSAGE + terms * _TERM)
    is_slower = n_sweeps * plan.seconds > on_host
    return None if is_slower and is_free_to_copy(call.backend, call.unary) else plan


def _evaluate(*arguments: Any) -> Evaluated:
    call = LossCall._make(arguments)
    names = None if call.ids is None else read_ids(call.ids, len(call.unary))
    if call.unary.is_meta:
        return _shapes(*call)
    if call.backend == "torch" and call.labels is not None and plain.is_forests(call):
        scores = (own.to(call.unary.device, working_type(*call[:2])) for own in call[:2])
        return by_autograd(_plain_losses, *scores, *call[2:])
    plan = fused_plan(call)
    # The hinge needs forests, and only the host can refuse a mask that leaves a cycle.
    if plan is None or (plan.has_cycles and not call.smoothing):
        return kernels.evaluate(call, names)
    from maxsum.torch.fused import graphs

    return graphs.evaluate(call, plan, names)


def _plain_losses(*arguments: Any) -> Tensor:
    return plain.losses(LossCall._make(arguments))


def marginals(call: LossCall) -> Tensor:
    return (_LOSS(*call) if torch.compiler.is_compiling() else untransformed(_evaluate, *call))[1]


def _shapes(*arguments: Any) -> Any:
    call = LossCall._make(arguments)
    shapes = () if call.is_summed else call.unary.shape[:1], call.unary.shape, call.pairwise.shape
    return tuple(call.unary.new_empty(own, dtype=working_type(*call[:2])) for own in shapes)


_LOSS = new_operator("maxsum::graph_loss", _evaluate, _shapes, _SCHEMA)
losses = differentiable(_LOSS, _evaluate, _plain_losses)
