"""Solving a problem through its canonical form, with a φ for its factors as they are given."""

from collections.abc import Callable
from contextlib import closing

import numpy as np

from maxsum.core.graph import Graph
from maxsum.core.layout import reduce_factors
from maxsum.core.packed import PackedProblem
from maxsum.core.system.metering import metered_by
from maxsum.inference.canonical.form import canonical
from maxsum.inference.factors.encoding import Encoding
from maxsum.inference.factors.run import FactorRun
from maxsum.inference.runtime.children import Child
from maxsum.inference.runtime.run import Run
from maxsum.inference.search.engine import searching

# A problem is tiny with up to this many labels, counted again in each factor, and table entries.
_TINY_LABELS, _TINY_ENTRIES = 256, 1 << 12
# A φ for the given factors may take this much work, plus this multiple of what the proof took.
_LEAST_WORK, _EXTRA = 2e7, 3.0


def solve_in_one_form(run: FactorRun, solve: Callable[[Run], None]) -> None:
    """`solve` gets a run on the canonical form, which is a `FactorRun` if any factors are left.

    A φ of that form is none of the given problem. So a tiny problem is first tried as it stands,
    which mostly proves it, and a larger one afterwards, if its form had a φ.
    """
    began, is_tiny = run.budget.spent, _is_tiny(run)
    if is_tiny and not run.is_proved:
        _try_as_given(run, run)
    if run.is_proved or (is_tiny and run.is_over):
        return
    layout, factors = canonical(run.layout, run.factors)
    graph = run.problem.graph
    if layout.graph is not run.layout.graph:
        graph = Graph(graph.n_nodes, layout.graph.ends.reshape(-1, 2))
    problem = PackedProblem(graph, layout, factors=factors)
    form = FactorRun(problem, run.budget) if factors else Run(layout, run.budget)
    form.most_tolerance = run.most_tolerance
    if run.labels is not None:
        form.offer_labels(run.labels)
    offset = float(reduce_factors(layout, np.maximum).sum()) * (1 - 1e-15)
    with Child(run, form, offset=offset, is_exact=True, pause=11 * run.scoring_work):
        solve(form)
    if form.is_proved and form.has_certificate and not is_tiny:
        work = _LEAST_WORK + _EXTRA * (run.budget.spent - began)
        with run.budget.portion(work) as budget, metered_by(None), budget.metering():
            _try_as_given(run, FactorRun(run.problem, budget))


def _is_tiny(run: FactorRun) -> bool:
    if len(run.factors) > _TINY_LABELS or len(run.layout.pool) > _TINY_ENTRIES:
        return False
    in_factors = sum(int(own.counts.sum()) for own in run.factors)
    return max(len(run.layout.unary), in_factors) <= _TINY_LABELS


def _try_as_given(run: FactorRun, trial: FactorRun) -> None:
    """The engine's first step on the encoding. `trial` is the run, or one with another budget."""
    encoding = Encoding(trial.layout, trial.factors)
    if encoding.left_out:
        return
    part = trial.part(encoding.layout)
    child = Child(trial, part, offset=part.stats.top + part.stats.rounding, is_exact=True)
    with child, closing(searching(part)) as steps:
        next(steps, None)
    if part.is_proved and part.has_certificate:
        run.certificate = encoding.certificate(part.phi)
