"""Learning tables of a simpler form than the model's layout, which keeps k × k weights for each."""

from typing import NamedTuple

import numpy as np

from maxsum.core.arrays import Floats
from maxsum.core.distances import Potts
from maxsum.learning.batch.examples import Examples, with_batch
from maxsum.learning.batch.gradient import SYMMETRIC
from maxsum.learning.batch.pairs import as_tables, new_pairs

# With more labels, messages in O(k) are worth compiling kernels of their own for.
_MOST_LABELS_IN_TABLES = 32


class Restriction(NamedTuple):
    """The model's last `n_tables` groups, which are tables, held to a form."""

    form: str
    k: int
    n_tables: int

    def examples(self, examples: Examples) -> Examples:
        batch = examples.batch
        first = len(batch.tie) - self.n_tables
        if self.form == "full":
            return examples
        if self.form == "symmetric":
            tie = np.append(batch.tie[:first], np.full(self.n_tables, SYMMETRIC, np.int8))
            return examples._replace(batch=batch._replace(tie=tie))
        pairs, bans = new_pairs(self.k, Potts()), batch.bans
        if len(bans) or self.k <= _MOST_LABELS_IN_TABLES:
            pairs, bans = as_tables(pairs), bans if len(bans) else np.zeros(self.k**2)
        ends = batch.group_start[first] + np.arange(self.n_tables + 1)
        batch = batch._replace(
            pairs=pairs,
            bans=bans,
            group_start=np.append(batch.group_start[:first], ends),
            table_rows=batch.table_rows._replace(width=1),
        )
        return with_batch(examples, batch)

    def model_weights(self, w: Floats) -> Floats:
        """A Potts table gets a mean of 0, as a full one has."""
        if self.form != "potts":
            return w
        nodes, tables = np.split(w, [len(w) - self.n_tables])
        return np.append(nodes, np.outer(tables, np.eye(self.k) - 1 / self.k))

    def learned_weights(self, w: Floats) -> Floats:
        """The nearest weights of this form."""
        if self.form == "full":
            return w
        nodes, rest = np.split(w, [len(w) - self.n_tables * self.k**2])
        tables, is_alike = rest.reshape(-1, self.k, self.k), np.eye(self.k, dtype=bool)
        if self.form == "symmetric":
            return np.append(nodes, (tables + tables.transpose(0, 2, 1)) / 2)
        return np.append(nodes, tables[:, is_alike].mean(1) - tables[:, ~is_alike].mean(1))
