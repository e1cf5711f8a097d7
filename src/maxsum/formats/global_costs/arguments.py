"""The arguments of a global cost function, which WCSP and CFN list in the same order."""

from collections.abc import Callable, Iterator
from decimal import Decimal

import numpy as np

from maxsum.core.arrays import Ints
from maxsum.core.factors.linear import LARGEST_SUM
from maxsum.core.inputs.terms import LARGEST_SCORE
from maxsum.core.system.caching import cached_property
from maxsum.formats.long_costs import EXACT_LIMIT, Bound, exact, is_held, not_held
from maxsum.formats.tokens import Tokens

OPENERS, CLOSERS = frozenset("{["), frozenset("}]")


def describe(function: str, keyword: str) -> str:
    return f"{function} (the global or arithmetic cost function {keyword[:40]!r})"


class Arguments:
    """In WCSP, a list starts with its length.

    Attributes:
        at: The next token.
        hard_from: A penalty this high is sure to take the total to the file's bound.
        slack: The same for a cost that is too long for a double, which is compared exactly.
        scores: Of all the costs that have been read.
    """

    def __init__(
        self, tokens: Tokens, bound: Bound, at: int, name: str, nodes: Ints, counts: Ints
    ) -> None:
        self.tokens, self.bound, self.first, self.name = tokens, bound, at, name
        self.nodes, self.counts = nodes, counts
        self.at, self.hard_from, self.slack = at, 0.0, Decimal(0)
        self.scores: list[float] = []

    def tag(self, tag: str) -> None:
        """Pass the name of the next argument, if the format has names."""

    def items(self, tag: str, count: int | None = None) -> Iterator[None]:
        """A step for each item of a list. `count` is a length that the format does not repeat."""
        for _ in range(self.integer(f"the number of {tag}", 0) if count is None else count):
            yield

    def is_at_end(self) -> bool:
        return self.at >= len(self.tokens) or self.tokens.starts_line(self.at)

    def has(self, tag: str) -> bool:
        """Whether this optional argument comes next."""
        return not self.is_at_end()

    def variable(self) -> int:
        return self.integer("a variable", 0)

    def position(self) -> int:
        """The place in the scope of the variable that comes next."""
        if (v := self.variable()) not in self._positions:
            raise self.refusal(f"names variable {v}, which is not in its scope")
        return self._positions[v]

    @cached_property
    def _positions(self) -> dict[int, int]:
        return {v: i for i, v in enumerate(self.nodes.tolist())}

    def refusal(self, cause: str) -> Exception:
        return self.tokens.error(self.first - 1, f"{self.name} {cause}")

    def word(self, tag: str, *choices: str) -> str:
        self.tag(tag)
        if (word := self.tokens.text(self.at)) not in choices:
            raise self.tokens.expected(self.at, f"{' or '.join(choices)} in {self.name}")
        self.at += 1
        return word

    def integer(self, tag: str, least: int = -LARGEST_SUM, most: int = LARGEST_SUM) -> int:
        self.tag(tag)
        limits = f" from {least} to {most}" if most < LARGEST_SUM else ""
        what = f"a whole number{limits} ({tag}) in {self.name}"
        if (number := self.tokens.integer(self.at, what, least)) > most:
            raise self.tokens.expected(self.at, what)
        self.at += 1
        return number

    def score(self, tag: str = "cost") -> float:
        self.tag(tag)
        cost = float(self.tokens.values[self.at]) if self.at < len(self.tokens) else np.nan
        if self.tokens.text(self.at) == "inf":
            cost = self.bound.sign * np.inf
        elif not abs(cost) <= LARGEST_SCORE or (self.bound.is_whole and (cost < 0 or cost % 1)):
            raise self.tokens.expected(self.at, f"a cost in {self.name}")
        elif abs(cost) >= EXACT_LIMIT:
            text = self.tokens.text(self.at)
            if self.bound.sign * exact(text) >= self.slack:
                cost = self.bound.sign * np.inf
            elif not is_held(text):
                raise self.tokens.error(self.at, not_held(text))
        self.at += 1
        self.scores.append(score := 0.0 - self.bound.sign * cost)
        return score

    def moved_score(self, tag: str) -> float:
        """toulbar2 dumps a moved cost as it holds it: to be minimised, and counted in steps of the
        bound's last decimal place."""
        steps = self.integer(tag)
        self.scores.append(score := float(-steps * self.bound.step))
        return score

    def penalty(self, tag: str = "cost") -> float:
        if (penalty := -self.score(tag)) < 0:
            raise self.refusal("rewards a violation, which is not supported")
        return np.inf if penalty >= self.hard_from else penalty


class NamedArguments(Arguments):
    """In CFN, arguments may have names, and lists and their items have brackets."""

    number_of: Callable[[int], int | None]  # the variable that the token at a place names

    def tag(self, tag: str) -> None:
        self.at += self.tokens.text(self.at).lower().removesuffix(":") == tag

    def has(self, tag: str) -> bool:
        word = self.tokens.text(self.at).lower().removesuffix(":")
        return word == tag or (not self.is_at_end() and not word.isalpha())

    def items(self, tag: str, count: int | None = None) -> Iterator[None]:
        self.tag(tag)
        self.bracket(OPENERS, f"the list of {tag}")
        found = 0
        while self.tokens.text(self.at) not in CLOSERS:
            # The items of a list of lists are left to open their own brackets.
            is_row = tag != "values" and self.tokens.text(self.at) in OPENERS
            self.at += is_row
            yield
            if is_row:
                self.bracket(CLOSERS, f"the end of an item of {tag}")
            found += 1
        if count not in (None, found):
            raise self.refusal(f"has {found} {tag} for {count} variables")
        self.at += 1

    def bracket(self, kinds: frozenset[str], what: str) -> None:
        if self.tokens.text(self.at) not in kinds:
            raise self.tokens.expected(self.at, f"{what} in {self.name}")
        self.at += 1

    def is_at_end(self) -> bool:
        return self.tokens.text(self.at) in CLOSERS

    def variable(self) -> int:
        if (v := self.number_of(self.at)) is None:
            return super().variable()
        self.at += 1
        return v
