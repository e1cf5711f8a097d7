"""The front door of inference."""

from collections.abc import Callable

from maxsum.core.errors import InputError
from maxsum.core.layout import without_hopeless
from maxsum.core.problem import Problem
from maxsum.core.properties import is_acyclic, is_supermodular
from maxsum.core.result import Result
from maxsum.inference.budget import DEFAULT_WORK, Budget
from maxsum.inference.cut import solve_cut
from maxsum.inference.dual import solve_dual
from maxsum.inference.lp import solve_lp
from maxsum.inference.run import Run
from maxsum.inference.search import solve_search
from maxsum.inference.sweep import sweep_work
from maxsum.inference.tree import solve_tree

_SOLVERS: dict[str, Callable[[Run], None]] = {
    "tree": solve_tree,
    "cut": solve_cut,
    "lp": solve_lp,
    "dual": solve_dual,
    "search": solve_search,
}
_DEFAULT_SWEEPS = 100
# A penalty is huge at this multiple of all that the best labelling loses.
_HUGE = 1e4


def solve(
    problem: Problem,
    method: str = "auto",
    *,
    time_limit: float | None = None,
    work_limit: float | None = None,
) -> Result:
    """Find the best labelling, with a bound on what any labelling can score.

    Args:
        method: "tree" (forests), "cut" (supermodular tables), "search" (any problem), or the
            relaxations "lp" and "dual", which prove optimality only where they are tight.
            "auto" takes the first of "tree", "cut" and "search" that applies.
        time_limit: In seconds, compiling aside.
        work_limit: In counted units of about a nanosecond, so that the result is repeatable.
            If neither limit is given, a search that "auto" starts gets a few seconds' worth;
            `math.inf` lifts that. A method that is named runs to its end.

    At a limit, the result holds the best labelling so far and a true bound.
    """
    if not isinstance(problem, Problem):
        raise InputError(f"problem must be a maxsum.Problem, not {type(problem).__name__}")
    if method not in ("auto", *_SOLVERS):
        raise InputError(f"method must be one of {['auto', *_SOLVERS]}, not {method!r}")
    budget = Budget(time_limit, work_limit)
    if method == "auto":
        return solve_auto(problem, budget, DEFAULT_WORK)
    run = Run(problem, budget)
    _solve_precisely(run, method)
    return run.result(method)


def solve_auto(problem: Problem, budget: Budget, default_work: float) -> Result:
    """`default_work` limits a search if the budget does not, and grows with a large problem."""
    run = Run(problem, budget)
    method = "tree" if is_acyclic(problem) else "cut" if is_supermodular(problem) else None
    if method:
        _solve_precisely(run, method)
        if run.is_over:
            return run.result(method)
    # Also reached if rounding left "tree" or "cut" just short of a proof.
    budget.set_default(max(default_work, _DEFAULT_SWEEPS * sweep_work(run.layout)))
    _solve_precisely(run, "search")
    return run.result("search")


def _solve_precisely(run: Run, method: str) -> None:
    """Solve, and if rounding huge penalties may have spoilt the proof, try without them."""
    _SOLVERS[method](run)
    huge = -_HUGE * run.value
    if run.is_over or run.depth <= huge:
        return
    hardened = Problem._from_layout(run.problem.graph, without_hopeless(run.layout, huge))
    if method == "cut" and not is_supermodular(hardened):
        return
    retry = Run(hardened, run.budget)
    _SOLVERS[method](retry)
    if retry.labels is not None:
        run.offer_labels(retry.labels)
    run.offer_phi(retry.phi)
