"""The default ste solver on a Sudoku, beside the textbook perceptron on an easier one."""

import sys

from common import report, timed

# isort: split
import numpy as np

import maxsum as ms
from maxsum.tasks.sudoku import GRAPH

REFERENCE = ".....8....1956.2..25..1.36.9....2.81.826.9...57.1....2.21.9..43..5.768..89.3....."
EASIER = ".....8.95.1956.2..25..1.36.9....2.81.826.945.57.1....2.21.9..43..5.7681.89.3....."
SOLUTION = "763428195419563278258917364934752681182639457576184932621895743345276819897341526"


def digits(text):
    return np.array(list(text.replace(".", "0")), dtype=int)


def fit(puzzle, solver):
    classifier = ms.MaxSumClassifier(GRAPH, "ste", ste_solver=solver, verbose=False)
    return classifier.fit([digits(puzzle)], [digits(SOLUTION)])


def slacks(classifier, puzzle):
    """Every inequality's slack, from the weights and φ, in plain NumPy."""
    y, (phi,) = digits(SOLUTION) - 1, classifier.phi_
    q = classifier.unary_weights_[digits(puzzle)]
    np.subtract.at(q, GRAPH.edges, phi)
    g = (classifier.pairwise_weights_ + phi[:, 0, :, None] + phi[:, 1, None, :]).reshape(-1, 81)
    parts = []
    for scores, truth in [(q, y), (g, y[GRAPH.edges] @ [9, 1])]:
        is_truth = np.arange(scores.shape[1]) == truth[:, None]
        parts.append((scores[is_truth][:, None] - scores)[~is_truth])
    return np.concatenate(parts)


def main():
    if len(sys.argv) > 1:
        print("this benchmark needs no data", file=sys.stderr)
    for solver in ("lbfgs", "perceptron"):
        fit(SOLUTION, solver)  # compiles
    quick, quick_seconds = timed(lambda: fit(REFERENCE, "lbfgs"), repeats=5)
    slow, slow_seconds = timed(lambda: fit(EASIER, "perceptron"))
    for name, classifier, puzzle, seconds in [
        ("default solver, 35 clues", quick, REFERENCE, quick_seconds),
        ("textbook perceptron, 40 clues", slow, EASIER, slow_seconds),
    ]:
        slack = slacks(classifier, puzzle)
        measured = (
            f"{(slack > 0).sum():,} of {len(slack):,} hold strictly "
            f"after {len(classifier.history_):,} passes, {seconds:.3f} s"
        )
        report(name, measured, "all 65,448", classifier.converged_ and (slack > 0).sum() == 65_448)
    ratio = slow_seconds / quick_seconds
    report("time against the textbook's", f"1/{ratio:.0f}", "under 1/20", ratio > 20)


if __name__ == "__main__":
    main()
