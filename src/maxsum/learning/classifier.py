"""The estimator."""

from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import pairwise as neighbours
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator

from maxsum.core.arrays import Floats, Ints, as_count
from maxsum.core.distances import Distance
from maxsum.core.errors import InputError
from maxsum.core.files import PathLike
from maxsum.core.graph import Graph
from maxsum.core.problem import Problem
from maxsum.core.result import Result
from maxsum.core.seeds import Seed
from maxsum.core.threads import count_threads
from maxsum.inference.ranking import best_labellings, max_marginals
from maxsum.learning.checkpoint import Checkpoint
from maxsum.learning.constraints import allowed_labels, constrain, read_forbidden
from maxsum.learning.fitted import FittedAttributes
from maxsum.learning.model import Model
from maxsum.learning.modelfile import read_model, write_model
from maxsum.learning.options import check_options, shaping_options
from maxsum.learning.parametrisation import Parametrisation
from maxsum.learning.prediction import Query
from maxsum.learning.probabilities import Probabilities, fit_temperature, marginals, marked
from maxsum.learning.progress import Validation
from maxsum.learning.samples import Samples, read_labels, read_samples
from maxsum.learning.shards.memory import make_store
from maxsum.learning.shards.reading import fingerprint
from maxsum.learning.structure.rules import Rules
from maxsum.learning.training import Job, learn
from maxsum.learning.vocabulary import Vocabulary


