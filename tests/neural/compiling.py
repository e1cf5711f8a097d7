"""Compile the Triton kernels for a GPU that is not there: `compiling.py CAPABILITY`.

Scores are on the meta device, and each launch is replaced by its compilation. It prints a line of
JSON for each distinct kernel. Triton must not be interpreting, so this is a process of its own.
"""

import json
import sys
from types import SimpleNamespace

import torch
import triton
from triton.backends.compiler import GPUTarget

import maxsum as ms
from maxsum.torch import MaxSumLoss
from maxsum.torch.fused import chains, graphs
from maxsum.torch.fused.scores import Truth


def compile_instead(capability, show):
    target, run, seen = GPUTarget("cuda", capability, 32), triton.JITFunction.run, set()
    driver = SimpleNamespace(
        get_current_target=lambda: target,
        get_current_device=lambda: 0,
        get_current_stream=lambda _: 0,
    )
    triton.runtime.driver.set_active(driver)

    def compiled(function, *arguments, **options):
        kernel = run(function, *arguments, **options | {"warmup": True})
        if kernel.hash not in seen:
            seen.add(kernel.hash)
            show(kernel)

    triton.JITFunction.run = compiled


def on_chains(size, n, k, dtype=torch.float):
    emissions, table = torch.empty(size, n, k, dtype=dtype), torch.empty(k + 2, k)
    truth = Truth(torch.empty(size, n, dtype=torch.long), 1.0, None, torch.empty(k))
    chains.evaluate(emissions, table, torch.empty(size, n, dtype=torch.bool), truth, 1.0, True, 1.0)
    chains.decode(emissions, table, None)


def on_graph(graph, size, k, term=None, dtype=torch.float):
    unary = torch.empty(size, graph.n_nodes, k, dtype=dtype)
    pairwise = term(torch.empty(graph.n_edges)) if term else torch.empty(k, k)
    mask = torch.empty(unary.shape[:2], dtype=torch.bool) if term is ms.Potts else None
    call = MaxSumLoss(graph)._read(unary, pairwise, None, mask)
    graphs.Sweeps(call, graphs.plan_of(call)).maximise(1)
    call = call._replace(labels=torch.empty(unary.shape[:2], dtype=torch.long))
    graphs.evaluate(call, graphs.plan_of(call), None)


def show(kernel):
    orders = [own for own in ("acquire", "release") if f".{own}." in kernel.asm["ptx"]]
    print(json.dumps({"name": kernel.name, "shared": kernel.metadata.shared, "orders": orders}))


if __name__ == "__main__":
    compile_instead(int(sys.argv[1]), show)
    with torch.device("meta"):
        on_chains(64, 128, 17, torch.bfloat16)
        on_chains(16, 256, 400, torch.double)
        on_graph(ms.Graph.grid(128, 128), 16, 21)
        on_graph(ms.Graph.grid(128, 128), 4, 21, ms.Potts)
        on_graph(ms.Graph.complete(40), 2, 300, ms.TruncatedQuadratic, torch.double)
