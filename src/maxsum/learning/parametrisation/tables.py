"""How edges get their tables: one for all, one for each edge or type, or a sum over features."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy

from maxsum.core.arrays import Ints, first_true, piece_at, starts_of
from maxsum.core.distances import Distance, Potts
from maxsum.core.errors import InputError, Place, located
from maxsum.core.graph import Graph
from maxsum.learning.batch.batch import SparseRows, matrix_of
from maxsum.learning.batch.gradient import ANTISYMMETRIC, FREE, SYMMETRIC
from maxsum.learning.features.choice import choose_encoder
from maxsum.learning.features.encoder import Encoder
from maxsum.learning.features.keys import ONES, KeyIndex, assemble
from maxsum.learning.features.matrices import Columns
from maxsum.learning.features.names import Discrete
from maxsum.learning.inputs.samples import Samples
from maxsum.learning.parametrisation.learned_graph import LearnedGraph
from maxsum.learning.parametrisation.settings import ModelSettings

PAIRWISE_NAMES = ("auto", "full", "symmetric", "potts")


@dataclass
class TableModel:
    """g_e = Σ_j z_ej W_j, where z_e is the edge's features.

    Each W_j is a learned k × k table, or a distance penalty with one learned weight.
    """

    pairwise: str | Distance
    supermodular: bool
    graph: Graph | None = None  # if set, z marks the edge itself
    encoder: Encoder | None = None  # if set, it reads z; with neither, z is the constant 1
    symmetric: list[Any] = field(default_factory=list)
    antisymmetric: list[Any] = field(default_factory=list)
    index: KeyIndex = field(default_factory=KeyIndex)
    structure: LearnedGraph | None = None  # learned edges, which come before a sample's own
    has_own_edges: bool = True  # whether, beside those, the training samples had any

    @property
    def n_kinds(self) -> int:
        """The number of W_j that belong to the learned edges. They come first."""
        return self.structure.n_kinds if self.structure else 0

    @property
    def names(self) -> list[Any]:
        """What each of the other W_j belongs to."""
        if not self.has_own_edges:
            return []
        if self.encoder is not None:
            return self.encoder.names(self.index.keys.tolist())
        return [None] if self.graph is None else list(map(tuple, self.graph.edges.tolist()))

    @property
    def distance(self) -> Distance | None:
        if isinstance(self.pairwise, str):
            return Potts() if self.pairwise == "potts" else None
        return self.pairwise

    @property
    def ties(self) -> Ints:
        usual = SYMMETRIC if self.pairwise == "symmetric" else FREE
        declared = dict.fromkeys(self.symmetric, FREE if self.distance else SYMMETRIC)
        declared |= dict.fromkeys(self.antisymmetric, ANTISYMMETRIC)
        own = [declared.get(name, usual) for name in self.names]
        return np.array([usual] * self.n_kinds + own, np.int8)

    def width(self, k: int) -> int:
        """The number of weights in each W_j."""
        return 1 if self.distance else k * k

    def check_declared(self) -> None:
        """Call once training has met all its edge features."""
        declared = [] if isinstance(self.encoder, Columns) else self.symmetric + self.antisymmetric
        for name in set(declared) - set(self.names):
            raise InputError(
                f"{name!r} is declared symmetric or antisymmetric, but the edge "
                f"features are {self.names!r:.100}"
            )

    def build(self, samples: Samples, k: int, grow: bool) -> tuple[SparseRows, Ints, Ints]:
        """A batch's `table_rows`, `table_span` and `table`, with the first W_j as group 0."""
        own = self._build_own(samples, k, self.n_kinds, grow)
        if self.structure is None:
            return own
        if (
            not self.has_own_edges
            and (i := first_true(np.diff(samples.edge_start) > 0)) is not None
        ):
            raise located(i, "it has edges of its own, but no training sample had")
        return _after_learned(self.structure, *own, samples.edge_start)

    def _build_own(
        self, samples: Samples, k: int, first_group: int, grow: bool
    ) -> tuple[SparseRows, Ints, Ints]:
        starts, width = samples.edge_start, self.width(k)
        features = self._edge_features(samples)
        if self.encoder is None:
            table, lengths = np.zeros(starts[-1], np.int32), [1] * len(self.names)
            if self.graph is not None:
                table.reshape(len(features), self.graph.n_edges)[:] = np.arange(self.graph.n_edges)
        else:
            rows = assemble(
                self.encoder.chunks(features, grow), self.index, starts, "edge", grow, False
            )
            if not isinstance(self.encoder, Discrete):
                own_places = np.arange(starts[-1]) - np.repeat(starts[:-1], np.diff(starts))
                if self.supermodular and (bad := first_true(rows.value < 0)) is not None:
                    edge = piece_at(rows.start, bad)
                    raise located(
                        Place(piece_at(starts, edge), (own_places[edge],), "edge"),
                        f"the feature {self.names[rows.key[bad]]!r} is {rows.value[bad]}, but "
                        "supermodular tables need edge features that are not negative",
                    )
                per_edge = SparseRows(
                    rows.start, rows.key + np.int32(first_group), rows.value, width
                )
                return (
                    per_edge,
                    np.column_stack([starts[:-1], starts[1:]]),
                    own_places.astype(np.int32),
                )
            # A type that training never saw gets a last table of zeros.
            table, lengths = np.full(starts[-1], len(self.index)), [1] * len(self.index) + [0]
            table[np.diff(rows.start) > 0] = rows.key
        groups = first_group + np.arange(sum(lengths), dtype=np.int32)
        span = np.tile([0, len(lengths)], (len(samples.graphs), 1))
        return (
            SparseRows(starts_of(lengths), groups, ONES, width),
            span,
            table.astype(np.int32, copy=False),
        )

    def _edge_features(self, samples: Samples) -> list[Any]:
        for i, (graph, given) in enumerate(zip(samples.graphs, samples.edge_features, strict=True)):
            if self.graph is not None and graph is not self.graph and graph != self.graph:
                raise located(i, "a table for each edge needs one graph for all samples")
            if (given is None) != (self.encoder is None) and graph.n_edges:
                fault = "has none" if given is None else "has some"
                model = "uses" if given is None else "takes no"
                raise located(i, f"the model {model} edge features, but it {fault}")
        return [[] if given is None else given for given in samples.edge_features]


