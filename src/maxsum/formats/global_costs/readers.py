"""toulbar2's global and arithmetic cost functions, as factors."""

import math
from collections.abc import Callable
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from maxsum.core.arrays import Floats, Ints, ranges, starts_of
from maxsum.core.auxiliary import tuples_at
from maxsum.core.factors import MOST_ENTRIES
from maxsum.core.higher_order.assignment import Distinct
from maxsum.core.higher_order.base import Factor
from maxsum.core.higher_order.linear import LARGEST_SUM, Sum
from maxsum.core.higher_order.regular import Regular
from maxsum.core.higher_order.tables import DenseTable
from maxsum.formats.global_costs.arguments import Arguments

# The power of the distance from the limits, for each of the measures of violation.
_POWERS = {"hard": 0, "lin": 1, "var": 1, "quad": 2}
_COMPARATORS = {
    "==": (0, 0),
    "<=": (-np.inf, 0),
    "<": (-np.inf, -1),
    ">=": (0, np.inf),
    ">": (1, np.inf),
}
_MOST_TABULATED = 1 << 22


def _labels(given: Arguments) -> Ints:
    """Each label of each variable of the scope in turn."""
    return ranges(np.zeros_like(given.counts), given.counts)


def _sum(given: Arguments, terms: Any, low: float, high: float, *measure: Any) -> Factor:
    if low > high:
        raise given.refusal(f"has a lower limit of {low} above its upper limit of {high}")
    if np.maximum.reduceat(np.abs(1.0 * terms), starts_of(given.counts)[:-1]).sum() >= LARGEST_SUM:
        raise given.refusal("has weights that add up to 2^52")
    return Sum(given.nodes, given.counts, terms.astype(np.int64), low, high, *measure)


def _tabulated(
    given: Arguments, measure: str, penalty: float, units: Callable[[Ints], Any]
) -> Factor:
    """For a measure that no kind of factor has. `units` gives the violation of each tuple."""
    if (size := math.prod(given.counts.tolist())) * len(given.nodes) > _MOST_TABULATED:
        raise given.refusal(f"is too large for {measure}, which is supported only as a table")
    found = units(tuples_at(np.arange(size), given.counts.tolist()))
    return DenseTable(given.nodes, given.counts, 0.0 - np.where(found > 0, penalty, 0.0) * found)


def _measure(given: Arguments, *choices: str) -> tuple[float, int]:
    power = _POWERS[given.word("metric", *(choices or _POWERS))]
    return given.penalty(), power


def _values(given: Arguments, tag: str = "values") -> list[int]:
    return [given.integer("a value") for _ in given.items(tag)]


def _bounds(given: Arguments) -> list[tuple[int, int, int]]:
    number = given.integer
    return [(number("a value"), number("min"), number("max")) for _ in given.items("bounds")]


def _no_delta_costs(given: Arguments) -> None:
    if not given.is_at_end() and any(True for _ in given.items("deltacosts")):
        raise given.refusal("has delta costs, which are not supported")


def _each_once(given: Arguments, spared: list[int], *measure: Any) -> list[Factor]:
    labels = _labels(given)
    values = sorted(set(range(labels.max() + 1)) - set(spared))
    return [_sum(given, labels == value, 0, 1, *measure) for value in values]


def _alldiff(given: Arguments) -> list[Factor]:
    spared = [] if given.is_at_end() else _values(given, "exceptedvalues")
    _no_delta_costs(given)
    return _each_once(given, spared) if spared else [Distinct(given.nodes, given.counts)]


def _salldiff(given: Arguments) -> list[Factor]:
    metric, penalty = given.word("metric", "var", "dec", "decbi", "hard"), given.penalty()
    if metric in ("var", "hard") or penalty == np.inf:
        return [Distinct(given.nodes, given.counts, np.inf if metric == "hard" else penalty)]
    if float(given.counts.sum()) ** 2 > MOST_ENTRIES:
        raise given.refusal(f"is too large for the measure {metric}")
    return [
        DenseTable(
            given.nodes[pair],
            given.counts[pair],
            0.0 - penalty * np.eye(*given.counts[pair]).ravel(),
        )
        for pair in map(list, combinations(range(len(given.nodes)), 2))
    ]


def _walldiff(given: Arguments) -> list[Factor]:
    penalty, power = _measure(given)
    if power == 1 or penalty == np.inf:
        return [Distinct(given.nodes, given.counts, penalty)]
    return _each_once(given, [], penalty, power)


def _samong(given: Arguments) -> list[Factor]:
    measure, low, high = _measure(given, "var"), given.integer("min"), given.integer("max")
    return [_sum(given, np.isin(_labels(given), _values(given)), low, high, *measure)]


def _wamong(given: Arguments) -> list[Factor]:
    measure, counted = _measure(given), np.isin(_labels(given), _values(given))
    return [_sum(given, counted, given.integer("min"), given.integer("max"), *measure)]


