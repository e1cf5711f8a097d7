"""The estimator's parameters, parsed into typed settings. scikit-learn puts that off until use."""

import math
import re
import zlib
from collections.abc import Collection, Mapping, Set
from dataclasses import dataclass
from numbers import Integral, Real
from pkgutil import resolve_name
from typing import Any, TypeVar

import numpy as np

from maxsum.core.arrays import as_count, nearest_float
from maxsum.core.distances import Distance, Potts, TruncatedLinear, TruncatedQuadratic
from maxsum.core.errors import InputError
from maxsum.core.factors.statements import KINDS
from maxsum.core.graph import Graph
from maxsum.core.system.threads import count_threads
from maxsum.inference.runtime.budget import check_limit
from maxsum.learning.features.choice import UNARY_KINDS
from maxsum.learning.inputs.factors import count_learned, is_learned, require_statements
from maxsum.learning.inputs.images import ImageSettings, check_image_options
from maxsum.learning.inputs.samples import NAMED_GRAPHS
from maxsum.learning.inputs.schemes import SCHEMES, scheme_named
from maxsum.learning.inputs.statement_json import to_json
from maxsum.learning.learners import LEARNERS
from maxsum.learning.learners.base import Learner, LearnerSettings
from maxsum.learning.parametrisation.settings import ModelSettings
from maxsum.learning.parametrisation.tables import PAIRWISE_NAMES

_Settings = TypeVar("_Settings")
_CHOICES: dict[str, Collection[Any]] = {
    "learner": LEARNERS,
    "unary": UNARY_KINDS,
    "ste_solver": ("lbfgs", "perceptron"),
}
_SWITCHES = (
    "fit_intercept",
    "average",
    "supermodular",
    "verbose",
    "seen_pairs_only",
    "table_per_edge",
    "warm_start",
    "contrast",
    "repair_tags",
)
_OPTIONAL_AMOUNTS = ("alpha", "unary_penalty", "pairwise_penalty", "smoothing", "tol", "gap_tol")
_AMOUNTS = (*_OPTIONAL_AMOUNTS, "l1", "sparsity")
_SCORING = "predict_proba", "decision_function"
_WEIGHTINGS = ("balanced", "f1")
_LISTS = ("classes", "symmetric_edge_features", "antisymmetric_edge_features", "forbidden")


@dataclass(frozen=True)
class Options:
    given: Mapping[str, Any]  # by name, as model files and checkpoints store them
    model: ModelSettings
    chooses_form: bool  # whether tables may be held to a simpler form than that of `model`
    learner: type[Learner]
    settings: LearnerSettings
    graph: Graph | str
    images: ImageSettings
    candidates: Graph | None
    sparsity: float
    min_count: int
    forbidden: Collection[Any] | str | None
    repair_tags: bool
    ignore_label: Any
    constraints: Collection[Any] | None
    class_weight: Mapping[Any, float] | str | None
    metric: str | None  # "f1" or "accuracy", if `class_weight` says which the margins should serve
    patience: int
    max_epochs: int | None
    time_limit: float | None
    warm_start: bool
    verbose: bool

    @property
    def learns_graph(self) -> bool:
        return self.graph == "unknown"

    @property
    def n_learned(self) -> int:
        """How many of the constraints learn their penalty."""
        return count_learned(self.constraints)

    @property
    def adapts(self) -> bool:
        """Whether the fit may choose its objective. A given `alpha` states one."""
        return self.learner.adapts and self.settings.alpha is None

    @property
    def shape(self) -> dict[str, str]:
        """What decides which weights a model has, as text."""
        given = {**self.given, "pairwise": self.model.pairwise}
        shape = {name: as_text(given[name]) for name in vars(self.model)}
        return shape | {'graph="unknown"': str(self.learns_graph)}


def parse_options(given: Mapping[str, Any]) -> Options:
    """`given` has every parameter of `MaxSumClassifier`."""
    _check(given)
    values = {**given, "name": given["learner"], "n_threads": count_threads(given["n_jobs"])}
    values |= {name: bool(given[name]) for name in _SWITCHES}
    values |= {name: float(given[name]) for name in _AMOUNTS if given[name] is not None}
    values |= {"chooses_form": given["pairwise"] == "auto"}
    values["pairwise"] = _layout(given["pairwise"])
    if isinstance(given["forbidden"], str):
        values["forbidden"] = scheme_named(given["forbidden"], "forbidden")
    settings = _filled(LearnerSettings, values | {"is_assignment": False})
    learner = resolve_name(LEARNERS[settings.name]).variant(settings)
    if given["class_weight"] == "f1":
        values |= {"class_weight": None, "metric": "f1"}
    else:
        values["metric"] = None if given["class_weight"] is None else "accuracy"
    parts = {"model": _filled(ModelSettings, values), "settings": settings, "learner": learner}
    parts["images"] = _filled(ImageSettings, values)
    return _filled(Options, values | parts | {"given": given})


def _layout(pairwise: str | Distance) -> str | Distance:
    return "full" if pairwise == "auto" else pairwise


def _filled(kind: type[_Settings], values: Mapping[str, Any]) -> _Settings:
    return kind(**{name: values[name] for name in kind.__annotations__})


def penalised(constraints: Any) -> str:
    """What tells whether learned penalties are those of these constraints."""
    return as_text([*filter(is_learned, constraints or ())])


