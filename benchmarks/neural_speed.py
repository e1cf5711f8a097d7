"""The loss with its gradients, and decoding: beside pytorch-crf on chains, and on other graphs."""

from common import report, timed

# isort: split
import torch
from torchcrf import CRF

import maxsum as ms
from maxsum.tasks import sudoku
from maxsum.torch import MaxSumLoss

REPEATS = 51


def milliseconds(function):
    function()  # compiles
    return 1000 * timed(function, REPEATS)[1]


def chains(size, n, k):
    """Lengths run from n / 2 to n. With these options both compute the same function."""
    unary, labels = torch.randn(size, n, k, requires_grad=True), torch.randint(k, (size, n))
    mask = torch.arange(n) < torch.randint(n // 2, n + 1, (size, 1))
    peer, loss = CRF(k, batch_first=True), MaxSumLoss(margin=0, smoothing=1)
    for ends in peer.start_transitions, peer.end_transitions:
        torch.nn.init.zeros_(ends)
    scores = unary, peer.transitions

    def ours():
        value = loss(*scores, labels, mask=mask)
        return value, *torch.autograd.grad(value, scores)

    def theirs():
        value = -peer(unary, labels, mask, reduction="mean")
        return value, *torch.autograd.grad(value, scores)

    torch.testing.assert_close(ours(), theirs(), rtol=1e-3, atol=1e-4)
    decoders = (
        lambda: loss.decode(*scores, mask=mask),
        torch.no_grad()(lambda: peer.decode(unary, mask)),
    )
    for what, pair in ("loss and gradients", (ours, theirs)), ("decode", decoders):
        mine, peers = map(milliseconds, pair)
        name = f"{size} chains of {n}, {k} labels, {what}"
        report(name, f"{mine:.2f} ms", f"below pytorch-crf's {peers:.2f} ms", mine < peers)


def with_cycles(name, graph, size, k, *leading):
    unary = torch.randn(size, graph.n_nodes, k, requires_grad=True)
    tables = torch.randn(*leading, k, k, requires_grad=True)
    labels, loss = torch.randint(k, unary.shape[:2]), MaxSumLoss(graph, sweeps=1)
    taken = milliseconds(lambda: loss(unary, tables, labels, ids=range(size)).backward())
    print(f"{size} of {name}, tables {tuple(tables.shape)}, one sweep: {taken:.1f} ms")


if __name__ == "__main__":
    torch.manual_seed(0)
    for shape in (1, 20, 9), (32, 14, 26), (32, 50, 9), (64, 128, 17), (32, 50, 100):
        chains(*shape)
    with_cycles("Sudoku's graph", sudoku.GRAPH, 32, 9)
    with_cycles("all pairs of 81 nodes", ms.Graph.complete(81), 8, 9, 3240)
    with_cycles("a 64 × 64 grid", ms.Graph.grid(64, 64), 8, 2, 8, 8064)
