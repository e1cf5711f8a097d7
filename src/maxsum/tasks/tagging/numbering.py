"""Columns that number the tokens or name the sentences."""

import re
from dataclasses import replace
from itertools import groupby, pairwise

from maxsum.formats.tagged.headers import SENTENCE_NAME, WORD_NAME
from maxsum.formats.tagged.tokens import TokenTable
from maxsum.tasks.tagging.task import ColumnLayout

SAMPLED_TOKENS = 2000
_NUMBER = re.compile(r"[0-9]+(\.[0-9]*)?(E\+[0-9]+)?")  # a spreadsheet may write 1.0 or 1E+00


def counts(tokens: TokenTable, column: int) -> bool:
    """Whether it has numbers that go up by one in a sentence. A few may be out of step."""
    values, starts = tokens.columns[column][:SAMPLED_TOKENS], set(tokens.starts[:SAMPLED_TOKENS])
    numbers = [float(value) if _NUMBER.fullmatch(value) else -1 for value in values]
    if 10 * numbers.count(-1) > len(numbers):
        return False
    steps = [pair for token, pair in enumerate(pairwise(numbers), start=1) if token not in starts]
    n_up = sum(b == a + 1 for a, b in steps)
    n_back = sum(b == numbers[0] <= 1 and a > b for a, b in steps)
    if not steps:
        return set(numbers) in ({0}, {1}) and len(numbers) > 1
    return n_up >= n_back and 10 * (n_up + n_back) >= 8 * len(steps)


def names_sentences(tokens: TokenTable, column: int) -> bool:
    """Whether each value fills one run of tokens, or opens one of empty cells."""
    values = tokens.columns[column][:SAMPLED_TOKENS]
    runs = [value for value, _ in groupby(filter(str.strip, values))]
    return len(values) > 3 and 0 < 2 * len(runs) <= len(values) and len(set(runs)) == len(runs)


def named_columns(header: tuple[str, ...]) -> tuple[int | None, int | None]:
    """Those of the word and of the sentence id. Beside "token", "text" is the whole sentence."""
    words = [c for c, name in enumerate(header) if WORD_NAME.fullmatch(name)]
    word = min(words, key=lambda c: header[c].lower().startswith("text"), default=None)
    ids = [c for c, name in enumerate(header) if SENTENCE_NAME.fullmatch(name)]
    # After the word, a plain "sent" is as likely to be a feature.
    ids = [c for c in ids if c < (word or 0) or header[c].lower() not in ("sent", "sentence")]
    return word, max(ids, key=lambda c: header[c].lower() != "sentence", default=None)


def arranged(tokens: TokenTable, layout: ColumnLayout) -> TokenTable:
    """With a sentence for each id, or else with a new one also where the numbers start again."""
    words, starts = tokens.columns[layout.inputs[0]], set(tokens.starts)
    if "" in words:
        raise tokens.error(words.index(""), f"the word, in column {layout.inputs[0] + 1}, is empty")
    if layout.sentence_id is not None and (changes := _changes(tokens, layout.sentence_id)):
        starts = {0, *changes, len(words)}
    elif layout.number is not None:
        numbers = tokens.columns[layout.number]
        if _NUMBER.fullmatch(first := numbers[0]) and float(first) <= 1:
            starts.update(token for token, number in enumerate(numbers) if number == first)
    return replace(tokens, starts=sorted(starts))


def _changes(tokens: TokenTable, column: int) -> list[int]:
    """The tokens that begin a sentence. An id stands at each of its tokens, or at the first."""
    ids = [cell.strip(" ") for cell in tokens.columns[column]]
    given = [token for token, cell in enumerate(ids) if cell]
    if len(given) < len(ids) and not any(a and a == b for a, b in pairwise(ids)):
        return given
    firsts = given[:1] + [b for a, b in pairwise(given) if ids[a] != ids[b]]
    earliest = {ids[token]: token for token in reversed(firsts)}
    if again := [token for token in firsts if earliest[ids[token]] != token]:
        doubt = f"the id {ids[again[0]]!r:.60} comes back, and is read as another sentence"
        tokens.warn(again[0], f"{doubt}. The rows of one sentence must stand together")
    return firsts
