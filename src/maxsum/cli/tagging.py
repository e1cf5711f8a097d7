"""`maxsum train`, `predict` and `evaluate`."""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import maxsum as ms
from maxsum import metrics
from maxsum.cli.cluster import connected
from maxsum.cli.printing import check_output, plural, say
from maxsum.formats.display import printable
from maxsum.formats.text import write_lines
from maxsum.learning.inputs.constraints import is_chunk_label
from maxsum.tasks import tagging


class Running(NamedTuple):
    """How training is run."""

    memory: str | None
    checkpoint: Path | None
    resume: bool
    scheduler: str | None


def train(
    data: Path,
    output: Path,
    *,
    file_format: str | None,
    label: str | None,
    validation: Path | None,
    constraints: str,
    spelling: bool,
    running: Running,
    options: dict[str, Any],
) -> None:
    memory, checkpoint, resume, scheduler = running
    inputs = [data, *filter(None, [validation])]
    check_output(output, inputs)
    if checkpoint := checkpoint or (Path(f"{output}.checkpoint") if resume else None):
        check_output(checkpoint, inputs)
        if checkpoint.resolve() == output.resolve():
            raise ms.InputError(f"the checkpoint and the model cannot both be {output}")
        if resume and not checkpoint.exists():
            say(f"there is no {checkpoint} yet, so training starts afresh")
    corpus = tagging.read_training(data, file_format, label)
    task, Y = corpus.task, corpus.labels()
    forbidden = None if constraints == "none" else constraints
    if constraints == "auto":
        forbidden = None if task.format == "conllu" else tagging.obeyed_scheme(Y)
    unary = "auto" if task.format == "crfsuite" else "window+spelling" if spelling else "window"
    held_out = validation and tagging.read_like(task, validation)
    classifier = ms.MaxSumClassifier(unary=unary, forbidden=forbidden, **options)
    X = corpus.samples()
    pair = (held_out.samples(), held_out.labels()) if held_out else None
    with connected(scheduler) as client, corpus.naming_lines():
        classifier.fit(
            X,
            Y,
            validation=pair,
            memory=memory,
            client=client,
            checkpoint=checkpoint,
            resume=resume,
        )
    classifier._fitted.notes["tagging"] = asdict(task)
    classifier.save(output)
    say(
        f"learned {plural(len(classifier.classes_), 'label')} "
        f"such as {', '.join(classifier.classes_[:3])} "
        f"from {plural(len(Y), 'sentence')} "
        f"({task.format}{f', under {forbidden.upper()} constraints' if forbidden else ''}) "
        f"in {plural(len(classifier.history_), 'epoch')}, and wrote {output}"
    )


def predict(model: Path, data: Path, output: Path | None, jobs: int, scheduler: str | None) -> None:
    if output:
        check_output(output, [model, data])
    classifier = ms.load(model).set_params(n_jobs=jobs)
    corpus = tagging.read_for(classifier, str(model), data)
    with connected(scheduler) as client:
        lines = corpus.tagged(classifier.predict(corpus.samples(), client=client))
    if output:
        write_lines(lines, output)
        return
    if sys.stdout.isatty():
        lines = (printable(line, keep="\t") for line in lines)
    # UTF-8 whatever the locale, since CoNLL-U requires it and any token must survive.
    sys.stdout.buffer.write("".join(f"{line}\n" for line in lines).encode())


def evaluate(model: Path, data: Path, as_json: bool, jobs: int) -> None:
    classifier = ms.load(model).set_params(n_jobs=jobs)
    corpus = tagging.read_for(classifier, str(model), data)
    Y, predicted = corpus.labels(), classifier.predict(corpus.samples())
    tallies = metrics.label_tallies(Y, predicted)
    if not (n_tokens := sum(tally.true for tally in tallies.values())):
        raise ms.InputError(f"{corpus.name} has no labelled token")
    report: dict[str, Any] = {
        "tokens": n_tokens,
        "accuracy": sum(tally.right for tally in tallies.values()) / n_tokens,
        "labels": _scores(tallies),
    }
    if all(is_chunk_label(label, "BIES") for label in tallies) and not any(None in y for y in Y):
        report["chunk_f1"] = metrics.chunk_f1(Y, predicted)
        report["chunks"] = _scores(metrics.chunk_tallies(Y, predicted))
    if as_json:
        print(json.dumps(report))
        return
    _print_table("label", report["labels"])
    if "chunks" in report:
        _print_table("chunk", report["chunks"])
    print(f"accuracy  {report['accuracy']:.2%} of {plural(n_tokens, 'token')}")
    if "chunks" in report:
        print(f"chunk F1  {report['chunk_f1']:.2%}")


def _scores(tallies: dict[str, metrics.Tally]) -> dict[str, dict[str, float]]:
    return {
        name: {"precision": t.precision, "recall": t.recall, "f1": t.f1, "support": t.true}
        for name, t in sorted(tallies.items())
    }


def _print_table(title: str, rows: dict[str, dict[str, float]]) -> None:
    names = list(map(printable, rows))
    width = max(map(len, [title, *names]))
    print(f"{title:<{width}}  precision   recall       F1  support")
    for name, row in zip(names, rows.values(), strict=True):
        print(
            f"{name:<{width}}{row['precision']:>11.2%}{row['recall']:>9.2%}{row['f1']:>9.2%}{row['support']:>9}"
        )
    print()
