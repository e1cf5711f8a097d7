"""What stands above the first token: titles, and a header that names the columns."""

import re
from collections.abc import Set
from itertools import islice
from typing import NamedTuple

from maxsum.formats.tagged.tokens import GAP, MOST_TITLES, SNIFFED_LINES, Text, usual

WORD_NAME = re.compile(r"(word|token|form|text)s?", re.IGNORECASE)
LABEL_NAME = re.compile(
    r"([a-z]{2,}[ _-])?(label|tag|[ux]?pos|chunk|ner?|entity|class|target|bio|iob)s?", re.IGNORECASE
)
SENTENCE_NAME = re.compile(
    r"sent(ence)?[ _.-]?(#|idx?|index|no\.?|nr|num|number)|sent(ence)?", re.IGNORECASE
)


class Top(NamedTuple):
    n_lines: int = 0
    header: tuple[str, ...] = ()


def header_of(rows: list[list[str]], names: Set[str], labels: Set[str] = frozenset()) -> list[str]:
    """A row near the top that names the columns, and comes before any label, known or recurring.

    `names`, in lower case, are those of the user's flags or of the training data's header.
    """
    for row in rows[: MOST_TITLES + 1]:
        if len(row) < 2:
            continue
        cells = {cell.lower() for cell in row}
        if names and (names <= cells or cells <= names):
            return row
        recurs = row[-1] and any(other[-1] == row[-1] and other != row for other in rows)
        if recurs or row[-1] in labels:
            break
        has_others = any(map(LABEL_NAME.fullmatch, row)) or any(map(SENTENCE_NAME.fullmatch, row))
        is_comment = row[0].startswith("#") and not (row[0] == "#" and len(row) == len(rows[-1]))
        if has_others and any(map(WORD_NAME.fullmatch, row)) and not is_comment:
            return row
    return []


def find_top(text: Text, lines: list[str], has_tabs: bool, names: Set[str], known: Set[str]) -> Top:
    """A title fits no column, and does not end in a label. `known` are the model's labels."""
    numbered = (pair for pair in enumerate(lines) if pair[1] and not pair[1].startswith("# "))
    sample = dict(islice(numbered, SNIFFED_LINES))
    rows = {
        place: [cell.strip(" ") for cell in line.split("\t")]
        if has_tabs
        else GAP.split(line.lstrip(" \t"))
        for place, line in sample.items()
    }
    if (width := usual(map(len, rows.values()))) < 2:
        return Top()
    # Where spaces separate, a line of more words than there are columns is prose.
    narrow = [row for row in rows.values() if has_tabs or len(row) <= width]
    if header := header_of(narrow, names, known):
        end = next(place for place, row in rows.items() if row is header)
        full = (p for p, row in rows.items() if p < end and sum(map(bool, row)) == width)
        if (place := next(full, None)) is not None:
            cause = f"is passed over as a title, since {sample[end]!r:.60} is taken for the header"
            text.warn(place, f"{sample[place]!r:.60} {cause}")
        return Top(end + 1, tuple(header))
    labels = {row[-1] for row in rows.values() if len(row) == width}

    def is_token(place: int) -> bool:
        return len(rows[place]) == width or GAP.split(sample[place])[-1] in labels

    top = list(islice(rows, MOST_TITLES + 1))
    first = next(filter(is_token, top), 0)
    titles = [place for place in top if place < first and not sample[place].startswith("#")]
    if not titles:
        return Top()
    text.warn(
        titles[0],
        f"{sample[titles[0]]!r:.60} does not have {width} columns, so it is passed over as a title",
    )
    return Top(titles[-1] + 1)
