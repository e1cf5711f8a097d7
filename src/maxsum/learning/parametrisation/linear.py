"""The ways in which weights make scores. Each turns samples into a `Batch`."""

import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from maxsum.core.arrays import Ints, first_true, piece_at, starts_of
from maxsum.core.errors import InputError, Place, UnseenInputWarning, located
from maxsum.core.graph import Graph
from maxsum.core.kernels.jit import kernel
from maxsum.learning.batch.batch import Batch, SparseRows, new_batch
from maxsum.learning.batch.pairs import new_pairs
from maxsum.learning.features.choice import choose_encoder
from maxsum.learning.features.encoder import Encoder
from maxsum.learning.features.keys import INTERCEPT, Chunk, KeyIndex, assemble
from maxsum.learning.features.names import Discrete
from maxsum.learning.features.neighbours import with_neighbours
from maxsum.learning.features.transformed import Transformed
from maxsum.learning.features.vocabulary import Sequences, Vocabulary
from maxsum.learning.inputs.joint import JointFeatures
from maxsum.learning.inputs.samples import Samples, after_edges
from maxsum.learning.parametrisation.settings import ModelSettings
from maxsum.learning.parametrisation.tables import TableModel, choose_tables


@dataclass
class Factored:
    """q_v(a) = Σ_j x_vj W[j, a], and tables from `tables`, whose weights come last."""

    k: int
    encoder: Encoder
    intercept: bool
    tables: TableModel
    index: KeyIndex = field(default_factory=KeyIndex)
    pairs: Ints | None = None  # if set, the only entries j × k + a of W that exist, ascending
    image_axes: int = 0  # 2 or 3 if the first training sample was an image or a volume
    hops: int = 0  # how far away the neighbours are whose mean features a node has too

    @property
    def group_width(self) -> int:
        """How many scores a feature has weights for."""
        return self.k

    @property
    def n_unary_weights(self) -> int:
        if self.pairs is not None:
            return len(self.pairs)
        return len(self.index) * (1 + self.hops) * self.group_width

    @property
    def n_weights(self) -> int:
        return self.n_unary_weights + len(self.tables.ties) * self.tables.width(self.k)

    @property
    def n_node_groups(self) -> int:
        return len(self.index)

    @property
    def n_tables(self) -> int:
        return len(self.tables.ties)

    @property
    def shares_tables(self) -> bool:
        return isinstance(self.tables.encoder, Discrete | None)

    def batch(self, samples: Samples) -> Batch:
        rows = self._rows(samples, grow=False)
        if isinstance(self.encoder, Discrete):
            _warn_of_unseen(rows, samples)
        return self.framed(self._unframed(samples, rows, grow=False))

    def own_rows(self, samples: Samples) -> Chunk:
        """The nodes' features as groups, without their neighbours' means."""
        return self._rows(samples, grow=False)

    def extend(self, samples: Samples) -> Batch:
        """Take in the samples' new features. Once all are in, their batch can be `framed`."""
        return self._unframed(samples, self._rows(samples, grow=True), grow=True)

    def absorb(self, other: "Factored") -> tuple[Ints, Ints]:
        """Take in the features that a twin has met, and return the numbers of its groups here."""
        keys, is_feature = other.index.keys.copy(), other.index.keys != INTERCEPT
        keys[is_feature] = self.encoder.absorb(other.encoder, keys[is_feature])
        tables, groups = self.tables, np.arange(len(other.tables.ties))
        if tables.encoder is not None:
            own = tables.encoder.absorb(other.tables.encoder, other.tables.index.keys)
            groups[tables.n_kinds :] = tables.n_kinds + tables.index.numbers(own, grow=True)
        return self.index.numbers(keys, grow=True), groups

    def framed(self, batch: Batch) -> Batch:
        """Say where each group's weights are, and number the tables after the nodes' groups.

        With `hops`, it also adds the neighbours' means to the rows.
        """
        k, n_groups, unary = self.k, len(self.index), batch.unary_rows
        starts = np.arange(n_groups + 1) * self.group_width
        if self.pairs is not None:
            starts = starts_of(np.bincount(self.pairs // k, minlength=n_groups))
            unary = unary._replace(position=(self.pairs % k).astype(np.int32))
        ties = np.concatenate([np.zeros(n_groups, np.int8), self.tables.ties])
        tables = starts[-1] + batch.pairs.given * np.arange(1, len(ties) - n_groups + 1)
        batch.table_rows.group[:] += n_groups
        batch = batch._replace(group_start=np.append(starts, tables), tie=ties, unary_rows=unary)
        return with_neighbours(batch, self.n_tables, self.hops)

    def graphs(self, samples: Samples) -> list[Graph]:
        """The graph of each sample's problem."""
        learned = self.tables.structure
        return samples.graphs if learned is None else after_edges(samples, learned.graph)

    def places_in(self, grown: "Factored") -> tuple[Ints, Ints]:
        """Where this one's weights, and its groups, are in a grown copy."""
        unary = np.arange(self.n_unary_weights)
        if self.pairs is not None and grown.pairs is not None:
            unary = np.searchsorted(grown.pairs, self.pairs)
        tables = grown.n_unary_weights + np.arange(self.n_weights - self.n_unary_weights)
        n_groups, n_grown = (len(form.index) * (1 + self.hops) for form in (self, grown))
        groups = np.arange(n_groups), n_grown + np.arange(len(self.tables.ties))
        return np.concatenate([unary, tables]), np.concatenate(groups)

    def _rows(self, samples: Samples, grow: bool) -> Chunk:
        for i, given in enumerate(samples.features):
            if isinstance(given, JointFeatures):
                raise located(i, "it is JointFeatures, but the model's samples are not")
        chunks = self.encoder.node_chunks(samples.features, samples.graphs, grow)
        return assemble(chunks, self.index, samples.node_start, "node", grow, self.intercept)

    def _row_start(self, samples: Samples) -> Ints:
        return samples.node_start

    def _unframed(self, samples: Samples, rows: Chunk, grow: bool) -> Batch:
        k, tables, none = self.k, self.tables.build(samples, self.k, grow), np.empty(0, np.int64)
        pairs, graphs = new_pairs(k, self.tables.distance), self.graphs(samples)
        unary, start = SparseRows(*rows, self.group_width), self._row_start(samples)
        return new_batch(k, pairs, none, none, unary, start, *tables, graphs)


@dataclass
class Joint:
    """The general form: every sample is a `JointFeatures`."""

    k: int
    n_weights: int
    encoder: Encoder | None = None  # the node model that an adapter made some features by

    n_node_groups = n_tables = image_axes = 0
    shares_tables = False

    @property
    def n_unary_weights(self) -> int:
        """All of them, since none is known to serve edges alone."""
        return self.n_weights

    def extend(self, samples: Samples) -> Batch:
        return self.batch(samples)

    def framed(self, batch: Batch) -> Batch:
        return batch

    def graphs(self, samples: Samples) -> list[Graph]:
        return samples.graphs

    def places_in(self, grown: Any) -> tuple[Ints, Ints]:
        return np.arange(self.n_weights), np.arange(self.n_weights)

    def batch(self, samples: Samples) -> Batch:
        features, k = samples.features, self.k
        for i, given in enumerate(features):
            if not isinstance(given, JointFeatures):
                raise located(i, "the model's samples are JointFeatures, but it is not")
            for what, found, needed in [
                ("labels", given._n_labels, k),
                ("features", given._width, self.n_weights),
            ]:
                if found not in (None, needed):
                    raise located(i, f"it has {found} {what}, but the model has {needed}")
        table_start = starts_of([given._pairwise.shape[0] for given in features])
        is_shared = np.diff(table_start) == k**2
        tables = [
            np.arange(g.n_edges) * ~one for g, one in zip(samples.graphs, is_shared, strict=True)
        ]
        return new_batch(
            k,
            new_pairs(k),
            np.arange(self.n_weights + 1),
            np.zeros(self.n_weights, np.int8),
            _stack([given._unary for given in features]),
            samples.node_start * k,
            _stack([given._pairwise for given in features]),
            np.column_stack([table_start[:-1], table_start[1:]]),
            np.concatenate(tables).astype(np.int32),
            samples.graphs,
        )


Parametrisation = Factored | Joint


def choose_parametrisation(
    samples: Samples,
    labels: Sequences,
    classes: Vocabulary,
    settings: ModelSettings,
    learns_graph: bool,
) -> Parametrisation:
    """One that suits the samples, and has no weights for their features yet."""
    k = len(classes.of_states)
    if isinstance(samples.features[0], JointFeatures):
        if classes.n_states:
            raise InputError("JointFeatures score their own labels, so they take no hidden_states")
        if settings.transformer is not None:
            raise InputError("JointFeatures have no row for each node, so they take no transformer")
        widths = (getattr(given, "_width", None) for given in samples.features)
        return Joint(k, next((width for width in widths if width is not None), 0))
    encoder: Encoder
    if settings.transformer is None:
        encoder = choose_encoder(samples.features, settings.unary)
    else:
        encoder = Transformed.fitted(settings.transformer, samples.features, classes.encode(labels))
    intercept = settings.fit_intercept and not isinstance(encoder, Discrete)
    pairs = np.empty(0, np.int64) if settings.seen_pairs_only else None
    tables = choose_tables(samples, settings, learns_graph)
    image_axes = len(samples.shapes[0] or ())
    return Factored(k, encoder, intercept, tables, pairs=pairs, image_axes=image_axes)


@kernel
def mark_pairs(rows: Chunk, labels: Ints, k: int, is_seen: Any) -> None:
    for v, label in enumerate(labels):
        for i in range(rows.start[v], rows.start[v + 1] if label >= 0 else 0):
            is_seen[rows.key[i] * k + label] = True


def _warn_of_unseen(rows: Chunk, samples: Samples) -> None:
    is_unseen = np.diff(rows.start) == 0
    if (node := first_true(is_unseen)) is not None:
        i = piece_at(samples.node_start, node)
        v = node - samples.node_start[i]
        value = Sequences([samples.features[i]], "input").items[v]
        cause = (
            f"the input {value!r} was never seen in training, so it favours no label "
            f"({is_unseen.sum()} such inputs in all)"
        )
        warnings.warn(located(Place(i, (v,)), cause, UnseenInputWarning), stacklevel=5)


def _stack(matrices: list[Any]) -> SparseRows:
    lengths = np.concatenate([np.diff(matrix.indptr) for matrix in matrices])
    group = np.concatenate([matrix.indices for matrix in matrices]).astype(np.int32)
    return SparseRows(starts_of(lengths), group, np.concatenate([m.data for m in matrices]), 1)
