"""The estimator."""

import warnings
from collections.abc import Iterable
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from maxsum.core.arrays import Floats, Ints, first_true
from maxsum.core.errors import InputError, NoLabellingError, UnprovedWarning
from maxsum.core.files import PathLike
from maxsum.core.graph import Graph
from maxsum.core.problem import Problem
from maxsum.core.result import Result
from maxsum.core.seeds import Seed, make_rng
from maxsum.learning.batch import Batch, problem_of
from maxsum.learning.examples import Examples, new_examples, split_phi
from maxsum.learning.forests import is_forest, label_forests
from maxsum.learning.joint import JointFeatures
from maxsum.learning.learner import Ending, Learner, Record
from maxsum.learning.margin import Margin
from maxsum.learning.model import Model
from maxsum.learning.modelfile import read_model, write_model
from maxsum.learning.options import check_options
from maxsum.learning.oracle import solve_sample
from maxsum.learning.parametrisation import (
    DiscreteInputs,
    NodeFeatures,
    SharedTable,
    choose_parametrisation,
)
from maxsum.learning.perceptron import Perceptron
from maxsum.learning.progress import train
from maxsum.learning.samples import read_labels, read_samples
from maxsum.learning.ste import SteLbfgs, StePerceptron
from maxsum.learning.vocabulary import UNKNOWN, Sequences, Vocabulary