def as_text(value: Any) -> str:
    """An option, in a form that is the same in every process if the option is."""
    if isinstance(value, Potts):
        return "potts"
    if isinstance(value, TruncatedLinear | TruncatedQuadratic):
        return f"{type(value).__name__} {float(value.limit)}"
    if isinstance(value, Graph):
        return f"{value!r} {zlib.crc32(value.edges.astype('<i4').tobytes()):08x}"
    if isinstance(value, np.random.Generator | np.random.RandomState):
        return "a generator"
    if isinstance(value, list | tuple) and value and type(value[0]) in KINDS.values():
        return f"{len(value)} constraints {zlib.crc32(repr(to_json(list(value))).encode()):08x}"
    if isinstance(value, Collection) and not isinstance(value, str) and not hasattr(value, "fit"):
        items = list(map(str, value.items() if isinstance(value, Mapping) else value))
        return str(sorted(items) if isinstance(value, Mapping | Set) else items)
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value)
    return re.sub(r" at 0x[0-9a-fA-F]+", "", text)


def _check(options: Mapping[str, Any]) -> None:
    graph = options["graph"]
    if not isinstance(graph, Graph) and not (isinstance(graph, str) and graph in NAMED_GRAPHS):
        raise InputError(f"graph must be a Graph or one of {list(NAMED_GRAPHS)}, not {graph!r:.60}")
    _check_candidates(options)
    for name, choices in _CHOICES.items():
        if not isinstance(options[name], str) or options[name] not in choices:
            raise InputError(f"{name} must be one of {list(choices)}, not {options[name]!r}")
    _check_pairwise(options["pairwise"])
    for name in _SWITCHES:
        if not isinstance(options[name], Integral | np.bool_):
            raise InputError(f"{name} must be True or False, not {options[name]!r}")
    for name in _AMOUNTS:
        value = options[name]
        is_amount = isinstance(value, Real) and 0 <= nearest_float(value) < math.inf
        if not is_amount and not (name in _OPTIONAL_AMOUNTS and value is None):
            raise InputError(f"{name} must be a finite number of at least 0, not {value!r}")
    if options["max_epochs"] is not None:
        as_count(options["max_epochs"], "max_epochs", least=1)
    for name in "work_limit", "time_limit":
        check_limit(options[name], name)
    for name in ("min_count", "patience"):
        as_count(options[name], name, least=1)
    _check_collections(options)
    ignored = options["ignore_label"]
    is_number = isinstance(ignored, Real) and math.isfinite(nearest_float(ignored))
    if not is_number and not isinstance(ignored, str | None):
        raise InputError(f"ignore_label must be a finite number or a string, not {ignored!r:.60}")
    check_image_options(options)
    if options["gap_tol"] is not None and options["alpha"] == 0:
        raise InputError("a duality gap needs alpha above 0")
    transformer = options["transformer"]
    if transformer is not None and not (
        hasattr(transformer, "fit") and hasattr(transformer, "transform")
    ):
        raise InputError(f"transformer must have fit and transform, but is {transformer!r:.60}")
    _check_node_model(options)


def _check_node_model(options: Mapping[str, Any]) -> None:
    if (given := options["node_model"]) is None:
        return
    for model in given if isinstance(given, list) and given else [given]:
        # Some have these only once they are fitted, so the class is asked too.
        has_scores = any(hasattr(own, name) for own in (model, type(model)) for name in _SCORING)
        if isinstance(model, type) or not (hasattr(model, "fit") and has_scores):
            raise InputError(
                "node_model must be a classifier with predict_proba or decision_function, or a "
                f"list of them, but is {model!r:.60}"
            )
    if options["unary"] != "auto" or options["min_count"] != 1:
        raise InputError("unary and min_count have no effect beside node_model, so leave them out")


def _check_candidates(options: Mapping[str, Any]) -> None:
    candidates = options["candidates"]
    if candidates is not None and not isinstance(candidates, Graph):
        raise InputError(f"candidates must be a Graph or None, not {candidates!r:.60}")
    if candidates is not None and options["graph"] != "unknown":
        raise InputError('candidates are the edges to choose among, so they need graph="unknown"')


def _check_pairwise(pairwise: Any) -> None:
    if isinstance(pairwise, Distance):
        if not isinstance(pairwise.weight, Real) or pairwise.weight != 1:
            raise InputError(
                f"the weight of pairwise is learned, so leave it out of {pairwise!r:.80}; "
                "a limit is given as limit=..."
            )
    elif not isinstance(pairwise, str) or pairwise not in PAIRWISE_NAMES:
        raise InputError(
            f"pairwise must be one of {list(PAIRWISE_NAMES)}, Potts(), TruncatedLinear(limit=...) "
            f"or TruncatedQuadratic(limit=...), not {pairwise!r:.60}"
        )


def _check_collections(options: Mapping[str, Any]) -> None:
    for name in _LISTS:
        value = options[name]
        if value is not None and not isinstance(value, Collection):
            raise InputError(f"{name} must be a list or None, not {value!r:.60}")
    if options["constraints"] is not None:
        require_statements(options["constraints"], "constraint")
    is_tagged = isinstance(options["forbidden"], str) and options["graph"] == "chain"
    if options["repair_tags"] and not is_tagged:
        raise InputError(f'repair_tags needs graph="chain", and forbidden among {list(SCHEMES)}')
    weights = options["class_weight"]
    if not (weights is None or isinstance(weights, Mapping) or str(weights) in _WEIGHTINGS):
        raise InputError(
            f'class_weight must be a dict, "balanced", "f1" or None, not {weights!r:.60}. '
            "For the labels 0, 1, 2 and so on, pass dict(enumerate(weights))"
        )
