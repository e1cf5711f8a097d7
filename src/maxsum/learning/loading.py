"""From a model file to the estimator that saved it."""

from typing import Any

from maxsum.core.errors import InputError
from maxsum.core.system.files import PathLike, as_path
from maxsum.formats.archive import blaming
from maxsum.learning.classifier import MaxSumClassifier
from maxsum.learning.multilabel import MultiLabelClassifier
from maxsum.learning.parametrisation.multilabel import MultiLabel
from maxsum.learning.persistence.model_file import FORMAT, read_model


def load(path: PathLike) -> Any:
    """Read the `MaxSumClassifier` or `MultiLabelClassifier` that `save` wrote to `path`.

    It runs no code from the file.
    """
    given, model = read_model(path := as_path(path, "path"))
    is_multilabel = isinstance(model.parametrisation, MultiLabel)
    estimator = MultiLabelClassifier() if is_multilabel else MaxSumClassifier()
    with blaming(path, FORMAT):
        # Options that the file predates keep their defaults.
        for name in sorted(given.keys() - estimator.get_params(deep=False).keys()):
            raise InputError(f"it has the option {name!r}, which this maxsum lacks: upgrade maxsum")
        if not model.notes["shape"].keys() <= estimator.set_params(**given)._options().shape.keys():
            raise InputError("it was shaped by an option that this maxsum lacks: upgrade maxsum")
    estimator._keep(model)
    return estimator
