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
from maxsum.learning.checkpoint import Checkpoint
from maxsum.learning.conditioning import Conditioned, condition
from maxsum.learning.descent import Descent, fresh_descent, moved
from maxsum.learning.examples import summarise
from maxsum.learning.learner import Ending, Learner
from maxsum.learning.margin import Margin
from maxsum.learning.model import Model, Momentum
from maxsum.learning.options import SOFT_LEARNERS, shaping_options
from maxsum.learning.parametrisation import Parametrisation
from maxsum.learning.perceptron import Perceptron
from maxsum.learning.profile import frame_of
from maxsum.learning.progress import Validation, train
from maxsum.learning.pseudolikelihood import Pseudolikelihood
from maxsum.learning.shards.crew import Crew
from maxsum.learning.shards.preparation import agree, read
from maxsum.learning.shards.reading import fingerprint_examples
from maxsum.learning.shards.splitting import deal
from maxsum.learning.ste import SteLbfgs, StePerceptron
from maxsum.learning.storage import IN_MEMORY, Store
from maxsum.learning.structure.discovery import with_learned_graph
from maxsum.learning.supermodular import NO_CONSTRAINTS, supermodular_constraints
from maxsum.learning.vocabulary import Vocabulary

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
    dealt = deal(X, Y, sample_weight, options, store, job.client, previous is not None, split)
    with closing(dealt.crew) as crew:
        recipe = agree(crew, options, previous, store)
        if options["graph"] == "unknown" and previous is None:
            recipe = with_learned_graph(crew.local(), recipe, job.is_partial)
        form = read(crew, recipe)
        validation = job.validate(form, recipe.classes) if job.validate else None
        if checkpoint:
            checksums = crew.each(fingerprint_examples)
            data = {
                "the number of samples": dealt.n_samples,
                "the number of labels": len(recipe.classes),
                "the number of weights": int(form.n_weights),
                "the samples' features, edges, labels, weights or order": checksums,
                "the validation set": validation and validation.fingerprint,
            }
            checkpoint.require_data(dealt.split, data)

        earlier = _momentum(previous, options) if job.is_partial else None
        start = _starting_point(crew, form, previous, earlier)
        seen = earlier.n_seen if earlier else 0.0
        conditioned = None
        if options["learner"] in SOFT_LEARNERS:
            conditioned = condition(
                crew,
                options["alpha"],
                dealt.size + seen,
                store,
                may_rotate=not job.is_partial,
                centring=earlier.centring if earlier else None,
                basis=checkpoint.basis() if checkpoint else None,
            )
        learner = make_learner(crew, options, start, conditioned, store, seen / (dealt.size + seen))

        history, after_epoch = [], lambda is_last: None
        if checkpoint:
            extra = {"best": validation.best} if validation else {}
            history = checkpoint.restore(learner, crew, extra)
            after_epoch = partial(checkpoint.save_if_due, learner, crew, extra, history)
        max_epochs = options["max_epochs"] or learner.default_epochs
        weights, ending, history = train(
            learner, max_epochs, options["verbose"], validation, history, after_epoch
        )
        phi = learner.phi() if len(crew) == 1 and not job.client and not store.budget else None

    momentum = None
    if isinstance(learner, Margin | Perceptron) and job.is_partial:
        centring = conditioned.centring if conditioned else None
        momentum = Momentum(options["learner"], learner.descent, seen + dealt.size, centring)
    else:
        warn_unless_converged(options["learner"], learner, ending, len(history))
    notes = (previous.notes if previous else {}) | {"shape": shaping_options(options)}
    return Model(recipe.classes, form, weights, ending, history, 1.0, notes, momentum), phi


def make_learner(
    crew: Crew,
    options: Options,
    start: Descent,
    conditioned: Conditioned | None,
    store: Store = IN_MEMORY,
    share_seen: float = 0.0,
) -> Learner:
    """Takes over a crew of `Examples`. `share_seen` of all examples came in earlier calls."""
    rng, summary, name = make_rng(options["random_state"]), summarise(crew), options["learner"]
    constraints = supermodular_constraints(crew) if options["supermodular"] else NO_CONSTRAINTS
    if name == "ste" and options["ste_solver"] == "lbfgs":
        return SteLbfgs(crew, start.w, constraints, store)
    if name == "ste":
        return StePerceptron(crew, summary, start.w, constraints, store)
    if conditioned is None:
        settings = {name: options[name] for name in ("average", "work_limit")}
        return Perceptron(crew, start, constraints, rng, **settings)
    is_warm = not share_seen and start.w.any()
    if is_warm:
        conditioned.learned_weights(start.w)
    if name == "pseudolikelihood":
        return Pseudolikelihood(crew, summary, start.w, conditioned=conditioned, tol=options["tol"])
    return Margin(
        crew,
        summary,
        start,
        constraints,
        rng,
        store,
        conditioned=conditioned,
        rates=conditioned.rates * (_WARM_RATE if is_warm else 1),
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


def _momentum(previous: Model | None, options: Options) -> Momentum | None:
    momentum = previous.momentum if previous else None
    return momentum if momentum and momentum.learner == options["learner"] else None


def _starting_point(
    crew: Crew, form: Parametrisation, previous: Model | None, earlier: Momentum | None
) -> Descent:
    """Zero, or the previous model. Only `partial_fit` also takes over the optimiser's state."""
    start = fresh_descent(np.zeros(form.n_weights), len(crew.one(0, frame_of).group_start) - 1)
    if previous is not None:
        weights, groups = previous.parametrisation.places_in(form)  # type: ignore[arg-type]
        if earlier is not None:
            return moved(earlier.descent, weights, groups, start)
        start.w[weights] = previous.weights
    return start
