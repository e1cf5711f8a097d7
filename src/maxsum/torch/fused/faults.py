"""What the kernels find out about their input, and how a fault reaches the caller."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from maxsum.core.errors import InputError, NoLabellingError
from maxsum.torch import tensors
from maxsum.torch.fused.semiring import FORBIDDEN
from maxsum.torch.tensors import FORBIDDEN_LABELS, NO_LABELLING, SCORE_RULE

_RULES = (
    f"node scores: {SCORE_RULE}",
    f"pair scores: {SCORE_RULE}, and a weight finite",
    "labels must be from 0 to {last}, or -1 or -100 for unlabelled",
    "each set in tags must hold a label",
    "node_weight must be finite and at least 0",
    FORBIDDEN_LABELS,
    NO_LABELLING,
)
# Places among the flags: one for each rule, and then two facts that are no faults.
NODES, PAIRS, LABELS, SETS, WEIGHTS, HELD, FREE, WIDE, BANS = map(tl.constexpr, range(9))
N_FLAGS = 9
_MESSAGES = tl.constexpr(
    tuple(
        f'maxsum: {rule.format(last="k - 1")}. backend="kernels" names the place' for rule in _RULES
    )
)


@triton.jit
def note(Flags: tl.tensor, place: tl.constexpr, is_so: tl.tensor) -> None:
    tl.store(Flags + place + tl.zeros(is_so.shape, tl.int32), 1, is_so)


def conclude(
    bounds: Tensor, flags: Tensor, k: int, dtype: torch.dtype, is_summed: bool, may_be_empty: bool
) -> Tensor:
    """The free side's bounds, (sides, batch), less the held side's, if no rule was broken.

    On a GPU a fault is a device-side assertion, so that nothing waits for the answer.
    `may_be_empty` lets an example have no allowed labelling.
    """
    sides, size = bounds.shape
    losses = bounds.new_empty(() if is_summed else size, dtype=dtype)
    _conclude[(1,)](
        bounds, flags, losses, size, sides, is_summed, may_be_empty, sanitize_overflow=False
    )
    if tensors.is_readable(flags):
        for rule, is_broken in zip(_RULES, flags.tolist(), strict=False):
            if is_broken:
                kind = NoLabellingError if rule is NO_LABELLING else InputError
                raise kind(rule.format(last=k - 1))
    return losses


@triton.jit(debug=True, do_not_specialize=["size"])
def _conclude(
    Bounds: tl.tensor,
    Flags: tl.tensor,
    Losses: tl.tensor,
    size: tl.tensor,
    SIDES: tl.constexpr,
    IS_SUMMED: tl.constexpr,
    MAY_BE_EMPTY: tl.constexpr,
) -> None:
    first, total = 0, tl.zeros([256], tl.float64)
    while first < size:
        example = first + tl.arange(0, 256)
        losses = tl.load(Bounds + example, example < size, 0.0)
        if SIDES == 2:
            held = tl.load(Bounds + size + example, example < size, 0.0)
            note(Flags, HELD, held == FORBIDDEN)
            losses -= held
        elif not MAY_BE_EMPTY:
            note(Flags, FREE, losses == FORBIDDEN)
        if not IS_SUMMED:
            tl.store(Losses + example, losses, example < size)
        first, total = first + 256, total + losses
    if IS_SUMMED:
        tl.store(Losses, tl.sum(total))
    tl.debug_barrier()
    for place in tl.static_range(WIDE):
        tl.device_assert(tl.load(Flags + place) == 0, _MESSAGES[place])
