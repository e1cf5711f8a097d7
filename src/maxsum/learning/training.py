"""From samples and options to a model."""

import warnings
from collections.abc import Callable, Mapping
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from maxsum.core.arrays import Floats
from maxsum.core.errors import InputError
from maxsum.core.seeds import make_rng
from maxsum.core.threads import count_threads
from maxsum.learning.batch.examples import summarise
from maxsum.learning.batch.shard_group import ShardGroup
from maxsum.learning.batch.storage import IN_MEMORY, Store
from maxsum.learning.features.vocabulary import Vocabulary
from maxsum.learning.learners.base import Ending, Learner
from maxsum.learning.learners.loop import Validation, train
from maxsum.learning.learners.margin import Margin
from maxsum.learning.learners.perceptron import Perceptron
from maxsum.learning.learners.pseudolikelihood import Pseudolikelihood
from maxsum.learning.learners.ste import SteLbfgs, StePerceptron
from maxsum.learning.model import Model, PartialFitState
from maxsum.learning.optim.adagrad import AdaGrad, moved, new_adagrad
from maxsum.learning.optim.feature_stats import weight_layout_of
from maxsum.learning.optim.preconditioning import Preconditioner, precondition
from maxsum.learning.optim.supermodular import NO_CONSTRAINTS, supermodular_constraints
from maxsum.learning.options import SOFT_LEARNERS, shaping_options
from maxsum.learning.parametrisation.linear import Parametrisation
from maxsum.learning.persistence.checkpoint import Checkpoint
from maxsum.learning.shards.preparation import plan_reading, read
from maxsum.learning.shards.reading import fingerprint_examples
from maxsum.learning.shards.splitting import split_into_shards
from maxsum.learning.structure.discovery import with_learned_graph

Options = Mapping[str, Any]
# From good weights, the first steps should not be as bold as from zero.
_WARM_RATE = 0.3


class Job(NamedTuple):
    """How a fit is run, beside the estimator's options."""

    previous: Model | None = None
    is_partial: bool = False
    validate: Callable[[Parametrisation, Vocabulary], Validation] | None = None
    store: Store = IN_MEMORY
    client: Any = None
    checkpoint: Checkpoint | None = None


def learn(
    X: Any, Y: Any, sample_weight: Any, options: Options, job: Job
) -> tuple[Model, list[Floats] | None]:
    """The model, and the φ of each example if they are certificates and are in memory."""
    previous, store, checkpoint = job.previous, job.store, job.checkpoint
    _require_same_shape(previous, options)
    split = checkpoint.split if checkpoint else None
    split_set = split_into_shards(
        X, Y, sample_weight, options, store, job.client, previous is not None, split
    )
    with closing(split_set.shards) as shards:
        plan = plan_reading(shards, options, previous, store)
        if options["graph"] == "unknown" and previous is None:
            plan = with_learned_graph(shards.local(), plan, job.is_partial)
        form = read(shards, plan)
        validation = job.validate(form, plan.classes) if job.validate else None
        if checkpoint:
            checksums = shards.each(fingerprint_examples)
            data = {
                "the number of samples": split_set.n_samples,
                "the number of labels": len(plan.classes),
                "the number of weights": int(form.n_weights),
                "the samples' features, edges, labels, weights or order": checksums,
                "the validation set": validation and validation.fingerprint,
            }
            checkpoint.require_data(split_set.split, data)

        earlier = _momentum(previous, options) if job.is_partial else None
        start = _starting_point(shards, form, previous, earlier)
        seen = earlier.n_seen if earlier else 0.0
        preconditioner = None
        if options["learner"] in SOFT_LEARNERS:
            preconditioner = precondition(
                shards,
                options["alpha"],
                split_set.size + seen,
                store,
                may_whiten=not job.is_partial,
                centring=earlier.centring if earlier else None,
                basis=checkpoint.basis() if checkpoint else None,
            )
        learner = make_learner(
            shards, options, start, preconditioner, store, seen / (split_set.size + seen)
        )

        history, after_epoch = [], lambda is_last: None
        if checkpoint:
            extra = {"best": validation.best} if validation else {}
            history = checkpoint.restore(learner, shards, extra)
            after_epoch = partial(checkpoint.save_if_due, learner, shards, extra, history)
        max_epochs = options["max_epochs"] or learner.default_epochs
        weights, ending, history = train(
            learner, max_epochs, options["verbose"], validation, history, after_epoch
        )
        phi = learner.phi() if len(shards) == 1 and not job.client and not store.budget else None

    momentum = None
    if isinstance(learner, Margin | Perceptron) and job.is_partial:
        centring = preconditioner.centring if preconditioner else None
        momentum = PartialFitState(
            options["learner"], learner.adagrad, seen + split_set.size, centring
        )
    else:
        warn_unless_converged(options["learner"], learner, ending, len(history))
    notes = (previous.notes if previous else {}) | {"shape": shaping_options(options)}
    return Model(plan.classes, form, weights, ending, history, 1.0, notes, momentum), phi


