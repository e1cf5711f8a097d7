"""What `maxsum warmup` runs to compile this package's kernels."""

import torch

from maxsum.torch.module import MaxSumLoss


def rehearse() -> None:
    unary, table, labels = torch.zeros(1, 3, 2), torch.eye(2), torch.zeros(1, 3, dtype=torch.long)
    for smoothing in (0.0, 0.3):
        loss = MaxSumLoss(smoothing=smoothing)
        loss(unary, table, labels)
        loss.decode(unary, table)
