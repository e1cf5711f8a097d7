"""The node models that a table gets by default. Each reads the matrix of a `TableSchema`."""

from typing import Any

from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from maxsum.learning.features.table import TableSchema

_SMALL_TREES = {
    "learning_rate": 0.15,
    "max_iter": 30,
    "max_leaf_nodes": 15,
    "l2_regularization": 5,
}
_LARGE_TREES = {
    "learning_rate": 0.12,
    "max_iter": 100,
    "max_leaf_nodes": 31,
    "l2_regularization": 1,
}
_SHORT_RUN, _MANY_RUNS = 5, 5000


def linear_features(schema: TableSchema, with_trends: bool = False) -> Any:
    """Numbers are filled in, marked where missing, and standardised. Categories are one-hot.

    The trends of the numbers come after the table's own columns.
    """
    trends = [len(schema.names) + i for i in range(len(schema.numeric) * with_trends)]
    filling = SimpleImputer(add_indicator=True, keep_empty_features=True)
    return make_column_transformer(
        (make_pipeline(filling, StandardScaler()), schema.numeric + trends),
        (OneHotEncoder(handle_unknown="ignore"), schema.categorical),
    )


def candidates(schema: TableSchema, n_rows: int, n_runs: int, has_trends: bool) -> list[Any]:
    """Simplest first: linear scores, those with any trends too, and then boosted trees.

    `n_runs` are those of equal labels. The rows of a run are alike, so larger trees are tried only
    if runs are short or many. None stop early, since that would hold out rows at random.
    """
    linear = [
        make_pipeline(linear_features(schema, own), LogisticRegression(tol=1e-3, max_iter=500))
        for own in sorted({False, has_trends})
    ]
    has_much = n_runs >= min(n_rows / _SHORT_RUN, _MANY_RUNS)
    shared = {
        "max_features": 0.3 if len(schema.names) > 10 else 1.0,
        "max_bins": max([63, *(len(known or ()) + 1 for known in schema.categories)]),
        "categorical_features": schema.categorical or None,
        "early_stopping": False,
    }
    sizes = [_SMALL_TREES, _LARGE_TREES] if has_much else [_SMALL_TREES]
    return [*linear, *(HistGradientBoostingClassifier(**size, **shared) for size in sizes)]
