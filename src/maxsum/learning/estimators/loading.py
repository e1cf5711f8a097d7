"""From a model file to the estimator that saved it."""

from collections.abc import Collection
from typing import Any, Self

from maxsum.core.errors import InputError
from maxsum.core.system.files import PathLike, as_path
from maxsum.formats.archive import blaming
from maxsum.learning.estimators.parameters import DEFAULTS
from maxsum.learning.estimators.predictor import Predictor
from maxsum.learning.parametrisation.multilabel import MultiLabel
from maxsum.learning.persistence.model_file import FORMAT, read_model


class StoredPredictor(Predictor):
    """A `MaxSumClassifier` that cannot be fitted, and so does without scikit-learn."""

    def get_params(self, deep: bool) -> dict[str, Any]:
        return {name: getattr(self, name) for name in DEFAULTS}

    def set_params(self, **given: Any) -> Self:
        vars(self).update(given)
        return self


def load(path: PathLike, *, trusted: Collection[str] = ()) -> Any:
    """Read the estimator that `save` wrote to `path`. It runs no code from the file.

    Args:
        path: The model file.
        trusted: The full names of the types in a `node_model` or a `transformer` that may be
            imported, beyond the usual ones of scikit-learn and LightGBM. The error lists them.
    """
    from maxsum.learning.estimators.classifier import MaxSumClassifier

    return load_into(MaxSumClassifier(), path, trusted)


def load_into(estimator: Any, path: PathLike, trusted: Collection[str] = ()) -> Any:
    """A multi-label model, or one of a table, gets an estimator of its own kind instead."""
    given, model = read_model(path := as_path(path, "path"), trusted)
    if isinstance(model.parametrisation, MultiLabel):
        from maxsum.learning.estimators.multilabel import MultiLabelClassifier

        estimator = MultiLabelClassifier()
    elif "table" in model.notes:
        from maxsum.learning.estimators.sequence import SequenceClassifier

        estimator = SequenceClassifier()
    elif "candidates" in model.notes:
        from maxsum.learning.estimators.candidate import CandidateClassifier

        estimator = CandidateClassifier()
    with blaming(path, FORMAT):
        # Options that the file predates keep their defaults.
        for name in sorted(given.keys() - estimator.get_params(deep=False).keys()):
            raise InputError(f"it has the option {name!r}, which this maxsum lacks: upgrade maxsum")
        if not model.notes["shape"].keys() <= estimator.set_params(**given)._options().shape.keys():
            raise InputError("it was shaped by an option that this maxsum lacks: upgrade maxsum")
        estimator._keep(model)
    return estimator
