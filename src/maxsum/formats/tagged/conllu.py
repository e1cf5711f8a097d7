"""CoNLL-U, the format of Universal Dependencies: https://universaldependencies.org/format.html"""

import re

import numpy as np

from maxsum.formats.tagged.tokens import BLANK, GAP, MOST_TITLES, Text, TokenTable, sentences_of

COLUMNS = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
FORM, UPOS, XPOS, FEATS, HEAD, DEPREL, MISC = 1, 3, 4, 5, 6, 7, 9
WORD_ID = re.compile(r"[0-9]+([-.][0-9]+)?")
_OPENING = re.compile(r"#|[0-9]+([-.][0-9]+)?[ \t]")
_DECLARATION = re.compile(r"# *global\.columns *=(.*)")
_AS_COLUMNS = "For other columns, train with --format conll"


def fields_of(line: str) -> list[str]:
    line = line.strip(BLANK)
    return line.split("\t") if "\t" in line else GAP.split(line)


def has_other_columns(text: Text) -> bool:
    """Whether it is CoNLL-U Plus, whose first line may declare any columns."""
    declared = _DECLARATION.match(text.lines[0])
    return declared is not None and tuple(declared[1].lower().split()) != COLUMNS


def read_conllu(text: Text) -> TokenTable:
    """The words of each sentence. Comments, multiword tokens and empty nodes are passed over."""
    if has_other_columns(text):
        raise text.error(0, f"these are not the columns of CoNLL-U. {_AS_COLUMNS}")
    top = [line.lstrip(" \t") for line in text.lines[: MOST_TITLES + 1]]
    n_titles = next((i for i, line in enumerate(top) if _OPENING.match(line)), 0)
    is_token, is_blank = np.zeros((2, len(text.lines)), bool)
    cells: list[str] = []
    expected = 1
    for place, line in enumerate(text.lines[n_titles:], start=n_titles):
        if line.startswith("#"):
            continue
        if (row := fields_of(line)) == [""]:
            is_blank[place], expected = True, 1
        elif len(row) != len(COLUMNS):
            raise text.error(place, f"CoNLL-U has 10 columns, but found {len(row)}. {_AS_COLUMNS}")
        elif row[0] == str(expected):
            is_token[place], expected = True, expected + 1
            cells += row
        elif row[0].isdigit() or not WORD_ID.fullmatch(row[0]):
            raise text.error(place, f"expected word {expected}, not {row[0]!r:.60}")
    columns = [cells[column :: len(COLUMNS)] for column in range(len(COLUMNS))]
    # Only these three may hold spaces, so around any other they are padding.
    for column in set(range(len(COLUMNS))) - {FORM, COLUMNS.index("lemma"), MISC}:
        columns[column] = [cell.strip(" ") for cell in columns[column]]
    return TokenTable(text, columns, *sentences_of(is_token, is_blank, text.name))


def parents(tokens: TokenTable, start: int, end: int) -> list[int] | None:
    """Each word's head, counted from 0, with -1 for the root. `None` if no word has one."""
    heads = tokens.columns[HEAD][start:end]
    if heads.count("_") == len(heads):
        return None
    numbers = {str(head): head - 1 for head in range(len(heads) + 1)}
    for token, head in enumerate(heads, start=start):
        if head not in numbers:
            raise tokens.error(token, f"the head is {head!r:.60}, not 0 or a word of the sentence")
    return [numbers[head] for head in heads]
