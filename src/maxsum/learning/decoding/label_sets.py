"""A multi-label model, mixed with a choice among whole label sets.

Edges tie columns in pairs, but rows often repeat whole sets of labels. So a row has the probability

    p(y) = λ h(y) + (1 - λ) r(y).

h is a softmax over the listed sets, and r is the graph's own distribution, with a factor on the
sets that it may overrate: the one with no tag, and its favourites that training never showed.
λ is lower in rows where the graph finds the list unlikely. If the list is complete, as that of a
hierarchy's paths is, then λ = 1.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property
from operator import index
from typing import Any, NamedTuple

import numpy as np
import scipy  # Loads `scipy.special` at its first use, which the command line may never make.

from maxsum.core.arrays import Flags, Floats, Ints
from maxsum.core.errors import NoLabellingError, located
from maxsum.core.factors.statements import Table, bind
from maxsum.core.problem import Problem, packed, with_factors
from maxsum.learning.batch.batch import apply_rows, new_scores, score_tables
from maxsum.learning.decoding.events import Events
from maxsum.learning.decoding.query import Query
from maxsum.learning.decoding.questions import log_probabilities, node_marginals, top_labellings


class LabelSets(NamedTuple):
    labels: Ints  # (sets, columns). A classifier may score the first ones
    counts: Floats  # of each set in training
    is_complete: bool
    unseen: Sequence[Sequence[int]] = ()  # the graph's favourites that training lacks
    weights: tuple[float, ...] = (1.0, 0.0, 0.0, 0.0, 0.0)  # of `Mixture.terms`, in h
    log_odds: float = 0.0  # of λ, in a row whose graph is sure of a listed set
    trust: float = 0.0  # what the logarithm of the graph's probability of the list adds to those
    empty_score: float = 0.0  # the logarithm of the factor in r, which is at most 0

    def describe(self) -> dict[str, Any]:
        marks = np.column_stack([*np.nonzero(self.labels), self.labels[self.labels > 0]])
        return self._asdict() | {"labels": marks.tolist(), "counts": self.counts.tolist()}

    @classmethod
    def read(cls, stored: Mapping[str, Any], has_class: Flags) -> "LabelSets":
        """From a model's notes, which may be damaged. `has_class` is (columns, k)."""
        own, counts = cls(**stored), np.array(stored["counts"], float)
        labels = np.zeros((len(counts), len(has_class)), np.int64)
        marks = np.array([[*map(index, mark)] for mark in own.labels], np.int64).reshape(-1, 3)
        numbers = np.array([*own.weights, own.log_odds, own.trust, own.empty_score], float)
        unseen = np.array([[*map(index, row)] for row in own.unseen], np.int64)
        unseen = unseen.reshape(len(unseen), len(has_class))
        is_sound = (
            numbers.shape == (8,)
            and (abs(numbers) < 1e20).all()
            and counts.ndim == 1 <= len(counts)
            and ((counts >= 0) & (counts < np.inf)).all()
            and ((marks >= 0) & (marks < (len(counts), *has_class.shape))).all()
            and has_class[marks[:, 1], marks[:, 2]].all()
            and ((unseen >= 0) & (unseen < has_class.shape[1])).all()
            and has_class[np.arange(len(has_class)), unseen].all()
        )
        if not is_sound:
            raise ValueError("its label sets do not fit its columns")
        labels[marks[:, 0], marks[:, 1]] = marks[:, 2]
        return own._replace(labels=labels, counts=counts)

    def places(self, labels: Ints) -> Ints:
        """Of each row of labels in the list, or -1."""
        known = {own.tobytes(): i for i, own in enumerate(self.labels.astype(np.int64))}
        return np.array([known.get(own.tobytes(), -1) for own in labels.astype(np.int64)])


