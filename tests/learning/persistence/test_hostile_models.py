"""Model files that training would never have written."""

import io
import json
import os
import tracemalloc
import zipfile
from functools import cache, reduce
from operator import getitem

import numpy as np
import pytest

import maxsum as ms

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
Y = [[0, 1], [1, 0]]
FITS = {
    "dense": ([np.eye(2)[y] for y in Y], {}),
    "named": ([[["a"], ["b"]], [["b"], ["a"]]], {"seen_pairs_only": True}),
    "inputs": (Y, {"unary": "table_per_node"}),
    "window": ([["a", "b"], ["b", "a"]], {"unary": "window"}),
    "typed": ([ms.Sample(y, edge_features=["t"]) for y in Y], {}),
}


@cache
def fitted(kind):
    X, options = FITS[kind]
    return ms.MaxSumClassifier(max_epochs=1, **options).fit(X, Y)


def members_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def pack(path, members, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def npy(array):
    out = io.BytesIO()
    np.save(out, array)
    return out.getvalue()


def alter(path, changes):
    """A change is to a member, or to a place in the header such as "options.alpha"."""
    members = members_of(path)
    header = json.loads(members["model.json"])
    for place, value in changes.items():
        if place.endswith(".npy"):
            members[place] = value if isinstance(value, bytes) else npy(value)
        else:
            *route, last = place.replace("form.", "parametrisation.").split(".")
            reduce(getitem, route, header)[last] = value
    pack(path, members | {"model.json": json.dumps(header)})


@pytest.fixture
def path(tmp_path):
    fitted("dense").save(tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.parametrize(
    ("kind", "changes", "message"),
    [
        ("dense", {"node_keys.npy": [0, -2, 2]}, "does not describe"),
        ("dense", {"node_keys.npy": [0, -2, 0]}, "negative or repeated"),
        ("dense", {"node_keys.npy": [0, -2, -1]}, "negative or repeated"),
        ("dense", {"edge_keys.npy": [0]}, "does not describe"),
        ("dense", {"form.nodes.columns": 3}, "column names"),
        ("dense", {"form.nodes.columns": ["a"]}, "column names"),
        ("dense", {"form.nodes.width": 10**400}, "more columns"),
        ("dense", {"form.edges": 0}, "damaged"),
        ("dense", {"form.tables.pairwise": ""}, "of the kind"),
        ("dense", {"form.tables.graph": 0}, "do not fit together"),
        ("dense", {"weights.npy": np.full(10, 1e308)}, "finite weights"),
        ("dense", {"weights.npy": npy(np.ones(10)).replace(b"}", b"(")}, "wrong type"),
        (
            "dense",
            {"weights.npy": npy(np.ones(10)).replace(b"(10,)", b"(9999999999999,)")},
            "length",
        ),
        ("dense", {"temperature": 10**400}, "damaged"),
        ("dense", {"temperature": 1e-320}, "temperature"),
        ("dense", {"options.smoothing": 10**400}, "smoothing must be a finite number"),
        ("dense", {"history": [{"epoch": "x"}]}, "history"),
        ("dense", {"notes": {}}, "damaged"),
        ("dense", {"classes": list(range(20_000))}, "20,000 labels, and the limit"),
        ("dense", {"notes.x": reduce(lambda x, _: [x], range(70), 0)}, "nested deeper"),
        ("named", {"form.nodes.known": ["a"]}, "does not describe"),
        ("named", {"pairs.npy": np.empty(0, int), "weights.npy": np.ones(4)}, "no feature-label"),
        ("named", {"pairs.npy": [2**62, -(2**63), -2, 1]}, "out of range"),
        ("inputs", {"form.nodes.n_nodes": 0.5}, "0.5 nodes"),
        ("inputs", {"form.nodes.n_nodes": 1}, "does not describe"),
        ("inputs", {"form.nodes.inputs": [0]}, "does not describe"),
        ("window", {"form.nodes.known": [["a"]]}, "does not describe"),
        ("window", {"node_keys.npy": [2**62], "weights.npy": np.ones(6)}, "does not describe"),
        ("typed", {"form.edges.inputs": []}, "does not describe"),
        ("typed", {"form.tables.symmetric": "t"}, "do not fit together"),
    ],
    ids=lambda value: "+".join(value) if isinstance(value, dict) else None,
)
def test_what_would_mislead_a_kernel_is_refused(path, kind, changes, message):
    fitted(kind).save(path)
    alter(path, changes)
    with pytest.raises(ms.InputError, match=message):
        ms.load(path)


@pytest.mark.parametrize(
    "changes",
    [
        {"notes.tagging.label_column": 2},
        {"notes.tagging.n_columns": "2"},
        {"notes.tagging.format": []},
        {"classes": ["X", 1]},
        {"classes": ["X", "Y\nforged row"]},
    ],
)
def test_a_tagger_must_say_how_to_read(maxsum, tmp_path, changes):
    maxsum("train", "-", "-o", "model", "--max-epochs", "1", stdin="a X\nb Y\n")
    alter(tmp_path / "model", changes)
    code, _, message = maxsum("evaluate", "model", "-", stdin="a X\nb Y\n")
    assert (code, "did not make it" in message) == (2, True)


def test_a_pickle_is_not_run(path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(path.with_name("sprung")),)

    alter(path, {"weights.npy": np.array([Trap()])})
    with pytest.raises(ms.InputError, match="wrong type"):
        ms.load(path)
    assert not path.with_name("sprung").exists()


@pytest.mark.parametrize("is_honest", [True, False])
def test_a_zip_bomb_is_not_unpacked(path, is_honest):
    pack(path, {"model.json": b" " * (1 << 25)}, zipfile.ZIP_DEFLATED)
    if not is_honest:
        size = (1 << 25).to_bytes(4, "little")
        path.write_bytes(path.read_bytes().replace(size, (9).to_bytes(4, "little")))
    tracemalloc.start()
    try:
        with pytest.raises(ms.InputError, match="the limit of 16 MiB" if is_honest else "CRC"):
            ms.load(path)
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()


def test_only_deflate_is_unpacked(path):
    members = members_of(path)
    pack(path, members, zipfile.ZIP_DEFLATED)
    assert ms.load(path).weights_.tolist() == fitted("dense").weights_.tolist()
    pack(path, members, zipfile.ZIP_BZIP2)
    with pytest.raises(ms.InputError, match="not with deflate"):
        ms.load(path)


def test_what_is_saved_can_be_loaded(path):
    classifier = ms.load(path)
    classifier._fitted.notes["long"] = "a" * (1 << 25)
    classifier.save(path)
    assert len(ms.load(path)._fitted.notes["long"]) == 1 << 25
    classifier._fitted.notes["long"] = reduce(lambda x, _: [x], range(70), 0)
    with pytest.raises(ms.InputError, match="nested deeper"):
        classifier.save(path)
