"""Three classic models, stated with global constraints: Sudoku, an assignment and a roster."""

import numpy as np

import maxsum as ms

PUZZLE = "000000010400000000020000000000050407008000300001090000300400200050100000000806000"
OFF, DAY, NIGHT = range(3)


def sudoku():
    """Label a stands for the digit a + 1, and each row, column and box is one constraint."""
    cells = np.arange(81).reshape(9, 9)
    boxes = cells.reshape(3, 3, 3, 3).swapaxes(1, 2).reshape(9, 9)
    units = [ms.AllDifferent(unit) for unit in (*cells, *cells.T, *boxes)]
    empty = ms.Problem(ms.Graph(81, []), np.zeros((81, 9)), factors=units)
    clues = {cell: int(digit) - 1 for cell, digit in enumerate(PUZZLE) if digit != "0"}
    found = ms.solve_csp(empty.condition(clues), max_solutions=2)
    print(found.labellings[0].reshape(9, 9) + 1)
    print(
        "The only solution." if len(found.labellings) == 1 and found.complete else "One of several."
    )


def assignment(n=500):
    """Send each courier to a different address, over the least distance in all."""
    couriers, addresses = np.random.default_rng(0).random((2, n, 2))
    distances = np.linalg.norm(couriers[:, None] - addresses, axis=2)
    problem = ms.Problem.from_costs(ms.Graph(n, []), distances, factors=[ms.AllDifferent(range(n))])
    result = ms.solve(problem)
    print(f"\n{n} couriers travel {result.cost:.2f} in all: {result.status}.\n")


def roster(n_nurses=6, n_days=14):
    """A node for each nurse and day, with scores for what the nurse would like."""
    nodes = np.arange(n_nurses * n_days).reshape(n_nurses, n_days)
    wishes = np.random.default_rng(0).integers(4, size=(nodes.size, 3))
    # A state is the run of shifts so far and the last one: at most four, and no day after a night.
    rest = {
        ((run, last), shift): (0, OFF) if shift == OFF else (run + 1, shift)
        for run in range(5)
        for last in (OFF, DAY, NIGHT)
        for shift in (OFF, DAY, NIGHT)
        if shift == OFF or (run < 4 and (last, shift) != (NIGHT, DAY))
    }
    factors = []
    for staff in nodes.T:
        factors += ms.Count(staff, DAY, at_least=2), ms.Count(staff, NIGHT, at_least=1, at_most=1)
    for days in nodes:
        factors.append(ms.Automaton(days, rest, start=(0, OFF)))
        factors.append(ms.Linear(days, [[0, 8, 10]] * n_days, at_least=56, at_most=72))  # hours
        factors.append(ms.Count(days, NIGHT, at_most=2, penalty=3))
    result = ms.solve(ms.Problem(ms.Graph(nodes.size, []), wishes, factors=factors), time_limit=30)
    for shifts in result.labels.reshape(nodes.shape):
        print(*(".DN"[shift] for shift in shifts))
    print(f"The roster scores {result.score:.0f}: {result.status}.")


if __name__ == "__main__":
    sudoku()
    assignment()
    roster()
