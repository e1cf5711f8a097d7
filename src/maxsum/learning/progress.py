"""Running a learner, with a history, a progress bar on terminals, and Ctrl-C."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from maxsum.core.arrays import Floats
from maxsum.core.jit import clock
from maxsum.learning.learner import Ending, Learner, Record

# Fits shorter than this finish without a flicker.
_QUIET_SECONDS = 0.2


class Validation(NamedTuple):
    """Keep the weights that score best, and stop after `patience` epochs without better ones."""

    score: Callable[[Floats], float]
    patience: int


def train(
    learner: Learner, max_epochs: int, verbose: bool, validation: Validation | None = None
) -> tuple[Floats, Ending, list[Record]]:
    """Returns the weights, why learning ended, and the history."""
    history: list[Record] = []
    began, best, best_score, best_epoch = clock(), None, -np.inf, 0
    is_shown = verbose and sys.stderr is not None and sys.stderr.isatty()
    try:
        with _progress_bar(max_epochs, is_shown) as show:
            for epoch, figures in enumerate(learner.epochs(), start=1):
                if validation is not None:
                    weights = learner.weights()
                    figures["validation"] = validation.score(weights)
                    if figures["validation"] > best_score:
                        best, best_score, best_epoch = weights, figures["validation"], epoch
                    elif epoch - best_epoch >= validation.patience:
                        learner.ending = "early_stopping"
                history.append({"epoch": epoch, "seconds": clock() - began, **figures})
                show(epoch, figures)
                if learner.ending or epoch == max_epochs:
                    break
    except KeyboardInterrupt:
        learner.ending = "interrupted"
    # "converged" speaks of the last weights, and these are earlier ones.
    if learner.ending == "converged" and 0 < best_epoch < len(history):
        learner.ending = "early_stopping"
    return learner.weights() if best is None else best, learner.ending or "max_epochs", history


@contextmanager
def _progress_bar(total: int, is_shown: bool) -> Iterator[Callable[[int, Record], None]]:
    if not is_shown:
        yield lambda epoch, figures: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    columns = "learning", BarColumn(), "epoch {task.completed}", "{task.description}"
    bar = Progress(*columns, TimeElapsedColumn(), console=Console(stderr=True), transient=True)
    task, due = bar.add_task("", total=total), time.monotonic() + _QUIET_SECONDS

    def show(epoch: int, figures: Record) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + 0.05
            text = ", ".join(f"{name} {value:,.6g}" for name, value in figures.items())
            bar.update(task, completed=epoch, description=text)
            bar.start()

    try:
        yield show
    finally:
        bar.stop()
