"""Labelled sentences: CoNLL columns, CoNLL-U, and CRFsuite's data format."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from maxsum.core.errors import InputError
from maxsum.formats.spreadsheets import GAP, MOST_TITLES, SNIFFED_LINES, WORD_NAME, Top, find_top

CONLLU_COLUMNS = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
LAYOUT = "Each line holds one token, and a blank line ends a sentence"
_WORD_ID = re.compile(r"[0-9]+([-.][0-9]+)?")
_ATTRIBUTE = re.compile(r"((?:\\.|[^\\:])*+\\?)(?::(.*))?", re.DOTALL)
_OPENING = re.compile(r"#|[0-9]+(-[0-9]+)?[ \t]")
_CHUNK_LABEL = re.compile(r"O|[BIES]-\S+")
_NAMED = re.compile(r".[=:].")


class Sentence(NamedTuple):
    rows: list[list[str]]  # the fields of each token
    lines: list[int]  # where each token stands, counted from 1


def found(row: list[str]) -> str:
    return f"found {len(row)} column{'s' * (len(row) != 1)}"


def guess_format(lines: list[str]) -> str:
    sample = [line.strip(" \t") for line in lines[:SNIFFED_LINES] if line.strip()]
    has_tabs = any("\t" in line for line in sample)
    rows = [line.split("\t") if has_tabs else GAP.split(line) for line in sample]
    words = [row for row in rows if not row[0].startswith("#")]
    is_word = [len(row) > 1 and bool(_WORD_ID.fullmatch(row[0])) for row in words]
    n_titles = is_word.index(True) if any(is_word[: MOST_TITLES + 1]) else 0
    if all(is_word[n_titles:]) and any(len(row) == 10 for row in words[n_titles:]):
        return "conllu"
    if max(map(len, rows), default=0) < 2:
        return "conll"
    # CRFsuite has its label first, and CoNLL columns have theirs last.
    firsts, lasts = {row[0] for row in rows}, {row[-1] for row in rows}
    if all(map(_CHUNK_LABEL.fullmatch, firsts)) and len(firsts) > 1:
        return "crfsuite"
    if len(set(map(len, rows))) == 1 and not any(map(_NAMED.search, lasts)):
        return "conll"
    if not _are_named(rows):
        return "conll"
    if has_tabs and len(set(map(len, rows))) > 1:
        return "crfsuite"
    # Labels such as Case=Nom look like attributes, but are fewer than the words.
    most = max(len({row[i] for row in rows if len(row) > i}) for i in (-1, 1))
    wins_ties = has_tabs or len(rows[-1]) > 2
    return "crfsuite" if len(firsts) < most + wins_ties else "conll"


def _are_named(rows: list[list[str]]) -> bool:
    attributes = [field for row in rows for field in row[1:]]
    return 2 * sum(bool(_NAMED.search(field)) for field in attributes) > len(attributes)


def are_bare(lines: list[str]) -> bool:
    """Whether these are tokens alone, some of which may hold spaces, and not two columns."""
    tokens = [line for line in _cleaned(lines[:SNIFFED_LINES]) if line and line[0] != "#"]
    n_single = sum(not GAP.search(line) for line in tokens)
    return 3 * n_single >= len(tokens) and not any("\t" in line for line in tokens)


def _cleaned(lines: list[str]) -> list[str]:
    stripped = (line.strip(" \t\x1a") for line in lines)
    return ["" if line[:10].upper() == "-DOCSTART-" else line for line in stripped]


def read_columns(
    lines: list[str], name: str, is_one_column: bool, is_table: bool
) -> tuple[list[Sentence], Top]:
    """A token on each line, and a blank line between sentences. Tabs or spaces separate."""
    lines = _cleaned(lines)
    top = Top() if is_one_column else find_top(lines, name)
    if is_one_column and is_table and WORD_NAME.fullmatch(lines[0]):
        top = Top(1, (lines[0],))
    if top.header:  # files that were joined repeat it
        header = lines[top.n_lines - 1]
        lines = ["" if line == header else line for line in lines]
    lines[: top.n_lines] = [""] * top.n_lines
    # Only where tabs alone separate can a token hold a space.
    tabs = {line.count("\t") for line in lines if line and (line[0] != "#" or "\t" in line)}
    has_tabs_only = is_one_column or (len(tabs) == 1 and tabs != {0})
    sentences = []
    for numbers in _blocks(lines):
        some = [lines[number - 1] for number in numbers]
        rows = [
            [field.strip(" ") for field in line.split("\t")] if has_tabs_only else GAP.split(line)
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
    if top.header and sentences and len(top.header) != len(sentences[0].rows[0]):
        raise InputError(
            f"{name}, line {sentences[0].lines[0]}: {found(sentences[0].rows[0])}, "
            f"but the header names {len(top.header)}"
        )
    return sentences, top


def _without_comments(sentence: Sentence, width: int, name: str) -> Sentence:
    """ "#" is also a word, so a line is a comment only if it does not fit the columns."""
    kept = Sentence([], [])
    for row, line in zip(*sentence, strict=True):
        if len(row) == width:
            kept.rows.append(row)
            kept.lines.append(line)
        elif not row[0].startswith("#"):
            raise InputError(
                f"{name}, line {line}: {found(row)}, but most lines have {width}. {LAYOUT}"
            )
    return kept


def read_conllu(lines: list[str], name: str) -> list[Sentence]:
    """The words of each sentence. Comments, multiword tokens and empty nodes are passed over."""
    top = [line.lstrip(" \t") for line in lines[: MOST_TITLES + 1]]
    n_titles = next((i for i, line in enumerate(top) if _OPENING.match(line)), 0)
    sentences = []
    for numbers in _blocks([""] * n_titles + lines[n_titles:]):
        sentence = Sentence([], [])
        for number in (number for number in numbers if not lines[number - 1].startswith("#")):
            line = lines[number - 1].strip(" \t")
            row = line.split("\t") if "\t" in line else GAP.split(line)
            if len(row) != 10:
                raise InputError(
                    f"{name}, line {number}: CoNLL-U has 10 columns, but found {len(row)}"
                )
            if row[0] == str(len(sentence.rows) + 1):
                sentence.rows.append(row)
                sentence.lines.append(number)
            elif row[0].isdigit() or not _WORD_ID.fullmatch(row[0]):
                raise InputError(
                    f"{name}, line {number}: expected word {len(sentence.rows) + 1}, "
                    f"not {row[0]!r:.60}"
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
                f"{name}, line {line}: the head is {row[6]!r:.60}, not 0 or a word of the sentence"
            )
    return [numbers[row[6]] for row in sentence.rows]


def read_crfsuite(lines: list[str], name: str) -> list[Sentence]:
    """A label and then attributes on each line, with tabs between them."""
    if not any("\t" in line for line in lines):
        spaced = [GAP.split(line.strip(" ")) for line in lines]
        lines = list(map("\t".join, spaced)) if _are_named(spaced) else lines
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
                f"{name}, line {line}: the value of {field!r:.60} is not a number. "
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
