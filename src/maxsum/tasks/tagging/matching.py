"""Reading new text for a tagger: matching its columns to those of the training data."""

import re
from collections.abc import Callable, Iterator, Set
from itertools import accumulate, chain
from typing import NamedTuple

from maxsum.core.errors import InputError
from maxsum.core.system.files import PathLike
from maxsum.formats.tagged import conllu, crfsuite
from maxsum.formats.tagged.columns import LAYOUT, Known, are_bare, read_columns
from maxsum.formats.tagged.headers import LABEL_NAME
from maxsum.formats.tagged.spreadsheets import with_tabs
from maxsum.formats.tagged.tokens import BLANK, GAP, Text, TokenTable, found, load, mostly
from maxsum.formats.text import within_memory
from maxsum.learning.parametrisation.linear import Factored
from maxsum.learning.predictor import Predictor
from maxsum.tasks.tagging.corpus import Corpus
from maxsum.tasks.tagging.numbering import SAMPLED_TOKENS, arranged, counts, named_columns
from maxsum.tasks.tagging.task import ColumnLayout, Task, separator_named

# A label with a tab or a line end would forge columns and rows where it is written.
_FIELD = re.compile("[^\t\r\n\0\ud800-\udfff]+")
_IF_SENTENCES = "For a sentence to a line, predict takes --sentence-per-line"


class Trained(NamedTuple):
    """What reading needs to know of a model."""

    task: Task
    labels: Set[str] = frozenset()
    attributes: Callable[[], Set[str]] = frozenset  # of CRFsuite data, listed only on demand


def tagger_of(classifier: Predictor, name: str) -> Trained:
    model = classifier._fitted
    try:
        task = Task(**model.notes["tagging"])
        is_tagger = task.is_sound and all(map(_FIELD.fullmatch, model.classes.values))
    except (KeyError, TypeError):
        is_tagger = False
    if not is_tagger or not isinstance(model.parametrisation, Factored):
        raise InputError(f"{name} is a maxsum model, but `maxsum train` did not make it")
    return Trained(task, set(model.classes.values), lambda: set(classifier.feature_names_))


def read_like(tagger: Trained, path: PathLike, separator: str | None = None) -> Corpus:
    """Read a file in the way that the training data was read, unless `separator` is given."""
    task, names = tagger.task, {name.lower() for name in tagger.task.header}
    stated = separator_named(separator) or (task.separator if task.is_separator_stated else None)
    with within_memory(path):
        text = with_tabs(load(path), stated, task.separator, names)
        if task.format == "conllu":
            return Corpus(task, conllu.read_conllu(text), task.layout)
        if task.format == "crfsuite":
            tokens = crfsuite.read_crfsuite(text)
            if not _start_with_labels(tagger, tokens):
                return Corpus(task, tokens, ColumnLayout([0, 1], None))
            crfsuite.require_tabs(tokens)
            return Corpus(task, tokens, task.layout)
        is_bare = stated != " " and _is_bare(tagger, text)
        tokens = read_columns(text, Known(stated, task.comments, names, tagger.labels, is_bare))
        layout = _by_name(task, tokens) or _by_place(tagger, tokens)
        _doubt(tagger, tokens, layout, separator is not None)
        return Corpus(task, arranged(tokens, layout), layout)


def read_sentences(task: Task, path: PathLike) -> Corpus:
    """A sentence on each line, with spaces between its tokens. A blank line is an empty one."""
    inputs = task.layout.inputs
    if task.format == "crfsuite" or inputs[1:] or (task.format == "conllu" and inputs != [1]):
        raise InputError("--sentence-per-line gives only words, but the model takes other features")
    with within_memory(path):
        text = load(path)
        sentences = [list(filter(None, GAP.split(line.strip(BLANK)))) for line in text.lines]
    if not (words := list(chain.from_iterable(sentences))):
        raise InputError(f"{text.name} holds no sentence")
    places = [place for place, sentence in enumerate(sentences) for _ in sentence]
    columns = [words]
    if task.format == "conllu":
        columns = [["_"] * len(words) for _ in conllu.COLUMNS]
        columns[0] = [str(i + 1) for sentence in sentences for i in range(len(sentence))]
        columns[conllu.FORM] = words
    tokens = TokenTable(
        text, columns, places, list(accumulate(map(len, sentences), initial=0)), " "
    )
    return Corpus(task, tokens, ColumnLayout([conllu.FORM if columns[1:] else 0], None))


def _start_with_labels(tagger: Trained, tokens: TokenTable) -> bool:
    """CRFsuite data has labels, or marks in their place, unless it starts with known attributes."""
    firsts, labels = tokens.columns[0], {"", "_", *tagger.labels}
    others = {x for x in set(firsts) if x not in labels and crfsuite.unescaped(x) not in labels}
    if not others:
        return True
    known = tagger.attributes()
    named = {first for first in others if crfsuite.name_and_value(first)[0] in known}
    n_labelled = sum(first not in others for first in firsts)
    if not named:
        is_like_labels = any(map(crfsuite.NAMED.search, tagger.labels))
        return bool(n_labelled) or is_like_labels or not all(map(crfsuite.NAMED.search, others))
    if sum(first in named for first in firsts) > n_labelled:
        return False
    raise tokens.error(
        next(token for token, first in enumerate(firsts) if first in named),
        "this starts with an attribute, but other lines with a label: put a tab before it",
    )


def _is_bare(tagger: Trained, text: Text) -> bool:
    """Whether each line is one word. Spaces do not split it if they split no training token."""
    task, sample = tagger.task, text.sample()
    if len(task.layout.inputs) > 1 or any("\t" in line.strip(BLANK) for line in sample):
        return False
    if are_bare(text):
        return True
    if task.separator in (None, " ") or task.layout.inputs != [0]:
        return False
    rows, labels = [GAP.split(line.strip(BLANK)) for line in sample], {"_", *tagger.labels}
    return not mostly(row[-1] in labels or row[0].isdecimal() for row in rows)