class Mixture:
    """Exact answers, wherever the graph's own are. All rows share their edges and constraints."""

    def __init__(
        self, query: Query, w: Floats, temperature: float, sets: LabelSets, set_scores: Floats
    ) -> None:
        """`set_scores` has a column for each of the first sets."""
        self.query, self.sets, self._w, self._temperature = query, sets, w, temperature
        self._set_scores, batch = set_scores, query.batch
        self._unary = np.empty((len(query.graphs), sets.labels.shape[1], batch.k))
        n_rows = len(batch.unary_rows.start) - 1
        apply_rows(batch.unary_rows, 0, n_rows, batch.group_start, w, self._unary.reshape(-1))
        score_tables(batch, 0, w, pool := new_scores(batch).pool)
        self._tables = pool.reshape(-1, batch.k, batch.k)
        self._listed = self._shared_scores(sets.labels)

    @cached_property
    def terms(self) -> list[Floats]:
        """What h weighs, as arrays that broadcast to (rows, sets).

        They are a set's score in the graph; its score by the classifier, which is the row's lowest
        if it has none; whether that is the highest; whether it has none; and how common it is.
        """
        own, scores = np.zeros_like(self._listed), self._set_scores
        is_scored = np.arange(own.shape[1]) < scores.shape[1]
        if scores.size:
            scores = scores - scores.max(axis=1, keepdims=True)
            own[:, is_scored], own[:, ~is_scored] = scores, scores.min(axis=1, keepdims=True)
        in_graph = np.where(self._listed > -np.inf, self._listed, 0.0)
        return [in_graph, own, (own == 0) & is_scored, ~is_scored, np.log(self.sets.counts + 0.5)]

    def in_list(self) -> Floats:
        """(rows, sets) log h. It is -inf throughout if constraints forbid every listed set."""
        is_allowed = self._listed[0] > -np.inf
        if not is_allowed.any():
            if self.sets.is_complete:
                raise located(0, "no path of the hierarchy keeps the constraints", NoLabellingError)
            return self._listed
        logits = sum(w * term for w, term in zip(self.sets.weights, self.terms, strict=True))
        return np.asarray(scipy.special.log_softmax(np.where(is_allowed, logits, -np.inf), axis=1))

    def in_graph(self, labels: Ints) -> Floats:
        """The log-probability of a labelling of each row, in the graph alone."""
        return np.asarray(self._scores(labels) - self._log_z)

    @cached_property
    def _overrated(self) -> Ints:
        """(sets, columns) those that have the factor in r."""
        return np.unique([[0] * self._unary.shape[1], *self.sets.unseen], axis=0)

    @cached_property
    def overrated_in_graph(self) -> Floats:
        """(rows, those sets) their probabilities in the graph alone."""
        return np.exp((self._shared_scores(self._overrated) - self._log_z[:, None]).clip(max=0))

    def is_overrated(self, labels: Ints) -> Flags:
        """Columns are the last axis of `labels`."""
        return np.asarray(np.any([(labels == own).all(axis=-1) for own in self._overrated], 0))

    @cached_property
    def list_in_graph(self) -> Floats:
        """The log-probability of the whole list in each row, in the graph alone."""
        return np.asarray(scipy.special.logsumexp(self._listed, axis=1) - self._log_z)

    def log_odds(self) -> Floats:
        """Of each row's λ."""
        if (logs := self.list_in_graph).max() == -np.inf:
            return logs
        return self.sets.log_odds + self.sets.trust * logs

    def log_likelihood(self, labels: Ints) -> Floats:
        places, listed = self.sets.places(labels), self._log_probabilities()
        others = -np.inf if self.sets.is_complete else self._in_rest(self._scores(labels), labels)
        return np.where(places >= 0, listed[np.arange(len(places)), places], others)

    def best(self) -> Ints:
        """(rows, columns) the most probable labelling of each row."""
        listed = self._log_probabilities()
        labels, most = self.sets.labels[listed.argmax(axis=1)], listed.max(axis=1)
        if self.sets.is_complete:
            return labels
        # The best of r is the graph's first set that is not overrated, or one before it.
        count, is_open = 2, True
        while is_open:
            ranked = top_labellings(self.query, self._w, count, np.arange(self.query.batch.k))
            for rank in range(count):
                own = np.array([found[min(rank, len(found) - 1)][0] for found in ranked])
                logs = self._in_rest(scores := self._scores(own), own)
                labels, most = np.where((logs > most)[:, None], own, labels), np.maximum(logs, most)
            may_gain = self.is_overrated(own) & (scores + self._rest_offset() > most)
            is_open = bool(may_gain.any()) and count <= len(self._overrated)
            count = min(2 * count, len(self._overrated) + 1)
        return labels

    def marginals(self) -> Floats:
        """(rows, columns, k)."""
        listed = (np.exp(self.in_list()) @ self._marks(self.sets.labels)).reshape(self._unary.shape)
        if self.sets.is_complete:
            return np.asarray(listed.clip(max=1))
        rest = node_marginals(self.query, self._w, self._temperature)[0].reshape(listed.shape)
        overrated = self.overrated_in_graph @ self._marks(self._overrated)
        rest += np.expm1(self.sets.empty_score) * overrated.reshape(rest.shape)
        rest = rest.clip(0) / rest.clip(0).sum(axis=2, keepdims=True)
        share = scipy.special.expit(self.log_odds())[:, None, None]
        return np.asarray((share * listed + (1 - share) * rest).clip(max=1))

    def with_table(self, problems: list[Problem]) -> list[Problem]:
        """Each row's problem in the graph, at a temperature of 1, with one more factor: a table
        over all columns that makes its distribution the mixture's."""
        labels, (_, n, k) = self.sets.labels, self._unary.shape
        changes, default = self._log_probabilities(), -np.inf
        with np.errstate(invalid="ignore"):  # at the sets that constraints forbid
            changes = np.where(self._listed > -np.inf, changes - self._listed, 0.0)
        if not self.sets.is_complete:
            changes, default = changes - self._rest_offset()[:, None], 0.0
        lowered = {tuple(own): default + self.sets.empty_score for own in self._overrated.tolist()}
        keys, found = list(map(tuple, labels.tolist())), []
        for problem, own in zip(problems, changes.tolist(), strict=True):
            table = Table(None, lowered | dict(zip(keys, own, strict=True)), default=default)
            factors = *packed(problem).factors, *bind([table], np.full(n, k), 1.0)
            found.append(with_factors(problem, factors))
        return found

    def _log_probabilities(self) -> Floats:
        """(rows, sets) log p."""
        if self.sets.is_complete:
            return self.in_list()
        rest = self._in_rest(self._listed.T, self.sets.labels[:, None]).T
        return np.asarray(
            np.logaddexp(scipy.special.log_expit(self.log_odds())[:, None] + self.in_list(), rest)
        )

    def _in_rest(self, scores: Floats, labels: Ints) -> Floats:
        """log (1 - λ) r of labellings with these scores. Rows are the last axis of `scores`."""
        return np.asarray(
            scores + self.sets.empty_score * self.is_overrated(labels) + self._rest_offset()
        )

    def _rest_offset(self) -> Floats:
        lost = np.log1p(np.expm1(self.sets.empty_score) * self.overrated_in_graph.sum(axis=1))
        return np.asarray(scipy.special.log_expit(-self.log_odds()) - self._log_z - lost)

    @cached_property
    def _log_z(self) -> Floats:
        query, rows = self.query, np.arange(len(self._unary))
        best = query.labels(self._w)
        allowed = best[:, None] == np.arange(query.batch.k)
        events = Events(rows, 0 * rows, query.batch.node_start.astype(np.int64), allowed)
        logs = log_probabilities(query, self._w, self._temperature, events)
        return np.asarray(self._scores(best.reshape(len(rows), -1)) - logs)

    def _scores(self, labels: Ints) -> Floats:
        at_nodes = np.take_along_axis(self._unary, labels[:, :, None], axis=2).sum(axis=(1, 2))
        return np.asarray((at_nodes + self._beyond_nodes(labels)) / self._temperature)

    def _marks(self, sets: Ints) -> Flags:
        """(sets, columns × k) one-hot."""
        return np.asarray(sets[:, :, None] == np.arange(self.query.batch.k)).reshape(len(sets), -1)

    def _shared_scores(self, sets: Ints) -> Floats:
        """(rows, sets) the score of each set in each row."""
        at_nodes = self._unary.reshape(len(self._unary), -1) @ self._marks(sets).T
        return np.asarray((at_nodes + self._beyond_nodes(sets)) / self._temperature)

    def _beyond_nodes(self, labels: Ints) -> Floats:
        first, second = self.query.graphs[0].edges.T
        scores = self._tables[np.arange(len(first)), labels[:, first], labels[:, second]].sum(
            axis=1
        )
        for factor in self.query.constraints.factors(0, self.query.penalties):
            scores += [factor.score(own) for own in labels[:, factor.nodes]]
        return np.asarray(scores)
