"""Checks on tensors: of their shapes, and of their values on the host or on their device."""

from numbers import Real
from typing import Any

import numpy as np
import torch
from torch import Tensor

from maxsum.core.arrays import Flags, Floats, Ints, as_floats, nearest_float
from maxsum.core.errors import InputError
from maxsum.torch.semiring import is_allowed

# Ours, and the `ignore_index` of PyTorch's losses.
UNLABELLED = -1, -100
SCORE_RULE = "a score must be finite or -inf"
LABEL_RULE = "must be from 0 to {last}, or -1 or -100 for unlabelled"
WEIGHT_RULE = "must be finite and at least 0"
FORBIDDEN_LABELS = "the labels break a constraint, or a score of -inf forbids them"
NO_LABELLING = "no allowed labelling exists"


def as_array(values: Tensor) -> Floats:
    """In double precision. It may share the tensor's memory, so it is not to be written to."""
    # Some devices have no doubles, so the move comes first.
    return values.detach().cpu().double().numpy()


def as_tensors(like: Tensor, dtype: torch.dtype, *arrays: Floats) -> Any:
    return tuple(torch.from_numpy(array).to(dtype).to(like.device) for array in arrays)


def check_scores(scores: Any, what: str) -> None:
    if not (isinstance(scores, torch.Tensor) and scores.is_floating_point()):
        kind = scores.dtype if isinstance(scores, torch.Tensor) else type(scores).__name__
        raise InputError(f"{what} must be a floating-point tensor, not {kind}")


def check_nodes(scores: Any, what: str) -> None:
    check_scores(scores, what)
    if scores.ndim != 3 or scores.shape[0] == 0 or scores.shape[2] == 0:
        raise InputError(
            f"{what} must have shape (batch, nodes, labels), with at least one example and one "
            f"label, not {tuple(scores.shape)}"
        )


def working_type(*scores: Tensor) -> torch.dtype:
    """A sum of half floats would overflow."""
    return torch.float64 if any(own.dtype == torch.float64 for own in scores) else torch.float32


def plain_type(*scores: Tensor) -> torch.dtype:
    """Doubles are slow or missing on other devices."""
    return torch.float64 if scores[0].is_cpu else working_type(*scores)


def levelled(scores: Tensor, is_real: Tensor) -> tuple[Tensor, Tensor]:
    """Each real node's scores less their maximum, so that a penalty on all its labels costs no
    precision, and 0 at the others. Also returns what that takes from each example."""
    scores = torch.where(is_real[..., None], scores, 0.0)
    tops = scores.detach().amax(2, keepdim=True)
    tops = torch.where(is_allowed(tops), tops, 0.0)
    return scores - tops, tops.sum((1, 2))


def check_temperatures(module: Any) -> None:
    for name in ("margin", "smoothing"):
        value = getattr(module, name)
        if not (isinstance(value, (float, Real)) and 0 <= nearest_float(value) < torch.inf):
            raise InputError(f"{name} must be a finite number of at least 0, not {value!r}")


def is_tracing() -> bool:
    return bool(torch.jit.is_tracing())  # type: ignore[attr-defined, no-untyped-call]


def is_readable(values: Tensor) -> bool:
    return values.is_cpu and not torch.compiler.is_compiling()


def insist(is_fit: Tensor, rule: str, kind: type[Exception] = InputError) -> None:
    """Off the CPU, this is checked on the device and fails later, so that nothing waits for it."""
    if not is_readable(is_fit):
        torch._assert_async(is_fit.all(), rule)
    elif not is_fit.all():
        raise kind(f"{rule}: see {(~is_fit).nonzero()[0].tolist()}")


def check_values(unary: Tensor, is_real: Tensor, pairwise: Tensor, names: str) -> None:
    insist((unary < torch.inf) | ~is_real[..., None], f"{names}: {SCORE_RULE}")
    insist(pairwise < torch.inf, f"pair scores: {SCORE_RULE}")


def allowed_by(labels: Tensor, is_real: Tensor, k: int, what: str) -> Tensor:
    """(batch, nodes, labels) from labels, or from sets of them in that form."""
    if labels.ndim == 3:
        insist(labels.any(2) | ~is_real, f"each set in {what} must hold a label")
        return labels | ~is_real[..., None]
    labels = labels if labels.is_floating_point() else labels.long()
    is_free = (labels == UNLABELLED[0]) | (labels == UNLABELLED[1]) | ~is_real
    allowed = (labels[..., None] == torch.arange(k, device=labels.device)) | is_free[..., None]
    insist(allowed.any(2), f"{what} {LABEL_RULE.format(last=k - 1)}")
    return allowed


def as_flags(mask: Tensor | None, scores: Tensor) -> Tensor:
    if mask is None:
        return torch.ones(scores.shape[:2], dtype=torch.bool, device=scores.device)
    if mask.dtype != torch.bool:
        insist((mask == 0) | (mask == 1), "mask must be true or false")
    return mask.to(scores.device, torch.bool)


def per_node(values: Any, what: str, scores: Tensor) -> Any:
    if values is None:
        return None
    tensor = values if isinstance(values, Tensor) else torch.from_numpy(as_floats(values, what))
    tensor = tensor if tensor is values or scores.is_cpu else tensor.float()
    if tensor.shape != scores.shape[:2] or tensor.is_complex():
        shapes = f"{tuple(scores.shape[:2])}, not {tuple(tensor.shape)}"
        raise InputError(f"{what} must have shape (batch, nodes) = {shapes}")
    return tensor.detach() if tensor.requires_grad else tensor


def labels_on_host(labels: Tensor, is_real: Flags, k: int, what: str) -> Ints:
    """With -1 where there is none, after a check that names the place."""
    given = as_array(labels)
    is_known = (given >= 0) & (given < k) & (given == np.floor(given))
    is_fit = is_known | (given == UNLABELLED[0]) | (given == UNLABELLED[1]) | ~is_real
    require(is_fit, given, what, LABEL_RULE.format(last=k - 1))
    return np.where(is_known, given, -1).astype(np.int64)


def allowed_on_host(labels: Tensor, is_real: Flags, k: int, what: str) -> Flags:
    rows = np.eye(k + 1, k, dtype=bool)
    rows[-1] = True
    return rows.take(labels_on_host(labels, is_real, k, what), axis=0)


def real_nodes(mask: Tensor | None, shape: tuple[int, ...]) -> Flags:
    if mask is None:
        return np.ones(shape, bool)
    if mask.dtype == torch.bool:
        return mask.cpu().numpy().copy()
    flags = as_array(mask)
    require((flags == 0) | (flags == 1), flags, "mask", "must be true or false")
    return flags == 1


def require(is_fit: Flags, values: Floats, what: str, rule: str) -> None:
    """Name the first entry that breaks the rule."""
    if not is_fit.all():
        place = np.argwhere(~is_fit)[0].tolist()
        raise InputError(f"{what}{place or ''} is {values[tuple(place)]:g}, but {rule}")
