"""Scores from any scikit-learn classifier, made honest by cross-fitting (Wolpert, 1992)."""

from typing import Any

import numpy as np
import scipy

from maxsum.core.arrays import Floats, Ints, as_floats, is_sparse
from maxsum.core.errors import InputError
from maxsum.core.system.metering import paced

# A classifier that gives a class no chance at all is not believed.
LEAST_LOG = -12.0
# From a support vector machine's margin to a logit, as Platt scaling usually finds it.
_MARGIN_SLOPE = 4.0
# The entries of the systems that are solved at once, and the share below which rounding may show.
_MOST_COUPLED, _LEAST_COUPLED = 2**20, 1e-9
# Added to the rows of each class, so that one which a fold lacks does not gain by that.
_PRIOR_ROWS = 20


def is_frozen(model: Any) -> bool:
    from sklearn.frozen import FrozenEstimator

    return isinstance(model, FrozenEstimator)


def log_probabilities(model: Any, rows: Any, classes: list[Any]) -> Floats:
    """A column for each of `classes`. A decision function is read as logits."""
    from sklearn.utils import get_tags

    known = np.asarray(model.classes_).tolist()
    rows = rows.toarray() if is_sparse(rows) and not get_tags(model).input_tags.sparse else rows
    places = {label: i for i, label in enumerate(classes)}
    if strangers := [label for label in known if label not in places]:
        raise InputError(
            f"node_model has the class {strangers[0]!r}, which is not among {classes!r:.200}: "
            "fit it to the same labels, or name them all in classes"
        )
    if hasattr(model, "predict_proba"):
        with np.errstate(divide="ignore"):
            logs = np.log(as_floats(model.predict_proba(rows), "node_model's probabilities"))
    else:
        scores = as_floats(model.decision_function(rows), "node_model's scores")
        scores = np.column_stack([0 * scores, scores]) if scores.ndim == 1 else scores
        if len(known) > 2 and _gives_pairs(model):
            scores = _coupled(scores, len(known))
        logs = scipy.special.log_softmax(scores, axis=1)
    if logs.shape[1:] != (len(known),) or np.isnan(logs).any():
        raise InputError("node_model must give each row a score for each class, and none of NaN")
    whole = np.full((len(logs), len(classes)), -np.inf)
    whole[:, [places[label] for label in known]] = logs
    # The logits of a decision function may have any scale, so only probabilities are cut off.
    least = LEAST_LOG if hasattr(model, "predict_proba") else min(logs.min(initial=0), LEAST_LOG)
    return np.maximum(whole, least)


def _gives_pairs(model: Any) -> bool:
    own = getattr(model, "estimator", model) if is_frozen(model) else model
    params = getattr(own, "best_estimator_", own).get_params().items()
    return any(name.endswith("decision_function_shape") and x == "ovo" for name, x in params)


def _coupled(margins: Floats, k: int) -> Floats:
    """Log-probabilities of the classes, up to a constant, from the margins of their pairs.

    With r_ab the chance that a beats b, p minimises Σ (r_ba p_a − r_ab p_b)² and sums to 1. That
    is a linear system for each row: the second method of Wu, Lin and Weng (2004).
    """
    (first, second), classes = np.triu_indices(k, 1), np.arange(k)
    shares, step = np.empty((len(margins), k)), max(_MOST_COUPLED // k**2, 1)
    for start in range(0, len(margins), step):
        wins = scipy.special.expit(_MARGIN_SLOPE * margins[start : start + step])
        r = np.zeros((len(wins), k, k))
        r[:, first, second], r[:, second, first] = wins, 1 - wins
        system = 1 - r * r.transpose(0, 2, 1)
        system[:, classes, classes] += (r**2).sum(axis=1)
        shares[start : start + step] = np.linalg.solve(system, np.ones((len(r), k, 1)))[..., 0]
    return np.log(shares.clip(_LEAST_COUPLED))


def fitted(model: Any, rows: Any, labels: Any, weights: Floats | None = None) -> Any:
    """A clone. Its unset seeds are fixed, so that a fit can be repeated. A support vector machine
    is made to give the margin of each pair of classes, which says more than their votes."""
    from sklearn.base import clone
    from sklearn.dummy import DummyClassifier
    from sklearn.pipeline import Pipeline
    from sklearn.utils.validation import has_fit_parameter

    if len(np.unique(labels)) == 1:  # which most classifiers refuse
        return DummyClassifier().fit(rows, labels)
    if isinstance(rows, np.ndarray) and rows.dtype.kind == "f":
        # Boosted trees fail on a column of nothing but gaps, and a constant says as little.
        rows = np.where(is_empty, 0.0, rows) if (is_empty := np.isnan(rows).all(0)).any() else rows
    own = clone(model)
    for name, value in own.get_params().items():
        if name.rpartition("__")[2] == "random_state" and value is None:
            own.set_params(**{name: 0})
        if name.rpartition("__")[2] == "decision_function_shape":
            own.set_params(
                **{name: "ovo", name.replace("decision_function_shape", "break_ties"): False}
            )
    if weights is None or not np.ptp(weights):
        return own.fit(rows, labels)
    name, last = "sample_weight", own
    if isinstance(own, Pipeline):
        name, last = f"{own.steps[-1][0]}__{name}", own[-1]
    if not any(has_fit_parameter(last, word) for word in ("sample_weight", "params")):
        raise InputError(f"node_model cannot use weights: {type(last).__name__} takes none")
    return own.fit(rows, labels, **{name: weights})


def _follows_frequencies(model: Any) -> bool:
    """Whether its probabilities rise with a class's share of the training rows."""
    is_weighted = (name.endswith("class_weight") and x for name, x in model.get_params().items())
    return hasattr(model, "predict_proba") and not any(is_weighted)


def cross_fitted(
    model: Any,
    rows: Any,
    labels: Ints,
    folds: Ints,
    classes: Any,
    weights: Floats | None = None,
    clones: list[Any] | None = None,
) -> Floats:
    """The log-probabilities of each fold's rows, by a clone that was fitted to the other folds.

    `labels` are places in the array `classes`, or negative where they are unknown. Rows of the
    fold -1 are left at 0. The fitted clones are added to `clones`.
    """
    from sklearn.utils import _safe_indexing

    def log_shares(some: Any) -> Floats:
        counts = np.bincount(labels[some], None if weights is None else weights[some], len(classes))
        return np.asarray(
            np.log((counts + _PRIOR_ROWS * counts.sum() / len(labels[some])) / counts.sum())
        )

    logs = np.zeros((len(labels), len(classes)))
    for fold in paced(np.unique(folds[folds >= 0])):
        seen, held = np.flatnonzero((folds != fold) & (labels >= 0)), np.flatnonzero(folds == fold)
        if len(seen):
            given = _safe_indexing(rows, seen), classes[labels[seen]]
            own = fitted(model, *given, None if weights is None else weights[seen])
            logs[held] = log_probabilities(own, _safe_indexing(rows, held), classes.tolist())
            if _follows_frequencies(own):
                # A fold that is rich in a class leaves the others poor in it, and the edges would
                # add up that bias along each run of labels.
                logs[held] += log_shares(labels >= 0) - log_shares(seen)
            if clones is not None:
                clones.append(own)
    return logs
