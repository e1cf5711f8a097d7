"""A local search over the penalties, by cross-validation within a fixed amount of work."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from maxsum.core.arrays import Floats, Ints
from maxsum.core.system.metering import LimitReached
from maxsum.learning.batch.constraints import SampleConstraints
from maxsum.learning.batch.examples import Examples
from maxsum.learning.learners.loop import KeptEpoch
from maxsum.learning.tuning.choice import Choice
from maxsum.learning.tuning.folds import FEW_SAMPLES, TOO_LITTLE, Fold, make_folds
from maxsum.learning.tuning.judging import is_gain, predicted_classes, true_classes
from maxsum.learning.tuning.margins import with_margins
from maxsum.learning.tuning.restriction import Restriction
from maxsum.learning.tuning.trials import (
    Trial,
    Trials,
    TrialSetup,
    trial_epochs,
    trial_work,
    without_edges,
)

# For one setting, in about nanoseconds: all folds together, and the most for a single one.
_WORK, _MOST_WORK = 5e8, 6e9
# The factor between neighbouring penalties, and the most steps from the formula's.
_STEPS = {"pairwise_penalty": 6.0, "unary_penalty": 3.0}
_MOST_STEPS = 4
_FEWEST_LABELS = 100
# Sequences of so many nodes are long. A trial learns from only so many, or so many pieces.
_LONG, _LONG_SEEN = 200, 70
_STEPS_ON_LONG = {"unary_penalty": 6.0}


class SearchInterrupted(KeyboardInterrupt):
    """Its argument is the best choice so far."""


class Chosen(NamedTuple):
    choice: Choice
    skipped: Mapping[str, str] = {}  # the stages that were left out or cut short, and why
    trials: Sequence[Trial] = ()  # of the choice, for calibration to reuse


def search(examples: Examples, best: Choice, setup: TrialSetup) -> Chosen:
    """Move on from `best` while held-out samples gain by it."""
    folds = _Folds(examples, best, setup)
    if folds.why_none:
        return Chosen(best, {"search": folds.why_none})
    # The penalty on a lone Potts weight hardly matters.
    has_tables = examples.batch.edge_start[-1] and (best.pairwise, setup.n_tables) != ("potts", 1)
    steps = _STEPS if has_tables else {"unary_penalty": _STEPS["unary_penalty"]}
    if are_long(examples, setup) and setup.settings.unary_penalty is None:
        # From the formula's penalty, a walk would stop where it is still too low to matter.
        factor, steps = _run_length(true_classes(examples, setup.of_states)), _STEPS_ON_LONG
        best = best._replace(unary_penalty=factor * best.unary_penalty)
    try:
        for name, step in steps.items():
            if getattr(setup.settings, name) is None:
                best = walk(best, name, folds.prefers, step)
        return Chosen(best, trials=folds.trials.get(best, ()))
    except LimitReached:
        return Chosen(best, {"search": "time_limit"}, folds.trials.get(best, ()))
    except KeyboardInterrupt:
        raise SearchInterrupted(best) from None


def search_multilabel(examples: Examples, best: Choice, setup: TrialSetup) -> Chosen:
    """The columns are tried apart, with no edges or constraints, so more folds can be afforded.

    Constraints without the edges would mislead: they can make too low a penalty look best.
    """
    free, setup = examples._replace(constraints=SampleConstraints()), setup._replace(penalties=())
    return search(without_edges(free), best, setup)._replace(trials=())


def are_long(examples: Examples, setup: TrialSetup) -> bool:
    """Whether the samples are sequences whose nodes may be worth far fewer independent ones."""
    batch = examples.batch
    is_long = batch.node_start[-1] >= _LONG * len(batch.graph) and batch.graphs.is_forest.all()
    return setup.origins is not None or bool(is_long and batch.edge_start[-1])


def _run_length(truth: Ints) -> float:
    """Of the run of like labels that an average node is in.

    If all the nodes of a run were alike, so many would be worth one (Kish's design effect).
    """
    lengths = np.diff(np.flatnonzero(np.diff(truth[truth >= 0], prepend=-1, append=-1)))
    return float(lengths @ lengths / lengths.sum())


def walk(
    start: Choice, name: str, beats: Callable[[Choice, Choice], bool], factor: float
) -> Choice:
    best = start
    for step in (1 / factor, factor):
        for _ in range(_MOST_STEPS):
            if not beats(near := best._replace(**{name: getattr(best, name) * step}), best):
                break
            best = near
        if best != start:
            break
    return best


class _Folds:
    """Trials on as many folds as the work allows, which may be none."""

    def __init__(self, examples: Examples, start: Choice, setup: TrialSetup) -> None:
        restriction = Restriction(start.pairwise, examples.batch.k, setup.n_tables)
        self._examples, self._setup, self._start = restriction.examples(examples), setup, start
        self._truth = true_classes(examples, setup.of_states)
        self._epochs, work = trial_epochs(examples), trial_work(self._examples, setup)
        n_folds, n = max(int(_WORK / work), work <= _MOST_WORK), len(examples.importance)
        self._most_seen = _LONG_SEEN if are_long(examples, setup) else None
        # Long samples differ much from each other, so every fold is wanted.
        count = None if n_folds and self._most_seen else n_folds
        folds = list(islice(make_folds(examples, self._truth, setup.origins), count))
        is_open = folds and folds[0].nodes is not None and self._truth.min() < 0
        has_enough = np.count_nonzero(self._truth >= 0) >= _FEWEST_LABELS
        self._folds = folds if has_enough and (is_open or n >= FEW_SAMPLES) else []
        why = TOO_LITTLE if n_folds else "the trials would take too long"
        self.why_none = None if self._folds else why
        self._tallies: dict[Choice, Floats] = {}
        self.trials: dict[Choice, list[Trial]] = {}  # of the choices that have not lost

    def prefers(self, new: Choice, old: Choice) -> bool:
        """Whether `new` gains more than half a standard error."""
        for choice in old, new:
            if choice not in self._tallies:
                self._tallies[choice] = self._tally(choice)
        hits, sizes = self._tallies[old]
        more_hits, more_sizes = self._tallies[new] - self._tallies[old]
        # To first order, this is what each held-out item adds to the ratio of the totals.
        is_better = is_gain(more_hits - more_sizes * hits.sum() / (sizes.sum() or 1))
        self.trials.pop(old if is_better else new, None)
        return is_better

    def _tally(self, choice: Choice) -> Floats:
        """F1's numerator and denominator at each held-out sample or node, less the background.

        Without a background, their ratio is the accuracy. Nodes count by their costs.
        """
        truth, of_states, parts = self._truth, self._setup.of_states, []
        costs, is_true = self._examples.costs * (truth >= 0), truth != choice.background
        self.trials[choice] = [Trial(fold, self._fit(choice, fold)) for fold in self._folds]
        for fold, (w, penalties, *_) in self.trials[choice]:
            asked = fold.asked(self._examples)
            labels = predicted_classes(asked, w, penalties, fold.samples, of_states)
            at_nodes = 2 * is_true * (labels == truth), 1 * is_true + (labels != choice.background)
            parts.append(fold.held_sums(self._examples, np.array(at_nodes) * costs))
        return np.hstack(parts)

    def _fit(self, choice: Choice, fold: Fold) -> KeptEpoch:
        settings = choice.into(self._setup.settings)
        seen = fold.training(self._fitter.examples, self._most_seen)
        return self._fitter.fit(seen, settings, self._epochs * (1 if self._most_seen else 3))

    @cached_property
    def _fitter(self) -> Trials:
        setup = self._setup
        return Trials(
            with_margins(self._examples, self._start, setup.store, setup.of_states), setup
        )
