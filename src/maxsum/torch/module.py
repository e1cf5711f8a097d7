"""The loss module."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from maxsum.core.arrays import as_count, first_true, nearest_float
from maxsum.core.errors import InputError
from maxsum.core.graph import Graph
from maxsum.core.problem import Problem
from maxsum.core.system.threads import count_threads
from maxsum.inference.runtime.budget import check_limit
from maxsum.learning.batch.batch import problem_of
from maxsum.learning.decoding.forests import is_forest
from maxsum.learning.decoding.query import Query
from maxsum.learning.learners.margin_loss import new_targets
from maxsum.torch.function import Differentiated, evaluate
from maxsum.torch.graphs import check_graph
from maxsum.torch.labels import read_examples
from maxsum.torch.memory import Memory, read_ids
from maxsum.torch.outputs import Outputs

_Graphs = Graph | Literal["chain"] | Sequence[Graph] | None
_REDUCTIONS = "mean", "sum", "none"


class MaxSumLoss(torch.nn.Module):
    """The large-margin loss of a network's scores on any graph. It runs no inference.

        L = min over φ of  Σ_v max_a [q^φ_v(a) + margin × (a ≠ y_v)] + Σ_uv max g^φ_uv  −  f(y)

    φ is a reparametrisation, so L is the structured hinge loss under the LP relaxation, and at
    least the hinge loss itself. It has no parameters: the scores are the network's.

    Args:
        graph: A `Graph`, or "chain" for sequences of any length. A call may give its own.
        margin: What a wrong node costs.
        smoothing: The temperature at which each max is softened. On a forest, 0 gives the hinge
            itself, and 1 with `margin=0` gives a CRF's negative log-likelihood. A graph with
            cycles needs more than 0.
        sweeps: How often a call passes messages each way to improve φ, in O(m k²) each time. The
            gradient is that of the value once φ has converged, which on a forest takes only one.
        reduction: "mean" or "sum" over the examples, or "none".

    The options are attributes, and may be changed between calls.
    """

    def __init__(
        self,
        graph: Graph | Literal["chain"] = "chain",
        *,
        margin: float = 1.0,
        smoothing: float = 0.3,
        sweeps: int = 3,
        reduction: Literal["mean", "sum", "none"] = "mean",
    ) -> None:
        super().__init__()
        self.graph, self.margin, self.smoothing = graph, margin, smoothing
        self.sweeps, self.reduction = sweeps, reduction
        self._memory = Memory()
        self._check_options()

    def forward(
        self,
        unary: Tensor,
        pairwise: Tensor,
        labels: Tensor,
        *,
        graph: _Graphs = None,
        mask: Tensor | None = None,
        ids: Tensor | Sequence[int | str] | None = None,
        node_weight: Tensor | None = None,
    ) -> Tensor:
        """The loss, on the device of `unary` and in the scores' type.

        Args:
            unary: (batch, n, k). A score of -inf forbids, here and in `pairwise`.
            pairwise: (k, k), (m, k, k) or (batch, m, k, k); either of batch and m may be 1.
                `table[a, b]` scores label a at an edge's first node with b at its second.
            labels: (batch, n), with -1 or -100 where a node is unlabelled.
            graph: In place of the module's. With a list of one `Graph` for each example, the
                nodes and edges beyond an example's own are padding.
            mask: (batch, n), false at padding. Such a node and its edges do not exist.
            ids: An integer or string that names each example. Its φ then starts from where it
                was left, and is kept again unless the module is in evaluation mode.
            node_weight: (batch, n) factors on `margin`.
        """
        self._check_options()
        outputs = self._read(unary, pairwise, graph, mask)
        if self.reduction == "none" and (pairwise.ndim < 4 or len(pairwise) != len(unary)):
            # Backward may weigh each example differently, so each needs a gradient of its own.
            pairwise = pairwise.expand(len(unary), *(1, *pairwise.shape)[-3:])
            outputs = self._read(unary, pairwise, graph, mask)
        if not self.smoothing and (i := first_true(~is_forest(outputs.batch))) is not None:
            raise InputError(f"example {i} has a cycle, so smoothing must be more than 0")
        examples = read_examples(outputs, labels, float(self.margin), node_weight)
        targets = new_targets(examples)._replace(sweeps=int(self.sweeps))

        names = None if ids is None else read_ids(ids, len(unary))
        if names:
            self._memory.recall(names, outputs.graphs, targets)
        losses, gradient = evaluate(examples, targets, outputs.w, float(self.smoothing))
        if names and self.training:
            self._memory.keep(names, outputs.graphs, targets)

        if self.reduction != "none":
            share = 1 / len(losses) if self.reduction == "mean" else 1.0
            losses, gradient = share * losses.sum(), share * gradient
        return Differentiated.apply(unary, pairwise, losses, outputs.padded(gradient))  # type: ignore[no-untyped-call]

    def decode(
        self,
        unary: Tensor,
        pairwise: Tensor,
        *,
        graph: _Graphs = None,
        mask: Tensor | None = None,
        work_limit: float | None = None,
        n_jobs: int | None = 1,
    ) -> Tensor:
        """The best labels, (batch, n), with -1 at padding.

        `unary`, `pairwise`, `graph` and `mask` are as in `forward`. A forest is solved by the
        Viterbi algorithm, and an example with cycles by `solve`. `UnprovedWarning` says if any was
        not proved optimal, and `NoLabellingError` names an example for which no allowed labelling
        was found.

        Args:
            work_limit: As in `solve`, for each example. `None` gives a repeatable default.
            n_jobs: Threads, or -1 for all the cores that the process may use.
        """
        check_limit(work_limit, "work_limit")
        outputs = self._read(unary, pairwise, graph, mask)
        allowed, ruled_out = outputs.consistent(np.ones(outputs.unary.shape, bool))
        batch = outputs.batch._replace(allowed=allowed)
        query = Query(batch, outputs.graphs, work_limit, count_threads(n_jobs), ruled_out)
        labels = np.full(outputs.is_real.shape, -1, np.int64)
        labels[outputs.is_real] = query.labels(outputs.w)
        query.warn_if_unproved(bounds="Solving `problems`")
        return torch.from_numpy(labels).to(unary.device)

    def problems(
        self, unary: Tensor, pairwise: Tensor, *, graph: _Graphs = None, mask: Tensor | None = None
    ) -> list[Problem]:
        """Each example as a `Problem` on its real nodes, for `solve_many` and the rest.

        `unary`, `pairwise`, `graph` and `mask` are as in `forward`.
        """
        outputs = self._read(unary, pairwise, graph, mask)
        return [problem_of(outputs.batch, i, g, outputs.w) for i, g in enumerate(outputs.graphs)]

    def forget(self) -> None:
        """Drop every φ that is kept, and so take it out of `state_dict`."""
        self._memory = Memory()

    def get_extra_state(self) -> Any:
        return self._memory.state()

    def set_extra_state(self, state: Any) -> None:
        self._memory.restore(state)

    def extra_repr(self) -> str:
        options = "margin", "smoothing", "sweeps", "reduction"
        return ", ".join([repr(self.graph), *(f"{o}={getattr(self, o)!r}" for o in options)])

    def _read(self, unary: Tensor, pairwise: Tensor, graph: _Graphs, mask: Any) -> Outputs:
        return Outputs(unary, pairwise, self.graph if graph is None else graph, mask)

    def _check_options(self) -> None:
        check_graph(self.graph)
        as_count(self.sweeps, "sweeps", least=1)
        for name in ("margin", "smoothing"):
            value = getattr(self, name)
            if not (isinstance(value, Real) and 0 <= nearest_float(value) < math.inf):
                raise InputError(f"{name} must be a finite number of at least 0, not {value!r}")
        if self.reduction not in _REDUCTIONS:
            raise InputError(f"reduction must be one of {_REDUCTIONS}, not {self.reduction!r}")
