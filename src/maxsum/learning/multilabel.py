"""Multi-label classification: a node for each column of Y."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from maxsum.core.arrays import Floats, starts_of
from maxsum.core.distances import Distance
from maxsum.core.errors import InputError
from maxsum.core.graph import Graph
from maxsum.core.result import Result
from maxsum.core.seeds import Seed
from maxsum.core.threads import count_threads
from maxsum.learning.batch.batch import Batch, SparseRows, new_batch
from maxsum.learning.batch.examples import new_examples
from maxsum.learning.batch.pairs import new_pairs
from maxsum.learning.batch.shard_group import ShardGroup
from maxsum.learning.classifier import MaxSumClassifier
from maxsum.learning.decoding.query import Query
from maxsum.learning.features.keys import INTERCEPT, ONES, KeyIndex, assemble
from maxsum.learning.features.matrices import Columns
from maxsum.learning.inputs.samples import NAMED_GRAPHS
from maxsum.learning.learners.loop import train
from maxsum.learning.optim.adagrad import new_adagrad
from maxsum.learning.optim.preconditioning import precondition
from maxsum.learning.options import SOFT_LEARNERS
from maxsum.learning.parametrisation.tables import TableModel
from maxsum.learning.training import make_learner, warn_unless_converged


class MultiLabelClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Predicts all the columns of `Y` together, from a plain matrix `X`.

    Each column has its own linear scores, and each edge of `graph` its own table. `Y` is usually
    a matrix of 0 and 1, but columns may have any classes. The options are those of
    `MaxSumClassifier`.

    Attributes:
        classes_: For a 0/1 matrix, the numbers of its columns; for a vector, its classes; and
            otherwise a list with those of each column.
        weights_: w, as one vector.
        history_: A dict for each epoch.
        stop_reason_: As in `MaxSumClassifier`.
        converged_: Whether that is "converged".
    """

    def __init__(
        self,
        graph: Graph | str = "complete",
        learner: str = "margin",
        *,
        pairwise: str | Distance = "full",
        alpha: float | None = None,
        smoothing: float = 0.3,
        tol: float = 0.02,
        max_epochs: int | None = None,
        work_limit: float | None = None,
        n_jobs: int | None = 1,
        random_state: Seed = 0,
        verbose: bool = True,
    ) -> None:
        self.graph = graph
        self.learner = learner
        self.pairwise = pairwise
        self.alpha = alpha
        self.smoothing = smoothing
        self.tol = tol
        self.max_epochs = max_epochs
        self.work_limit = work_limit
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any) -> Self:
        options = MaxSumClassifier(**self.get_params(deep=False))._options()
        if self.graph == "unknown":
            raise InputError('only MaxSumClassifier learns its graph: use "complete" or a Graph')
        X, y = validate_data(self, X, y, accept_sparse="csr", multi_output=True)
        y = y.toarray() if sparse.issparse(y) else y
        check_classification_targets(y)
        self._is_vector, columns = y.ndim == 1, y.reshape(len(y), -1).T
        is_indicator = len(columns) > 1 and y.dtype.kind in "biuf" and np.isin(y, (0, 1)).all()
        self._classes = [
            np.unique(np.array([0, 1], y.dtype) if is_indicator else c) for c in columns
        ]
        listed = self._classes[0] if len(columns) == 1 else self._classes
        self.classes_ = np.arange(len(columns)) if is_indicator else listed
        self._graph = (
            self.graph if isinstance(self.graph, Graph) else NAMED_GRAPHS[self.graph](len(columns))
        )
        if self._graph.n_nodes != len(columns):
            raise InputError(
                f"y has {len(columns)} columns, but the graph has {self._graph.n_nodes} nodes"
            )

        self._index = KeyIndex()
        batch = self._batch(X, grow=True)
        labels = np.column_stack(list(map(np.searchsorted, self._classes, columns))).reshape(-1)
        start = new_adagrad(np.zeros(batch.group_start[-1]), len(batch.tie))
        shards = ShardGroup([new_examples(batch, labels)])
        preconditioner = (
            precondition(shards, self.alpha, len(y)) if self.learner in SOFT_LEARNERS else None
        )
        learner = make_learner(shards, options, start, preconditioner)
        self.weights_, ending, self.history_ = train(
            learner, self.max_epochs or learner.default_epochs, self.verbose
        )
        self.stop_reason_, self.converged_ = ending, ending == "converged"
        warn_unless_converged(self.learner, learner, ending, len(self.history_))
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """The best labelling of each row, in the form of the training `y`."""
        query = self._query(X)
        numbers = query.labels(self.weights_).reshape(len(query.graphs), -1)
        query.warn_if_unproved()
        y = np.column_stack(
            [classes[column] for classes, column in zip(self._classes, numbers.T, strict=True)]
        )
        return y[:, 0] if self._is_vector else y

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows in which every column is right."""
        predicted = self.predict(X)
        truth = np.reshape(y.toarray() if sparse.issparse(y) else np.asarray(y), predicted.shape)
        is_right = (predicted == truth).reshape(len(predicted), -1).all(axis=1)
        return float(np.average(is_right, weights=sample_weight))

    def predict_results(self, X: Any) -> list[Result]:
        """Each row's `Result`, with its bound and status."""
        return self._query(X).each(self.weights_, lambda problem, solve: solve(problem))

    @property
    def unary_weights_(self) -> Floats:
        """(features, columns, classes)"""
        keys, weights = self._index.keys, self._groups()[0]
        by_feature = np.zeros((self.n_features_in_, *weights.shape[1:]))
        by_feature[keys[keys != INTERCEPT]] = weights[keys != INTERCEPT]
        return by_feature

    @property
    def intercept_(self) -> Floats:
        """(columns, classes)"""
        return self._groups()[0][self._index.keys == INTERCEPT].sum(axis=0)

    @property
    def pairwise_weights_(self) -> Floats:
        """A table for each edge of the graph, or the weight of its distance penalty."""
        at_nodes, at_edges = self._groups()
        k = at_nodes.shape[2]
        is_table = TableModel(self.pairwise, supermodular=False).distance is None
        return at_edges.reshape(-1, k, k) if is_table else at_edges

    def _groups(self) -> tuple[Floats, Floats]:
        shape = len(self._index), self._graph.n_nodes, max(map(len, self._classes))
        at_nodes, at_edges = np.split(self.weights_, [np.prod(shape)])
        return at_nodes.reshape(shape), at_edges

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.target_tags.multi_output = True
        tags.classifier_tags.multi_label = True
        return tags

    def _query(self, X: Any) -> Query:
        check_is_fitted(self)
        X = validate_data(self, X, accept_sparse="csr", reset=False)
        graphs = [self._graph] * X.shape[0]
        return Query(
            self._batch(X, grow=False), graphs, self.work_limit, count_threads(self.n_jobs)
        )

    def _batch(self, X: Any, grow: bool) -> Batch:
        """One row of X gives the scores of all nodes, so a group has n × k weights."""
        n, m, samples = self._graph.n_nodes, self._graph.n_edges, np.arange(X.shape[0] + 1)
        counts = np.array(list(map(len, self._classes)))
        k = int(counts.max())
        rows = assemble(
            Columns(X.shape[1]).chunks([X], grow), self._index, samples, "row", grow, True
        )
        d, edges = len(self._index), np.arange(m, dtype=np.int32)
        tables = TableModel(self.pairwise, supermodular=False, graph=self._graph)
        batch = new_batch(
            k,
            new_pairs(k, tables.distance),
            starts_of([n * k] * d + [tables.width(k)] * m),
            np.concatenate([np.zeros(d, np.int8), tables.ties]),
            SparseRows(*rows, n * k),
            samples,
            SparseRows(np.arange(m + 1), d + edges, ONES, tables.width(k)),
            np.tile([0, m], (X.shape[0], 1)),
            np.tile(edges, X.shape[0]),
            [self._graph] * X.shape[0],
        )
        exists = np.arange(k) < counts[:, None]
        if exists.all():
            return batch
        return batch._replace(allowed=np.tile(exists.reshape(-1), X.shape[0]))
