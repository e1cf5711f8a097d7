"""From samples and options to a model."""

import warnings
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from maxsum.core.arrays import Floats
from maxsum.core.errors import InputError
from maxsum.learning.batch.examples import Examples
from maxsum.learning.batch.shard_group import ShardGroup
from maxsum.learning.batch.storage import IN_MEMORY, Store
from maxsum.learning.features.vocabulary import Vocabulary
from maxsum.learning.learners.base import LearnerSettings, Setup
from maxsum.learning.learners.loop import Validation, train
from maxsum.learning.model import Model
from maxsum.learning.optim.adagrad import moved, new_adagrad
from maxsum.learning.optim.feature_stats import weight_layout_of
from maxsum.learning.options import Options
from maxsum.learning.parametrisation.linear import Parametrisation
from maxsum.learning.persistence.checkpoint import Checkpoint
from maxsum.learning.shards.preparation import plan_reading, read
from maxsum.learning.shards.reading import fingerprint_examples
from maxsum.learning.shards.splitting import split_into_shards
from maxsum.learning.structure.discovery import with_learned_graph


class Job(NamedTuple):
    """How a fit is run, beside the estimator's options."""

    previous: Model | None = None
    is_partial: bool = False
    validate: Callable[[Parametrisation, Vocabulary], Validation] | None = None
    store: Store = IN_MEMORY
    client: Any = None
    checkpoint: Checkpoint | None = None
    base: Parametrisation | None = None  # for a caller whose labels are numbers already


def learn(
    X: Any, Y: Any, sample_weight: Any, options: Options, job: Job
) -> tuple[Model, list[Floats] | None]:
    """The model, and the φ of each example if they are certificates and are in memory."""
    previous, store, checkpoint = job.previous, job.store, job.checkpoint
    _require_same_shape(previous, options)
    homes, known = checkpoint.split if checkpoint else None, _known(job)
    split = split_into_shards(X, Y, sample_weight, options, store, job.client, bool(known), homes)
    with closing(split.shards) as sources:
        plan = plan_reading(sources, options, known, store)
        if options.learns_graph and previous is None:
            plan = with_learned_graph(sources.local(), plan, job.is_partial)
        shards, form = read(sources, plan)
        validation = job.validate(form, plan.classes) if job.validate else None
        if checkpoint:
            checkpoint.require_data(split, form, shards.each(fingerprint_examples), validation)
        learner = options.learner(_setup(shards, form, split.size, options.settings, job))

        history, after_epoch = [], lambda is_last: None
        if checkpoint:
            extra = {"best": validation.best} if validation else {}
            history = checkpoint.restore(learner, shards, extra)
            after_epoch = partial(checkpoint.save_if_due, learner, shards, extra, history)
        max_epochs = options.max_epochs or learner.default_epochs
        weights, ending, history = train(
            learner, max_epochs, options.verbose, validation, history, after_epoch
        )
        phi = learner.phi() if len(shards) == 1 and not job.client and not store.budget else None

    if not job.is_partial and ending not in ("converged", "early_stopping"):
        advice = "The model so far is kept." if ending == "interrupted" else learner.advice
        outcome = f"did not converge ({ending} after {len(history)} epochs). {advice}"
        warnings.warn(f'"{options.settings.name}" {outcome}', ConvergenceWarning, stacklevel=3)
    notes = (previous.notes if previous else {}) | {"shape": options.shape}
    state = learner.partial_fit_state() if job.is_partial else None
    return Model(plan.classes, form, weights, ending, history, 1.0, notes, state), phi


def _require_same_shape(previous: Model | None, options: Options) -> None:
    now = options.shape
    for name, value in previous.notes["shape"].items() if previous else ():
        if now[name] != value:
            raise InputError(
                f"{name} has changed since the last fit, so learning cannot go on from it"
            )


def _known(job: Job) -> tuple[Vocabulary, Parametrisation] | None:
    if job.previous is not None:
        return job.previous.classes, job.previous.parametrisation
    return None if job.base is None else (Vocabulary(range(job.base.k), "label"), job.base)


def _setup(
    shards: ShardGroup[Examples],
    form: Parametrisation,
    size: float,
    settings: LearnerSettings,
    job: Job,
) -> Setup:
    """From zero, or the previous model. Only `partial_fit` also takes the optimiser's state."""
    n_groups = len(shards.one(0, weight_layout_of).group_start) - 1
    start, previous, earlier = new_adagrad(np.zeros(form.n_weights), n_groups), job.previous, None
    if previous is not None:
        weights, groups = previous.parametrisation.places_in(form)  # type: ignore[arg-type]
        state = previous.partial_fit_state
        if job.is_partial and state and state.learner == settings.name:
            start, earlier = moved(state.adagrad, weights, groups, start), state
        else:
            start.w[weights] = previous.weights
    basis = job.checkpoint.basis() if job.checkpoint else None
    return Setup(shards, settings, start, size, job.store, job.is_partial, earlier, basis)
