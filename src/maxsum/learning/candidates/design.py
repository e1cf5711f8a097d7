"""A table's columns as the features of linear scores."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import scipy

from maxsum.core.arrays import Floats, starts_of
from maxsum.learning.features.gaps import Gaps
from maxsum.learning.features.table import TableColumn, TableSchema

# A number further out than this many standard deviations counts as if it were there.
_FURTHEST = 8.0


class Design(NamedTuple):
    """Numbers are filled in and standardised, and categories one-hot. It is stored as JSON."""

    schema: TableSchema
    gaps: Gaps
    centres: list[float]
    spreads: list[float]

    @classmethod
    def of(cls, columns: Mapping[Any, TableColumn]) -> "Design":
        schema = TableSchema.of(columns, most_categories=None)
        gaps = Gaps.of(numbers := schema.matrix(columns)[:, schema.numeric])
        numbers = gaps.filled(numbers)
        if not numbers.size:
            return cls(schema, gaps, [], [])
        spreads = np.where(np.ptp(numbers, axis=0) > 0, numbers.std(axis=0), 1.0)
        return cls(schema, gaps, numbers.mean(axis=0).tolist(), spreads.tolist())

    @classmethod
    def stored(cls, fields: Any) -> "Design":
        schema, gaps, centres, spreads = fields
        return cls(TableSchema(*schema), Gaps(*gaps), centres, spreads)

    @property
    def width(self) -> int:
        return len(self.centres) + sum(len(own or ()) for own in self.schema.categories)

    def numbers(self, matrix: Floats) -> Floats:
        """Of the schema's matrix, like the next."""
        numbers = self.gaps.filled(matrix[:, self.schema.numeric])
        return np.clip((numbers - self.centres) / self.spreads, -_FURTHEST, _FURTHEST)

    def features(self, matrix: Floats) -> Any:
        first = starts_of([len(own) for own in self.schema.categories if own is not None])
        rows, columns = np.nonzero(~np.isnan(codes := matrix[:, self.schema.categorical]))
        places = rows, first[columns] + codes[rows, columns].astype(np.int64)
        flags = scipy.sparse.csr_array((np.ones(len(rows)), places), (len(matrix), first[-1]))
        return scipy.sparse.hstack([scipy.sparse.csr_array(self.numbers(matrix)), flags], "csr")
