"""The true labels of a batch, checked against its scores."""

from typing import Any

import numpy as np

from maxsum.core.arrays import Ints, first_true
from maxsum.core.errors import InputError, NoLabellingError, located
from maxsum.learning.batch.examples import Examples, new_examples
from maxsum.torch.graphs.outputs import Outputs
from maxsum.torch.tensors import NO_LABELLING, WEIGHT_RULE, as_array, labels_on_host, require


def read_examples(outputs: Outputs, labels: Any, margin: float, node_weight: Any) -> Examples:
    batch, is_real, k = outputs.batch, outputs.is_real, outputs.batch.k
    truth = labels_on_host(labels, is_real, k, "labels")[is_real]

    costs = np.full(len(truth), margin)
    if node_weight is not None:
        weight = as_array(node_weight)
        is_fit = ((weight >= 0) & (weight < np.inf)) | ~is_real
        require(is_fit, weight, "node_weight", WEIGHT_RULE)
        costs *= weight[is_real]

    if outputs.w.min(initial=0) == -np.inf:
        _check_allowed(outputs, truth)
        batch = batch._replace(allowed=outputs.consistent(np.ones((len(truth), k), bool))[0])
    if truth.min(initial=0) >= 0:
        return new_examples(batch, truth, costs)
    completions, failed = outputs.consistent(
        (truth[:, None] == np.arange(k)) | (truth[:, None] < 0)
    )
    if failed is not None:
        raise InputError(f"example {failed}: no allowed labelling agrees with its labels")
    return new_examples(batch, truth, costs, completions=completions)


def any_examples(outputs: Outputs) -> Examples:
    """For the marginals, which need no labels: label 0 stands in for them, with no margin."""
    allowed, failed = outputs.consistent(np.ones(outputs.unary.shape, bool))
    if failed is not None:
        raise located(failed, NO_LABELLING, NoLabellingError)
    zeros = np.zeros(len(outputs.unary))
    return new_examples(outputs.batch._replace(allowed=allowed), zeros.astype(np.int64), zeros)


def _check_allowed(outputs: Outputs, truth: Ints) -> None:
    """A forbidden truth would have an infinite loss."""
    scores = outputs.unary[np.arange(len(truth)), truth]
    if (node := first_true((truth >= 0) & (scores == -np.inf))) is not None:
        example, v = outputs.place(node)
        raise InputError(f"example {example}, node {v}: unary forbids its label, {truth[node]}")
    if outputs.tables.min(initial=0) > -np.inf:
        return
    ends = outputs.ends()
    a, b = truth[ends.T]
    is_forbidden = (a >= 0) & (b >= 0) & (outputs.tables[outputs.table, a, b] == -np.inf)
    if (edge := first_true(is_forbidden)) is not None:
        (example, u), (_, v) = map(outputs.place, ends[edge])
        raise InputError(
            f"example {example}, nodes {u} and {v}: "
            f"pairwise forbids their labels, {a[edge]} and {b[edge]}"
        )
