"""Tagging one sentence at a time, which would otherwise be mostly the work of making a `Batch`.

Under one model, the batches of two sentences of the same length differ only in their features. So
the first sentence of each length takes the usual way, and its batch is kept for the others.
"""

from operator import is_
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from maxsum.learning.batch.batch import Batch, Scores, SparseRows, new_scores
from maxsum.learning.decoding.forests import ForestSolver, label_samples, new_forest_solver
from maxsum.learning.decoding.query import Query
from maxsum.learning.features.keys import assemble
from maxsum.learning.features.names import Named
from maxsum.learning.features.window import Window
from maxsum.learning.model import Model
from maxsum.learning.parametrisation.linear import Factored

_LONGEST = 200
_FIRST = np.zeros(1, np.int64)


class _Prepared(NamedTuple):
    batch: Batch
    scores: Scores
    solver: ForestSolver


def is_one_sentence(X: Any) -> bool:
    if type(X) is not list or len(X) != 1 or type(X[0]) is not list:
        return False
    return 0 < len(X[0]) <= _LONGEST and type(X[0][0]) in (dict, list, tuple, str)


class SentenceMemo:
    """The batches of one estimator, for as long as its attributes stay the same objects."""

    def __init__(self, attributes: dict[str, Any]) -> None:
        self._attributes = tuple(attributes.values())
        self._model: Model = attributes["_model"]
        self._classes, form = self._model.classes.as_array(), self._model.parametrisation
        self._by_length: dict[int, _Prepared] = {}
        self._first: Batch | None = None
        self._applies = (
            isinstance(form, Factored)
            and isinstance(form.encoder, Named | Window)
            and attributes["graph"] == "chain"
            and isinstance(attributes["forbidden"], str | None)  # a list could change unseen
        )

    def is_current(self, attributes: dict[str, Any]) -> bool:
        is_as_many = len(attributes) == len(self._attributes)
        return is_as_many and all(map(is_, attributes.values(), self._attributes))

    def keep(self, query: Query) -> None:
        """Call with the query of a sentence that has been labelled."""
        if self._applies:
            # The arrays that grow with the model are the same for every length.
            first = self._first = self._first or query.batch
            batch = query.batch._replace(
                group_start=first.group_start, tie=first.tie, unary_rows=first.unary_rows
            )
            room = new_scores(batch), new_forest_solver(batch)
            self._by_length[int(batch.node_start[-1])] = _Prepared(batch, *room)

    def labels(self, X: list[Any]) -> NDArray[Any] | None:
        """Of the one sentence in `X`, or `None` if no batch of its length is kept."""
        # While it is out, no other thread can write to its buffers.
        if (prepared := self._by_length.pop(n := len(X[0]), None)) is None:
            return None
        form: Any = self._model.parametrisation
        kept, labels = prepared.batch, np.empty(n, np.int64)
        chunks = form.encoder.chunks(X, False)
        rows = assemble(chunks, form.index, kept.node_start, "node", False, form.intercept)
        batch = kept._replace(unary_rows=SparseRows._make((*rows, *kept.unary_rows[3:])))
        label_samples(batch, _FIRST, self._model.weights, prepared.scores, prepared.solver, labels)
        self._by_length[n] = prepared
        return self._classes[labels]