class MaxSumClassifier(FittedAttributes, BaseEstimator):  # type: ignore[misc]
    """Labels all the nodes of a graph at once, by maximising learned node and edge scores.

    `X` is a list of samples. Each is a `Sample`, its node features alone, a tuple
    `(features, edges[, edge_features])`, or a `JointFeatures`. `Y` is a list of label sequences,
    in which `None` means unlabelled.

    Args:
        graph: "chain", "complete" or a `Graph`, for the samples that bring no edges. With
            "unknown" the graph is learned, and a sample's own edges are added to it.
        learner: "margin" minimises α/2 ‖w‖² + the mean of a bound on the Hamming hinge loss,
            and suits noisy data. "ste" makes every example strictly trivial. Neither runs
            inference. "perceptron" asks `solve` for each example's best rival. "pseudolikelihood"
            predicts each label from the true labels of its neighbours.
        candidates: The edges among which graph="unknown" chooses. By default, all pairs.
        sparsity: Scales its penalty on each edge. At 1, an edge has to stand out from chance.
        unary: "linear" in the features, a "table" q(x, y) of discrete inputs, or a
            "table_per_node"; "auto" picks one of the first two. "window" and "window+spelling"
            make word-window features from raw tokens.
        transformer: A scikit-learn transformer to fit and apply to the node features.
        fit_intercept: Add a constant feature at every node. Tables of inputs need none.
        min_count: Ignore node features that occur at fewer training nodes than this.
        seen_pairs_only: Keep weights only for the feature-label pairs seen in training.
        pairwise: Learn "full" or "symmetric" tables, or only the weight of `Potts()` (also
            "potts"), `TruncatedLinear(limit=...)` or `TruncatedQuadratic(limit=...)`, whose
            distances follow the order of `classes`.
        table_per_edge: Learn a table for each edge of the graph that all samples share.
        symmetric_edge_features, antisymmetric_edge_features: The edge features, by column or
            name, that keep or change their sign when an edge is reversed.
        supermodular: Keep the tables supermodular in the order of `classes`, so that
            prediction is one minimum cut.
        forbidden: Pairs of labels that no edge may have, or "bio" or "bioes".
        classes: The labels, in order. By default, those of `Y`, sorted.
        class_weight: `{label: cost}` of a mistake at a node with that label, or "balanced".
        alpha: The penalty of "margin". `None` sets one for each feature from its size and the
            number of samples, so that rescaling a feature changes nothing.
        smoothing: The temperature at which "margin" softens each max, in units of one mistake.
        tol: "margin" stops once its objective per node has moved by less than this over the
            last third of its epochs.
        gap_tol: If set, "margin" stops instead at this relative duality gap.
        patience: With a validation set, stop after this many epochs without a better score.
        ste_solver: "lbfgs", or the textbook "perceptron".
        average: Whether "perceptron" returns the average of its iterates.
        max_epochs: The most passes over the examples. `None` suits the learner and the data.
        warm_start: Make `fit` start from the current weights.
        work_limit: As in `solve`, for each sample in prediction and in the oracle. `None` gives
            a search about 30 ms, or more on a large graph.
        n_jobs: Threads. They change the time, never the result.
        random_state: Seeds the order in which examples are visited.
        verbose: Show a progress bar if standard error is a terminal.

    Attributes:
        phi_: After "ste", each example's φ. It is not saved, nor kept from a fit with
            `memory` or `client`.
    """

    def __init__(
        self,
        graph: Graph | str = "chain",
        learner: str = "margin",
        *,
        candidates: Graph | None = None,
        sparsity: float = 1.0,
        unary: str = "auto",
        transformer: Any = None,
        fit_intercept: bool = True,
        min_count: int = 1,
        seen_pairs_only: bool = False,
        pairwise: str | Distance = "full",
        table_per_edge: bool = False,
        symmetric_edge_features: Iterable[Any] | None = None,
        antisymmetric_edge_features: Iterable[Any] | None = None,
        supermodular: bool = False,
        forbidden: Iterable[tuple[Any, Any]] | str | None = None,
        classes: Iterable[Any] | None = None,
        class_weight: Mapping[Any, float] | str | None = None,
        alpha: float | None = None,
        smoothing: float = 0.3,
        tol: float = 0.02,
        gap_tol: float | None = None,
        patience: int = 5,
        ste_solver: str = "lbfgs",
        average: bool = True,
        max_epochs: int | None = None,
        warm_start: bool = False,
        work_limit: float | None = None,
        n_jobs: int | None = 1,
        random_state: Seed = 0,
        verbose: bool = True,
    ) -> None:
        self.graph = graph
        self.learner = learner
        self.candidates = candidates
        self.sparsity = sparsity
        self.unary = unary
        self.transformer = transformer
        self.fit_intercept = fit_intercept
        self.min_count = min_count
        self.seen_pairs_only = seen_pairs_only
        self.pairwise = pairwise
        self.table_per_edge = table_per_edge
        self.symmetric_edge_features = symmetric_edge_features
        self.antisymmetric_edge_features = antisymmetric_edge_features
        self.supermodular = supermodular
        self.forbidden = forbidden
        self.classes = classes
        self.class_weight = class_weight
        self.alpha = alpha
        self.smoothing = smoothing
        self.tol = tol
        self.gap_tol = gap_tol
        self.patience = patience
        self.ste_solver = ste_solver
        self.average = average
        self.max_epochs = max_epochs
        self.warm_start = warm_start
        self.work_limit = work_limit
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self,
        X: Any,
        Y: Any,
        *,
        sample_weight: ArrayLike | None = None,
        validation: tuple[Any, Any] | None = None,
        memory: float | str | None = None,
        scratch: PathLike | None = None,
        client: Any = None,
        checkpoint: PathLike | None = None,
        resume: bool = False,
    ) -> Self:
        """Learn the weights. Ctrl-C stops early and keeps the model so far.

        `X` and `Y` may be any sequences, such as ones that load their items on demand.

        Args:
            validation: `(X, Y)`. The epoch that labels it best is kept, and `calibrate` is run.
            memory: A budget in bytes, or such as "2GB". Samples and φ then stay on disk.
            scratch: The folder for that. By default, the system's temporary one.
            client: A `dask.distributed.Client`, whose workers share the samples. `X` and `Y` may
                then be Dask collections, and `memory` is for each worker.
            checkpoint: A file to keep up to date with all the state of the fit.
            resume: Go on from `checkpoint`, if that exists.
        """
        options, store = self._options(), make_store(memory, scratch)
        if validation is not None and (
            not isinstance(validation, tuple | list) or len(validation) != 2
        ):
            raise InputError("validation must be a pair (X, Y)")
        if resume and checkpoint is None:
            raise InputError("resume needs the checkpoint file to resume from")
        job = Job(
            previous=vars(self).get("_model") if options["warm_start"] else None,
            validate=None if validation is None else partial(self._validation, *validation),
            store=store,
            client=client,
            checkpoint=None
            if checkpoint is None
            else Checkpoint(checkpoint, resume, options, store),
        )
        self._keep(*learn(X, Y, sample_weight, options, job))
        if validation is None or self.stop_reason_ == "interrupted":
            return self
        return self.calibrate(*validation)

    def partial_fit(
        self,
        X: Any,
        Y: Any,
        *,
        classes: Iterable[Any] | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """One epoch on these samples. They may bring new features, but no new labels.

        Give `classes` in the first call if its samples lack some.
        """
        options = self._options() | {"max_epochs": 1, "gap_tol": None}
        if options["learner"] in ("ste", "pseudolikelihood"):
            raise InputError(
                f'"{options["learner"]}" needs all its examples at once: use warm_start=True'
            )
        if classes is not None and not self.__sklearn_is_fitted__():
            options["classes"] = classes
        self._keep(*learn(X, Y, sample_weight, options, Job(vars(self).get("_model"), True)))
        self._model.notes["shape"] = shaping_options(self._options())
        if self.stop_reason_ == "interrupted":
            raise KeyboardInterrupt  # the caller's loop is what should stop
        return self

    def calibrate(self, X: Any, Y: Any) -> Self:
        """Fit the temperature of `predict_marginals` to samples that training has not seen."""
        query, truth, _ = self._labelled_query(
            X, Y, self._fitted.parametrisation, self._fitted.classes
        )
        _require_known(truth)
        temperature = fit_temperature(query.batch, self.weights_, truth, query.n_threads)
        self._model = replace(self._model, temperature=temperature)
        return self

    def predict(self, X: Any, *, client: Any = None) -> list[NDArray[Any]]:
        """The best labelling of each sample. Warns once if some are not proved optimal.

        With a Dask `client`, its workers share the samples, and `X` may be a Dask collection.
        """
        if client is not None:
            from maxsum.learning.shards.predicting import predict_on

            lean = copy(self)
            lean._keep(replace(self._fitted, momentum=None), None)
            return predict_on(client, X, lean._query, self.weights_, self.classes_)
        if (query := self._query(X)) is None:
            return []
        labels = self.classes_[query.labels(self.weights_)]
        query.warn_if_unproved()
        return [labels[first:last] for first, last in neighbours(query.batch.node_start.tolist())]

    def score(self, X: Any, Y: Any) -> float:
        """The share of labelled nodes that are labelled right."""
        query, truth, n = self._labelled_query(
            X, Y, self._fitted.parametrisation, self._fitted.classes
        )
        right = (query.labels(self.weights_) == truth).sum()
        query.warn_if_unproved()
        return float(right / n)

    def problems(self, X: Any) -> list[Problem]:
        """Each sample's scores. Label a of a problem is `classes_[a]`."""
        query = self._query(X)
        return query.each(self.weights_, lambda problem, _: problem) if query else []

    def predict_results(self, X: Any) -> list[Result]:
        """The `Result` of each of `problems(X)`, with its bound and status."""
        query = self._query(X)
        return query.each(self.weights_, lambda problem, solve: solve(problem)) if query else []

    def predict_top(self, X: Any, k: int) -> list[list[tuple[NDArray[Any], float]]]:
        """For each sample, up to `k` best labellings as (labels, score), best first."""
        as_count(k, "k", least=1)
        if (query := self._query(X)) is None:
            return []
        ranked = query.each(
            self.weights_, lambda problem, solve: best_labellings(problem, k, solve)
        )
        query.warn_if_unproved()
        classes = self.classes_
        return [[(classes[labels], score) for labels, score in found] for found in ranked]

    def predict_max_marginals(self, X: Any) -> list[Floats]:
        """For each sample, an (n, k) array: the best score with each label at each node."""
        if (query := self._query(X)) is None:
            return []
        scores = query.each(self.weights_, max_marginals)
        query.warn_if_unproved()
        return scores

    def predict_marginals(self, X: Any) -> list[Probabilities]:
        """For each sample, an (n, k) array of marginals of p(y) ∝ exp(f(y) / `temperature_`).

        They are exact on forests. Each array has an attribute `is_exact`.
        """
        if (query := self._query(X)) is None:
            return []
        query.require_labellings()
        rows, is_exact = marginals(query.batch, self.weights_, self.temperature_, query.n_threads)
        return list(map(marked, np.split(rows, query.batch.node_start[1:-1]), is_exact))

    def rules(self, X: Any, Y: Any) -> Rules:
        """What never happens in these examples, on the model's edges, though by chance it would."""
        form, classes = self._fitted.parametrisation, self._fitted.classes
        query, truth, _ = self._labelled_query(X, Y, form, classes)
        return Rules(form, classes.values, query.batch, truth, copy(self)._query)

    def save(self, path: PathLike) -> None:
        """Write the model to one file, atomically. `maxsum.load` reads it."""
        write_model(path, self._options(), self._fitted)

    def _options(self) -> dict[str, Any]:
        options = self.get_params(deep=False)
        check_options(options)
        return options

    def _keep(self, model: Model, phi: list[Floats] | None) -> None:
        self._model = model
        self.__dict__.pop("phi_", None)
        if phi is not None:
            self.phi_ = phi

    def _validation(self, X: Any, Y: Any, form: Parametrisation, classes: Vocabulary) -> Validation:
        query, truth, n = self._labelled_query(X, Y, form, classes)
        _require_known(truth)
        return Validation(
            lambda w: float((query.labels(w) == truth).sum() / n),
            self.patience,
            np.zeros(form.n_weights),
            fingerprint(query.batch, truth),
        )

    def _query(self, X: Any) -> Query | None:
        model, samples = self._fitted, read_samples(X, self._options()["graph"])
        return self._ask(samples, model.parametrisation, model.classes) if samples.graphs else None

    def _labelled_query(
        self, X: Any, Y: Any, parametrisation: Parametrisation, classes: Vocabulary
    ) -> tuple[Query, Ints, int]:
        """Also returns the true labels' numbers, and how many nodes are labelled."""
        samples = read_samples(X, self._options()["graph"])
        labels = read_labels(Y, samples)
        if not labels.distinct:
            raise InputError("there is nothing to score: no node has a label")
        n_labelled = len(labels.items) - (labels.items.count(None) if labels.has_none else 0)
        return self._ask(samples, parametrisation, classes), classes.encode(labels), n_labelled

    def _ask(
        self, samples: Samples, parametrisation: Parametrisation, classes: Vocabulary
    ) -> Query:
        batch, ruled_out = parametrisation.batch(samples), None
        rules = read_forbidden(self.forbidden, classes)
        if (allowed := allowed_labels(samples, classes, rules)) is not None:
            batch, ruled_out = constrain(batch, rules, allowed)
        graphs = parametrisation.graphs(samples)
        return Query(batch, graphs, self.work_limit, count_threads(self.n_jobs), ruled_out)


def _require_known(truth: Ints) -> None:
    if (truth < 0).all():
        raise InputError("no label of the held-out samples is among the classes")


def load(path: PathLike) -> MaxSumClassifier:
    """Read a model that `MaxSumClassifier.save` wrote."""
    options, model = read_model(path, MaxSumClassifier().get_params(deep=False))
    classifier = MaxSumClassifier(**options)
    classifier._model = model
    return classifier
