"""`cached_property`, without the lock that Python 3.11 shares between all instances.

A property may wait for a kernel to compile. Other threads would queue behind it, and a process
that forked meanwhile would inherit a lock that nobody releases.
"""

import functools
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, TypeVar

_Value = TypeVar("_Value")


def cached_property(getter: Callable[[Any], _Value]) -> "functools.cached_property[_Value]":
    cached = functools.cached_property(getter)
    vars(cached)["lock"] = nullcontext()
    return cached
