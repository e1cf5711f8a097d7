"""The features of a candidate's row and of a pair of rows, and the model that scores rows."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import scipy

from maxsum.core.arrays import Floats, Ints, ranges, starts_of
from maxsum.core.errors import InputError
from maxsum.learning.candidates.design import Design
from maxsum.learning.candidates.rows import SUFFIXES, CandidateRows, Keys
from maxsum.learning.candidates.samples import Scored
from maxsum.learning.features.stacking import NodeScores
from maxsum.learning.features.table import TableColumn
from maxsum.learning.features.vocabulary import Vocabulary

_FOLDS, _FEWER_FOLDS, _MANY_ROWS = 5, 3, 10_000
# Training leaves out a wrong row whose log-odds are this far below its node's best, and keeps at
# most so many rows of a node. Such rows would hardly move the weights, but tables grow with k².
_HOPELESS, _MOST_RIVALS = 7.0, 32
# Rows that share a candidate get a learned score if the pairs are at most so many for each row, and
# so many candidates are known to serve several nodes. It reads so many of their numbers.
_MOST_SIBLINGS, _FEWEST_SIBLINGS, _MOST_SIBLING_NUMBERS = 8, 50, 16


class CandidateReading(NamedTuple):
    """How a fit read its tables, which every later call must follow. It is stored as JSON.

    The weights are those of: any row, as against none; the node model's score; the row's
    features; two rows with one candidate; and the features of the pairs that the user gives.
    """

    columns: list[Any]
    keys: Keys
    capacity: int | None
    is_optional: bool
    rows: Design
    is_frame_for_model: bool  # whether the node model reads the frame itself
    has_features: bool  # whether a row's features have weights beside the node model's score
    has_siblings: bool
    pairs: Design | None

    @classmethod
    def stored(cls, fields: Mapping[str, Any]) -> "CandidateReading":
        pairs = fields["pairs"] and Design.stored(fields["pairs"])
        parts = {
            "keys": Keys(*fields["keys"]),
            "rows": Design.stored(fields["rows"]),
            "pairs": pairs,
        }
        return cls(**{**fields, **parts})

    @property
    def widths(self) -> list[int]:
        """Of the weights for rows, for siblings and for given pairs."""
        n_shared = 1 + min(len(self.rows.centres), _MOST_SIBLING_NUMBERS)
        at_pairs = self.pairs.width + 1 if self.pairs else 0
        return [
            2 + self.rows.width * self.has_features,
            (1 + 2 * n_shared) * self.has_siblings,
            at_pairs,
        ]

    def scored(
        self,
        table: CandidateRows,
        matrix: Floats,
        scores: Floats,
        pairs: Mapping[Any, TableColumn] | None,
        rows: Ints,
    ) -> Scored:
        """For some `rows` of the schema's `matrix`. Pairs with any other row are left out."""
        if (pairs is None) != (self.pairs is None):
            state = "with pairs, so pass them" if self.pairs else "without pairs, so it takes none"
            raise InputError(f"this model was fitted {state}")
        ones, sparse = np.ones((len(matrix), 1)), scipy.sparse.csr_array
        own = [sparse(np.column_stack([ones, scores])[rows])]
        own += [self.rows.features(matrix[rows])] if self.has_features else []
        blocks, ends = [scipy.sparse.hstack(own)], [np.empty((0, 2), np.int64)]
        place = np.full(len(matrix), -1)
        place[rows] = np.arange(len(rows))
        if self.has_siblings:
            ends.append(both := table.siblings(rows))
            numbers = self.rows.numbers(matrix)[:, :_MOST_SIBLING_NUMBERS]
            first, second = np.column_stack([scores, numbers])[both.T]
            blocks.append(
                sparse(np.hstack([ones[both[:, 0]], first + second, abs(first - second)]))
            )
        if self.pairs and pairs is not None:
            if missing := [name for name in self.pairs.schema.names if name not in pairs]:
                raise InputError(f"pairs lacks the column {missing[0]!r}")
            kept, both = table.pairs(pairs)
            is_in = (place[both] >= 0).all(axis=1)
            ends.append(both := both[is_in])
            own = [sparse(ones[both[:, 0]])]
            if self.pairs.width:
                own.append(self.pairs.features(self.pairs.schema.matrix(pairs)[kept[is_in]]))
            blocks.append(scipy.sparse.hstack(own))
        whole = sparse(scipy.sparse.block_diag(blocks, "csr"))
        return Scored(rows, whole[: len(rows)], place[np.vstack(ends)], whole[len(rows) :])


def can_learn_siblings(table: CandidateRows, labels: Ints, capacity: int | None) -> bool:
    counts = np.bincount(table.candidate)
    is_affordable = counts @ (counts - 1) / 2 <= _MOST_SIBLINGS * counts.sum()
    n_shown = np.count_nonzero(np.bincount(table.candidate, labels == 1) > 1)
    return bool(capacity and is_affordable and n_shown >= _FEWEST_SIBLINGS)


def pair_features(pairs: Mapping[Any, TableColumn], keys: Keys) -> dict[Any, TableColumn]:
    names = {*keys.names, *(f"{name}{suffix}" for name in keys.names for suffix in SUFFIXES)}
    return {name: own for name, own in pairs.items() if name not in names}


def row_scorer(
    models: list[Any], inputs: Any, table: CandidateRows, labels: Ints, weights: Floats
) -> NodeScores:
    """It is cross-fitted by nodes, so that no row is scored by a clone that saw its rivals."""
    is_known = labels >= 0
    n_folds = _FOLDS if is_known.sum() < _MANY_ROWS else _FEWER_FOLDS
    nodes = np.random.default_rng(0).permutation(np.unique(table.node[is_known]))
    fold_of = np.full(table.node.max() + 1, -1)
    fold_of[nodes] = np.arange(len(nodes)) % n_folds
    classes = Vocabulary([0, 1], "label")
    folds = fold_of[table.node]
    return NodeScores.trained(models, [inputs], labels, folds, classes, weights, rivals=table.node)


def plausible_rows(table: CandidateRows, scores: Floats, labels: Ints, is_optional: bool) -> Ints:
    """Those worth training on, by their nodes. A node that must choose keeps all that it might."""
    order = np.lexsort((-scores, table.node))
    sizes = np.bincount(table.node)
    ranks, best = ranges(0 * sizes, sizes), scores[order[starts_of(sizes)[:-1]]].repeat(sizes)
    is_kept = np.empty(len(order), bool)
    is_kept[order] = (ranks < 2) | ((scores[order] >= best - _HOPELESS) & (ranks < _MOST_RIVALS))
    is_kept |= labels == 1 if is_optional else labels != 0
    rows = table.learnable(labels, is_optional)
    return rows[is_kept[rows]]