def _by_name(task: Task, tokens: TokenTable) -> ColumnLayout | None:
    """If both headers name the inputs, the columns may be in any order."""
    header, trained = [name.lower() for name in tokens.header], task.layout

    def find(column: int | None) -> int | None:
        name = task.header[column].lower() if task.header and column is not None else None
        return header.index(name) if name and header.count(name) == 1 else None

    inputs = [own for column in trained.inputs if (own := find(column)) is not None]
    if len(inputs) < len(trained.inputs):
        return None
    label, sentence_id = find(trained.label), find(trained.sentence_id)
    others = [c for c, name in enumerate(header) if name not in map(str.lower, task.header)]
    renamed = [c for c in others if LABEL_NAME.fullmatch(header[c])]
    if label is None and renamed == [trained.label]:
        label = trained.label
    if sentence_id is None and (named := named_columns(tokens.header)[1]) in others:
        sentence_id = named
    numbers = (c for c in range(inputs[0])[::-1] if c != sentence_id and counts(tokens, c))
    return ColumnLayout(inputs, label, sentence_id, next(numbers, None))


def _by_place(tagger: Trained, tokens: TokenTable) -> ColumnLayout:
    """The layout of this width that the header, the numbers and the labels bear out."""
    task, width = tagger.task, len(tokens.columns)
    word, sentence_id = named_columns(tokens.header)
    layouts = [layout for size, layout in _layouts(task) if size == width]
    is_numbered = task.input_columns is not None and width > 1 and counts(tokens, 0)
    if n_extra := word or int(is_numbered):
        number = n_extra - 1 if counts(tokens, n_extra - 1) else None
        layouts += [
            _moved(layout, lambda c: c + n_extra)._replace(number=number)
            for size, layout in _layouts(task)
            if size + n_extra == width and layout.number is None
        ]
    if word is not None:
        layouts = [layout for layout in layouts if layout.inputs[0] == word]
    if not layouts:
        n = len(task.layout.inputs)
        hint = f". {_IF_SENTENCES}" if n == 1 and not tokens.header else ""
        raise tokens.error(
            0, f"{found(width)}, but the model takes {n}, or {n + 1} with the label. {LAYOUT}{hint}"
        )

    def merit(layout: ColumnLayout) -> tuple[bool, ...]:
        has_labels = layout.label is not None and _are_labels(tagger, tokens, layout.label)
        has_numbers = layout.number is None or counts(tokens, layout.number)
        has_words = not counts(tokens, layout.inputs[0])
        return has_labels, has_words, has_numbers, layout.label is None

    best = max(layouts, key=merit)
    if best.number is not None and not counts(tokens, best.number):
        best = best._replace(number=None)
    is_free = best.sentence_id is None and sentence_id not in (*best.inputs, best.label)
    return best._replace(sentence_id=sentence_id) if is_free else best


def _layouts(task: Task) -> Iterator[tuple[int, ColumnLayout]]:
    """Each width that new text may have, with what its columns then hold.

    It has the training data's columns: all of them, those up to the last that is used, those
    that are used, or only the word and the features. The label may be left out of each.
    """
    layout = task.layout
    used = {c for c in (*layout.inputs, *layout[1:]) if c is not None}
    needed = {*layout.inputs, task.label_column}
    choices = [range(task.n_columns), range(max(used) + 1), used, needed]
    for has_label in (True, False):
        for columns in choices:
            if task.input_columns is None and not has_label and columns is choices[0]:
                continue  # the first taggers took that width for the columns up to the label
            kept = sorted(c for c in columns if has_label or c != task.label_column)
            yield len(kept), _moved(layout, {c: place for place, c in enumerate(kept)}.get)


def _moved(layout: ColumnLayout, place: Callable[[int], int | None]) -> ColumnLayout:
    inputs = [own for column in layout.inputs if (own := place(column)) is not None]
    others = layout.label, layout.sentence_id, layout.number
    return ColumnLayout(inputs, *(None if column is None else place(column) for column in others))


def _are_labels(tagger: Trained, tokens: TokenTable, column: int) -> bool:
    return mostly(cell in tagger.labels for cell in tokens.columns[column][:SAMPLED_TOKENS])


def _doubt(
    tagger: Trained, tokens: TokenTable, layout: ColumnLayout, is_separator_given: bool
) -> None:
    last, some = layout.inputs[-1], slice(SAMPLED_TOKENS)
    is_numeric = len(tokens.columns) > 1 and counts(tokens, layout.inputs[0])
    if is_numeric and tagger.task.input_columns is not None:
        tokens.warn(0, f"column {layout.inputs[0] + 1} counts the tokens, but is read as the words")
    if layout.label is not None:
        values = set(tokens.columns[layout.label][some])
        if len(values) > 1 and values.isdisjoint({"_", *tagger.labels}):
            tokens.warn(
                0,
                f"column {layout.label + 1} is read as labels, but has none of the model's. "
                f"If the columns are split wrongly, give --separator. {_IF_SENTENCES}",
            )
    elif len(tokens.columns) == 1:
        if not is_separator_given and mostly(" " in word for word in tokens.columns[0][some]):
            tokens.warn(0, f"each line is read as one token. {_IF_SENTENCES}")
    elif layout.inputs[1:] and not tokens.header:
        values = set(tokens.columns[last][some])
        if len(values) > 1 and values <= tagger.labels:
            tokens.warn(0, f"column {last + 1} is read as a feature, but holds the model's labels")
