"""Cell tracking, as binary nodes under `Linear`s and `Count`s, beside SciPy's `milp`."""

from common import arguments, report, timed

# isort: split
import lzma
from collections import defaultdict

import numpy as np
from scipy import optimize, sparse

import maxsum as ms


def load(folder):
    """The costs; each cell with the moves into it, or out of it; and the sets of rival cells."""
    with lzma.open(folder / "jobs/matching/ct_000.jug.xz", "rt") as file:
        lines = [words for line in file if (words := line.partition("#")[0].split())]
    choices = [words for words in lines if words[0] != "CONFSET"]
    cell = {words[2]: v for v, words in enumerate(choices) if words[0] == "H"}
    flows = defaultdict(list)
    for v, (kind, _, *cells, _) in enumerate(choices):
        for place, name in enumerate(cells[:1] * 2 if kind == "H" else cells):
            flows[name, kind == "APP" or place > 0].insert(0 if kind == "H" else v, v)
    rivals = [[cell[x] for x in words[1:-2:2]] for words in lines if words[0] == "CONFSET"]
    costs = [float(words[3 if words[0] == "H" else -1]) for words in choices]
    return np.array(costs), [*flows.values()], rivals


def problem(costs, flows, rivals):
    factors = [ms.Count(own, 1, at_most=1) for own in rivals]
    for own in flows:
        terms = np.outer(np.sign(np.arange(len(own)) - 0.5).astype(int), [0, 1])
        factors.append(ms.Linear(own, terms, at_least=0, at_most=0))
    return ms.Problem.from_costs(ms.Graph(len(costs)), np.outer(costs, [0, 1]), factors=factors)


def programme(costs, flows, rivals):
    rows = flows + rivals
    start, values = np.cumsum([0, *map(len, rows)]), np.ones(sum(map(len, rows)))
    values[start[: len(flows)]] = -1
    matrix = sparse.csr_array((values, np.concatenate(rows), start), (len(rows), len(costs)))
    return optimize.LinearConstraint(matrix, 0, np.arange(len(rows)) >= len(flows))


if __name__ == "__main__":
    model = load(arguments(__doc__).data)
    problems, rows = [problem(*model) for _ in range(5)], programme(*model)
    ours, seconds = timed(lambda: ms.solve(problems.pop()), 5)
    theirs, its_seconds = timed(
        lambda: optimize.milp(model[0], constraints=rows, integrality=1, bounds=(0, 1)), 5
    )
    is_same = ours.status == "optimal" and np.isclose(ours.cost, theirs.fun, rtol=1e-9)
    report("tracking", f"{ours.status} {ours.cost:.3f}", f"{theirs.fun:.3f}", is_same)
    report("seconds", f"{seconds:.2f}", f"SciPy's {its_seconds:.2f}", seconds <= its_seconds)
