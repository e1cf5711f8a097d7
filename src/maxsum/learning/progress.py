"""Running a learner, with a history, a progress bar on terminals, and Ctrl-C."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from maxsum.core.jit import clock
from maxsum.learning.learner import Ending, Learner, Record

# Fits shorter than this finish without a flicker.
_QUIET_SECONDS = 0.2


def train(learner: Learner, max_epochs: int, verbose: bool) -> tuple[Ending, list[Record]]:
    history: list[Record] = []
    began = clock()
    try:
        with _progress_bar(
            max_epochs, verbose and sys.stderr is not None and sys.stderr.isatty()
        ) as show:
            for figures in learner.epochs():
                history.append({"epoch": len(history) + 1, "seconds": clock() - began, **figures})
                show(len(history), figures)
                if learner.ending or len(history) == max_epochs:
                    break
    except KeyboardInterrupt:
        return "interrupted", history
    return learner.ending or "max_epochs", history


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
