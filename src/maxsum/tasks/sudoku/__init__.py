"""Sudoku as a max-sum problem: 81 nodes, 810 edges, and nine labels.

A puzzle or a solution is an array of 81 digits, row by row, with 0 for a blank.
"""

from maxsum.tasks.sudoku.generator import generate
from maxsum.tasks.sudoku.models import GRAPH, learn, problem, solutions
from maxsum.tasks.sudoku.reader import Puzzle, read

__all__ = ["GRAPH", "Puzzle", "generate", "learn", "problem", "read", "solutions"]
