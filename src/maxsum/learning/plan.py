"""The plan of a fit: which features refuse each other, and which stages they leave out.

A fit has a set of *features*, named as users write them. Any two work together unless a table
here says otherwise. The tables in `docs/combinations.md` are generated from these.
"""

from collections.abc import Set
from typing import NamedTuple

from maxsum.core.errors import InputError
from maxsum.learning.features.stacking import NodeScores
from maxsum.learning.learners.base import Learner
from maxsum.learning.options import Options
from maxsum.learning.parametrisation.linear import Factored, Joint, Parametrisation
from maxsum.learning.parametrisation.multilabel import MultiLabel

STAGES = "cutting", "tables", "margins", "penalties", "calibration", "edge check", "pruning"
F1, LEARNED_PENALTY, UNKNOWN_GRAPH = 'class_weight="f1"', 'penalty="learn"', 'graph="unknown"'
DISTANCE, WEIGHTS = "a distance penalty", "sample_weight or node_weight"
MULTILABEL, FIRST_BATCH = "multi-label data", "the first partial_fit"
HOPS = "a model that has the neighbours' features"
TREES = "a model that has chosen boosted trees"

_USE_MARGIN = 'use learner="margin"'
# feature: the attribute of `Learner` that says if it has it, and what to tell the user if not
_NEEDS = {
    "constraints": ("has_factors", f"{{}} cannot learn under constraints: {_USE_MARGIN}"),
    "supermodular": ("keeps_supermodular", f"{{}} cannot keep tables supermodular: {_USE_MARGIN}"),
    "class_weight": ("has_loss", f"{{}} cannot use class_weight: {_USE_MARGIN}"),
    "partial_fit": (
        "has_partial_fit",
        "{} needs all its examples at once, so it has no partial_fit: use warm_start=True",
    ),
} | {
    feature: (attribute, f'{feature} needs learner="margin", not {{}}')
    for feature, attribute in [
        ("hidden_states", "has_hidden"),
        (LEARNED_PENALTY, "has_hidden"),
        ("l1", "has_l1"),
        ("gap_tol", "has_gap"),
        (F1, "adapts"),
    ]
}

# a feature, those that it refuses, and why
CONFLICTS: list[tuple[str, tuple[str, ...], str]] = [
    (
        "gap_tol",
        ("hidden_states", "constraints", LEARNED_PENALTY, "l1"),
        "the duality gap is known only for the plain objective. Use tol",
    ),
    (
        "hidden_states",
        ("supermodular", DISTANCE),
        'states have no order. Learn "full" or "symmetric" tables',
    ),
    (
        "hidden_states",
        ("seen_pairs_only", UNKNOWN_GRAPH),
        "that needs the label of each node, and states are never seen",
    ),
    (
        UNKNOWN_GRAPH,
        ("constraints", LEARNED_PENALTY),
        "edges would be kept only to restate them. Learn the graph without constraints, and go on "
        "with them and warm_start=True",
    ),
    (
        UNKNOWN_GRAPH,
        ("memory", "client"),
        "a graph is learned in memory, so learn it from some of the samples, and go on with "
        "warm_start=True",
    ),
    (
        "transformer",
        ("memory", "client"),
        "it is fitted to all samples at once. Fit it to some of them, and apply it as they load",
    ),
    (
        "node_model",
        ("memory", "client"),
        "it is fitted to all samples at once. Fit it to some of them, and give its "
        "log-probabilities as the features of the others",
    ),
    (
        "node_model",
        ("warm_start", "partial_fit"),
        "it has seen the earlier samples, so its scores of them are not honest. Fit anew",
    ),
    (
        "node_model",
        ("transformer", "seen_pairs_only", UNKNOWN_GRAPH),
        "it alone reads the features. A transformer can go into a Pipeline with it",
    ),
    (
        TREES,
        ("warm_start", "partial_fit"),
        'they cannot learn on. Fit anew with unary="linear", and go on from that',
    ),
    (
        HOPS,
        ("memory",),
        "their means are taken in memory, so go on from it without a budget",
    ),
    (
        "JointFeatures",
        (
            "hidden_states",
            "transformer",
            "node_model",
            "seen_pairs_only",
            DISTANCE,
            UNKNOWN_GRAPH,
            F1,
        ),
        "they state their own graph and scores",
    ),
]