def make_learner(
    shards: ShardGroup,
    options: Options,
    start: AdaGrad,
    preconditioner: Preconditioner | None,
    store: Store = IN_MEMORY,
    share_seen: float = 0.0,
) -> Learner:
    """Takes over a crew of `Examples`. `share_seen` of all examples came in earlier calls."""
    rng, summary, name = make_rng(options["random_state"]), summarise(shards), options["learner"]
    constraints = supermodular_constraints(shards) if options["supermodular"] else NO_CONSTRAINTS
    if name == "ste" and options["ste_solver"] == "lbfgs":
        return SteLbfgs(shards, start.w, constraints, store)
    if name == "ste":
        return StePerceptron(shards, summary, start.w, constraints, store)
    if preconditioner is None:
        settings = {name: options[name] for name in ("average", "work_limit")}
        return Perceptron(shards, start, constraints, rng, **settings)
    is_warm = not share_seen and start.w.any()
    if is_warm:
        preconditioner.learned_weights(start.w)
    if name == "pseudolikelihood":
        return Pseudolikelihood(
            shards, summary, start.w, preconditioner=preconditioner, tol=options["tol"]
        )
    return Margin(
        shards,
        summary,
        start,
        constraints,
        rng,
        store,
        preconditioner=preconditioner,
        rates=preconditioner.rates * (_WARM_RATE if is_warm else 1),
        kept_share=share_seen if options["alpha"] is None else 1.0,
        smoothing=float(options["smoothing"]),
        tol=options["tol"],
        gap_tol=options["gap_tol"],
        n_threads=count_threads(options["n_jobs"]),
    )


def warn_unless_converged(name: str, learner: Learner, ending: Ending, n_epochs: int) -> None:
    if ending not in ("converged", "early_stopping"):
        advice = "The model so far is kept." if ending == "interrupted" else learner.advice
        message = f'"{name}" did not converge ({ending} after {n_epochs} epochs). {advice}'
        warnings.warn(message, ConvergenceWarning, stacklevel=4)


def _require_same_shape(previous: Model | None, options: Options) -> None:
    now = shaping_options(options)
    for name, value in previous.notes["shape"].items() if previous else ():
        if now[name] != value:
            raise InputError(
                f"{name} has changed since the last fit, so learning cannot go on from it"
            )


def _momentum(previous: Model | None, options: Options) -> PartialFitState | None:
    momentum = previous.momentum if previous else None
    return momentum if momentum and momentum.learner == options["learner"] else None


def _starting_point(
    shards: ShardGroup,
    form: Parametrisation,
    previous: Model | None,
    earlier: PartialFitState | None,
) -> AdaGrad:
    """Zero, or the previous model. Only `partial_fit` also takes over the optimiser's state."""
    start = new_adagrad(
        np.zeros(form.n_weights), len(shards.one(0, weight_layout_of).group_start) - 1
    )
    if previous is not None:
        weights, groups = previous.parametrisation.places_in(form)  # type: ignore[arg-type]
        if earlier is not None:
            return moved(earlier.adagrad, weights, groups, start)
        start.w[weights] = previous.weights
    return start