def _after_learned(
    learned: LearnedGraph, rows: SparseRows, span: Ints, table: Ints, edge_start: Ints
) -> tuple[SparseRows, Ints, Ints]:
    """Put a row and a table for each learned edge before those of the samples' own edges."""
    m, width = learned.graph.n_edges, learned.n_kinds + rows.group.max(initial=0) + 1
    first = SparseRows(np.arange(m + 1), learned.kinds, learned.strengths, rows.width)
    first_matrix, own_matrix = matrix_of(first, width), matrix_of(rows, width)
    spans, place = np.unique(span, axis=0, return_inverse=True)
    pieces = [part for low, high in spans for part in (first_matrix, own_matrix[low:high])]
    matrix, ends = scipy.sparse.vstack(pieces, "csr"), starts_of(m + spans[:, 1] - spans[:, 0])
    tables = [part for own in np.split(table, edge_start[1:-1]) for part in (np.arange(m), m + own)]
    return (
        SparseRows(
            matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32), matrix.data, rows.width
        ),
        np.column_stack([ends[:-1], ends[1:]])[place.reshape(-1)],
        np.concatenate(tables).astype(np.int32),
    )


def choose_tables(samples: Samples, settings: ModelSettings, learns_graph: bool) -> TableModel:
    model = TableModel(settings.pairwise, settings.supermodular)
    given: list[Any] = [[] if features is None else features for features in samples.edge_features]
    pairs = zip(samples.graphs, samples.edge_features, strict=True)
    if learns_graph:
        model.has_own_edges = bool(samples.edge_start[-1])
    if settings.table_per_edge and not learns_graph:
        model.graph = samples.graphs[0]
    elif any(graph.n_edges and features is not None for graph, features in pairs):
        model.encoder = choose_encoder(given, "auto")
    model.symmetric = _declared(model.encoder, settings.symmetric_edge_features, "symmetric")
    model.antisymmetric = _declared(
        model.encoder, settings.antisymmetric_edge_features, "antisymmetric"
    )
    if both := [name for name in model.symmetric if name in model.antisymmetric]:
        raise InputError(f"the edge feature {both[0]!r} cannot be symmetric and antisymmetric")
    if model.distance and model.antisymmetric:
        raise InputError(
            "a distance penalty is the same in both directions, so it takes no "
            'antisymmetric_edge_features: use pairwise="full" or "symmetric"'
        )
    return model


def _declared(encoder: Encoder | None, given: Collection[Any] | None, kind: str) -> list[Any]:
    option = f"{kind}_edge_features"
    names = [] if given is None else np.array(list(given), object).tolist()
    if names and encoder is None:
        raise InputError(f"{option} is set, but the samples have no edge features")
    if isinstance(encoder, Columns):
        known = encoder.columns or range(encoder.width)
        if strangers := [name for name in names if name not in known]:
            raise InputError(f"{option} has {strangers[0]!r}, but the features are {known!r:.100}")
    return names
