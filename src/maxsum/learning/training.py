"""From samples and options to a model."""

import warnings
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from maxsum.core.arrays import Flags, Floats, Ints
from maxsum.core.distances import Potts, TruncatedLinear, TruncatedQuadratic
from maxsum.core.errors import InputError, in_sample
from maxsum.core.graph import Graph
from maxsum.core.seeds import make_rng
from maxsum.core.threads import count_threads
from maxsum.learning.batch import Batch
from maxsum.learning.centring import NO_CENTRING, find_centring
from maxsum.learning.conditioning import condition
from maxsum.learning.constraints import allowed_labels, check_labels, constrain, read_forbidden
from maxsum.learning.descent import Descent, fresh_descent, moved, set_schedule
from maxsum.learning.examples import Examples, new_examples
from maxsum.learning.joint import JointFeatures
from maxsum.learning.learner import Ending, Learner
from maxsum.learning.margin import Margin
from maxsum.learning.model import Model, Momentum
from maxsum.learning.parametrisation import Parametrisation, choose_parametrisation
from maxsum.learning.perceptron import Perceptron
from maxsum.learning.pseudolikelihood import Pseudolikelihood
from maxsum.learning.samples import Samples, read_weights
from maxsum.learning.ste import SteLbfgs, StePerceptron
from maxsum.learning.structure.discovery import with_learned_graph
from maxsum.learning.supermodular import NO_CONSTRAINTS, supermodular_constraints
from maxsum.learning.vocabulary import UNKNOWN, Sequences, Vocabulary

Options = Mapping[str, Any]
# From good weights, the first steps should not be as bold as from zero.
_WARM_RATE = 0.3
# Those that minimise a loss, to which weights and unlabelled nodes mean something.
_SOFT_LEARNERS = ("margin", "pseudolikelihood")
_SHAPING_OPTIONS = (
    "unary",
    "transformer",
    "fit_intercept",
    "seen_pairs_only",
    "pairwise",
    "table_per_edge",
    "symmetric_edge_features",
    "antisymmetric_edge_features",
    "supermodular",
    "classes",
)


class TrainingSet(NamedTuple):
    classes: Vocabulary
    parametrisation: Parametrisation
    examples: Examples
    graphs: list[Graph]
    size: float  # the total of the sample weights


def prepare(
    samples: Samples,
    labels: Sequences,
    sample_weight: Any,
    options: Options,
    previous: Model | None,
) -> TrainingSet:
    """Check everything, and give weights to the features that `previous` lacks."""
    if previous is not None:
        now = shaping_options(options)
        for name, value in previous.notes["shape"].items():
            if now[name] != value:
                raise InputError(
                    f"{name} has changed since the last fit, so learning cannot go on from it"
                )
    if not labels.distinct:
        raise InputError("there is nothing to learn from: no node has a label")
    classes = previous.classes if previous else _choose_classes(samples, labels, options["classes"])
    numbers = classes.encode(labels)
    for position in np.flatnonzero(numbers == UNKNOWN).tolist():
        if labels.items[position] is not None:
            classes.number(labels.items[position], labels.place(position))
        elif options["learner"] not in _SOFT_LEARNERS or options["gap_tol"] is not None:
            raise InputError(
                f"{labels.place(position)} is unlabelled, "
                'which needs learner="margin" and no gap_tol'
            )
    base = (
        previous.parametrisation
        if previous
        else choose_parametrisation(samples, numbers, len(classes), options)
    )
    importance = np.ones(len(samples.graphs))
    if sample_weight is not None:
        importance = read_weights(sample_weight, len(importance), "sample_weight")
        if not importance.all() and (
            options["learner"] not in _SOFT_LEARNERS or not importance.any()
        ):
            raise InputError(
                f"sample_weight[{np.argmin(importance)}] is 0: leave the sample out instead"
            )
    costs = _mistake_costs(samples, numbers, classes, options)
    if options["graph"] == "unknown" and previous is None:
        base = with_learned_graph(base, samples, numbers, importance, options)
    parametrisation, batch = base.grown(samples, numbers, options["min_count"])
    graphs = parametrisation.graphs(samples)
    whole = samples._replace(graphs=graphs, edge_start=batch.edge_start)
    batch, completions = _constrain(batch, whole, numbers, classes, options["forbidden"])
    examples = new_examples(batch, numbers, costs, importance, completions)
    return TrainingSet(classes, parametrisation, examples, graphs, float(importance.sum()))


def shaping_options(options: Options) -> dict[str, str]:
    """The options that decide which weights a model has, as text."""

    def text(value: Any) -> str:
        if isinstance(value, Potts):
            return "potts"
        if isinstance(value, TruncatedLinear | TruncatedQuadratic):
            return f"{type(value).__name__} {float(value.limit)}"
        is_list = isinstance(value, Collection) and not isinstance(value, str)
        return str(list(map(str, value)) if is_list and not hasattr(value, "fit") else value)

    shape = {name: text(options[name]) for name in _SHAPING_OPTIONS}
    return shape | {'graph="unknown"': str(options["graph"] == "unknown")}


