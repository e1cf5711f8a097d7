"""A local search over the penalties, by cross-validation within a fixed amount of work."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from maxsum.core.arrays import Floats
from maxsum.learning.batch.batch import Batch
from maxsum.learning.batch.examples import Examples
from maxsum.learning.batch.storage import Store
from maxsum.learning.decoding.marginals import fit_temperature
from maxsum.learning.learners.base import LearnerSettings
from maxsum.learning.learners.margin import fewest_epochs
from maxsum.learning.tuning.choice import Choice
from maxsum.learning.tuning.folds import make_folds
from maxsum.learning.tuning.margins import with_margins
from maxsum.learning.tuning.restriction import Restriction
from maxsum.learning.tuning.trials import Trials, quick_labels, work_per_epoch

# For one setting, in about nanoseconds: all folds together, and the most for a single one.
_WORK, _MOST_WORK = 5e8, 6e9
_USUAL_EPOCHS = 10
# The factor between neighbouring penalties, and the most steps from the formula's.
_STEPS = {"pairwise_penalty": 6.0, "unary_penalty": 3.0}
_MOST_STEPS = 4
_MOST_CALIBRATED = 200


class SearchInterrupted(KeyboardInterrupt):
    """Its argument is the best choice so far."""


def search(
    examples: Examples,
    start: Choice,
    settings: LearnerSettings,
    n_tables: int,
    mean_weight: float,
    store: Store,
    *,
    may_be_potts: bool,
    calibrates: bool,
) -> Choice:
    """Move from `start` while held-out samples gain more than half a standard error by it."""
    folds = _Folds(examples, start, settings, n_tables, mean_weight, store)
    if not folds.folds:
        return start
    best, tallies = start, cache(folds.tallies)

    def beats(new: Choice, old: Choice) -> bool:
        (hits, sizes), (more_hits, more_sizes) = tallies(old), tallies(new) - tallies(old)
        # To first order, this is what each held-out item adds to the ratio of the totals.
        change = more_hits - more_sizes * hits.sum() / (sizes.sum() or 1)
        return bool(change.sum() > math.sqrt(len(change)) * change.std() / 2)

    # The penalty on a lone Potts weight hardly matters.
    has_tables = examples.batch.edge_start[-1] > 0 and (start.pairwise, n_tables) != ("potts", 1)
    try:
        for name in _STEPS if has_tables else ["unary_penalty"]:
            if getattr(settings, name) is None:
                best = _walk(best, name, beats)
        potts = best._replace(pairwise="potts", pairwise_penalty=1.0).under(settings)
        if has_tables and may_be_potts and best.pairwise != "potts" and beats(potts, best):
            best = potts
        return best._replace(temperature=folds.temperature(best)) if calibrates else best
    except KeyboardInterrupt:
        raise SearchInterrupted(best) from None


def _walk(start: Choice, name: str, beats: Callable[[Choice, Choice], bool]) -> Choice:
    best = start
    for step in (1 / _STEPS[name], _STEPS[name]):
        for _ in range(_MOST_STEPS):
            if not beats(near := best._replace(**{name: getattr(best, name) * step}), best):
                break
            best = near
        if best != start:
            break
    return best


class _Folds:
    """Trials on as many folds as the work allows, which may be none."""

    def __init__(
        self,
        examples: Examples,
        start: Choice,
        settings: LearnerSettings,
        n_tables: int,
        mean_weight: float,
        store: Store,
    ) -> None:
        self._examples, self._settings, self._n_tables = examples, settings, n_tables
        n, self._store = len(examples.importance), store
        self._size, self._epochs = mean_weight * n, max(fewest_epochs(n), _USUAL_EPOCHS)
        self._forms: dict[str, tuple[Batch, Trials]] = {}
        self._first_weights: dict[Choice, Floats] = {}
        work = work_per_epoch(self._restricted(start).batch) * self._epochs
        self.folds = make_folds(examples, max(int(_WORK / work), work <= _MOST_WORK))

    def tallies(self, choice: Choice) -> Floats:
        """F1's numerator and denominator at each held-out sample or node, less the background.

        Without a background, their ratio is the accuracy. Nodes count by their costs.
        """
        if choice.pairwise not in self._forms:
            own = with_margins(self._restricted(choice), choice, self._store)
            self._forms[choice.pairwise] = (
                own.batch,
                Trials(own, self._settings, self._size, self._n_tables, self._store),
            )
        (batch, trials), truth, parts = self._forms[choice.pairwise], self._examples.labels, []
        costs, is_true = self._examples.costs * (truth >= 0), truth != choice.background
        for fold in self.folds:
            w = trials.fit(choice.into(self._settings), 3 * self._epochs, **fold.changes)
            self._first_weights.setdefault(choice, w)
            labels = quick_labels(fold.asked(batch), w, fold.samples)
            at_nodes = 2 * is_true * (labels == truth), 1 * is_true + (labels != choice.background)
            parts.append(fold.held_sums(self._examples, np.array(at_nodes) * costs))
        return np.hstack(parts)

    def temperature(self, choice: Choice) -> float:
        if choice not in self._first_weights:
            self.tallies(choice)
        batch, w = self._forms[choice.pairwise][0], self._first_weights[choice]
        return fit_temperature(
            batch, w, self._examples.labels, 1, self.folds[0].samples[:_MOST_CALIBRATED]
        )

    def _restricted(self, choice: Choice) -> Examples:
        restriction = Restriction(choice.pairwise, self._examples.batch.k, self._n_tables)
        return restriction.examples(self._examples)
