"""Tensors on any device, as checked arrays."""

from typing import Any

import numpy as np
import torch

from maxsum.core.arrays import Flags, Floats, as_floats
from maxsum.core.errors import InputError


def as_array(values: Any, what: str) -> Floats:
    """In double precision. It may share the tensor's memory, so it is not to be written to."""
    if isinstance(values, torch.Tensor) and not values.is_complex():
        # Some devices have no doubles, so the move comes first.
        return values.detach().cpu().double().numpy()
    return as_floats(values, what)


def as_scores(scores: Any, what: str) -> Floats:
    if not (isinstance(scores, torch.Tensor) and scores.is_floating_point()):
        kind = scores.dtype if isinstance(scores, torch.Tensor) else type(scores).__name__
        raise InputError(f"{what} must be a floating-point tensor, not {kind}")
    return as_array(scores, what)


def per_node(values: Any, what: str, shape: tuple[int, ...]) -> Floats:
    array = as_array(values, what)
    if array.shape != shape:
        raise InputError(f"{what} must have shape (batch, nodes) = {shape}, not {array.shape}")
    return array


def require(is_fit: Flags, values: Floats, what: str, rule: str) -> None:
    """Name the first entry that breaks the rule."""
    if not is_fit.all():
        place = np.argwhere(~is_fit)[0].tolist()
        raise InputError(f"{what}{place} is {values[tuple(place)]:g}, but {rule}")
