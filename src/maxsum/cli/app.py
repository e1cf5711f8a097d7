"""The commands and their flags. Each imports what it needs, so that `--help` is quick."""

import gc
import sys
import warnings
from pathlib import Path
from typing import Annotated, Any

import typer

from maxsum import __version__
from maxsum.core.errors import InputError, NoLabellingError

_SETTINGS: dict[str, Any] = {
    "no_args_is_help": True,
    "add_completion": False,
    "rich_markup_mode": None,
    "pretty_exceptions_enable": False,
    "context_settings": {"help_option_names": ["-h", "--help"]},
}
app = typer.Typer(**_SETTINGS)
sudoku = typer.Typer(help="Learn, solve and generate Sudoku puzzles.", **_SETTINGS)
app.add_typer(sudoku, name="sudoku")

_Seed = Annotated[int | None, typer.Option(min=0, help="Seed for the random puzzles.")]


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"maxsum {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Max-sum classifiers: learn on any graph without inference, predict with a bound."""


@app.command()
def demo(seed: _Seed = 0) -> None:
    """Learn Sudoku from one solved puzzle, then solve new ones."""
    from maxsum.cli.demo import run_demo

    run_demo(seed)


@sudoku.command("learn")
def sudoku_learn(
    examples: Annotated[Path, typer.Argument(help="A file of puzzle,solution lines, or -.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The model file to write.")],
) -> None:
    """Learn a model from solved puzzles. One is enough."""
    from maxsum.cli.sudoku import learn

    learn(examples, output)


@sudoku.command("solve")
def sudoku_solve(
    puzzles: Annotated[Path, typer.Argument(help="A file of puzzles, or - for standard input.")],
    model: Annotated[
        Path | None, typer.Option(help="A learned model, in place of the hand-written rules.")
    ] = None,
) -> None:
    """Solve puzzles: as grids on a terminal, and a line each into a pipe."""
    from maxsum.cli.sudoku import solve

    solve(puzzles, model)


@sudoku.command("generate")
def sudoku_generate(
    count: Annotated[int, typer.Argument(min=0, help="How many puzzles.")] = 1,
    clues: Annotated[
        int, typer.Option(min=17, max=81, help="Clues to leave. More stay if none can be spared.")
    ] = 30,
    seed: _Seed = None,
) -> None:
    """Print puzzle,solution lines. Each puzzle has exactly one solution."""
    from maxsum.cli.sudoku import generate

    generate(count, clues, seed)


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"warning: {message}", file=sys.stderr)


def main() -> None:
    warnings.showwarning = _show_warning
    # Importing and compiling make millions of objects, and next to no garbage.
    gc.set_threshold(100_000)
    try:
        app(prog_name="maxsum")
    except (InputError, NoLabellingError, OSError) as error:
        is_about_file = isinstance(error, OSError) and error.filename
        cause = f"{error.filename}: {error.strerror}" if is_about_file else error  # type: ignore[union-attr]
        print(f"error: {cause}", file=sys.stderr)
        sys.exit(2)
