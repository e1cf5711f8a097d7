"""Columns as spreadsheets save them: other separators, quotes, titles and a header."""

import csv
import io
import math
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

from maxsum.core.errors import InputError

SNIFFED_LINES, MOST_TITLES = 200, 10
GAP = re.compile(r"[ \t]+")
_QUOTED = re.compile(r'"(?:[^"]|"")++"')
_QUOTED_ROW = re.compile(rf"{_QUOTED.pattern}( {_QUOTED.pattern})+")
_FORMULA = re.compile(r"\s*[-=+@]")
_NUMBER = re.compile(r"[\d.,]+")
WORD_NAME = re.compile(r"(word|token|form|text)s?", re.IGNORECASE)
LABEL_NAME = re.compile(
    r"([a-z]{2,}[ _-])?(label|tag|[ux]?pos|chunk|ner?|entity|class|target|bio|iob)s?", re.IGNORECASE
)


class Top(NamedTuple):
    """What stands above the first token."""

    n_lines: int = 0
    header: tuple[str, ...] = ()


def with_tabs(lines: list[str], name: str) -> tuple[list[str], str | None]:
    """A spreadsheet's table as plain tabs, and the separator that it had.

    Other text is left alone, and has no separator.
    """
    sample = list(islice(filter(str.strip, lines), SNIFFED_LINES))
    has_tabs = _mostly("\t" in line for line in sample)
    separator = "\t" if has_tabs else _find_separator(sample, ".csv" in name.lower()[-8:])
    if separator is None:
        return lines, None
    has_quotes = not has_tabs or _has_quoted_cells(lines)
    some = [row for row in _rows(sample, separator, has_quotes) if any(row)]
    header = _trimmed(_header_of(some))
    if not has_quotes and not header:
        return lines, None
    width = len(header) or _usual(len(_trimmed(row)) for row in some)
    most = math.inf if has_tabs else _usual(map(len, some)) + 1
    return list(_tabbed(_rows(lines, separator, has_quotes), width, most, name)), separator


def _tabbed(rows: Iterable[list[str]], width: int, most: float, name: str) -> Iterator[str]:
    """Below the titles, the empty cells that end a row become `_`, as far as `width`."""
    has_begun = False
    for number, cells in enumerate(rows, start=1):
        row = _trimmed(cells)
        if not row and len(cells) > most:
            raise InputError(
                f"{name}, line {number}: found {len(cells)} empty cells, which is more than the "
                "table has. A separator inside a cell needs quotes"
            )
        has_begun |= len(row) == width
        yield "\t".join(row + ["_"] * len(cells[len(row) : width]) if row and has_begun else row)


def as_row(line: str, separator: str) -> str:
    """The inverse, for a spreadsheet. An apostrophe keeps a cell from being run as a formula."""
    cells = [f"'{cell}" if _FORMULA.match(cell) else cell for cell in line.split("\t")]
    row = io.StringIO()
    csv.writer(row, delimiter=separator, lineterminator="").writerow(cells if line else [])
    return row.getvalue()


def _rows(lines: list[str], separator: str, has_quotes: bool = True) -> list[list[str]]:
    """A row for each line. On a line whose quotes are not valid CSV, they are tokens."""
    rows: list[list[str]] = []
    if has_quotes:
        with suppress(csv.Error):
            rows = list(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True))
    if len(rows) != len(lines):
        if has_quotes and len(lines) > 1:  # one such line must not unquote the others
            return [row for line in lines for row in _rows([line], separator)]
        rows = [line.split(separator) for line in lines]
    return [[cell.strip(" ") for cell in row] for row in rows]


def _trimmed(row: list[str]) -> list[str]:
    return row[: max((i + 1 for i, cell in enumerate(row) if cell), default=0)]


def _mostly(flags: Iterable[Any]) -> bool:
    counts = Counter(map(bool, flags))
    return counts[True] > counts[False]


def _usual(counts: Iterable[int]) -> int:
    return max(tally := Counter(counts), key=tally.__getitem__, default=0)


def _find_separator(sample: list[str], is_csv: bool) -> str | None:
    for mark in ",;|":
        if _separates(mark, sample, is_csv):
            return mark
    if _mostly(map(_QUOTED_ROW.fullmatch, sample)):
        return " "
    return "," if is_csv and not _mostly(map(GAP.search, sample)) else None


def _separates(mark: str, sample: list[str], is_csv: bool) -> bool:
    """Whether there is a header, or most lines have as many cells and no spaces to split them."""
    lines = (line for line in sample if line.strip(f'{mark} "'))
    rows = _rows([line for line in lines if is_csv or not _NUMBER.fullmatch(line)], mark)
    widths = Counter(
        len(row)
        for row in rows
        if sum(map(bool, row)) > 1 and (is_csv or not any(map(GAP.search, row)))
    )
    return bool(_header_of(rows)) or 2 * max(widths.values(), default=0) >= max(len(rows), 3)


def _has_quoted_cells(lines: list[str]) -> bool:
    """A spreadsheet quotes every cell, or those with a comma or a quotation mark, which doubles."""
    cells = [cell for line in lines if '"' in line for cell in line.split("\t") if '"' in cell]
    if not cells or not all(cell == '""' or _QUOTED.fullmatch(cell) for cell in cells):
        return False
    n_cells = sum(line.count("\t") + 1 for line in lines if line)
    is_needed = all("," in cell for cell in cells) or any('""' in cell[1:-1] for cell in cells)
    return is_needed or 2 * len(cells) > n_cells


def _header_of(rows: list[list[str]]) -> list[str]:
    """A row near the top that names a word and a label, and comes before any label that recurs."""
    for row in rows[: MOST_TITLES + 1]:
        if len(row) > 1 and row[-1] and any(o[-1] == row[-1] and o != row for o in rows):
            break
        if (
            not row[0].startswith("#")
            and any(map(WORD_NAME.fullmatch, row))
            and any(map(LABEL_NAME.fullmatch, row))
        ):
            return row
    return []


def find_top(lines: list[str], name: str) -> Top:
    """A title fits no column, and does not end in a label."""
    numbered = ((number, line) for number, line in enumerate(lines, start=1) if line)
    sample = dict(islice(numbered, SNIFFED_LINES))
    has_tabs = _mostly("\t" in line for line in sample.values())
    rows = {
        number: [cell.strip(" ") for cell in line.split("\t")] if has_tabs else GAP.split(line)
        for number, line in sample.items()
    }
    if (width := _usual(map(len, rows.values()))) < 2:
        return Top()
    # Where spaces separate, a line of more words than there are columns is prose.
    if header := _header_of([row for row in rows.values() if has_tabs or len(row) <= width]):
        number = next(n for n, row in rows.items() if row is header)
        if not WORD_NAME.fullmatch(header[0]):
            raise InputError(
                f"{name}, line {number}: the first column is {header[0]!r:.60}, but it must hold "
                "the words. A blank row ends a sentence"
            )
        return Top(number, tuple(header))
    labels = {row[-1] for row in rows.values() if len(row) == width}

    def is_token(number: int) -> bool:
        return len(rows[number]) == width or GAP.split(sample[number])[-1] in labels

    top = list(islice(rows, MOST_TITLES + 1))
    first = next(filter(is_token, top), 1)
    if titles := [n for n in top if n < first and not sample[n].startswith("#")]:
        warnings.warn(
            f"{name}, line {titles[0]}: {sample[titles[0]]!r:.60} does not have {width} columns, "
            "so it is passed over as a title",
            stacklevel=2,
        )
    return Top(first - 1)
