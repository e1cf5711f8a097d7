"""What `maxsum solve` says about an infeasible file."""

import math
from typing import Any

from maxsum.core.problem import Problem, packed
from maxsum.core.violations import factor_in_words
from maxsum.formats.display import printable
from maxsum.inference.explaining.conflict import find_conflict
from maxsum.inference.runtime.budget import Budget

_MOST_LINES = 30


def conflict_fields(problem: Problem, seconds: float, options: dict[str, Any]) -> dict[str, Any]:
    """For JSON, after a solve that took these seconds. Its `factors` are `None` if a limit came
    first, and empty if it is the file's bound that forbids every labelling."""
    time_limit, work_limit = options["time_limit"], options["work_limit"]
    time_left = None if time_limit in (None, math.inf) else max(time_limit - seconds, 0.0)
    # The answer waits for this search, so it keeps its default limit if the solve's was lifted.
    budget = Budget(time_left, None if work_limit == math.inf else work_limit).set_default()
    found = find_conflict(packed(problem), budget)
    if found.numbers is None:
        listed: list[Any] | None = [] if found.is_feasible else None
        return {"factors": listed, "is_minimal": found.is_feasible, "assumes_entries": False}
    are_own, factors = found.problem is packed(problem), []
    for i in found.numbers.tolist():
        own = found.problem.statement(i)
        text = factor_in_words(found.problem, i) if are_own else f"the table of {own.name}"
        factors.append({"name": own.name, "variables": own.nodes.tolist(), "description": text})
    layout = found.problem.layout
    has_entries = bool(min(layout.unary.min(initial=0), layout.pool.min(initial=0)) == -math.inf)
    return {"factors": factors, "is_minimal": found.is_minimal, "assumes_entries": has_entries}


def conflict_lines(fields: dict[str, Any]) -> str:
    if (factors := fields["factors"]) is None:
        return "conflict none was found within the limit; --time-limit S searches for longer"
    if not factors:
        return "conflict none: the constraints can hold, but every total reaches the file's bound"
    if len(factors) == 1:
        heading = "this cannot hold"
    elif fields["is_minimal"]:
        heading = f"these {len(factors):,} cannot hold together, and each is needed for that"
    else:
        heading = f"these {len(factors):,} cannot hold together; a longer search may find fewer"
    lines = [printable(own["description"]) for own in factors[:_MOST_LINES]]
    if len(factors) > _MOST_LINES:
        lines.append(f"and {len(factors) - _MOST_LINES:,} more (--json gives all)")
    if fields["assumes_entries"]:
        lines.append("given what the evidence and the tables of one or two variables forbid")
    return f"\n{'':9}".join([f"conflict {heading}", *lines])
