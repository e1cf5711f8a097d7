"""CFN files: JSON with names and decimal costs, in which quotes, commas and tags are optional."""

import re
from bisect import bisect_left
from collections import Counter

import numpy as np

from maxsum.core.arrays import Ints
from maxsum.core.inputs.terms import LARGEST_SCORE
from maxsum.core.names import Names
from maxsum.formats.assembly import Contents
from maxsum.formats.costs import DENSE, Listing, read_costs
from maxsum.formats.global_costs.arguments import CLOSERS, OPENERS, NamedArguments, describe
from maxsum.formats.global_costs.functions import GlobalFunctions
from maxsum.formats.long_costs import Bound, exact
from maxsum.formats.nesting import check_brackets
from maxsum.formats.scopes import check_domains, read_scopes
from maxsum.formats.tokens import Tokens, unescaped

_BRACKETS = OPENERS | CLOSERS
_ORDER = " (the order of a CFN file's fields is fixed)"
_NUMBERED = re.compile(r"([xv])(0|[1-9][0-9]{0,17})")


def read_cfn(tokens: Tokens) -> Contents:
    check_brackets(tokens.lone_bytes(), tokens.name)
    return _Parser(tokens).parse()


def _number(word: str, names: dict[str, int], prefix: str, count: int) -> int | None:
    """Variables without names go by x0, x1 and so on, and values by v0, v1 and so on."""
    if names:
        return names.get(word)
    found = _NUMBERED.fullmatch(word)
    return int(found[2]) if found and found[1] == prefix and int(found[2]) < count else None


