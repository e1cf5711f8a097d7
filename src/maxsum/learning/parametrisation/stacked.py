"""A model whose node scores come from `node_model=`, while its edges are being learned."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from maxsum.core.arrays import Floats, Ints, starts_of
from maxsum.core.errors import in_sample
from maxsum.learning.batch.examples import LARGE_GRAPH
from maxsum.learning.features.keys import INTERCEPT, Chunk, KeyIndex
from maxsum.learning.features.stacking import NodeScores
from maxsum.learning.features.vocabulary import Vocabulary
from maxsum.learning.inputs.samples import Samples, read_weights
from maxsum.learning.parametrisation.linear import Factored

# With more labelled nodes, fewer folds cost less and say as much.
_FOLDS, _FEWER_FOLDS, _MANY_NODES = 5, 3, 10_000
_MOST_IN_A_FOLD = 0.8


@dataclass
class Stacked(Factored):
    """q_v(a) = w₀ s_v(class of a) + w_(1 + a), where s is the node model's score.

    All classes share w₀, so that a rare one cannot lose what the node model knows of it.
    """

    of_states: Any = None

    @property
    def group_width(self) -> int:
        return 1

    def plain(self, weights: Floats) -> tuple[Factored, Floats]:
        """The same model, as one that is linear in the columns of scores."""
        n_classes, (nodes, tables) = self.of_states[-1] + 1, np.split(weights, [len(self.index)])
        keys, rows = np.arange(n_classes), nodes[0] * np.eye(n_classes)[:, self.of_states]
        if self.intercept:
            keys, rows = np.append(keys, INTERCEPT), np.vstack([rows, nodes[1:]])
        fields = {name: value for name, value in vars(self).items() if name != "of_states"}
        return replace(Factored(**fields), index=KeyIndex(keys)), np.append(rows, tables)

    def _row_start(self, samples: Samples) -> Ints:
        return samples.node_start * self.k

    def _rows(self, samples: Samples, grow: bool) -> Chunk:
        assert isinstance(self.encoder, NodeScores)
        scores = self.encoder.scores(samples.features, samples.graphs, grow)
        scores = scores[:, self.of_states].reshape(-1, 1)
        groups = np.zeros(scores.shape, np.int32)
        if self.intercept:
            scores = np.column_stack([scores, np.ones(len(scores))])
            groups = np.column_stack([groups, np.arange(len(scores), dtype=np.int32) % self.k + 1])
        is_entry = scores != 0
        return Chunk(starts_of(is_entry.sum(axis=1)), groups[is_entry], scores[is_entry])


def stacked(
    form: Factored, model: Any, samples: Samples, labels: Ints, classes: Vocabulary, weights: Floats
) -> Stacked:
    """In place of the form's own node scores. `weights` are those of the samples."""
    candidates, folds = model if isinstance(model, list) else [model], _folds(samples, labels)
    weights = weights.repeat(sizes := np.diff(samples.node_start))
    for i, own in enumerate(samples.node_weight):
        if own is not None:
            costs = in_sample(i, read_weights, own, sizes[i], "node_weight")
            weights[samples.node_start[i] : samples.node_start[i + 1]] *= costs
    graph = samples.graphs[0] if is_network(samples, labels) else None
    given = samples.features, labels, folds, classes, weights
    encoder = NodeScores.trained(candidates, *given, graph)
    index = KeyIndex(np.arange(1 + form.k * form.intercept))
    return Stacked(**vars(replace(form, encoder=encoder, index=index)), of_states=classes.of_states)


def is_network(samples: Samples, labels: Ints) -> bool:
    """Whether it is one graph whose nodes are the items to learn from, unlike one puzzle."""
    if len(samples.graphs) != 1 or samples.graphs[0]._adjacency.is_forest:
        return False
    return bool(labels.min() < 0) or len(labels) >= LARGE_GRAPH


def _folds(samples: Samples, labels: Ints) -> Ints:
    """The fold of each node. A class that would lie mostly in one is cut into stretches instead,
    since a clone that has not seen it would score it lowest exactly where it is true."""
    n_folds = _FOLDS if np.count_nonzero(labels >= 0) < _MANY_NODES else _FEWER_FOLDS
    folds = _natural_folds(samples, labels, n_folds)
    for label in np.unique(labels[labels >= 0]):
        nodes = np.flatnonzero(labels == label)
        if np.bincount(folds[nodes]).max() > _MOST_IN_A_FOLD * len(nodes):
            folds[nodes] = (np.arange(len(nodes)) * n_folds // len(nodes) + label) % n_folds
    return folds


def _natural_folds(samples: Samples, labels: Ints, n_folds: int) -> Ints:
    """Each is as unlike the others as new data will be.

    That means whole samples; or if they are too few, stretches of them; or in a partly labelled
    graph, its labelled nodes, with -1 at the others.
    """
    is_known, sizes = labels >= 0, np.diff(samples.node_start)
    owner = np.arange(len(sizes)).repeat(sizes)
    counts = np.bincount(owner[is_known], minlength=len(sizes))
    if counts.max() <= 1.5 * counts.sum() / n_folds:
        # From the largest down, dealt out forwards and backwards, so that the folds are even.
        order = np.lexsort((np.random.default_rng(0).random(len(counts)), -counts))
        turn = np.argsort(order) % (2 * n_folds)
        return np.minimum(turn, 2 * n_folds - 1 - turn)[owner]
    nodes = np.flatnonzero(is_known)
    if is_known.all() or all(graph._adjacency.is_forest for graph in samples.graphs):
        return nodes[:-1].searchsorted(np.arange(len(labels))) * n_folds // len(nodes)
    folds, nodes = np.full(len(labels), -1), np.random.default_rng(0).permutation(nodes)
    folds[nodes[np.argsort(labels[nodes], kind="stable")]] = np.arange(len(nodes)) % n_folds
    return folds