def starting_point(
    data: TrainingSet, previous: Model | None, options: Options, is_partial: bool
) -> Momentum:
    """Zero, or the previous model. Only `partial_fit` also takes over the optimiser's state."""
    start = fresh_descent(np.zeros(data.parametrisation.n_weights), len(data.examples.batch.tie))
    if previous is not None:
        weights, groups = previous.parametrisation.places_in(data.parametrisation)  # type: ignore[arg-type]
        if is_partial and previous.momentum and previous.momentum.learner == options["learner"]:
            return previous.momentum._replace(
                descent=moved(previous.momentum.descent, weights, groups, start)
            )
        start.w[weights] = previous.weights
    centres = is_partial and options["alpha"] is None
    return Momentum(
        options["learner"],
        start,
        0.0,
        find_centring(data.examples.batch) if centres else NO_CENTRING,
    )


def make_learner(
    examples: Examples,
    graphs: list[Graph],
    options: Options,
    start: Descent,
    size: float,
    earlier: Momentum | None = None,
) -> Learner:
    """`earlier` is given if learning goes on piece by piece."""
    batch, rng = examples.batch, make_rng(options["random_state"])
    constraints = supermodular_constraints(batch) if options["supermodular"] else NO_CONSTRAINTS
    if options["learner"] == "ste":
        solver = SteLbfgs if options["ste_solver"] == "lbfgs" else StePerceptron
        return solver(examples, start.w, constraints)
    if options["learner"] == "perceptron":
        settings = {name: options[name] for name in ("average", "work_limit")}
        return Perceptron(examples, start, constraints, rng, graphs=graphs, **settings)
    seen = earlier.n_seen if earlier else 0.0
    total = size + seen
    conditioned = condition(batch, options["alpha"], total, earlier.centring if earlier else None)
    is_warm = not seen and start.w.any()
    if is_warm:
        conditioned.learned_weights(start.w)
    if options["learner"] == "pseudolikelihood":
        return Pseudolikelihood(examples, start.w, conditioned=conditioned, tol=options["tol"])
    kept_share = 1 - size / total if options["alpha"] is None else 1.0
    set_schedule(
        start, conditioned.rates * (_WARM_RATE if is_warm else 1), conditioned.penalties, kept_share
    )
    return Margin(
        examples,
        start,
        constraints,
        rng,
        conditioned=conditioned,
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


def _choose_classes(samples: Samples, labels: Sequences, given: Any) -> Vocabulary:
    if given is not None:
        return Vocabulary(given, "label")
    if isinstance(samples.features[0], JointFeatures):
        return Vocabulary(range(samples.features[0]._n_labels), "label")
    return Vocabulary((), "label").extended(labels)


def _constrain(
    batch: Batch, samples: Samples, labels: Ints, classes: Vocabulary, forbidden: Any
) -> tuple[Batch, Flags | None]:
    """The batch under the hard constraints, and the labels that unlabelled nodes can take."""
    rules = read_forbidden(forbidden, classes)
    allowed, completions = allowed_labels(samples, classes, rules), None
    if allowed is not None:
        check_labels(samples, labels, classes, rules, allowed)
    if (labels < 0).any():
        agrees = (labels[:, None] == np.arange(len(classes))) | (labels[:, None] < 0)
        clamped, failed = constrain(batch, rules, agrees if allowed is None else agrees & allowed)
        if failed is not None:
            raise InputError(f"sample {failed}: no allowed labelling agrees with its labels")
        completions = clamped.allowed
    return batch if allowed is None else constrain(batch, rules, allowed)[0], completions


def _mistake_costs(
    samples: Samples, labels: Ints, classes: Vocabulary, options: Options
) -> Floats | None:
    given = [i for i, weights in enumerate(samples.node_weight) if weights is not None]
    if not given and options["class_weight"] is None:
        return None
    if options["learner"] not in _SOFT_LEARNERS:
        warnings.warn(f'"{options["learner"]}" ignores class_weight and node_weight', stacklevel=5)
        return None
    by_class = np.ones(len(classes))
    if isinstance(options["class_weight"], str):
        counts = np.bincount(labels[labels >= 0], minlength=len(classes))
        by_class = counts.sum() / (np.count_nonzero(counts) * np.maximum(counts, 1))
    elif options["class_weight"]:
        weights = options["class_weight"]
        places = [classes.number(label, "class_weight") for label in weights]
        by_class[places] = read_weights(list(weights.values()), len(weights), "class_weight")
    costs, start = by_class[labels], samples.node_start
    for i in given:
        n = start[i + 1] - start[i]
        costs[start[i] : start[i + 1]] *= in_sample(
            i, read_weights, samples.node_weight[i], n, "node_weight"
        )
    return costs
