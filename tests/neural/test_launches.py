"""What the Triton back end would ask of a GPU, found out without one."""

import json
import os
import subprocess
import sys
from pathlib import Path
from weakref import finalize

import pytest

import maxsum as ms

torch, triton = pytest.importorskip("torch"), pytest.importorskip("triton", "3.6")
from torch.utils._python_dispatch import TorchDispatchMode  # noqa: E402

from maxsum.torch import CRF, MaxSumLoss, backends  # noqa: E402
from maxsum.torch.fused import graphs  # noqa: E402
from maxsum.torch.graphs import operator  # noqa: E402

KERNELS = {"_read", "scan", "differentiate_nodes", "_differentiate", "sweep"}
KERNELS |= {"make_arc_consistent", "conclude_in_kernel", "_peel"}


@pytest.mark.parametrize("capability", [80, 90])
def test_each_kernel_compiles_within_any_gpus_shared_memory(capability, tmp_path):
    settings = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, Path(__file__).with_name("compiling.py"), str(capability)]
    ending = subprocess.run(command, env=settings, capture_output=True, text=True)
    assert not ending.returncode, ending.stderr
    kernels = [*map(json.loads, ending.stdout.splitlines())]
    assert {own["name"] for own in kernels} == KERNELS
    assert max(own["shared"] for own in kernels) <= 48 * 1024
    waiting = [own for own in kernels if own["name"] in ("sweep", "make_arc_consistent")]
    assert all(own["orders"] == ["acquire", "release"] for own in waiting)


class Ledger(TorchDispatchMode):
    """Counts the operations that write, and the most bytes that are held at once."""

    def __init__(self):
        super().__init__()
        self.launches = self.held = self.most = 0

    def __torch_dispatch__(self, operation, _, given=(), named=None):
        found = operation(*given, **named or {})
        self.launches += not (operation.is_view or "empty" in operation.__name__)
        if not (operation.is_view or operation._schema.is_mutable):
            self.hold(size := found.untyped_storage().nbytes())
            finalize(found.untyped_storage(), self.hold, -size)
        return found

    def hold(self, size):
        self.held += size
        self.most = max(self.most, self.held)


@pytest.fixture
def ledger(monkeypatch):
    """Scores are on the meta device, where reading a value would raise. No kernel is run."""
    found = Ledger()

    def launcher(*_):
        def launch(*_, **__):
            found.launches += 1

        return launch

    monkeypatch.setattr(backends, "_obstacle", lambda _: "")
    monkeypatch.setattr(triton.runtime.jit.KernelInterface, "__getitem__", launcher)
    with torch.device("meta"):
        yield found


@pytest.mark.parametrize("n", [1, 256, 100_000])
def test_a_chains_step_takes_few_launches_and_little_memory(ledger, n):
    crf = CRF(400, constraints=[(0, 1)], backend="triton").to("meta")
    emissions = torch.empty(16, n, 400, requires_grad=True)
    tags, mask = torch.empty(16, n, dtype=torch.long), torch.empty(16, n, dtype=torch.bool)
    with ledger:
        crf(emissions, tags, mask).backward()
    assert 4 < ledger.launches < 20
    assert 16 * n * 400 * 4 < ledger.most < 100e6 * max(n / 256, 1)


@pytest.mark.parametrize("term", [None, ms.Potts])
def test_a_grids_step_reads_nothing_and_has_no_table_for_each_edge(ledger, term):
    counts, k = [], 200
    for side in 16, 64:
        loss = MaxSumLoss(grid := ms.Graph.grid(side, side), backend="triton")
        unary = torch.empty(4, side**2, k, requires_grad=True)
        pairwise = torch.empty((4, grid.n_edges) if term else (k, k), requires_grad=True)
        labels, mask = torch.empty(4, side**2), torch.empty(4, side**2, dtype=torch.bool)
        call = loss._read(unary.detach(), term(pairwise) if term else pairwise, None, mask)
        ledger.launches = 0
        with ledger, torch.no_grad():
            graphs.evaluate(call := call._replace(labels=labels), graphs.plan_of(call), None)
        counts.append(ledger.launches)
    assert counts[0] == counts[1]
    assert ledger.most < 2 * (2 * 4 * grid.n_edges * 2 * k * 8)  # twice φ


@pytest.mark.parametrize(
    ("graph", "size", "is_fused"),
    [
        (ms.Graph.chain(5000), 1, False),
        (ms.Graph.chain(50), 64, True),
        (ms.Graph.grid(64, 64), 8, True),
    ],
)
def test_auto_leaves_deep_and_narrow_graphs_to_the_cpu(ledger, monkeypatch, graph, size, is_fused):
    monkeypatch.setattr(operator, "may_fuse", lambda *_: True)
    call = MaxSumLoss(graph)._read(
        torch.empty(size, graph.n_nodes, 9), torch.empty(9, 9), None, None
    )
    assert (operator.fused_plan(call) is not None) == is_fused
    assert operator.fused_plan(call._replace(backend="triton")) is not None


def test_triton_says_what_it_needs():
    with pytest.raises(ms.InputError, match="needs scores on an NVIDIA GPU"):
        CRF(2, backend="triton").to("meta").decode(torch.empty(1, 1, 2, device="meta"))
