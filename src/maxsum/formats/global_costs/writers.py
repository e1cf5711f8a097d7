"""Constraints as toulbar2's global cost functions."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from maxsum.core.arrays import ranges
from maxsum.core.errors import InputError
from maxsum.core.factors.assignment import Distinct
from maxsum.core.factors.base import Factor
from maxsum.core.factors.linear import Sum
from maxsum.core.factors.regular import Regular

_MOST_ARCS = 1 << 18


class GlobalFunction(NamedTuple):
    """Among its arguments, a float is a score. A list holds values, or tuples of them."""

    factor: Factor
    keyword: str
    arguments: dict[str, Any]

    def scores(self) -> list[float]:
        """Those that it lists, and the least and the most that it can add to a total."""
        return [*self.factor.extent, *_floats(list(self.arguments.values()))]


def _floats(item: Any) -> Iterator[float]:
    if isinstance(item, float):
        yield item
    for part in item if isinstance(item, list | tuple) else ():
        yield from _floats(part)


def global_functions(factor: Factor) -> list[GlobalFunction]:
    if isinstance(factor, Distinct) and factor.except_label is not None:
        return [function for once in factor.as_sums() for function in global_functions(once)]
    if isinstance(factor, Distinct):
        return [GlobalFunction(factor, "salldiff", {"metric": "var", "cost": -factor.penalty})]
    if isinstance(factor, Regular):
        return [_automaton(factor)]
    assert isinstance(factor, Sum)
    (least, greatest), labels = factor.reach, ranges(0 * factor.counts, factor.counts)
    if factor.penalty == np.inf:
        weighed = np.column_stack([factor.nodes.repeat(factor.counts), labels, factor.terms])
        weighed = weighed[factor.terms != 0]
        sides = [(1, factor.at_least)] * (factor.at_least > least)
        sides += [(-1, factor.at_most)] * (factor.at_most < greatest)
        return [
            GlobalFunction(
                factor,
                "knapsackv",
                {
                    "capacity": sign * int(limit),
                    "weightedvalues": [(v, a, sign * w) for v, a, w in weighed.tolist()],
                },
            )
            for sign, limit in sides
        ]
    values = np.unique(labels[factor.terms == 1])
    if factor.at_most < 0 or not np.array_equal(factor.terms, np.isin(labels, values)):
        return [_automaton(_unrolled(factor))]
    low = int(max(factor.at_least, 0))
    arguments = {"metric": ("hard", "lin", "quad")[factor.power], "cost": -factor.penalty}
    limits = {"min": low, "max": int(min(factor.at_most, max(len(factor.nodes), low)))}
    return [GlobalFunction(factor, "wamong", arguments | {"values": values.tolist()} | limits)]


def _unrolled(factor: Sum) -> Regular:
    """An automaton with a state for each partial sum at each node."""
    if (layers := factor.trellis(_MOST_ARCS)) is None:
        name = "" if factor.name is None else f' ("{factor.name}")'
        raise InputError(
            f"a Linear with a penalty{name} is written as an automaton, which is too large"
        )
    rows, scores, first = [], [], 0
    for layer in layers:
        arcs, labels = np.nonzero(layer.reads[:, None] == layer.group)
        after = first + layer.source.max() + 1
        rows.append(
            np.column_stack([first + layer.source[arcs], labels, after + layer.target[arcs]])
        )
        scores.append(layer.scores[arcs])
        first = after
    start = np.where(np.arange(first + 1) == 0, 0.0, -np.inf)
    return Regular(
        factor.nodes, factor.counts, start, start[::-1], np.vstack(rows), np.hstack(scores)
    )


def _automaton(factor: Regular) -> GlobalFunction:
    """Only a file's automaton has scores, and then it has no penalty."""
    is_soft, ends = factor.penalty < np.inf, {}
    for tag, scores in ("starts", factor.first), ("ends", factor.last):
        states = np.flatnonzero(scores > -np.inf).tolist()
        weighed = [(state, float(scores[state])) for state in states or [0]]
        ends[tag] = states if is_soft else weighed
    rows = zip(factor.transitions.tolist(), factor.scores.tolist(), strict=True)
    transitions = [(*row, *[score] * (not is_soft)) for row, score in rows]
    arguments = {"nb_states": len(factor.first), **ends, "transitions": transitions}
    if is_soft:
        return GlobalFunction(
            factor, "sregular", {"metric": "var", "cost": -factor.penalty, **arguments}
        )
    return GlobalFunction(factor, "wregular", arguments)
