"""Files of sentences as samples, and tags back into such files."""

import re
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from maxsum.core.errors import InputError, place_of
from maxsum.core.files import PathLike
from maxsum.core.graph import Graph
from maxsum.formats import conll
from maxsum.formats.spreadsheets import LABEL_NAME, WORD_NAME, Top, as_row, with_tabs
from maxsum.formats.text import name_of, read_lines, within_memory
from maxsum.learning.classifier import MaxSumClassifier
from maxsum.learning.features.vocabulary import Vocabulary
from maxsum.learning.inputs.constraints import SCHEMES, is_chunk_label, read_forbidden
from maxsum.learning.inputs.samples import Sample

# A label with a tab or a line end would forge columns and rows where it is written.
_FIELD = re.compile("[^\t\r\n\ud800-\udfff]+")
_LONG_SENTENCE = 200


@dataclass(frozen=True)
class Task:
    """How to read a file. It is stored with the model."""

    format: str
    label_column: int  # counted from 0
    n_columns: int  # of a labelled line in CoNLL columns

    @property
    def n_inputs(self) -> int:
        """The columns before the label. Later ones are other answers, which new text lacks."""
        return self.label_column or self.n_columns - 1

    @property
    def is_sound(self) -> bool:
        widths = {"conll": self.n_columns, "conllu": len(conll.CONLLU_COLUMNS), "crfsuite": 1}
        are_counts = type(self.label_column) is type(self.n_columns) is int
        return are_counts and 0 <= self.label_column < widths.get(self.format, 0)


@dataclass(frozen=True)
class Corpus:
    task: Task
    name: str
    lines: list[str]
    sentences: list[conll.Sentence]
    top: Top
    separator: str | None  # if the file is a spreadsheet's table

    @property
    def has_labels(self) -> bool:
        return self.task.format != "conll" or len(self.sentences[0].rows[0]) > self.task.n_inputs

    def samples(self) -> list[Any]:
        column = self.task.label_column
        if self.task.format == "conllu":
            return [self._tree(sentence) for sentence in self.sentences]
        if self.task.format == "crfsuite":
            return [
                [
                    conll.attributes(row[1:], self.name, line)
                    for row, line in zip(*sentence, strict=True)
                ]
                for sentence in self.sentences
            ]
        inputs = slice(column) if column else slice(int(self.has_labels), None)
        return [[row[inputs] for row in sentence.rows] for sentence in self.sentences]

    def labels(self) -> list[list[str | None]]:
        """`_`, or an empty field, means unlabelled."""
        if not self.has_labels:
            raise InputError(
                f"{self.name} has no label column: "
                f"the model's labels were in column {self.task.label_column + 1}"
            )
        labels = (
            [row[self.task.label_column].strip(" ") for row in s.rows] for s in self.sentences
        )
        return [[None if label in ("", "_") else label for label in some] for some in labels]

    def tagged(self, predictions: list[Any]) -> Iterator[str]:
        """The file's lines: label added (columns), put in (CoNLL-U) or alone (CRFsuite)."""
        lines, column = self.lines[: None if self.lines[-1] else -1], self.task.label_column
        for sentence, labels in zip(self.sentences, predictions, strict=True):
            for row, number, label in zip(*sentence, map(str, labels), strict=True):
                line = lines[number - 1].rstrip(" \t")
                if self.task.format == "conll":
                    has_tabs = self.separator or "\t" in line or " " in row[0]
                    label = line + ("\t" if has_tabs else " ") + label
                elif self.task.format == "conllu":
                    label = "\t".join([*row[:column], label, *row[column + 1 :]])
                lines[number - 1] = label
        if self.top.header:
            lines[self.top.n_lines - 1] += "\tpredicted" if self.separator else " predicted"
        return (as_row(line, self.separator) if self.separator else line for line in lines)

    @contextmanager
    def naming_lines(self) -> Iterator[None]:
        """Put a line of the file in place of the sample and node that an error names."""
        try:
            yield
        except InputError as error:
            if (found := place_of(error)) is None:
                raise
            place, rest = found
            node = place.items[0] if place.items and place.kind == "node" else 0
            line = self.sentences[place.sample].lines[node]
            raise InputError(f"{self.name}, line {line}{rest}") from None

    def _tree(self, sentence: conll.Sentence) -> Sample:
        parents = conll.parents(sentence, self.name)
        try:
            graph = Graph.from_parents(parents)
        except InputError:
            raise InputError(
                f"{self.name}, line {sentence.lines[0]}: this sentence's heads form a cycle"
            ) from None
        sides = np.where(graph.edges[:, 0] < graph.edges[:, 1], "right", "left")
        return Sample([row[1] for row in sentence.rows], edges=graph, edge_features=sides)


