"""Which of the three formats a file is in."""

import re
from pathlib import Path

from maxsum.formats.tagged import conllu
from maxsum.formats.tagged.crfsuite import NAMED, WEIGHT, are_named
from maxsum.formats.tagged.tokens import BLANK, GAP, MOST_TITLES, Text, mostly

_CHUNK_LABEL = re.compile(r"O|[BIESLUM]-\S+")


def recognise(text: Text) -> str:
    """By the file's name, or else by its first lines."""
    if conllu.has_other_columns(text):
        return "conll"
    for name in ("conllu", "crfsuite"):
        if f".{name}" in Path(text.name).name.lower():
            return name
    sample = [line.strip(BLANK) for line in text.sample()]
    has_tabs = any("\t" in line for line in sample)
    rows = [line.split("\t") if has_tabs else GAP.split(line) for line in sample]
    words = [row for row in rows if not row[0].startswith("#")]
    is_word = [len(row) > 1 and bool(conllu.WORD_ID.fullmatch(row[0])) for row in words]
    n_titles = is_word.index(True) if any(is_word[: MOST_TITLES + 1]) else 0
    if all(is_word[n_titles:]) and any(len(row) == 10 for row in words[n_titles:]):
        return "conllu"
    if any(line.startswith(f"{WEIGHT}:") for line in sample):
        return "crfsuite"
    return "crfsuite" if _have_labels_first(rows, has_tabs) else "conll"


def _have_labels_first(rows: list[list[str]], has_tabs: bool) -> bool:
    """CRFsuite has its label first, and CoNLL columns have theirs last."""
    if max(map(len, rows), default=0) < 2:
        return False
    firsts, lasts = {row[0] for row in rows}, {row[-1] for row in rows}
    if all(map(_CHUNK_LABEL.fullmatch, firsts)) and len(firsts) > 1:
        return has_tabs or are_named(rows)
    is_even = len(set(map(len, rows))) == 1
    if is_even and not any(map(NAMED.search, lasts)):
        # The last field is a label, or a plain attribute such as "bias" after named ones.
        if all(map(_CHUNK_LABEL.fullmatch, lasts)) or not are_named([row[:-1] for row in rows]):
            return False
        n_values = max(len(set(column)) for column in list(zip(*rows, strict=True))[1:-1])
        is_numbered = mostly(map(str.isdigit, firsts)) and not NAMED.search(rows[0][1])
        return not is_numbered and (len(firsts) < n_values or len(lasts) == 1 < len(firsts))
    steady = set(rows[0]).intersection(*rows) if len(rows) > 1 else set()
    plain = {field for field in steady if not NAMED.search(field)}  # such as "bias"
    if not are_named([[row[0], *(x for x in row[1:] if x not in plain)] for row in rows]):
        return False
    if (has_tabs and not is_even) or (len(lasts) == 1 < len(firsts) and len(rows[-1]) > 2):
        return True
    # Labels such as Case=Nom look like attributes, but are fewer than the words.
    most = max(len({row[i] for row in rows if len(row) > i}) for i in (-1, 1))
    wins_ties = has_tabs or len(rows[-1]) > 2
    return len(firsts) < most + wins_ties
