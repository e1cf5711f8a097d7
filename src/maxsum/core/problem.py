"""The max-sum problem."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from maxsum.core.arrays import (
    Floats,
    Ints,
    as_count,
    as_integers,
    first_true,
    read_only,
    split_at,
    starts_of,
)
from maxsum.core.auxiliary import completed
from maxsum.core.errors import InputError
from maxsum.core.fields import Field, as_layout, evaluate
from maxsum.core.graph import Graph
from maxsum.core.layout import Layout, chosen_entries
from maxsum.core.origin import Names, Origin
from maxsum.core.result import Result
from maxsum.core.terms import pack, pack_field, pack_unary


class Problem:
    """Maximise f(y) = Σ_v q_v(y_v) + Σ_uv g_uv(y_u, y_v). A score of -inf forbids. Immutable.

    Args:
        graph: The nodes and edges. Scores of a pair that is listed more than once are added,
            and `problem.graph` keeps only its first listing.
        unary: q, as an (n, k) array, or a list of vectors where label counts differ.
        pairwise: g, as one (k, k) table for all edges, an (m, k, k) array, a list of tables,
            `Potts`, `TruncatedLinear` or `TruncatedQuadratic`. `table[a, b]` scores label a at
            an edge's first node with label b at its second. `None` scores every pair 0.

    A problem from `read` has an auxiliary node for each factor over three or more variables,
    after the file's `n_variables` nodes. `graph`, `n_labels` and `unary` include these nodes;
    labellings and evidence do not.
    """

    _origin = Origin()
    _field: Field | None = None

    def __init__(self, graph: Graph, unary: Any, pairwise: Any = None) -> None:
        self._pack(graph, unary, pairwise, sign=1.0)

    @classmethod
    def from_costs(cls, graph: Graph, unary: Any, pairwise: Any = None) -> "Problem":
        """The problem of minimising these costs, in which +inf forbids.

        Its scores are minus the costs, and `Potts` is still a penalty.
        """
        problem = cls.__new__(cls)
        problem._pack(graph, unary, pairwise, sign=-1.0)
        return problem

    def _pack(self, graph: Graph, unary: Any, pairwise: Any, sign: float) -> None:
        if not isinstance(graph, Graph):
            raise InputError(f"graph must be a maxsum.Graph, not {type(graph).__name__}")
        self._field = pack_field(graph, unary, pairwise, sign)
        if self._field is None:
            self._layout = pack(graph, unary, pairwise, sign)
        self._graph = graph._simple

    @cached_property
    def _layout(self) -> Layout:
        assert self._field is not None
        return as_layout(self._field)

    @classmethod
    def _from_layout(cls, graph: Graph, layout: Layout) -> "Problem":
        problem = cls.__new__(cls)
        problem._graph, problem._layout = graph, layout
        return problem

    @property
    def graph(self) -> Graph:
        return self._graph

    @property
    def n_variables(self) -> int:
        """The length of a labelling: the number of nodes, auxiliary ones aside."""
        higher = self._origin.higher
        return self._graph.n_nodes if higher is None else len(higher.counts)

    @property
    def node_names(self) -> Names | None:
        """The name of each variable, if the problem's file gives names."""
        return self._origin.node_names

    @property
    def label_names(self) -> tuple[Names | None, ...] | None:
        """For each variable, the names of its labels or `None`; `None` if no label has a name."""
        return self._origin.label_names

    @property
    def n_labels(self) -> Ints:
        """The number of labels of each node."""
        if self._field:
            return np.full(self._graph.n_nodes, self._field.k)
        return np.diff(self._layout.label_start)

    @property
    def unary(self) -> Any:
        """The node scores: an (n, k) array, or a list of vectors where label counts differ."""
        return self._per_node(read_only(self._scores.unary))

    def table(self, edge: int) -> Floats:
        """A copy of the scores of edge number `edge` of `self.graph`."""
        if as_count(edge, "edge") >= self._graph.n_edges:
            raise InputError(f"there is no edge {edge}: the graph has {self._graph.n_edges} edges")
        layout = self._layout
        first, last = layout.table_start[layout.table[edge] :][:2]
        shape = np.diff(layout.slot_start[2 * edge : 2 * edge + 3])
        return layout.weight[edge] * layout.pool[first:last].reshape(shape)

    def score(self, labels: ArrayLike) -> float:
        """f(labels), which is -inf if the labelling is forbidden."""
        if self._field:
            return evaluate(self._field, self._complete(labels))[1]
        total = float(chosen_entries(self._layout, self._complete(labels)).sum())
        return total if total > self._origin.cutoff else -np.inf

    def condition(self, evidence: Mapping[int, int]) -> "Problem":
        """The same problem, with every other label forbidden at the nodes of `{node: label}`."""
        if not isinstance(evidence, Mapping):
            raise InputError(f"evidence must map nodes to labels, not be {type(evidence).__name__}")
        nodes, labels = as_integers(list(evidence.items()), "evidence").reshape(-1, 2).T
        n = self.n_variables
        if (i := first_true((nodes < 0) | (nodes >= n))) is not None:
            extent = f"the graph has {n} nodes"
            if self._origin.higher is not None:
                extent = f"the problem has {n} variables"
            raise InputError(f"there is no node {nodes[i]}: {extent}")
        self._check_labels(nodes, labels)
        observed = np.zeros(self._graph.n_nodes, dtype=bool)
        observed[nodes] = True
        forbidden = np.repeat(observed, self.n_labels)
        forbidden[starts_of(self.n_labels)[nodes] + labels] = False
        return self._with_scores(np.where(forbidden, -np.inf, self._scores.unary))

    def with_unary(self, unary: Any) -> "Problem":
        """The problem with other node scores. It shares this one's graph and tables.

        Auxiliary nodes keep their scores, so their rows may be left out. A file's bound on the
        total cost belongs to the old scores, and is dropped.
        """
        n, is_reduced = self.n_variables, self._origin.higher is not None
        hidden = self._scores.unary[self.n_labels[:n].sum() :]
        if is_reduced and hasattr(unary, "__len__") and len(unary) == n:
            unary = [*unary, *self.unary[n:]]
        label_start, values = pack_unary(unary, self._graph.n_nodes, 1.0)
        if (v := first_true(np.diff(label_start) != self.n_labels)) is not None:
            raise InputError(
                f"node {v} has {self.n_labels[v]} labels, "
                f"but its new unary has {np.diff(label_start)[v]}"
            )
        if is_reduced and not np.array_equal(values[label_start[n] :], hidden):
            raise InputError(f"auxiliary nodes keep their scores: give only the first {n} rows")
        if self._field and getattr(unary, "dtype", None) == np.float32:
            values = values.astype(np.float32)
        problem = self._with_scores(values)
        problem._origin = self._origin._replace(floor=-np.inf, decimals=None)
        return problem

    def __repr__(self) -> str:
        counts = self.n_labels if self._graph.n_nodes else np.zeros(1, np.int64)
        labels = " to ".join(map(str, sorted({counts.min(), counts.max()})))
        return f"Problem({self._graph.n_nodes} nodes, {self._graph.n_edges} edges, {labels} labels)"

    @property
    def _scores(self) -> Field | Layout:
        return self._field or self._layout

    def _with_scores(self, unary: Any) -> "Problem":
        problem = type(self).__new__(type(self))
        problem._graph, problem._origin = self._graph, self._origin
        if self._field:
            problem._field = self._field._replace(unary=unary)
        else:
            problem._layout = self._layout._replace(unary=unary)
        return problem

    def _with_edges_scaled(self, factors: Any) -> "Problem":
        """Each edge's scores times a positive, finite factor. Shared tables stay shared."""
        layout = self._layout
        return self._from_layout(self._graph, layout._replace(weight=layout.weight * factors))

    def _complete(self, labels: ArrayLike) -> Ints:
        """Check a user's labelling, and add the labels of the auxiliary nodes."""
        chosen = as_integers(labels, "labels")
        if chosen.shape != (self.n_variables,):
            raise InputError(f"labels must have shape ({self.n_variables},), not {chosen.shape}")
        self._check_labels(np.arange(len(chosen)), chosen)
        return chosen if self._origin.higher is None else completed(self._layout, chosen)

    def _present(self, result: Result) -> Result:
        """A result for the layout as users see it: in the variables, and under the file's bound."""
        cutoff = self._origin.cutoff
        if cutoff > -np.inf and result.score <= cutoff and result.status != "infeasible":
            result = replace(result, status="unknown", labels=None, score=-np.inf)
            is_whole = self._origin.decimals == 0
            if (np.floor(result.bound) if is_whole else result.bound) <= cutoff:
                result = replace(result, status="infeasible", bound=-np.inf, stop_reason="proved")
            elif result.stop_reason == "proved":
                result = replace(result, stop_reason="converged")
        if result.labels is not None and len(result.labels) > self.n_variables:
            result = replace(result, labels=result.labels[: self.n_variables])
        return result

    def _check_labels(self, nodes: Ints, labels: Ints) -> None:
        counts = self.n_labels[nodes]
        if (i := first_true((labels < 0) | (labels >= counts))) is not None:
            raise InputError(f"node {nodes[i]} has labels 0 to {counts[i] - 1}, not {labels[i]}")

    def _common_count(self) -> int | None:
        if self._field:
            return self._field.k
        starts, n = self._layout.label_start, self._graph.n_nodes
        k = len(self._layout.unary) // max(n, 1)
        return None if np.count_nonzero(starts[1:] - starts[:-1] != k) else k

    def _per_node(self, flat: Floats) -> Any:
        if (k := self._common_count()) is not None:
            return flat.reshape(self._graph.n_nodes, k)
        return split_at(flat, self._layout.label_start)

    def _per_arc(self, flat: Floats) -> Any:
        """A flat φ as users see it: `phi[e][0]` at edge e's first node, `[1]` at its second."""
        if (k := self._common_count()) is not None:
            return flat.reshape(self._graph.n_edges, 2, k)
        vectors = split_at(flat, self._layout.slot_start)
        return list(zip(vectors[:-1:2], vectors[1::2], strict=True))

    def _per_edge(self, flat: Floats) -> Any:
        if (k := self._common_count()) is not None:
            return flat.reshape(self._graph.n_edges, k, k)
        shapes = self.n_labels[self._graph.edges]
        starts = starts_of(shapes.prod(axis=1))
        return [flat[starts[e] : starts[e + 1]].reshape(shape) for e, shape in enumerate(shapes)]
