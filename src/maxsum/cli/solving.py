"""The commands for files of problems: solve, verify and convert."""

import json
import math
import os
from collections import deque
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from maxsum.cli.cluster import connected
from maxsum.cli.printing import (
    STOPS,
    as_rows,
    check_output,
    describe,
    live_line,
    plural,
    printed_after,
    say,
)
from maxsum.core.errors import InputError
from maxsum.core.problem import Problem, packed
from maxsum.core.result import Result
from maxsum.core.system.files import replacing
from maxsum.core.system.threads import count_threads
from maxsum.core.verify import Report, check, checked_score
from maxsum.formats.answers import Answer, as_fields, read_answer, tidy_score, write_answer
from maxsum.formats.display import printable
from maxsum.formats.problems import output_format, read, write_as
from maxsum.formats.text import name_of, write_lines


def solve(
    file: Path,
    *,
    evidence: Path | None,
    encoding: str | None,
    start: Path | None,
    output: Path | None,
    certificate: Path | None,
    as_json: bool,
    options: dict[str, Any],
) -> None:
    from maxsum.inference.solve import solve as solve_problem

    if output:
        check_output(output, [path for path in (file, evidence) if path])
    if certificate:
        check_output(certificate, [path for path in (file, evidence, start) if path])
        if str(certificate) == "-" or (output and certificate.resolve() == output.resolve()):
            raise InputError("the certificate needs a file of its own")
    problem = read(file, evidence=evidence, encoding=encoding)
    if certificate:
        from maxsum.inference.certify import require_provable

        require_provable(packed(problem))
    labels = _starting_labels(problem, start) if start else None
    with live_line(partial(_progress, problem)) as callback:
        result = solve_problem(problem, start=labels, callback=callback, **options)
    if certificate:
        result = _certified(problem, result, certificate, options)
    fields = _fields(problem, result, options)
    shown = json.dumps(fields, allow_nan=False) if as_json else _summary(problem, fields)
    with printed_after(shown, output):
        if output and output.suffix.lower() == ".json":
            write_lines([json.dumps(fields, allow_nan=False)], output)
        elif output and result.labels is None:
            say(f"{output} was not written: there is no labelling")
        elif output and result.labels is not None:
            write_answer(result.labels, output)


def _fields(problem: Problem, result: Result, options: dict[str, Any]) -> dict[str, Any]:
    if result.status != "infeasible":
        return as_fields(problem, result)
    from maxsum.cli.conflicts import conflict_fields

    conflict = conflict_fields(problem, result.seconds, options)
    return as_fields(problem, result) | {"conflict": conflict}


def _certified(problem: Problem, result: Result, path: Path, options: dict[str, Any]) -> Result:
    from maxsum.inference.certify import certify

    limits = {name: options[name] for name in ("time_limit", "work_limit")}
    try:
        proved = None if result.stop_reason == "interrupted" else certify(problem, result, **limits)
    except KeyboardInterrupt:
        proved = None
    if proved is None:
        say(f"{path} was not written: interrupted. The result is the solver's word")
        return replace(result, stop_reason="interrupted")
    with replacing(path) as file:
        file.write(proved.proof or b"")
    if result.stop_reason == "proved" and proved.status != result.status:
        say(f"the solver's word is {result.status}, but the proof shows only a bound")
    return replace(proved, seconds=result.seconds + proved.seconds)


def solve_each(
    files: list[Path],
    encoding: str | None,
    as_json: bool,
    options: dict[str, Any],
    jobs: int,
    scheduler: str | None,
) -> bool:
    """Print the results in the order of the files. Returns whether every file could be solved."""
    is_sound, n_threads = True, count_threads(jobs)
    with connected(scheduler) as client, ThreadPoolExecutor(n_threads) as pool:
        executor = pool if client is None else client.get_executor(pure=False)
        ahead = 2 * max(sum(client.nthreads().values()) if client else n_threads, 1)
        # Files are read here, since workers need not see them, and only a few ahead.
        begun = (_begin(executor, file, encoding, as_json, options) for file in files)
        waiting = deque(islice(begun, ahead))
        try:
            while waiting:
                try:
                    print(waiting.popleft().result(), flush=True)
                except InputError as error:
                    is_sound = False
                    say(f"error: {error}")
                waiting.extend(islice(begun, 1))
        except KeyboardInterrupt:
            os._exit(130)  # a search in another thread would never hear of it
    return is_sound


def _begin(
    executor: Executor, file: Path, encoding: str | None, as_json: bool, options: dict[str, Any]
) -> Future[str]:
    try:
        return executor.submit(
            _report, name_of(file), read(file, encoding=encoding), as_json, options
        )
    except (InputError, OSError) as error:
        failed = Future[str]()
        failed.set_exception(InputError(describe(error)))
        return failed


def _report(name: str, problem: Problem, as_json: bool, options: dict[str, Any]) -> str:
    from maxsum.inference.solve import solve as solve_problem

    try:
        fields = _fields(problem, solve_problem(problem, **options), options)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    if as_json:
        return json.dumps({"file": name} | fields, allow_nan=False)
    return f"{'file':8} {printable(name)}\n{_summary(problem, fields)}\n"


