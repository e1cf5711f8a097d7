"""The layer's loss and decoding, by either back end, and as custom operators."""

import numpy as np
import torch
from torch import Tensor

from maxsum.core.arrays import Flags, first_true
from maxsum.core.errors import InputError, NoLabellingError, located
from maxsum.torch import tensors
from maxsum.torch.autograd import differentiable
from maxsum.torch.chains import kernels, plain
from maxsum.torch.semiring import FORBIDDEN, is_allowed, soft_max
from maxsum.torch.tensors import as_array, as_tensors, insist, uses_kernels, working_type

_FORBIDDEN_TAGS = "the tags break a constraint, or have a score of -inf"
NO_LABELLING = "no allowed labelling exists"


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
    insist(is_allowed(held), _FORBIDDEN_TAGS)
    return (found.sum() if is_summed else found).to(dtype)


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
) -> tuple[Tensor, Tensor, Tensor]:
    """Without `tags`, log Z."""
    dtype, k = working_type(emissions, table), emissions.shape[2]
    if not (uses_kernels(backend, emissions) and smoothing and (margin or class_weight is None)):
        shape = table.shape if is_summed else (len(emissions), *table.shape)
        scores = emissions.to(dtype), table.to(emissions.device, dtype).expand(shape)
        # This turns autograd on again, even inside an operator. It needs tensors of its own.
        with torch.inference_mode(False), torch.enable_grad():
            nodes, edges = (own.detach().clone().requires_grad_() for own in scores)
            mask, tags = (None if own is None else own.clone() for own in (mask, tags))
            found = _plain_losses(
                nodes, edges, mask, tags, class_weight, margin, smoothing, backend, is_summed
            )
            d_emissions, d_table = torch.autograd.grad(found.sum(), (nodes, edges))
        return found.detach(), d_emissions.contiguous(), d_table.contiguous()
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
        raise InputError(f"example {i}: {_FORBIDDEN_TAGS}, at {_dead_end(host, allowed, i)}")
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
    if uses_kernels(backend, emissions):
        labels, scores = kernels.best_labels(_on_host(emissions, table, mask))
        if (i := first_true(scores == -np.inf)) is not None:
            raise located(i, NO_LABELLING, NoLabellingError)
        return torch.from_numpy(labels).to(emissions.device)
    emissions, table, mask, _ = on_device(emissions, table, mask)
    found, best = plain.viterbi(*plain.steps_of(emissions, table, mask))
    insist(is_allowed(best), NO_LABELLING, NoLabellingError)
    return torch.where(mask, found, -1).contiguous()


def gradient(
    emissions: Tensor, table: Tensor, mask: Tensor | None, backend: str
) -> tuple[Tensor, Tensor]:
    """log Z, and its gradient in the emissions, which is their marginals."""
    evaluate = _LOSS if torch.compiler.is_compiling() else _evaluate
    return evaluate(emissions, table, mask, None, None, 0.0, 1.0, backend, False)[:2]


def decode(emissions: Tensor, table: Tensor, mask: Tensor | None, backend: str) -> Tensor:
    return (_DECODE if torch.compiler.is_compiling() else _decode)(emissions, table, mask, backend)


_LOSS = torch.library.custom_op("maxsum::chain_loss", _evaluate, mutates_args=())
_DECODE = torch.library.custom_op("maxsum::chain_decode", _decode, mutates_args=())
losses = differentiable(_LOSS, _evaluate, _plain_losses)


@_LOSS.register_fake
def _(emissions: Tensor, table: Tensor, *rest: object) -> tuple[Tensor, ...]:
    batch = () if rest[-1] else emissions.shape[:1]
    shapes = batch, emissions.shape, (*batch, *table.shape)
    return tuple(
        emissions.new_empty(shape, dtype=working_type(emissions, table)) for shape in shapes
    )


@_DECODE.register_fake
def _(emissions: Tensor, *rest: object) -> Tensor:
    return emissions.new_empty(emissions.shape[:2], dtype=torch.int64)
