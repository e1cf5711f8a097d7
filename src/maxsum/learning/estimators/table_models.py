"""The node models that a table gets by default. Each reads the matrix of a `TableSchema`."""

from typing import Any

from sklearn.compose import make_column_transformer
from sklearn.preprocessing import OneHotEncoder

from maxsum.learning.features.default_models import boosted_trees, logistic, standardising
from maxsum.learning.features.table import TableSchema

_SHORT_RUN, _MANY_RUNS = 5, 5000


def linear_features(schema: TableSchema, with_trends: bool = False) -> Any:
    """Numbers are filled in, marked where missing, and standardised. Categories are one-hot.

    The trends of the numbers come after the table's own columns.
    """
    trends = [len(schema.names) + i for i in range(len(schema.numeric) * with_trends)]
    return make_column_transformer(
        (standardising(), schema.numeric + trends),
        (OneHotEncoder(handle_unknown="ignore"), schema.categorical),
    )


def candidates(schema: TableSchema, n_rows: int, n_runs: int, has_trends: bool) -> list[Any]:
    """Simplest first: linear scores, those with any trends too, and then boosted trees.

    `n_runs` are those of equal labels. The rows of a run are alike, so larger trees are tried only
    if runs are short or many.
    """
    linear = [logistic(linear_features(schema, own)) for own in sorted({False, has_trends})]
    has_much = n_runs >= min(n_rows / _SHORT_RUN, _MANY_RUNS)
    categories = {
        "max_bins": max([63, *(len(known or ()) + 1 for known in schema.categories)]),
        "categorical_features": schema.categorical or None,
    }
    sizes = sorted({False, has_much})
    return [*linear, *(boosted_trees(len(schema.names), own, **categories) for own in sizes)]
