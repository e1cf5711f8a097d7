"""From samples and options to a model."""

import warnings
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from maxsum._compat import PerChain
from maxsum.core.arrays import Floats, Ints
from maxsum.core.errors import InputError
from maxsum.core.system.metering import LimitReached, metered_by
from maxsum.learning.batch.examples import Examples, summarise
from maxsum.learning.batch.shard_group import ShardGroup
from maxsum.learning.batch.storage import IN_MEMORY, Store
from maxsum.learning.features.neighbours import examples_with_neighbours
from maxsum.learning.features.vocabulary import UNKNOWN, Vocabulary
from maxsum.learning.features.window import Window
from maxsum.learning.learners.base import Learner, LearnerSettings, Setup
from maxsum.learning.learners.deadline import Deadline, deadline_in
from maxsum.learning.learners.loop import KeptEpoch, Validation, train
from maxsum.learning.learners.nodewise import NodeWise
from maxsum.learning.model import Model
from maxsum.learning.optim.adagrad import moved, new_adagrad
from maxsum.learning.optim.feature_stats import weight_layout_of
from maxsum.learning.options import Options, penalised
from maxsum.learning.parametrisation.known_labels import KnownLabels, remember
from maxsum.learning.parametrisation.linear import Factored, Parametrisation
from maxsum.learning.parametrisation.multilabel import MultiLabel
from maxsum.learning.parametrisation.stacked import Stacked
from maxsum.learning.persistence.checkpoint import Checkpoint
from maxsum.learning.plan import Facts, plan_fit, why_no_trees
from maxsum.learning.pruning import pruned, unpruned
from maxsum.learning.shards.preparation import plan_reading, read
from maxsum.learning.shards.reading import ReadingPlan, fingerprint_examples
from maxsum.learning.shards.source import Source
from maxsum.learning.shards.splitting import split_into_shards
from maxsum.learning.shards.trees import suits_trees, why_not_these_features, with_trees_if_better
from maxsum.learning.structure.discovery import with_learned_graph
from maxsum.learning.tuning.calibration import Calibration, calibrate, final_temperatures, probe
from maxsum.learning.tuning.choice import Choice
from maxsum.learning.tuning.chooser import choose, why_not_in_stages
from maxsum.learning.tuning.diagnosis import warn_if_edges_harm
from maxsum.learning.tuning.floods import safe_edge_weight
from maxsum.learning.tuning.held_out import Chosen, SearchInterrupted
from maxsum.learning.tuning.judging import true_classes
from maxsum.learning.tuning.margins import with_margins
from maxsum.learning.tuning.pieces import in_pieces, origins_of
from maxsum.learning.tuning.regularity import is_regular
from maxsum.learning.tuning.restriction import Restriction
from maxsum.learning.tuning.temperatures import score_size
from maxsum.learning.tuning.trials import TrialSetup

# Window features are 0 or 1, and a margin is 1, so smaller weights hardly ever change a label.
_LEAST_WINDOW_WEIGHT = 0.02
# The shares of `time_limit` by which these stages must be over. The epochs get what is left.
_TREES_SHARE, _READING_SHARE, _SEARCH_SHARE, _CALIBRATION_SHARE = 0.3, 0.5, 0.6, 0.75


class Job(NamedTuple):
    """How a fit is run, beside the estimator's options."""

    previous: Model | None = None
    is_partial: bool = False
    validate: Callable[[Parametrisation, Vocabulary, KnownLabels | None], Validation] | None = None
    store: Store = IN_MEMORY
    client: Any = None
    checkpoint: Checkpoint | None = None
    base: Parametrisation | None = None  # for a caller whose labels are numbers already
    deadline: Deadline | None = None  # for a caller whose `time_limit` has begun already
    calibrates: bool = True  # false for a caller that finds the temperatures itself

    @property
    def is_in_memory(self) -> bool:
        return not self.client and not self.store.budget


