"""Learning by making every example strictly trivial. No inference is run."""

from collections import deque
from collections.abc import Iterator

import numpy as np

from maxsum.core.arrays import Floats
from maxsum.learning.batch import Rows, matrix_of, samples_per_call
from maxsum.learning.conditioning import curvatures
from maxsum.learning.examples import Examples
from maxsum.learning.gradient import drain
from maxsum.learning.inequalities import shortfall
from maxsum.learning.lbfgs import minimise
from maxsum.learning.learner import Learner, Record
from maxsum.learning.ste_perceptron import perceptron_pass
from maxsum.learning.supermodular import restore

# A slack counts as positive only above this share of the largest unknown, far beyond rounding.
_LEAST_SLACK = 1e-11
_STALL_WINDOW = 100
_STALL_PROGRESS = 1e-3
_TEXTBOOK_WORK = 3e10


class _Ste(Learner):
    advice = (
        "The inequalities may have no solution: the data is noisy, or no reparametrisation makes "
        'it strictly trivial. learner="margin" needs neither.'
    )

    def __init__(self, examples: Examples, start: Floats, constraints: Rows) -> None:
        batch = examples.batch
        self._examples, self._n_weights = examples, int(batch.group_start[-1])
        self._unknowns = np.zeros(self._n_weights + 2 * batch.k * batch.edge_start[-1])
        self._unknowns[: self._n_weights], self._constraints = start, constraints
        self._bends = matrix_of(constraints, self._n_weights)
        n, step = len(batch.graph), samples_per_call(batch)
        self._slices = [(first, min(first + step, n)) for first in range(0, n, step)]

    def weights(self) -> Floats:
        w = self._unknowns[: self._n_weights].copy()
        restore(self._constraints, w, 0.0, w)
        return w

    def phi(self) -> Floats:
        return self._unknowns[self._n_weights :]

    def _survey(self, unknowns: Floats) -> tuple[float, Floats, int]:
        """Σ max(0, 1 − slack)², its gradient, and the number of inequalities that fail."""
        n, gradient = self._n_weights, np.empty_like(unknowns)
        w, phi = unknowns[:n], unknowns[n:]
        least = _LEAST_SLACK * max(phi.max(initial=1.0), -phi.min(initial=0.0))
        loss = failed = 0.0
        for first, last in self._slices:
            part = shortfall(self._examples, first, last, w, phi, least, gradient[n:])
            loss, failed = loss + part[0], failed + part[1]
        gradient[:n] = 0.0
        drain(self._examples.batch, self._examples.gradient, 1.0, gradient, 0.0, gradient)
        if self._bends.nnz:
            # Supermodularity is more inequalities of the same kind, though equality will do.
            bends = self._bends @ w
            short = np.maximum(1 - bends, 0.0)
            gradient[:n] -= short @ self._bends
            loss, failed = loss + short @ short, failed + (bends < 0).sum()
        return loss / 2, gradient, round(failed)


class SteLbfgs(_Ste):
    """L-BFGS on Σ max(0, 1 − slack)², stopped as soon as every slack is positive."""

    default_epochs = 20_000

    def epochs(self) -> Iterator[Record]:
        latest, failed = self._unknowns, 0

        def evaluate(unknowns: Floats) -> tuple[float, Floats]:
            nonlocal latest, failed
            loss, gradient, failed = self._survey(unknowns)
            latest = unknowns
            return loss, gradient

        recent: deque[float] = deque(maxlen=_STALL_WINDOW)
        # A shared weight moves far more of the loss than an entry of φ does.
        scales = np.ones(len(self._unknowns))
        scales[: self._n_weights] /= curvatures(self._examples.batch)
        for loss in minimise(evaluate, self._unknowns, scales):
            if not failed:
                self._unknowns, self.ending = latest, "converged"
            elif len(recent) == _STALL_WINDOW and loss > (1 - _STALL_PROGRESS) * recent[0]:
                self.ending = "stalled"
            recent.append(loss)
            yield {"loss": 2 * loss, "violated": failed}
        self.ending = "stalled"


class StePerceptron(_Ste):
    """Unit steps on one failed inequality at a time. Slow where the margin is thin."""

    def __init__(self, examples: Examples, start: Floats, constraints: Rows) -> None:
        super().__init__(examples, start, constraints)
        work = 20_000 + 2 * examples.batch.k * len(self._unknowns)
        self.default_epochs = int(np.clip(_TEXTBOOK_WORK / work, 1000, 200_000))

    def epochs(self) -> Iterator[Record]:
        w, phi = np.split(self._unknowns, [self._n_weights])
        while True:
            steps = sum(perceptron_pass(self._examples, *part, w, phi) for part in self._slices)
            restore(self._constraints, w, 0.0, w)
            if not steps:
                self.ending = "stalled" if self._survey(self._unknowns)[2] else "converged"
            yield {"updates": steps}
