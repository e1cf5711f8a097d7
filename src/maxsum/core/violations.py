"""What a labelling breaks, as factors and in words."""

from typing import Any

import numpy as np

from maxsum.core.arrays import Ints
from maxsum.core.factors.bulk import split_bulk
from maxsum.core.factors.statements import Table, titled
from maxsum.core.names import Naming
from maxsum.core.packed import PackedProblem

_MOST_NODES, _MOST_TERMS = 4, 3


def violations(problem: PackedProblem, labels: Ints) -> list[tuple[Any, float]]:
    found: dict[Any, float] = {}
    for i, amount in _broken_factors(problem, labels):
        found[problem.statement(i)] = found.get(problem.statement(i), 0) + amount
    bans = [(_ban(problem, nodes, labels), 1) for nodes in _forbidden_at(problem, labels)]
    return [*found.items(), *bans]


def why_forbidden(problem: PackedProblem, labels: Ints) -> str:
    """A sentence on a labelling whose score is -inf."""
    scores = problem.factor_entries(labels)
    places, broken = _forbidden_at(problem, labels), _broken_factors(problem, labels)
    hard = [(i, amount) for i, amount in broken if scores[i] == -np.inf]
    causes = [_entry_in_words(problem, nodes, labels) for nodes in places[:_MOST_TERMS]]
    for i, amount in hard[: _MOST_TERMS - len(causes)]:
        has_unit = amount < np.inf and hasattr(problem.factors[i], "penalty")
        causes.append(f"it breaks {factor_in_words(problem, i)}" + f" by {amount}" * has_unit)
    if n_more := len(places) + len(hard) - len(causes):
        causes.append(f"and {n_more:,} more")
    return "the labelling is forbidden: " + "; ".join(
        causes or ["its total reaches the file's bound"]
    )


def factor_in_words(problem: PackedProblem, i: int) -> str:
    """Its number and kind, with its name, or else with its nodes."""
    statement, nodes = problem.statement(i), problem.factors[i].nodes.tolist()
    if problem.factors[i].stated is not None:
        i = problem.statements.index(statement)
    if statement.name is not None:
        return f"factor {i} ({titled(statement)})"
    return f"factor {i} ({titled(statement)} on {nodes_in_words(problem, nodes)})"


def nodes_in_words(problem: PackedProblem, nodes: list[int]) -> str:
    """A file calls its nodes variables, and may name them."""
    names, noun = problem.origin.node_names, "node"
    if problem.origin.has_costs is not None:
        noun = "variable"
    shown = [str(names[v] if names else v) for v in nodes[:_MOST_NODES]]
    if len(nodes) > _MOST_NODES:
        shown[-1] = f"{len(nodes) - _MOST_NODES + 1:,} more"
    if not shown:
        return f"no {noun}s"
    if len(shown) == 1:
        return f"{noun} {shown[0]}"
    return f"{noun}s {', '.join(shown[:-1])} and {shown[-1]}"


def _entry_in_words(problem: PackedProblem, nodes: list[int], labels: Ints) -> str:
    shown = [str(problem.naming.label_name(v, labels[v])) for v in nodes]
    noun = "label" if len(nodes) == 1 else "labels"
    return f"{nodes_in_words(problem, nodes)} may not have the {noun} {' and '.join(shown)}"


def _ban(problem: PackedProblem, nodes: list[int], labels: Ints) -> Table:
    """In the problem's own words. A file's factors are in positions, so its bans are too."""
    naming = problem.naming if problem.origin.has_costs is None else Naming(None, None)
    entry = tuple(naming.label_name(v, int(labels[v])) for v in nodes)
    scope = [naming.node_name(v) for v in nodes]
    return Table(scope, {entry: -np.inf}, name=nodes_in_words(problem, nodes))


def _broken_factors(problem: PackedProblem, labels: Ints) -> list[tuple[int, float]]:
    """Their numbers and amounts. A file's tables are scored all at once."""
    others = split_bulk(problem.factors)[1]
    first = len(problem.factors) - len(others)
    scores = problem.factor_entries(labels)[:first] if first else np.empty(0)
    amounts = enumerate((own.violation(labels[own.nodes]) for own in others), first)
    tables: list[tuple[int, float]] = [(i, 1) for i in np.flatnonzero(scores == -np.inf).tolist()]
    return tables + [(i, amount) for i, amount in amounts if amount]


def _forbidden_at(problem: PackedProblem, labels: Ints) -> list[list[int]]:
    """The nodes, and then the ends of the edges, whose entries are -inf."""
    at_nodes = problem.scores.unary[problem.label_start[:-1] + labels]
    nodes: list[list[int]] = np.argwhere(at_nodes == -np.inf).tolist()
    if problem.lean:  # its penalties are finite
        return nodes
    layout, edges = problem.layout, problem.graph.edges
    entry = labels[edges[:, 0]] * problem.n_labels[edges[:, 1]] + labels[edges[:, 1]]
    at_edges = layout.pool[layout.table_start[layout.table] + entry]
    return [*nodes, *edges[at_edges == -np.inf].tolist()]