class _Parser:
    """Walks the words of a file. Numbers stay in `tokens`, where indices replace the names."""

    def __init__(self, tokens: Tokens) -> None:
        self.tokens, self.values, self.at = tokens, tokens.values.data, 0
        self.places: list[int] = tokens.words.tolist()
        raw = tokens.raw(tokens.words)
        texts = {text: unescaped(text) for text in set(raw)}
        self.words = dict(zip(self.places, map(texts.__getitem__, raw), strict=True))
        if any(b"/*" in text for text in texts):
            self._refuse_block_comments()
        self.variables: dict[str, int] = {}
        self.labels: list[dict[str, int]] = []
        self.counts: list[int] = []
        self.names: list[str | int] = []  # of the functions with tables, like the next three
        self.firsts: list[int] = []
        self.arities: list[int] = []
        self.table: list[int] = []
        self.listed: list[tuple[int, int, int, int]] = []
        self.borrowed: dict[int, int] = {}  # for a function, the place that names its table
        self.worded_costs: list[int] = []
        self.others, self.n_functions = GlobalFunctions(), 0

    def parse(self) -> Contents:
        self._open("the opening bracket of a CFN file")
        bound = self._problem()
        counts = np.array(self._variables(), np.int64)
        self._open(f"the functions{_ORDER}", "functions")
        while self.words.get(self.at) not in CLOSERS:
            self._function(counts, bound)
        self.at += 1
        # Some published files lack the last bracket.
        self.at += self.words.get(self.at) in CLOSERS
        if self.at < len(self.tokens):
            raise self.tokens.expected(self.at, "the end of the file")
        self._share_tables()
        # "inf" forbids, even in a file that maximises.
        self.tokens.accept_infinities(np.array(self.worded_costs, np.int64), bound.sign * np.inf)
        first, arity = np.array([self.firsts, self.arities], np.int64)
        scopes = read_scopes(self.tokens, counts, first, arity, self._name)
        listing = Listing(*np.array(self.listed, np.int64).reshape(-1, 4).T)
        table = np.array(self.table, np.int64)
        factors, origin, others = read_costs(
            self.tokens, scopes, table, listing, bound, self.others
        )
        labels: tuple[Names | None, ...] = tuple(tuple(names) or None for names in self.labels)
        origin = origin._replace(
            node_names=tuple(self.variables) or None, label_names=labels if any(labels) else None
        )
        return Contents(factors, origin, others)

    def _refuse_block_comments(self) -> None:
        """In a list of values, the words of one would pass for names."""
        for place, word in self.words.items():
            if "/*" in word and not self.tokens.is_quoted(place):
                raise self.tokens.error(place, "CFN has no /* comments */: use // or #")

    def _is_at(self, tag: str) -> bool:
        """toulbar2 also takes a tag with its colon inside the quotes, as in `"type:"`."""
        return self.words.get(self.at, "").lower().removesuffix(":") == tag

    def _skip(self, tag: str) -> bool:
        is_there = self._is_at(tag)
        self.at += is_there
        return is_there

    def _open(self, what: str, tag: str = "{}") -> None:
        self._skip(tag)
        if self.words.get(self.at) not in OPENERS:
            raise self.tokens.expected(self.at, what)
        self.at += 1

    def _close(self, what: str) -> None:
        if self.words.get(self.at) not in CLOSERS:
            raise self.tokens.expected(self.at, f"the closing bracket of {what}")
        self.at += 1

    def _list(self) -> tuple[int, int, list[int]]:
        """Pass the rest of a flat list. Returns its start, its length and its words' places."""
        first, places, words = self.at, self.places, self.words
        i = j = bisect_left(places, first)
        while j < len(places) and words[places[j]] not in _BRACKETS:
            j += 1
        self.at = places[j] if j < len(places) else len(self.tokens)
        self._close("a list")
        return first, self.at - 1 - first, places[i:j]

    def _problem(self) -> Bound:
        self._open(f'"problem"{_ORDER}', "problem")
        self._skip("name")
        self.at += not self._is_at("mustbe")
        self._skip("mustbe")
        text = self.tokens.text(self.at)
        try:
            is_sound = text[:1] in ("<", ">") and abs(float(text[1:])) <= LARGEST_SCORE
        except ValueError:
            is_sound = False
        if not is_sound:
            raise self.tokens.expected(self.at, 'a bound ("mustbe") such as <100.0 or >-5')
        self.at += 1
        self._close(f'"problem"{_ORDER}')
        return Bound(exact(text[1:]), 1 if text[0] == "<" else -1, is_whole=False)

    def _variables(self) -> list[int]:
        tokens, start = self.tokens, self.at
        self._open(f'"variables"{_ORDER}', "variables")
        while (name := self.words.get(self.at)) not in CLOSERS:
            if name in self.variables:
                raise tokens.error(self.at, f"two variables are named {name!r}")
            if name is None and tokens.is_key(self.at):
                raise tokens.expected(self.at, "the name of a variable, which must not be a number")
            if name is not None and name not in OPENERS:
                self.variables[name] = len(self.counts)
                self.at += 1
            if len(self.variables) not in (0, len(self.counts) + 1):
                raise tokens.expected(self.at, "a name for every variable or for none")
            self.labels.append(self._domain())
        self.at += 1
        check_domains(tokens, start, np.array(self.counts, float))
        return self.counts

    def _domain(self) -> dict[str, int]:
        tokens = self.tokens
        if self.words.get(self.at) not in OPENERS:
            if self.at < len(tokens) and self.values[self.at] < 0:
                cause = "interval variables (negative domain sizes) are not supported"
                raise tokens.error(self.at, cause)
            self.counts.append(tokens.integer(self.at, "a domain size or a list of values", 1))
            self.at += 1
            return {}
        self.at += 1
        first, length, places = self._list()
        if len(places) < length or length == 0:
            place = next((i for i in range(first, self.at) if i not in self.words), first)
            raise tokens.expected(place, "the name of a value, which must not be a number")
        labels = {self.words[place]: label for label, place in enumerate(places)}
        if len(labels) < length:
            twice = next(i for i in places if labels[self.words[i]] != i - first)
            raise tokens.error(twice, f"a variable has two values named {self.words[twice]!r}")
        self.counts.append(length)
        return labels

    def _name(self, function: int) -> str:
        return f"function {self.names[function]!r}"

    def _function(self, counts: Ints, bound: Bound) -> None:
        tokens, words, function = self.tokens, self.words, len(self.names)
        is_named = words.get(self.at) not in OPENERS
        self.names.append(
            (words.get(self.at) or tokens.text(self.at)) if is_named else self.n_functions
        )
        self.n_functions += 1
        self.at += is_named
        self._open("a function")
        self._open(f'the "scope" of a function{_ORDER}', "scope")
        first, arity, places = self._list()
        for place in places:
            if (v := _number(words[place], self.variables, "x", len(self.counts))) is None:
                raise tokens.error(place, f"there is no variable {words[place]!r}")
            self.values[place] = v
        if self._is_at_global():
            self._global(first, arity, counts, bound)
            return
        self.firsts.append(first)
        self.arities.append(arity)
        self.table.append(len(self.listed))
        default = DENSE
        if self._skip("defaultcost") or self.at not in words:
            default = self.at
            self.at += 1
            if default in words:
                self.worded_costs.append(default)
        has_tag = self._skip("costs")
        if words.get(self.at) in OPENERS:
            self.at += 1
            self._costs(function, default)
        elif self.at + 1 >= len(tokens) or words.get(self.at) in CLOSERS:
            raise tokens.expected(self.at, f"the costs of {self._name(function)}")
        elif has_tag or words.get(self.at + 1) in CLOSERS:
            if default != DENSE:
                cause = "shares a table, and so cannot have a default cost of its own"
                raise tokens.error(default, f"{self._name(function)} {cause}")
            self.borrowed[function] = self.at
            self.at += 1
        else:
            raise tokens.expected(self.at, f"the costs of {self._name(function)}")
        self._close(f"a function{_ORDER}")

    def _is_at_global(self) -> bool:
        """A word that a closing bracket follows is the name of a shared table."""
        word, after = self.words.get(self.at, "costs"), self.tokens.text(self.at + 1)
        word, after = (own.lower().removesuffix(":") for own in (word, after))
        if word in ("costs", "defaultcost", "inf", *_BRACKETS) or after in CLOSERS:
            return False
        return word == "type" or after in OPENERS or after == "params"

    def _global(self, first: int, arity: int, counts: Ints, bound: Bound) -> None:
        name = f"function {(title := self.names.pop())!r}"
        scopes = read_scopes(
            self.tokens, counts, np.array([first]), np.array([arity]), lambda _: name
        )
        self._skip("type")
        keyword, nodes = self.tokens.text(self.at), scopes.variables
        self.at += 1
        self._open(f'the "params" of {describe(name, keyword)}', "params")
        given = NamedArguments(
            self.tokens, bound, self.at, describe(name, keyword), nodes, counts[nodes]
        )
        given.number_of = self._named_variable
        self.others.skim(keyword, given, title if isinstance(title, str) else None)
        self.at = given.at
        self._close(f"the parameters of {name}")
        self._close(f"a function{_ORDER}")

    def _named_variable(self, place: int) -> int | None:
        """A bare number is a position, even if some variable has its digits for a name."""
        word = self.words.get(place)
        return None if word is None else _number(word, self.variables, "x", len(self.counts))

    def _costs(self, function: int, default: int) -> None:
        tokens, arity, start = self.tokens, self.arities[-1], self.firsts[-1]
        scope, size = [], 1
        for place in range(start, start + arity):
            if not (0 <= (v := self.values[place]) < len(self.counts) and v == int(v)):
                what = f"a variable's name, or its number from 0 to {len(self.counts) - 1}"
                raise tokens.expected(place, what)
            scope.append(int(v))
            size = min(size * self.counts[scope[-1]], 10**15)
        first, length, places = self._list()
        if default == DENSE:
            self.worded_costs += places
            if length != size:
                needed = f"{size:,}" if size < 1e15 else "over 10^15"
                cause = f"has {length:,} costs, but its scope has {needed} tuples"
                raise tokens.error(first, f"{self._name(function)} {cause}")
        else:
            length, rest = divmod(length, arity + 1)
            if rest:
                cause = f"each tuple of {self._name(function)} needs {arity} values and a cost"
                raise tokens.error(first, f"{cause}, but {rest} items are left over")
            for place in places:
                column, word = (place - first) % (arity + 1), self.words[place]
                if column == arity:
                    self.worded_costs.append(place)
                    continue
                v = scope[column]
                if (label := _number(word, self.labels[v], "v", self.counts[v])) is None:
                    variable = tokens.text(start + column)
                    raise tokens.error(place, f"variable {variable} has no value {word!r}")
                self.values[place] = label
        self.listed.append((function, default, first, length))

    def _share_tables(self) -> None:
        owners = {self.names[function]: t for t, (function, *_) in enumerate(self.listed)}
        n_tables = Counter(self.names[function] for function, *_ in self.listed)
        for function, place in self.borrowed.items():
            if (n := n_tables[name := self.tokens.text(place)]) != 1:
                found = f"{n} functions of that name have" if n else "no function of that name has"
                cause = f"shares the table of {name!r}, but {found} one"
                raise self.tokens.error(place, f"{self._name(function)} {cause}")
            self.table[function] = owners[name]
