"""Methods that take turns on one run, by counted work."""

from contextlib import ExitStack, closing
from dataclasses import dataclass

from maxsum.inference.runtime.incumbent import Incumbent
from maxsum.inference.runtime.run import Steps


@dataclass
class _Turn:
    steps: Steps
    share: float
    due: float  # the least goes next; it grows by the work over the share


class Turns:
    """Shares count only once there is a labelling. Any method may be the one to find the first."""

    def __init__(self, run: Incumbent) -> None:
        self._run, self._turns, self._closing, self._now = run, list[_Turn](), ExitStack(), 0.0

    def add(self, steps: Steps, share: float = 1.0, wait: float = 0.0) -> None:
        """It starts as if it had done `wait` work already. A method may add others as it goes."""
        self._closing.enter_context(closing(steps))
        self._turns.append(_Turn(steps, share, self._now + wait / share))

    def take(self) -> None:
        """Until the run is over, or every method has ended."""
        run = self._run
        with self._closing:
            while self._turns and not run.is_over:
                turn, spent = min(self._turns, key=lambda own: own.due), run.budget.spent
                self._now = turn.due
                if next(turn.steps, False) is False:
                    self._turns.remove(turn)
                turn.due += (run.budget.spent - spent) / (1 if run.labels is None else turn.share)
