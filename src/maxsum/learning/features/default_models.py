"""The classifiers that are compared where the user names none."""

from typing import Any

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


def standardising() -> Any:
    """Numbers are filled in, marked where missing, and standardised."""
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    filling = SimpleImputer(add_indicator=True, keep_empty_features=True)
    return make_pipeline(filling, StandardScaler())


def logistic(features: Any) -> Any:
    """Logistic regression on what a transformer makes."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    return make_pipeline(features, LogisticRegression(tol=1e-3, max_iter=500))


def boosted_trees(n_features: int, is_large: bool = False, **options: Any) -> Any:
    """They do not stop early, since that would hold out rows at random."""
    from sklearn.ensemble import HistGradientBoostingClassifier

    shared = {"max_features": 0.3 if n_features > 10 else 1.0, "max_bins": 63}
    size = _LARGE_TREES if is_large else _SMALL_TREES
    return HistGradientBoostingClassifier(early_stopping=False, **size, **shared | options)
