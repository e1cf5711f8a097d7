"""Labelled sentences: CoNLL columns, CoNLL-U, and CRFsuite's data format."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from maxsum.core.errors import InputError

CONLLU_COLUMNS = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
_GAP = re.compile(r"[ \t]+")
_WORD_ID = re.compile(r"[0-9]+([-.][0-9]+)?")
_ATTRIBUTE = re.compile(r"((?:\\.|[^\\:])*\\?)(?::(.*))?", re.DOTALL)
_CHUNK_LABEL = re.compile(r"O|[BIES]-\S+")
_NAMED = re.compile(r".[=:].")
_SNIFFED_LINES = 200


class Sentence(NamedTuple):
    rows: list[list[str]]  # the fields of each token
    lines: list[int]  # where each token stands, counted from 1


def guess_format(lines: list[str]) -> str:
    rows = [line.strip(" \t").split("\t") for line in lines[:_SNIFFED_LINES] if line.strip()]
    words = [row for row in rows if not row[0].startswith("#")]
    if (
        words
        and all(len(row) > 1 and _WORD_ID.fullmatch(row[0]) for row in words)
        and any(len(row) == 10 for row in words)
    ):
        return "conllu"
    if max(map(len, rows), default=0) < 2:
        return "conll"
    # CRFsuite has its label first, and CoNLL columns have theirs last.
    if all(_CHUNK_LABEL.fullmatch(row[0]) for row in rows) and len({row[0] for row in rows}) > 1:
        return "crfsuite"
    if len(set(map(len, rows))) == 1 and not any(_NAMED.search(row[-1]) for row in rows):
        return "conll"
    attributes = [field for row in rows for field in row[1:]]
    return (
        "crfsuite"
        if 2 * sum(bool(_NAMED.search(x)) for x in attributes) > len(attributes)
        else "conll"
    )


def read_columns(lines: list[str], name: str, is_one_column: bool = False) -> list[Sentence]:
    """A token on each line, and a blank line between sentences. Tabs or spaces separate."""
    lines = [
        "" if line.lstrip(" \t").startswith("-DOCSTART-") else line.strip(" \t\x1a")
        for line in lines
    ]
    # Only where tabs alone separate can a token hold a space.
    tabs = {line.count("\t") for line in lines if line and (line[0] != "#" or "\t" in line)}
    has_tabs_only = is_one_column or (len(tabs) == 1 and tabs != {0})
    sentences = []
    for numbers in _blocks(lines):
        some = [lines[number - 1] for number in numbers]
        rows = [
            [field.strip(" ") for field in line.split("\t")] if has_tabs_only else _GAP.split(line)
            for line in some
        ]
        sentences.append(Sentence(rows, numbers))
    widths = Counter(len(row) for sentence in sentences for row in sentence.rows)
    if len(widths) > 1:
        usual = widths.most_common(1)[0][0]
        sentences = [
            kept
            for sentence in sentences
            if (kept := _without_comments(sentence, usual, name)).rows
        ]
    return sentences


def _without_comments(sentence: Sentence, width: int, name: str) -> Sentence:
    """ "#" is also a word, so a line is a comment only if it does not fit the columns."""
    kept = Sentence([], [])
    for row, line in zip(*sentence, strict=True):
        if len(row) == width:
            kept.rows.append(row)
            kept.lines.append(line)
        elif not row[0].startswith("#"):
            raise InputError(
                f"{name}, line {line}: found {len(row)} columns, but most lines have {width}"
            )
    return kept


def read_conllu(lines: list[str], name: str) -> list[Sentence]:
    """The words of each sentence. Comments, multiword tokens and empty nodes are passed over."""
    sentences = []
    for numbers in _blocks(lines):
        sentence = Sentence([], [])
        for number in (number for number in numbers if not lines[number - 1].startswith("#")):
            line = lines[number - 1].strip(" \t")
            row = line.split("\t") if "\t" in line else _GAP.split(line)
            if len(row) != 10:
                raise InputError(
                    f"{name}, line {number}: CoNLL-U has 10 columns, but found {len(row)}"
                )
            if row[0] == str(len(sentence.rows) + 1):
                sentence.rows.append(row)
                sentence.lines.append(number)
            elif row[0].isdigit() or not _WORD_ID.fullmatch(row[0]):
                raise InputError(
                    f"{name}, line {number}: expected word {len(sentence.rows) + 1}, not {row[0]!r}"
                )
        if sentence.rows:
            sentences.append(sentence)
    return sentences


def parents(sentence: Sentence, name: str) -> list[int]:
    """Each CoNLL-U word's head, counted from 0, with -1 for the root."""
    numbers = {str(head): head - 1 for head in range(len(sentence.rows) + 1)}
    for row, line in zip(*sentence, strict=True):
        if row[6] not in numbers:
            raise InputError(
                f"{name}, line {line}: the head is {row[6]!r}, not 0 or a word of the sentence"
            )
    return [numbers[row[6]] for row in sentence.rows]


def read_crfsuite(lines: list[str], name: str) -> list[Sentence]:
    """A label and then attributes on each line, with tabs between them."""
    for number, line in enumerate(lines, start=1):
        if "\t" not in line and (" " in line.strip() or "=" in line):
            raise InputError(f"{name}, line {number}: CRFsuite data needs a label and then a tab")
    return [
        Sentence([lines[number - 1].split("\t") for number in numbers], numbers)
        for numbers in _blocks(lines)
    ]


def attributes(fields: list[str], name: str, line: int) -> list[str] | dict[str, float]:
    """CRFsuite's `name` or `name:value`, in which a backslash escapes a colon or a backslash."""
    fields = [text for field in fields if (text := field.strip(" "))]
    joined = "".join(fields)
    if ":" not in joined and "\\" not in joined:
        return fields
    values: dict[str, float] = {}
    for field in fields:
        match = _ATTRIBUTE.fullmatch(field)
        assert match is not None
        try:
            value = float(match[2] or 1)
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise InputError(
                f"{name}, line {line}: the value of {field!r} is not a number. "
                "Write a colon in a name as \\:"
            )
        key = re.sub(r"\\([\\:])", r"\1", match[1])
        values[key] = values.get(key, 0.0) + value
    return values


def _blocks(lines: list[str]) -> Iterator[list[int]]:
    block: list[int] = []
    for number, line in enumerate([*lines, ""], start=1):
        if line.strip(" \t\x1a"):
            block.append(number)
        elif block:
            yield block
            block = []