def _less_the_last(given: Arguments, terms: Ints) -> Ints:
    terms[-given.counts[-1] :] = -np.arange(given.counts[-1])
    return terms


def _wvaramong(given: Arguments) -> list[Factor]:
    measure, counted = _measure(given, "hard"), np.isin(_labels(given), _values(given))
    return [_sum(given, _less_the_last(given, 1 * counted), 0, 0, *measure)]


def _cardinalities(given: Arguments, bounds: list[Any], *measure: Any) -> list[Factor]:
    return [_sum(given, _labels(given) == value, *limits, *measure) for value, *limits in bounds]


def _gcc(given: Arguments) -> list[Factor]:
    bounds = _bounds(given)
    _no_delta_costs(given)
    return _cardinalities(given, bounds)


def _wgcc(given: Arguments) -> list[Factor]:
    measure = _measure(given)
    return _cardinalities(given, _bounds(given), *measure)


def _sgcc(given: Arguments) -> list[Factor]:
    metric, penalty = given.word("metric", "var", "dec", "wdec"), given.penalty()
    if metric == "wdec":
        factors = []
        for _ in given.items("bounds"):
            counted = _labels(given) == given.integer("a value")
            low, high = given.integer("min"), given.integer("max")
            factors.append(_sum(given, counted, low, np.inf, given.penalty()))
            factors.append(_sum(given, counted, -np.inf, high, given.penalty()))
        return factors
    bounds, n = _bounds(given), len(given.nodes)
    values, low, high = np.array(bounds).reshape(-1, 3).T
    if metric == "dec" or penalty == np.inf or (low <= 0).all() or (high >= n).all():
        return _cardinalities(given, bounds, penalty)
    if (low == high).all() and high.sum() == n:
        # What some values lack, the others and the unlisted ones have in excess.
        return _cardinalities(given, [(a, least, np.inf) for a, least, _ in bounds], penalty)

    def changes(tuples: Ints) -> Any:
        found = np.column_stack([(tuples == value).sum(axis=1) for value in values])
        return np.maximum((low - found).clip(0).sum(axis=1), (found - high).clip(0).sum(axis=1))

    return [_tabulated(given, "the measure var", penalty, changes)]


def _ssame(given: Arguments) -> list[Factor]:
    penalty, sign = given.penalty(), np.zeros(len(given.nodes), np.int64)
    sizes = [given.integer("a list's size", 0) if given.bound.is_whole else None for _ in range(2)]
    for tag, side, size in zip(("vars1", "vars2"), (1, -1), sizes, strict=True):
        for _ in given.items(tag, size):
            sign[_position(given)] += side
    if sign.sum():
        raise given.refusal("has two lists of different lengths")
    labels, signs = _labels(given), sign.repeat(given.counts)
    return [
        _sum(given, signs * (labels == a), -np.inf, 0, penalty) for a in range(labels.max() + 1)
    ]


def _compared(given: Arguments, terms: Ints, comparator: str, to: int, *measure: Any) -> Factor:
    if comparator != "!=":
        low, high = _COMPARATORS[comparator]
        return _sum(given, terms, to + low, to + high, *measure)
    starts = starts_of(given.counts)[:-1]
    return _tabulated(given, "!=", measure[0], lambda rows: terms[starts + rows].sum(axis=1) == to)


def _wsum(given: Arguments) -> list[Factor]:
    measure, comparator = _measure(given), given.word("comparator", *_COMPARATORS, "!=")
    return [_compared(given, _labels(given), comparator, given.integer("to"), *measure)]


def _wvarsum(given: Arguments) -> list[Factor]:
    measure, comparator = _measure(given, "hard"), given.word("comparator", *_COMPARATORS, "!=")
    return [_compared(given, _less_the_last(given, _labels(given)), comparator, 0, *measure)]


def _position(given: Arguments) -> int:
    if not len(found := np.flatnonzero(given.nodes == (v := given.variable()))):
        raise given.refusal(f"names variable {v}, which is not in its scope")
    return int(found[0])


def _knapsack(given: Arguments, form: str) -> list[Factor]:
    capacity, terms = given.integer("capacity"), np.zeros(given.counts.sum())
    starts, n = starts_of(given.counts), len(given.nodes)

    def weigh(i: int, value: int) -> None:
        weight = given.integer("a weight")
        if 0 <= value < given.counts[i]:
            terms[starts[i] + value] += weight

    if form == "v":
        for _ in given.items("weightedvalues"):
            weigh(_position(given), given.integer("a value"))
    elif form == "p":
        for i, _ in enumerate(given.items("values", n)):
            for _ in given.items("weights"):
                weigh(i, given.integer("a value"))
    elif given.counts.max() > 2:
        raise given.refusal("has a variable with more than two values: use knapsackv")
    else:
        for i, _ in enumerate(given.items("weights", n)):
            weigh(min(i, n - 1), 1)
    return [_sum(given, terms, capacity, np.inf)]


