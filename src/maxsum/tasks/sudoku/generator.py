"""Random puzzles with exactly one solution."""

import numpy as np

from maxsum.core.arrays import Ints, as_count
from maxsum.core.system.seeds import Seed, make_rng
from maxsum.tasks.sudoku.models import BOX, DIGITS, solutions


def generate(*, clues: int = 30, random_state: Seed = None) -> tuple[Ints, Ints]:
    """A puzzle in which every digit is a clue somewhere, and its only solution.

    Args:
        clues: Cells are blanked in random order until this many are left, or until none can be
            spared, which usually happens at about 24.
        random_state: A seed or a NumPy generator. `None` gives a new puzzle each time.
    """
    as_count(clues, "clues")
    rng = make_rng(random_state)
    # The boxes on the diagonal share no row or column, so any digits there can be completed.
    start = np.zeros(81, np.int64)
    for box in (0, 4, 8):
        start[np.equal(BOX, box)] = rng.permutation(DIGITS)
    # The solver favours small digits, so they are shuffled afterwards.
    solution = rng.permutation(DIGITS)[solutions(start, max_solutions=1)[0] - 1]
    puzzle = solution.copy()
    for cell in rng.permutation(81):
        if np.count_nonzero(puzzle) <= clues:
            break
        puzzle[cell] = 0
        if solution[cell] not in puzzle or len(solutions(puzzle)) > 1:
            puzzle[cell] = solution[cell]
    return puzzle, solution