def read_training(path: PathLike, file_format: str | None, label: str | None) -> Corpus:
    with within_memory(path):
        lines, separator = with_tabs(read_lines(path), name_of(path))
        is_named = ".conllu" in Path(path).name.lower()
        file_format = file_format or ("conllu" if is_named else conll.guess_format(lines))
        corpus = _read(Task(file_format, 0, 0), path, lines, separator)
    width = len(corpus.sentences[0].rows[0])
    if corpus.task.format == "conllu":
        choices = {
            name: conll.CONLLU_COLUMNS.index(name) for name in ("upos", "xpos", "feats", "deprel")
        }
    elif corpus.task.format == "conll":
        if width < 2:
            raise InputError(
                f"{corpus.name}, line {corpus.sentences[0].lines[0]}: "
                "training needs a word and a label, with a space or a tab between"
            )
        if label is None:
            _check_last_column(corpus)
        choices = {str(column + 1): column for column in range(width - 1, -1, -1)}
        choices |= {name.lower(): column for column, name in enumerate(corpus.top.header)}
    else:
        choices = {"1": 0}
        _doubt_first_row(corpus, 0)
    if label is not None and label.lower() not in choices:
        raise InputError(
            f"the label column of {corpus.name} must be "
            f"one of {', '.join(sorted(choices))}, not {label}"
        )
    column = choices[label.lower()] if label else next(iter(choices.values()))
    if len(corpus.sentences) == 1 and len(corpus.sentences[0].rows) > _LONG_SENTENCE:
        message = f"{corpus.name} has no blank line between sentences, so it is read as one"
        warnings.warn(message, stacklevel=2)
    return replace(corpus, task=Task(corpus.task.format, column, width))


def _check_last_column(corpus: Corpus) -> None:
    """It is about to be taken for the labels."""
    if not (header := corpus.top.header):
        _doubt_first_row(corpus, -1)
    elif not LABEL_NAME.fullmatch(header[-1]):
        raise InputError(
            f"the last column of {corpus.name} is named {header[-1]!r:.60}: "
            "give the column to learn with --label"
        )


def _doubt_first_row(corpus: Corpus, column: int) -> None:
    """A title or a header that fits the columns shows as a label that never comes again."""
    (row, *others), (line, *_) = corpus.sentences[0]
    labels = Counter(row[column] for sentence in corpus.sentences[:100] for row in sentence.rows)
    is_odd = labels[row[column]] == 1 and labels.total() > 4 * len(labels)
    has_names = WORD_NAME.fullmatch(row[0]) or LABEL_NAME.fullmatch(row[column])
    if is_odd and (has_names or corpus.separator or not others):
        warnings.warn(
            f"{corpus.name}, line {line}: this is read as a token with the label "
            f"{row[column]!r:.60}. If it is a title or a header, delete it",
            stacklevel=2,
        )


def read_for(classifier: MaxSumClassifier, model_name: str, path: PathLike) -> Corpus:
    """Read a file in the way that the classifier's training data was read."""
    try:
        task = Task(**classifier._fitted.notes["tagging"])
        is_tagger = task.is_sound and all(map(_FIELD.fullmatch, classifier._fitted.classes.values))
    except (KeyError, TypeError):
        is_tagger = False
    if not is_tagger:
        raise InputError(f"{model_name} is a maxsum model, but `maxsum train` did not make it")
    return read_like(task, path)


def read_like(task: Task, path: PathLike) -> Corpus:
    with within_memory(path):
        corpus = _read(task, path, *with_tabs(read_lines(path), name_of(path)))
    first = corpus.sentences[0]
    widths = task.n_inputs, task.n_inputs + 1, task.n_columns
    if task.format == "conll" and len(first.rows[0]) not in widths:
        raise InputError(
            f"{corpus.name}, line {first.lines[0]}: {conll.found(first.rows[0])}, but the model "
            f"takes {task.n_inputs}, or {task.n_inputs + 1} with the label. {conll.LAYOUT}"
        )
    return corpus


def obeyed_scheme(Y: list[list[str | None]]) -> str | None:
    """BIO or BIOES, if the labels are those of one and never break its rules."""
    classes = Vocabulary({label for labels in Y for label in labels if label is not None}, "label")
    numbers = {label: i for i, label in enumerate(classes.values)}
    firsts, lasts = ([numbers[y[i]] for y in Y if y and y[i] is not None] for i in (0, -1))
    pairs = {pair for labels in Y for pair in pairwise(labels) if None not in pair}
    for scheme, marks in SCHEMES.items():
        if all(is_chunk_label(label, marks) for label in classes.values):
            rules = read_forbidden(scheme, classes)
            is_broken = any(rules.pairs[numbers[a], numbers[b]] for a, b in pairs)
            if not (is_broken or rules.first[firsts].any() or rules.last[lasts].any()):
                return scheme
    return None


def _read(task: Task, path: PathLike, lines: list[str], separator: str | None) -> Corpus:
    name, top = name_of(path), Top()
    if task.format == "crfsuite":
        sentences = conll.read_crfsuite(lines, name)
    elif task.format == "conllu":
        sentences = conll.read_conllu(lines, name)
    else:
        is_bare = task.n_inputs == 1 and conll.are_bare(lines)
        sentences, top = conll.read_columns(lines, name, is_bare, separator is not None)
    if not sentences:
        raise InputError(f"{name} holds no sentence")
    return Corpus(task, name, lines, sentences, top, separator)
