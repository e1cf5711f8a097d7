"""Limits on work and time.

Work is counted, not timed, so a run that a work limit ends is repeatable. A unit is about a
nanosecond on a current core.
"""

import math
from copy import copy
from numbers import Real
from typing import Any

from maxsum.core.arrays import nearest_float
from maxsum.core.errors import InputError
from maxsum.core.kernels.jit import clock
from maxsum.core.result import StopReason

DEFAULT_WORK = 2e9
# Kernels cannot be interrupted, so they hand back control after this much.
_SLICE = 5e6
# In seconds: a unit of work on cold memory, and the overrun that is let pass.
_SLOWEST_UNIT, _GRACE = 4e-9, 0.04


class Budget:
    def __init__(
        self, time_limit: float | None, work_limit: float | None, n_threads: int = 1
    ) -> None:
        self.began, self.n_threads = clock(), n_threads
        self._parent: Budget | None = None
        self.spent = self._taken_back = 0.0
        self._deadline = self.began + check_limit(time_limit, "time_limit")
        self._work_limit = check_limit(work_limit, "work_limit")
        self._halt: StopReason | None = None
        self._has_no_limit = time_limit is None and work_limit is None

    def set_default(self, work: float = DEFAULT_WORK) -> "Budget":
        """Allow this much more work, unless the caller gave a limit."""
        if self._has_no_limit:
            self._work_limit = self.spent + work
        return self

    def fork(self) -> "Budget":
        """A budget for one thread, which `allow` fills and `take_back` empties."""
        fork = copy(self)
        fork._parent, fork.n_threads, fork._has_no_limit = self, 1, False
        fork._taken_back = fork.spent
        return fork

    def allow(self, work: float) -> None:
        self._work_limit = self.spent + work

    def take_back(self, fork: "Budget") -> None:
        """A fork that has met a limit cannot go on, so that limit ends the whole solve."""
        self.spent += fork.spent - fork._taken_back
        fork._taken_back = fork.spent
        if reason := fork.stop_reason:
            self.halt(reason)

    @property
    def _halted_by(self) -> StopReason | None:
        return self._halt or (self._parent._halted_by if self._parent else None)

    @property
    def has_limit(self) -> bool:
        return min(self._deadline, self._work_limit) < math.inf

    def could_spend(self, work: float) -> bool:
        return work <= min(self.work_left, 1e9 * self.seconds_left)

    @property
    def seconds_left(self) -> float:
        return self._deadline - clock()

    @property
    def work_left(self) -> float:
        return self._work_limit - self.spent

    @property
    def stop_reason(self) -> StopReason | None:
        """The limit that has been reached, if any."""
        if reason := self._halted_by:
            return reason
        if self.work_left <= 0:
            return "work_limit"
        return "time_limit" if self.seconds_left <= 0 else None

    def has_time_for(self, work: float) -> bool:
        """Asked before a step that cannot be paused. If it would overrun, the time is up now."""
        if work * _SLOWEST_UNIT > self.seconds_left + _GRACE:
            self.halt("time_limit")
        return self.stop_reason is None

    def halt(self, reason: StopReason) -> None:
        self._halt = self._halt or reason

    def next_slice(self, until: float = math.inf) -> int:
        """The work for one kernel call, or 0 at a limit or once `until` units are spent."""
        if self.stop_reason:
            return 0
        return max(math.ceil(min(_SLICE, self.work_left, until - self.spent)), 0)


def check_limit(limit: Any, name: str) -> float:
    if limit is None:
        return math.inf
    is_number = isinstance(limit, (float, Real)) and not isinstance(limit, bool)
    if not (is_number and nearest_float(limit) >= 0):
        raise InputError(f"{name} must be a number of at least 0, or None, not {limit!r}")
    return nearest_float(limit)
