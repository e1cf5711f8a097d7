"""Both modules under PyTorch's compilers, formats and other tools."""

import copy
import subprocess
import sys
from pathlib import Path

import pytest

import maxsum as ms

torch = pytest.importorskip("torch")
from maxsum.torch import CRF, MaxSumLoss  # noqa: E402

# PyTorch's tools warn of each other's deprecations.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
BACKENDS = "kernels", "triton", "torch"
GRID, NAMES = ms.Graph.grid(2, 3), ["O", "B-X", "I-X"]
LABELS = torch.tensor([[0, 1, 2, 1, 0, 0], [1, -100, 0, 1, -1, 1]])
MASK = torch.tensor([[1, 1, 1, 1, 1, 0], [1, 1, 1, 0, 1, 1]]).bool()


class Model(torch.nn.Module):
    def __init__(self, backend="auto", **options):
        super().__init__()
        torch.manual_seed(0)
        self.linear, self.table = torch.nn.Linear(4, 3), torch.nn.Parameter(torch.randn(3, 3))
        self.crf = CRF(NAMES, constraints="bio", backend=backend)
        self.loss = MaxSumLoss(GRID, sweeps=1, backend=backend, **options)
        torch.nn.init.normal_(self.crf.transitions)

    def forward(self, x, labels, mask, ids=None):
        unary = self.linear(x)
        on_grid = self.loss(unary, self.table, labels, mask=mask, ids=ids)
        by_distance = self.loss(unary, ms.Potts(self.table[0, 0]), labels, graph=[GRID, GRID])
        return self.crf(unary, labels, mask=mask) + on_grid + by_distance


@pytest.fixture
def batch(draw):
    return draw(2, 6, 4).detach().float(), LABELS, MASK


def step(model, *batch):
    value = model(*batch)
    return value, *torch.autograd.grad(value, [*model.parameters()])


@pytest.mark.parametrize("backend", BACKENDS)
def test_they_compile_without_a_graph_break(batch, backend):
    torch.compiler.reset()
    eager, model = Model(backend), Model(backend)
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    for ids in torch.arange(2), torch.arange(2), [1, 0]:
        torch.testing.assert_close(step(compiled, *batch, ids), step(eager, *batch, ids))


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_marginals_compile(draw, backend):
    torch.compiler.reset()
    loss, scores = Model(backend).loss, (draw(2, 6, 3), draw(3, 3))
    found = torch.compile(lambda *own: loss.marginals(*own), fullgraph=True, backend="aot_eager")(
        *scores
    )
    torch.testing.assert_close(found, loss.marginals(*scores))
    assert not found.requires_grad


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_layer_does_not_compile_for_each_length(draw, backend):
    torch.compiler.reset()
    crf, graphs = Model(backend).crf, []

    def ask(emissions):
        return (
            crf(emissions, emissions[..., :2].argmax(2)),
            crf.decode(emissions),
            crf.log_partition(emissions),
        )

    compiled = torch.compile(
        ask, fullgraph=True, dynamic=True, backend=lambda graph, _: graphs.append(graph) or graph
    )
    for n in 5, 9, 14, 4, 11:
        torch.testing.assert_close(compiled(emissions := draw(2, n, 3).detach()), ask(emissions))
    assert len(graphs) <= 2


@pytest.mark.skipif(torch.__version__ < "2.7", reason="older exporters keep fake tensors")
@pytest.mark.filterwarnings("ignore:Attempted to insert", "ignore:Node ")
@pytest.mark.parametrize("backend", BACKENDS)
def test_an_exported_model_trains(batch, backend):
    model = Model(backend)
    exported = torch.export.export(model, batch, strict=False).module()
    torch.testing.assert_close(step(exported, *batch), step(model, *batch))


@pytest.mark.parametrize("backend", BACKENDS)
def test_functional_gradients(batch, backend):
    model = Model(backend)
    found = torch.func.grad(lambda own: torch.func.functional_call(model, own, batch))(
        dict(model.named_parameters())
    )
    torch.testing.assert_close(tuple(found.values()), step(model, *batch)[1:])


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("dtype", [torch.half, torch.bfloat16])
def test_autocast_gives_a_single_precision_loss(backend, dtype):
    scores, labels = torch.tensor([6144.0, 0, 0]).expand(1, 12, 3).to(dtype), torch.ones(1, 12)
    with torch.autocast("cpu", dtype):
        losses = (
            MaxSumLoss(backend=backend)(scores, torch.zeros(3, 3, dtype=dtype), labels),
            CRF(3, backend=backend).to(dtype)(scores, labels),
        )
    torch.testing.assert_close(torch.stack(losses), torch.tensor([73_740.0, 73_728]))


