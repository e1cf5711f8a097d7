"""The front door for files of problems."""

import os
import re
from pathlib import Path

from maxsum.core.errors import InputError
from maxsum.core.problem import Problem, packed
from maxsum.core.system.files import PathLike, as_path
from maxsum.formats.assembly import assemble
from maxsum.formats.cfn import read_cfn
from maxsum.formats.evidence import read_evidence
from maxsum.formats.listing import factors_of
from maxsum.formats.text import PACKERS, name_of, read_utf8, within_memory, write_lines
from maxsum.formats.tokens import Tokens
from maxsum.formats.uai import read_uai
from maxsum.formats.wcsp import read_wcsp
from maxsum.formats.writers import cfn_lines, uai_lines, wcsp_lines

_OPENINGS = {
    ".uai": rb"(c(?!\S)[^\r\n]*+\s*+)*+(?i:MARKOV|BAYES)\s",
    ".cfn": rb"(//[^\r\n]*+\s*+)*+[{\[]",
    ".wcsp": rb"\S+(\s+\d+){4}\s",
}
_FORMATS = (".lg", *_OPENINGS)
_SUFFIXES = ".uai, .LG, .wcsp or .cfn"


def read(path: PathLike, *, evidence: PathLike | None = None) -> Problem:
    """Read a UAI, LG, WCSP or CFN file, plain or compressed. "-" is standard input.

    The scores are the natural logarithms of UAI's potentials, the entries of LG, minus the costs
    of WCSP and of a CFN that minimises, and the values of a CFN that maximises. Factors over
    three or more variables become auxiliary nodes, which labellings leave out.

    Args:
        path: Its suffix gives the format; failing that, its first words do.
        evidence: A UAI evidence file, whose variables are then fixed. None is looked for.
    """
    as_path(path, "path")
    with within_memory(path):
        problem = _read_problem(path)
    if evidence is None:
        return problem
    as_path(evidence, "evidence")
    with within_memory(evidence):
        return problem.condition(read_evidence(evidence, problem.n_labels[: problem.n_variables]))


def _read_problem(path: PathLike) -> Problem:
    name, data = name_of(path), read_utf8(path)
    if not data or data.isspace():
        raise InputError(f"{name} is empty")
    kind = _named_format(path) or _recognise(data, name)
    tokens = Tokens(name, data, like_json=kind == ".cfn", has_c_lines=kind in (".uai", ".lg"))
    if kind in (".uai", ".lg"):
        factors, origin = read_uai(tokens, has_logs=kind == ".lg")
    else:
        factors, origin = read_cfn(tokens) if kind == ".cfn" else read_wcsp(tokens)
    del tokens, data
    try:
        return assemble(factors, origin)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def write(problem: Problem, path: PathLike) -> None:
    """Write `problem` in the format of the suffix of `path`: .uai, .LG, .wcsp or .cfn.

    A further .gz, .xz or .bz2 compresses it. The file is written whole or not at all, and a
    format that cannot hold the scores is refused. UAI holds them to 15 digits, and the others
    exactly. Only CFN holds names. Auxiliary nodes are written as the factors that they stand for.
    """
    if not isinstance(problem, Problem):
        raise InputError(f"problem must be a maxsum.Problem, not {type(problem).__name__}")
    as_path(path, "path")
    write_as(output_format(path), problem, path)


def write_as(kind: str, problem: Problem, path: PathLike) -> None:
    factors, origin = factors_of(problem), packed(problem).origin
    if kind in (".uai", ".lg"):
        lines = uai_lines(factors, origin, has_logs=kind == ".lg")
    else:
        lines = cfn_lines(factors, origin) if kind == ".cfn" else wcsp_lines(factors, origin)
    try:
        write_lines(lines, path)
    except InputError as error:
        raise InputError(f"cannot write {path}: {error}") from None


def output_format(path: PathLike, asked: str | None = None, hint: str = "") -> str:
    named = _named_format(path)
    if asked and named not in (None, f".{asked}"):
        raise InputError(f"cannot write {path} as {asked}: its name says {named}")
    if kind := f".{asked}" if asked else named:
        return kind
    raise InputError(
        f"cannot write {path}: its name must end in {_SUFFIXES}, and may add .gz, .xz or .bz2{hint}"
    )


def _named_format(path: PathLike) -> str | None:
    stem, suffix = os.path.splitext(Path(path).name.lower())
    if suffix in PACKERS:
        suffix = os.path.splitext(stem)[1]
    return suffix if suffix in _FORMATS else None


def _recognise(data: bytes, name: str) -> str:
    opening = re.sub(rb"(?<!\S)#[^\r\n]*", b"", data[: 1 << 16]).lstrip()
    for kind, pattern in _OPENINGS.items():
        if re.match(pattern, opening):
            return kind
    raise InputError(f"the format of {name} is not recognised: its name should end in {_SUFFIXES}")
