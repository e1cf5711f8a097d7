"""What the kernels find out about their input, and how a fault reaches the caller."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from maxsum.core.errors import InputError, NoLabellingError
from maxsum.torch import tensors
from maxsum.torch.fused.semiring import FORBIDDEN
from maxsum.torch.tensors import FORBIDDEN_LABELS, LABEL_RULE, NO_LABELLING, SCORE_RULE, WEIGHT_RULE

_RULES = (
    f"node scores: {SCORE_RULE}",
    f"pair scores: {SCORE_RULE}, and a weight finite",
    f"labels {LABEL_RULE}",
    "each set in tags must hold a label",
    f"node_weight {WEIGHT_RULE}",
    FORBIDDEN_LABELS,
    NO_LABELLING,
)
# Places among the flags: one for each rule, and then two facts that are no faults.
NODES, PAIRS, LABELS, SETS, WEIGHTS, HELD, FREE, WIDE, BANS = map(tl.constexpr, range(9))
N_FLAGS = 9
# The options of a launch that keeps its assertions.
ASSERTING = {"debug": True, "sanitize_overflow": False}
_MESSAGES = tl.constexpr(
    tuple(
        f'maxsum: {rule.format(last="k - 1")}. backend="kernels" names the place' for rule in _RULES
    )
)


@triton.jit
def note(Flags: tl.tensor, place: tl.constexpr, is_so: tl.tensor) -> None:
    tl.store(Flags + place + tl.zeros(is_so.shape, tl.int32), 1, is_so)


def conclude(bounds: Tensor, flags: Tensor, k: int, dtype: torch.dtype, is_summed: bool) -> Tensor:
    """The free side's bounds, (sides, batch), less the held side's, if no rule was broken."""
    sides, size = bounds.shape
    losses = bounds.new_empty(() if is_summed else size, dtype=dtype)
    conclude_in_kernel[(1,)](bounds, flags, losses, size, 1.0, sides, is_summed, False, **ASSERTING)
    raise_faults(flags, k)
    return losses


def raise_faults(flags: Tensor, k: int) -> None:
    """Only on the CPU. On a GPU a fault is a device-side assertion, so that nothing waits."""
    if tensors.is_readable(flags):
        for rule, is_broken in zip(_RULES, flags.tolist(), strict=False):
            if is_broken:
                kind = NoLabellingError if rule is NO_LABELLING else InputError
                raise kind(rule.format(last=k - 1))


@triton.jit(do_not_specialize=["size"])
def conclude_in_kernel(
    Bounds: tl.tensor,
    Flags: tl.tensor,
    Losses: tl.tensor,
    size: tl.tensor,
    scale: tl.float64,
    SIDES: tl.constexpr,
    IS_SUMMED: tl.constexpr,
    MAY_BE_EMPTY: tl.constexpr,
) -> None:
    """`MAY_BE_EMPTY` lets an example have no allowed labelling."""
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
        tl.store(Losses, tl.sum(total) * scale)
    tl.debug_barrier()
    for place in tl.static_range(WIDE):
        tl.device_assert(tl.load(Flags + place) == 0, _MESSAGES[place])
