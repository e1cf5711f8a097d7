"""Calibrating a fit before it starts, by short fits that leave some of its labels out."""

import math
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from maxsum.core.arrays import Ints, pieces
from maxsum.core.errors import InputError, NoLabellingError
from maxsum.core.system.metering import LimitReached
from maxsum.learning.batch.batch import Batch
from maxsum.learning.batch.examples import Examples
from maxsum.learning.batch.subset import some_examples, some_samples, with_used_groups
from maxsum.learning.decoding.forests import is_forest
from maxsum.learning.learners.base import Learner
from maxsum.learning.learners.loop import KeptEpoch
from maxsum.learning.options import Options
from maxsum.learning.tuning.choice import Choice
from maxsum.learning.tuning.folds import TOO_LITTLE, Fold, make_folds
from maxsum.learning.tuning.judging import query_of, sums_by_sample, true_classes
from maxsum.learning.tuning.temperatures import (
    USUAL_SHARE_OF_SIZE,
    HeldOut,
    Temperatures,
    fit_temperatures,
    score_size,
)
from maxsum.learning.tuning.trials import (
    Trial,
    TrialSetup,
    run_trial,
    trial_epochs,
    trial_work,
    without_edges,
    work_per_epoch,
)

# A trial learns from this share of the samples; or from more, up to this number or this work, which
# is in about nanoseconds.
_SHARE, _FEWEST_SEEN, _SMALL_WORK = 0.12, 100, 1e8
# Folds are added until this much is held out, or this work is spent.
_ENOUGH_SAMPLES, _ENOUGH_NODES, _ENOUGH_IN_GRAPH, _MOST_WORK = 50, 3000, 1000, 6e9
# The marginals are those of so many samples or nodes, or of fewer if they take more than this work.
_ASKED_SAMPLES, _ASKED_NODES, _ASKING_WORK = 400, 5000, 1e8
# Sampling is slow, so of large samples with cycles only so many nodes, or samples, are asked.
_SAMPLED_NODES, _FEWEST_SAMPLED = 25_000, 10
_CYCLIC_PASSES, _WORK_UNDER_CONSTRAINTS, _ASKED_FACTORS = 20, 2e6, 400
# The memory for a copy of each entry of a row, and for the marginals of each label of a node.
_BYTES_PER_ENTRY, _BYTES_PER_LABEL = 64, 128
# Enough for one large graph, whose weights move once in each.
_MOST_EPOCHS = 100
_PROBED_SAMPLES = 200


class Calibration(NamedTuple):
    """What the trials of a calibration copy from the fit, beside its `TrialSetup`."""

    learner: type[Learner]
    max_epochs: int | None
    trials: Sequence[Trial]  # that tuning has made, if any
    start: float | None = None  # a temperature that is nearer than the learner's usual one


def final_temperatures(
    choice: Choice, options: Options, size: float, earlier: Temperatures | None
) -> Temperatures:
    """Of a fit whose scores have this `score_size`, and which may have gone on from a model."""
    if choice.edge_temperature is not None:
        found = Temperatures(choice.temperature, choice.edge_temperature)
        return found if options.learner.has_steady_scale else found.times(size)
    usual = options.learner.usual_temperature(options.settings)
    if earlier and usual:
        return earlier
    return Temperatures(1.0, 1.0).times(usual or USUAL_SHARE_OF_SIZE * size)


def probe(examples: Examples) -> Batch:
    """A few samples, on which to measure the size of a model's scores."""
    n = len(examples.importance)
    return some_samples(examples.batch, np.arange(0, n, math.ceil(n / _PROBED_SAMPLES)))


def calibrate(examples: Examples, setup: TrialSetup, how: Calibration) -> Temperatures | str:
    """The temperatures, or why there are none.

    Unless the learner `has_steady_scale`, they are in units of the scores' size.
    """
    n, room = len(examples.importance), _samples_in(setup.store.budget, examples.batch)
    if room < min(n, _ENOUGH_SAMPLES):
        return "memory: the budget has no room for trials"
    if room < n:
        kept = np.sort(np.random.default_rng(0).permutation(n)[: int(room)])
        examples, how = some_examples(examples, kept), how._replace(trials=())
    truth = true_classes(examples, setup.of_states)
    try:
        trials = _enough_trials(examples, truth, setup, how)
        examples = without_edges(examples) if setup.coupling == 0 else examples
        held = [_held_out(examples, truth, own, len(trials), setup, how.learner) for own in trials]
        if not (held := [own for own in held if own.node_weights().any()]):
            return TOO_LITTLE
        start = how.start or how.learner.usual_temperature(setup.settings)
        return fit_temperatures(held, start, setup.deadline)
    except LimitReached:
        return "time_limit"
    except (InputError, NoLabellingError) as error:
        return f"the held-out samples have no probabilities: {error}"