@pytest.mark.parametrize("constraints", [(), [ms.Count(None, 0, at_most=4)]])
def test_shapes_follow_on_the_meta_device(batch, constraints):
    model, given = Model(constraints=constraints).to("meta"), [own.to("meta") for own in batch]
    optimiser = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(2):
        model(*given, ["a", "b"]).backward()
        optimiser.step()
    assert all(own.grad.is_meta for own in model.parameters())
    emissions = model.linear(given[0])
    assert model.crf.decode(emissions, given[2]).is_meta
    assert model.crf.marginals(emissions, given[2]).is_meta


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize("backend", ["kernels", "torch"])
def test_a_trace_follows_its_input_or_is_refused(draw, backend):
    model, (first, second) = Model(backend).requires_grad_(False), draw(2, 1, 6, 3).detach()
    with torch.no_grad():
        for ask in model.crf.marginals, model.crf.decode:
            traced = torch.jit.trace(lambda own: ask(own), first)  # noqa: B023
            torch.testing.assert_close(traced(second), ask(second))
        for ask in model.loss.marginals, model.loss.decode:
            with pytest.raises(ms.InputError, match="for a constant"):
                torch.jit.trace(lambda own: ask(own, model.table), first)  # noqa: B023


def by_safetensors(trained, fresh, folder):
    module = pytest.importorskip("safetensors.torch")
    module.save_file(trained.state_dict(), folder / "model")
    fresh.load_state_dict(module.load_file(folder / "model"))


def by_distributed_checkpoint(trained, fresh, folder):
    import torch.distributed.checkpoint as checkpoint

    if torch.__version__ < "2.7":
        pytest.skip("older versions may cut the state to the size of the fresh module's")
    checkpoint.save(trained.state_dict(), checkpoint_id=folder)
    checkpoint.load(state := fresh.state_dict(), checkpoint_id=folder)
    fresh.load_state_dict(state)


def by_copy(trained, fresh, folder):
    fresh.load_state_dict(copy.deepcopy(trained.state_dict()))


@pytest.mark.filterwarnings("ignore:torch.distributed is", "ignore:TypedStorage is")
@pytest.mark.parametrize("carry", [by_safetensors, by_distributed_checkpoint, by_copy])
def test_phi_survives_each_format(batch, tmp_path, carry):
    trained, fresh = Model(), Model()
    first = trained(*batch, ["a", 7])
    carry(trained, fresh, tmp_path)
    assert fresh(*batch, ["a", 7]) == trained(*batch, ["a", 7]) != first


def test_a_damaged_state_is_named(batch):
    (model := Model())(*batch, [0, 1])
    with pytest.raises(ms.InputError, match="damaged"):
        model.loss.set_extra_state(model.loss.get_extra_state()[:-9])


def test_a_pretrained_model_saves_and_loads_both(batch, tmp_path):
    transformers = pytest.importorskip("transformers")

    class Pretrained(transformers.PreTrainedModel):
        config_class = transformers.BertConfig

        def __init__(self, config):
            super().__init__(config)
            self.inner = Model()
            self.post_init()

    trained = Pretrained(transformers.BertConfig())
    first = trained.inner(*batch, [0, 1])
    trained.save_pretrained(tmp_path)
    loaded = Pretrained.from_pretrained(tmp_path).train()
    assert loaded.inner(*batch, [0, 1]) == trained.inner(*batch, [0, 1]) != first


class Decoder(Model):
    def forward(self, x, mask):
        return self.crf.decode(self.linear(x), mask=mask)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dynamo", [True, False])
def test_decode_runs_in_onnx_at_other_lengths(draw, batch, tmp_path, dynamo):
    runtime, _ = pytest.importorskip("onnxruntime"), pytest.importorskip("onnxscript")
    if dynamo and torch.__version__ < "2.13":
        pytest.skip("older exporters may have no translation of a scan")
    model, axes, path = Decoder().eval(), {0: "batch", 1: "length"}, tmp_path / "model.onnx"
    del model.loss
    shapes = {"dynamic_shapes" if dynamo else "dynamic_axes": {"x": axes, "mask": axes}}
    torch.onnx.export(
        model, (batch[0], MASK), path, input_names=["x", "mask"], dynamo=dynamo, **shapes
    )
    session = runtime.InferenceSession(path)
    for size, n in (1, 1), (3, 4), (2, 41):
        x, mask = 3 * draw(size, n, 4).detach().float(), draw(size, n) > -0.5
        (found,) = session.run(None, {"x": x.numpy(), "mask": mask.numpy()})
        assert found.tolist() == model(x, mask).tolist()


@pytest.mark.skipif(sys.platform != "linux", reason="the loopback interface is named for Linux")
def test_two_processes_train_as_one_and_resume(tmp_path):
    command = [sys.executable, Path(__file__).with_name("two_processes.py"), tmp_path]
    processes = [subprocess.Popen([*command, str(rank)]) for rank in (0, 1)]
    try:
        assert [process.wait(timeout=300) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
