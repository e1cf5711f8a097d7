"""The first stage of a fit with graph="unknown"."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from maxsum.core.arrays import Floats, Ints
from maxsum.core.errors import InputError
from maxsum.core.graph import Graph
from maxsum.learning.conditioning import condition
from maxsum.learning.examples import new_examples
from maxsum.learning.parametrisation import Factored, Parametrisation
from maxsum.learning.progress import train
from maxsum.learning.samples import Samples, require_nodes
from maxsum.learning.structure.graph import untied
from maxsum.learning.structure.selection import Selection

# The selection holds about twenty arrays of this many numbers.
_MOST_ENTRIES = 50_000_000


def with_learned_graph(
    base: Parametrisation,
    samples: Samples,
    labels: Ints,
    importance: Floats,
    options: Mapping[str, Any],
) -> Factored:
    """`base`, with the candidate edges that explain what features and own edges do not."""
    if not isinstance(base, Factored):
        raise InputError('JointFeatures bring their own graph, so it cannot be "unknown"')
    candidates = _candidates(samples, options["candidates"], base.k)
    structure = untied(Graph(candidates.n_nodes))
    if candidates.n_edges and base.k > 1:
        # A sample of weight 0 is no evidence.
        labels = np.where(np.repeat(importance, candidates.n_nodes) > 0, labels, -1)
        batch = base.grown(samples, labels, options["min_count"])[1]
        examples = new_examples(batch, labels, importance=importance)
        conditioned = condition(batch, None, len(importance), None)
        selection = Selection(examples, conditioned, candidates, float(options["sparsity"]))
        if train(selection, selection.default_epochs, options["verbose"])[1] == "interrupted":
            raise KeyboardInterrupt  # there is no model yet to keep
        structure = selection.structure()
    if options["table_per_edge"] or base.tables.distance:
        structure = untied(structure.graph)
    return replace(base, tables=replace(base.tables, structure=structure))


def _candidates(samples: Samples, given: Graph | None, k: int) -> Graph:
    n = samples.graphs[0].n_nodes if given is None else given.n_nodes
    require_nodes(samples, n, "sample 0 has" if given is None else "candidates has")
    m = n * (n - 1) // 2 if given is None else given.n_edges
    if m * k * k > _MOST_ENTRIES:
        raise InputError(
            f"{m:,} candidate edges with {k} labels have {m * k * k:,} table entries, and the "
            f"limit is {_MOST_ENTRIES:,}: give fewer pairs as candidates=Graph(...)"
        )
    return Graph.complete(n) if given is None else given._simple
