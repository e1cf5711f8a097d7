"""`MaxSumLoss` as a PyTorch module: its state, its types, and what it says to bad input."""

import copy
import io
import re
import subprocess
import sys

import numpy as np
import pytest

import maxsum as ms

torch = pytest.importorskip("torch")
from maxsum.torch import MaxSumLoss  # noqa: E402

GRID = ms.Graph.grid(2, 3)
LABELS = torch.tensor([[0, 2, 1, 1, 0, 0], [2, -1, 0, 1, -1, 1]])


@pytest.fixture
def batch(draw):
    return draw(2, 6, 3), draw(7, 3, 3), LABELS


@pytest.mark.parametrize("ids", [torch.tensor([7, 10**12]), ["a", "b"], range(2)])
def test_with_ids_a_call_goes_on_where_the_last_stopped(batch, ids):
    loss = MaxSumLoss(GRID, sweeps=1)
    values = [loss(*batch, ids=ids).item() for _ in range(3)]
    assert values == [MaxSumLoss(GRID, sweeps=count)(*batch).item() for count in (1, 2, 3)]
    assert len(set(values)) == 3
    assert loss(*batch).item() == values[0]
    loss.forget()
    assert loss(*batch, ids=ids).item() == values[0]


def test_phi_follows_its_id_through_a_shuffle(batch):
    loss, (unary, tables, labels) = MaxSumLoss(GRID, sweeps=1, reduction="none"), batch
    loss(*batch, ids=[0, 1])
    swapped = loss(unary.flip(0), tables, labels.flip(0), ids=[1, 0])
    assert swapped.flip(0).equal(MaxSumLoss(GRID, sweeps=2, reduction="none")(*batch))


def test_an_id_that_comes_back_with_another_graph_starts_afresh(batch):
    loss = MaxSumLoss(GRID, sweeps=1)
    for change in (
        {"graph": ms.Graph(6, GRID.edges[::-1])},
        {"mask": torch.arange(6).expand(2, 6) > 0},
    ):
        loss(*batch, ids=[0, 1])
        assert loss(*batch, ids=[0, 1], **change) == loss(*batch, **change)


def test_evaluation_mode_reads_phi_and_leaves_it_alone(batch):
    loss = MaxSumLoss(GRID, sweeps=1)
    with torch.no_grad():
        assert not loss(*batch, ids=[0, 1]).requires_grad
    loss.eval()
    with torch.inference_mode():
        values = [loss(*batch, ids=[0, 1]) for _ in range(2)]
    assert values[0] == values[1] == MaxSumLoss(GRID, sweeps=2)(*batch)


def test_a_checkpoint_or_a_copy_resumes_exactly(batch):
    loss, restored, file = MaxSumLoss(GRID), MaxSumLoss(GRID), io.BytesIO()
    first = loss(*batch, ids=[0, "b"])
    state, twin = loss.state_dict(), copy.deepcopy(loss)
    second = loss(*batch, ids=[0, "b"])
    torch.save(state, file)
    restored.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    assert restored(*batch, ids=[0, "b"]) == twin(*batch, ids=[0, "b"]) == second != first


@pytest.mark.parametrize("dtype", [torch.half, torch.bfloat16, torch.float, torch.double])
def test_it_follows_the_type_of_scattered_tensors(draw, dtype):
    scores = draw(3, 6, 2).to(dtype).permute(2, 1, 0), draw(3, 3).to(dtype).T
    plain = [part.double().contiguous() for part in scores]
    value, exact = MaxSumLoss(GRID)(*scores, LABELS.char()), MaxSumLoss(GRID)(*plain, LABELS)
    torch.testing.assert_close(value, exact.to(torch.promote_types(dtype, torch.float)))
    slopes = [slope.to(dtype) for slope in torch.autograd.grad(exact, plain)]
    torch.testing.assert_close(torch.autograd.grad(value, scores), slopes)


def test_it_takes_the_mixed_types_of_autocast(draw):
    layer, table = torch.nn.Linear(4, 3), torch.zeros(3, 3, requires_grad=True)
    with torch.autocast("cpu", torch.bfloat16):
        value = MaxSumLoss()(layer(draw(2, 6, 4).float()), table, LABELS)
    value.backward()
    assert value.dtype == table.grad.dtype == torch.float32
    assert layer.weight.grad.any()


def test_a_second_derivative_is_refused_on_cycles(batch):
    (slope,) = torch.autograd.grad(MaxSumLoss(GRID)(*batch), batch[0], create_graph=True)
    with pytest.raises(RuntimeError, match="differentiate twice"):
        slope.sum().backward()


def test_a_huge_finite_penalty_is_as_good_as_a_ban():
    unary, labels = torch.tensor([[[2.0, 0.0]] * 3]), torch.zeros(1, 3, dtype=torch.long)
    for penalty in (-1e4, -torch.inf):
        table = torch.tensor([[0, penalty], [0, 0]])
        likelihood = MaxSumLoss(margin=0, smoothing=1)(unary, table, labels)
        assert likelihood.item() == pytest.approx(np.log(np.exp([0, -2, -4, -6]).sum()))


