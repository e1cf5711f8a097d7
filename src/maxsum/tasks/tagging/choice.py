"""Reading training data: what its columns hold, by the flags or by rule."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from maxsum.core.errors import InputError
from maxsum.core.system.files import PathLike
from maxsum.formats.tagged import conllu, crfsuite
from maxsum.formats.tagged.columns import Known, read_columns
from maxsum.formats.tagged.recognition import recognise
from maxsum.formats.tagged.spreadsheets import with_tabs
from maxsum.formats.tagged.tokens import Text, TokenTable, load
from maxsum.formats.text import within_memory
from maxsum.tasks.tagging import doubts
from maxsum.tasks.tagging.corpus import Corpus
from maxsum.tasks.tagging.numbering import arranged, counts, named_columns
from maxsum.tasks.tagging.task import ColumnLayout, Task, separator_named


class Stated(NamedTuple):
    """The flags that say how to read. A column is a number from 1, or a name."""

    word: str | None = None
    features: str | None = None  # with commas between them, or "none"
    sentence_id: str | None = None
    separator: str | None = None
    comments: bool | None = None
    trees: bool = True

    @property
    def feature_list(self) -> list[str]:
        is_none = (self.features or "none").lower() == "none"
        return [] if is_none else [name.strip() for name in str(self.features).split(",")]


_NOTHING = Stated()


def read_training(
    path: PathLike, file_format: str | None, label: str | None, stated: Stated = _NOTHING
) -> Corpus:
    separator = separator_named(stated.separator)
    with within_memory(path):
        given = load(path)
        text = with_tabs(given, separator)
        has_columns = stated.word or stated.features or stated.sentence_id
        if file_format is None and (file_format := recognise(text)) == "crfsuite" and has_columns:
            file_format = "conll"
        if file_format == "conllu":
            corpus = _treebank(text, label, stated)
        elif file_format == "crfsuite":
            corpus = _attributes(text, label, stated)
        else:
            flags = [label, stated.word, stated.sentence_id, *stated.feature_list]
            names = {name.lower() for name in flags if name and not name.isdecimal()}
            text = with_tabs(given, separator, names=names) if names else text
            tokens = read_columns(text, Known(separator, stated.comments, names))
            corpus = _columns(tokens, label, stated)
    doubts.check_length(corpus.tokens)
    task = replace(
        corpus.task,
        separator=separator or text.separator or corpus.tokens.separator,
        is_separator_stated=separator is not None,
    )
    return replace(corpus, task=task)


def _columns(tokens: TokenTable, label_flag: str | None, stated: Stated) -> Corpus:
    """The word is in the first column that numbers nothing, and the label in the last.

    The features lie between them, or after the word if the label comes before it.
    """
    width, header = len(tokens.columns), tokens.header
    if width < 2:
        raise tokens.error(
            0, "training needs a word and a label, with a space or a tab between, or --separator"
        )
    names = header or [""] * width
    word, sentence_id = named_columns(header)
    if stated.sentence_id:
        is_none = stated.sentence_id.lower() == "none"
        sentence_id = None if is_none else _column(tokens, names, "sentence id", stated.sentence_id)
    last = width - 1 - (sentence_id == width - 1)
    label = _column(tokens, names, "label", label_flag) if label_flag else last
    features = [_column(tokens, names, "feature", name) for name in stated.feature_list]
    free = [c for c in range(width) if c not in (label, sentence_id, *features)]
    if stated.word:
        word = _column(tokens, names, "word", stated.word)
    if sentence_id in (label, word, *features) and not stated.sentence_id:
        sentence_id = None
    if word is None or (word == label and label_flag and not stated.word):
        word = next((c for c in free[:-1] if not counts(tokens, c)), free[-1] if free else label)
    is_word_known = bool(stated.word) or (bool(header) and word == named_columns(header)[0])
    # An index that runs through the file may stand before the numbers that start again.
    number = next((c for c in free[::-1] if c < word and counts(tokens, c)), None)
    if stated.features is None:
        features = [c for c in free if word < c and (c < label or label < word)]
    layout = ColumnLayout([word, *features], label, sentence_id, number)
    if label_flag is None:
        doubts.check_header(tokens, label)
    _require_distinct(tokens, layout)
    doubts.check_words(tokens, layout, is_word_known, bool(stated.sentence_id))
    tokens = arranged(tokens, layout)
    if label_flag is None and not header:
        doubts.check_last_column(tokens, layout, stated.features is not None)
        doubts.check_first_row(tokens, label)
    doubts.check_openings(tokens, layout)
    task = Task("conll", label, width, layout.inputs, sentence_id, number, header)
    return Corpus(replace(task, comments=stated.comments), tokens, layout)


def _treebank(text: Text, label_flag: str | None, stated: Stated) -> Corpus:
    if stated.sentence_id:
        raise InputError(f"{text.name} is CoNLL-U, so --sentence-id needs --format conll")
    tokens = conllu.read_conllu(text)
    answers = conllu.UPOS, conllu.XPOS, conllu.FEATS, conllu.DEPREL
    label = _column(tokens, conllu.COLUMNS, "label", label_flag or "upos", answers)
    word = _column(tokens, conllu.COLUMNS, "word", stated.word or "form")
    features = [_column(tokens, conllu.COLUMNS, "feature", name) for name in stated.feature_list]
    layout = ColumnLayout([word, *features], label)
    _require_distinct(tokens, layout)
    if label == conllu.DEPREL and not stated.trees:
        raise InputError("--label deprel needs the trees, so it cannot go with --no-trees")
    has_heads = set(tokens.columns[conllu.HEAD]) != {"_"}
    has_trees = stated.trees and (has_heads or label == conllu.DEPREL)
    task = Task("conllu", label, len(conllu.COLUMNS), layout.inputs, has_trees=has_trees)
    return Corpus(task, tokens, layout)


def _attributes(text: Text, label_flag: str | None, stated: Stated) -> Corpus:
    if stated.word or stated.features or stated.sentence_id:
        raise InputError("CRFsuite data has no columns for --word, --features or --sentence-id")
    if label_flag not in (None, "1"):
        raise InputError(
            f"{text.name} is read as CRFsuite data, whose label comes first: "
            f"--label {label_flag} needs --format conll"
        )
    tokens = crfsuite.read_crfsuite(text)
    crfsuite.require_tabs(tokens)
    doubts.check_attributes(tokens)
    if tokens.columns[1][0]:
        doubts.check_first_row(tokens, 0)
    task = Task("crfsuite", 0, 2, has_escaped_labels=True)
    return Corpus(task, tokens, task.layout)


def _column(
    tokens: TokenTable, names: Sequence[str], role: str, flag: str, among: Sequence[int] = ()
) -> int:
    columns = among or range(len(names))
    choices = {str(c + 1): c for c in columns} | {names[c].lower(): c for c in columns if names[c]}
    if flag.lower() not in choices:
        listed, name = ", ".join(choices), tokens.text.name
        raise InputError(f"the {role} column of {name} must be one of {listed}, not {flag}")
    if [name.lower() for name in names].count(flag.lower()) > 1:
        raise InputError(f"{tokens.text.name} has several columns named {flag}: give its number")
    return choices[flag.lower()]


def _require_distinct(tokens: TokenTable, layout: ColumnLayout) -> None:
    roles = [("the word", layout.inputs[0]), *(("a feature", c) for c in layout.inputs[1:])]
    taken: dict[int | None, str] = {}
    for role, column in [*roles, ("the label", layout.label), ("the id", layout.sentence_id)]:
        if column is not None and column in taken:
            raise InputError(
                f"column {column + 1} of {tokens.text.name} cannot be both {taken[column]} and "
                f"{role}: see --word, --features, --label and --sentence-id"
            )
        taken[column] = role
