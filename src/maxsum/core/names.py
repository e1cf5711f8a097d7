"""The names of nodes and labels, and the one rule by which a user's words become positions.

Where any name is a number, a number is read as a name, and never as a position. Where all names
are strings, or there are none, a number is a position. Nodes and labels are judged apart.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, count
from numbers import Real
from typing import Any

import numpy as np

from maxsum.core.arrays import Ints, first_true, ranges, starts_of
from maxsum.core.errors import InputError
from maxsum.core.kernels.jit import kernel
from maxsum.core.system.caching import cached_property

Name = str | int | float
Names = tuple[Any, ...]
_MOST_SHOWN = 6


class LabelLists(Sequence[Names]):
    """Each node's label names, as *codes*: places in one list of the distinct names."""

    def __init__(self, names: Names, code: Ints, counts: Ints) -> None:
        self.names, self.counts = names, counts
        k = len(names)
        self.is_shared = bool((counts == k).all() and (code.reshape(-1, k or 1) == range(k)).all())
        self.code = code[:k].copy() if self.is_shared else code
        self.first = np.zeros_like(counts) if self.is_shared else starts_of(counts)[:-1]

    def __len__(self) -> int:
        return len(self.counts)

    def __getitem__(self, v: Any) -> Any:
        if self.is_shared:
            return self.names
        codes = self.code[self.first[v] : self.first[v] + self.counts[v]]
        return tuple(map(self.names.__getitem__, codes.tolist()))

    def __iter__(self) -> Iterator[Names]:
        return map(self.__getitem__, range(len(self)))

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key not in ("rows", "code_of")}

    @cached_property
    def rows(self) -> tuple[Names, ...]:
        return tuple(self)

    @cached_property
    def code_of(self) -> dict[Name, int]:
        return {name: code for code, name in enumerate(self.names)}

    def codes(self, nodes: Ints) -> Ints:
        """Those of each label of each of these nodes in turn."""
        return self.code[ranges(self.first[nodes], self.counts[nodes])]

    def chosen(self, labels: Ints) -> list[Name]:
        return [self.names[code] for code in self.code[self.first + labels].tolist()]


class Naming:
    """Reads nodes and labels. What is taken for a position is left for the caller to check."""

    def __init__(
        self, node_names: Names | None, label_names: Sequence[Names | None] | None
    ) -> None:
        self.node_names, self.label_names = node_names, label_names

    @cached_property
    def _node_of(self) -> dict[Name, int]:
        return {name: v for v, name in enumerate(self.node_names or ())}

    @cached_property
    def has_numbered_nodes(self) -> bool:
        return _has_numbers(self.node_names or ())

    @cached_property
    def has_numbered_labels(self) -> bool:
        """A file's names are all strings."""
        return isinstance(self.label_names, LabelLists) and _has_numbers(self.label_names.names)

    def is_label_name(self, given: Any) -> bool:
        return isinstance(given, str) or self.has_numbered_labels

    def node(self, given: Any) -> Any:
        if not (isinstance(given, str) or self.has_numbered_nodes):
            return given
        if is_name(given) and given in self._node_of:
            return self._node_of[given]
        raise InputError(f"no node is named {shown(given)}{hint(given, self.node_names, 'nodes')}")

    def label(self, v: int, given: Any) -> Any:
        if not self.is_label_name(given):
            return given
        names = self.label_names[v] if self.label_names else None
        if names and is_name(given) and given in names:
            return names.index(given)
        raise InputError(
            f"node {self.node_name(v)!r} has no label named {shown(given)}"
            + hint(given, names, "its labels")
        )

    def node_name(self, v: int) -> Name:
        name: Name = self.node_names[v] if self.node_names else v
        return name

    def label_name(self, v: int, a: int) -> Name:
        names = self.label_names[v] if self.label_names else None
        name: Name = names[a] if names else a
        return name

    def named(self, labels: Ints) -> dict[Any, Any]:
        nodes = self.node_names or range(len(labels))
        if isinstance(self.label_names, LabelLists):
            return dict(zip(nodes, self.label_names.chosen(labels), strict=True))
        return {nodes[v]: self.label_name(v, a) for v, a in enumerate(labels.tolist())}


def is_name(given: Any) -> bool:
    return isinstance(given, str | Real | np.bool_) and given == given  # NaN equals nothing