def learn(
    X: Any, Y: Any, sample_weight: Any, options: Options, job: Job
) -> tuple[Model, list[Floats] | None]:
    """The model, and the φ of each example if they are certificates and are in memory."""
    if job.previous and not (options.settings.l1 or options.model.seen_pairs_only):
        job = job._replace(previous=unpruned(job.previous))
    previous, store, checkpoint = job.previous, job.store, job.checkpoint
    deadline = job.deadline or deadline_in(options.time_limit)
    facts = Facts(bool(store.budget), bool(job.client), job.is_partial, previous is not None)
    facts = facts._replace(has_validation=job.validate is not None, has_checkpoint=bool(checkpoint))
    plan_fit(options, facts)
    _require_same_shape(previous, options)
    homes, known = checkpoint.split if checkpoint else None, _known(job)
    keeps_all = bool(checkpoint and checkpoint.keeps_unweighted)
    split = split_into_shards(X, Y, sample_weight, options, store, job.client, homes, keeps_all)
    with closing(split.shards) as sources:
        reading = _plan_reading(sources, options, known, store, deadline.share(_READING_SHARE))
        facts = facts._replace(form=reading.base, has_client=facts.has_client or len(sources) > 1)
        plan_fit(options, facts)
        if options.learns_graph and previous is None:
            own = sources.local().opening()[1].constraints
            plan_fit(options, facts._replace(has_constraints=any([options.constraints, *own])))
            reading = with_learned_graph(sources.local(), reading, job.is_partial, deadline)
        lone = sources.local() if split.n_samples == 1 and not job.client else None
        no_trees = dict[str, str]()
        if lone and previous is None and suits_trees(lone, reading):
            reading, no_trees = _with_trees(lone, reading, why_no_trees(options, facts), deadline)
        (shards, form), classes = read(sources, reading), reading.classes
        has_constraints, has_weights, has_cycles = np.any(shards.each(_findings), axis=0).tolist()
        has_weights |= split.size != summarise(shards).n_samples
        skipped = no_trees | plan_fit(
            options, facts._replace(has_constraints=has_constraints, has_weights=has_weights)
        )
        validation = job.validate(form, classes, None) if job.validate else None
        if lone and has_cycles:
            _require_choices(shards.local())
        if checkpoint:
            checksums = shards.each(fingerprint_examples)
            checkpoint.require_data(split, reading.base, form, checksums, validation)

        truth = true_classes(shards.local(), classes.of_states) if lone and has_cycles else None
        n_whole = summarise(shards).n_samples
        origins = None if "cutting" in skipped else _cut(shards, form)
        size = split.size * (1.0 if origins is None else len(origins) / n_whole)
        mean_weight, first = size / summarise(shards).n_samples, _first_penalties(previous, options)
        trials = TrialSetup(
            options.settings, form.n_tables, mean_weight, store, classes.of_states, first, origins
        )._replace(deadline=deadline.share(_SEARCH_SHARE))
        is_stopping = False
        try:
            choice, left_out, tried = _choose(shards, form, classes, options, skipped, trials, job)
        except SearchInterrupted as stop:  # one epoch gives a model to keep
            choice, left_out, tried, is_stopping = stop.args[0], {"search": "Ctrl-C"}, (), True
        skipped |= left_out
        choice = choice._replace(is_per_chain=_is_per_chain(options, job))
        if isinstance(form, Factored) and choice.hops != form.hops:
            shards.convert(examples_with_neighbours, form.n_tables, choice.hops)
            form = replace(form, hops=choice.hops)
        if job.validate and (choice.hops or truth is not None):
            validation = job.validate(form, classes, _known_labels(form, lone, truth))
        trials = trials._replace(hops=choice.hops, coupling=choice.coupling)

        restriction = Restriction(choice.pairwise, form.k, form.n_tables)
        shards.convert(restriction.examples).convert(with_margins, choice, store, classes.of_states)
        why_not = skipped.get("calibration", "Ctrl-C" if is_stopping else None)
        # A warm start has had more epochs than its own, and a trial starts from zero.
        most_epochs = None if previous else options.max_epochs
        how = Calibration(options.learner, most_epochs, tried)
        if choice.coupling is not None and tried:
            how = how._replace(start=choice.temperature)
        trials = trials._replace(deadline=deadline.share(_CALIBRATION_SHARE))
        if job.calibrates and not why_not and choice.edge_temperature is None:
            try:
                choice, why_not = _calibrated(shards, choice, trials, how)
            except KeyboardInterrupt:
                why_not, is_stopping = "Ctrl-C", True
        skipped |= {"calibration": why_not} if why_not else {}
        checkpoint = None if is_stopping else checkpoint
        probed = None if options.learner.has_loss else shards.one(0, probe)
        setup = _setup(shards, form, restriction, size, choice.into(options.settings), job)
        setup = replace(setup, penalties=first, is_per_chain=choice.is_per_chain)
        setup = replace(setup, hops=choice.hops, coupling=choice.coupling)
        setup = replace(setup, has_node_model=options.model.node_model is not None)
        if choice.follows_trial:  # which has done most of the work, with four fifths of the labels
            setup = replace(setup, follows_trial=True)
            setup.start.w[:] = tried[0].fitted.weights if tried else 0.0
        if choice.follows_trial or choice.coupling is not None:
            skipped |= {"edge check": "held-out nodes have judged the edges"}
        if trials.has_states and previous is None:
            # A fit that goes on from this one will not split them.
            goes_on = job.is_partial or options.given["warm_start"]
            setup = replace(setup, split="now" if goes_on else "later")
        # The learner puts the shards in a basis of its own, so the check takes them first.
        examples = shards.local() if has_cycles and "edge check" not in skipped else None
        learner = (options.learner if choice.coupling is None else NodeWise)(setup)
        max_epochs = 1 if is_stopping else options.max_epochs or learner.default_epochs
        validation = validation and _restricted(validation, restriction)
        run = partial(train, learner, max_epochs, options.verbose, validation, deadline=deadline)
        fitted = _run(run, learner, shards, validation, checkpoint, choice)
        phi = learner.phi() if len(shards) == 1 and job.is_in_memory else None

    weights, penalties, ending, history = fitted
    ending = "interrupted" if is_stopping else ending
    if not job.is_partial and ending not in ("converged", "early_stopping"):
        is_cut_short = ending in ("interrupted", "time_limit")
        advice = "The model so far is kept." if is_cut_short else learner.advice
        outcome = f"did not converge ({ending} after {len(history)} epochs). {advice}"
        from sklearn.exceptions import ConvergenceWarning

        warnings.warn(f'"{options.settings.name}" {outcome}', ConvergenceWarning, stacklevel=3)
    elif examples is not None:
        with suppress(KeyboardInterrupt, LimitReached):  # which must not cost the finished model
            trials = trials._replace(settings=setup.settings, deadline=deadline)
            warn_if_edges_harm(examples, fitted, trials)
    chosen = choice._asdict() | {"smoothing": learner.smoothing}
    notes = {name: x for name, x in (previous.notes if previous else {}).items() if name != "known"}
    notes = notes | {"shape": options.shape, "chosen": chosen, "skipped": skipped}
    if options.n_learned or "penalties" in notes:
        notes |= {"penalties": penalties, "penalised": penalised(options.constraints)}
    state = learner.partial_fit_state() if job.is_partial else None
    scale = 1.0 if probed is None else score_size(probed, weights)
    earlier = previous.temperatures if previous else None
    temperatures = final_temperatures(choice, options, scale, earlier)
    weights, encoder = restriction.model_weights(weights), getattr(form, "encoder", None)
    if isinstance(form, Stacked):
        form, weights = form.plain(weights)
    model = Model(classes, form, weights, ending, history, 1.0, notes, state).at(temperatures)
    if isinstance(encoder, Window) and "pruning" not in skipped and not options.settings.l1:
        model = pruned(model, _LEAST_WINDOW_WEIGHT)
    elif options.settings.l1 and not job.is_partial:
        model = pruned(model)
    if labels := _known_labels(model.parametrisation, lone, truth):
        model.notes["known"] = {**labels, "edge_weight": _edge_weight(model, lone, truth)}
    return model, phi


