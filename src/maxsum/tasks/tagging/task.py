"""How a tagger's files are read."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from maxsum.core.errors import InputError
from maxsum.formats.tagged import conllu

SEPARATORS = {"tab": "\t", "space": " ", "comma": ",", "semicolon": ";", "bar": "|"}
_MOST_COLUMNS = 1 << 16


class ColumnLayout(NamedTuple):
    """What the columns of one file hold, counted from 0."""

    inputs: Sequence[int]  # the word, and then the features
    label: int | None
    sentence_id: int | None = None
    number: int | None = None  # counts the tokens


@dataclass(frozen=True)
class Task:
    """How the training data was read. It is stored with the model.

    The first taggers stored only three fields, and the defaults say how they read.
    """

    format: str
    label_column: int  # counted from 0
    n_columns: int
    input_columns: Sequence[int] | None = None
    id_column: int | None = None
    number_column: int | None = None
    header: Sequence[str] = ()
    separator: str | None = None
    is_separator_stated: bool = False
    comments: bool | None = None
    has_trees: bool = True  # in CoNLL-U
    has_escaped_labels: bool = False  # in CRFsuite data

    @property
    def layout(self) -> ColumnLayout:
        """By default the inputs come before the label. Later columns are other answers."""
        inputs = self.input_columns
        if inputs is None and self.format != "conll":
            inputs = [1]
        elif inputs is None:
            inputs = range(self.label_column) or range(1, self.n_columns)
        return ColumnLayout(list(inputs), self.label_column, self.id_column, self.number_column)

    @property
    def is_sound(self) -> bool:
        """A model file may hold anything."""
        widths = {"conll": self.n_columns, "conllu": len(conllu.COLUMNS), "crfsuite": 2}

        def is_column(column: Any) -> bool:
            return type(column) is int and 0 <= column < widths.get(self.format, 0)

        if type(self.n_columns) is not int or self.n_columns > _MOST_COLUMNS:
            return False
        if not is_column(self.label_column):
            return False
        inputs, label, *others = self.layout
        return (
            len(inputs) > 0
            and label not in inputs
            and all(map(is_column, [*inputs, *(c for c in others if c is not None)]))
            and len(self.header) in (0, self.n_columns)
            and all(isinstance(name, str) for name in self.header)
            and (self.separator is None or _is_separator(self.separator))
        )


def separator_named(name: str | None) -> str | None:
    """What `--separator` says."""
    mark = name and (SEPARATORS | {"\\t": "\t"}).get(name.lower(), name)
    if mark is not None and not _is_separator(mark):
        raise InputError(
            f"--separator must be {', '.join(SEPARATORS)} or one character, not {name!r:.60}"
        )
    return mark


def _is_separator(mark: Any) -> bool:
    is_character = isinstance(mark, str) and len(mark) == 1
    return is_character and (mark == "\t" or (mark.isprintable() and mark != '"'))
