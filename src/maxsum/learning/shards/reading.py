"""What a shard does to turn its `Source` into `Examples`."""

import zlib
from copy import deepcopy
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from maxsum.core.arrays import Floats, Ints, first_true
from maxsum.core.errors import InputError, in_sample, located
from maxsum.learning.batch.batch import Batch, SparseRows
from maxsum.learning.batch.constraints import Constraint, SampleConstraints
from maxsum.learning.batch.examples import Examples, new_examples
from maxsum.learning.batch.stack import Piece, Stack
from maxsum.learning.batch.storage import Store
from maxsum.learning.features.keys import Chunk, renumber
from maxsum.learning.features.vocabulary import AMBIGUOUS, UNKNOWN, Sequences, Vocabulary
from maxsum.learning.inputs.factors import joined, read_constraints, with_true_labels
from maxsum.learning.inputs.label_space import LabelSpace, read_truth
from maxsum.learning.inputs.samples import Samples, read_weights
from maxsum.learning.options import Options
from maxsum.learning.parametrisation.linear import Parametrisation, mark_pairs
from maxsum.learning.parametrisation.multilabel import label_names
from maxsum.learning.shards.feasibility import require_completions
from maxsum.learning.shards.memory import MemoryEstimate
from maxsum.learning.shards.source import Source, numbering


class ReadingPlan(NamedTuple):
    """What all shards agree on before they read."""

    classes: Vocabulary
    base: Parametrisation
    class_costs: Floats
    options: Options
    store: Store


@dataclass
class EncodedShard:
    """A shard that has been read. Its groups have numbers of its own, and tables count from 0."""

    form: Parametrisation
    piece: Piece
    importance: Floats
    has_node_weights: bool
    constraints: SampleConstraints

    def report(self, counts_groups: bool) -> tuple[Parametrisation, Ints, bool]:
        counts = np.zeros(self.form.n_node_groups * counts_groups, np.int64)
        if len(counts):
            np.add.at(counts, self.piece.batch.unary_rows.group, 1)
        return self.form, counts, self.has_node_weights

    def checksum(self) -> int:
        return fingerprint(*self.piece)

    def unchanged(self, checksum: int) -> "EncodedShard":
        """The steps that follow are only valid for the samples that they were made for."""
        if self.checksum() != checksum:
            raise InputError(
                "a worker was lost, and its samples came out differently when they were loaded "
                "again. On a cluster, X[i] must be the same each time: seed what is random by i"
            )
        return self

    def renumbered(self, node_groups: Ints | None, table_groups: Ints | None) -> "EncodedShard":
        batch = self.piece.batch
        unary = _renumbered(batch.unary_rows, node_groups)
        batch = batch._replace(
            unary_rows=unary, table_rows=_renumbered(batch.table_rows, table_groups)
        )
        self.piece = self.piece._replace(batch=batch)
        return self

    def seen_pairs(self, n_groups: int) -> Ints:
        batch = self.piece.batch
        is_seen = np.zeros(n_groups * batch.k, bool)
        mark_pairs(Chunk(*batch.unary_rows[:3]), self.piece.labels, batch.k, is_seen)
        return np.flatnonzero(is_seen)

    def examples(self, form: Parametrisation) -> Examples:
        batch, labels, costs, completions = self.piece
        examples = new_examples(form.framed(batch), labels, costs, self.importance, completions)
        return examples._replace(constraints=self.constraints)


def read_shard(source: Source, plan: ReadingPlan) -> EncodedShard:
    """Pieces are sized by what those before them took."""
    form, node_start = deepcopy(plan.base), source.label_counts.node_start
    stack, estimate = Stack(plan.store, form.shares_tables), MemoryEstimate(plan.store, node_start)
    first, n, has_node_weights = 0, len(source.X), False
    constraints, sizes = [], []
    while first < n:
        last = n if source.is_whole else estimate.end_of_piece(first)
        samples, labels = source.piece(first, last)
        has_node_weights |= any(weights is not None for weights in samples.node_weight)
        with numbering(source.numbers[first:]):
            batch, graphs = form.extend(samples), form.graphs(samples)
            samples = samples._replace(graphs=graphs, edge_start=batch.edge_start)
            piece, own = _labelled(batch, samples, labels, plan)
        constraints.append(own)
        sizes.append(last - first)
        estimate.add(piece, stack.add(piece, graphs), samples)
        estimate.check(form, plan.options.learner.footprint)
        first = last
    whole = joined(constraints, sizes, plan.options.n_learned)
    return EncodedShard(form, stack.finish(), source.importance, has_node_weights, whole)