def _plan_reading(
    sources: ShardGroup[Source],
    options: Options,
    known: tuple[Vocabulary, Parametrisation] | None,
    store: Store,
    deadline: Deadline,
) -> ReadingPlan:
    """Work that is reported to the meter in there, by `paced` or `spend`, keeps to the deadline."""
    try:
        with metered_by(None if options.time_limit is None else deadline.check):
            return plan_reading(sources, options, known, store)
    except LimitReached:
        raise InputError("time_limit ran out before there was any model: raise it") from None


def _with_trees(
    source: Source, reading: ReadingPlan, why_not: str | None, deadline: Deadline
) -> tuple[ReadingPlan, dict[str, str]]:
    """The plan, and a note for `skipped_` if trees were not tried."""
    if not (why_not := why_not or why_not_these_features(source, reading)):
        with suppress(LimitReached), metered_by(deadline.share(_TREES_SHARE).check):
            return with_trees_if_better(source, reading), {}
    return reading, {"trees": why_not or "time_limit"}


def _known_labels(
    form: Parametrisation, lone: Source | None, truth: Ints | None
) -> KnownLabels | None:
    """What a model keeps of its only sample, if that has unlabelled nodes."""
    if lone is None or truth is None or UNKNOWN not in truth:
        return None
    if not isinstance(form, Factored) or isinstance(form, MultiLabel):
        return None
    return remember(form, lone.opening()[1], truth)