_CHOICES = "tables", "margins", "penalties"
# features, the stages that each leaves out, and why
SKIPS: list[tuple[tuple[str, ...], tuple[str, ...], str]] = [
    (("alpha",), ("cutting", *_CHOICES, "pruning"), "it states the objective"),
    (("gap_tol",), ("cutting",), "the gap is that of whole samples"),
    (("class_weight",), ("margins",), "it states the margins"),
    (("class_weight", WEIGHTS, "unary_penalty"), ("pruning",), "small weights may then matter"),
    (("JointFeatures",), ("cutting", *_CHOICES), "their weights are not split by node and edge"),
    ((DISTANCE,), ("tables",), "it states their form"),
    ((MULTILABEL,), ("tables",), "its edges are chosen instead"),
    (("a learned graph",), ("tables", "penalties"), "all samples were used to choose its edges"),
    (
        ("a learned graph", "table_per_edge", MULTILABEL),
        ("cutting",),
        "its tables belong to the edges of a whole sample",
    ),
    (("constraints",), ("cutting",), "a constraint may span the pieces"),
    (("memory", "client"), ("cutting", "edge check"), "that needs all samples in one memory"),
    (("warm_start",), ("margins", "penalties"), "the earlier model's are kept"),
    ((FIRST_BATCH,), _CHOICES, "one batch says too little"),
    (("partial_fit",), ("cutting", "edge check", "pruning"), "more batches follow"),
    (("partial_fit",), ("calibration",), "the weights may have seen any batch before"),
    (("validation",), ("calibration",), "its samples give the temperatures instead"),
]
_LINEAR = "alpha", "gap_tol", "l1", "unary_penalty", "hidden_states", "checkpoint"
ONLY_MARGIN = 'the stages serve only "margin"'


class Facts(NamedTuple):
    """What is known of a fit beside its options. The last three come from reading its data."""

    has_memory: bool = False
    has_client: bool = False
    is_partial: bool = False
    is_continued: bool = False
    has_validation: bool = False
    has_checkpoint: bool = False
    form: Parametrisation | None = None
    has_constraints: bool = False
    has_weights: bool = False


def plan_fit(options: Options, facts: Facts) -> dict[str, str]:
    """The stages that the fit leaves out, each with its reason. Raises if it cannot be run.

    More facts never lift a refusal, so a fit may ask again as it learns them.
    """
    name = options.settings.name
    is_textbook = name == "ste" and options.settings.ste_solver == "perceptron"
    name = 'ste_solver="perceptron"' if is_textbook else f'"{name}"'
    return plan_features(_features(options, facts), options.learner, name)


def why_no_trees(options: Options, facts: Facts) -> str | None:
    """Why boosted trees may not take the place of the linear scores, if they may not."""
    features, given = _features(options, facts), options.given
    is_stated = {
        "unary": given["unary"] != "auto",
        "min_count": options.min_count > 1,
        "warm_start": given["warm_start"],
        "learner": not options.learner.adapts,
    }
    causes = [name for name, is_so in is_stated.items() if is_so]
    refused = (name for first, others, _ in CONFLICTS if first == "node_model" for name in others)
    causes += [name for name in (*_LINEAR, *refused) if name in features]
    return f"{causes[0]}: that is for linear scores" if causes else None


def plan_features(features: Set[str], learner: type[Learner], name: str) -> dict[str, str]:
    for feature, (attribute, refusal) in _NEEDS.items():
        if feature in features and not getattr(learner, attribute):
            raise InputError(refusal.format(name))
    if "client" in features and learner.why_no_cluster:
        raise InputError(learner.why_no_cluster)
    for first, others, why in CONFLICTS:
        for other in others:
            if {first, other} <= features:
                raise InputError(f"{first} cannot be combined with {other}: {why}")
    skipped = {} if learner.adapts else dict.fromkeys({*STAGES} - {"calibration"}, ONLY_MARGIN)
    for causes, stages, why in SKIPS:
        for cause in filter(features.__contains__, causes):
            skipped = dict.fromkeys(stages, f"{cause}: {why}") | skipped
    if F1 in features:  # which asks for the margins in so many words
        skipped.pop("margins", None)
    return {stage: skipped[stage] for stage in STAGES if stage in skipped}


def _features(options: Options, facts: Facts) -> set[str]:
    model, settings = options.model, options.settings
    is_present = {
        "alpha": settings.alpha is not None,
        "gap_tol": settings.gap_tol is not None,
        "l1": settings.l1 > 0,
        "unary_penalty": settings.unary_penalty is not None,
        "class_weight": bool(options.class_weight),
        F1: options.metric == "f1",
        WEIGHTS: facts.has_weights,
        "constraints": facts.has_constraints,
        LEARNED_PENALTY: options.n_learned > 0,
        "hidden_states": model.hidden_states is not None,
        "supermodular": model.supermodular,
        "seen_pairs_only": model.seen_pairs_only,
        "table_per_edge": model.table_per_edge,
        DISTANCE: model.pairwise not in ("full", "symmetric"),
        "a learned graph": options.learns_graph,
        # A fit that goes on from a model has its graph and its fitted transformer already.
        UNKNOWN_GRAPH: options.learns_graph and not facts.is_continued,
        "transformer": model.transformer is not None and not facts.is_continued,
        "node_model": model.node_model is not None,
        TREES: facts.is_continued and isinstance(getattr(facts.form, "encoder", None), NodeScores),
        HOPS: isinstance(facts.form, Factored) and facts.form.hops > 0,
        "time_limit": options.time_limit is not None,
        "JointFeatures": isinstance(facts.form, Joint),
        MULTILABEL: isinstance(facts.form, MultiLabel),
        "memory": facts.has_memory,
        "client": facts.has_client,
        "validation": facts.has_validation,
        "checkpoint": facts.has_checkpoint,
        "partial_fit": facts.is_partial,
        FIRST_BATCH: facts.is_partial and not facts.is_continued,
        "warm_start": facts.is_continued,
    }
    return {feature for feature, is_so in is_present.items() if is_so}
