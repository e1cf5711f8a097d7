"""Files of sentences as samples, and tags back into such files."""

import re
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from maxsum.core.errors import InputError
from maxsum.core.files import PathLike
from maxsum.core.graph import Graph
from maxsum.formats import conll
from maxsum.formats.spreadsheets import LABEL_NAME, Top, as_row, with_tabs
from maxsum.formats.text import name_of, read_lines, within_memory
from maxsum.learning.classifier import MaxSumClassifier
from maxsum.learning.constraints import SCHEMES, is_chunk_label, read_forbidden
from maxsum.learning.samples import Sample
from maxsum.learning.vocabulary import Vocabulary

# A label with a tab or a line end would forge columns and rows where it is written.
_FIELD = re.compile("[^\t\r\n\ud800-\udfff]+")


@dataclass(frozen=True)
class Task:
    """How to read a file. It is stored with the model."""

    format: str
    label_column: int  # counted from 0
    n_columns: int  # of a labelled line in CoNLL columns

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
    header: tuple[str, ...]
    separator: str | None  # if the file is a spreadsheet's table

    @property
    def has_labels(self) -> bool:
        return self.task.format != "conll" or len(self.sentences[0].rows[0]) == self.task.n_columns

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
        skipped = column + self.has_labels
        return [
            [row[:column] + row[skipped:] for row in sentence.rows] for sentence in self.sentences
        ]

    def labels(self) -> list[list[str | None]]:
        """`_`, or an empty field, means unlabelled."""
        if not self.has_labels:
            raise InputError(
                f"{self.name} has no label column: "
                f"the model was trained on {self.task.n_columns} columns"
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
        return (as_row(line, self.separator) if self.separator else line for line in lines)

    @contextmanager
    def naming_lines(self) -> Iterator[None]:
        """Put a line of the file in place of the sample and node that an error names."""
        try:
            yield
        except InputError as error:
            if not (place := re.match(r"sample (\d+)(?:, nodes? (\d+)(?: and \d+)?)?", str(error))):
                raise
            line = self.sentences[int(place[1])].lines[int(place[2] or 0)]
            raise InputError(f"{self.name}, line {line}{str(error)[place.end() :]}") from None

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
        lines, separator = with_tabs(read_lines(path))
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
    else:
        choices = {"1": 0}
    if label is not None and label.lower() not in choices:
        raise InputError(
            f"the label column of {corpus.name} must be "
            f"one of {', '.join(sorted(choices))}, not {label}"
        )
    column = choices[label.lower()] if label else next(iter(choices.values()))
    return replace(corpus, task=Task(corpus.task.format, column, width))


def _check_last_column(corpus: Corpus) -> None:
    """It is about to be taken for the labels."""
    (row, *others), (line, *_) = corpus.sentences[0]
    if corpus.header and len(corpus.header) != len(row):
        raise InputError(
            f"{corpus.name}, line {line}: found {len(row)} columns, "
            f"but the header names {len(corpus.header)}"
        )
    if corpus.header and not LABEL_NAME.fullmatch(corpus.header[-1]):
        raise InputError(
            f"the last column of {corpus.name} is named {corpus.header[-1]!r:.60}: "
            "give the number of the column to learn with --label"
        )
    labels = Counter(row[-1] for sentence in corpus.sentences[:100] for row in sentence.rows)
    if not others and labels[row[-1]] == 1 and labels.total() > 4 * len(labels):
        warnings.warn(
            f"{corpus.name}, line {line}: this is read as a sentence of one word, with the label "
            f"{row[-1]!r:.60}. If it is a title, delete it",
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
        corpus = _read(task, path, *with_tabs(read_lines(path)))
    first = corpus.sentences[0]
    if task.format == "conll" and len(first.rows[0]) not in (task.n_columns - 1, task.n_columns):
        raise InputError(
            f"{corpus.name}, line {first.lines[0]}: found {len(first.rows[0])} columns, "
            f"but the model takes {task.n_columns - 1}, or {task.n_columns} with the label"
        )
    return corpus


def obeyed_scheme(Y: list[list[str | None]]) -> str | None:
    """BIO or BIOES, if the labels are those of one and never break its rules."""
    classes = Vocabulary({label for labels in Y for label in labels if label is not None}, "label")
    for scheme, marks in SCHEMES.items():
        if all(is_chunk_label(label, marks) for label in classes.values):
            rules, numbers = (
                read_forbidden(scheme, classes),
                {label: i for i, label in enumerate(classes.values)},
            )
            pairs = {
                pair for labels in Y for pair in zip(["^", *labels], [*labels, "$"], strict=True)
            }
            if not any(
                rules.first[numbers[b]]
                if a == "^"
                else rules.last[numbers[a]]
                if b == "$"
                else rules.pairs[numbers[a], numbers[b]]
                for a, b in pairs
                if a is not None and b is not None
            ):
                return scheme
    return None


def _read(task: Task, path: PathLike, lines: list[str], separator: str | None) -> Corpus:
    name, top = name_of(path), Top()
    if task.format == "crfsuite":
        sentences = conll.read_crfsuite(lines, name)
    elif task.format == "conllu":
        sentences = conll.read_conllu(lines, name)
    else:
        sentences, top = conll.read_columns(lines, name, task.n_columns == 2 and _are_bare(lines))
    if not sentences:
        raise InputError(f"{name} holds no sentence")
    return Corpus(task, name, lines, sentences, top.header, separator)


def _are_bare(lines: list[str]) -> bool:
    """Bare tokens may hold spaces. Labelled ones have two fields on every line but a title."""
    if any("\t" in line for line in lines):
        return False
    tokens = (line for line in lines if line.strip() and not line.startswith(("#", "-DOCSTART-")))
    is_single = [len(line.split()) == 1 for line in tokens]
    return any(is_single[1:]) or (any(is_single) and len(is_single) < 4)