def _edge_weight(model: Model, lone: Source | None, truth: Ints | None) -> float:
    """For graphs with no known labels. A grid's classes meet along too few edges to flood it."""
    assert lone is not None
    assert truth is not None
    samples = lone.opening()[1]
    if model.classes.n_states or is_regular(samples.graphs[0].edges.ravel()):
        return 1.0
    return safe_edge_weight(model.parametrisation.batch(samples), model.weights, truth)


def _require_choices(examples: Examples) -> None:
    """In prediction, `allowed` is how known labels are given. In training that leaves no loss."""
    allowed, is_known = examples.batch.allowed, examples.labels >= 0
    if len(allowed) and UNKNOWN in examples.labels and is_known.any():
        n_allowed = allowed.reshape(len(is_known), -1).sum(axis=1)
        if n_allowed[is_known].max() == 1 < n_allowed.max():
            raise InputError(
                "allowed leaves each labelled node only its own label, so nothing can be learned "
                "from them: in fit, give known labels in y alone"
            )


def _findings(examples: Examples) -> tuple[bool, bool, bool]:
    """Whether a shard has constraints, weights other than 1, and cycles."""
    weights = examples.costs, examples.importance
    has_weights = any(own.min(initial=1) < own.max(initial=1) for own in weights)
    return bool(examples.constraints), has_weights, not examples.batch.graphs.is_forest.all()


def _run(
    run: Callable[..., KeptEpoch],
    learner: Learner,
    shards: ShardGroup[Examples],
    validation: Validation | None,
    checkpoint: Checkpoint | None,
    choice: Choice,
) -> KeptEpoch:
    if checkpoint is None:
        return run()
    extra = validation.state() if validation else {}
    history = checkpoint.restore(learner, shards, extra, choice)
    after_epoch = partial(checkpoint.save_if_due, learner, shards, extra, history)
    return run(history, after_epoch)


def _is_per_chain(options: Options, job: Job) -> bool:
    """Whether `smoothing` comes from a pickle, a checkpoint or a model of release 0.1."""
    if (given := options.given["smoothing"]) is None or isinstance(given, PerChain):
        return given is not None
    if job.checkpoint and job.checkpoint.choice:
        return job.checkpoint.choice.is_per_chain
    if job.previous is None or not job.previous.choice.is_per_chain:
        return False
    return bool(job.previous.notes["chosen"].get("smoothing") == given)


def _first_penalties(previous: Model | None, options: Options) -> list[float]:
    if previous and previous.notes.get("penalised") == penalised(options.constraints):
        return previous.penalties
    return [1.0] * options.n_learned


