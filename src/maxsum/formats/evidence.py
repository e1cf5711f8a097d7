"""Evidence files of the UAI competitions."""

from maxsum.core.arrays import Ints
from maxsum.core.errors import InputError
from maxsum.core.system.files import PathLike
from maxsum.formats.text import name_of, read_utf8
from maxsum.formats.tokens import Tokens


def read_evidence(path: PathLike, counts: Ints) -> dict[int, int]:
    """`{variable: label}` from `count variable label ...`, which may follow a sample count of 1."""
    tokens = Tokens(name_of(path), read_utf8(path), has_c_lines=True)
    numbers = tokens.integers(0, len(tokens), "a whole number of at least 0").tolist()
    if not numbers:
        raise InputError(f"{tokens.name} is empty: a file with no evidence holds 0")
    first = 2 if len(numbers) % 2 == 0 and numbers[0] == 1 else 1
    is_one_sample, starts = len(numbers) - first == 2 * numbers[first - 1], _sample_starts(numbers)
    # The same numbers can fit both layouts, and then the lines tell them apart.
    if len(starts) > 1 and (not is_one_sample or all(map(tokens.starts_line, starts))):
        cause = f"the file has {len(starts)} samples of evidence, and only one is supported"
        raise tokens.error(0, f"{cause}: give each a file, with its numbers on one line")
    if not is_one_sample:
        promised = f"{numbers[first - 1]} observed variables need {2 * numbers[first - 1]} numbers"
        raise tokens.error(first - 1, f"{promised}, but {len(numbers) - first} follow")
    evidence: dict[int, int] = {}
    for place in range(first, len(numbers), 2):
        v, label = numbers[place : place + 2]
        if v >= len(counts):
            raise tokens.expected(place, f"a variable from 0 to {len(counts) - 1}")
        if label >= counts[v]:
            raise tokens.expected(place + 1, f"a value of variable {v}, from 0 to {counts[v] - 1}")
        if evidence.setdefault(v, label) != label:
            raise tokens.error(place, f"variable {v} is observed as both {evidence[v]} and {label}")
    return evidence


def _sample_starts(numbers: list[int]) -> list[int]:
    """Where each sample starts, if the numbers are a count of samples and then as many."""
    at, starts = 1, []
    while at < len(numbers):
        starts.append(at)
        at += 1 + 2 * numbers[at]
    return starts if at == len(numbers) and len(starts) == numbers[0] else []