def test_decode_says_what_it_could_not_do(draw):
    with pytest.warns(ms.UnprovedWarning, match="1 of 1"):
        MaxSumLoss(ms.Graph.complete(30)).decode(draw(1, 30, 4), draw(435, 4, 4), work_limit=1e5)
    differ = torch.zeros(2, 2).fill_diagonal_(-torch.inf)
    with pytest.raises(ms.NoLabellingError, match="sample 1"):
        MaxSumLoss().decode(draw(2, 3, 2), differ, graph=[ms.Graph.chain(3), ms.Graph.complete(3)])


def spoilt(shape, place, value):
    tensor = torch.zeros(shape)
    tensor[place] = value
    return tensor


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"unary": torch.zeros(6, 3)}, "unary must have shape (batch, nodes, labels)"),
        ({"unary": torch.zeros(0, 6, 3)}, "at least one example"),
        ({"unary": torch.zeros(2, 6, 3).long()}, "floating-point tensor, not torch.int64"),
        ({"unary": torch.zeros(2, 5, 3)}, "the graph has 6 nodes, but unary has 5"),
        ({"unary": spoilt((2, 6, 3), (1, 4, 2), torch.nan)}, "unary[1, 4, 2] is nan"),
        ({"unary": spoilt((2, 6, 3), (1, 3, 1), -torch.inf)}, "example 1, node 3: unary forbids"),
        ({"unary": spoilt((2, 6, 3), (1, 1), -torch.inf)}, "example 1: no allowed labelling"),
        ({"pairwise": None}, "pairwise must be a floating-point tensor"),
        ({"pairwise": torch.zeros(2, 3, 3)}, "(edges, k, k) = (7, 3, 3)"),
        ({"pairwise": torch.zeros(3)}, "not (3,)"),
        ({"pairwise": spoilt((3, 3), (0, 1), torch.inf)}, "pairwise[0, 1] is inf"),
        ({"pairwise": spoilt((3, 3), (2, 1), -torch.inf)}, "example 0, nodes 1 and 2: pairwise"),
        ({"labels": LABELS[0]}, "labels must have shape (batch, nodes) = (2, 6), not (6,)"),
        ({"labels": spoilt((2, 6), (1, 2), 3)}, "labels[1, 2] is 3, but must be from 0 to 2"),
        ({"labels": spoilt((2, 6), (0, 5), -2)}, "labels[0, 5] is -2"),
        ({"labels": spoilt((2, 6), (0, 5), 0.5)}, "labels[0, 5] is 0.5"),
        ({"mask": spoilt((2, 6), (0, 1), 2)}, "mask[0, 1] is 2"),
        ({"node_weight": spoilt((2, 6), (1, 0), -1)}, "node_weight[1, 0] is -1"),
        ({"ids": [1]}, "one id for each of the 2 examples"),
        ({"ids": torch.zeros(2)}, "ids[0] must be an integer or a string"),
        ({"graph": "grid"}, 'graph must be a maxsum.Graph or "chain"'),
        ({"graph": [GRID]}, "1 graphs for a batch of 2"),
        ({"graph": [GRID, None]}, "graph[1] must be a maxsum.Graph"),
        ({"graph": [GRID, ms.Graph(7)]}, "graph[1] has 7 nodes"),
    ],
)
def test_bad_input_is_named(batch, change, message):
    given = dict(zip(("unary", "pairwise", "labels"), batch, strict=True)) | change
    with pytest.raises(ms.InputError, match=re.escape(message)):
        MaxSumLoss(GRID)(**given)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("margin", -1),
        ("smoothing", float("nan")),
        ("sweeps", 0),
        ("reduction", "max"),
        ("graph", 3),
    ],
)
def test_a_bad_option_is_named_whenever_it_is_set(batch, name, value):
    with pytest.raises(ms.InputError, match=name):
        MaxSumLoss(**{name: value})
    loss = MaxSumLoss(GRID)
    setattr(loss, name, value)
    with pytest.raises(ms.InputError, match=name):
        loss(*batch)


def test_cycles_need_smoothing(batch):
    with pytest.raises(ms.InputError, match="example 1 has a cycle"):
        MaxSumLoss(smoothing=0)(*batch, graph=[ms.Graph.chain(6), GRID])


def test_without_pytorch_the_message_names_the_extra():
    script = "import sys; sys.modules['torch'] = None; import maxsum.torch"
    ending = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert 'pip install "maxsum[torch]"' in ending.stderr


def test_the_classifier_takes_both_kinds_of_dataset():
    class Stream(torch.utils.data.IterableDataset):
        def __iter__(self):
            return iter(["ab", "ba"])

        def __len__(self):
            return 2

    class Cycle(torch.utils.data.Dataset):
        __len__ = Stream.__len__

        def __getitem__(self, i):
            return ["ab", "ba"][i % 2]

    for X in Stream(), Cycle():
        assert ms.MaxSumClassifier().fit(X, ["xy", "yx"]).score(X, ["xy", "yx"]) == 1
