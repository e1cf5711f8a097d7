"""The node scores of `node_model=`: which candidate gives them, and how they are mixed."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import scipy

from maxsum.core.arrays import Floats, Ints
from maxsum.core.graph import Graph
from maxsum.learning.features.keys import Chunk
from maxsum.learning.features.matrices import Columns
from maxsum.learning.features.neighbours import MOST_HOPS, hops_for_rows, with_means
from maxsum.learning.features.node_models import cross_fitted, fitted, is_frozen, log_probabilities
from maxsum.learning.features.transformed import Transformed
from maxsum.learning.features.vocabulary import Vocabulary

# Mixing is fitted to at most so many rows, with this penalty on its departure from one weight.
_MOST_MIXED, _MIXING_PENALTY = 8000, 10.0
# Candidates are compared on about so many rows, evenly spaced. Unless that leaves out very many,
# the winner's scores from the comparison will do for learning the edges.
_MOST_COMPARED, _WIDEST_STEP = 9000, 6


class _Tried(NamedTuple):
    model: Any
    hops: int
    logs: Floats  # cross-fitted
    clones: list[Any]


class NodeScores(Transformed):
    """A column for each class: a classifier's log-probabilities, times the matrix `mixing`.

    If comparing candidates has left `clones`, fitted to few rows and so quick to ask, their mean
    counts half. Each has missed some sequences, so that steadies the scores on new ones.
    With `hops`, the classifier also reads the means of the neighbours' features.
    """

    def __init__(
        self,
        transformer: Any,
        classes: list[Any],
        mixing: Any,
        clones: Any = (),
        hops: int = 0,
        **inputs: Any,
    ) -> None:
        super().__init__(transformer, len(classes), cross_fitted={}, **inputs)
        self._clones, self.hops = list(clones), range(MOST_HOPS + 1).index(hops)
        self._classes, self.mixing = list(classes), np.array(mixing, float)
        if self.mixing.shape != (len(classes), len(classes)) or not np.isfinite(self.mixing).all():
            raise ValueError("the mixing of its node model does not fit its classes")

    @classmethod
    def trained(
        cls,
        candidates: list[Any],
        samples: list[Any],
        labels: Ints,
        folds: Ints,
        vocabulary: Vocabulary,
        weights: Floats,
        graph: Graph | None = None,
        rivals: Ints | None = None,
    ) -> "NodeScores":
        """With the candidate that does best on the `folds`, or else the first.

        Given the `graph` of the only sample, each is also tried with the neighbours' means.
        Of the rows with one number in `rivals`, at most one has the second class.
        """
        classes = vocabulary.as_array()
        # Scikit-learn takes no labels of mixed types, no tuples and no fractions.
        if classes.dtype == object or (classes.dtype.kind == "f" and (classes % 1).any()):
            classes = np.arange(len(classes))
        own = cls(None, classes.tolist(), np.eye(len(classes)), **cls.inputs_of(samples))
        inputs, known = {0: own._stack(samples, range(len(samples)))}, np.flatnonzero(labels >= 0)
        if graph is not None and (hops := hops_for_rows(inputs[0], graph.edges)):
            inputs[hops] = with_means(inputs[0], graph.edges, hops)

        def tried(model: Any, hops: int, step: int) -> _Tried:
            if is_frozen(model):
                return _Tried(model, 0, log_probabilities(model, inputs[0], own._classes), [])
            some, clones = np.full(len(labels), -1), list[Any]()
            some[known[::step]] = labels[known[::step]]
            logs = cross_fitted(model, inputs[hops], some, folds, classes, weights, clones)
            return _Tried(model, hops, logs, clones if step > 1 else [])

        step = -(-len(known) // _MOST_COMPARED) if len(candidates) * len(inputs) > 1 else 1
        trials = []
        for model in candidates:
            trials.append(tried(model, 0, step))
            for hops in () if is_frozen(model) else [*inputs][1:]:
                # A classifier may insist on its columns, as one with a mask of categories does.
                with suppress(ValueError):
                    trials.append(tried(model, hops, step))
        scores = [_centred(trial.logs[known]) for trial in trials]
        if rivals is not None:
            # Trees may tell the few near rows from the many far ones, and yet tie all the near.
            hits = [_n_ranked_first(own[:, 1], labels[known], rivals[known]) for own in scores]
            kept = [i for i, count in enumerate(hits) if count >= hits[0]]
            trials, scores = [trials[i] for i in kept], [scores[i] for i in kept]
        best = trials[_best(scores, labels[known], folds[known])]
        model, own.hops, logs, own._clones = best if step <= _WIDEST_STEP else tried(*best[:2], 1)
        rows = inputs[own.hops]
        own.mixing = _mixing(_centred(logs[known]), labels[known], folds[known])
        own._transformer = model
        if not is_frozen(model):
            from sklearn.utils import _safe_indexing

            given = _safe_indexing(rows, known), classes[labels[known]], weights[known]
            own._transformer = fitted(model, *given)
            if len(rest := np.flatnonzero(folds < 0)):
                own_rows = _safe_indexing(rows, rest)
                logs[rest] = log_probabilities(own._transformer, own_rows, own._classes)
        own.training_rows = _centred(logs) @ own.mixing
        return own

    @property
    def model(self) -> Any:
        return self._transformer

    def node_chunks(self, samples: list[Any], graphs: list[Graph], grow: bool) -> Iterator[Chunk]:
        return Columns(self.width).chunks([self.scores(samples, graphs, grow)], grow)

    def scores(self, samples: list[Any], graphs: list[Graph], grow: bool) -> Floats:
        """A row for each node of all the samples."""
        parts: Iterator[Any] = chain.from_iterable(self._parts(samples, grow))
        if self.hops and not (grow and self.training_rows is not None):
            rows = {
                i: self._stack(samples, range(i, i + 1)) for i, g in enumerate(graphs) if g.n_nodes
            }
            parts = (
                self._transformed(with_means(rows[i], graphs[i].edges, self.hops)) for i in rows
            )
        return np.vstack([np.empty((0, self.width)), *parts])

    def _transformed(self, rows: Any) -> Any:
        logs = log_probabilities(self._transformer, rows, self._classes)
        if self._clones:
            others = [log_probabilities(own, rows, self._classes) for own in self._clones]
            logs = (logs + np.mean(others, axis=0)) / 2
        return _centred(logs) @ self.mixing

    def names(self, keys: list[int]) -> list[Any]:
        return [f"score of {self._classes[key]}" for key in keys]

    def describe(self) -> dict[str, Any]:
        fields: Mapping[str, Any] = super().describe()
        own = {name: x for name, x in fields.items() if name not in ("width", "cross_fitted")}
        return own | {
            "classes": self._classes,
            "mixing": self.mixing.tolist(),
            "clones": self._clones,
            "hops": self.hops,
        }


def _centred(logs: Floats) -> Floats:
    return np.asarray(logs - logs.mean(axis=1, keepdims=True))


def _losses(scores: Floats, truth: Ints) -> Floats:
    return np.asarray(-scipy.special.log_softmax(scores, axis=1)[np.arange(len(truth)), truth])


def _thinned(count: int) -> slice:
    return slice(None, None, -(-count // _MOST_MIXED))


def _best_weight(scores: Floats, truth: Ints) -> float:
    """The factor on the scores with the least log loss."""
    scores, truth = scores[_thinned(len(truth))], truth[_thinned(len(truth))]
    unit = 1 / (np.abs(scores).mean() or 1.0)
    found = scipy.optimize.minimize_scalar(
        lambda x: _losses(scores * unit * np.exp(x), truth).mean(),
        bounds=(-4, 4),
        options={"xatol": 0.02},
    )
    return float(unit * np.exp(found.x))


def _best(candidates: list[Floats], truth: Ints, folds: Ints) -> int:
    """A later one must have both a clearly lower log loss and clearly fewer mistakes."""
    figures = [
        (_losses(scores * _best_weight(scores, truth), truth), 1.0 * (scores.argmax(1) != truth))
        for scores in candidates
    ]
    best = 0
    for i, own in enumerate(figures):
        if all(
            _is_clear_gain(old - new, folds) for old, new in zip(figures[best], own, strict=True)
        ):
            best = i
    return best


def _n_ranked_first(scores: Floats, truth: Ints, rivals: Ints) -> int:
    """How many rows of the second class score above all their rivals."""
    highest = np.full(rivals.max() + 1, -np.inf)
    np.maximum.at(highest, rivals[truth == 0], scores[truth == 0])
    return int(np.count_nonzero((truth == 1) & (scores > highest[rivals])))


def _is_clear_gain(gains: Floats, folds: Ints) -> bool:
    """By a standard error. It is taken between folds, since the rows within one are alike."""
    sizes = np.bincount(folds)
    means = np.bincount(folds, gains)[sizes > 0] / sizes[sizes > 0]
    return len(means) > 1 and bool(gains.mean() > means.std(ddof=1) / np.sqrt(len(means)))


def _mixing(scores: Floats, truth: Ints, folds: Ints) -> Floats:
    """One weight, unless held-out rows clearly gain from a matrix that mixes the classes."""
    weight, k, some = _best_weight(scores, truth), scores.shape[1], _thinned(len(truth))
    scores, truth, folds = weight * scores[some], truth[some], folds[some]
    if k <= 2:
        return weight * np.eye(k)
    gains = np.zeros(len(truth))
    for is_held in (folds == fold for fold in np.unique(folds)):
        for sign, penalty in (1, np.inf), (-1, _MIXING_PENALTY):
            matrix, bias = _fitted_mixing(scores[~is_held], truth[~is_held], penalty)
            gains[is_held] += sign * _losses(scores[is_held] @ matrix + bias, truth[is_held])
    if not _is_clear_gain(gains, folds):
        return weight * np.eye(k)
    return weight * _fitted_mixing(scores, truth, _MIXING_PENALTY)[0]


def _fitted_mixing(scores: Floats, truth: Ints, penalty: float) -> tuple[Floats, Floats]:
    """Logistic regression that is drawn towards the scores as they are (Kull et al., 2019)."""
    k = scores.shape[1]
    rows = np.column_stack([np.ones(len(truth)), *([scores] if penalty < np.inf else [])])
    sizes = np.sqrt((rows**2).sum(axis=0) + 1)[:, None]
    stiffness = np.append(1.0, np.full(k, penalty * (scores**2).mean()))[: len(sizes), None]

    def loss(flat: Floats) -> tuple[float, Floats]:
        change = flat.reshape(-1, k) / sizes
        logs = scipy.special.log_softmax(scores + rows @ change, axis=1)
        slopes, picked = np.exp(logs), (np.arange(len(truth)), truth)
        slopes[picked] -= 1
        value = (stiffness * change**2).sum() / 2 - logs[picked].sum()
        return value, ((rows.T @ slopes + stiffness * change) / sizes).ravel()

    start, options = np.zeros(len(sizes) * k), {"maxiter": 15}
    found = scipy.optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options=options)
    change = found.x.reshape(-1, k) / sizes
    return np.eye(k) + (change[1:] if penalty < np.inf else 0), change[0]