def _require_same_shape(previous: Model | None, options: Options) -> None:
    now = options.shape
    before = (
        dict.fromkeys(["hidden_states", "node_model"], "None") | previous.notes["shape"]
        if previous
        else {}
    )
    for name, value in before.items():
        if now[name] != value:
            raise InputError(
                f"{name} has changed since the last fit, so learning cannot go on from it"
            )


def _known(job: Job) -> tuple[Vocabulary, Parametrisation] | None:
    if job.previous is not None:
        return job.previous.classes, job.previous.parametrisation
    return None if job.base is None else (Vocabulary(range(job.base.k), "label"), job.base)


def _cut(shards: ShardGroup[Examples], form: Parametrisation) -> Ints | None:
    """Cut large samples where that only speeds the fit up. Returns `origins_of` the pieces."""
    node_start = shards.local().batch.node_start
    return origins_of(shards.convert(in_pieces, form.shares_tables).local(), node_start)


def _choose(
    shards: ShardGroup[Examples],
    form: Parametrisation,
    classes: Vocabulary,
    options: Options,
    skipped: dict[str, str],
    trials: TrialSetup,
    job: Job,
) -> Chosen:
    if job.checkpoint and job.checkpoint.choice:
        return Chosen(job.checkpoint.choice)
    earlier = job.previous.choice if job.previous and options.adapts else None
    earlier = earlier and earlier._replace(
        temperature=1.0, edge_temperature=None, follows_trial=False
    )
    if earlier and earlier.coupling is not None:
        is_one_shard = len(shards) == 1 and not job.client
        if job.is_partial or not is_one_shard or why_not_in_stages(shards.local(), options, trials):
            earlier = earlier._replace(coupling=None)
    found = choose(shards, form, classes, options, skipped, trials, earlier)
    hops = form.hops if job.previous and isinstance(form, Factored) else found.choice.hops
    return found._replace(choice=found.choice._replace(hops=hops))


def _calibrated(
    shards: ShardGroup[Examples], choice: Choice, trials: TrialSetup, how: Calibration
) -> tuple[Choice, str | None]:
    """The choice with its temperatures; or as it is, and why."""
    found = shards.one(0, calibrate, trials._replace(settings=choice.into(trials.settings)), how)
    if isinstance(found, str):
        return choice, found
    return choice._replace(temperature=found.nodes, edge_temperature=found.edges), None


def _restricted(validation: Validation, restriction: Restriction) -> Validation:
    return validation._replace(
        score=lambda w, penalties: validation.score(restriction.model_weights(w), penalties),
        best=restriction.learned_weights(validation.best),
    )


def _setup(
    shards: ShardGroup[Examples],
    form: Parametrisation,
    restriction: Restriction,
    size: float,
    settings: LearnerSettings,
    job: Job,
) -> Setup:
    """From zero, or the previous model. Only `partial_fit` also takes the optimiser's state."""
    starts, previous, earlier = shards.one(0, weight_layout_of).group_start, job.previous, None
    start = new_adagrad(np.zeros(starts[-1]), len(starts) - 1)
    if previous is not None:
        weights, groups = previous.parametrisation.places_in(form)  # type: ignore[arg-type]
        state, is_alike = previous.partial_fit_state, previous.choice.pairwise == restriction.form
        if job.is_partial and state and state.learner == settings.name and is_alike:
            # Tables come last, so those of fewer weights take the first of their places.
            weights = weights[: len(state.adagrad.w)]
            start, earlier = moved(state.adagrad, weights, groups, start), state
        else:
            whole = np.zeros(form.n_weights)
            whole[weights] = previous.weights
            start.w[:] = restriction.learned_weights(whole)
    if job.checkpoint and job.checkpoint.is_warm_start:
        start.w[:] = job.checkpoint.weights(shards)
    basis = job.checkpoint.basis() if job.checkpoint else None
    return Setup(
        shards, settings, start, size, form.n_tables, job.store, job.is_partial, earlier, basis
    )