def _starting_labels(problem: Problem, path: Path) -> list[int]:
    labels = read_answer(path, problem.n_variables).labels
    if labels is None:
        raise InputError(f"{path} has no labelling to start from")
    if fault := _misfit(problem, labels):
        raise InputError(f"{path}: {fault}")
    if problem.score(labels) == -math.inf:
        say(f"warning: the labelling in {path} is forbidden")
    return labels


def _misfit(problem: Problem, labels: list[int]) -> str | None:
    if len(labels) != problem.n_variables:
        return f"found {plural(len(labels), 'label')} for {plural(problem.n_variables, 'variable')}"
    for v, (label, count) in enumerate(zip(labels, problem.n_labels.tolist(), strict=True)):
        if not 0 <= label < count:
            return f"variable {v} has labels 0 to {count - 1}, not {label}"
    return None


def _progress(problem: Problem, result: Result) -> dict[str, str]:
    return _figures(problem, tidy_score(problem, result.score), result.bound)


def _figures(problem: Problem, score: float, bound: float) -> dict[str, str]:
    """The score, bound and gap in the file's own terms, where they are finite."""
    gap = max(bound - score, 0.0)
    if packed(problem).origin.has_costs:
        figures = {"cost": 0 - score, "bound": 0 - bound, "gap": gap}
    else:
        figures = {"score": score, "bound": bound, "gap": gap}
    return {
        name: f"{value:.6g}" if name == "gap" else _number(value)
        for name, value in figures.items()
        if math.isfinite(value)
    }


def _number(value: float) -> str:
    return str(int(value)) if value % 1 == 0 and abs(value) < 2**63 else f"{value:.12g}"


def _summary(problem: Problem, fields: dict[str, Any]) -> str:
    score, bound = (-math.inf if fields[key] is None else fields[key] for key in ("score", "bound"))
    stop = STOPS.get(fields["stop_reason"])
    rows = {"status": fields["status"] + (f" ({stop})" if stop else "")}
    rows |= _figures(problem, score, bound)
    rows |= {"method": fields["method"], "seconds": f"{fields['seconds']:.3f}"}
    if fields["labels"] is not None:
        rows["labels"] = " ".join(map(str, fields["labels"]))
    if fields.get("assignment"):
        rows["names"] = " ".join(f"{node}={label}" for node, label in fields["assignment"].items())
    if "conflict" not in fields:
        return as_rows(rows)
    from maxsum.cli.conflicts import conflict_lines

    return f"{as_rows(rows)}\n{conflict_lines(fields['conflict'])}"


def verify(
    file: Path,
    answer_file: Path,
    evidence: Path | None,
    encoding: str | None,
    certificate: Path | None,
) -> bool:
    """Print the verdict. Returns whether the answer stands."""
    problem = read(file, evidence=evidence, encoding=encoding)
    answer = read_answer(answer_file, problem.n_variables)
    with open(certificate, "rb") if certificate else nullcontext() as proof:
        report = _check(problem, answer, proof)
    print(f"{report.verdict}: {report.reason}")
    return report.verdict != "rejected"


def _check(problem: Problem, answer: Answer, proof: BinaryIO | None = None) -> Report:
    if answer.labels is not None and (fault := _misfit(problem, answer.labels)):
        return Report("rejected", fault)
    score = (
        -math.inf
        if answer.labels is None
        else tidy_score(problem, checked_score(packed(problem), answer.labels))
    )
    # Most layouts hold only the labels, and a proof is then taken to be of their optimality.
    claims_the_best = proof is not None and answer.status == "feasible" and answer.bound is None
    result = Result(
        status="optimal" if claims_the_best else answer.status,
        labels=None if answer.labels is None else np.array(answer.labels, np.int64),
        score=score if answer.score is None else answer.score,
        bound=math.inf if answer.bound is None else answer.bound,
        method="",
        stop_reason="converged",
        seconds=0.0,
    )
    report = check(problem, result, proof)
    if report.verdict == "rejected" and claims_the_best:
        return Report("rejected", f"these labels are not shown to be the best: {report.reason}")
    if report.verdict == "rejected" or answer.labels is None:
        return report
    name, value = next(iter(_figures(problem, score, math.inf).items()))
    checked = f"the labelling is allowed, and its {name} is {value}"
    if proof is not None:
        shown = "none is better" if report else "the bound holds"
        return Report(report.verdict, f"{checked}. The proof shows that {shown}")
    if report:
        return Report("proved", f"{checked}. It takes the best entry of every table")
    if answer.status == "optimal" or answer.bound is not None:
        claim = "Optimality" if answer.status == "optimal" else "The bound"
        return Report("score only", f"{checked}. {claim} is not proved: it is the solver's word")
    return Report("score only", f"{checked}. Optimality is neither claimed nor proved")


def convert(source: Path, target: Path, file_format: str | None, encoding: str | None) -> None:
    check_output(target, [source])
    kind = output_format(target, file_format, ", unless --format says what to write")
    problem = read(source, encoding=encoding)
    write_as(kind, problem, target)
    if kind != ".cfn" and (problem.node_names or problem.label_names):
        say(f"{target} has numbers in place of the names: only .cfn can hold names")
