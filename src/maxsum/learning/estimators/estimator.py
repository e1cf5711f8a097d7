"""The pipeline that every estimator shares: fitting, asking the fitted model, and saving it.

An estimator adapts its own form of input to it through `_training_set`, `_samples` and `_truth`,
and gives the answers back in that form.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from maxsum.core.arrays import Flags, Floats, Ints
from maxsum.core.distances import Distance
from maxsum.core.errors import InputError
from maxsum.core.problem import Problem, packed, with_factors
from maxsum.core.system.files import PathLike, as_path
from maxsum.core.system.metering import LimitReached
from maxsum.core.system.threads import count_threads
from maxsum.learning.batch.constraints import scaled
from maxsum.learning.decoding.events import Events
from maxsum.learning.decoding.query import Query
from maxsum.learning.decoding.questions import log_probabilities
from maxsum.learning.estimators.parameters import DEFAULTS
from maxsum.learning.features.vocabulary import Vocabulary
from maxsum.learning.inputs.factors import count_learned, read_constraints
from maxsum.learning.inputs.label_space import LabelSpace
from maxsum.learning.inputs.samples import Samples
from maxsum.learning.learners.base import Ending, Record
from maxsum.learning.learners.deadline import NO_DEADLINE, Deadline, deadline_in
from maxsum.learning.learners.loop import Validation
from maxsum.learning.model import Model
from maxsum.learning.options import Options, parse_options, penalised
from maxsum.learning.parametrisation.known_labels import KnownLabels, with_known_labels
from maxsum.learning.parametrisation.linear import Factored, Parametrisation
from maxsum.learning.parametrisation.multilabel import label_names
from maxsum.learning.persistence.checkpoint import Checkpoint
from maxsum.learning.persistence.model_file import write_model
from maxsum.learning.persistence.pickling import pickled_model, unpickled_model
from maxsum.learning.shards.memory import make_store
from maxsum.learning.shards.reading import fingerprint
from maxsum.learning.training import Job, learn
from maxsum.learning.tuning.floods import with_safe_edges
from maxsum.learning.tuning.temperatures import (
    HeldOut,
    fit_temperatures,
)

# With `validation`, the rest of `time_limit` is for calibrating on it.
_SHARE_BEFORE_CALIBRATING = 0.85


class TrainingSet(NamedTuple):
    """The arguments of `fit` as samples and their label sequences, with the options for those."""

    X: Any
    y: Any
    sample_weight: ArrayLike | None
    options: Options
    notes: dict[str, Any] | None = None  # for the model to keep
    learn: Callable[[Job], Model] | None = None  # if the adapter calls `training.learn` itself
    finish: Callable[[Model], None] | None = None  # changes the calibrated model in place


class Estimator(ABC):
    """It stands apart from scikit-learn, which takes longer to import than a file takes to tag."""

    _model: Model
    _exact_work = Query.exact_work
    if TYPE_CHECKING:
        learner: str
        constraints: Any
        smoothing: float | None
        work_limit: float | None
        n_jobs: int | None

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        sample_weight: ArrayLike | None = None,
        validation: tuple[Any, Any] | None = None,
        memory: float | str | None = None,
        scratch: PathLike | None = None,
        client: Any = None,
        checkpoint: PathLike | None = None,
        resume: bool = False,
    ) -> Self:
        """Learn the weights. Once epochs have begun, Ctrl-C stops early and keeps the model so far.

        Args:
            X: The samples, in the form that the class describes.
            y: Their labels.
            sample_weight: A factor on each sample's loss. "ste" has no use for it.
            validation: `(X, y)`. The epoch that gets most of its labels right is kept, and
                `calibrate` is run.
            memory: A budget in bytes, or such as "2GB". Encoded samples and φ then stay on disk.
            scratch: The folder for that. By default, the system's temporary one.
            client: A `dask.distributed.Client`, whose workers share the samples. `memory` is then
                for each worker.
            checkpoint: A file to keep up to date with all the state of the fit.
            resume: Go on from `checkpoint`, if that exists.
        """
        # Reading X may set attributes, and a fit that fails must leave the old model as it was.
        options, draft = self._options(), copy(self)
        deadline = deadline_in(options.time_limit)
        job = draft._job(options, validation, memory, scratch, client, checkpoint, resume)
        data = draft._training_set(TrainingSet(X, y, sample_weight, options))
        share = 1.0 if validation is None else _SHARE_BEFORE_CALIBRATING
        job = job._replace(deadline=deadline.share(share))
        model, phi = (data.learn(job), None) if data.learn else learn(*data[:4], job)
        self._keep(replace(model, notes=model.notes | (data.notes or {})), phi)
        if validation is not None and model.ending != "interrupted":
            try:
                self._calibrate(*validation, deadline)
            except LimitReached:
                self._model.notes["skipped"]["calibration"] = "time_limit"
        if data.finish:
            data.finish(self._model)
        return self

    def save(self, path: PathLike) -> None:
        """Write the model to the file `path`, atomically. `maxsum.load` reads it."""
        self._options()
        write_model(as_path(path, "path"), self._parameters(), self._fitted)

    def calibrate(self, X: Any, Y: Any) -> Self:
        """Fit the temperatures anew, to samples `X`, labelled `Y`, that training has not seen.

        `fit` has calibrated the model already, so this is for samples unlike those it had.
        """
        self._calibrate(X, Y, NO_DEADLINE)
        return self

    def _calibrate(self, X: Any, Y: Any, deadline: Deadline) -> None:
        model, form = self._fitted, self._fitted.parametrisation
        query, truth, _ = self._labelled_query(X, Y, form, model.classes)
        require_known(truth)
        held = HeldOut(query, model.weights, form.n_unary_weights, truth)
        self._model = model.at(fit_temperatures([held], deadline=deadline))

    def calibrated_problems(self, X: Any) -> list[Problem]:
        """For each sample in `X`, the problem whose exp(f) / Z gives the model's probabilities.

        Its scores are the model's, divided by their temperatures. So `maxsum.marginals` and
        `maxsum.sample_labellings` describe the same distribution as the estimator does.
        """
        if (query := self._query(X)) is None:
            return []
        scale = 1 / self.temperature_

        def with_scaled_factors(problem: Problem, _: Any) -> Problem:
            factors = packed(problem).factors
            return with_factors(problem, tuple(scaled(factor, scale) for factor in factors))

        return query.each(scale * self._fitted.tempered_weights, with_scaled_factors)

    def _log_likelihood(self, query: Query, allowed: Flags) -> Floats:
        """`allowed` has a row for each node, and a column for each class."""
        samples = np.arange(len(query.graphs))
        events = Events(samples, 0 * samples, query.batch.node_start.astype(np.int64), allowed)
        logs = log_probabilities(query, self._fitted.tempered_weights, self.temperature_, events)
        query.warn_if_estimated(stacklevel=4)
        return logs

    @property
    def temperature_(self) -> float:
        """The probabilities divide the scores by this. `fit` finds it on held-out labels."""
        return self._fitted.temperature

    @property
    def edge_temperature_(self) -> float:
        """What they divide the edges' scores by. It is `temperature_`, unless the held-out labels
        clearly needed another."""
        return self._fitted.temperatures.edges

    @property
    def weights_(self) -> Floats:
        """All the learned weights w, as one vector."""
        return self._fitted.weights

    @property
    def stop_reason_(self) -> Ending:
        """Why the fit ended.

        One of "converged", "early_stopping", "stalled", "max_epochs", "time_limit" and
        "interrupted". `skipped_` says if the time limit cut a stage before the epochs short.
        """
        return self._fitted.ending

    @property
    def converged_(self) -> bool:
        """Whether the fit converged.

        For "ste" and "perceptron", this means that the weights were checked to separate.
        """
        return self._fitted.ending == "converged"

    @property
    def history_(self) -> list[Record]:
        """A dict for each epoch, with its number, the seconds so far and the learner's figures."""
        return self._fitted.history

    @property
    def pairwise_(self) -> str | Distance:
        """The form of the tables that was learned: `pairwise`, or what "auto" chose."""
        form = self._fitted.parametrisation
        layout = form.tables.pairwise if isinstance(form, Factored) else "full"
        return self._chosen("pairwise") if layout == "full" else layout

    @property
    def unary_penalty_(self) -> float:
        """`unary_penalty`, or what was chosen for it."""
        return self._chosen("unary_penalty")

    @property
    def pairwise_penalty_(self) -> float:
        """`pairwise_penalty`, or what was chosen for it."""
        return self._chosen("pairwise_penalty")

    @property
    def smoothing_(self) -> float | None:
        """`smoothing`, or what the default came to. Only "margin" has one."""
        return self._fitted.notes.get("chosen", {}).get("smoothing", self.smoothing)

    @property
    def skipped_(self) -> dict[str, str]:
        """The stages that the fit left out, each with the reason."""
        return dict(self._fitted.notes.get("skipped", {}))

    @property
    def penalties_(self) -> list[float]:
        """What was learned for each constraint with `penalty="learn"`, in their order."""
        return self._fitted.penalties

    def _query(self, X: Any) -> Query | None:
        """`None` if there are no samples."""
        model = self._fitted
        samples = self._samples(X, model.parametrisation)
        return self._ask(samples, model.parametrisation, model.classes) if samples.graphs else None

    def _labelled_query(
        self,
        X: Any,
        y: Any,
        form: Parametrisation,
        classes: Vocabulary,
        known: KnownLabels | None = None,
    ) -> tuple[Query, Ints, int]:
        """The query, and then what `_truth` returns."""
        samples = self._samples(X, form)
        truth, n_labelled = self._truth(y, samples, form, classes)
        return self._ask(samples, form, classes, truth >= 0, known), truth, n_labelled

    def _ask(
        self,
        samples: Samples,
        form: Parametrisation,
        classes: Vocabulary,
        is_asked: Flags | None = None,
        known: KnownLabels | None = None,
    ) -> Query:
        """`is_asked` marks the nodes that a score is about. `known` is by default the model's."""
        if (model := vars(self).get("_model")) and model.parametrisation is form:
            known = model.notes.get("known")
        if known and isinstance(form, Factored):
            samples = with_known_labels(samples, form, known, len(classes), is_asked)
        space = LabelSpace(classes, getattr(self, "forbidden", None))
        batch, ruled_out = space.restrict(form.batch(samples), samples)
        batch = with_safe_edges(batch, known) if known else batch
        graphs, n_threads = form.graphs(samples), count_threads(self.n_jobs)
        query = Query(batch, graphs, self.work_limit, n_threads, ruled_out, samples.shapes)
        query.of_states, query.exact_work = space.of_states, self._exact_work
        shared = getattr(self, "constraints", None)
        if shared is not None or any(own is not None for own in samples.constraints):
            query.constraints = read_constraints(shared, samples, label_names(form, classes))
        if model and model.parametrisation is form:
            query.penalties, n_learned = model.penalties, count_learned(shared)
            learned = len(model.penalties), model.notes.get("penalised")
            if n_learned and learned != (n_learned, penalised(shared)):
                raise InputError("the constraints that learn a penalty have changed: fit again")
        return query

    def _chosen(self, name: str) -> Any:
        return getattr(self._fitted.choice, name)

    def __getstate__(self) -> dict[str, Any]:
        """The model goes as plain values. The parameters and other attributes go as they are."""
        state = dict(vars(self))
        return state | {"_model": pickled_model(self._model)} if "_model" in state else state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if isinstance(state.get("_model"), dict):  # up to 0.1.0, a pickle held the `Model` itself
            self._model = unpickled_model(state["_model"])

    def __copy__(self) -> Self:
        """It shares the model, which the default would rebuild from `__getstate__`."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    @property
    def _fitted(self) -> Model:
        if not self.__sklearn_is_fitted__():
            from sklearn.exceptions import NotFittedError

            raise NotFittedError(f"this {type(self).__name__} is not fitted yet: call fit first")
        return self._model

    def _options(self) -> Options:
        """The parameters as they stand, checked."""
        return parse_options({**DEFAULTS, **self._parameters()})

    def _parameters(self) -> dict[str, Any]:
        """Not `get_params`, which for a subclass lists only the arguments of its own `__init__`."""
        return {name: getattr(self, name) for name in sorted(DEFAULTS) if hasattr(self, name)}

    @abstractmethod
    def _keep(self, model: Model, phi: list[Floats] | None = None) -> None:
        """Make it the fitted model."""

    def _training_set(self, given: TrainingSet) -> TrainingSet:
        return given

    @abstractmethod
    def _samples(self, X: Any, form: Parametrisation) -> Samples:
        """`X`, for a model of this form."""

    @abstractmethod
    def _truth(
        self, y: Any, samples: Samples, form: Parametrisation, classes: Vocabulary
    ) -> tuple[Ints, int]:
        """Each node's class in `y`, or -1 unless that is one of the model's; and how many nodes
        have one label."""

    def _job(
        self,
        options: Options,
        validation: tuple[Any, Any] | None,
        memory: float | str | None,
        scratch: PathLike | None,
        client: Any,
        checkpoint: PathLike | None,
        resume: bool,
    ) -> Job:
        """Check the arguments of `fit`."""
        store = make_store(memory, scratch)
        if validation is not None and (
            not isinstance(validation, tuple | list) or len(validation) != 2
        ):
            raise InputError("validation must be a pair (X, y)")
        if resume and checkpoint is None:
            raise InputError("resume needs the checkpoint file to resume from")
        file = None if checkpoint is None else Checkpoint(checkpoint, resume, options, store)
        return Job(
            previous=vars(self).get("_model") if options.warm_start else None,
            validate=None if validation is None else partial(self._validation, *validation),
            store=store,
            client=client,
            checkpoint=file,
        )

    def _validation(
        self, X: Any, Y: Any, form: Parametrisation, classes: Vocabulary, known: KnownLabels | None
    ) -> Validation:
        query, truth, n = self._labelled_query(X, Y, form, classes, known)
        require_known(truth)

        def score(w: Floats, penalties: list[float]) -> float:
            query.penalties = penalties
            return float((query.labels(w) == truth).sum() / n)

        return Validation(
            score,
            self._options().patience,
            np.zeros(form.n_weights),
            np.zeros(count_learned(self.constraints)),
            fingerprint(query.batch, truth),
        )


def require_known(truth: Ints) -> None:
    if (truth < 0).all():
        raise InputError("no label of the held-out samples is among the classes, sets aside")
