"""Columns as spreadsheets save them: other separators, quotes, titles and a header."""

import csv
import io
import re
import warnings
from collections import Counter
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from maxsum.core.errors import InputError

SNIFFED_LINES, MOST_TITLES = 200, 10
GAP = re.compile(r"[ \t]+")
_QUOTED = re.compile(r'"(?:[^"]|"")++"')
_FORMULA = re.compile(r"\s*[-=+@]")
_NUMBER = re.compile(r"[\d.,]+")
_WORD_NAME = re.compile(r"(word|token|form|text)s?", re.IGNORECASE)
LABEL_NAME = re.compile(
    r"([a-z]+[ _-])?(label|tag|[ux]?pos|chunk|ner?|entity|class|target|bio|iob)s?", re.IGNORECASE
)


class Top(NamedTuple):
    """What stands above the first token."""

    n_lines: int = 0
    header: tuple[str, ...] = ()


def with_tabs(lines: list[str]) -> tuple[list[str], str | None]:
    """A table with commas, semicolons, bars or quotes as plain tabs, and the separator that it had.

    Other text is left alone, and has no separator.
    """
    sample = list(islice(filter(str.strip, lines), SNIFFED_LINES))
    if 2 * sum("\t" in line for line in sample) > len(sample):
        separator = "\t" if _has_quoted_cells(lines) else None
    else:
        separator = next((mark for mark in ",;|" if _separates(mark, sample)), None)
    if separator is None:
        return lines, None
    return ["\t".join(_cells(line, separator)).rstrip("\t") for line in lines], separator


def as_row(line: str, separator: str) -> str:
    """The inverse, for a spreadsheet. An apostrophe keeps a cell from being run as a formula."""
    cells = [f"'{cell}" if _FORMULA.match(cell) else cell for cell in line.split("\t")]
    row = io.StringIO()
    csv.writer(row, delimiter=separator, lineterminator="").writerow(cells if line else [])
    return row.getvalue()


def _cells(line: str, separator: str) -> list[str]:
    if '"' in line:
        # A quotation mark that opens no cell is a token.
        with suppress(csv.Error):
            return next(csv.reader([line], delimiter=separator, skipinitialspace=True, strict=True))
    return [cell.strip(" ") for cell in line.split(separator)]


def _separates(mark: str, sample: list[str]) -> bool:
    """Whether there is a header, or most lines have as many cells and no spaces to split them."""
    lines = [line for line in sample if line.strip(f'{mark} "')]
    rows = [_cells(line, mark) for line in lines]
    if any(map(_is_header, rows[: MOST_TITLES + 1])):
        return True
    widths = Counter(
        len(row) for row in rows if sum(map(bool, row)) > 1 and not any(map(GAP.search, row))
    )
    are_numbers = all(map(_NUMBER.fullmatch, lines))
    return 2 * max(widths.values(), default=0) >= max(len(rows), 3) and not are_numbers


def _has_quoted_cells(lines: list[str]) -> bool:
    """A spreadsheet quotes every cell, or those with a quotation mark, which it doubles."""
    cells = [cell for line in lines if '"' in line for cell in line.split("\t") if '"' in cell]
    if not cells or not all(cell == '""' or _QUOTED.fullmatch(cell) for cell in cells):
        return False
    n_cells = sum(line.count("\t") + 1 for line in lines if line)
    return 2 * len(cells) > n_cells or any('""' in cell[1:-1] for cell in cells)


def _is_header(row: list[str]) -> bool:
    return any(map(_WORD_NAME.fullmatch, row)) and any(map(LABEL_NAME.fullmatch, row))


def find_top(lines: list[str], name: str) -> Top:
    """A title fits no column, and does not end in a label."""
    numbered = ((number, line) for number, line in enumerate(lines, start=1) if line)
    sample = dict(islice(numbered, SNIFFED_LINES))
    has_tabs = 2 * sum("\t" in line for line in sample.values()) > len(sample)
    rows = {
        number: [cell.strip(" ") for cell in line.split("\t")] if has_tabs else GAP.split(line)
        for number, line in sample.items()
    }
    width = max(widths := Counter(map(len, rows.values())), key=widths.__getitem__, default=0)
    if width < 2:
        return Top()
    labels = Counter(row[-1] for row in rows.values() if len(row) == width)
    top = dict(islice(rows.items(), MOST_TITLES + 1))
    for number, row in top.items():
        if labels[row[-1]] > 1:
            break
        if _is_header(row):
            if not _WORD_NAME.fullmatch(row[0]):
                raise InputError(
                    f"{name}, line {number}: the first column is {row[0]!r:.60}, but it must hold "
                    "the words. A blank row ends a sentence"
                )
            return Top(number, tuple(row))
    first = next((n for n, row in top.items() if len(row) == width or row[-1] in labels), 1)
    if titles := [n for n, row in top.items() if n < first and not row[0].startswith("#")]:
        warnings.warn(
            f"{name}, line {titles[0]}: {sample[titles[0]]!r:.60} does not have {width} columns, "
            "so it is passed over as a title",
            stacklevel=2,
        )
    return Top(first - 1)
