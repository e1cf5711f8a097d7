"""HiGHS in a thread of its own, since Python sees Ctrl-C only while it runs."""

import threading
from queue import Empty, SimpleQueue
from typing import Any

import numpy as np

from maxsum.core.arrays import Floats

_POLL_SECONDS = 0.2


def new_highs(model: Any, options: dict[str, Any]) -> Any:
    import highspy

    highs = highspy.Highs()
    for name, value in {"output_flag": False, "threads": 1, **options}.items():
        highs.setOptionValue(name, value)
    highs.passModel(model)
    return highs


def run_in_this_thread(highs: Any) -> None:
    """On Windows, a thread that ends with HiGHS's scheduler still alive can deadlock."""
    try:
        highs.run()
    finally:
        highs.resetGlobalScheduler(False)


class PausingSolver:
    """HiGHS's integer solver, which runs only while `step` waits for it.

    It pauses where it asks whether to stop. Those points do not depend on the clock, so the steps
    are the same in every run. Once it has branched, only the first check at each node counts.
    """

    def __init__(self, highs: Any) -> None:
        self._highs = highs
        self.bound = -np.inf  # on the objective, which is minimised
        self.solution: Floats | None = None
        self.is_finished, self.n_nodes = False, 0
        self._orders: SimpleQueue[int] = SimpleQueue()
        self._pauses: SimpleQueue[None] = SimpleQueue()
        self._checks_left, self._is_cancelled, self._is_running = 0, False, False
        highs.cbMipInterrupt += self._at_check
        highs.cbMipImprovingSolution += self._at_solution
        self._thread = threading.Thread(target=self._solve, name="maxsum-highs")
        self._thread.start()

    def step(self, checks: int, seconds: float) -> int:
        """Let it pass this many checks, or wait this long. Returns how many it passed."""
        if not self._is_running:
            self._is_running = True
            self._orders.put(checks)
        try:
            self._pauses.get(timeout=min(max(seconds, 0.0), threading.TIMEOUT_MAX / 2))
        except Empty:
            return 0
        self._is_running = False
        return checks - self._checks_left

    def close(self) -> None:
        """If it is between two checks, it ends by itself at the next."""
        self._is_cancelled = True
        self._orders.put(0)
        if not self._is_running:
            self._thread.join()

    def _await_order(self) -> None:
        # The interpreter waits for this thread at exit, so an order may never come.
        while not self._checks_left and not self._is_cancelled:
            try:
                self._checks_left = self._orders.get(timeout=_POLL_SECONDS)
            except Empty:
                if not threading.main_thread().is_alive():
                    self._is_cancelled = True

    def _solve(self) -> None:
        try:
            self._await_order()
            if not self._is_cancelled:
                run_in_this_thread(self._highs)
                self._read_the_end()
        finally:
            # The callbacks hold this object, which holds HiGHS's memory.
            self._highs.cbMipInterrupt.clear()
            self._highs.cbMipImprovingSolution.clear()
            self.is_finished = True
            self._pauses.put(None)

    def _read_the_end(self) -> None:
        status, solution = self._highs.getModelStatus().name, self._highs.getSolution()
        if solution.value_valid:
            self.solution = np.array(solution.col_value)
        if status in ("kInfeasible", "kObjectiveBound"):
            self.bound = np.inf
        elif status == "kOptimal":
            self.bound = self._highs.getInfo().mip_dual_bound

    def _at_check(self, event: Any) -> None:
        self.bound = max(self.bound, event.data_out.mip_dual_bound)
        is_new = not 0 < event.data_out.mip_node_count == self.n_nodes
        self.n_nodes = event.data_out.mip_node_count
        if is_new and not self._is_cancelled:
            self._checks_left -= 1
            if not self._checks_left:
                self._pauses.put(None)
                self._await_order()
        if self._is_cancelled:
            event.interrupt()

    def _at_solution(self, event: Any) -> None:
        self.solution = np.array(event.data_out.mip_solution)
