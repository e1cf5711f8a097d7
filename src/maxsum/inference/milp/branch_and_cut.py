"""HiGHS's branch and cut as a tactic. Its labellings are rescored, and its bounds are widened."""

from collections.abc import Generator, Sequence

import numpy as np

from maxsum.core.higher_order.base import Factor
from maxsum.core.layout import Layout, heaviest_labels
from maxsum.core.normalisation import without_hopeless
from maxsum.inference.milp.factors import add_factor
from maxsum.inference.milp.highs import PausingSolver, new_highs
from maxsum.inference.milp.pairwise import pairwise_program
from maxsum.inference.runtime.run import Run

# HiGHS's tolerances are absolute, and about 1e-6. So the loss is scaled to about this size, and
# its bounds are widened by a hundred times as much.
_SCALED_LOSS, _MARGIN = 2.0**21, 1e-4
_WORK_PER_ENTRY, _WORK_PER_CHECK = 60.0, 1e5
_SET_UP_WORK_PER_ENTRY = 1500.0
_STEP_WORK = 2e7
_OPTIONS = {"mip_rel_gap": 0.0, "mip_abs_gap": 0.0}


def pairwise_entries(layout: Layout) -> float:
    sizes = np.diff(layout.slot_start)
    return float(sizes[::2] @ sizes[1::2]) + len(layout.unary)


def branch_and_cut(run: Run, factors: Sequence[Factor] = ()) -> Generator[None]:
    """Whoever leaves it unfinished must close it."""
    loss = np.inf
    # A much better labelling shows that the scale was too coarse for a proof.
    while not run.is_over and (closer := min(-run.value, run.depth) or 1.0) < loss / 2:
        yield from _solve_at_scale(run, factors, loss := closer)


def _solve_at_scale(run: Run, factors: Sequence[Factor], loss: float) -> Generator[None]:
    budget, most_loss = run.budget, -run.value * (1 + 1e-9)
    if not budget.has_time_for(100 * pairwise_entries(run.layout)):
        return
    program = pairwise_program(
        run.layout if run.labels is None else without_hopeless(run.layout, most_loss)
    )
    for factor in factors:
        add_factor(factor, program)
    scale = float(np.ldexp(_SCALED_LOSS, -max(np.frexp(loss)[1], -900)))
    cutoff = -run.target * scale + 2 * _MARGIN
    options = _OPTIONS | {"objective_bound": cutoff, "time_limit": max(budget.seconds_left, 0) + 1}
    budget.spent += _SET_UP_WORK_PER_ENTRY * program.n_entries
    check_work = _WORK_PER_CHECK + _WORK_PER_ENTRY * program.n_entries
    solver = PausingSolver(new_highs(program.for_highs(scale, most_loss), options))
    try:
        while not solver.is_finished and not run.is_over:
            checks = 1 + int(min(_STEP_WORK, budget.work_left) / check_work)
            budget.spent += check_work * solver.step(checks, budget.seconds_left)
            (solution, solver.solution), bound = (solver.solution, None), solver.bound
            if solution is not None:
                run.offer_labels(heaviest_labels(run.layout, solution[: len(run.layout.unary)]))
            run.offer_searched_bound((_MARGIN - min(bound, cutoff)) / scale, rests_on_highs=True)
            yield
    finally:
        solver.close()


def solve_milp(run: Run) -> None:
    for _ in branch_and_cut(run):
        pass