def shown(given: Any) -> str:
    return f"{_plain(given)!r:.60}"


def hint(given: Any, names: Names | None, owners: str) -> str:
    """The end of a message about a name that is not among `names`."""
    if not names:
        return f": {owners} have no names"
    some = ", ".join(map(shown, names[:_MOST_SHOWN])) + ", ..." * (len(names) > _MOST_SHOWN)
    rule = " (where some names are numbers, a number is a name and not a position)"
    return f": {owners} are {some}" + rule * isinstance(given, Real)


def as_node_names(given: Any, n: int) -> Names:
    names = tuple(map(_plain, _as_list(given, "node_names")))
    if len(names) != n:
        raise InputError(f"node_names has {len(names)} names, but the graph has {n} nodes")
    if not set(map(type, names)) <= {str, int} or len(set(names)) < n:
        _check_names(names, "node_names")
    return names


def as_label_lists(given: Any, counts: Ints, naming: Naming) -> LabelLists:
    """`counts` has each node's number of scores. No object is kept for each node or candidate."""
    rows = given if getattr(given, "ndim", 0) == 2 else _as_list(given, "label_names")
    rows = np.asarray(rows) if hasattr(rows, "columns") else rows
    if is_shared := len(rows) > 0 and not _is_list(rows[0]):
        rows = [rows]
    elif len(rows) != len(counts):
        raise InputError(
            f"label_names has {len(rows)} lists, but the graph has {len(counts)} nodes: "
            "give a list for each node, or one flat list for all"
        )

    def place(v: int) -> str:
        return "label_names" if is_shared else f"label_names of node {naming.node_name(v)!r}"

    code_of: dict[Any, int] = defaultdict(count().__next__)
    try:
        is_plain = set(map(type, rows)) <= {list, tuple, range, np.ndarray}
        rows = rows if is_plain else [_as_list(row, "") for row in rows]
        sizes = np.fromiter(map(len, rows), np.int64, len(rows))
        flat = chain.from_iterable(row.tolist() if type(row) is np.ndarray else row for row in rows)
        code = np.fromiter(map(code_of.__getitem__, flat), np.int32, sizes.sum())
        is_sound = all(map(is_name, code_of))
    except (TypeError, InputError):
        is_sound = False
    if not is_sound:
        for v, row in enumerate(rows):
            _check_names(_as_list(row, place(v)), place(v))
    if (misfit := first_true(sizes != counts)) is not None:
        raise InputError(
            f"{place(misfit)} has {sizes[0 if is_shared else misfit]} names, but the unary of "
            f"node {naming.node_name(misfit)!r} has {counts[misfit]} scores"
        )
    if (v := _first_with_repeat(code, starts_of(sizes), np.full(len(code_of), -1))) >= 0:
        _check_names(_as_list(rows[v], place(v)), place(v))
    return LabelLists(tuple(map(_plain, code_of)), code, counts)


@kernel
def _first_with_repeat(code: Ints, starts: Ints, last_seen_at: Ints) -> int:
    """The first list that has a code twice, or -1."""
    for v in range(len(starts) - 1):
        for own in code[starts[v] : starts[v + 1]]:
            if last_seen_at[own] == v:
                return v
            last_seen_at[own] = v
    return -1


def _is_list(given: Any) -> bool:
    """Sets and mappings are left out, since a position must mean something."""
    is_other = isinstance(given, str | bytes | set | frozenset | Mapping)
    return isinstance(given, Iterable) and not is_other and getattr(given, "ndim", 1) != 0


def _as_list(given: Any, what: str) -> Any:
    if not _is_list(given):
        raise InputError(f"{what} must be a list, not {type(given).__name__}")
    return given.tolist() if hasattr(given, "tolist") else list(given)


def _check_names(names: Sequence[Any], what: str) -> None:
    seen = set()
    for name in names:
        if not is_name(name):
            raise InputError(f"{what} must hold strings or numbers, not {shown(name)}")
        if name in seen:
            raise InputError(f"{what} has {shown(name)} twice")
        seen.add(name)


def _plain(name: Any) -> Any:
    return name.item() if isinstance(name, np.generic) else name


def _has_numbers(names: Names) -> bool:
    return not all(issubclass(kind, str) for kind in set(map(type, names)))