class MaxSumClassifier(BaseEstimator):  # type: ignore[misc]
    """Labels all the nodes of a graph at once, by maximising learned node and edge scores.

    `X` is a list of samples. Each is a `Sample`, its node features alone, a pair
    `(features, edges)`, or a `JointFeatures`. `Y` is a list of label sequences.

    Args:
        graph: "chain", "complete" or a `Graph`, for the samples that bring no edges.
        learner: "margin" minimises α/2 ‖w‖² + the mean of a bound on the Hamming hinge loss,
            and suits noisy data. "ste" makes every example strictly trivial. Neither runs
            inference. "perceptron" asks `solve` for each example's best rival.
        unary: "linear" in a feature vector, a "table" q(x, y) of discrete inputs, or a
            "table_per_node". "auto" takes "linear" for matrices and "table" for sequences.
        pairwise: The one table that all edges share is "full" or "symmetric".
        fit_intercept: Add a constant feature to "linear" node scores.
        classes: The labels, in order. By default, those of `Y`, sorted.
        alpha: The penalty of "margin". `None` sets one for each feature from its size and the
            number of samples, so that rescaling a feature changes nothing.
        smoothing: The temperature at which "margin" softens each max, in units of one mistake.
        tol: "margin" stops once its objective per node has moved by less than this over the last
            third of its epochs.
        ste_solver: "lbfgs", or the textbook "perceptron".
        average: Whether "perceptron" returns the average of its iterates.
        supermodular: Whether "perceptron" keeps the table supermodular in the order of
            `classes`, so that its oracle, and prediction, are one minimum cut.
        max_epochs: The most passes over the examples. `None` suits the learner and the data.
        work_limit: As in `solve`, for each sample in prediction and in the oracle. `None` gives
            a search about 30 ms, or more on a large graph.
        random_state: Seeds the order in which examples are visited.
        verbose: Show a progress bar if standard error is a terminal.

    Attributes:
        phi_: After "ste", each example's φ. It is not saved.
    """

    def __init__(
        self,
        graph: Graph | str = "chain",
        learner: str = "margin",
        *,
        unary: str = "auto",
        pairwise: str = "full",
        fit_intercept: bool = True,
        classes: Iterable[Any] | None = None,
        alpha: float | None = None,
        smoothing: float = 0.3,
        tol: float = 0.02,
        ste_solver: str = "lbfgs",
        average: bool = True,
        supermodular: bool = False,
        max_epochs: int | None = None,
        work_limit: float | None = None,
        random_state: Seed = 0,
        verbose: bool = True,
    ) -> None:
        self.graph = graph
        self.learner = learner
        self.unary = unary
        self.pairwise = pairwise
        self.fit_intercept = fit_intercept
        self.classes = classes
        self.alpha = alpha
        self.smoothing = smoothing
        self.tol = tol
        self.ste_solver = ste_solver
        self.average = average
        self.supermodular = supermodular
        self.max_epochs = max_epochs
        self.work_limit = work_limit
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, Y: Any) -> Self:
        """Learn the weights. Ctrl-C stops early and keeps the model so far."""
        check_options(self.get_params(deep=False))
        features, graphs = read_samples(X, self.graph)
        labels = read_labels(Y, graphs)
        if not labels.items:
            raise InputError("there is nothing to learn from: no sample has a node")
        classes = self._choose_classes(features[0], labels)
        numbers = classes.encode(labels)
        if (position := first_true(numbers == UNKNOWN)) is not None:
            raise InputError(
                f"{labels.place(position)}: the label {labels.items[position]!r} "
                f"is not among the classes {classes.values!r:.200}"
            )
        parametrisation = choose_parametrisation(
            features, len(classes), self.unary, self.pairwise, bool(self.fit_intercept)
        )
        batch = parametrisation.batch(features, graphs)
        learner = self._make_learner(new_examples(batch, numbers), graphs)
        ending, history = train(learner, self.max_epochs or learner.default_epochs, self.verbose)
        self._model = Model(classes, parametrisation, learner.weights(), ending, history)
        self.__dict__.pop("phi_", None)
        if (phi := learner.phi()) is not None:
            self.phi_ = split_phi(batch, graphs, phi)
        if ending != "converged":
            advice = "The model so far is kept." if ending == "interrupted" else learner.advice
            message = f'"{self.learner}" did not converge ({ending} after {len(history)} epochs).'
            warnings.warn(f"{message} {advice}", ConvergenceWarning, stacklevel=2)
        return self

    def predict(self, X: Any) -> list[NDArray[Any]]:
        """The best labelling of each sample. Warns once if some are not proved optimal."""
        features, graphs = read_samples(X, self.graph)
        classes = self.classes_
        if not graphs:
            return []
        batch, numbers = self._label(features, graphs)
        labels = classes[numbers]
        return [labels[first:last] for first, last in pairwise(batch.node_start.tolist())]

    def score(self, X: Any, Y: Any) -> float:
        """The share of nodes that are labelled right."""
        features, graphs = read_samples(X, self.graph)
        truth = self._fitted.classes.encode(read_labels(Y, graphs))
        if not len(truth):
            raise InputError("there is nothing to score: no sample has a node")
        return float(np.mean(self._label(features, graphs)[1] == truth))

    def problems(self, X: Any) -> list[Problem]:
        """Each sample's scores. Label a of a problem is `classes_[a]`."""
        features, graphs = read_samples(X, self.graph)
        model = self._fitted
        if not graphs:
            return []
        batch = model.parametrisation.batch(features, graphs)
        return [problem_of(batch, i, graph, model.weights) for i, graph in enumerate(graphs)]

    def predict_results(self, X: Any) -> list[Result]:
        """The `Result` of each of `problems(X)`, with its bound and status."""
        return [solve_sample(problem, self.work_limit) for problem in self.problems(X)]

    def save(self, path: PathLike) -> None:
        """Write the model to one file, atomically. `maxsum.load` reads it."""
        write_model(path, self.get_params(deep=False), self._fitted)

    @property
    def classes_(self) -> NDArray[Any]:
        """The labels, in the order of every table's axes."""
        return self._fitted.classes.as_array()

    @property
    def weights_(self) -> Floats:
        """w, as one vector."""
        return self._fitted.weights

    @property
    def unary_weights_(self) -> Floats:
        """(features, labels), (inputs, labels) or (nodes, inputs, labels)."""
        unary, weights = self._unary_part()
        return weights[: unary.n_features] if isinstance(unary, NodeFeatures) else weights

    @property
    def intercept_(self) -> Floats:
        """A constant score for each label."""
        unary, weights = self._unary_part()
        has_one = isinstance(unary, NodeFeatures) and unary.intercept
        return weights[-1] if has_one else np.zeros(weights.shape[-1])

    @property
    def pairwise_weights_(self) -> Floats:
        """The table g, with a row for each label of an edge's first node."""
        k = self._unary_part()[1].shape[-1]
        return self.weights_[-k * k :].reshape(k, k)

    @property
    def inputs_(self) -> NDArray[Any]:
        """The discrete inputs seen in training, in the order of `unary_weights_`."""
        unary, _ = self._unary_part()
        if not isinstance(unary, DiscreteInputs):
            raise AttributeError("only a model of discrete inputs has inputs_")
        return unary.inputs.as_array()

    @property
    def stop_reason_(self) -> Ending:
        """ "converged", "stalled", "max_epochs" or "interrupted"."""
        return self._fitted.ending

    @property
    def converged_(self) -> bool:
        """For "ste" and "perceptron", this means that the weights were checked to separate."""
        return self._fitted.ending == "converged"

    @property
    def history_(self) -> list[Record]:
        """A dict for each epoch, with its number, the seconds so far and the learner's figures."""
        return self._fitted.history

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    @property
    def _fitted(self) -> Model:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError("this MaxSumClassifier is not fitted yet: call fit first")
        return self._model

    def _unary_part(self) -> tuple[NodeFeatures | DiscreteInputs, Floats]:
        form = self._fitted.parametrisation
        if not isinstance(form, SharedTable):
            raise AttributeError("a model of JointFeatures has only weights_")
        return form.unary, self.weights_[: -(form.k**2)].reshape(*form.unary.shape, form.k)

    def _choose_classes(self, first: Any, labels: Sequences) -> Vocabulary:
        if self.classes is not None:
            return Vocabulary(self.classes, "label")
        if isinstance(first, JointFeatures):
            return Vocabulary(range(first._n_labels), "label")
        return Vocabulary.gather(labels)

    def _make_learner(self, examples: Examples, graphs: list[Graph]) -> Learner:
        rng = make_rng(self.random_state)
        if self.learner == "margin":
            return Margin(
                examples, rng, alpha=self.alpha, smoothing=float(self.smoothing), tol=self.tol
            )
        if self.learner == "ste":
            return SteLbfgs(examples) if self.ste_solver == "lbfgs" else StePerceptron(examples)
        return Perceptron(
            examples,
            graphs,
            rng,
            average=self.average,
            supermodular=self.supermodular,
            work_limit=self.work_limit,
        )

    def _label(self, features: list[Any], graphs: list[Graph]) -> tuple[Batch, Ints]:
        weights = self._fitted.weights
        batch = self._fitted.parametrisation.batch(features, graphs)
        numbers, unproved = label_forests(batch, weights), []
        for i in np.flatnonzero(~is_forest(batch)).tolist():
            result = solve_sample(problem_of(batch, i, graphs[i], weights), self.work_limit)
            if result.labels is None:
                raise NoLabellingError(f"sample {i}: no labelling was found ({result.stop_reason})")
            numbers[batch.node_start[i] : batch.node_start[i + 1]] = result.labels
            if result.status != "optimal":
                unproved.append(i)
        if unproved:
            warnings.warn(
                f"{len(unproved)} of {len(graphs)} predictions are not proved optimal, the first "
                f"for sample {unproved[0]}. predict_results gives their bounds, and a higher "
                "work_limit may close them.",
                UnprovedWarning,
                stacklevel=3,
            )
        return batch, numbers


def load(path: PathLike) -> MaxSumClassifier:
    """Read a model that `MaxSumClassifier.save` wrote."""
    options, model = read_model(path, MaxSumClassifier().get_params(deep=False))
    classifier = MaxSumClassifier(**options)
    classifier._model = model
    return classifier
