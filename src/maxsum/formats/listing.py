"""From a problem back to factors over its variables, and the tables that writers print."""

import numpy as np

from maxsum.core.arrays import Floats, ranges, starts_of
from maxsum.core.errors import InputError
from maxsum.core.factors.auxiliary import tuples_at
from maxsum.core.factors.base import Factor
from maxsum.core.factors.bulk import split_bulk
from maxsum.core.factors.listing import Sparse, Tables
from maxsum.core.factors.tables import DenseTable, ListedTable
from maxsum.core.problem import Problem, packed
from maxsum.formats.global_costs.writers import GlobalFunction, global_functions
from maxsum.formats.tables import dense_table, joined, shape_of, table_extremes, with_tables

_MOST_TABULATED = 1 << 16


def factors_of(problem: Problem, has_globals: bool) -> tuple[Tables, list[GlobalFunction]]:
    """The tables to write, and the global cost functions if the format has them."""
    pieces: list[Floats] = []
    functions, sparse, scopes = [], {}, []
    bulk, others = split_bulk(packed(problem).factors)
    for i, factor in enumerate(others, len(packed(problem).factors) - len(others)):
        if isinstance(factor, ListedTable) and len(factor.nodes) > 2:
            sparse[len(pieces)] = Sparse(factor.default, factor.tuples, factor.scores)
            pieces.append(np.empty(0))
        elif isinstance(factor, DenseTable):
            pieces.append(factor.scores)
        elif has_globals and not isinstance(factor, ListedTable):
            functions += global_functions(factor)
            continue
        else:
            pieces.append(_tabulated(factor, i))
        scopes.append(factor.nodes)
    tables = _own_tables(problem) if bulk is None else joined(_own_tables(problem), bulk)
    return with_tables(tables, scopes, pieces, sparse), functions


def with_ranges(factors: Tables, functions: list[GlobalFunction]) -> Tables:
    """For working out a file's bound and precision: a table of each function's scores."""
    pieces = [np.array(function.scores()) for function in functions]
    return with_tables(factors, [factors.scope[:0]] * len(pieces), pieces, {})


def _tabulated(factor: Factor, number: int) -> Floats:
    if isinstance(factor, ListedTable):
        return factor.in_full().scores
    if factor.n_tuples > _MOST_TABULATED:
        name = "" if factor.name is None else f' ("{factor.name}")'
        raise InputError(
            f"the format has only tables, and factor {number}{name} has over {_MOST_TABULATED:,} "
            "tuples; .cfn can hold it"
        )
    return np.array(
        [*map(factor.score, tuples_at(np.arange(factor.n_tuples), factor.counts.tolist()))]
    )


def _own_tables(problem: Problem) -> Tables:
    """The nodes with a score, and then the edges."""
    layout, counts, ends = packed(problem).layout, problem.n_labels, problem.graph.edges
    label_start, has_score = layout.label_start, layout.unary != 0
    nodes = np.logical_or.reduceat(has_score, label_start[:-1]).nonzero()[0]
    unary = layout.unary[ranges(label_start[nodes], counts[nodes])]

    keys = np.column_stack([layout.table, layout.weight, counts[ends]])
    _, used, table = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    sizes = counts[ends[used]].prod(axis=1)
    pairs = layout.pool[ranges(layout.table_start[layout.table[used]], sizes)]
    return Tables(
        counts,
        starts_of(np.repeat([1, 2], [len(nodes), len(ends)])),
        np.append(nodes, ends),
        np.append(np.arange(len(nodes)), len(nodes) + table),
        starts_of(np.append(counts[nodes], sizes)),
        np.append(unary, pairs * layout.weight[used].repeat(sizes)),
        {},
    )


def sparse_table(factors: Tables, factor: int) -> Sparse:
    """A dense table gets its commonest score as the default."""
    if (t := int(factors.table[factor])) in factors.sparse:
        return factors.sparse[t]
    entries = dense_table(factors, factor)
    scores, frequency = np.unique(entries, return_counts=True)
    default = float(scores[frequency.argmax()])
    places = (entries != default).nonzero()[0]
    return Sparse(default, tuples_at(places, shape_of(factors, factor)), entries[places])


def lowest_total(factors: Tables) -> float:
    """No labelling whose entries are all allowed scores less, even after rounding."""
    lowest = table_extremes(factors, np.minimum)[factors.table]
    return float(lowest.sum()) - int(1e-12 * np.abs(lowest).sum())