def _samples_in(budget: int | None, batch: Batch) -> float:
    size = _BYTES_PER_ENTRY * len(batch.unary_rows.group)
    size += _BYTES_PER_LABEL * batch.k * int(batch.node_start[-1])
    return len(batch.graph) * budget / max(size, 1) if budget else math.inf


def _enough_trials(
    examples: Examples, truth: Ints, setup: TrialSetup, how: Calibration
) -> list[Trial]:
    """Those of tuning, and new ones on the next folds until they hold out enough."""
    n, work = len(examples.importance), trial_work(examples, setup)
    most = math.ceil(max(_FEWEST_SEEN, n * max(_SHARE, _SMALL_WORK / work)))
    folds = make_folds(examples, truth, setup.origins, how.learner.has_loss)
    trials, spent = list(how.trials), 0.0
    if trials and trials[0].fold.nodes is not None:  # tuning has made all that it could afford
        return trials
    for fold in islice(folds, len(trials), None):
        held = [trial.fold for trial in trials]
        is_all_asked = sum(len(own.samples) for own in held) >= _most_constrained(examples)
        if (
            spent >= _MOST_WORK
            or is_all_asked
            or _are_enough(held, examples.batch, truth, setup.origins is not None)
        ):
            break
        seen = fold.training(examples, most)
        trials.append(Trial(fold, fitted := _fit(seen, setup, how)))
        spent += work_per_epoch(seen.batch) * len(fitted.history)
    return trials


def _are_enough(folds: list[Fold], batch: Batch, truth: Ints, is_cut: bool) -> bool:
    if folds and folds[0].nodes is not None:
        return len(folds) * len(folds[0].nodes) >= _ENOUGH_IN_GRAPH
    n_labels = sums_by_sample(batch, (truth >= 0).astype(float))
    held = [count for fold in folds for count in n_labels[fold.samples].tolist()]
    # The pieces of a few long samples may differ much from fold to fold, so all are wanted.
    return len(held) >= _ENOUGH_SAMPLES and sum(held) >= _ENOUGH_NODES and not is_cut


def _fit(examples: Examples, setup: TrialSetup, how: Calibration) -> KeptEpoch:
    enough = min(2 * trial_epochs(examples), _MOST_EPOCHS) if how.learner.adapts else None
    if setup.settings.is_assignment:  # with no margin, the scores of a short fit are too small
        enough = _MOST_EPOCHS
    limits = [epochs for epochs in (enough, how.max_epochs) if epochs]
    if setup.hops:  # whose groups must stay side by side
        return run_trial(examples, setup, how.learner, min(limits, default=None))
    w = np.zeros(examples.batch.group_start[-1])
    compact, places = with_used_groups(examples, setup.n_tables)
    fitted = run_trial(compact, setup, how.learner, min(limits, default=None))
    w[places] = fitted.weights
    return fitted._replace(weights=w)


def _held_out(
    examples: Examples,
    truth: Ints,
    trial: Trial,
    n_trials: int,
    setup: TrialSetup,
    learner: type[Learner],
) -> HeldOut:
    (fold, fitted), batch = trial, examples.batch
    samples = np.sort(_affordable(examples, fold, n_trials))
    query = query_of(fold.asked(examples), samples, fitted.penalties, None)
    query.of_states = setup.of_states if setup.has_states else None
    asked = fold.held_truth(truth)[pieces(batch.node_start, samples)[1]]
    unit = 1.0 if learner.has_steady_scale else score_size(probe(examples), fitted.weights)
    n_node_weights = int(batch.group_start[len(batch.tie) - setup.n_tables])
    return HeldOut(query, fitted.weights, n_node_weights, asked, examples.importance[samples], unit)


def _affordable(examples: Examples, fold: Fold, n_folds: int) -> Ints:
    """As many of the fold's samples as its share of the work allows, and at least one."""
    batch, n = examples.batch, len(examples.importance)
    work = work_per_epoch(batch) / n * (1 if is_forest(batch).all() else _CYCLIC_PASSES)
    work += _WORK_UNDER_CONSTRAINTS if examples.constraints else 0.0
    enough = max(_ASKED_SAMPLES, _ASKED_NODES * n / batch.node_start[-1])
    count = min(enough, max(_ASKING_WORK / work, _ENOUGH_SAMPLES))
    if not is_forest(batch).all():
        count = min(count, max(_SAMPLED_NODES * n / batch.node_start[-1], _FEWEST_SAMPLED))
    count = min(count, _most_constrained(examples))
    return np.random.default_rng(0).permutation(fold.samples)[: math.ceil(count / n_folds)]


def _most_constrained(examples: Examples) -> float:
    """How many samples can be asked, if each brings factors of its own, which are slow to sum."""
    n_factors = (
        sum(map(len, examples.constraints.sets)) if len(examples.constraints.sets) > 1 else 0
    )
    return _ASKED_FACTORS * len(examples.importance) / max(n_factors, 1) if n_factors else math.inf
