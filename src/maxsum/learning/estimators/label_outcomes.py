"""How a model on top of a classifier's scores does on held-out rows."""

from typing import Any, NamedTuple, cast

import numpy as np

from maxsum.core.arrays import Floats
from maxsum.learning.decoding.elimination import SampleShape, affordable_plan
from maxsum.learning.decoding.label_sets import LabelSets, Mixture
from maxsum.learning.decoding.query import Query
from maxsum.learning.estimators.column_fitting import RowSplit, is_clear
from maxsum.learning.inputs.samples import read_samples
from maxsum.learning.model import Model
from maxsum.learning.parametrisation.multilabel import MultiLabel
from maxsum.learning.tuning.label_sets import HeldRows, fit_mixture, unseen_favourites

EXACT_WORK = 1e7  # for each row's marginals, since rows come by the ten thousand
_MOST_CYCLIC = 600  # rows to ask about, if the graph has cycles


class ScoredFold(NamedTuple):
    """Held-out rows, with what classifiers that did not see them say."""

    rows: RowSplit
    scores: Floats  # of their nodes
    sets: LabelSets | None = None
    set_scores: Any = None


class RowOutcomes(NamedTuple):
    """The figures are for each row of the first folds, times its weight."""

    hits: Floats
    logs: Floats | None  # of the likelihoods, unless they take too long
    fields: dict[str, Any] | None = None  # of the label sets, if it has them

    def beats(self, other: "RowOutcomes") -> bool:
        """Whether it gets clearly more rows right, or is clearly likelier at no cost in those."""
        n = min(len(self.hits), len(other.hits))
        if is_clear(gains := self.hits[:n] - other.hits[:n]):
            return True
        if self.logs is None or other.logs is None or is_clear(-gains, 0.5):
            return False
        return is_clear(self.logs[:n] - other.logs[:n], 2.0)


def outcomes(model: Model, folds: list[ScoredFold], with_sets: bool, n_threads: int) -> RowOutcomes:
    """`with_sets`, it is of the best mixture with the folds' label sets."""
    are_paths = folds[0].sets is not None and folds[0].sets.is_complete
    if are_paths or _form(model).graph._adjacency.is_forest:
        held = [_held(model, fold, slice(None), with_sets, n_threads) for fold in folds]
    else:
        held = [_held(model, folds[0], slice(_MOST_CYCLIC), with_sets, n_threads)]
    fields, has_logs = fit_mixture(held) if with_sets else None, with_sets or is_summable(model)
    if fields and not are_paths:
        favourites = np.vstack(
            [own.query.labels(model.weights).reshape(y.shape) for own, y, _ in held]
        )
        fields["unseen"] = unseen_favourites(favourites, folds[0].rows.whole.labels)
    hits, logs = [], []
    for mixture, labels, weights in held:
        best = mixture.best() if with_sets else mixture.query.labels(model.weights)
        hits.append(weights * (best.reshape(labels.shape) == labels).all(axis=1))
        if has_logs:
            logs.append(
                weights * (mixture.log_likelihood if with_sets else mixture.in_graph)(labels)
            )
    return RowOutcomes(np.concatenate(hits), np.concatenate(logs) if logs else None, fields)


def is_summable(model: Model) -> bool:
    """Whether a row's probabilities are exact."""
    graph = _form(model).graph._simple._adjacency
    shape = SampleShape(graph, _form(model).k * np.arange(len(graph.order) + 1))
    return bool(graph.is_forest) or affordable_plan(shape, EXACT_WORK) is not None


def _held(model: Model, fold: ScoredFold, some: slice, with_sets: bool, n_threads: int) -> HeldRows:
    form, (_, labels, weights) = _form(model), fold.rows.held
    samples = read_samples(form.as_samples(fold.scores[some]), form.graph)
    query = Query(form.batch(samples), samples.graphs, None, n_threads, exact_work=EXACT_WORK)
    sets, scores = LabelSets(labels[:1], np.ones(1), False), fold.scores[:, :0]
    if with_sets and fold.sets:
        sets, scores = fold.sets, fold.set_scores
        if not sets.is_complete:
            favourites = query.labels(model.weights).reshape(labels[some].shape)
            others = np.delete(fold.rows.whole.labels, fold.rows.places, axis=0)
            sets = sets._replace(unseen=unseen_favourites(favourites, others))
    mixture = Mixture(query, model.tempered_weights, model.temperature, sets, scores[some])
    return mixture, labels[some], weights[some] / fold.rows.whole.weights.mean()


def _form(model: Model) -> MultiLabel:
    return cast(MultiLabel, model.parametrisation)
