"""The ways in which weights make scores. Each turns samples into a `Batch`."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from maxsum.core.arrays import Floats, Ints, as_floats, first_true, piece_at, starts_of
from maxsum.core.errors import InputError, UnseenInputWarning
from maxsum.core.graph import Graph
from maxsum.core.jit import kernel
from maxsum.learning.batch import Batch, Rows, pack_graphs
from maxsum.learning.gradient import FREE, SYMMETRIC
from maxsum.learning.joint import JointFeatures, checked_sparse
from maxsum.learning.samples import in_sample
from maxsum.learning.vocabulary import UNKNOWN, Sequences, Vocabulary

TIES = {"full": FREE, "symmetric": SYMMETRIC}


@dataclass(frozen=True)
class NodeFeatures:
    """q_v(a) = Σ_j x_vj W[j, a], plus a last row of W if there is an intercept."""

    n_features: int
    intercept: bool

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.n_features + self.intercept,)

    def rows(self, features: list[Any], node_start: Ints) -> tuple[Ints, Ints, Floats]:
        matrices = []
        for i, given in enumerate(features):
            with in_sample(i):
                matrices.append(_as_matrix(given, self.n_features))
        if any(sparse.issparse(matrix) for matrix in matrices):
            stacked = sparse.vstack([sparse.csr_array(matrix) for matrix in matrices], "csr")
            if self.intercept:
                stacked = sparse.hstack([stacked, np.ones((stacked.shape[0], 1))], "csr")
            start, group, value = stacked.indptr.astype(np.int64), stacked.indices, stacked.data
        else:
            start, group, value = _compress(matrices, self.intercept)
        if (bad := first_true(~(np.abs(value) < 1e100))) is not None:
            node = piece_at(start, bad)
            sample = piece_at(node_start, node)
            place = f"sample {sample}, node {node - node_start[sample]}"
            raise InputError(f"{place}: feature {group[bad]} is {value[bad]}")
        return start, group.astype(np.int32, copy=False), value


@dataclass(frozen=True)
class DiscreteInputs:
    """q_v(a) = Q[x_v, a], or Q[v, x_v, a] if `n_nodes` is set."""

    inputs: Vocabulary
    n_nodes: int | None

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.inputs),) if self.n_nodes is None else (self.n_nodes, len(self.inputs))

    def rows(self, features: list[Any], node_start: Ints) -> tuple[Ints, Ints, Floats]:
        sequences = Sequences(features, "input")
        group = self.inputs.encode(sequences)
        known = group != UNKNOWN
        if self.n_nodes is not None:
            if (i := first_true(np.diff(node_start) != self.n_nodes)) is not None:
                raise InputError(
                    f"sample {i}: it has {len(features[i])} nodes, "
                    f"but the model has a table for each of {self.n_nodes}"
                )
            group += np.tile(np.arange(self.n_nodes) * len(self.inputs), len(features))
        if not known.all():
            first = int(np.argmin(known))
            warnings.warn(
                f"{sequences.place(first)}: the input {sequences.items[first]!r} was never seen "
                f"in training, so it favours no label ({(~known).sum()} such inputs in all)",
                UnseenInputWarning,
                stacklevel=6,
            )
        return starts_of(known), group[known].astype(np.int32), np.ones(known.sum())


@dataclass(frozen=True)
class SharedTable:
    """Node scores from `unary`, and one learned table for all edges, whose weights come last."""

    unary: NodeFeatures | DiscreteInputs
    k: int
    pairwise: str

    @property
    def n_weights(self) -> int:
        return int(np.prod(self.unary.shape)) * self.k + self.k**2

    def batch(self, features: list[Any], graphs: list[Graph]) -> Batch:
        for i, given in enumerate(features):
            if isinstance(given, JointFeatures):
                raise InputError(
                    f"sample {i}: it is JointFeatures, but this model's samples are not"
                )
        node_start, edge_start = _starts(graphs)
        n_groups, k = int(np.prod(self.unary.shape)), self.k
        tie = np.zeros(n_groups + 1, np.int8)
        tie[-1] = TIES[self.pairwise]
        return Batch(
            k,
            np.append(np.arange(n_groups + 1) * k, self.n_weights),
            tie,
            Rows(*self.unary.rows(features, node_start), k),
            node_start,
            Rows(starts_of([1]), np.array([n_groups], np.int32), np.ones(1), k * k),
            np.tile([0, 1], (len(graphs), 1)),
            np.zeros(edge_start[-1], np.int32),
            node_start,
            edge_start,
            *pack_graphs(graphs),
        )


@dataclass(frozen=True)
class Joint:
    """The general form: every sample is a `JointFeatures`."""

    n_weights: int
    k: int

    def batch(self, features: list[Any], graphs: list[Graph]) -> Batch:
        for i, given in enumerate(features):
            if not isinstance(given, JointFeatures):
                raise InputError(
                    f"sample {i}: this model's samples are JointFeatures, but it is not"
                )
            if given._n_labels != self.k:
                raise InputError(
                    f"sample {i}: it has {given._n_labels} labels, but the model has {self.k}"
                )
            if given._width not in (None, self.n_weights):
                raise InputError(
                    f"sample {i}: it has {given._width} features, not the model's {self.n_weights}"
                )
        node_start, edge_start = _starts(graphs)
        table_start = starts_of([given._pairwise.shape[0] for given in features])
        n_tables = np.diff(table_start) // self.k**2
        tables = [np.arange(g.n_edges) * (n > 1) for g, n in zip(graphs, n_tables, strict=True)]
        return Batch(
            self.k,
            np.arange(self.n_weights + 1),
            np.zeros(self.n_weights, np.int8),
            _stack([given._unary for given in features]),
            node_start * self.k,
            _stack([given._pairwise for given in features]),
            np.column_stack([table_start[:-1], table_start[1:]]),
            np.concatenate(tables).astype(np.int32),
            node_start,
            edge_start,
            *pack_graphs(graphs),
        )


Parametrisation = SharedTable | Joint


def choose_parametrisation(
    features: list[Any], k: int, unary: str, pairwise: str, intercept: bool
) -> Parametrisation:
    if isinstance(features[0], JointFeatures):
        widths = (getattr(given, "_width", None) for given in features)
        return Joint(next((width for width in widths if width is not None), 0), k)
    return SharedTable(_choose_unary(features, unary, intercept), k, pairwise)


def _choose_unary(
    features: list[Any], unary: str, intercept: bool
) -> NodeFeatures | DiscreteInputs:
    """Read the kind and the size of the node inputs off the training samples."""
    i, first = next((i, x) for i, x in enumerate(features) if sparse.issparse(x) or len(x))
    if unary == "auto":
        item = None if hasattr(first, "ndim") else first[0]
        is_matrix = getattr(first, "ndim", 1) != 1 or isinstance(item, list | np.ndarray)
        is_real = not is_matrix and isinstance(next(iter(first)), float | np.floating)
        if is_real:
            raise InputError(
                f"sample {i}: it is a vector of floats. For one feature a node, give it the shape "
                '(nodes, 1); for discrete inputs, pass unary="table"'
            )
        unary = "linear" if is_matrix else "table"
    if unary == "linear":
        with in_sample(i):
            return NodeFeatures(_as_matrix(first, None).shape[1], intercept)
    inputs = Vocabulary.gather(Sequences(features, "input"))
    return DiscreteInputs(inputs, len(first) if unary == "table_per_node" else None)


def _starts(graphs: list[Graph]) -> tuple[Ints, Ints]:
    return starts_of([g.n_nodes for g in graphs]), starts_of([g.n_edges for g in graphs])


def _stack(matrices: list[Any]) -> Rows:
    lengths = np.concatenate([np.diff(matrix.indptr) for matrix in matrices])
    group = np.concatenate([matrix.indices for matrix in matrices]).astype(np.int32)
    return Rows(starts_of(lengths), group, np.concatenate([m.data for m in matrices]), 1)


def _as_matrix(given: Any, n_features: int | None) -> Any:
    if sparse.issparse(given):
        matrix = checked_sparse(given, "its features")
    elif isinstance(given, np.ndarray) and given.dtype.kind in "biuf":
        matrix = given
    else:
        matrix = as_floats(given, "its features")
    if matrix.shape[0] == 0 and n_features is not None:
        return np.empty((0, n_features), matrix.dtype)
    if matrix.ndim != 2:
        raise InputError(f"its features must have shape (nodes, features), not {matrix.shape}")
    if n_features not in (None, matrix.shape[1]):
        raise InputError(
            f"it has {matrix.shape[1]} features a node, but the model has {n_features}"
        )
    return matrix


def _compress(matrices: list[Any], intercept: bool) -> tuple[Ints, Ints, Floats]:
    """Dense matrices as compressed rows, converted a few at a time to bound the memory."""
    n_rows = sum(len(matrix) for matrix in matrices)
    size = sum(np.count_nonzero(matrix) for matrix in matrices) + intercept * n_rows
    start, group, value = (
        np.zeros(n_rows + 1, np.int64),
        np.empty(size + 1, np.int32),
        np.empty(size + 1),
    )
    row = 0
    for first in range(0, len(matrices), 32):
        block = np.ascontiguousarray(np.concatenate(matrices[first : first + 32], dtype=np.float64))
        _append_rows(block, intercept, start[row:], group, value)
        row += len(block)
    return start, group[:size], value[:size]


@kernel
def _append_rows(block: Floats, intercept: bool, start: Ints, group: Ints, value: Floats) -> None:
    used = start[0]
    for r in range(len(block)):
        for j in range(block.shape[1]):
            group[used], value[used] = j, block[r, j]
            used += block[r, j] != 0
        if intercept:
            group[used], value[used] = block.shape[1], 1.0
            used += 1
        start[r + 1] = used