def _clique(given: Arguments) -> list[Factor]:
    most, sets = (
        given.integer("rhs"),
        [_values(given) for _ in given.items("values", len(given.nodes))],
    )
    counted = [np.isin(np.arange(k), values) for k, values in zip(given.counts, sets, strict=True)]
    return [_sum(given, np.concatenate(counted), -np.inf, most)]


def _regular(given: Arguments, is_weighted: bool) -> list[Factor]:
    penalty = np.inf
    if not is_weighted:
        metric, penalty = given.word("metric", "var", "edit"), given.penalty()
        if metric == "edit" and penalty < np.inf:
            raise given.refusal("has the measure edit, which is not supported")
    n_states = given.integer("nb_states", 1, len(given.tokens))
    state, ends = (
        partial(given.integer, "a state", 0, n_states - 1),
        np.full((2, n_states), -np.inf),
    )

    def score() -> float:
        found = given.score() if is_weighted else 0.0
        return -np.inf if found < 0 < given.hard_from <= -found else found

    for scores, tag in zip(ends, ("starts", "ends"), strict=True):
        for _ in given.items(tag):
            place = state()
            scores[place] = score()
    rows = [
        (state(), given.integer("a value", 0), state(), score()) for _ in given.items("transitions")
    ]
    table = np.array([row for row in rows if row[3] > -np.inf]).reshape(-1, 4)
    transitions, scores = table[:, :3].astype(np.int64), table[:, 3]
    return [Regular(given.nodes, given.counts, ends[0], ends[1], transitions, scores, penalty)]


def _arithmetic(given: Arguments, relation: str) -> list[Factor]:
    if len(given.nodes) != 2 or math.prod(given.counts.tolist()) > _MOST_TABULATED:
        raise given.refusal(f"must have two variables, and at most {_MOST_TABULATED:,} tuples")
    if given.bound.sign < 0:
        raise given.refusal("is not supported in a file that maximises")
    x, y = np.indices(given.counts.tolist()).reshape(2, -1)
    first, second = given.integer("cst"), given.integer("delta")
    if relation == "disj":
        scores: Floats = np.where((x >= y + second) | (y >= x + first), 0.0, -given.penalty())
        return [DenseTable(given.nodes, given.counts, scores)]
    short = y + first - x
    miss = {">=": short, ">": short + 1, "<=": -short, "<": 1 - short, "=": abs(short)}[relation]
    scores = np.where(miss <= max(second, 0), 0.0 - miss.clip(0), -np.inf)
    return [DenseTable(given.nodes, given.counts, scores)]


READERS: dict[str, Callable[[Arguments], list[Factor]]] = {
    "alldiff": _alldiff,
    **dict.fromkeys(["salldiff", "salldiffdp", "salldiffkp"], _salldiff),
    **dict.fromkeys(["walldiff", "walldifferent"], _walldiff),
    **dict.fromkeys(["samong", "samongdp"], _samong),
    "wamong": _wamong,
    "wvaramong": _wvaramong,
    "gcc": _gcc,
    "sgcc": _sgcc,
    **dict.fromkeys(["sgccdp", "sgcckp", "wgcc"], _wgcc),
    "ssame": _ssame,
    "wsum": _wsum,
    "wvarsum": _wvarsum,
    **{f"knapsack{form}": partial(_knapsack, form=form) for form in ("", "p", "v")},
    "clique": _clique,
    **dict.fromkeys(["sregular", "sregulardp"], partial(_regular, is_weighted=False)),
    "wregular": partial(_regular, is_weighted=True),
    **{name: partial(_arithmetic, relation=name) for name in (">=", ">", "<=", "<", "=", "disj")},
}


class GlobalFunctions:
    """Each is read twice: what counts as hard is known only once the whole file has been read."""

    def __init__(self) -> None:
        self._found: list[tuple[Callable[[Arguments], list[Factor]], Arguments]] = []
        self.scores: list[float] = []
        self.gain = 0.0  # the most that they can add to a score

    def skim(self, keyword: str, given: Arguments) -> None:
        """Check one, and leave `given` after its arguments."""
        if keyword not in READERS:
            raise given.refusal("is not supported")
        if not len(given.nodes):
            raise given.refusal("has no variables")
        factors = READERS[keyword](given)
        self._found.append((READERS[keyword], given))
        self.scores += [0.0, *given.scores]
        if max(given.scores, default=0) > 0:
            self.gain += sum(max(factor.extent[1], 0.0) for factor in factors)

    def factors(self, hard_from: float) -> tuple[Factor, ...]:
        factors = []
        for read, given in self._found:
            given.at, given.hard_from = given.first, hard_from
            factors += read(given)
        return tuple(factors)
