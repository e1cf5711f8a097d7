"""One rank of `DistributedDataParallel` on loopback: `two_processes.py FOLDER RANK`."""

import os
import sys
from pathlib import Path

import torch

import maxsum as ms
from maxsum.torch import CRF, MaxSumLoss


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.crf = torch.nn.Parameter(torch.eye(3)), CRF(3, constraints=[(0, 2)])
        self.loss = MaxSumLoss(ms.Graph.grid(2, 3), sweeps=1)

    def forward(self, ids):
        return self.crf(UNARY[ids], LABELS[ids]) + self.loss(
            UNARY[ids], self.table, LABELS[ids], ids=ids
        )


def train(model, ids, n_steps):
    optimiser = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(n_steps):
        optimiser.zero_grad()
        model(ids).backward()
        optimiser.step()
    return [*model.parameters()]


if __name__ == "__main__":
    folder, rank = Path(sys.argv[1]), int(sys.argv[2])
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.manual_seed(0)
    UNARY, LABELS, own = torch.randn(4, 6, 3), torch.randint(1, 3, (4, 6)), [rank, rank + 2]
    torch.distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    first, resumed = (torch.nn.parallel.DistributedDataParallel(Model()) for _ in range(2))
    train(first, own, 2)
    torch.save(first.state_dict(), folder / f"{rank}.pt")
    resumed.load_state_dict(torch.load(folder / f"{rank}.pt"))
    expected = train(first, own, 2)
    torch.testing.assert_close(train(resumed, own, 2), expected, rtol=0, atol=0)
    torch.testing.assert_close(train(Model(), [0, 1, 2, 3], 4), expected)
    torch.distributed.destroy_process_group()
