"""Tagging schemes, which write a sentence's chunks as a label for each token.

A label is O, or a mark and a type, as in B-PER. A mark has one of four roles: it begins a chunk
(B), is inside one (I, M), ends one (E, L), or is a chunk of a single token (S, U).
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import pairwise
from typing import Any

from maxsum.core.errors import InputError

# The marks of a chunk's first, inner and last token, and of a chunk of one token.
# In IOB1, a chunk that follows one of its own type begins with B instead.
SCHEMES = {"bio": "BIIB", "bioes": "BIES", "bilou": "BILU", "bmes": "BMES", "iob1": "IIII"}
_OTHER_NAMES = {"iob2": "bio", "iobes": "bioes", "bioul": "bilou", "biluo": "bilou"}
MAY_GO_ON, GOES_ON = "BIM", "IMEL"
_MARKS = "BIMELSU"


def scheme_named(name: str, what: str) -> str:
    """Its key in `SCHEMES`, from any case of any of its usual names."""
    if (scheme := _OTHER_NAMES.get(name.lower(), name.lower())) not in SCHEMES:
        raise InputError(f"{what} must be pairs of labels or one of {list(SCHEMES)}, not {name!r}")
    return scheme


def is_chunk_label(label: Any, scheme: str | None = None) -> bool:
    """Whether it is O, or a mark of this scheme or of any, alone or with a type."""
    marks = _MARKS if scheme is None else f"B{SCHEMES[scheme]}"
    return label == "O" or (
        isinstance(label, str) and label[:1] in list(marks) and label[1:2] in "-_"
    )


def schemes_of(labels: Iterable[Any]) -> list[str]:
    """Those that have all these labels."""
    distinct = set(labels)
    return [name for name in SCHEMES if all(is_chunk_label(label, name) for label in distinct)]


def require_chunk_labels(labels: Iterable[Any], scheme: str | None, needs: str) -> None:
    for label in labels:
        if not is_chunk_label(label, scheme):
            others = schemes_of([label])
            hint = f', which belongs to "{others[0]}"' if others else ""
            raise InputError(f"{needs} labels such as O and B-PER, not {label!r}{hint}")


def chunks(labels: Sequence[str], strict: str | None = None) -> Iterator[tuple[str, int, int]]:
    """Each chunk's type, start and end, as conlleval finds them: a stray I starts a chunk.

    With `strict`, only those that are well formed in that scheme, as seqeval finds them.
    """
    start = 0
    for end, (label, following) in enumerate(pairwise([*labels, "O"]), start=1):
        if _joins(label, following):
            continue
        if label != "O" and strict == "iob1":
            # An ill-formed B is no part of a chunk, nor does it end one that is a lone B.
            is_lost = label[0] == following[0] == "B" and not _are_alike(label, following)
            before = labels[start - 1] if start else "O"
            start += labels[start][0] == "B" and not _are_alike(before, label)
            if start < end and not is_lost:
                yield label[2:], start, end
        elif label != "O" and (not strict or _is_whole(labels[start:end], strict)):
            yield label[2:], start, end
        start = end


def repaired(labels: list[Any], starts: Iterable[int], scheme: str) -> list[Any]:
    """The same chunks, well formed. The sentences lie end to end, and `starts` has the last end.

    `None`, and any label from outside the scheme, stays, and suits whatever stands beside it.
    """
    before, after = ["O", *labels], [*labels[1:], "O", "O"]
    for start in starts:
        before[start] = after[start - 1] = "O"
    return list(map(_repairer(scheme), before, labels, after))


def _repairer(scheme: str) -> Callable[[Any, Any, Any], Any]:
    first, inner, last, single = list(SCHEMES[scheme])

    @cache
    def repair(before: Any, label: Any, after: Any) -> Any:
        if label == "O" or not is_chunk_label(label, scheme):
            return label
        knows_before, knows_after = (is_chunk_label(other, scheme) for other in (before, after))
        if scheme == "iob1":
            return f"I{label[1:]}" if knows_before and not _are_alike(before, label) else label
        goes_on = _joins(before, label) if knows_before else label[0] in GOES_ON
        is_open = _joins(label, after) if knows_after else label[0] in MAY_GO_ON
        return ((single, first), (last, inner))[goes_on][is_open] + label[1:]

    return repair


def _are_alike(a: str, b: str) -> bool:
    return a != "O" and b != "O" and a[2:] == b[2:]


def _joins(a: str, b: str) -> bool:
    return a[0] in MAY_GO_ON and b[0] in GOES_ON and a[2:] == b[2:]


def _is_whole(chunk: Sequence[str], scheme: str) -> bool:
    first, _, last, single = list(SCHEMES[scheme])
    return (chunk[0][0], chunk[-1][0]) == ((first, last) if len(chunk) > 1 else (single, single))
