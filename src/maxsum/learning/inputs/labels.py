"""What scikit-learn's habits mean for labels: the name `y`, and -1 for "unlabelled"."""

from collections.abc import Collection
from numbers import Real
from typing import Any

from maxsum.core.errors import InputError


def either_name(Y: Any, y: Any) -> Any:
    if Y is not None and y is not None:
        raise InputError("Y and y are two names for the labels: give only one")
    if Y is None and y is None:
        raise InputError("the labels are missing: Y must be a list with an item for each sample")
    return y if Y is None else Y


def minus_one_looks_unlabelled(labels: Collection[Any]) -> bool:
    """Whether the others count from 0. Not so with {-1, 1}, which is a usual pair of classes."""
    others = {label for label in labels if label != -1}
    are_counts = all(isinstance(x, Real) and float(x) >= 0 and x % 1 == 0 for x in others)
    return len(others) < len(labels) and 0 in others and are_counts
