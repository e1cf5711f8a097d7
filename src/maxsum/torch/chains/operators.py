"""The layer's loss and decoding, by any back end, and as custom operators."""

import numpy as np
import torch
from torch import Tensor

from maxsum.core.arrays import Flags, first_true
from maxsum.core.errors import InputError, NoLabellingError, located
from maxsum.torch import tensors
from maxsum.torch.autograd import (
    as_gradient,
    by_autograd,
    differentiable,
    new_operator,
    untransformed,
)
from maxsum.torch.backends import is_free_to_copy, loops_on_host, may_fuse
from maxsum.torch.chains import kernels, plain
from maxsum.torch.semiring import FORBIDDEN, is_allowed, soft_max
from maxsum.torch.tensors import (
    FORBIDDEN_LABELS,
    NO_LABELLING,
    as_array,
    as_tensors,
    insist,
    working_type,
)

# A GPU decodes a chain at a third of one core's speed, and wins by taking many side by side.
_MOST_DECODED_ON_HOST = 3


def on_device(
    emissions: Tensor, table: Tensor, mask: Tensor | None
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Checked, and as `plain` takes them. The last is what each example's scores have lost."""
    dtype, flags = tensors.plain_type(emissions, table), tensors.as_flags(mask, emissions)
    tensors.check_values(emissions, flags, table, "emissions")
    emissions, offsets = tensors.levelled(emissions.to(dtype), flags)
    return (
        emissions,
        table.to(emissions.device, dtype).reshape(-1, *table.shape[-2:]),
        flags,
        offsets,
    )


def _is_plain(backend: str, emissions: Tensor) -> bool:
    return backend == "torch" or (backend == "auto" and emissions.is_meta)


def is_fused(backend: str, emissions: Tensor) -> bool:
    return backend != "torch" and may_fuse(backend, emissions)


def prefers_host(backend: str, emissions: Tensor) -> bool:
    """For the plain recursions, which need no loop if they can multiply their steps in pairs."""
    is_looped = backend == "kernels" or not plain.is_paired(emissions)
    return is_looped and loops_on_host(backend, emissions)


def _flags(mask: Tensor | None, emissions: Tensor) -> Tensor | None:
    return None if mask is None else tensors.as_flags(mask, emissions)


def _on_host(emissions: Tensor, table: Tensor, mask: Tensor | None) -> kernels.ChainScores:
    arrays = (np.ascontiguousarray(as_array(own)) for own in (emissions, table))
    scores = kernels.ChainScores(
        next(arrays), next(arrays), tensors.real_nodes(mask, emissions.shape[:2])
    )
    if not scores.emissions.max(initial=0) + scores.table.max(initial=0) < np.inf:
        is_fit = (scores.emissions < np.inf) | ~scores.mask[..., None]
        tensors.require(is_fit, scores.emissions, "emissions", tensors.SCORE_RULE)
        tensors.require(scores.table < np.inf, scores.table, "transitions", tensors.SCORE_RULE)
    return scores


def _plain_losses(
    emissions: Tensor,
    table: Tensor,
    mask: Tensor | None,
    tags: Tensor | None,
    class_weight: Tensor | None,
    margin: float,
    smoothing: float,
    backend: str,
    is_summed: bool,
    is_mean: bool,
) -> Tensor:
    dtype = working_type(emissions, table)
    emissions, table, mask, offsets = on_device(emissions, table, mask)
    if tags is None:
        found = plain.total(*plain.steps_of(emissions, table, mask), soft_max)
        return torch.where(is_allowed(found), found + offsets, -torch.inf).to(dtype)
    allowed = tensors.allowed_by(tags.to(mask.device), mask, emissions.shape[2], "tags")
    weights = emissions.new_ones(()) if class_weight is None else class_weight.to(emissions)
    weights = (allowed * weights).sum(2) / allowed.sum(2)
    if class_weight is not None and not margin:
        found, held = plain.weighted_losses(
            emissions / smoothing, table / smoothing, mask, allowed, weights
        )
        found = smoothing * found
    else:
        free, held = plain.losses(emissions, table, mask, allowed, margin * weights, smoothing)
        found = free - held
    insist(is_allowed(held), FORBIDDEN_LABELS)
    return (found.mean() if is_mean else found.sum() if is_summed else found).to(dtype)


def _evaluate(
    emissions: Tensor,
    table: Tensor,
    mask: Tensor | None,
    tags: Tensor | None,
    class_weight: Tensor | None,
    margin: float,
    smoothing: float,
    backend: str,
    is_summed: bool,
    is_mean: bool = False,
) -> tuple[Tensor, Tensor, Tensor]:
    """Without `tags`, log Z. A mean is taken here, since a division after it is two launches."""
    scale = 1 / len(emissions) if is_mean else 1.0
    dtype, k = working_type(emissions, table), emissions.shape[2]
    # No kernel weighs the likelihood's terms, and those of the CPU have no hinge.
    has_kernel = bool(margin or class_weight is None)
    if has_kernel and is_fused(backend, emissions):
        from maxsum.torch.fused import chains, scores

        truth = None if tags is None else scores.Truth(tags, margin, None, class_weight)
        return chains.evaluate(
            emissions, table, _flags(mask, emissions), truth, smoothing, is_summed, scale
        )
    if _is_plain(backend, emissions) or not (has_kernel and smoothing):
        device = "cpu" if prefers_host(backend, emissions) else emissions.device
        shape = table.shape if is_summed else (len(emissions), *table.shape)
        given = emissions.to(device, dtype), table.to(device, dtype).expand(shape), mask, tags
        options = class_weight, margin, smoothing, backend, is_summed, is_mean
        value, *slopes = (
            own.to(emissions.device) for own in by_autograd(_plain_losses, *given, *options)
        )
        return value, slopes[0], slopes[1]
    host = _on_host(emissions, table, mask)
    allowed, costs = np.empty((0, 0, k), bool), np.full(host.mask.shape, margin)
    if tags is not None and tags.ndim == 3:
        allowed = np.ascontiguousarray(tags.cpu().numpy())
        if len(empty := np.argwhere(~allowed.any(axis=2) & host.mask)):
            raise InputError(f"each set in tags must hold a label: see {empty[0].tolist()}")
    elif tags is not None:
        allowed = tensors.allowed_on_host(tags, host.mask, k, "tags")
    if class_weight is not None:
        costs *= allowed @ as_array(class_weight) / allowed.sum(axis=2).clip(min=1)
    values, *gradients = kernels.evaluate(host, allowed, costs, smoothing, is_summed)
    if tags is not None and (i := first_true(~np.isfinite(values))) is not None:
        raise InputError(f"example {i}: {FORBIDDEN_LABELS}, at {_dead_end(host, allowed, i)}")
    for own in (values, *gradients) if is_mean else ():
        own *= scale
    return as_tensors(emissions, dtype, np.array(values.sum()) if is_summed else values, *gradients)


def _dead_end(host: kernels.ChainScores, allowed: Flags, i: int) -> str:
    """Where the tags of this example can go no further."""
    moves, k = host.table > FORBIDDEN / 2, host.table.shape[1]
    reached = moves[k]
    for position in np.flatnonzero(host.mask[i]):
        if not (
            taken := reached & allowed[i, position] & (host.emissions[i, position] > FORBIDDEN)
        ).any():
            return f"position {position}"
        reached = moves[:k][taken].any(axis=0)
    return "the end"


def _decode(emissions: Tensor, table: Tensor, mask: Tensor | None, backend: str) -> Tensor:
    is_copied = is_free_to_copy(backend, emissions) and len(emissions) <= _MOST_DECODED_ON_HOST
    if is_fused(backend, emissions) and not is_copied:
        from maxsum.torch.fused import chains

        return chains.decode(emissions, table, _flags(mask, emissions))
    if not _is_plain(backend, emissions):
        labels, scores = kernels.best_labels(_on_host(emissions, table, mask))
        if (i := first_true(scores == -np.inf)) is not None:
            raise located(i, NO_LABELLING, NoLabellingError)
        return torch.from_numpy(labels).to(emissions.device)
    emissions, table, mask, _ = on_device(emissions, table, mask)
    found, best = plain.viterbi(*plain.steps_of(emissions, table, mask))
    insist(is_allowed(best), NO_LABELLING, NoLabellingError)
    return torch.where(mask, found, -1).contiguous()


def log_partition(emissions: Tensor, table: Tensor, mask: Tensor | None, backend: str) -> Tensor:
    return losses(emissions, table, mask, None, None, 0.0, 1.0, backend, False, False)


def gradient(
    emissions: Tensor, table: Tensor, mask: Tensor | None, backend: str
) -> tuple[Tensor, Tensor]:
    """log Z, and its gradient in the emissions, which is their marginals. The plain back end runs
    only if those are differentiated in their turn."""
    rest = mask, None, None, 0.0, 1.0, backend, False, False
    if torch.compiler.is_compiling():
        return _LOSS(emissions, table, *rest)[:2]
    found = untransformed(_evaluate, emissions.detach(), table.detach(), *rest)
    if not torch.is_grad_enabled():
        return found[:2]
    return found[0], as_gradient(lambda e, t: _plain_losses(e, t, *rest), found, emissions, table)


def decode(emissions: Tensor, table: Tensor, mask: Tensor | None, backend: str) -> Tensor:
    if torch.compiler.is_compiling():
        return _DECODE(emissions, table, mask, backend)
    return untransformed(_decode, emissions, table, mask, backend)


def _loss_shapes(emissions: Tensor, table: Tensor, *rest: object) -> tuple[Tensor, ...]:
    _mask, _tags, _weights, _margin, _smoothing, _backend, is_summed, *_ = rest
    batch = () if is_summed else emissions.shape[:1]
    shapes = batch, emissions.shape, (*batch, *table.shape)
    return tuple(
        emissions.new_empty(shape, dtype=working_type(emissions, table)) for shape in shapes
    )


def _label_shapes(emissions: Tensor, *rest: object) -> Tensor:
    return emissions.new_empty(emissions.shape[:2], dtype=torch.int64)


_LOSS = new_operator("maxsum::chain_loss", _evaluate, _loss_shapes)
_DECODE = new_operator("maxsum::chain_decode", _decode, _label_shapes)
losses = differentiable(_LOSS, _evaluate, _plain_losses)
