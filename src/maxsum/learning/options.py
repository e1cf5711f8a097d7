"""Checks on the estimator's parameters, which scikit-learn's conventions put off until `fit`."""

import math
from collections.abc import Collection, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from maxsum.core.arrays import as_count
from maxsum.core.errors import InputError
from maxsum.core.graph import Graph
from maxsum.inference.budget import check_limit
from maxsum.learning.parametrisation import TIES
from maxsum.learning.samples import NAMED_GRAPHS

_CHOICES: dict[str, Collection[Any]] = {
    "learner": ("margin", "ste", "perceptron"),
    "unary": ("auto", "linear", "table", "table_per_node"),
    "pairwise": tuple(TIES),
    "ste_solver": ("lbfgs", "perceptron"),
}
_SWITCHES = ("fit_intercept", "average", "supermodular", "verbose")


def check_options(options: Mapping[str, Any]) -> None:
    graph = options["graph"]
    if not isinstance(graph, Graph) and not (isinstance(graph, str) and graph in NAMED_GRAPHS):
        raise InputError(f"graph must be a Graph or one of {list(NAMED_GRAPHS)}, not {graph!r:.60}")
    for name, choices in _CHOICES.items():
        if not isinstance(options[name], str) or options[name] not in choices:
            raise InputError(f"{name} must be one of {list(choices)}, not {options[name]!r}")
    for name in _SWITCHES:
        if not isinstance(options[name], Integral | np.bool_):
            raise InputError(f"{name} must be True or False, not {options[name]!r}")
    for name in ("alpha", "smoothing", "tol"):
        value = options[name]
        is_amount = isinstance(value, Real) and 0 <= float(value) < math.inf
        if not is_amount and not (name == "alpha" and value is None):
            raise InputError(f"{name} must be a finite number of at least 0, not {value!r}")
    if options["max_epochs"] is not None:
        as_count(options["max_epochs"], "max_epochs", least=1)
    check_limit(options["work_limit"], "work_limit")
    if options["supermodular"] and options["learner"] != "perceptron":
        raise InputError('supermodular=True needs learner="perceptron"')
