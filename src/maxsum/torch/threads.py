"""Sharing a batch among PyTorch's threads."""

from collections.abc import Callable
from itertools import pairwise
from typing import TypeVar

import torch

from maxsum.core.system.threads import in_threads

_Value = TypeVar("_Value")
_MOST_PARTS, _LEAST_WORK = 16, 1_000_000


def in_parts(work: Callable[[int, int], _Value], size: int, total_work: int) -> list[_Value]:
    """`work(first, last)` for runs of examples. The runs do not depend on the number of threads,
    so neither do the sums of their gradients."""
    n_parts = max(min(size, _MOST_PARTS, total_work // _LEAST_WORK), 1)
    runs = list(pairwise(size * part // n_parts for part in range(n_parts + 1)))
    return in_threads(lambda run: work(*run), runs, torch.get_num_threads())
