"""JSON with a limit on nesting, which Python's parser leaves to the size of the stack."""

import json
from typing import Any

import numpy as np

from maxsum.core.errors import InputError

MOST_LEVELS = 64
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
_STEPS = np.zeros(256, np.int8)
_STEPS[list(b"[{")], _STEPS[list(b"]}")] = 1, -1
_AT_ONCE = 1 << 20


def parse_json(data: bytes, name: str) -> Any:
    """Raises `ValueError` unless this is JSON in UTF-8."""
    check_nesting(data, name)
    return json.loads(data.decode())


def check_nesting(data: bytes, name: str) -> None:
    unescaped = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = np.frombuffer(unescaped.translate(None, _NOT_STRUCTURE), np.uint8)
    check_brackets(marks[~np.logical_xor.accumulate(marks == ord('"'))], name)


def check_brackets(marks: Any, name: str) -> None:
    """`marks` are bytes, of which those that are not brackets count for nothing."""
    steps, level = _STEPS[marks], 0
    for first in range(0, len(steps), _AT_ONCE):
        levels = level + steps[first : first + _AT_ONCE].cumsum(dtype=np.int64)
        if levels.max() > MOST_LEVELS:
            raise InputError(f"{name} is nested deeper than the limit of {MOST_LEVELS} levels")
        level = levels[-1]
