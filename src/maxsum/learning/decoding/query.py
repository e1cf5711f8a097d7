"""Asking a model about a batch of samples."""

import warnings
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from maxsum.core.arrays import Floats, Ints, split_at
from maxsum.core.errors import NoLabellingError, UnprovedWarning, located
from maxsum.core.graph import Graph
from maxsum.core.inputs.grids import Shape
from maxsum.core.problem import Problem
from maxsum.core.result import Result
from maxsum.core.system.threads import in_threads
from maxsum.inference.queries.k_best import Solver
from maxsum.learning.batch.batch import Batch, problem_of
from maxsum.learning.decoding.forests import is_forest, label_forests
from maxsum.learning.decoding.oracle import solve_sample

_Value = TypeVar("_Value")


@dataclass
class Query:
    """`unproved` collects the samples for which some solve ended without a proof."""

    batch: Batch
    graphs: list[Graph]
    work_limit: float | None
    n_threads: int
    ruled_out: int | None = None  # a sample whose constraints contradict each other
    shapes: list[Shape | None] = field(default_factory=list)  # of the samples that are images
    unproved: set[int] = field(default_factory=set)

    def shaped(self, i: int, rows: Any) -> Any:
        """An array with a row for each node of sample i, in the shape of its image if it is one."""
        shape = self.shapes[i] if self.shapes else None
        return rows if shape is None else rows.reshape(*shape, *rows.shape[1:])

    def split(self, rows: Any) -> list[Any]:
        """An array with a row for each node of the batch, as one for each sample."""
        return [self.shaped(i, own) for i, own in enumerate(split_at(rows, self.batch.node_start))]

    def each(
        self, w: Floats, ask: Callable[[Problem, Solver], _Value], samples: list[int] | None = None
    ) -> list[_Value]:
        """Put a question to the problem of each sample, or of those listed."""

        def answer(i: int) -> _Value:
            def solve(problem: Problem) -> Result:
                result = solve_sample(problem, self.work_limit)
                if result.stop_reason != "proved":
                    self.unproved.add(i)
                return result

            return ask(problem_of(self.batch, i, self.graphs[i], w), solve)

        return in_threads(
            answer, range(len(self.graphs)) if samples is None else samples, self.n_threads
        )

    def labels(self, w: Floats) -> Ints:
        """The best label of every node, end to end."""
        self.require_labellings()
        labels, start = label_forests(self.batch, w, self.n_threads), self.batch.node_start
        others = np.flatnonzero(~is_forest(self.batch)).tolist()
        results = self.each(w, lambda problem, solve: solve(problem), others)
        for i, result in zip(others, results, strict=True):
            if result.labels is None:
                cause = "exists" if result.status == "infeasible" else "was found within work_limit"
                raise located(i, f"no allowed labelling {cause}", NoLabellingError)
            labels[start[i] : start[i + 1]] = result.labels
        return labels

    def require_labellings(self) -> None:
        if self.ruled_out is not None:
            raise located(self.ruled_out, "no allowed labelling exists", NoLabellingError)

    def warn_if_unproved(self, bounds: str = "predict_results") -> None:
        warn_of_unproved(self.unproved, len(self.graphs), bounds)


def warn_of_unproved(unproved: Collection[int], n_samples: int, bounds: str) -> None:
    """Call two levels below the user. `bounds` says where to get those."""
    if unproved:
        warnings.warn(
            f"{len(unproved)} of {n_samples} predictions are not proved optimal, "
            f"the first for sample {min(unproved)}. {bounds} gives their bounds, "
            "and a higher work_limit may close them.",
            UnprovedWarning,
            stacklevel=4,
        )
