"""A file as a sequence of numbers and words, each of which knows its line."""

import json
import re
from contextlib import suppress

import numpy as np

from maxsum.core.arrays import Floats, Ints, first_true
from maxsum.core.errors import InputError
from maxsum.core.kernels.jit import inline, kernel
from maxsum.formats.numbers import POWERS_OF_TEN, Bytes, parse_number
from maxsum.formats.text import MOST_BYTES

_PLAIN, _SPACE, _BRACKET, _QUOTE = range(4)
_HASH, _SLASH, _C, _BACKSLASH, _LF, _CR = b"#/c\\\n\r"
_LONGEST_CAUSE = 400
_INFINITIES = {
    sign + word: float(sign + word) for sign in ("", "+", "-") for word in ("inf", "infinity")
}


def _roles(spaces: bytes = b"", brackets: bytes = b"", quotes: bytes = b"") -> Bytes:
    roles = np.zeros(256, np.uint8)
    roles[:33] = roles[list(spaces)] = _SPACE
    roles[list(brackets)], roles[list(quotes)] = _BRACKET, _QUOTE
    return roles


_SPACED, _JSON = _roles(), _roles(b",:", b"{}[]", b'"')
_COLON = re.compile(rb'"?\s*:')


class Tokens:
    """The tokens of a file. A `#` at the start of one opens a comment to the end of the line.

    So does `//` outside quotes if the file is `like_json`, and the word `c` at the start of a line
    if it `has_c_lines`.

    Attributes:
        values: Each token's nearest double, or NaN if it is not a number.
        words: The places of the tokens that are not written in digits.
        long: The places of the numbers left to Python. These include all whose nearest double may
            be a different integer, 0 or infinite.
    """

    def __init__(
        self, name: str, data: bytes, *, like_json: bool = False, has_c_lines: bool = False
    ) -> None:
        if len(data) > MOST_BYTES:
            raise InputError(f"{name} is larger than the limit of 2 GiB")
        self.name, self._data = name, data
        room = len(data) if like_json else len(data) // 2 + 1
        spans, values = np.empty((room, 2), np.int32), np.empty(room)
        roles = _JSON if like_json else _SPACED
        text = np.frombuffer(data, np.uint8)
        count = _scan(text, roles, like_json, has_c_lines, POWERS_OF_TEN, spans, values)
        self._spans, self.values = spans[:count], values[:count]
        self.words = self.long = (~np.isfinite(self.values)).nonzero()[0]
        if len(self.words):
            is_word = np.isnan(self.values[self.words])
            self.words, self.long = self.words[is_word], self.words[~is_word]
            self.values[self.long] = [float(text) for text in self.raw(self.long)]

    def __len__(self) -> int:
        return len(self.values)

    def raw(self, places: Ints) -> list[bytes]:
        data, (starts, ends) = self._data, self._spans[places].T.tolist()
        return [data[start:end] for start, end in zip(starts, ends, strict=True)]

    def lone_bytes(self) -> Bytes:
        """The tokens that are one byte long."""
        starts, ends = self._spans.T
        return np.frombuffer(self._data, np.uint8)[starts[ends - starts == 1]]

    def text(self, place: int) -> str:
        """The token without its quotes and escapes, or "" beyond the end."""
        if place >= len(self):
            return ""
        start, end = self._spans[place]
        return unescaped(self._data[start:end])

    def is_key(self, place: int) -> bool:
        """Whether a colon follows the token."""
        return place < len(self) and bool(_COLON.match(self._data, self._spans[place, 1]))

    def is_quoted(self, place: int) -> bool:
        start, end = self._spans[place]
        return self._data[start - 1 : start] == self._data[end : end + 1] == b'"'

    def starts_line(self, place: int) -> bool:
        gap = self._data[self._spans[place - 1, 1] : self._spans[place, 0]]
        return place == 0 or b"\n" in gap or b"\r" in gap

    def accept_infinities(self, places: Ints, plain: float = np.inf) -> None:
        """Read "inf", which stands for `plain`, and its like as numbers at these places."""
        texts, known = self.raw(places), _INFINITIES | {"inf": plain}
        meaning = {text: known.get(text.decode().lower(), np.nan) for text in set(texts)}
        self.values[places] = [meaning[text] for text in texts]

    def line(self, place: int) -> int:
        before = self._data[: self._spans[min(place, len(self) - 1), 0] if len(self) else 0]
        return 1 + (before.count(b"\n") or before.count(b"\r"))

    def error(self, place: int, cause: str) -> InputError:
        return InputError(f"{self.name}, line {self.line(place)}: {cause:.{_LONGEST_CAUSE}}")

    def expected(self, place: int, what: str) -> InputError:
        found = f"found {self.text(place)[:40]!r}" if place < len(self) else "the file ends"
        return self.error(place, f"expected {what}, but {found}")

    def integer(self, place: int, what: str, least: int = 0) -> int:
        value = float(self.values[place]) if place < len(self) else np.nan
        if not (value >= least and value.is_integer()):
            raise self.expected(place, what)
        return int(value)

    def integers(self, first: int, count: int, what: str, least: int = 0) -> Ints:
        values = self.values[first : first + min(count, len(self))]
        fault = first_true(~((values >= least) & (values < 2.0**53) & (values == np.floor(values))))
        if fault is not None or len(values) < count:
            raise self.expected(first + (len(values) if fault is None else fault), what)
        return values.astype(np.int64)


def unescaped(raw: bytes) -> str:
    if b"\\" in raw:
        with suppress(ValueError):
            # Half a surrogate pair cannot be encoded, and so stays as it was written.
            return str(json.loads(f'"{raw.decode()}"').encode().decode())
    return raw.decode()


@inline
def _is_slashes(data: Bytes, at: int) -> bool:
    return data[at] == _SLASH and at + 1 < len(data) and data[at + 1] == _SLASH


@inline
def _is_c_line(data: Bytes, at: int) -> bool:
    if data[at] != _C or (at + 1 < len(data) and data[at + 1] > 32):
        return False
    return at == 0 or data[at - 1] == _LF or data[at - 1] == _CR


@kernel
def _scan(
    data: Bytes,
    roles: Bytes,
    has_slashes: bool,
    has_c_lines: bool,
    powers: Floats,
    spans: Ints,
    values: Floats,
) -> int:
    count = at = 0
    size = len(data)
    while at < size:
        role = roles[data[at]]
        if role == _SPACE:
            at += 1
            continue
        if (
            data[at] == _HASH
            or (has_slashes and _is_slashes(data, at))
            or (has_c_lines and _is_c_line(data, at))
        ):
            while at < size and data[at] != _LF and data[at] != _CR:
                at += 1
            continue
        start = at + (role == _QUOTE)
        value, end = parse_number(data, start, powers)
        number_end = end
        if role == _BRACKET:
            end = start + 1
        elif role == _QUOTE:
            while end < size and roles[data[end]] != _QUOTE and data[end] != _LF:
                end = min(end + 1 + (data[end] == _BACKSLASH), size)
        else:
            while end < size and roles[data[end]] == _PLAIN:
                if has_slashes and _is_slashes(data, end):
                    break
                end += 1
        spans[count, 0], spans[count, 1] = start, end
        values[count] = value if end == number_end else np.nan
        count += 1
        at = end + (role == _QUOTE)
    return count