def fingerprint(batch: Batch, *others: Any) -> int:
    """A checksum of a batch and other arrays, which does not depend on the size of the pieces."""
    graphs, checksum = batch.graphs, 0
    arrays = *batch.unary_rows[:3], *batch.table_rows[:3], batch.table, batch.allowed, *others
    ends = (graphs.ends[graphs.arc_start[g] : graphs.arc_start[g + 1]] for g in batch.graph)
    for array in chain(arrays, [batch.node_start], ends):
        checksum = zlib.crc32(array.data, checksum)
    return checksum


def fingerprint_examples(examples: Examples) -> int:
    arrays: list[Any] = [examples.labels, examples.costs, examples.importance]
    if (examples.labels == AMBIGUOUS).any():
        arrays.append(examples.completions)
    if constraints := examples.constraints:
        sums = [zlib.crc32(repr(_fields(own)).encode()) for own in constraints.sets]
        arrays.append(np.array(sums)[constraints.set_of])
    return fingerprint(examples.batch, *arrays)


def _fields(constraints: list[Constraint]) -> list[Any]:
    """Those that say how a factor scores. One that is `None` is left out, as it is in the
    checksums of checkpoints from before it existed."""
    values = ([getattr(own, name) for name in own.__match_args__] for own, *_ in constraints)
    return [[np.asarray(value).tolist() for value in own if value is not None] for own in values]


def _renumbered(rows: SparseRows, groups: Ints | None) -> SparseRows:
    return rows if groups is None else SparseRows(*renumber(Chunk(*rows[:3]), groups), *rows[3:])


def _labelled(
    batch: Batch, samples: Samples, labels: Sequences, plan: ReadingPlan
) -> tuple[Piece, SampleConstraints]:
    classes, options = plan.classes, plan.options
    truth, space = read_truth(labels, classes), LabelSpace(classes, options.forbidden)
    _require_learnable(truth.classes, labels, options)
    batch, completions = space.label(batch, samples, truth)
    costs, start = plan.class_costs[np.maximum(truth.classes, UNKNOWN)], samples.node_start
    costs[truth.classes == AMBIGUOUS] = truth.sets @ plan.class_costs / truth.sets.sum(axis=1)
    for i, given in enumerate(samples.node_weight if options.learner.has_loss else ()):
        if given is not None:
            own = costs[start[i] : start[i + 1]]
            own *= in_sample(i, read_weights, given, len(own), "node_weight")
    states, numbers = space.states(truth)
    constraints = read_constraints(options.constraints, samples, label_names(plan.base, classes))
    constraints = with_true_labels(constraints, states, completions, start, options.n_learned)
    work_limit = options.settings.work_limit
    require_completions(batch, samples.graphs, constraints, states, completions, work_limit)
    return Piece(batch, numbers, costs, completions), constraints


def _require_learnable(numbers: Ints, labels: Sequences, options: Options) -> None:
    """Not every learner takes unlabelled nodes, or sets of labels."""
    needs = 'which needs learner="margin" and no gap_tol'
    has_set = f'has a set of labels, {needs}, and a graph other than "unknown"'
    for mark, is_taken, cause in (
        (UNKNOWN, options.learner.has_loss, f"is unlabelled, {needs}"),
        (AMBIGUOUS, options.learner.has_hidden, has_set),
    ):
        is_refused = not is_taken or options.settings.gap_tol is not None
        if is_refused and (node := first_true(numbers == mark)) is not None:
            raise located(labels.place(node), cause, joint=" ")
