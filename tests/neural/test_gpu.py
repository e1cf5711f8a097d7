"""What only a real GPU can show: races, waits for the host, and CUDA graphs."""

import subprocess
import sys

import numpy as np
import pytest

import maxsum as ms

torch = pytest.importorskip("torch")
from maxsum.torch import CRF, MaxSumLoss  # noqa: E402

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"),
    pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning"),
]
GRID, K = ms.Graph.grid(24, 24), 5


def scattered(n, seed):
    """Most edges meet at a few hubs."""
    rng = np.random.default_rng(seed)
    pairs = np.column_stack([rng.integers(n, size=3 * n), n * rng.random(3 * n) ** 6]).astype(int)
    return ms.Graph(n, rng.permutation(n)[pairs[pairs[:, 0] != pairs[:, 1]]])


class Model(torch.nn.Module):
    def __init__(self, backend="triton"):
        super().__init__()
        torch.manual_seed(0)
        self.linear, self.table = torch.nn.Linear(4, K), torch.nn.Parameter(torch.randn(K, K))
        self.crf = CRF(K, constraints=[(0, K - 1)], backend=backend)
        self.loss = MaxSumLoss(GRID, backend=backend)

    def forward(self, x, labels, mask, ids=None):
        unary = self.linear(x)
        on_grid = self.loss(unary, self.table, labels, mask=mask, ids=ids)
        return self.crf(unary, labels, mask) + on_grid + self.loss(unary, ms.Potts(0.3), labels)


def new_batch(seed=0):
    torch.manual_seed(seed)
    shape = 16, GRID.n_nodes
    made = torch.randn(*shape, 4), torch.randint(-1, K - 1, shape), torch.rand(shape) > 0.1
    return [own.cuda() for own in made]


def step(model, *batch):
    value = model(*batch)
    return value.detach(), *torch.autograd.grad(value, [*model.parameters()])


def assert_near(found, expected, tolerance=1e-4):
    for own, theirs in zip(found, expected, strict=True):
        torch.testing.assert_close(own, theirs, rtol=0, atol=tolerance * theirs.abs().max().item())


