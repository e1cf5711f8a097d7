"""Predictions as the lines of a file."""

import json
from collections.abc import Iterator
from typing import NamedTuple

import maxsum as ms
from maxsum.core.arrays import Floats
from maxsum.formats.tagged import conllu
from maxsum.formats.tagged.spreadsheets import as_row
from maxsum.formats.tagged.tokens import BLANK, GAP, TokenTable
from maxsum.tasks.tagging.corpus import Corpus

_PROBABILITY = "Probability"


class Tags(NamedTuple):
    """Each token's label and perhaps its probability, with the sentences end to end."""

    labels: list[str]
    probabilities: list[float] | None = None
    of_spans: list[Floats] | None = None  # for each sentence, those of its chunks

    def cells(self, token: int) -> list[str]:
        extra = [f"{self.probabilities[token]:.4f}"] if self.probabilities else []
        return [self.labels[token], *extra]


def tagged(corpus: Corpus, tags: Tags) -> list[str]:
    """The file's lines: label added (columns), put in (CoNLL-U) or alone (CRFsuite)."""
    tokens = corpus.tokens
    if corpus.task.format == "conll":
        lines = _with_column(tokens, tags)
    elif corpus.task.format == "conllu":
        lines = _filled_in(corpus, tags)
    else:
        labels = {place: "\t".join(tags.cells(t)) for t, place in enumerate(tokens.places)}
        kept = (
            p for p, line in enumerate(tokens.text.lines) if p in labels or not line.strip(BLANK)
        )
        lines = [labels.get(place, "") for place in kept]
    separator = tokens.text.separator
    return [as_row(line, separator) for line in lines] if separator else lines


def as_columns(corpus: Corpus, tags: Tags) -> Iterator[str]:
    """For text that came as a sentence to a line."""
    tokens, words = corpus.tokens, corpus.tokens.columns[corpus.layout.inputs[0]]
    for sentence in filter(None, tokens.by_sentence(list(range(len(words))))):
        if corpus.task.format == "conllu":
            yield f"# sent_id = {tokens.places[sentence[0]] + 1}"
            yield f"# text = {' '.join(words[token] for token in sentence)}"
            yield from (_word_line(corpus, tags, token) for token in sentence)
        else:
            gap = " " if corpus.task.separator in (None, " ") else "\t"
            yield from (gap.join([words[token], *tags.cells(token)]) for token in sentence)
        yield ""


def as_json(corpus: Corpus, tags: Tags) -> Iterator[str]:
    """An object for each sentence, with its chunks. CRFsuite data has no words."""
    tokens, has_words = corpus.tokens, corpus.task.format != "crfsuite"
    sentences = tokens.by_sentence(tokens.columns[corpus.layout.inputs[0]])
    shares = tokens.by_sentence([round(p, 4) for p in tags.probabilities or ()])
    rows = zip(sentences, tokens.by_sentence(tags.labels), shares, strict=True)
    for i, (words, labels, own) in enumerate(rows):
        spans = [
            span._asdict() | ({"text": " ".join(words[span.start : span.end])} if has_words else {})
            for span in ms.metrics.spans(labels)
        ]
        for span, share in zip(spans, tags.of_spans[i] if tags.of_spans else (), strict=False):
            span["probability"] = round(float(share), 4)
        record = ({"tokens": words} if has_words else {}) | {"labels": labels, "spans": spans}
        yield json.dumps(record | ({"probabilities": own} if tags.probabilities else {}))


def _with_column(tokens: TokenTable, tags: Tags) -> list[str]:
    """Every line but titles and comments gets the new columns, as conlleval requires."""
    lines, width = tokens.text.lines.copy(), len(tokens.columns)
    if width == 1 and not tokens.text.separator:
        has_tabs = any(" " in word for word in tokens.columns[0])
    else:
        has_tabs = tokens.separator != " " or tokens.text.separator is not None

    def extend(place: int, cells: list[str]) -> None:
        line = lines[place].rstrip(BLANK)
        if has_tabs and (n_empty := width - line.count("\t") - 1) > 0:
            line += "\t_" * n_empty
        lines[place] = ("\t" if has_tabs or "\t" in line else " ").join([line, *cells])

    for token, place in enumerate(tokens.places):
        extend(place, tags.cells(token))
    for place in tokens.header_places:
        extend(place, ["predicted", *["probability"] * bool(tags.probabilities)])
    for place in tokens.document_places:
        mark, *cells = GAP.split(lines[place].strip(BLANK))
        if len(cells) + 1 != width and set(cells) <= {"-X-", "O", "_"}:
            cells = ["O"] * (width - 1)
        lines[place] = ("\t" if has_tabs else " ").join([mark, *cells])
        extend(place, ["O", *["1.0000"] * bool(tags.probabilities)])
    return [line if line.strip(BLANK) else "" for line in lines]


def _filled_in(corpus: Corpus, tags: Tags) -> list[str]:
    """CoNLL-U has tabs between the fields, and one empty line after each sentence."""
    words = {place: token for token, place in enumerate(corpus.tokens.places)}
    lines: list[str] = []
    for place, line in enumerate([*corpus.tokens.text.lines, ""]):
        if place in words:
            lines.append(_word_line(corpus, tags, words[place]))
        elif line.strip(BLANK):
            fields = conllu.fields_of(line)
            lines.append("\t".join(fields) if conllu.WORD_ID.fullmatch(fields[0]) else line)
        elif lines and lines[-1]:
            lines.append("")
    return lines


def _word_line(corpus: Corpus, tags: Tags, token: int) -> str:
    fields = [column[token] or "_" for column in corpus.tokens.columns]
    fields[corpus.task.label_column], *probability = tags.cells(token)
    if probability:
        notes = fields[conllu.MISC].split("|")
        kept = [note for note in notes if note != "_" and not note.startswith(f"{_PROBABILITY}=")]
        fields[conllu.MISC] = "|".join([*kept, f"{_PROBABILITY}={probability[0]}"])
    return "\t".join(fields)
