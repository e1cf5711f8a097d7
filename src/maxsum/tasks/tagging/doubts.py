"""Checks of a reading against the training data. Each message names the flag that settles it."""

import re
import warnings
from collections import Counter

from maxsum.core.errors import InputError
from maxsum.formats.tagged.crfsuite import NAMED
from maxsum.formats.tagged.headers import LABEL_NAME, WORD_NAME
from maxsum.formats.tagged.tokens import TokenTable, mostly
from maxsum.learning.inputs.schemes import is_chunk_label
from maxsum.tasks.tagging.numbering import SAMPLED_TOKENS, counts, names_sentences
from maxsum.tasks.tagging.task import ColumnLayout

_LONG_SENTENCE, _MANY_LABELS, _ENOUGH_TOKENS = 200, 20, 10
_NUMBER = re.compile(r"\d+([-_.:]\d+)*")
_FILLERS = {"", "-", "--", "*", "_"}


def check_header(tokens: TokenTable, last: int) -> None:
    """The last column is about to be taken for the labels."""
    if tokens.header and not LABEL_NAME.fullmatch(tokens.header[last]):
        raise InputError(
            f"the last column of {tokens.text.name} is named {tokens.header[last]!r:.60}: "
            "give the column to learn with --label"
        )


def check_words(
    tokens: TokenTable, layout: ColumnLayout, is_known: bool, is_id_stated: bool
) -> None:
    """Numbers and ids must not be taken for words, nor ids be passed over."""
    name, word = tokens.text.name, layout.inputs[0]
    if len(tokens.starts) == 2 and layout.sentence_id is None and not is_id_stated:
        for column in set(range(word)) - {layout.label, layout.number, *layout.inputs}:
            values = set(tokens.columns[column])
            if layout.number is None and len(values) > 1 and names_sentences(tokens, column):
                raise InputError(
                    f"{name} has no blank line, but column {column + 1} may name its sentences: "
                    f"give --sentence-id {column + 1}, or --sentence-id none"
                )
    if is_known:
        return
    words, has_others = tokens.columns[word][:SAMPLED_TOKENS], len(layout.inputs) > 1
    is_steady = [names_sentences(tokens, column) for column in layout.inputs]
    if is_steady[0] and not all(is_steady):
        raise InputError(
            f"column {word + 1} of {name} stays the same from token to token: give "
            f"--sentence-id {word + 1} if it names the sentences, or the words' column with --word"
        )
    is_numeric = has_others and all(map(_NUMBER.fullmatch, words))
    if len(words) >= _ENOUGH_TOKENS and (is_numeric or counts(tokens, word)):
        tokens.warn(
            0, f"column {word + 1} holds numbers, and is read as the words: --word says which is"
        )


