"""Every public name, argument and flag. Users rely on these, so lines may be added, never changed.

`python tests/test_surface.py > tests/surface.txt` writes the list.
"""

import inspect
import re
from dataclasses import fields, is_dataclass
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name
from typing import Literal, get_args, get_origin, get_type_hints

import pytest
import typer

from maxsum.cli.app import app
from maxsum.core.result import Status, StopReason
from maxsum.inference.solve import _SOLVERS
from maxsum.learning import options
from maxsum.learning.decoding.marginals import Probabilities
from maxsum.learning.learners.base import Ending

TESTS = Path(__file__).resolve().parent
PINNED = (TESTS / "surface.txt").read_text(encoding="utf-8")
REFERENCE = TESTS.parent / "docs/reference"
NEEDS = {
    "maxsum": "numpy",
    "maxsum.metrics": "numpy",
    "maxsum.plot": "matplotlib",
    "maxsum.tasks.sudoku": "numpy",
    "maxsum.torch": "torch",
}
# Users get these from us, and never make them.
RETURNED = {"LabelledImage", "Puzzle", "Report", "Rules", "Solutions", "Span", "Tally", "Finding"}
# Hooks that scikit-learn and PyTorch call.
HOOKS = re.compile(r"set_\w+_request|[gs]et_extra_state|extra_repr")


def signature(function):
    def plain(parameter):
        is_opaque = " object at " in repr(parameter.default)
        default = None if is_opaque else parameter.default
        return parameter.replace(annotation=parameter.empty, default=default)

    given = inspect.signature(function).parameters.values()
    return str(inspect.Signature([plain(p) for p in given if p.name != "self"]))


def members(kind):
    ours = [base for base in kind.__mro__ if base.__module__.startswith("maxsum")]
    names = {name for base in ours for name in [*vars(base), *inspect.get_annotations(base)]}
    names |= {field.name for field in fields(kind)} if is_dataclass(kind) else set()
    # Those that only an instance has are in the docstring.
    listed = (inspect.getdoc(kind) or "").partition("Attributes:")[2]
    names |= set(re.findall(r"^    (\w+):", listed, re.MULTILINE))
    for name in sorted(names):
        if not name.startswith("_") and not HOOKS.fullmatch(name):
            member = getattr(kind, name, None)
            is_method = inspect.isfunction(member) or inspect.ismethod(member)
            yield f".{name}{signature(member) if is_method else ''}"


def names_of(module):
    for name in import_module(module).__all__:
        value = getattr(import_module(module), name)
        is_made = inspect.isclass(value) and not issubclass(value, Exception)
        has_arguments = inspect.isfunction(value) or (is_made and name not in RETURNED)
        yield f"{module}.{name}{signature(value) if has_arguments else ''}"
        yield from (f"{module}.{name}{member}" for member in (members(value) if is_made else ()))


def flags_of(command, name):
    hints = get_type_hints(command.callback) if command.params else {}
    for parameter in command.params:
        hint = hints[parameter.name]
        kinds = [kind for kind in (hint, *get_args(hint)) if get_origin(kind) is Literal]
        choices = "|".join(choice for kind in kinds for choice in get_args(kind))
        flags = "/".join(parameter.opts + parameter.secondary_opts)
        default = "" if parameter.default is None or parameter.required else f"={parameter.default}"
        yield f"{name} {flags}{default} {choices}".rstrip()
    for word, child in sorted(getattr(command, "commands", {}).items()):
        yield from flags_of(child, f"{name} {word}")


def commands():
    return flags_of(typer.main.get_command(app), "$ maxsum")


def words():
    """What options take, and what results say."""
    choices = options._CHOICES | {
        "method": ["auto", *_SOLVERS],
        "graph": options.NAMED_GRAPHS,
        "pairwise": options.PAIRWISE_NAMES,
        "forbidden": options.SCHEMES,
        "status": get_args(Status),
        "stop_reason": get_args(StopReason),
        "stop_reason_": get_args(Ending),
    }
    yield from (f"{name}: {' '.join(sorted(values))}" for name, values in choices.items())
    yield from (f"what predict_marginals returns{member}" for member in members(Probabilities))


def test_the_surface_is_the_pinned_one():
    absent = tuple(module for module, needed in NEEDS.items() if not find_spec(needed))
    found = [line for module in NEEDS if module not in absent for line in names_of(module)]
    assert [*found, *commands(), *words()] == [
        line for line in PINNED.splitlines() if not line.startswith(absent)
    ]


def test_each_name_is_in_the_reference():
    pages = "\n".join(page.read_text(encoding="utf-8") for page in REFERENCE.glob("*.md"))
    entries = set(re.findall(r"^::: (\S+)$", pages, re.MULTILINE))
    names = re.findall(r"^maxsum[\w.]*", PINNED, re.MULTILINE)
    # The entry of a class shows its members.
    assert [name for name in names if entries.isdisjoint({name, name.rpartition(".")[0]})] == []


@pytest.mark.parametrize("module", NEEDS)
def test_each_argument_is_in_its_docstring(module):
    pytest.importorskip(NEEDS[module])
    missing = []
    for line in names_of(module):
        name, _, arguments = line.partition("(")
        if arguments:
            docstring = inspect.getdoc(resolve_name(name)) or ""
            named = {*re.findall(r"`\**(\w+)[^`]*`", docstring)}
            named |= {*re.findall(r"^    \**(\w+):", docstring, re.MULTILINE)}
            given = inspect.signature(resolve_name(name)).parameters
            missing += [f"{name}: {word}" for word in given if word not in {*named, "self"}]
    assert missing == []


def test_each_flag_is_in_its_commands_section():
    page = (REFERENCE / "commands.md").read_text(encoding="utf-8")
    sections = dict(re.findall(r"^## `(.+?)`$(.*?)(?=^## |\Z)", page, re.MULTILINE | re.DOTALL))
    missing = [
        f"{command} {flag}"
        for command, flags in re.findall(r"^\$ ([a-z ]+) (-[\w/-]+)", PINNED, re.MULTILINE)
        for flag in flags.split("/")
        if not re.search(rf"^\|[^|]*`{flag}[ `]", sections.get(command, ""), re.MULTILINE)
    ]
    assert missing == []


@pytest.mark.parametrize("name", import_module("maxsum").__all__)
def test_each_name_has_a_docstring(name):
    # A dataclass makes one up from its signature.
    assert not (getattr(import_module("maxsum"), name).__doc__ or f"{name}(").startswith(f"{name}(")


if __name__ == "__main__":
    print(*(line for module in NEEDS for line in names_of(module)), *commands(), *words(), sep="\n")