@pytest.mark.parametrize(
    ("graph", "size", "k", "term"),
    [
        (ms.Graph.grid(90, 130), 5, 21, None),
        (ms.Graph.grid(150, 70, neighbours=8), 3, 6, ms.Potts),
        (ms.Graph.grid(20, 20), 2, 200, ms.TruncatedQuadratic),
        (ms.Graph.grid(12, 12), 2, 300, None),
        (scattered(5000, 0), 3, 7, None),
        ([scattered(300 - i, i) for i in range(40)], 40, 3, None),
        (ms.Graph.from_parents([-1, *(np.arange(1, 9000) // 3)]), 70, 4, None),
    ],
)
def test_large_sweeps_give_the_cpus_answer_and_repeat_exactly(graph, size, k, term):
    torch.manual_seed(0)
    n = 300 if isinstance(graph, list) else graph.n_nodes
    unary, labels = (
        torch.randn(size, n, k).cuda(),
        torch.randint(-1, max(k - 1, 1), (size, n)).cuda(),
    )
    pairwise = torch.rand(size, graph.n_edges).cuda() if term else torch.randn(k, k).cuda()
    if not term:
        pairwise[-1, :-1] = -torch.inf
    scores, mask = (unary.requires_grad_(), pairwise.requires_grad_()), torch.rand(size, n) > 0.02
    # The first example is likely to be a forest, and the second to be sparse but not one.
    mask[:2] &= torch.rand(2, n) < torch.tensor([[0.08], [0.35]])

    def answers(backend):
        loss = MaxSumLoss(backend=backend)
        value = loss(unary, term(pairwise) if term else pairwise, labels, graph=graph, mask=mask)
        return value, *torch.autograd.grad(value, scores)

    first = answers("triton")
    assert_near(first, answers("kernels"), 1e-3)
    for _ in range(20):
        torch.testing.assert_close(answers("triton"), first, rtol=0, atol=0)


@pytest.mark.parametrize("term", [None, ms.Potts])
def test_the_sweeps_labels_have_the_score_and_the_gap_that_they_claim(term):
    from maxsum.torch.fused import graphs

    torch.manual_seed(0)
    loss, unary = MaxSumLoss(ms.Graph.grid(200, 150)), torch.randn(2, 30_000, K).cuda()
    unary -= unary.amax(2, keepdim=True)
    pairwise = term(0.5) if term else 0.3 * torch.randn(K, K).cuda()
    call = loss._read(unary, pairwise, None, None)
    runs = [graphs.Sweeps(call, graphs.plan_of(call)).maximise(3) for _ in range(20)]
    torch.testing.assert_close(runs[1:], runs[:-1], rtol=0, atol=0)
    found = loss.decode(unary, pairwise)
    for i, problem in enumerate(loss.problems(unary, pairwise)):
        labels, bound, score = (own[0, i] for own in runs[0])
        best = ms.solve(problem, "dual", work_limit=1e9)
        assert problem.score(labels) == pytest.approx(score.item(), rel=1e-12)
        assert best.score <= bound
        cost = problem.graph.n_edges * problem.table(0).max() - problem.score(found[i])
        assert best.score - problem.score(found[i]) <= 1e-3 * cost


@pytest.mark.parametrize("shape", [(300, 40, 9), (3, 5000, 24), (5, 70, 100), (3, 60, 700)])
def test_large_chains_give_the_cpus_answer_and_repeat_exactly(shape):
    torch.manual_seed(0)
    emissions, tags = torch.randn(shape).cuda().requires_grad_(), torch.randint(-1, 3, shape[:2])
    crf, mask = CRF(shape[2]).cuda(), torch.rand(shape[:2]) > 0.2
    torch.nn.init.normal_(crf.transitions)

    def answers(backend):
        crf.backend = backend
        return (
            *step(crf, emissions, tags, mask),
            crf.marginals(emissions, mask),
            crf.decode(emissions, mask),
        )

    first = answers("triton")
    assert_near(first, answers("kernels"))
    for _ in range(20):
        torch.testing.assert_close(answers("triton"), first, rtol=0, atol=0)


@pytest.mark.parametrize("is_deterministic", [False, True])
def test_a_step_never_waits_for_the_gpu(is_deterministic, monkeypatch):
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    model, batch = Model("auto").cuda(), new_batch()
    expected = step(Model("kernels").cuda(), *batch)
    torch.use_deterministic_algorithms(is_deterministic)
    torch.cuda.set_sync_debug_mode("error")
    try:
        found = [step(model, *batch), step(model, *batch, range(16))]
        step(model, *batch, range(16))
        model.crf.decode(model.linear(batch[0]), batch[2])
        model.loss.marginals(model.linear(batch[0]), model.table)
    finally:
        torch.cuda.set_sync_debug_mode("default")
        torch.use_deterministic_algorithms(False)
    torch.testing.assert_close(*found, rtol=0, atol=0)
    assert_near(found[0], expected)


@pytest.mark.parametrize("n_decoded", [1, 16])
def test_a_cuda_graph_replays_a_step_and_its_decoding(n_decoded):
    """Outside a CUDA graph, one example is decoded on the CPU."""
    model, eager, batch = Model("auto").cuda(), Model().cuda(), new_batch()

    def work(model):
        unary = model.linear(batch[0][:n_decoded]).detach()
        labels = model.crf.decode(unary), model.loss.decode(unary, model.table, graph="chain")
        return *step(model, *batch, range(16)), *labels

    with torch.cuda.stream(stream := torch.cuda.Stream()):
        stream.wait_stream(torch.cuda.default_stream())
        work(model)
    torch.cuda.synchronize()
    work(eager)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        found = work(model)
    for seed in 1, 2:
        for own, new in zip(batch, new_batch(seed), strict=True):
            own.copy_(new)
        graph.replay()
        assert_near(found, work(eager), 1e-5)


@pytest.mark.parametrize("mode", ["default", "reduce-overhead"])
def test_it_compiles(mode):
    torch.compiler.reset()
    model = Model().cuda()
    compiled = torch.compile(model, mode=mode, fullgraph=True)
    for seed in range(4):
        torch.compiler.cudagraph_mark_step_begin()
        assert_near(step(compiled, *new_batch(seed)), step(model, *new_batch(seed)))


@pytest.mark.parametrize("dtype", [torch.half, torch.bfloat16])
def test_autocast(dtype):
    with torch.autocast("cuda", dtype):
        found = [step(Model(own).cuda(), *new_batch()) for own in ("triton", "kernels")]
    assert found[0][0].dtype == torch.float
    assert_near(*found, 1e-2)


@pytest.mark.parametrize("size", [1, 200])
def test_the_plain_questions_answer_on_the_scores_device(size):
    crf, emissions = CRF(K, class_weight=range(1, K + 1)), torch.randn(size, 6, K)
    expected = crf(emissions, emissions.argmax(2)), *crf.decode_top(emissions, 2)
    crf, emissions = crf.cuda(), emissions.cuda()
    found = crf(emissions, emissions.argmax(2)), *crf.decode_top(emissions, 2)
    assert_near(found, [own.cuda() for own in expected])
    assert crf.sample(emissions, 3).is_cuda


def test_a_fault_is_a_device_side_assertion_that_names_its_cause():
    script = (
        "import torch; from maxsum.torch import CRF;"
        "print(CRF(2).cuda()(torch.zeros(1, 1, 2).cuda(), torch.tensor([[2]]).cuda()))"
    )
    ending = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert ending.returncode
    assert "labels must be from 0" in ending.stdout + ending.stderr
