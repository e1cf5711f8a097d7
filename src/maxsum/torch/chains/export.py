"""The Viterbi algorithm with loops that an exporter keeps, so that any length will do."""

import torch
from torch import Tensor

from maxsum.torch.chains.plain import origin
from maxsum.torch.tensors import is_tracing


def is_exporting() -> bool:
    # PyTorch 2.4 lacks `torch.compiler.is_exporting`, and in 2.11 it is true under `torch.compile`.
    is_in_export = getattr(torch.compiler, "_is_exporting_flag", False)
    return is_tracing() or is_in_export


def viterbi(steps: Tensor, ends: Tensor) -> Tensor:
    if is_tracing():
        return torch.jit.script(_in_loops)(origin(ends), steps, ends)
    from torch._higher_order_ops.scan import scan

    def forwards(best: Tensor, step: Tensor) -> tuple[Tensor, Tensor]:
        best, before = (best[:, :, None] + step).max(1)
        return best, before

    def backwards(label: Tensor, before: Tensor) -> tuple[Tensor, Tensor]:
        return before.gather(1, label), label.clone()

    best, pointers = scan(forwards, origin(ends), steps.transpose(0, 1))
    labels = scan(backwards, (best + ends).argmax(1, keepdim=True), pointers.flip(0))[1]
    return labels.flip(0)[..., 0].transpose(0, 1)


def _in_loops(best: Tensor, steps: Tensor, ends: Tensor) -> Tensor:
    """For the older exporter, which takes TorchScript."""
    pointers, labels, n = [], [], steps.shape[1]
    for t in range(n):
        best, before = (best[:, :, None] + steps[:, t]).max(1)
        pointers.append(before)
    label, stacked = (best + ends).argmax(1, keepdim=True), torch.stack(pointers)
    for t in range(n):
        labels.append(label)
        label = stacked[n - 1 - t].gather(1, label)
    return torch.cat(labels, 1).flip(1)
