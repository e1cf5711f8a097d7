"""Which whole label sets to list, and how far held-out rows trust them."""

from collections.abc import Sequence

import numpy as np
import scipy
from scipy.special import expit, log_expit

from maxsum.core.arrays import Flags, Floats, Ints
from maxsum.learning.decoding.label_sets import LabelSets, Mixture

MOST_SETS = 128  # that are listed for repeating, and that a classifier tells apart
# It keeps the weights finite if every held-out row is predicted right.
_PENALTY = 0.02
_LEAST_EMPTY_SCORE = -10.0
_MOST_UNSEEN = 15

HeldRows = tuple[Mixture, Ints, Floats]  # with their labels and weights


def common_sets(labels: Ints, paths: Flags | None) -> LabelSets:
    """The `paths`, or else the sets that repeat. The commonest come first."""
    distinct, counts = np.unique(labels, axis=0, return_counts=True)
    if paths is None:
        order = np.argsort(-counts, kind="stable")[: min(MOST_SETS, np.sum(counts > 1))]
        return LabelSets(distinct[order], counts[order].astype(float), False)
    sets = LabelSets(paths.astype(np.int64), np.zeros(len(paths)), True)
    sets.counts[sets.places(distinct)] = counts
    order = np.argsort(-sets.counts, kind="stable")
    return sets._replace(labels=sets.labels[order], counts=sets.counts[order])


def unseen_favourites(favourites: Ints, labels: Ints) -> list[list[int]]:
    """The sets that are the graph's best in the most rows, though none of `labels` is one.

    Edges cannot say that a tag never comes without some child, so a graph may well prefer that.
    """
    known = {own.tobytes() for own in labels.astype(np.int64)}
    common = common_sets(favourites.astype(np.int64), None).labels
    return [own.tolist() for own in common if own.tobytes() not in known][:_MOST_UNSEEN]


def fit_mixture(held: Sequence[HeldRows]) -> dict[str, object]:
    """The fields of `LabelSets` with the highest likelihood. The mixtures are left with them.

    Each may have a list and a classifier of its own, which have not seen its rows.
    """
    start = np.array([*LabelSets._field_defaults["weights"], 0.0, 0.0, 0.0])
    spreads = [np.std(np.atleast_2d(term), axis=1).mean() for term in held[0][0].terms]
    units = 1 / np.maximum([*spreads, 1.0, 3.0, 1.0], 0.3)
    parts = [_Likelihood(*own) for own in held]

    def fields(x: Floats) -> dict[str, object]:
        *weights, log_odds, trust, empty_score = (start + x * units).tolist()
        values = tuple(weights), log_odds, trust, empty_score
        return dict(zip(LabelSets._fields[-4:], values, strict=True))

    def loss(x: Floats) -> tuple[float, Floats]:
        for mixture, _, _ in held:
            mixture.sets = mixture.sets._replace(**fields(x))  # type: ignore[arg-type]
        value, slopes = map(sum, zip(*(part() for part in parts), strict=True))
        return float(_PENALTY * x @ x / 2 - value), _PENALTY * x - slopes * units

    bounds = [(None, None)] * (len(start) - 2) + [(0.0, None), (_LEAST_EMPTY_SCORE, 0.0)]
    options = {"maxiter": 60, "ftol": 1e-7}
    found = scipy.optimize.minimize(loss, 0 * start, jac=True, bounds=bounds, options=options)
    loss(found.x)
    return fields(found.x)


class _Likelihood:
    """Of some rows under their mixture as it stands, with its gradient in the fields."""

    def __init__(self, mixture: Mixture, labels: Ints, weights: Floats) -> None:
        self._mixture, self._places = mixture, mixture.sets.places(labels)
        self._weights, self._is_overrated = weights, mixture.is_overrated(labels)
        self._in_graph = None if mixture.sets.is_complete else mixture.in_graph(labels)

    def __call__(self) -> tuple[float, Floats]:
        mixture, sets, logs = self._mixture, self._mixture.sets, self._mixture.in_list()
        truth = np.arange(len(logs)), self._places
        listed = total = np.where(self._places >= 0, logs[truth], -np.inf)
        if self._in_graph is not None:
            overrated = mixture.overrated_in_graph.sum(axis=1)
            remaining = 1 + np.expm1(sets.empty_score) * overrated
            rest = self._in_graph + sets.empty_score * self._is_overrated - np.log(remaining)
            listed = listed + log_expit(log_odds := mixture.log_odds())
            total = np.logaddexp(listed, rest + log_expit(-log_odds))
        # A row that is impossible whatever the fields are says nothing of them.
        weights, total = self._weights * (total > -np.inf), np.where(total > -np.inf, total, 0.0)
        shares, errors = weights * np.exp(listed - total), -np.exp(logs)
        errors[truth] += 1
        slopes = [shares @ (errors * term).sum(axis=1) for term in mixture.terms] + [0.0] * 3
        if self._in_graph is not None:
            expected = np.exp(sets.empty_score) * overrated / remaining
            surplus = shares - weights * expit(log_odds)
            slopes[-3:-1] = surplus.sum(), surplus @ np.nan_to_num(mixture.list_in_graph)
            slopes[-1] = (weights - shares) @ (self._is_overrated - expected)
        return float(weights @ total), np.array(slopes)