def check_last_column(tokens: TokenTable, layout: ColumnLayout, has_stated_features: bool) -> None:
    """Nothing but its place says that it holds the labels."""
    name, last = tokens.text.name, layout.label or 0
    labels, words = tokens.columns[last], tokens.columns[layout.inputs[0]]
    distinct = set(labels)
    are_chunks = (given := distinct - {"_"}) and all(map(is_chunk_label, given))
    if (are_chunks and layout.number is None) or _have_own_outside(distinct):
        return
    if _are_chunk_labels(set(words[:SAMPLED_TOKENS])):
        first = layout.inputs[0] + 1
        raise InputError(f"column {first} of {name} holds labels, not words: give --label {first}")
    others = [] if has_stated_features else layout.inputs[1:]
    tagged = [c for c in others if _are_chunk_labels(set(tokens.columns[c][:SAMPLED_TOKENS]))]
    if are_chunks and not tagged:
        return
    varied = [c for c in others if len(set(tokens.columns[c][:SAMPLED_TOKENS]) - _FILLERS) > 1]
    some = labels[:SAMPLED_TOKENS]
    fillers = _FILLERS if tagged else _FILLERS - {"_"}  # `_` is also a token without a label
    likely = (tagged or varied or [last])[0] + 1
    advice = f"give the column to learn with --label, such as --label {likely}"
    if varied and len(distinct) == 1 and len(labels) > 3:
        raise InputError(
            f"the last column of {name} is always {labels[0]!r:.60}: {advice}. "
            "If the label comes first, before attributes, give --format crfsuite"
        )
    is_notes = mostly(cell in fillers or " " in cell for cell in some)
    if varied and (is_notes or (tagged and layout.number is not None and not are_chunks)):
        raise InputError(f"the last column of {name} looks like notes, not labels: {advice}")
    n_labels, n_words = len(set(some)), len(set(words[:SAMPLED_TOKENS]))
    named = [set(tokens.columns[c][:SAMPLED_TOKENS]) for c in others]
    if any(len(own) >= n_words and all(map(NAMED.search, own)) for own in named):
        doubt = "is read as columns, but may be a label and attributes: see --format and --label"
    elif n_labels > max(2 * n_words, _MANY_LABELS):
        doubt = "has more labels than words. If the label comes first, give --label 1"
    elif tagged or (layout.number is not None and len(varied) > 0):
        doubt = f"is learned from column {last + 1}, though {likely} fits too: --label says which"
    elif varied and n_labels > 2 and len(tokens.starts) == 2 and names_sentences(tokens, last):
        doubt = f"may name its sentences in its last column: if so, give --sentence-id {last + 1}"
    elif varied and n_labels > max(len(some) / 2, _MANY_LABELS):
        doubt = f"has a new label at most tokens. If they are notes, {advice}"
    else:
        return
    warnings.warn(f"{name} {doubt}", stacklevel=2)


def check_first_row(tokens: TokenTable, column: int) -> None:
    """A title or a header that fits the columns shows as a label that never comes again."""
    cells = tokens.columns[column]
    labels = Counter(cells[: tokens.starts[min(100, len(tokens.starts) - 1)]])
    is_odd = labels[cells[0]] == 1 and labels.total() > 4 * len(labels)
    has_names = WORD_NAME.fullmatch(tokens.columns[0][0]) or LABEL_NAME.fullmatch(cells[0])
    if is_odd and (has_names or tokens.text.separator or tokens.starts[1] == 1):
        tokens.warn(
            0,
            f"this is read as a token with the label {cells[0]!r:.60}. If it is a title or a "
            "header, delete it, or name the header's column with --label",
        )


def check_openings(tokens: TokenTable, layout: ColumnLayout) -> None:
    """Comments with a sign other than # show as one word whose label is new in each sentence."""
    firsts = tokens.starts[:-1][:SAMPLED_TOKENS]
    words, labels = (
        {tokens.columns[column][token] for token in firsts}
        for column in (layout.inputs[0], layout.label or 0)
    )
    if len(words) == 1 and len(labels) == len(firsts) > 3:
        tokens.warn(0, f"every sentence starts with the token {min(words)!r:.60}: comments need #")


def check_attributes(tokens: TokenTable) -> None:
    """In CRFsuite data, any stray line is a label without attributes."""
    firsts, rests = tokens.columns
    labels = {first for first, rest in zip(firsts, rests, strict=True) if rest.strip()}
    if labels and (strays := set(firsts) - labels):
        token = next(token for token, first in enumerate(firsts) if first in strays)
        doubt = f"this is read as a token with the label {firsts[token]!r:.60}"
        tokens.warn(token, f"{doubt}. If it is a title, delete it")


def check_length(tokens: TokenTable) -> None:
    if len(tokens.starts) == 2 and tokens.starts[1] > _LONG_SENTENCE:
        warnings.warn(
            f"{tokens.text.name} has no blank line between sentences, so it is read as one. "
            "If a column names them, give --sentence-id",
            stacklevel=2,
        )


def _have_own_outside(values: set[str]) -> bool:
    """Whether they are chunk labels, with a filler such as - for O."""
    return (
        "O" not in values and len(values & _FILLERS) == 1 and _are_chunk_labels(values - _FILLERS)
    )


def _are_chunk_labels(values: set[str]) -> bool:
    return all(map(is_chunk_label, values)) and any(len(value) > 2 for value in values)
