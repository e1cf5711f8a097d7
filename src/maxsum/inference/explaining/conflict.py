"""The front door for finding a minimal unsatisfiable subset of a problem's hard factors."""

import warnings
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from maxsum.core.arrays import Ints, split_at
from maxsum.core.errors import NoLabellingError, UnprovedWarning
from maxsum.core.factors.base import Factor
from maxsum.core.factors.naming import stated_by_name
from maxsum.core.factors.tables import DenseTable
from maxsum.core.graph import Graph
from maxsum.core.names import LabelLists
from maxsum.core.packed import PackedProblem
from maxsum.core.problem import Problem, checked, packed
from maxsum.core.system.metering import paced
from maxsum.core.violations import nodes_in_words
from maxsum.inference.explaining.subsets import Subsets, edge_factors, hard_pairwise
from maxsum.inference.runtime.budget import DEFAULT_WORK, Budget

_DEFAULT_WORK = 2.5 * DEFAULT_WORK


@dataclass
class Conflict:
    """What is known so far, so that it outlasts a limit or Ctrl-C."""

    problem: PackedProblem  # the given one, or one whose factors are its nodes' and edges' tables
    numbers: Ints | None = None  # of factors that cannot hold together
    is_feasible: bool = False
    needed: set[int] = field(default_factory=set)  # without any one of these, the rest can

    @property
    def is_minimal(self) -> bool:
        return self.numbers is not None and self.needed >= set(self.numbers.tolist())


def conflict(
    problem: Problem, *, time_limit: float | None = None, work_limit: float | None = None
) -> list[Any]:
    """Hard factors of `problem` that cannot hold together, though without any one the rest can.

    They are members of `problem.factors`, and the forbidden entries of the nodes and edges are
    taken as given. If those alone allow no labelling, the list is of their tables instead. It is
    empty only if a labelling keeps them all. Another conflict may be shorter.

    If a limit comes before the list is known to be minimal, you get an `UnprovedWarning`. If it
    comes before the problem is known to be feasible or not, `NoLabellingError` is raised.

    Args:
        time_limit: In seconds, for the whole call, compiling aside.
        work_limit: For the whole call, in the units of `solve`. With neither limit, it gets several
            seconds' worth; `math.inf` lifts that.
    """
    budget = Budget(time_limit, work_limit).set_default(_DEFAULT_WORK)
    found = find_conflict(packed(checked(problem)), budget)
    if found.is_feasible:
        return []
    if found.numbers is None:
        if budget.ending == "interrupted":
            raise KeyboardInterrupt
        raise NoLabellingError(
            f"stopped by {budget.ending} with neither an allowed labelling nor a conflict: "
            "give a higher time_limit or work_limit"
        )
    if not found.is_minimal:
        doubt = "these factors cannot hold together, but some may not be needed for that"
        warnings.warn(f"stopped by {budget.ending}: {doubt}", UnprovedWarning, 2)
    return list(dict.fromkeys(map(found.problem.statement, found.numbers.tolist())))


def find_conflict(problem: PackedProblem, budget: Budget) -> Conflict:
    found = Conflict(problem)
    try:
        with budget.metering():
            layout = problem.layout
            if (np.maximum.reduceat(layout.unary, layout.label_start[:-1]) > -np.inf).all():
                _minimise(found, budget)
                _minimise_statements(found, budget)
            else:
                found.numbers = np.empty(0, np.int64)
            if found.numbers is not None and not len(found.numbers):
                found.problem = _as_factors(problem)
                found.numbers = np.arange(len(found.problem.factors))
                _minimise(found, budget)
    except KeyboardInterrupt:
        budget.halt("interrupted")
    if found.numbers is not None and not len(found.numbers):  # stopped between the two searches
        found.numbers = None
    return found


def _minimise(found: Conflict, budget: Budget) -> None:
    """Leave factors out while the rest still cannot hold.

    The number left out at once doubles after a success, and halves otherwise. A refutation may
    name a smaller core, and a labelling that breaks only one factor shows that one to be needed.
    """
    subsets = Subsets(found.problem, budget)
    verdict = subsets.decide(subsets.all, 1.0, may_walk_first=False)
    found.is_feasible = verdict.is_broken is not None
    if (core := verdict.core) is None:
        return
    found.numbers, size = core, len(core) // 2 if len(core) == len(subsets.all) else 1
    is_open = np.ones(len(found.problem.factors), bool)
    while len(rest := core[is_open[core]]) and not budget.stop_reason:
        size = min(max(size, 1), len(rest))
        dropped = rest[np.argsort(subsets.blame[rest], kind="stable")[:size]]
        verdict = subsets.decide(np.delete(core, core.searchsorted(dropped)), 0.5)
        if verdict.core is not None:
            found.numbers, core, size = verdict.core, verdict.core, 2 * size
            continue
        if verdict.is_broken is not None and len(broken := core[verdict.is_broken[core]]) == 1:
            found.needed.add(int(broken[0]))
            is_open[broken] = False
        elif size == 1:
            is_open[dropped] = False
        size //= 2


def _minimise_statements(found: Conflict, budget: Budget) -> None:
    """An `AllDifferent` over named candidates is several factors. Its statement brings all of
    them into the conflict, which may then do without some other statement."""
    problem = found.problem
    if found.numbers is None or not isinstance(problem.origin.label_names, LabelLists):
        return
    owner = np.array([id(problem.statement(i)) for i in range(len(problem.factors))])
    subsets = Subsets(problem, budget)
    whole = subsets.all[np.isin(owner[subsets.all], owner[found.numbers])]
    if len(whole) == len(found.numbers):
        return
    found.numbers, found.needed = whole, set()
    for statement in dict.fromkeys(owner[whole].tolist()):
        is_own = owner[found.numbers] == statement
        verdict = subsets.decide(found.numbers[~is_own], 0.5)
        if verdict.core is not None:
            found.numbers = found.numbers[~is_own]
        elif verdict.is_broken is not None:
            found.needed.update(found.numbers[is_own].tolist())


def _as_factors(problem: PackedProblem) -> PackedProblem:
    """The problem in which each node and edge that forbids anything does so by a named factor."""
    hard, counts = hard_pairwise(problem), problem.n_labels
    rows = paced(enumerate(split_at(hard.layout.unary, hard.layout.label_start)), 2e3)
    factors: list[Factor] = [
        DenseTable(np.array([v]), counts[[v]], row) for v, row in rows if row.any()
    ]
    named = tuple(
        replace(own, name=nodes_in_words(problem, own.nodes.tolist()))
        for own in paced(factors + edge_factors(hard), 1e4)
    )
    if problem.origin.node_names and problem.origin.has_costs is None:
        named = tuple(stated_by_name(problem.naming, own) for own in named)
    free = packed(Problem(Graph(len(counts)), hard.per_node(np.zeros(counts.sum()))))
    return PackedProblem(free.graph, free.layout, problem.origin, named)
