"""Sudoku grids as text."""

from rich.console import Console
from rich.text import Text

from maxsum.core.arrays import Ints


def as_line(grid: Ints) -> str:
    return "".join(map(str, grid.tolist()))


def grid_text(clues: Ints, grid: Ints) -> Text:
    """Eleven lines, with the clues in bold and the other digits in colour."""
    text = Text()
    for cell, (clue, digit) in enumerate(zip(clues, grid, strict=True)):
        text.append(str(digit or "."), "bold" if clue else "cyan" if digit else "dim")
        if cell % 9 < 8:
            text.append(" | " if cell % 3 == 2 else " ", "dim")
        elif cell < 80:
            text.append("\n------+-------+------\n" if cell % 27 == 26 else "\n", "dim")
    return text


def draw_grid(title: str, clues: Ints, grid: Ints) -> None:
    Console().print(Text(title), grid_text(clues, grid), "", sep="\n")
